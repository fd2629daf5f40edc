// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The reports of 'ptdump mem'. */
#include <inttypes.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "report/ptwrite.h"
#include "report/report.h"

#define HOT_SITES 3
#define SHARING_SITES 16

static void json_sites(const struct ptmod_locality_row *row, bool sharing)
{
	json_array("sites");
	for (const struct ptmod_locality_site *site = row->sites; site < row->sites + row->nr_sites;
	     site++) {
		json_object(NULL);
		json_address("ip", site->ip);
		json_u64("references", site->references);
		if (sharing) {
			json_i64("tid", site->tid);
			json_address("byte_mask", site->bytes);
		}
		json_site(site->mapping, site->ip);
		json_end();
	}
	json_end();
}

static void json_row(const struct ptmod_locality_row *row, enum ptmod_locality_report report)
{
	json_object(NULL);
	if (report == PTMOD_LOCALITY_WORKING_SET) {
		json_time("time", row->tsc);
		json_u64("lines", row->lines);
		json_u64("pages", row->pages);
		json_u64("new_lines", row->new_lines);
	} else {
		json_address("address", row->address);
		json_i64("pid", row->pid);
	}
	if (report == PTMOD_LOCALITY_SHARING) {
		json_bool("false_sharing", row->false_sharing);
		json_u64("writers", row->nr_writers);
		json_u64("handovers", row->handovers);
	} else {
		json_u64("reads", row->reads);
	}
	json_u64("writes", row->writes);
	json_sites(row, report == PTMOD_LOCALITY_SHARING);
	json_end();
}

static void json_report(const struct ptmod_locality *locality, enum ptmod_locality_report report)
{
	const struct ptmod_mem_totals *totals = ptmod_locality_mem_totals(locality);
	const struct ptmod_locality_row *row;

	json_object(NULL);
	json_u64("reads", totals->reads);
	json_u64("writes", totals->writes);
	json_u64("unknown", totals->unknown);
	json_u64("unsupported", totals->unsupported);
	json_u64("gaps", ptmod_locality_totals(locality)->gaps);
	json_array("rows");
	for (size_t i = 0; (row = ptmod_locality_row(locality, i)); i++)
		json_row(row, report);
	json_end();
	json_end();
}

static void print_place(const struct ptmod_locality_row *row)
{
	out_printf("%016" PRIx64 " %7d %13s %13s", row->address, row->pid,
		   label_count(row->reads).text, label_count(row->writes).text);
	for (size_t i = 0; i < row->nr_sites && i < HOT_SITES; i++) {
		if (i)
			out_printf("\n%52s", "");
		out_printf(" %5.1f%%  ",
			   100.0 * row->sites[i].references / (row->reads + row->writes));
		print_site(row->sites[i].mapping, row->sites[i].ip);
	}
	out_char('\n');
}

static void print_interval(const struct ptmod_locality_row *row)
{
	print_column(label_time(row->tsc).text, 14);
	out_printf(" %13s %10s %10s %8s %10s  ", label_count(row->reads + row->writes).text,
		   label_count(row->lines).text, label_bytes(row->lines * PTMOD_LINE_BYTES).text,
		   label_count(row->pages).text, label_count(row->new_lines).text);
	print_site(row->sites->mapping, row->sites->ip);
	out_char('\n');
}

/* Such as "0-7,16-23". */
static void print_bytes(uint64_t bytes)
{
	for (const char *comma = ""; bytes; comma = ",") {
		uint64_t rest = bytes & (bytes + (bytes & -bytes));

		out_printf("%s%d-%d", comma, __builtin_ctzll(bytes),
			   63 - __builtin_clzll(bytes ^ rest));
		bytes = rest;
	}
}

static void print_shared(const struct ptmod_locality_row *row)
{
	out_printf("%016" PRIx64
		   "  %s sharing by %u threads of process %d: %s writes, %s handover%s\n",
		   row->address, row->false_sharing ? "false" : "true", row->nr_writers, row->pid,
		   label_count(row->writes).text, label_count(row->handovers).text,
		   row->handovers == 1 ? "" : "s");
	for (size_t i = 0; i < row->nr_sites && i < SHARING_SITES; i++) {
		const struct ptmod_locality_site *site = &row->sites[i];

		out_printf("  thread %-7d %13s write%s to bytes ", site->tid,
			   label_count(site->references).text, site->references == 1 ? " " : "s");
		print_bytes(site->bytes);
		out_str("  ");
		print_site(site->mapping, site->ip);
		out_char('\n');
	}
	if (row->nr_sites > SHARING_SITES)
		out_str("  ...  --json shows all\n");
}

void print_locality(const struct ptmod_locality *locality, enum ptmod_locality_report report)
{
	void (*print_row)(const struct ptmod_locality_row *row) = print_place;
	const struct ptmod_locality_row *row;

	progress_clear();
	if (input.json) {
		json_report(locality, report);
		return;
	}
	if (report == PTMOD_LOCALITY_SHARING) {
		print_row = print_shared;
	} else if (report == PTMOD_LOCALITY_WORKING_SET) {
		print_row = print_interval;
		out_printf("%14s %13s %10s %10s %8s %10s  %s\n", "time", "references", "lines",
			   "size", "pages", "new lines", "most by");
	} else {
		out_printf("%-16s %7s %13s %13s %6s  %s\n",
			   report == PTMOD_LOCALITY_PAGES ? "page" : "line", "pid", "reads",
			   "writes", "share", "by");
	}
	for (size_t i = 0; (row = ptmod_locality_row(locality, i)); i++)
		print_row(row);
}
