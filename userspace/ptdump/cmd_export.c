// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump export: picks the format, and writes those that are made from calls. */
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
	FORMAT_PERF = PTMOD_TIMELINE_HTML + 1,
	FORMAT_RAW
};

static struct ptmod_timeline_opts timeline_opts = { .size = sizeof(timeline_opts),
						    .view = &call_view };
static int format = -1;

static const struct cli_option options[] = {
	{ "format", 0, "perfetto|folded|html|perf|raw", opt_choice, &format,
	  "what to write; the default follows the ending of -o" },
	{ "output", 'o', "FILE", opt_string, &input.output, "write to FILE, not to stdout" },
	{ "weight", 0, "instructions|time|calls", opt_choice, &timeline_opts.weight,
	  "what folded stacks count (default: instructions)" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "export",
	.operands = "[FILE]",
	.about = "Writes a trace for other tools.\n"
		 "perfetto (.pftrace): a timeline for ui.perfetto.dev.\n"
		 "folded (.folded): stacks for flame graph tools.\n"
		 "html (.html): one page with a timeline and a flame graph; needs no network.\n"
		 "perf (.data): a file for perf script.\n"
		 "raw (.pt): the packets alone.",
	.example = "ptdump export -o trace.html --min-time 1us\n"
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
		{ ".data", FORMAT_PERF },
		{ ".pt", FORMAT_RAW },
	};
	const char *dot = path ? strrchr(path, '.') : NULL;

	for (size_t i = 0; dot && i < ARRAY_SIZE(endings); i++) {
		if (!strcasecmp(dot, endings[i].ending))
			return endings[i].format;
	}
	cli_usage_error("choose a --format: perfetto, folded, html, perf or raw");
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

int cmd_export(int argc, char **argv)
{
	cli_parse(&command, argc, argv);
	if (format < 0)
		format = format_from_name(input.output);
	if (timeline_opts.weight && format != PTMOD_TIMELINE_FOLDED)
		cli_usage_error("--weight is for --format folded");
	if (format < FORMAT_PERF)
		return export_timeline(argv[0]);
	if (call_view.function || call_view.max_depth || call_view.min_ns || call_view.inlines)
		cli_usage_error(
			"perf and raw hold packets, not calls; choose among them with --time, --pid or --tid");
	return export_packets(format == FORMAT_PERF, argv[0]);
}
