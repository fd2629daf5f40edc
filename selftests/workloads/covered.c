// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Lines, functions and branches, of which some run and some do not. */
/* cflags: -O0 */
#include <stdio.h>

static int never(int n)
{
	if (n > 3)
		return 1;
	return 2;
}

static int collatz(int n)
{
	int steps = 0;

	while (n != 1) {
		if (n % 2)
			n = 3 * n + 1;
		else
			n /= 2;
		steps++;
	}
	return steps;
}

static const char *describe(int n)
{
	switch (n % 7) {
	case 0:
		return "none";
	case 1:
		return "one";
	case 2:
		return "two";
	case 5:
		return "five";
	case 6:
		return "six";
	default:
		return "some";
	}
}

int main(int argc, char **argv)
{
	int total = 0;

	for (int i = 1; i <= 5; i++) {
		total += collatz(i);
		if (total < 0 || argc > 5)
			total = never(total);
		if (i == 3)
			continue;
		puts(describe(i));
	}
	if (argc > 1) {
		puts(argv[1]);
		return 1;
	}
	return 0;
}
