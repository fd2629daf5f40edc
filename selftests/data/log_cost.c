// SPDX-License-Identifier: GPL-2.0
/* Tells of two integers N times, in the way that its first argument names. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <ptmod/log.h>

#define FORMAT "request %d took %d us"
#define MARKER "/sys/kernel/tracing/trace_marker"

static char text[64];
static int marker;

/* Its call and return are what the others' counts are cleared of. */
static void by_nothing(int request, int time)
{
	(void)request;
	(void)time;
}

static void by_ptlog(int request, int time)
{
	PTLOG(FORMAT, request, time);
}

static void by_snprintf(int request, int time)
{
	snprintf(text, sizeof(text), FORMAT, request, time);
}

static void by_marker(int request, int time)
{
	if (write(marker, text, snprintf(text, sizeof(text), FORMAT, request, time)) < 0)
		err(1, MARKER);
}

int main(int argc, char **argv)
{
	void (*volatile tell)(int request, int time) = by_nothing;
	int count;

	if (argc != 3)
		errx(2, "usage: log_cost nothing|ptlog|snprintf|marker N");
	count = atoi(argv[2]);
	if (argv[1][0] == 'p')
		tell = by_ptlog;
	if (argv[1][0] == 's')
		tell = by_snprintf;
	if (argv[1][0] == 'm') {
		tell = by_marker;
		marker = open(MARKER, O_WRONLY);
	}
	for (int i = 0; i < count; i++)
		tell(i, 250);
	return 0;
}
