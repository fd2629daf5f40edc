// SPDX-License-Identifier: GPL-2.0
/* cflags: -O1 -pthread -fno-inline */
/* The program that the tests of "ptdump record" trace: "subject MODE [NUMBER [PATH]]". */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define NR_THREADS 3

static volatile unsigned long sink;
static volatile sig_atomic_t alarms;
static sigjmp_buf escape;
static const char *path;

static void odd(void)
{
	sink += 3;
}

static void even(void)
{
	sink ^= 5;
}

/* No two stretches of its flow are alike, so a piece that is lost or doubled shows. */
static void churn(long rounds)
{
	static void (*volatile const steps[])(void) = { odd, even };
	static __thread unsigned long state = 1;

	while (rounds--) {
		state = state * 6364136223846793005UL + 1442695040888963407UL;
		steps[state >> 63]();
		if (state >> 62 & 1)
			sink++;
	}
}

static void marked(void)
{
	sink++;
}

static void finale(void)
{
	sink--;
}

/* Prints where marked() is, as "insn --ips" would. */
static void calls(long count)
{
	printf("%016lx\n", (unsigned long)marked);
	while (count--) {
		churn(2000);
		marked();
	}
	finale();
	churn(2000);
}

static void *wander(void *arg)
{
	for (long hop = 0; hop < 10; hop++) {
		cpu_set_t cpus;

		CPU_ZERO(&cpus);
		CPU_SET(hop % 2, &cpus);
		sched_setaffinity(0, sizeof(cpus), &cpus);
		churn(*(long *)arg);
	}
	return NULL;
}

static void threads(long rounds)
{
	pthread_t ids[NR_THREADS];

	for (int i = 0; i < NR_THREADS; i++)
		pthread_create(&ids[i], NULL, wander, &rounds);
	for (int i = 0; i < NR_THREADS; i++)
		pthread_join(ids[i], NULL);
}

static void on_signal(int number)
{
	if (number == SIGSEGV)
		siglongjmp(escape, 1);
	alarms++;
}

static void fault(void)
{
	static volatile int *volatile nowhere;

	*nowhere = 1; /* NOLINT(clang-analyzer-core.NullDereference) */
}

static void signals(long count)
{
	struct itimerval timer = { { 0, 2000 }, { 0, 2000 } };
	struct timespec now;

	signal(SIGALRM, on_signal);
	signal(SIGSEGV, on_signal);
	raise(SIGALRM);
	if (!sigsetjmp(escape, 1))
		fault();
	setitimer(ITIMER_REAL, &timer, NULL);
	while (alarms < count) {
		churn(100);
		clock_gettime(CLOCK_MONOTONIC, &now);
	}
	signal(SIGALRM, SIG_IGN);
}

static void crash(long rounds)
{
	churn(rounds);
	fault();
}

static void request(int slow)
{
	churn(50);
	if (slow)
		usleep(1100000);
}

static void requests(long slow_one)
{
	for (long i = 0; i < 2 * slow_one; i++)
		request(i == slow_one);
}

/* Says "ready", and answers each line with "done". */
static void *serve_lines(void *arg)
{
	char line[64];

	puts("ready");
	while (!fflush(stdout) && fgets(line, sizeof(line), stdin)) {
		churn(*(long *)arg);
		marked();
		puts("done");
	}
	return NULL;
}

static void serve(long rounds)
{
	pthread_t id;

	pthread_create(&id, NULL, serve_lines, &rounds);
	pthread_join(id, NULL);
}

static void plugin(long count)
{
	for (int load = 0; load < 2; load++) {
		void *library = dlopen(path, RTLD_NOW);
		void (*work)(void) = library ? (void (*)(void))dlsym(library, "plugin_work") : NULL;

		if (!work)
			exit(1);
		for (long i = 0; i < count; i++)
			work();
		dlclose(library);
	}
}

/* Only for a CPU that has the instruction. */
static void values(long count)
{
	while (count--) {
		churn(10);
		__asm__ volatile("ptwrite %0" : : "r"(0x1234567800000000 + count));
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(long number);
	} modes[] = {
		{ "churn", churn },	{ "calls", calls },   { "threads", threads },
		{ "signals", signals }, { "crash", crash },   { "requests", requests },
		{ "serve", serve },	{ "plugin", plugin }, { "values", values },
	};

	path = argc > 3 ? argv[3] : NULL;
	for (size_t i = 0; argc > 2 && i < sizeof(modes) / sizeof(modes[0]); i++) {
		if (!strcmp(argv[1], modes[i].name)) {
			modes[i].run(strtol(argv[2], NULL, 10));
			return 0;
		}
	}
	return 2;
}
