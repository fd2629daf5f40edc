/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A child process that waits until the trace is ready for it, and then runs the command. */
#ifndef PTMOD_CAPTURE_COMMAND_H
#define PTMOD_CAPTURE_COMMAND_H

#include <limits.h>

#include "util/base.h"

struct command {
	char *const *argv;
	char path[PATH_MAX];
	int control_fd; /* if not -1, the command gets a switch for this trace */
	bool stdout_taken; /* the recording goes there, so the command's output goes to stderr */

	int32_t pid; /* 0 until it is forked */
	int pidfd; /* readable once it has ended */
	int channel; /* a byte releases the child, which answers a failed exec with its errno */
	bool reaped;
	int status;
};

/* Looks for the program as a shell would. */
int command_find(struct command *command, char *const *argv, struct ptmod_error *err);

int command_fork(struct command *command, struct ptmod_error *err);

/* Returns once the program has been executed. */
int command_release(struct command *command, struct ptmod_error *err);

/* Collects the status if the command has ended, and tells whether it has. */
bool command_reap(struct command *command);

/* A child that was never released is ended. */
void command_close(struct command *command);

#endif
