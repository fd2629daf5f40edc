// SPDX-License-Identifier: GPL-2.0
/* A process whose main thread has ended. It prints a line once that is so. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_t leader;
static volatile int ticks;

static __attribute__((noinline)) void tick(void)
{
	ticks++;
}

static void *work(void *arg)
{
	char first;

	pthread_join(leader, NULL);
	while (readlink("/proc/self/exe", &first, 1) > 0)
		usleep(1000);
	dprintf(STDOUT_FILENO, "alone\n");
	while (!usleep(1000))
		tick();
	return arg;
}

int main(void)
{
	pthread_t thread;

	leader = pthread_self();
	pthread_create(&thread, NULL, work, NULL);
	pthread_exit(NULL);
}
