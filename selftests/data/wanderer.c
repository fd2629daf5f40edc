// SPDX-License-Identifier: GPL-2.0
/* Four threads move between CPUs in the middle of a loop whose addresses were told before it. */
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>

#define THREADS 4
#define CELLS 256

static volatile long cells[THREADS][CELLS];

/* No call, after which the registers would be told again. */
static inline void move_to(int cpu)
{
	unsigned long mask = 1UL << cpu, result = SYS_sched_setaffinity;

	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(0), "S"(sizeof(mask)), "d"(&mask)
			 : "rcx", "r11", "memory");
}

static void *wander(void *arg)
{
	volatile long *own = arg;

	for (int round = 0; round < 12; round++) {
		move_to(round & 1);
		for (int i = 0; i < (round == 5 ? 3000 : 100); i++)
			own[own[i % CELLS] % CELLS] += i;
	}
	return NULL;
}

int main(void)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++) {
		if (pthread_create(&threads[i], NULL, wander, (void *)cells[i]))
			return 1;
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
