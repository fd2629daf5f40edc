// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The options that all decoding commands share, and the start and end of such a command. */
#include "cli/clock.h"
#include "cli/heap.h"
#include "cli/input.h"
#include "cli/out.h"
#include "cli/trace_options.h"
#include "cli/summary.h"

/* A shorter trace touches less memory than a huge page has. */
#define HUGE_HEAP_FROM_BYTES (1 << 20)

struct input input = {
	.decode = { .size = sizeof(input.decode), .progress = progress_show },
};

const char *opt_jobs(const char *text, void *to)
{
	return opt_u32(text, to) || *(uint32_t *)to > PTMOD_MAX_JOBS ? "a number up to 256" : NULL;
}

const char *opt_vcpu(const char *text, void *to)
{
	const char *expected = opt_int(text, to);

	++*(int *)to;
	return expected;
}

static const char *opt_side(const char *text, void *side)
{
	(void)text;
	input.decode.side = *(uint32_t *)side;
	return NULL;
}

const struct cli_option report_options[] = {
	{ "json", 0, NULL, opt_flag, &input.json, "print JSON" },
	{ "output", 'o', "FILE", opt_string, &input.output, "write to FILE, not to stdout" },
	{ 0 },
};

const struct cli_option decode_options[] = {
	{ .help = "What to decode" },
	{ "time", 0, "FROM,TO", opt_time_window, NULL,
	  "only this time since the start, such as 1.5ms,2ms; either may be left out" },
	{ "last", 0, "TIME", opt_time_last, NULL,
	  "only the TIME before the last instruction, such as 5ms" },
	{ "snapshot", 0, "N", opt_positive, &input.snapshot,
	  "only this snapshot of a flight recording, as 'ptdump info' numbers them" },
	{ "absolute", 0, NULL, opt_time_absolute, NULL, "show and take times on perf's clock" },
	{ "pid", 0, "N", opt_task, &input.decode.pid, "only this process" },
	{ "tid", 0, "N", opt_task, &input.decode.tid, "only this thread" },
	{ "host", 0, NULL, opt_side, &(uint32_t){ PTMOD_SIDE_HOST }, "only the host" },
	{ "guest", 0, NULL, opt_side, &(uint32_t){ PTMOD_SIDE_GUEST }, "only guests" },
	{ "vm", 0, "PID", opt_positive, &input.decode.vm, "only the guest of this VMM" },
	{ "vcpu", 0, "N", opt_vcpu, &input.decode.vcpu_plus_one, "only this vCPU" },
	{ "cr3", 0, "0xC", opt_address, &input.decode.cr3, "only this address space" },
	{ "guest-pid", 0, "N", opt_positive, &input.decode.guest_pid,
	  "only this process of a Linux guest" },
	{ "guest-tid", 0, "N", opt_positive, &input.decode.guest_tid, "only this thread of one" },
	{ "guest-comm", 0, "NAME", opt_string, &input.decode.guest_name,
	  "only its processes and threads of this name" },
	{ .help = "How to decode" },
	{ "jobs", 'j', "N", opt_jobs, &input.decode.jobs, "workers (default: one for each CPU)" },
	{ "engine", 0, "fast|libipt", opt_choice, &input.decode.engine,
	  "our decoder (default), or Intel's as the reference" },
	{ "stats", 0, NULL, opt_flag, &input.stats, "tell on stderr how the work was done" },
	{ "strict", 0, NULL, opt_flag, &input.strict, "exit with status 3 if the trace has gaps" },
	{ 0 },
};

void input_redirect_output(const char *path)
{
	out_guard_trace(path);
	if (input.decode.jobs == 1)
		out_use_one_thread();
	out_redirect("-o", input.output);
}

/* A snapshot has all up to its trigger's own time. */
static void apply_snapshot(void)
{
	uint32_t count = ptmod_trace_info(input.trace)->nr_snapshots;
	const struct ptmod_snapshot *snapshot;

	if (!input.snapshot)
		return;
	snapshot = ptmod_trace_snapshot(input.trace, input.snapshot - 1);
	if (!count)
		cli_fail("%s has no snapshots; leave out --snapshot, or record with --flight",
			 input.path);
	if (!snapshot)
		cli_fail("there is no snapshot %d in %s; choose from 1 to %u", input.snapshot,
			 input.path, count);
	input.decode.from_tsc = snapshot->from_tsc ? snapshot->from_tsc + 1 : 0;
	input.decode.to_tsc = snapshot->to_tsc + 1;
}

/* So that each command does on a slice what it would with the options that made it. */
static void apply_slice(void)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(input.trace);
	struct ptmod_decode_opts *decode = &input.decode;

	if (!input.snapshot && info->slice_snapshot <= info->nr_snapshots)
		input.snapshot = (int)info->slice_snapshot;
	decode->from_tsc = max_u64(decode->from_tsc, info->slice_from_tsc);
	if (info->slice_to_tsc)
		decode->to_tsc = min_u64(decode->to_tsc ?: UINT64_MAX, info->slice_to_tsc);
}

void input_open(const char *path)
{
	input.path = path ? path : DEFAULT_TRACE;
	summary_start_clock();
	input.trace = open_trace(input.path);
	if (ptmod_trace_info(input.trace)->trace_bytes >= HUGE_HEAP_FROM_BYTES)
		heap_use_huge_pages(input.decode.jobs);
	apply_snapshot();
	apply_slice();
	clock_apply_window();
	input_redirect_output(input.path);
}

static bool is_filtered(void)
{
	const struct ptmod_decode_opts *opts = &input.decode;

	return opts->from_tsc || opts->to_tsc || opts->pid || opts->tid || opts->vm ||
	       opts->vcpu_plus_one || opts->cr3 || opts->side || opts->guest_pid ||
	       opts->guest_tid || opts->guest_name;
}

int input_finish(const struct ptmod_totals *totals)
{
	out_flush();
	progress_clear();
	summary_of_warnings();
	clock_tell_of_unused_packets();
	summary_of_gaps(totals);
	if (!totals->instructions && !totals->gaps && !input.matched && is_filtered())
		cli_warn(
			"nothing that ran matches the filters; 'ptdump info' lists the threads and the time");
	if (input.stats)
		summary_of_work(totals);
	return input.strict && totals->gaps ? EXIT_GAPS : EXIT_DONE;
}
