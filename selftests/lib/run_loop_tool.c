// SPDX-License-Identifier: GPL-2.0
/* run_loop_tool CASE [ARGUMENT...]: <ptmod/fuzz.h> in the machine. It fails with a message. */
#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ptmod/fuzz.h>

#include "util/base.h"

#define MAP_SIZE (1 << 16)
#define CALLER_RUNS 600ul
#define EXPECT(condition) \
	((condition) ? (void)0 : errx(1, "line %d: %s (%s)", __LINE__, #condition, error.message))

static uint8_t map[MAP_SIZE], first_map[MAP_SIZE];
static struct ptmod_error error;
static struct ptmod_fuzz *fuzz;
static unsigned long nr_ioctls;

int real_ioctl(int fd, unsigned long request, void *arg) asm("__real_ioctl");
int wrap_ioctl(int fd, unsigned long request, void *arg) asm("__wrap_ioctl");

int wrap_ioctl(int fd, unsigned long request, void *arg)
{
	nr_ioctls++;
	return real_ioctl(fd, request, arg);
}

/* Its edges are known: back @count - 1 times, once on, and out. */
void count_down(unsigned long count);
extern const char count_down_branch[], count_down_return[], __executable_start[];
asm(".text; .globl count_down; .type count_down, @function; count_down: dec %rdi;"
    "count_down_branch: jnz count_down; count_down_return: ret; .size count_down, . - count_down");

static void open_fuzz(struct ptmod_fuzz_opts opts, const char *filter)
{
	opts.size = sizeof(opts);
	opts.filters = &filter;
	opts.nr_filters = !!filter;
	ptmod_fuzz_close(fuzz);
	EXPECT(!ptmod_fuzz_open(&fuzz, &opts, &error));
}

static int run(void (*input)(unsigned long), unsigned long value)
{
	memset(map, 0, MAP_SIZE);
	EXPECT(!ptmod_fuzz_start(fuzz, &error));
	input(value);
	EXPECT(!ptmod_fuzz_stop(fuzz, &error));
	return ptmod_fuzz_collect(fuzz, map, MAP_SIZE, &error);
}

static unsigned long hits(void)
{
	unsigned long sum = 0;

	for (size_t i = 0; i < MAP_SIZE; i++)
		sum += map[i];
	return sum;
}

static uint64_t key_of(const void *code)
{
	return ptmod_edge_key(0, (uintptr_t)code - (uintptr_t)__executable_start);
}

static void expect_count_down(unsigned long count)
{
	uint64_t branch = key_of(count_down_branch), last = key_of(count_down_return);
	unsigned long back = min_u64(count - 1, UINT8_MAX);

	EXPECT(map[ptmod_edge_index(branch, key_of(count_down), MAP_SIZE)] == back);
	EXPECT(map[ptmod_edge_index(branch, last, MAP_SIZE)] == 1);
	EXPECT(map[ptmod_edge_index(last, PTMOD_EDGE_OUTSIDE, MAP_SIZE)] == 1);
	EXPECT(hits() == back + 2);
}

static void allow_only_ioctl(void)
{
	struct sock_filter program[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	EXPECT(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		      &(struct sock_fprog){ ARRAY_SIZE(program), program }));
}

static void open_caller(void)
{
	open_fuzz((struct ptmod_fuzz_opts){ .ring_size = 16 << 10 }, "count_down");
	EXPECT(!run(count_down, 300));
}

/* The ring wraps several times. */
static void run_caller(void)
{
	for (unsigned long i = 0; i < CALLER_RUNS; i++) {
		count_down(9);
		EXPECT(!run(count_down, i % 30 * 10 + 1));
		expect_count_down(i % 30 * 10 + 1);
	}
}

static void in_caller(char **argv)
{
	(void)argv;
	open_caller();
	run_caller();
}

/* The runs after the first are warm, unless the CPU cuts the same path into other packets. */
static void when_warm(char **argv)
{
	size_t heap;

	(void)argv;
	open_caller();
	heap = mallinfo2().uordblks;
	allow_only_ioctl();
	nr_ioctls = 0;
	run_caller();
	EXPECT(nr_ioctls == 2 * CALLER_RUNS && mallinfo2().uordblks == heap);
	_exit(0);
}

static void ring_full(char **argv)
{
	(void)argv;
	open_fuzz((struct ptmod_fuzz_opts){ .ring_size = 16 << 10 }, "count_down");
	for (int i = 0; i < 3; i++) {
		EXPECT(run(count_down, 200000) == -ENOSPC && !hits());
		EXPECT(strstr(error.message, "ring of 16 KiB"));
		EXPECT(!run(count_down, 20));
		expect_count_down(20);
	}
}

static void overflows(char **argv)
{
	int lost = 0, whole = 0;

	(void)argv;
	open_fuzz((struct ptmod_fuzz_opts){ 0 }, "count_down");
	while (lost < 20 || whole < 20) {
		int status = run(count_down, 200);

		if (status)
			EXPECT(status == -EOVERFLOW && !hits());
		else
			expect_count_down(200);
		lost += !!status;
		whole += !status;
		EXPECT(lost + whole < 20000);
	}
}

static int to_child[2], from_child[2];

static void ask_child(unsigned long count)
{
	EXPECT(write(to_child[1], &count, sizeof(count)) > 0);
	EXPECT(read(from_child[0], &count, 1) == 1);
}

static pid_t start_child(void (*serve)(unsigned long))
{
	unsigned long value;
	pid_t pid;

	EXPECT(!pipe(to_child) && !pipe(from_child));
	pid = fork();
	if (pid)
		return pid;
	close(to_child[1]);
	while (read(to_child[0], &value, sizeof(value)) > 0) {
		serve(value);
		EXPECT(write(from_child[1], "", 1) == 1);
	}
	_exit(0);
}

static void in_child(char **argv)
{
	(void)argv;
	open_fuzz((struct ptmod_fuzz_opts){ .pid = start_child(count_down) }, "count_down");
	for (unsigned long count = 1; count < 40; count++) {
		ask_child(5);
		EXPECT(!run(ask_child, count));
		expect_count_down(count);
	}
}

static void spawn(unsigned long address)
{
	char **argv = (char **)address;
	int status;
	pid_t pid;

	EXPECT(!posix_spawn(&pid, argv[0], NULL, NULL, argv, environ));
	EXPECT(waitpid(pid, &status, 0) == pid && !status);
}

static void under_aslr(char **argv)
{
	open_fuzz((struct ptmod_fuzz_opts){ 0 }, argv[0]);
	EXPECT(!run(spawn, (uintptr_t)argv) && hits() > 1000);
	memcpy(first_map, map, MAP_SIZE);
	for (int i = 0; i < 3; i++) {
		/* The last has a new handle, and so new homes. */
		if (i == 2)
			open_fuzz((struct ptmod_fuzz_opts){ 0 }, argv[0]);
		EXPECT(!run(spawn, (uintptr_t)argv) && !memcmp(map, first_map, MAP_SIZE));
	}
}

static void wait_for_child(unsigned long value)
{
	EXPECT(!ptmod_fuzz_wait(fuzz, from_child[0], 10, map, MAP_SIZE, &error));
	EXPECT(write(to_child[1], &value, sizeof(value)) > 0);
	EXPECT(ptmod_fuzz_wait(fuzz, from_child[0], -1, map, MAP_SIZE, &error) == 1);
	EXPECT(read(from_child[0], &value, 1) == 1);
}

static void lossless(char **argv)
{
	pid_t pid = start_child(spawn);

	open_fuzz((struct ptmod_fuzz_opts){ .pid = pid }, argv[0]);
	EXPECT(!run(ask_child, (uintptr_t)argv));
	memcpy(first_map, map, MAP_SIZE);
	open_fuzz((struct ptmod_fuzz_opts){ .pid = pid, .ring_size = 32 << 10 }, argv[0]);
	EXPECT(run(ask_child, (uintptr_t)argv) == -ENOSPC);
	open_fuzz((struct ptmod_fuzz_opts){ .pid = pid,
					    .ring_size = 32 << 10,
					    .flags = PTMOD_FUZZ_LOSSLESS },
		  argv[0]);
	EXPECT(!run(wait_for_child, (uintptr_t)argv) && !memcmp(map, first_map, MAP_SIZE));
}

static void get_umask(unsigned long count)
{
	while (count--)
		syscall(SYS_umask, 022);
}

static void in_kernel(char **argv)
{
	unsigned long once;

	(void)argv;
	open_fuzz((struct ptmod_fuzz_opts){ .flags = PTMOD_FUZZ_NO_USER }, "__x64_sys_umask");
	EXPECT(!run(get_umask, 0) && !hits());
	EXPECT(!run(get_umask, 1));
	once = hits();
	EXPECT(once && !run(get_umask, 50) && hits() == 50 * once);

	open_fuzz((struct ptmod_fuzz_opts){ .flags = PTMOD_FUZZ_NO_USER }, NULL);
	for (int i = 0; i < 10; i++)
		EXPECT(!run(get_umask, 50) && hits() > 500 * once);
}

static void refusals(char **argv)
{
	struct ptmod_fuzz_opts opts = { .size = sizeof(opts), .flags = PTMOD_FUZZ_LOSSLESS };

	(void)argv;
	EXPECT(ptmod_fuzz_open(&fuzz, &opts, &error) == -EINVAL && !fuzz);
	opts.pid = INT32_MAX;
	EXPECT(ptmod_fuzz_open(&fuzz, &opts, &error) == -ESRCH);
	EXPECT(!ptmod_fuzz_open(&fuzz, NULL, &error));
	EXPECT(!run(count_down, 100) && hits() > 100);
	EXPECT(ptmod_fuzz_collect(fuzz, map, 1000, &error) == -EINVAL);
}

/* For counting instructions. The map is not cleared. */
static void repeat(char **argv)
{
	open_fuzz((struct ptmod_fuzz_opts){ 0 }, "count_down");
	for (long left = strtol(argv[0], NULL, 10); left > 0; left--) {
		EXPECT(!ptmod_fuzz_start(fuzz, &error));
		count_down(1);
		EXPECT(!ptmod_fuzz_stop(fuzz, &error));
		EXPECT(!ptmod_fuzz_collect(fuzz, map, MAP_SIZE, &error));
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(char **argv);
	} cases[] = {
		{ "caller", in_caller }, { "ring-full", ring_full }, { "overflows", overflows },
		{ "child", in_child },	 { "aslr", under_aslr },     { "lossless", lossless },
		{ "kernel", in_kernel }, { "refusals", refusals },   { "repeat", repeat },
		{ "warm", when_warm },
	};

	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(cases); i++) {
		if (strcmp(argv[1], cases[i].name) != 0)
			continue;
		cases[i].run(argv + 2);
		ptmod_fuzz_close(fuzz);
		return 0;
	}
	errx(2, "usage: run_loop_tool CASE [ARGUMENT...]");
}
