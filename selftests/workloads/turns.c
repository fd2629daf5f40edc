// SPDX-License-Identifier: GPL-2.0
/*
 * For a guest: two named threads take turns, and each causes a known number of VM exits. Prints
 * "started", reads a line, works, prints "worked" with its pid and the two tids, and reads another.
 */
/* cflags: -O1 -fno-optimize-sibling-calls -pthread -D_GNU_SOURCE */
#include <cpuid.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FUNCTION static __attribute__((noinline))
#define ROUNDS 20

static sem_t turns[2];
static pid_t tids[2];

FUNCTION void leave_guest(void)
{
	unsigned int a, b, c, d;

	__cpuid_count(0, 0, a, b, c, d);
}

FUNCTION void alpha_work(void)
{
	leave_guest();
}

FUNCTION void beta_work(void)
{
	leave_guest();
	leave_guest();
	if (strtol("1", NULL, 0) != 1)
		abort();
}

FUNCTION void *take_turns(void *arg)
{
	long self = (long)arg;

	tids[self] = gettid();
	pthread_setname_np(pthread_self(), self ? "beta" : "alpha");
	for (int i = 0; i < ROUNDS; i++) {
		sem_wait(&turns[self]);
		if (self)
			beta_work();
		else
			alpha_work();
		sem_post(&turns[!self]);
	}
	return NULL;
}

static void await_line(void)
{
	fflush(stdout);
	while (getchar() > '\n')
		;
}

int main(void)
{
	pthread_t threads[2];

	for (long i = 0; i < 2; i++) {
		sem_init(&turns[i], 0, 0);
		pthread_create(&threads[i], NULL, take_turns, (void *)i);
	}
	puts("started");
	await_line();
	sem_post(&turns[0]);
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	printf("worked %d %d %d\n", getpid(), tids[0], tids[1]);
	await_line();
	return 0;
}
