// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump latency: the distribution of a function's times, and what made the slowest slow. */
#include <inttypes.h>

#include <ptmod/latency.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "commands.h"
#include "report/gdb_command.h"
#include "report/namesakes.h"
#include "report/report.h"
#include "report/waits.h"

#define BAR_WIDTH 40
#define MEDIAN 500000

static struct ptmod_latency_opts latency_opts = { .size = sizeof(latency_opts), .nr_slowest = 3 };
static bool list;
static const char *title; /* of the function that is being timed */

static const struct cli_option options[] = {
	{ "slowest", 'n', "N", opt_u32, &latency_opts.nr_slowest,
	  "explain the N slowest calls (default: 3)" },
	{ "list", 0, NULL, opt_flag, &list, "print a line for each call instead" },
	{ "inline", 0, NULL, opt_flag, &latency_opts.inlines,
	  "treat inlined functions as calls, from DWARF" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "latency",
	.operands = "FUNCTION [FILE]",
	.about =
		"Times every call of FUNCTION, which may be a pattern. Then shows which callees, or "
		"which waits, made the slowest calls slower than the median call.",
	.example = "ptdump latency handle_request",
	.options = options,
	.more_options = SHARED_OPTIONS,
	.min_operands = 1,
	.max_operands = 2,
};

static const struct {
	const char *name;
	uint32_t per_million;
} quantiles[] = {
	{ "min", 0 },	   { "median", MEDIAN }, { "p90", 900000 },
	{ "p99", 990000 }, { "p99.9", 999000 },	 { "max", 1000000 },
};

/* Calls that took from @from up to @to nanoseconds. The bounds go 0, 1, 2, 5, 10, 20, ... */
struct bucket {
	uint64_t from, to, calls;
};

#define MAX_BUCKETS 64

static size_t fill_buckets(const struct ptmod_latency_summary *summary, struct bucket *buckets)
{
	struct bucket bucket = { 0, 1, 0 };
	size_t count = 0, next = 0;

	for (unsigned int step = 0; next < summary->nr_durations; step++) {
		for (; next < summary->nr_durations &&
		       (clock_span_ns(summary->durations[next].ticks) < bucket.to ||
			bucket.to > UINT64_MAX / 5);
		     next++)
			bucket.calls += summary->durations[next].calls;
		/* Under a coarse clock, what lies between 0 and its first tick is no news. */
		if (bucket.calls || (count && buckets[count - 1].from))
			buckets[count++] = bucket;
		bucket = (struct bucket){ bucket.to,
					  step % 3 == 1 ? bucket.to / 2 * 5 : bucket.to * 2, 0 };
	}
	return count;
}

static struct label label_bound(uint64_t ns)
{
	return clock_in_ticks() ? label_span(ns) : label_duration(ns);
}

static void print_histogram(const struct ptmod_latency_summary *summary)
{
	struct bucket buckets[MAX_BUCKETS];
	size_t count = fill_buckets(summary, buckets);
	uint64_t most = 1;

	for (size_t i = 0; i < count; i++)
		most = max_u64(most, buckets[i].calls);
	out_char('\n');
	for (size_t i = 0; i < count; i++) {
		out_printf("%11s to %9s %11s%s", label_bound(buckets[i].from).text,
			   label_bound(buckets[i].to).text, label_count(buckets[i].calls).text,
			   buckets[i].calls ? "  " : "");
		for (uint64_t bar = 0; bar * most < buckets[i].calls * BAR_WIDTH; bar++)
			out_char('#');
		out_char('\n');
	}
}

static void print_verdict(const struct ptmod_slow_call *call)
{
	const struct ptmod_cause *cause, *last = ptmod_slow_call_cause(call, 0);

	out_str("mostly in: ");
	for (size_t i = 0; (cause = ptmod_slow_call_cause(call, i)) && cause->main; i++) {
		out_str(i ? " > " : "");
		out_text(cause->name);
		last = cause;
	}
	out_printf(" (+%s)\n", label_span(last->slow.ticks - last->median.ticks).text);
}

static void print_slow_call(const struct ptmod_slow_call *call, uint64_t median)
{
	const struct ptmod_cause *cause;
	char thread[PTMOD_LABEL_MAX];

	ptmod_context_label(input.trace, call->context, thread);
	out_printf("\ncall %s took %s", label_count(call->number).text,
		   label_span(call->ticks).text);
	if (median)
		out_printf(", %.1f times the median", (double)call->ticks / median);
	out_printf(", at %s in ", label_time(call->start_tsc).text);
	out_text(thread);
	out_char('\n');
	print_verdict(call);
	print_slow_waits(call);
	out_printf("%11s %10s %10s %8s %8s\n", "extra", "time", "(median)", "calls", "(median)");
	for (size_t i = 0; (cause = ptmod_slow_call_cause(call, i)); i++) {
		out_printf("%11s %10s %10s %8s %8s  ",
			   label_span(cause->slow.ticks - cause->median.ticks).text,
			   label_span(cause->slow.ticks).text, label_span(cause->median.ticks).text,
			   cause->slow.calls ? label_count(cause->slow.calls).text : "",
			   cause->slow.calls ? label_count(cause->median.calls).text : "");
		out_spaces(2 * (size_t)cause->depth);
		out_text(cause->name);
		out_char('\n');
	}
	print_gdb_command(call->context, call->start_tsc, call->end_tsc);
}

static void print_latency(const struct ptmod_latency *latency)
{
	const struct ptmod_latency_summary *summary = ptmod_latency_summary(latency);
	const struct ptmod_slow_call *call;

	out_text(title);
	out_printf(": %s call%s, %s in all, including time off the CPU\n",
		   label_count(summary->calls).text, summary->calls == 1 ? "" : "s",
		   label_span(summary->total_ticks).text);
	if (summary->wait_ticks)
		out_printf("[ptmod] %s of waiting for the recorder is left out\n",
			   label_span(summary->wait_ticks).text);
	out_char('\n');
	for (size_t i = 0; i < ARRAY_SIZE(quantiles); i++)
		print_column(quantiles[i].name, 11);
	out_printf("%11s\n", "mean");
	for (size_t i = 0; i < ARRAY_SIZE(quantiles); i++)
		print_column(
			label_span(ptmod_latency_quantile(latency, quantiles[i].per_million)).text,
			11);
	out_printf("%11s\n", label_span(summary->sum_ticks / summary->calls).text);
	print_histogram(summary);
	for (size_t i = 0; (call = ptmod_latency_slow_call(latency, i)); i++)
		print_slow_call(call, ptmod_latency_quantile(latency, MEDIAN));
}

static void json_spent(const char *key, const struct ptmod_spent *spent)
{
	json_object(key);
	json_span("duration", spent->ticks);
	json_u64("calls", spent->calls);
	json_u64("instructions", spent->instructions);
	json_end();
}

static void json_slow_call(const struct ptmod_slow_call *call)
{
	const struct ptmod_cause *cause;

	json_object(NULL);
	json_u64("number", call->number);
	json_time("time", call->start_tsc);
	json_span("duration", call->ticks);
	json_context(call->context);
	json_slow_waits(call);
	json_array("causes");
	for (size_t i = 0; (cause = ptmod_slow_call_cause(call, i)); i++) {
		json_object(NULL);
		json_string("name", cause->name);
		json_u64("depth", cause->depth);
		json_bool("main", cause->main);
		json_span("extra", cause->slow.ticks - cause->median.ticks);
		json_spent("slow", &cause->slow);
		json_spent("median", &cause->median);
		json_end();
	}
	json_end();
	json_end();
}

static void json_latency(const struct ptmod_latency *latency)
{
	const struct ptmod_latency_summary *summary = ptmod_latency_summary(latency);
	struct bucket buckets[MAX_BUCKETS];
	size_t count = fill_buckets(summary, buckets);
	const struct ptmod_slow_call *call;

	json_object(NULL);
	json_string("function", title);
	json_u64("calls", summary->calls);
	json_u64("partial_calls", summary->partial);
	json_u64("ambiguous_calls", summary->ambiguous);
	json_span("total", summary->total_ticks);
	json_span("ptmod", summary->wait_ticks);
	json_span("mean", summary->sum_ticks / summary->calls);
	for (size_t i = 0; i < ARRAY_SIZE(quantiles); i++)
		json_span(strchr(quantiles[i].name, '.') ? "p999" : quantiles[i].name,
			  ptmod_latency_quantile(latency, quantiles[i].per_million));
	json_array("histogram");
	for (size_t i = 0; i < count; i++) {
		json_object(NULL);
		json_u64(clock_in_ticks() ? "from_ticks" : "from_ns", buckets[i].from);
		json_u64(clock_in_ticks() ? "to_ticks" : "to_ns", buckets[i].to);
		json_u64("calls", buckets[i].calls);
		json_end();
	}
	json_end();
	json_array("slowest");
	for (size_t i = 0; (call = ptmod_latency_slow_call(latency, i)); i++)
		json_slow_call(call);
	json_end();
	json_end();
}

static int list_call(void *unused, const struct ptmod_call *call)
{
	(void)unused;
	if (input.json) {
		json_object(NULL);
		json_time("time", call->frame->start_tsc);
		json_span("duration", call->ticks);
		json_u64("instructions", call->instructions);
		json_frame(call->frame, false);
		json_context(call->lane->context);
		json_end();
		return 0;
	}
	print_time_and_thread(call->frame->start_tsc, call->lane->context, 10);
	out_printf(" %10s %12" PRIu64 "  ", label_span(call->ticks).text, call->instructions);
	out_text(call->frame->routine->name);
	out_char('\n');
	return 0;
}

static void remark(const struct ptmod_latency *latency, const struct ptmod_totals *totals)
{
	const struct ptmod_latency_summary *summary = ptmod_latency_summary(latency);

	if (summary->ambiguous)
		(summary->calls ? cli_warn : cli_fail)(
			"%s calls of '%s' are ambiguous, and have no time: the trace fits several stacks there; 'ptdump record --stack-switch FUNCTION' tells coroutines apart",
			label_count(summary->ambiguous).text, latency_opts.function);
	if (!summary->calls && !summary->partial)
		fail_without_function(latency_opts.function);
	if (!summary->calls)
		cli_fail(
			"the trace holds no call of '%s' from its start to its return; 'ptdump calls --function' shows the parts that it has",
			latency_opts.function);
	if (summary->partial)
		cli_warn("%s more began or ended outside the trace, and are left out",
			 label_count(summary->partial).text);
	if (!totals->last_tsc)
		cli_warn("the trace has no timestamps, so all times are 0; record with timing on");
	else if (!ptmod_latency_quantile(latency, MEDIAN))
		cli_warn(
			"most calls are shorter than the trace's clock can tell; record with --cyc for finer times");
}

static void print_result(const struct ptmod_latency *latency)
{
	progress_clear();
	if (!list && ptmod_latency_summary(latency)->calls)
		(input.json ? json_latency : print_latency)(latency);
}

/* The times of different functions make no distribution together. */
static void time_apart(struct ptmod_calls *calls, const struct namesakes *namesakes)
{
	struct ptmod_latency_opts opts = latency_opts;
	struct ptmod_latency *latency;
	struct ptmod_error err;

	opts.each = NULL;
	for (size_t i = 0; i < namesakes->count; i++) {
		title = namesakes->all[i].name;
		opts.function = namesakes->all[i].exact;
		cli_check(ptmod_latency_measure(&latency, calls, &opts, &err), &err);
		if (i && !input.json)
			out_char('\n');
		print_result(latency);
		ptmod_latency_free(latency);
	}
}

int cmd_latency(int argc, char **argv)
{
	struct namesakes namesakes = { 0 };
	struct ptmod_latency *latency;
	struct ptmod_calls *calls;
	struct ptmod_error err;
	int status;

	cli_parse(&command, argc, argv);
	if (latency_opts.nr_slowest > PTMOD_LATENCY_MAX_SLOWEST)
		cli_usage_error("--slowest takes a number up to %d", PTMOD_LATENCY_MAX_SLOWEST);
	title = latency_opts.function = argv[0];
	if (list) {
		latency_opts.each = list_call;
		latency_opts.nr_slowest = 0;
	}
	input_open(argv[1]);
	calls = open_calls();
	if (!list && may_have_namesakes(title, latency_opts.inlines)) {
		latency_opts.each = note_namesake;
		latency_opts.each_arg = &namesakes;
	}
	cli_check(ptmod_latency_measure(&latency, calls, &latency_opts, &err), &err);
	check_namesakes(&namesakes, title);
	if (namesakes.count > 1)
		time_apart(calls, &namesakes);
	else
		print_result(latency);
	namesakes_free(&namesakes);
	status = input_finish(ptmod_calls_totals(calls));
	remark(latency, ptmod_calls_totals(calls));
	ptmod_latency_free(latency);
	ptmod_calls_close(calls);
	return status;
}
