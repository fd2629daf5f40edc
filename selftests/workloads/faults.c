// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* "faults HOW" dies in that way: wild, abort, thread or overflow. */
/* cflags: -O1 -fno-optimize-sibling-calls -pthread -static */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define FUNCTION static __attribute__((noinline))

static volatile int sink, zero;
static void (*volatile callback)(void) = (void (*)(void))0x1234;

FUNCTION void call_back(void)
{
	callback();
	sink++;
}

FUNCTION void give_up(void)
{
	abort();
}

static inline __attribute__((always_inline)) int share(int total)
{
	return total / zero;
}

FUNCTION void *worker(void *unused)
{
	sink = share(sink);
	return unused;
}

FUNCTION void descend(void)
{
	if (!zero)
		descend();
	sink++;
}

int main(int argc, char **argv)
{
	const char *how = argc > 1 ? argv[1] : "";
	pthread_t thread;

	if (!strcmp(how, "wild"))
		call_back();
	if (!strcmp(how, "abort"))
		give_up();
	if (!strcmp(how, "overflow") && !setrlimit(RLIMIT_STACK, &(struct rlimit){ 1, 1 }))
		descend();
	if (!strcmp(how, "thread") && !pthread_create(&thread, NULL, worker, NULL))
		pthread_join(thread, NULL);
	return 2;
}
