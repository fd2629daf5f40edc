/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What an output may replace, and who may read it. */
#ifndef PTDUMP_OUT_GUARD_H
#define PTDUMP_OUT_GUARD_H

#include <sys/types.h>

/* What a file holds, as far as it would be a loss. */
enum file_kind {
	FILE_OTHER,
	FILE_ELF,
	FILE_RECORDING,
	FILE_PERF_RECORDING,
	FILE_PERF_EXPORT,
	FILE_RAW_TRACE,
	FILE_DUMP,
};

enum file_kind file_kind_of(const char *path);

/* The command reads @path ("-" is stdin), so no output may replace it. */
void out_guard_input(const char *path);

/* The same for a trace. Outputs are also no more public than it is. */
void out_guard_trace(const char *path);

/*
 * Ends the program if @path, which @option gave, is an input, a program or a trace. One of
 * @own_kind is what the command writes anyway. NULL and "-" are stdout.
 */
void out_guard_check(const char *option, const char *path, enum file_kind own_kind);

/* The same if two outputs are one file, which need not exist yet. */
void out_guard_apart(const char *option, const char *path, const char *recording);

/* The permissions that an output may have. */
mode_t out_guard_mode(void);

#endif
