// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump mem: memory references, as a listing or as a report on their locality. */
#include <unistd.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/out.h"
#include "commands.h"
#include "report/ptwrite.h"

static struct ptmod_locality_opts report_opts = { .size = sizeof(report_opts) };
static int report = -1, limit = -1;
static uint64_t interval_ns;
static bool binary, lines, unknown;

static const struct cli_option options[] = {
	{ "object", 0, "PATTERN", opt_string, &report_opts.object,
	  "only references by this program or library, such as 'libz.so*'" },
	{ "range", 0, "0xLO-0xHI", opt_range, &report_opts.range,
	  "only references to these addresses" },
	{ .help = "The listing" },
	{ "lines", 'l', NULL, opt_flag, &lines, "show the source line of each reference" },
	{ "unknown", 0, NULL, opt_flag, &unknown, "also list those whose address is unknown" },
	{ "binary", 0, NULL, opt_flag, &binary, "write records of 24 bytes; see ptdump-mem(1)" },
	{ .help = "Reports" },
	{ "report", 0, "lines|pages|working-set|sharing", opt_choice, &report,
	  "the hottest cache lines or pages, their number over time, or false sharing" },
	{ "limit", 'n', "N", opt_int, &limit, "show N lines or pages, 0 being all (default: 20)" },
	{ "interval", 0, "TIME", opt_duration, &interval_ns,
	  "of the working set (default: a 20th of the trace)" },
	{ "min-writes", 0, "N", opt_u64, &report_opts.min_writes,
	  "for a thread to count as sharing a line (default: 16)" },
	{ "true-sharing", 0, NULL, opt_flag, &report_opts.true_sharing,
	  "also show lines whose writers write the same bytes" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "mem",
	.operands = "[FILE]",
	.about =
		"Lists memory references: thread, instruction, address, size, and R or W.\n"
		"Record with --mem, or build with ptmod-cc; else mostly static addresses are known.",
	.example = "ptdump record --mem -- ./server\n"
		   "ptdump mem --report sharing",
	.options = options,
	.more_options = SHARED_OPTIONS,
	.max_operands = 1,
};

static void check_options(void)
{
	if (report >= 0 && (binary || lines || unknown))
		cli_usage_error(
			"--binary, --lines and --unknown are for the listing, not for --report");
	if (report != PTMOD_LOCALITY_WORKING_SET && interval_ns)
		cli_usage_error("--interval needs --report working-set");
	if (report != PTMOD_LOCALITY_SHARING &&
	    (report_opts.min_writes || report_opts.true_sharing))
		cli_usage_error("--min-writes and --true-sharing need --report sharing");
	if (limit >= 0 && (report < 0 || report == PTMOD_LOCALITY_WORKING_SET))
		cli_usage_error("--limit needs --report lines, pages or sharing");
	if (binary && (input.json || lines))
		cli_usage_error("--binary goes with neither --json nor --lines");
	if (binary && !input.output && isatty(STDOUT_FILENO))
		cli_usage_error("--binary is not for a terminal; give -o FILE or a pipe");
}

static int list_references(void)
{
	struct ptmod_mem_opts opts = {
		.size = sizeof(opts),
		.handle = binary ? write_references : print_references,
		.arg = &lines,
		.unknown = unknown,
		.object = report_opts.object,
		.range = report_opts.range,
	};
	const struct ptmod_totals *totals;
	struct ptmod_error err;
	struct ptmod_mem *mem;

	cli_check(ptmod_mem_open(&mem, input.trace, &opts, &err), &err);
	if (binary)
		write_references_header();
	cli_check(ptmod_mem_run(mem, &input.decode, &totals, &err), &err);
	return finish_references(mem, totals);
}

static int make_report(void)
{
	uint64_t hz = ptmod_trace_info(input.trace)->tsc_hz ?: 1000000000;
	struct ptmod_locality *locality;
	struct ptmod_error err;
	int status;

	report_opts.report = report;
	report_opts.limit = limit < 0 ? 0 : limit ?: PTMOD_LOCALITY_MAX;
	report_opts.interval_ticks = ((unsigned __int128)interval_ns * hz + 999999999) / 1000000000;
	cli_check(ptmod_locality_build(&locality, input.trace, &input.decode, &report_opts, &err),
		  &err);
	print_locality(locality, report);
	status = input_finish(ptmod_locality_totals(locality));
	summary_of_references(ptmod_locality_mem_totals(locality));
	ptmod_locality_free(locality);
	return status;
}

int cmd_mem(int argc, char **argv)
{
	cli_parse(&command, argc, argv);
	check_options();
	input_open(argv[0]);
	return report < 0 ? list_references() : make_report();
}
