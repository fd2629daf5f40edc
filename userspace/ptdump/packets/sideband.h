/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Intel's --pevent: files of bare perf_event records, listed between the packets by their time. */
#ifndef PTDUMP_PACKETS_SIDEBAND_H
#define PTDUMP_PACKETS_SIDEBAND_H

#include "cli/cli.h"

extern const struct cli_option sideband_options[];

/* Opens the files that the options named, and returns whether there are any. */
bool sideband_open(bool quiet);

/* Prints the records up to @tsc that have not been printed yet. */
void sideband_print_until(uint64_t tsc);

#endif
