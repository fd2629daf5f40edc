/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* System calls and time off the CPU, for calls and latency. NULL is one that has no record. */
#ifndef PTDUMP_REPORT_WAITS_H
#define PTDUMP_REPORT_WAITS_H

#include <ptmod/latency.h>

/* The rest of a line. */
void print_syscall(const struct ptmod_syscall *syscall);
void print_off_cpu(const struct ptmod_wait *wait);

/* Members of the object that is open. */
void json_syscall(const struct ptmod_syscall *syscall);
void json_wait(const struct ptmod_wait *wait);

/* A line for each, and the member "waits". */
void print_slow_waits(const struct ptmod_slow_call *call);
void json_slow_waits(const struct ptmod_slow_call *call);

#endif
