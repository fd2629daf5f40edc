// SPDX-License-Identifier: GPL-2.0
/* The CPUs, their MSRs, and the model if the tests run on it. */
#include <sched.h>

#include "userspace/ptmod-vm/protocol.h"
#include "support.h"

static cpu_set_t first_affinity;

__attribute__((constructor)) static void note_affinity(void)
{
	must(!sched_getaffinity(0, sizeof(first_affinity), &first_affinity));
}

unsigned int nr_online_cpus(void)
{
	return CPU_COUNT(&first_affinity);
}

/* The usable CPUs, round and round. */
unsigned int nth_cpu(unsigned int n)
{
	n %= nr_online_cpus();
	for (unsigned int cpu = 0;; cpu++) {
		if (CPU_ISSET(cpu, &first_affinity) && !n--)
			return cpu;
	}
}

/* Return: 0 or errno. */
int write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY), error = 0;

	if (fd < 0)
		return errno;
	if (write(fd, text, strlen(text)) < 0)
		error = errno;
	close(fd);
	return error;
}

/* Return: -1 if there is none. */
long read_number(const char *path)
{
	FILE *file = fopen(path, "r");
	char text[32];
	long number = -1;

	if (!file)
		return -1;
	if (fgets(text, sizeof(text), file))
		number = strtol(text, NULL, 10);
	fclose(file);
	return number;
}

bool on_model(void)
{
	return getenv("PTMOD_VM");
}

/* Emulated, with KASAN and lockdep, it is some twenty times slower. */
bool on_debug_kernel(void)
{
	return !strcmp(getenv("PTMOD_VM_KERNEL") ?: "", "debug");
}

/* Whether a test may suspend the machine or take its CPUs offline. */
bool may_disrupt(void)
{
	return on_model() || getenv("PTMOD_DISRUPT");
}

/* Return: false on real hardware, which takes no orders. */
bool model_set(const char *switches)
{
	int status;
	pid_t pid;

	if (!on_model())
		return false;
	pid = fork();
	if (!pid) {
		execlp("ptlog", "ptlog", "set", switches, NULL);
		_exit(1);
	}
	must(waitpid(pid, &status, 0) == pid && !status);
	return true;
}

long model_counter(const char *name)
{
	char answer[HOST_CONTROL_SIZE] = "counters";
	const char *line;

	must(!host_call(HOST_CONTROL, answer, sizeof(answer)) && (line = strstr(answer, name)));
	return strtol(line + strlen(name), NULL, 10);
}

static bool access_msr(unsigned int cpu, uint32_t number, uint64_t *value, bool writing)
{
	char path[64];
	ssize_t size;
	int fd;

	snprintf(path, sizeof(path), "/dev/cpu/%u/msr", cpu);
	fd = open(path, O_RDWR);
	if (fd < 0)
		return false;
	size = writing ? pwrite(fd, value, sizeof(*value), number) :
			 pread(fd, value, sizeof(*value), number);
	close(fd);
	return size == sizeof(*value);
}

bool read_msr(unsigned int cpu, uint32_t number, uint64_t *value)
{
	return access_msr(cpu, number, value, false);
}

bool write_msr(unsigned int cpu, uint32_t number, uint64_t value)
{
	return access_msr(cpu, number, &value, true);
}

bool set_online(unsigned int cpu, bool online)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%u/online", cpu);
	return !write_text(path, online ? "1" : "0");
}

/* Return: whether no CPU is owned or tracing, and the driver holds no memory. */
bool all_is_free(void)
{
	for (unsigned int i = 0; i < nr_online_cpus(); i++) {
		struct ptmod_caps caps = caps_of(nth_cpu(i));
		uint64_t ctl;

		if (caps.memory_used || caps.flags & PTMOD_CPU_BUSY ||
		    (read_msr(caps.cpu, MSR_RTIT_CTL, &ctl) && ctl & CTL_TRACE_EN))
			return false;
	}
	return true;
}
