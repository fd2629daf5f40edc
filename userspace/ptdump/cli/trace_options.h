/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Opening a trace with the code and names that trace_options give. */
#ifndef PTDUMP_TRACE_OPTIONS_H
#define PTDUMP_TRACE_OPTIONS_H

#include <ptmod/trace.h>

#include "cli/cli.h"

cli_parser opt_cpu; /* struct ptmod_cpu, from F/M/S or none */
cli_parser opt_mtc_freq; /* uint8_t */

/* For a command that also reads perf.data without Intel PT. */
void accept_trace_without_pt(void);

struct ptmod_trace *open_trace(const char *path);

#endif
