/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What ptdump says on stderr once it has decoded. */
#ifndef PTDUMP_SUMMARY_H
#define PTDUMP_SUMMARY_H

#include <ptmod/decode.h>

/* One paragraph on what is missing and what to do about it, or nothing. */
void summary_of_gaps(const struct ptmod_totals *totals);

/* Those of the trace's warnings that have not been told yet. */
void summary_of_warnings(void);

/* For --stats. */
void summary_start_clock(void);
void summary_of_work(const struct ptmod_totals *totals);

#endif
