// SPDX-License-Identifier: BSD-2-Clause
/*
 * pingpong ROUNDS [CPU]: two processes pass a byte to and fro. They run the same code at the same
 * addresses, and little of it between switches, so only time can tell whose it is. After ten
 * rounds, both move to that CPU.
 */
#include <sched.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int rounds = argc > 1 ? atoi(argv[1]) : 1, pipes[2][2], side;
	unsigned long cpus = argc > 2 ? 1UL << atoi(argv[2]) : 0;
	char byte = 0;

	if (pipe(pipes[0]) || pipe(pipes[1]) || write(pipes[0][1], &byte, 1) != 1)
		return 1;
	side = !fork();
	for (int i = 0; i < rounds; i++) {
		if (cpus && i == 10 && sched_setaffinity(0, sizeof(cpus), (cpu_set_t *)&cpus))
			return 1;
		if (read(pipes[side][0], &byte, 1) != 1 || write(pipes[!side][1], &byte, 1) != 1)
			return 1;
	}
	wait(NULL);
	return 0;
}
