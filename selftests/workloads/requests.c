// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A thousand requests, of which one sleeps and one computes for too long. With an argument, the
 * user with that number is not found, and the program crashes.
 */
/* cflags: -O1 -fno-optimize-sibling-calls */
#include <stdlib.h>
#include <unistd.h>

#define FUNCTION static __attribute__((noinline))

struct user {
	int id, visits;
};

static struct user users[16];
static volatile unsigned int sink;
static int lost_user = -1;

static inline __attribute__((always_inline)) void mix(unsigned int value)
{
	sink = sink * 31 + value;
}

FUNCTION void checksum(int size)
{
	for (int i = 0; i < size; i++)
		mix(i);
}

FUNCTION void read_from_disk(void)
{
	usleep(400000);
}

FUNCTION struct user *find_user(int id)
{
	if (id == 617)
		read_from_disk();
	return id == lost_user ? NULL : &users[id % 16];
}

FUNCTION void count_visit(struct user *user)
{
	user->visits++;
}

FUNCTION void handle_request(int id)
{
	checksum(id == 250 ? 300000 : 100);
	count_visit(find_user(id));
}

int main(int argc, char **argv)
{
	if (argc > 1)
		lost_user = strtol(argv[1], NULL, 0);
	for (int id = 1; id <= 1000; id++)
		handle_request(id);
	return 0;
}
