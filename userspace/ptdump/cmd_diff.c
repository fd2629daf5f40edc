// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump diff: the options, and the functions that differ most between two traces. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "cli/trace_options.h"
#include "commands.h"
#include "report/flow_diff.h"
#include "report/report.h"

#define COLUMN_WIDTH 15

static const char *const measures[] = { "instructions", "calls", "time_ns" };
static struct ptmod_flow_diff_opts flow_opts = { .size = sizeof(flow_opts),
						 .decode = &input.decode };
static struct ptmod_trace *traces[2];
static int measure, limit = 20, thread = 1;
static double threshold = -1;
static bool flow;

static const char *opt_percent(const char *text, void *to)
{
	char *end;
	double value = strtod(text, &end);

	*(double *)to = value;
	return end != text && value >= 0 && !end[strspn(end, " %")] ? NULL :
								      "a percentage, such as 2.5%";
}

static const struct cli_option options[] = {
	{ "by", 0, "instructions|calls|time", opt_choice, &measure,
	  "what to compare (default: instructions)" },
	{ "limit", 'n', "N", opt_int, &limit, "show N functions (default: 20); 0 shows all" },
	{ "threshold", 0, "PERCENT", opt_percent, &threshold,
	  "exit with 4 if the total, or one function, has grown by more than this share of A's total" },
	{ .help = "Where two runs part" },
	{ "flow", 0, NULL, opt_flag, &flow,
	  "find the first branch that differs; exit with 4 if one does" },
	{ "thread", 0, "N", opt_positive, &thread, "in the Nth thread to run (default: 1)" },
	{ "object", 0, "NAME", opt_string, &flow_opts.object,
	  "in this code (default: the program, without its libraries)" },
	{ .help = "How to decode" },
	{ "jobs", 'j', "N", opt_jobs, &input.decode.jobs, "workers (default: one for each CPU)" },
	{ "strict", 0, NULL, opt_flag, &input.strict, "exit with status 3 if a trace has gaps" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "diff",
	.operands = "A B",
	.about =
		"Compares two traces: the functions whose instructions, calls or time differ most, "
		"matched by name, or the first branch at which two runs part.",
	.example = "ptdump diff --threshold 2% before.ptm after.ptm\n"
		   "ptdump diff --flow good.ptm bad.ptm",
	.options = options,
	.more_options = { report_options, trace_options },
	.min_operands = 2,
	.max_operands = 2,
};

static struct label label_value(uint64_t value)
{
	return measure == PTMOD_DIFF_TIME ? label_duration(value) : label_count(value);
}

static void print_row(const char *key, const struct ptmod_diff_row *row)
{
	const uint64_t *pair = row->values[measure];
	char change[PUT_MAX + 1];

	if (input.json) {
		json_object(key);
		json_string("function", row->function);
		for (size_t i = 0; i < ARRAY_SIZE(measures); i++) {
			json_object(measures[i]);
			json_u64("a", row->values[i][0]);
			json_u64("b", row->values[i][1]);
			json_end();
		}
		json_end();
		return;
	}
	snprintf(change, sizeof(change), "%c%s", pair[1] < pair[0] ? '-' : '+',
		 label_value(max_u64(pair[0], pair[1]) - min_u64(pair[0], pair[1])).text);
	print_column(change, COLUMN_WIDTH);
	print_column(label_value(pair[0]).text, COLUMN_WIDTH);
	print_column(label_value(pair[1]).text, COLUMN_WIDTH);
	out_str("  ");
	out_text(row->function);
	out_char('\n');
}

static void print_rows(const struct ptmod_diff *diff)
{
	if (input.json)
		json_object(NULL);
	else
		out_printf("%*s%*s%*s  function\n", COLUMN_WIDTH, "change", COLUMN_WIDTH, "A",
			   COLUMN_WIDTH, "B");
	print_row("total", &diff->total);
	if (input.json)
		json_array("rows");
	for (size_t i = 0; i < diff->nr_rows && (!limit || i < (size_t)limit); i++) {
		if (diff->rows[i].values[measure][0] != diff->rows[i].values[measure][1])
			print_row(NULL, &diff->rows[i]);
	}
	if (input.json) {
		json_end();
		json_end();
	}
}

static bool passes_threshold(const struct ptmod_diff *diff, const struct ptmod_diff_row *row)
{
	const uint64_t *pair = row->values[measure];
	double share = (double)diff->total.values[measure][0] * threshold / 100;

	if (pair[1] <= pair[0] || (double)(pair[1] - pair[0]) <= share)
		return false;
	cli_warn("%s has grown by %s, which is over the threshold", row->function,
		 label_value(pair[1] - pair[0]).text);
	return true;
}

static int compare_functions(char **paths)
{
	struct ptmod_calls *calls[2];
	struct ptmod_diff *diff;
	struct ptmod_error err;
	int status = EXIT_DONE;
	bool over;

	for (int i = 0; i < 2; i++) {
		if (measure == PTMOD_DIFF_TIME && !ptmod_trace_info(traces[i])->tsc_hz)
			cli_fail("%s has no clock; compare instructions or calls", paths[i]);
		cli_check(ptmod_calls_open(&calls[i], traces[i], &input.decode, &err), &err);
	}
	cli_check(ptmod_diff_functions(&diff, traces, calls, measure, &err), &err);
	progress_clear();
	print_rows(diff);
	for (int i = 0; i < 2; i++) {
		input.trace = traces[i];
		if (ptmod_calls_totals(calls[i])->gaps)
			cli_warn("%s has gaps", paths[i]);
		status = finish_calls(calls[i]) ?: status;
	}
	over = threshold >= 0 && passes_threshold(diff, &diff->total);
	for (size_t i = 0; threshold >= 0 && !over && i < diff->nr_rows; i++)
		over = passes_threshold(diff, &diff->rows[i]);
	ptmod_diff_free(diff);
	return status ?: over * EXIT_DIFFERENT;
}

int cmd_diff(int argc, char **argv)
{
	cli_parse(&command, argc, argv);
	if (flow)
		cli_refuse("by limit threshold", "is for functions, not for --flow");
	else
		cli_refuse("thread object", "is for --flow");
	for (int i = 0; i < 2; i++)
		traces[i] = open_trace(argv[i]);
	out_guard_trace(argv[1]);
	input_redirect_output(argv[0]);
	flow_opts.thread = thread - 1;
	return flow ? report_flow_diff(traces, &flow_opts) : compare_functions(argv);
}
