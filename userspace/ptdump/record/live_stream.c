// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Feeds the steps of a live trace to the printers of ptdump log and ptdump mem. */
#include "cli/input.h"
#include "cli/out.h"
#include "record/live_stream.h"
#include "report/ptwrite.h"

/* One of the two. */
static struct log *messages;
static struct ptmod_mem *references;

void live_stream_open(const struct record_request *request)
{
	static bool with_lines;
	struct ptmod_mem_opts opts = {
		.size = sizeof(opts),
		.handle = request->binary ? write_references : print_references,
		.arg = &with_lines,
	};
	struct ptmod_error err;

	if (request->live == LIVE_LOG)
		messages = log_open((struct log_style){ 0 });
	else
		cli_check(ptmod_mem_open(&references, input.trace, &opts, &err), &err);
	if (request->binary) {
		out_binary_fd();
		write_references_header();
	}
}

int live_stream_step(void *unused, const struct ptmod_step *step, struct ptmod_error *err)
{
	int status;

	(void)unused;
	if (step)
		return messages ? log_step(messages, NULL, step) :
				  ptmod_mem_step(references, step, err);
	status = messages ? 0 : ptmod_mem_flush(references, err);
	out_flush();
	return status;
}

int live_stream_finish(const struct ptmod_totals *totals)
{
	return messages ? log_finish(messages, totals) : finish_references(references, totals);
}
