// SPDX-License-Identifier: GPL-2.0
/* Child processes, and time. */
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "support.h"

void give_up(const char *file, int line, const char *condition)
{
	printf("# %s:%d: %s is false (errno: %m)\n", file, line, condition);
	fflush(stdout);
	abort();
}

struct child child_start(void (*job)(long argument), long argument)
{
	int gate[2];
	pid_t pid;
	char byte;

	must(!pipe2(gate, O_CLOEXEC));
	fflush(stdout);
	pid = fork();
	must(pid >= 0);
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		must(read(gate[0], &byte, 1) == 1);
		job(argument);
		_exit(0);
	}
	close(gate[0]);
	return (struct child){ pid, gate[1] };
}

void child_go(const struct child *child)
{
	must(write(child->gate, "", 1) == 1);
}

int child_wait(const struct child *child)
{
	int status;

	must(waitpid(child->pid, &status, 0) == child->pid);
	close(child->gate);
	return status;
}

void child_kill(const struct child *child)
{
	must(!kill(child->pid, SIGKILL));
	child_wait(child);
}

char process_state(pid_t pid)
{
	char path[64], state = '?';
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	file = fopen(path, "r");
	must(file && fscanf(file, "%*s %*s %c", &state) == 1);
	fclose(file);
	return state;
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	must(memory != MAP_FAILED);
	return memory;
}

void pin_to(unsigned int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	must(!sched_setaffinity(0, sizeof(set), &set));
}

void keep_capabilities(uint64_t set)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[2] = { { set, set, 0 }, { set >> 32, set >> 32, 0 } };

	must(!syscall(SYS_capset, &header, data));
}

uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_ms(unsigned int ms)
{
	usleep(ms * 1000);
}
