/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The recording's file. Older recordings are not touched until the new one has really begun. */
#ifndef PTMOD_CAPTURE_OUTPUT_FILE_H
#define PTMOD_CAPTURE_OUTPUT_FILE_H

#include <limits.h>

#include "util/base.h"

struct output_file {
	const char *name; /* for messages */
	char path[PATH_MAX]; /* with a symbolic link followed; empty for standard output */
	char draft[PATH_MAX + 8]; /* its name until output_file_commit(), or empty */
	bool in_place; /* a pipe, a device or an empty file: there is nothing to keep */
	bool is_stdout; /* by whatever name */
	uint32_t uid, gid; /* a new file's owner, if the caller sets a uid that is not 0 */
	int fd; /* or -1 */
};

/* Checks that @name could be written, and changes nothing. */
int output_file_check(struct output_file *output, const char *name, struct ptmod_error *err);

int output_file_create(struct output_file *output, struct ptmod_error *err);

/* Gives the file its name, and an existing one the ending ".old". */
int output_file_commit(struct output_file *output, struct ptmod_error *err);

/* Removes a file that was never committed. */
int output_file_close(struct output_file *output, struct ptmod_error *err);

#endif
