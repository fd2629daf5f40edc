// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump export: picks the format, and writes those that are made from calls. */
#include <ptmod/branch_profile.h>
#include <ptmod/slice.h>
#include <ptmod/timeline.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/out.h"
#include "commands.h"
#include "export_packets.h"
#include "report/ptwrite.h"
#include "report/report.h"

/* The first are enum ptmod_timeline_format. */
enum {
	FORMAT_BOLT = PTMOD_TIMELINE_PPROF + 1,
	FORMAT_AUTOFDO,
	FORMAT_PERF,
	FORMAT_RAW,
	FORMAT_SLICE
};

static struct ptmod_timeline_opts timeline_opts = { .size = sizeof(timeline_opts),
						    .view = &call_view };
static struct ptmod_branch_profile_opts branch_opts = { .size = sizeof(branch_opts) };
static int format = -1;

static const struct cli_option options[] = {
	{ "format", 0, "perfetto|folded|html|pprof|bolt|autofdo|perf|raw|ptm", opt_choice, &format,
	  "what to write; the default follows the ending of -o" },
	{ "output", 'o', "FILE", opt_string, &input.output, "write to FILE, not to stdout" },
	{ "weight", 0, "instructions|time|calls", opt_choice, &timeline_opts.weight,
	  "what folded stacks count, and pprof shows first (default: instructions)" },
	{ "object", 0, "NAME", opt_string, &branch_opts.object,
	  "the program or library for bolt and autofdo (default: the busiest program)" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "export",
	.operands = "[FILE]",
	.about = "Writes a trace for other tools.\n"
		 "perfetto (.pftrace): a timeline for ui.perfetto.dev.\n"
		 "folded (.folded): stacks for flame graph tools.\n"
		 "html (.html): one page with a timeline and a flame graph; needs no network.\n"
		 "pprof (.pprof, .pb.gz): instructions, time and calls by stack.\n"
		 "bolt (.bolt): branch counts for llvm-bolt -pa.\n"
		 "autofdo (.autofdo): branch counts for llvm-profgen --unsymbolized-profile.\n"
		 "perf (.data): a file for perf script.\n"
		 "raw (.pt): the packets alone.\n"
		 "ptm (.ptm): a smaller recording, of a time, a snapshot, a process or a thread.",
	.example = "ptdump export -o trace.html --min-time 1us\n"
		   "ptdump export -o slice.ptm --tid 812 --last 5ms\n"
		   "ptdump export --format folded | flamegraph.pl > flame.svg",
	.options = options,
	.more_options = { view_options, decode_options, trace_options },
	.max_operands = 1,
};

static int format_from_name(const char *path)
{
	static const struct {
		const char *ending;
		int format;
	} endings[] = {
		{ ".pftrace", PTMOD_TIMELINE_PERFETTO },
		{ ".perfetto-trace", PTMOD_TIMELINE_PERFETTO },
		{ ".folded", PTMOD_TIMELINE_FOLDED },
		{ ".html", PTMOD_TIMELINE_HTML },
		{ ".htm", PTMOD_TIMELINE_HTML },
		{ ".pprof", PTMOD_TIMELINE_PPROF },
		{ ".pb.gz", PTMOD_TIMELINE_PPROF },
		{ ".bolt", FORMAT_BOLT },
		{ ".autofdo", FORMAT_AUTOFDO },
		{ ".data", FORMAT_PERF },
		{ ".pt", FORMAT_RAW },
		{ ".ptm", FORMAT_SLICE },
	};

	for (size_t i = 0; path && i < ARRAY_SIZE(endings); i++) {
		size_t length = strlen(endings[i].ending);

		if (strlen(path) >= length &&
		    !strcasecmp(path + strlen(path) - length, endings[i].ending))
			return endings[i].format;
	}
	cli_usage_error(
		"choose a --format: perfetto, folded, html, pprof, bolt, autofdo, perf, raw or ptm");
}

static void add_calls(void *total, const struct ptmod_count *counts, size_t nr_counts)
{
	for (size_t i = 0; i < nr_counts; i++)
		*(uint64_t *)total +=
			counts[i].insn_class == PTMOD_CLASS_CALL ? counts[i].count : 0;
}

/* As "ptdump stat" counts them. Frames differ: tail calls have one, and stubs none. */
static uint64_t count_calls(void)
{
	struct ptmod_counter *counter;
	struct ptmod_error err;
	uint64_t total = 0;

	cli_check(ptmod_counter_open(&counter, input.trace, &input.decode, &err), &err);
	cli_check(ptmod_counter_run(counter, &err), &err);
	cli_check(ptmod_counter_list(counter, add_calls, &total, &err), &err);
	ptmod_counter_close(counter);
	return total;
}

static int export_timeline(const char *path)
{
	struct ptmod_calls *calls;
	struct ptmod_error err;
	struct log_marks *marks;
	int status;

	input_open(path);
	timeline_opts.format = format;
	timeline_opts.origin_ns = clock_origin_ns();
	if (format == PTMOD_TIMELINE_HTML)
		timeline_opts.total_calls = count_calls();
	marks = log_marks_open(&timeline_opts);
	calls = open_calls();
	status = ptmod_timeline_write(calls, &timeline_opts,
				      format == PTMOD_TIMELINE_FOLDED ? out_fd() : out_binary_fd(),
				      &err);
	out_check(status, &err);
	status = input_finish(ptmod_calls_totals(calls));
	check_view(calls);
	log_marks_close(marks);
	ptmod_calls_close(calls);
	return status;
}

static int export_branches(const char *path)
{
	struct ptmod_flow *flow;
	struct ptmod_error err;
	int status;

	input_open(path);
	branch_opts.format = format == FORMAT_BOLT ? PTMOD_BRANCHES_BOLT : PTMOD_BRANCHES_AUTOFDO;
	cli_check(ptmod_flow_open(&flow, input.trace, &input.decode, &err), &err);
	out_check(ptmod_branch_profile_write(input.trace, flow, &branch_opts, out_fd(), &err),
		  &err);
	status = input_finish(ptmod_flow_totals(flow));
	ptmod_flow_close(flow);
	return status;
}

static int export_slice(const char *path)
{
	struct ptmod_slice_opts opts = { .size = sizeof(opts), .decode = &input.decode };
	struct ptmod_error err;

	cli_refuse("stats strict", "does not fit a slice; give it to the commands that read one");
	input_open(path);
	opts.fd = out_binary_fd();
	opts.name = input.output ?: "standard output";
	opts.snapshot = input.snapshot;
	out_check(ptmod_slice_write(input.trace, &opts, &err), &err);
	input.matched = true;
	return input_finish(&(struct ptmod_totals){ 0 });
}

int cmd_export(int argc, char **argv)
{
	cli_parse(&command, argc, argv);
	if (format < 0)
		format = format_from_name(input.output);
	if (format != PTMOD_TIMELINE_FOLDED && format != PTMOD_TIMELINE_PPROF)
		cli_refuse("weight", "is for --format folded and pprof");
	if (format != FORMAT_BOLT && format != FORMAT_AUTOFDO)
		cli_refuse("object", "is for --format bolt and autofdo");
	if (format < FORMAT_BOLT)
		return export_timeline(argv[0]);
	cli_refuse_table(view_options,
			 "does not fit a format that holds packets or branches, not calls; "
			 "choose among them with --time, --pid or --tid");
	if (format < FORMAT_PERF)
		return export_branches(argv[0]);
	if (format == FORMAT_SLICE)
		return export_slice(argv[0]);
	return export_packets(format == FORMAT_PERF, argv[0]);
}
