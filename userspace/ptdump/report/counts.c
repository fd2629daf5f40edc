// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Runs the counter for the commands that need no order of execution: stat, top and cover. */
#include "cli/input.h"
#include "report/report.h"

/* Left to the end of the process, which frees the caches faster. */
static struct ptmod_counter *counter;

static void count_all(void)
{
	struct ptmod_error err;

	cli_check(ptmod_counter_open(&counter, input.trace, &input.decode, &err), &err);
	cli_check(ptmod_counter_run(counter, &err), &err);
	progress_clear();
}

int report_counts(void (*report)(const struct ptmod_count *counts, size_t nr_counts,
				 const struct ptmod_totals *totals))
{
	const struct ptmod_count *counts;
	struct ptmod_error err;
	size_t nr_counts;

	count_all();
	cli_check(ptmod_counter_counts(counter, &counts, &nr_counts, &err), &err);
	report(counts, nr_counts, ptmod_counter_totals(counter));
	return input_finish(ptmod_counter_totals(counter));
}

int report_counts_in_parts(ptmod_counts_fn *report)
{
	struct ptmod_error err;

	count_all();
	cli_check(ptmod_counter_list(counter, report, NULL, &err), &err);
	return input_finish(ptmod_counter_totals(counter));
}
