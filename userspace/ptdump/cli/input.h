/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The trace that a command reads, and the options that all such commands share. */
#ifndef PTDUMP_INPUT_H
#define PTDUMP_INPUT_H

#include <ptmod/decode.h>

#include "cli/cli.h"

#define DEFAULT_TRACE "trace.ptm"

struct input {
	const char *path;
	struct ptmod_trace *trace;
	struct ptmod_decode_opts decode; /* as the options ask, with progress */
	const char *output; /* -o */
	int snapshot; /* counts from 1; 0 is all */
	bool json, stats, strict;
	bool matched; /* the filters left something other than instructions */
};

cli_parser opt_jobs; /* uint32_t */
cli_parser opt_vcpu; /* int32_t, plus one */

/* Tables for cli_command.more_options. What they are given shows in the one struct input. */
extern const struct cli_option report_options[]; /* --json, -o */
extern const struct cli_option decode_options[]; /* -j, --engine, --stats, --strict, filters */
extern const struct cli_option trace_options[]; /* --sysroot, raw traces, guests' names */

#define SHARED_OPTIONS                                        \
	{                                                     \
		report_options, decode_options, trace_options \
	}

extern struct input input;

/* Opens @path, or the default if that is NULL, and sends the output where -o says. */
void input_open(const char *path);

/* The second half of that, for a command that opens @path itself. */
void input_redirect_output(const char *path);

/* Flushes the results, then tells of gaps and --stats on stderr. Returns the exit status. */
int input_finish(const struct ptmod_totals *totals);

#endif
