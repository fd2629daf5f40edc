// SPDX-License-Identifier: GPL-2.0
/*
 * supplied: handles 20 requests, for each of which it reads a byte from a pipe. Its child, called
 * "supplier", is late with one.
 */
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define NR_REQUESTS 20
#define LATE_REQUEST 12

static int orders[2], supplies[2];

static void supply(void)
{
	char id;

	prctl(PR_SET_NAME, "supplier");
	close(orders[1]);
	while (read(orders[0], &id, 1) == 1) {
		if (id == LATE_REQUEST)
			sleep(1);
		if (write(supplies[1], &id, 1) != 1)
			break;
	}
	_exit(0);
}

__attribute__((noinline)) static int handle_request(char id)
{
	return write(orders[1], &id, 1) == 1 && read(supplies[0], &id, 1) == 1;
}

int main(void)
{
	int served = 0;

	if (pipe(supplies) || pipe(orders))
		return 1;
	if (!fork())
		supply();
	for (char id = 1; id <= NR_REQUESTS; id++)
		served += handle_request(id);
	close(orders[1]);
	wait(NULL);
	return served != NR_REQUESTS;
}
