/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* ptdump diff --flow: where two runs part, and where they join again. */
#ifndef PTDUMP_FLOW_DIFF_H
#define PTDUMP_FLOW_DIFF_H

#include <ptmod/diff.h>

/* Returns the exit status. */
int report_flow_diff(struct ptmod_trace *const traces[2], const struct ptmod_flow_diff_opts *opts);

#endif
