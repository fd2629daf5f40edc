// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump top: a profile. Self counts need only the counter; totals and times need the calls. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include <ptmod/profile.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "commands.h"
#include "report/report.h"

#define SCREEN_ROWS 30

static struct ptmod_profile_opts profile_opts = { .size = sizeof(profile_opts) };
static int limit = -1, order = -1;
static bool csv, self_only, with_totals;

static const struct cli_option options[] = {
	{ "by", 0, "function|line|ip|object|thread", opt_choice, &profile_opts.by,
	  "what a row is (default: function)" },
	{ "callers", 0, "FUNCTION", opt_string, &profile_opts.callers,
	  "a row for each caller of FUNCTION, with what its calls from there cost" },
	{ "sort", 0, "self|total|calls|self-time|total-time", opt_choice, &order,
	  "what to order by (default: self; of callers, total)" },
	{ "limit", 'n', "N", opt_int, &limit,
	  "show N rows, 0 being all (default: 30 on a terminal and in a table by ip)" },
	{ "csv", 0, NULL, opt_flag, &csv,
	  "print CSV; by ip, an address,count line for every address, in order" },
	{ "self", 0, NULL, opt_flag, &self_only,
	  "only each row's own instructions, which is much quicker (default by line, ip and object)" },
	{ "total", 0, NULL, opt_flag, &with_totals,
	  "also callees, calls and time (default by function and thread)" },
	{ "inline", 0, NULL, opt_flag, &profile_opts.inlines,
	  "give inlined functions their own rows" },
	{ 0 },
};

const struct cli_option top_live_options[] = {
	{ "by", 0, "function|line|ip", opt_choice, &profile_opts.by, "what a row of top is" },
	{ "limit", 'n', "N", opt_int, &limit, "show N rows of top, 0 being all" },
	{ "csv", 0, NULL, opt_flag, &csv, "print top as CSV" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "top",
	.operands = "[FILE]",
	.about =
		"Shows where the instructions and the time went. The counts are exact, not sampled.",
	.example = "ptdump top --sort total-time\n"
		   "ptdump top --callers malloc\n"
		   "ptdump top --by ip --csv -o counts.csv",
	.options = options,
	.more_options = SHARED_OPTIONS,
	.max_operands = 1,
};

static void print_ip_counts(void *unused, const struct ptmod_count *counts, size_t nr_counts)
{
	(void)unused;
	for (size_t i = 0; i < nr_counts;) {
		uint64_t ip = counts[i].ip, sum = counts[i].count;
		char *to = put_hex16(out_reserve(2 * PUT_MAX), ip);

		while (++i < nr_counts && counts[i].ip == ip)
			sum += counts[i].count;
		*to++ = ',';
		to = put_u64(to, sum);
		*to++ = '\n';
		out_commit(to);
	}
}

static void json_row(const struct ptmod_profile_row *row)
{
	json_object(NULL);
	if (row->thread) {
		json_string("thread", row->function);
		json_context(row->thread);
	} else if (profile_opts.by != PTMOD_PROFILE_BY_OBJECT) {
		json_string("function", row->function);
	}
	if (profile_opts.by == PTMOD_PROFILE_BY_LINE) {
		json_string("file", row->file);
		json_u64("line", row->line);
	}
	if (!row->thread) {
		json_address("address", row->ip);
		json_mapping(row->mapping);
	}
	json_u64("self", row->self);
	if (with_totals) {
		json_u64("total", row->total);
		json_u64("calls", row->calls);
		json_span("self", row->self_ticks);
		json_span("total", row->total_ticks);
		json_span("off_cpu", row->off_cpu_ticks);
	}
	json_end();
}

static void print_csv_header(void)
{
	static const char *const keys[] = { "function", "file,line,function", "address", "name",
					    "thread" };
	const char *unit = clock_in_ticks() ? "ticks" : "ns";

	/* By ip, every line is data. */
	if (profile_opts.by == PTMOD_PROFILE_BY_IP && !with_totals)
		return;
	out_printf("%s,self", profile_opts.callers ? "caller" : keys[profile_opts.by]);
	if (with_totals)
		out_printf(",total,calls,self_%s,total_%s,off_cpu_%s", unit, unit, unit);
	out_str(profile_opts.by == PTMOD_PROFILE_BY_THREAD ? ",pid,tid\n" : ",object,guest\n");
}

static void print_csv_row(const struct ptmod_profile_row *row)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(input.trace, row->mapping);
	char label[PTMOD_LABEL_MAX];

	if (profile_opts.by == PTMOD_PROFILE_BY_LINE) {
		out_csv_field(row->file ?: "");
		out_printf(",%u,", row->line);
	}
	if (profile_opts.by == PTMOD_PROFILE_BY_IP)
		out_printf("%016" PRIx64, row->ip);
	else if (profile_opts.by == PTMOD_PROFILE_BY_OBJECT)
		out_csv_field(mapping ? mapping->object->name : "");
	else
		out_csv_field(row->function ?: "");
	out_printf(",%" PRIu64, row->self);
	if (with_totals)
		out_printf(",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64, row->total,
			   row->calls, clock_span_ns(row->self_ticks),
			   clock_span_ns(row->total_ticks), clock_span_ns(row->off_cpu_ticks));
	if (row->thread) {
		out_printf(",%d,%d", row->thread->pid, row->thread->tid);
	} else if (with_totals || profile_opts.by != PTMOD_PROFILE_BY_IP) {
		ptmod_mapping_label(input.trace, row->mapping, label);
		out_char(',');
		out_csv_field(mapping ? mapping->object->path : "");
		out_printf(",%s", label);
	}
	out_char('\n');
}

static void print_header(void)
{
	static const char *const keys[] = { "function", "line", "address", "object", "thread" };

	out_printf("%7s %14s", "self%", "self");
	if (with_totals)
		out_printf(" %14s %11s %10s %10s", "total", "calls", "self CPU", "total CPU");
	out_printf("  %s\n", profile_opts.callers ? "caller" : keys[profile_opts.by]);
}

static void print_row(const struct ptmod_profile_row *row, uint64_t all)
{
	out_printf("%6.2f%% %14s", all ? 100.0 * row->self / all : 0, label_count(row->self).text);
	if (with_totals)
		out_printf(" %14s %11s %10s %10s", label_count(row->total).text,
			   label_count(row->calls).text, label_span(row->self_ticks).text,
			   label_span(row->total_ticks).text);
	out_str("  ");
	if (profile_opts.by == PTMOD_PROFILE_BY_IP)
		out_printf("%016" PRIx64 "  ", row->ip);
	if (row->file) {
		out_text(row->file);
		out_printf(":%u  ", row->line);
	}
	if (profile_opts.by != PTMOD_PROFILE_BY_OBJECT) {
		out_text(row->function ?: "[no symbol]");
		out_str(row->thread ? "" : "  ");
	}
	if (!row->thread)
		print_object(row->mapping);
	out_char('\n');
}

/* One row more than is shown tells whether there are more. */
static void choose_limit(void)
{
	bool screen =
		profile_opts.by == PTMOD_PROFILE_BY_IP || (!input.output && isatty(STDOUT_FILENO));

	if (limit < 0)
		limit = screen && !csv && !input.json ? SCREEN_ROWS : 0;
	profile_opts.limit = limit ? limit + 1 : 0;
}

static void print_profile(struct ptmod_profile *profile, const struct ptmod_totals *totals)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(input.trace);
	const struct ptmod_profile_row *row;

	progress_clear();
	if (input.json) {
		json_object(NULL);
		json_u64("instructions", totals->instructions);
		json_u64("gaps", totals->gaps);
		json_u64("waits", info->waits);
		json_span("ptmod", info->wait_ticks);
		json_array("rows");
	} else {
		(csv ? print_csv_header : print_header)();
	}
	for (int i = 0; (row = ptmod_profile_row(profile, i)) && (!limit || i < limit); i++) {
		if (input.json)
			json_row(row);
		else if (csv)
			print_csv_row(row);
		else
			print_row(row, totals->instructions);
	}
	if (input.json) {
		json_end();
		json_end();
	} else if (row && !csv) {
		out_str("    ...  --limit 0 shows all\n");
	}
	if (with_totals && info->waits && !csv && !input.json)
		out_printf(
			"[ptmod] %s of waiting for the recorder, in the whole recording, is left out\n",
			label_span(info->wait_ticks).text);
	ptmod_profile_free(profile);
}

static bool wants_every_ip(void)
{
	return csv && limit <= 0 && profile_opts.by == PTMOD_PROFILE_BY_IP;
}

void top_report(const struct ptmod_count *counts, size_t nr_counts,
		const struct ptmod_totals *totals)
{
	struct ptmod_profile *profile;
	struct ptmod_error err;

	choose_limit();
	if (wants_every_ip()) {
		print_ip_counts(NULL, counts, nr_counts);
		return;
	}
	cli_check(ptmod_profile_from_counts(&profile, input.trace, counts, nr_counts, &profile_opts,
					    &err),
		  &err);
	print_profile(profile, totals);
}

static int report_totals(void)
{
	struct ptmod_profile *profile;
	struct ptmod_calls *calls = open_calls();
	struct ptmod_error err;

	choose_limit();
	cli_check(ptmod_profile_from_calls(&profile, calls, &profile_opts, &err), &err);
	if (profile_opts.callers && !ptmod_profile_row(profile, 0)) {
		input_finish(ptmod_calls_totals(calls));
		fail_without_function(profile_opts.callers);
	}
	print_profile(profile, ptmod_calls_totals(calls));
	return finish_calls(calls);
}

int cmd_top(int argc, char **argv)
{
	cli_parse(&command, argc, argv);
	if (csv && input.json)
		cli_usage_error("give either --csv or --json");
	if ((profile_opts.inlines || profile_opts.callers) &&
	    profile_opts.by != PTMOD_PROFILE_BY_FUNCTION)
		cli_usage_error("%s is for --by function",
				profile_opts.inlines ? "--inline" : "--callers");
	if (order >= 0 || profile_opts.callers)
		profile_opts.order = order >= 0 ? order : PTMOD_ORDER_TOTAL;
	with_totals |= order > PTMOD_ORDER_SELF || profile_opts.inlines || profile_opts.callers;
	if (self_only && with_totals)
		cli_usage_error(
			"--self leaves out what --total, --inline, --callers and --sort need");
	with_totals |= !self_only && (profile_opts.by == PTMOD_PROFILE_BY_FUNCTION ||
				      profile_opts.by == PTMOD_PROFILE_BY_THREAD);
	input_open(argv[0]);
	if (with_totals || profile_opts.by == PTMOD_PROFILE_BY_THREAD)
		return report_totals();
	return wants_every_ip() ? report_counts_in_parts(print_ip_counts) :
				  report_counts(top_report);
}
