// SPDX-License-Identifier: GPL-2.0
/* cflags: -O1 -fno-inline */
/* Calls early(), keeps one CPU busy for 0.4 s of CPU time, and calls late(). */
#include <sched.h>
#include <time.h>

static volatile unsigned long sink;

static void early(void)
{
	sink++;
}

static void late(void)
{
	sink--;
}

int main(void)
{
	cpu_set_t cpus;
	clock_t began;

	CPU_ZERO(&cpus);
	CPU_SET(0, &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	early();
	for (began = clock(); clock() - began < CLOCKS_PER_SEC * 2 / 5;) {
		for (int i = 0; i < 10000; i++)
			sink += 2;
	}
	late();
	return 0;
}
