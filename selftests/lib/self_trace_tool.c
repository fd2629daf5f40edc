// SPDX-License-Identifier: GPL-2.0
/* Traces 1,000 calls of wanted(): "own FILE" records itself, and "switch" is being recorded. */
#include <stdio.h>
#include <string.h>

#include <ptmod/capture.h>

#define CALLS 1000

static volatile int counter;

static __attribute__((noinline)) void wanted(void)
{
	counter++;
}

static __attribute__((noinline)) void unwanted(void)
{
	counter--;
}

static int use_switch(void)
{
	int handle = ptmod_switch_find();
	int status = handle < 0;

	for (int i = 0; !status && i < CALLS; i++) {
		status = ptmod_switch_on(handle);
		wanted();
		status |= ptmod_switch_off(handle);
		unwanted();
	}
	return !!status;
}

static int record_self(const char *path)
{
	struct ptmod_capture_opts opts = {
		.size = sizeof(opts),
		.flags = PTMOD_CAPTURE_NO_COMPRESSION,
		.output = path,
	};
	struct ptmod_capture *capture;
	struct ptmod_error err;
	int status = ptmod_capture_open(&capture, &opts, &err);

	for (int i = 0; !status && i < CALLS; i++) {
		status = ptmod_capture_start(capture, &err);
		wanted();
		if (!status)
			status = ptmod_capture_stop(capture, &err);
		unwanted();
	}
	if (!status)
		status = ptmod_capture_finish(capture, &err);
	if (status)
		fprintf(stderr, "%s\n", err.message);
	ptmod_capture_close(capture);
	return !!status;
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "own"))
		return record_self(argv[2]);
	return argc == 2 && !strcmp(argv[1], "switch") ? use_switch() : 2;
}
