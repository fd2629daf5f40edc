// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump stat: totals, from the count of each address. */
#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "commands.h"
#include "report/report.h"

static const struct cli_command command = {
	.name = "stat",
	.operands = "[FILE]",
	.about = "Decodes a trace and prints its totals: instructions, branches, time and gaps.",
	.example = "ptdump stat --json --strict",
	.more_options = SHARED_OPTIONS,
	.max_operands = 1,
};

struct figure {
	const char *key, *name;
	uint64_t value;
};

static void json_stat(const struct figure *figures, size_t nr_figures,
		      const struct ptmod_totals *totals)
{
	json_object(NULL);
	for (size_t i = 0; i < nr_figures; i++)
		json_u64(figures[i].key, figures[i].value);
	json_span("duration", totals->last_tsc - totals->first_tsc);
	json_array("gap_causes");
	for (unsigned int cause = 0; cause < PTMOD_GAP_CAUSES_MAX; cause++) {
		if (!totals->by_cause[cause].count)
			continue;
		json_object(NULL);
		json_string("cause", ptmod_gap_name(cause));
		json_u64("gaps", totals->by_cause[cause].count);
		json_u64("lost_bytes", totals->by_cause[cause].bytes);
		json_end();
	}
	json_end();
	json_end();
}

static void print_stat(const struct figure *figures, size_t nr_figures,
		       const struct ptmod_totals *totals)
{
	if (totals->last_tsc)
		out_printf("%18s  duration\n",
			   label_span(totals->last_tsc - totals->first_tsc).text);
	for (size_t i = 0; i < nr_figures; i++)
		out_printf("%18s  %s\n", label_count(figures[i].value).text, figures[i].name);
	for (unsigned int cause = 0; cause < PTMOD_GAP_CAUSES_MAX; cause++) {
		if (totals->by_cause[cause].count)
			out_printf("%18s    %s\n", label_count(totals->by_cause[cause].count).text,
				   ptmod_gap_name(cause));
	}
}

struct sums {
	uint64_t by_class[UINT8_MAX + 1];
	uint64_t taken, addresses;
};

static void report_sums(const struct sums *sums, const struct ptmod_totals *totals)
{
	const struct figure figures[] = {
		{ "instructions", "instructions", totals->instructions },
		{ "addresses", "distinct addresses", sums->addresses },
		{ "conditional_branches", "conditional branches",
		  sums->by_class[PTMOD_CLASS_COND] },
		{ "taken_branches", "  taken", sums->taken },
		{ "jumps", "jumps", sums->by_class[PTMOD_CLASS_JUMP] },
		{ "calls", "calls", sums->by_class[PTMOD_CLASS_CALL] },
		{ "returns", "returns", sums->by_class[PTMOD_CLASS_RETURN] },
		{ "far_calls", "system calls and other far calls",
		  sums->by_class[PTMOD_CLASS_FAR_CALL] },
		{ "trace_bytes", "bytes of trace", totals->trace_bytes },
		{ "lost_bytes", "bytes lost", totals->lost_bytes },
		{ "gaps", "gaps", totals->gaps },
	};

	(input.json ? json_stat : print_stat)(figures, ARRAY_SIZE(figures), totals);
}

void stat_report(const struct ptmod_count *counts, size_t nr_counts,
		 const struct ptmod_totals *totals)
{
	struct sums sums = { 0 };

	for (size_t i = 0; i < nr_counts; i++) {
		sums.by_class[counts[i].insn_class] += counts[i].count;
		sums.taken += counts[i].taken;
		sums.addresses += !i || counts[i].ip != counts[i - 1].ip;
	}
	report_sums(&sums, totals);
}

int cmd_stat(int argc, char **argv)
{
	cli_parse(&command, argc, argv);
	input_open(argv[0]);
	return report_counts(stat_report);
}
