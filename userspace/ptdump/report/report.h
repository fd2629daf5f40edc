/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Pieces of output that several commands share. All are about input.trace. */
#ifndef PTDUMP_REPORT_H
#define PTDUMP_REPORT_H

#include <ptmod/calls.h>
#include <ptmod/listing.h>

#include "cli/cli.h"

/* counts.c: decodes the trace and hands its counts to @report. Returns the exit status. */
int report_counts(void (*report)(const struct ptmod_count *counts, size_t nr_counts,
				 const struct ptmod_totals *totals));

/* The same for a report that needs only a few counts at a time. */
int report_counts_in_parts(ptmod_counts_fn *report);

/* context.c */
void json_context(const struct ptmod_context *context);
void json_mapping(uint32_t number);

/* A few characters for a column: "812", "cpu3" or "vm900/1". Needs PUT_MAX * 2 bytes. */
char *put_thread(char *to, const struct ptmod_context *context);

void print_time_and_thread(uint64_t tsc, const struct ptmod_context *context, size_t thread_width);

/* The name of a mapping's object, and whose it is if not the host's. */
void print_object(uint32_t number);

/* @text, right-aligned in @width columns. */
void print_column(const char *text, size_t width);

/* signals.c */
void print_fault(const struct ptmod_signal *signal);
void json_fault(const struct ptmod_signal *signal);
void print_arguments(const struct ptmod_snapshot *snapshot); /* each after a space */
void json_arguments(const struct ptmod_snapshot *snapshot);

/* instructions.c */
struct insn_style {
	struct ptmod_listing *listing;
	bool times, bytes;
	bool source; /* as in the options of @listing */
};

void print_blocks(const struct insn_style *style, const struct ptmod_step *step);
void print_block(const struct insn_style *style, const struct ptmod_context *context, uint64_t tsc,
		 const struct ptmod_block *block);
void print_event(const struct insn_style *style, const struct ptmod_step *step);

/* calls.c */
/* The calls of input.trace. The second is input_finish() for them, and closes them. */
struct ptmod_calls *open_calls(void);
int finish_calls(struct ptmod_calls *calls);

/* An index knows no filters. If there is one, --pid and --tid are left to the caller. */
struct ptmod_calls *open_calls_for_thread(int32_t *pid, int32_t *tid);

extern struct ptmod_view_opts call_view;
extern const struct cli_option view_options[];

/* Exits with advice if no function is called @name. */
__noreturn void fail_without_function(const char *name);

/* Says why, if call_view left nothing of a run. */
void check_view(const struct ptmod_calls *calls);

void print_calls_header(void);
void print_call(const struct ptmod_call *call, bool lines);
void print_calls_end(void);
const char *frame_kind_name(const struct ptmod_frame *frame);
void json_frame(const struct ptmod_frame *frame, bool lines);

#endif
