// SPDX-License-Identifier: GPL-2.0
/* Two threads count side by side, the given number of longs apart, and also in one total. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define ROUNDS 1000

static struct {
	long counters[16];
	long total;
} shared __attribute__((aligned(4096)));

static void *count(void *counter)
{
	for (int i = 0; i < ROUNDS; i++) {
		++*(volatile long *)counter; /* planted */
		__atomic_fetch_add(&shared.total, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	long apart = argc > 1 ? atol(argv[1]) : 1;
	pthread_t threads[2];

	for (int i = 0; i < 2; i++) {
		if (pthread_create(&threads[i], NULL, count, &shared.counters[i * apart]))
			return 1;
	}
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	printf("%016lx\n", (unsigned long)&shared);
	return 0;
}
