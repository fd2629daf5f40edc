/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The commands. Each gets its own name as argv[0], and returns the exit status. */
#ifndef PTDUMP_COMMANDS_H
#define PTDUMP_COMMANDS_H

#include <ptmod/decode.h>

#include "cli/cli.h"

int cmd_calls(int argc, char **argv);
int cmd_index(int argc, char **argv);
int cmd_info(int argc, char **argv);
int cmd_cover(int argc, char **argv);
int cmd_crash(int argc, char **argv);
int cmd_diff(int argc, char **argv);
int cmd_export(int argc, char **argv);
int cmd_gdbserver(int argc, char **argv);
int cmd_latency(int argc, char **argv);
int cmd_insn(int argc, char **argv);
int cmd_log(int argc, char **argv);
int cmd_mem(int argc, char **argv);
int cmd_stat(int argc, char **argv);
int cmd_top(int argc, char **argv);
int cmd_check(int argc, char **argv);
int cmd_kvm(int argc, char **argv);
int cmd_packets(int argc, char **argv);
int cmd_record(int argc, char **argv);

/* Their printing, for counts that were made elsewhere. The names come from input.trace. */
void cover_report(const struct ptmod_count *counts, size_t nr_counts,
		  const struct ptmod_totals *totals);
void stat_report(const struct ptmod_count *counts, size_t nr_counts,
		 const struct ptmod_totals *totals);
void top_report(const struct ptmod_count *counts, size_t nr_counts,
		const struct ptmod_totals *totals);

/* What "record --live top" takes of top's options. */
extern const struct cli_option top_live_options[];

#endif
