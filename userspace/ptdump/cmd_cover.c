// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump cover: coverage as lcov, drcov or JSON, from the count of each address. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include <ptmod/cover.h>

#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "commands.h"
#include "report/report.h"

enum {
	FORMAT_LCOV,
	FORMAT_LCOV1,
	FORMAT_DRCOV
};

static struct ptmod_cover_opts cover_opts = { .size = sizeof(cover_opts) };
static int format;

static const struct cli_option options[] = {
	{ "format", 0, "lcov|lcov1|drcov", opt_choice, &format,
	  "for genhtml 2 (default) or 1, or blocks for a disassembler" },
	{ "object", 0, "PATTERN", opt_string, &cover_opts.object,
	  "only the programs and libraries that match" },
	{ "source", 0, "PATTERN", opt_string, &cover_opts.source,
	  "only the source files that match" },
	{ "all-sources", 0, NULL, opt_flag, &cover_opts.absent_sources,
	  "also source files that are not on this machine" },
	{ 0 },
};

static const struct cli_command command = {
	.name = "cover",
	.operands = "[FILE]",
	.about = "Writes which lines, functions and branches ran. The program needs no "
		 "instrumentation; for lcov it needs debug information (-g).",
	.example = "ptdump cover -o run.info && genhtml --branch-coverage -o html run.info\n"
		   "ptdump cover --format drcov --object 'libz.so*' -o run.drcov",
	.options = options,
	.more_options = SHARED_OPTIONS,
	.max_operands = 1,
};

static const char *const type_names[] = { "functions", "branches", "lines" };

static size_t json_items(const struct ptmod_cover *cover, size_t index, const char *file,
			 uint32_t type)
{
	const struct ptmod_cover_item *item;

	json_array(type_names[type]);
	for (; (item = ptmod_cover_item(cover, index)) && item->file == file && item->type == type;
	     index++) {
		json_object(NULL);
		if (type == PTMOD_COVER_FUNCTION)
			json_string("symbol", item->symbol);
		json_u64("line", item->line);
		json_u64("count", item->count);
		if (type == PTMOD_COVER_BRANCH)
			json_u64("taken", item->taken);
		json_end();
	}
	json_end();
	return index;
}

static void json_cover(const struct ptmod_cover *cover)
{
	const struct ptmod_cover_summary *summary = ptmod_cover_summary(cover);
	const struct ptmod_cover_item *item;

	json_object(NULL);
	for (uint32_t type = 0; type < ARRAY_SIZE(type_names); type++) {
		json_object(type_names[type]);
		json_u64("found", summary->found[type]);
		json_u64("hit", summary->hit[type]);
		json_end();
	}
	json_array("files");
	for (size_t index = 0; (item = ptmod_cover_item(cover, index));) {
		json_object(NULL);
		json_string("file", item->file);
		if (item->origin.guest) {
			json_bool("guest", true);
			json_bool("host", item->origin.host);
		}
		if (item->origin.vm >= 0)
			json_i64("vm", item->origin.vm);
		if (item->origin.cr3)
			json_address("cr3", item->origin.cr3);
		for (uint32_t type = 0; type < ARRAY_SIZE(type_names); type++)
			index = json_items(cover, index, item->file, type);
		json_end();
	}
	json_end();
	json_end();
}

static void tell_summary(const struct ptmod_cover_summary *summary)
{
	if (!isatty(STDERR_FILENO) && !input.stats)
		return;
	for (size_t type = ARRAY_SIZE(type_names); type--;)
		fprintf(stderr, "%-10s %s of %s\n", type_names[type],
			label_count(summary->hit[type]).text,
			label_count(summary->found[type]).text);
	if (summary->absent_files)
		fprintf(stderr, "%s source files are not here; --all-sources adds them\n",
			label_count(summary->absent_files).text);
}

static void report_lines(const struct ptmod_count *counts, size_t nr_counts,
			 const struct ptmod_totals *totals)
{
	struct ptmod_cover *cover;
	struct ptmod_error err;

	cli_check(
		ptmod_cover_from_counts(&cover, input.trace, counts, nr_counts, &cover_opts, &err),
		&err);
	if (!ptmod_cover_summary(cover)->files) {
		input_finish(totals);
		cli_fail(
			"no code that ran%s has source lines; build with -g, give debug files with --sysroot, or use --format drcov",
			cover_opts.object || cover_opts.source ? " and matches" : "");
	}
	if (input.json)
		json_cover(cover);
	else
		out_check(ptmod_cover_write_lcov(cover, out_fd(), &err), &err);
	out_flush();
	tell_summary(ptmod_cover_summary(cover));
	ptmod_cover_free(cover);
}

void cover_report(const struct ptmod_count *counts, size_t nr_counts,
		  const struct ptmod_totals *totals)
{
	struct ptmod_error err;

	if (format != FORMAT_DRCOV) {
		report_lines(counts, nr_counts, totals);
		return;
	}
	out_check(ptmod_counts_write_drcov(input.trace, counts, nr_counts, &cover_opts,
					   out_binary_fd(), &err),
		  &err);
}

int cmd_cover(int argc, char **argv)
{
	cli_parse(&command, argc, argv);
	cover_opts.no_end_lines = format == FORMAT_LCOV1;
	if (format == FORMAT_DRCOV && (input.json || cover_opts.source))
		cli_usage_error("--json and --source are for lines, not for --format drcov");
	input_open(argv[0]);
	return report_counts(cover_report);
}
