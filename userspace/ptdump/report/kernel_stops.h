/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* An oops or a panic in the report of ptdump crash. */
#ifndef PTDUMP_REPORT_KERNEL_STOPS_H
#define PTDUMP_REPORT_KERNEL_STOPS_H

#include <ptmod/trace.h>

/*
 * The one to report, or NULL: that of @cpu unless it is -1, else that of the thread or the process
 * that the options name, else the crash. Only @cpu counts unless the report is @of_end.
 */
const struct ptmod_kernel_stop *choose_kernel_stop(int cpu, bool of_end,
						   const struct ptmod_snapshot *snapshot);

const char *kernel_stop_name(const struct ptmod_kernel_stop *stop);

/* What follows the thread's name in a heading. */
void print_kernel_stop(const struct ptmod_kernel_stop *stop);

/* A line, or a member of the JSON object, for one whose moment the trace lacks. */
void print_unseen_stop(const struct ptmod_kernel_stop *stop);

#endif
