// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Records its own calls of qsort(), and nothing else, into sorting.ptm. */
#include <stdio.h>
#include <stdlib.h>

#include <ptmod/capture.h>

#define COUNT 100

static int compare(const void *a, const void *b)
{
	return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

static void check(int status, const struct ptmod_error *err)
{
	if (status) {
		fprintf(stderr, "%s\n", err->message);
		exit(1);
	}
}

int main(void)
{
	/* With no command, process or CPU named, the caller is the subject. */
	struct ptmod_capture_opts opts = { .size = sizeof(opts), .output = "sorting.ptm" };
	struct ptmod_capture *capture;
	struct ptmod_error err;
	int numbers[COUNT];

	check(ptmod_capture_open(&capture, &opts, &err), &err);
	for (int round = 0; round < 10; round++) {
		for (int i = 0; i < COUNT; i++)
			numbers[i] = rand();
		check(ptmod_capture_start(capture, &err), &err);
		qsort(numbers, COUNT, sizeof(*numbers), compare);
		check(ptmod_capture_stop(capture, &err), &err);
	}
	check(ptmod_capture_finish(capture, &err), &err);
	ptmod_capture_close(capture);
	return 0;
}
