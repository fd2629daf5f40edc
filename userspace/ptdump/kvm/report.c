// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump kvm stat [report]: the exits in a file, as a table or one at a time. */
#include <inttypes.h>

#include "cli/input.h"
#include "cli/out.h"
#include "cli/trace_options.h"
#include "kvm/kvm.h"
#include "report/report.h"

static const char *input_path;

/* For --exit. */
static struct {
	bool wanted;
	uint64_t number; /* 0 is the slowest */
	struct ptmod_kvm_exit exit;
} chosen;

static const char *opt_exit(const char *text, void *to)
{
	chosen.wanted = true;
	if (!strcmp(text, "slowest") || (!opt_u64(text, to) && *(uint64_t *)to))
		return NULL;
	return "'slowest', or a number that --duration lists";
}

static const struct cli_option options[] = {
	{ "exit", 0, "N|slowest", opt_exit, &chosen.number,
	  "show the guest's path to this exit and the host's path through it; needs their trace" },
	{ "min-time", 0, "TIME", opt_duration, &call_view.min_ns,
	  "with --exit: only calls that took this long, such as 10us" },
	{ "guest-pid", 0, "N", opt_positive, &input.decode.guest_pid,
	  "only the exits of this process of a Linux guest; needs the guest's trace" },
	{ "guest-tid", 0, "N", opt_positive, &input.decode.guest_tid, "only those of this thread" },
	{ "guest-comm", 0, "NAME", opt_string, &input.decode.guest_name,
	  "only those of processes and threads of this name" },
	{ "input", 'i', "FILE", opt_string, &input_path, NULL },
	{ "jobs", 'j', "N", opt_jobs, &input.decode.jobs, "workers that decode the trace" },
	{ "engine", 0, "fast|libipt", opt_choice, &input.decode.engine,
	  "our decoder (default), or Intel's as the reference" },
	{ "stats", 0, NULL, opt_flag, &input.stats, "tell on stderr how the trace was decoded" },
	{ "strict", 0, NULL, opt_flag, &input.strict,
	  "exit with status 3 if events were lost or the trace has gaps" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "kvm stat",
	.operands = "[FILE]",
	.about = "Counts and times the exits of KVM guests, on x86 or arm64, in the columns of "
		 "'perf kvm stat report'. FILE is a recording or a file from 'perf kvm stat "
		 "record'.\n\n"
		 "'ptdump kvm stat record' records exits, and 'ptdump kvm stat live' shows them as "
		 "they happen. Neither needs Intel PT, and each has its own --help.",
	.example = "ptdump kvm stat record -p 812 -- sleep 10\n"
		   "ptdump kvm stat --event ioport --key time\n"
		   "ptdump kvm stat --by guest-process --reason MSR_WRITE\n"
		   "ptdump kvm stat --reason EPT_VIOLATION --exit slowest",
	.options = options,
	.more_options = { report_options, kvm_query_options, trace_options },
	.max_operands = 1,
};

static void consider(void *unused, const struct ptmod_kvm_exit *exit)
{
	const struct ptmod_kvm_exit *best = &chosen.exit;
	bool slower =
		!best->number || exit->end_ns - exit->begin_ns > best->end_ns - best->begin_ns;

	(void)unused;
	if (chosen.number ? exit->number == chosen.number : slower && !kvm_is_idle(exit))
		chosen.exit = *exit;
}

static int show_exit(const struct ptmod_kvm_report *report)
{
	if (!chosen.exit.number)
		cli_fail("%s has no such exit among the %" PRIu64
			 " that match; list them with --duration 0",
			 input.path, report->samples);
	return kvm_show_exit_calls(&chosen.exit);
}

static int show_report(const struct ptmod_kvm_report *report)
{
	static const struct ptmod_totals nothing_decoded;
	int status;

	kvm_print_report(report);
	input.matched = report->samples;
	status = input_finish(report->decoded ? report->decoded : &nothing_decoded);
	if (report->lost)
		cli_warn(
			"%s tracepoint records were lost, so counts are too low and some times too "
			"long; record with a larger ring",
			label_count(report->lost).text);
	if (report->without_task)
		cli_warn("%s events are left out because their guest's task is unknown",
			 label_count(report->without_task).text);
	return input.strict && (report->lost || report->without_task) ? EXIT_GAPS : status;
}

int kvm_report(int argc, char **argv)
{
	int nr_operands = cli_parse(&command, argc, argv), status;
	const struct ptmod_kvm_report *report;
	struct ptmod_kvm_stat *stat;
	struct ptmod_error err;

	if (chosen.wanted)
		kvm_query.opts.each = consider;
	else if (kvm_query.list_slow)
		kvm_query.opts.each = kvm_list_if_slow;
	kvm_query.opts.decode = &input.decode;
	accept_trace_without_pt();
	input_open(nr_operands ? argv[0] : input_path);

	cli_check(ptmod_kvm_stat_open(&stat, &kvm_query.opts, &err), &err);
	cli_check(ptmod_kvm_stat_read(stat, input.trace, &err), &err);
	cli_check(ptmod_kvm_stat_report(stat, kvm_query.order, &report, &err), &err);
	/* The path to an exit is shown whole, whichever tasks it leads through. */
	if (chosen.wanted) {
		input.decode.guest_pid = input.decode.guest_tid = 0;
		input.decode.guest_name = NULL;
	}
	status = chosen.wanted ? show_exit(report) : show_report(report);
	ptmod_kvm_stat_close(stat);
	return status;
}
