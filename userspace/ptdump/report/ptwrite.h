/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Printing what came through PTWRITE. */
#ifndef PTDUMP_REPORT_PTWRITE_H
#define PTDUMP_REPORT_PTWRITE_H

#include <ptmod/locality.h>
#include <ptmod/timeline.h>

struct log_style {
	bool stacks, bare;
};

/* log.c: prints those of input.trace. @lane may be NULL. The last returns the exit status. */
struct log *log_open(struct log_style style);
int log_step(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *step);
int log_finish(struct log *log, const struct ptmod_totals *totals);

/* timeline_log.c: makes an export with @opts show the log of input.trace. */
struct log_marks *log_marks_open(struct ptmod_timeline_opts *opts);
void log_marks_close(struct log_marks *marks);

/* mem_references.c: handlers for ptmod_mem_opts. The text's argument says whether to add lines. */
int print_references(void *lines, const struct ptmod_references *references);
int write_references(void *unused, const struct ptmod_references *references);
void write_references_header(void);

/* input_finish() and the summary for such a listing. Closes @mem. */
int finish_references(struct ptmod_mem *mem, const struct ptmod_totals *totals);

/* The function, source line and object of an instruction. */
void print_site(uint32_t mapping, uint64_t ip);
void json_site(uint32_t mapping, uint64_t ip);

/* Says on stderr what share is unknown, and why. */
void summary_of_references(const struct ptmod_mem_totals *totals);

/* mem_locality.c */
void print_locality(const struct ptmod_locality *locality, enum ptmod_locality_report report);

#endif
