/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The formats of "ptdump export" that hand on the packets themselves. */
#ifndef PTDUMP_EXPORT_PACKETS_H
#define PTDUMP_EXPORT_PACKETS_H

#include <stdbool.h>

/* Opens the trace at @path, and writes perf.data or raw PT where -o says. Returns the status. */
int export_packets(bool perf, const char *path);

#endif
