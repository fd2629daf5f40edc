/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Time as ptdump shows and takes it: nanoseconds since the trace began, or on perf's clock with
 * --absolute. Where the TSC's rate is unknown, ticks stand in for nanoseconds and are marked "t".
 */
#ifndef PTDUMP_CLOCK_H
#define PTDUMP_CLOCK_H

#include "cli/cli.h"
#include "cli/format.h"

/* For decode_options. */
cli_parser opt_time_window, opt_time_last, opt_time_absolute;

/* Turns --time and --last into input.decode's range, once the trace is open. */
void clock_apply_window(void);

bool clock_in_ticks(void);
bool clock_is_absolute(void);

/* What on perf's clock is shown as 0. */
uint64_t clock_origin_ns(void);

/* A moment. */
uint64_t clock_ns(uint64_t tsc);
struct label label_time(uint64_t tsc);

/* A length of time. */
uint64_t clock_span_ns(uint64_t ticks);
struct label label_span(uint64_t ticks);

/* These add "_ns" or "_ticks" to @key. */
void json_time(const char *key, uint64_t tsc);
void json_span(const char *key, uint64_t ticks);

/* If times were shown: names the settings that a raw trace needs for its timing packets. */
void clock_tell_of_unused_packets(void);

#endif
