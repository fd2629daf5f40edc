/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The command that opens in gdb what a report has named. */
#ifndef PTDUMP_GDB_COMMAND_H
#define PTDUMP_GDB_COMMAND_H

#include <ptmod/flow.h>

/* @text as one word for a shell, to be freed. */
char *shell_word(const char *text);

/* For the time from @first_tsc to @last_tsc, or 0. A guest, or a trace without threads, gets none. */
void print_gdb_command(const struct ptmod_context *context, uint64_t first_tsc, uint64_t last_tsc);

#endif
