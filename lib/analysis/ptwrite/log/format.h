/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* printf for a format that comes from a file, with arguments that come from a trace. */
#ifndef PTMOD_ANALYSIS_PTWRITE_LOG_FORMAT_H
#define PTMOD_ANALYSIS_PTWRITE_LOG_FORMAT_H

#include <ptmod/messages.h>

#include "util/base.h"

struct log_arguments {
	const uint64_t *values;
	size_t nr_values;
	/* The bytes at @address and how many may be read there, or NULL. */
	const char *(*constant)(void *arg, uint64_t address, size_t *size);
	void *arg;
};

struct log_text {
	size_t len;
	char at[PTMOD_MESSAGE_MAX + 1];
};

/* Both append to @text as much as fits, and a NUL. */
void log_format(struct log_text *text, const char *format, const struct log_arguments *arguments);
__printf(2, 3) void log_print(struct log_text *text, const char *format, ...);

#endif
