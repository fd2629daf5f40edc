// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* record --live: opens the live decoder, and prints its reports at intervals and at the end. */
#include <stdio.h>
#include <unistd.h>

#include "cli/input.h"
#include "cli/out.h"
#include "cli/summary.h"
#include "commands.h"
#include "record/live_stream.h"
#include "record/live.h"

#define SCREEN_INTERVAL_NS 1000000000
#define CLEAR_SCREEN "\033[H\033[J"

struct printing {
	const struct record_request *request;
	bool last;
	int status;
};

/* A command's own output would be wiped out. */
static bool owns_screen(const struct record_request *request)
{
	return (request->live == LIVE_TOP || request->live == LIVE_STAT) &&
	       !request->capture.command && !input.output && !input.json && isatty(STDOUT_FILENO);
}

int live_open(struct ptmod_live **live, const struct record_request *request,
	      const struct ptmod_capture_opts *capture, struct ptmod_error *err)
{
	struct ptmod_decode_opts decode = { .size = sizeof(decode), .jobs = request->workers };
	struct ptmod_live_opts opts = {
		.size = sizeof(opts),
		.buffer_size = request->buffer_size,
		.buffers = request->buffers,
		.decode = &decode,
		.step = request->live >= LIVE_LOG ? live_stream_step : NULL,
	};
	int status;

	input.path = "the live trace";
	input.strict = request->strict;
	out_redirect("--report", input.output);
	/* "| head" must not cut a recording off. */
	if (capture->output)
		out_outlast_reader();
	summary_start_clock();
	status = ptmod_live_open(live, capture, &opts, err);
	if (!status && opts.step) {
		input.trace = ptmod_live_trace(*live);
		live_stream_open(request);
	}
	return status;
}

static void print(void *arg, const struct ptmod_live_result *result)
{
	struct printing *printing = arg;

	input.trace = result->trace;
	if (owns_screen(printing->request))
		out_str(CLEAR_SCREEN);
	if (printing->request->live == LIVE_TOP)
		top_report(result->counts, result->nr_counts, result->totals);
	else if (printing->request->live == LIVE_COVER)
		cover_report(result->counts, result->nr_counts, result->totals);
	else if (printing->request->live == LIVE_STAT)
		stat_report(result->counts, result->nr_counts, result->totals);
	out_flush();
	if (!printing->last)
		return;
	if (printing->request->live >= LIVE_LOG)
		printing->status = live_stream_finish(result->totals);
	else
		printing->status = input_finish(result->totals);
	if (input.stats)
		fprintf(stderr,
			"buffers:  %s filled; readers waited %s times for a free one, %s in all\n",
			label_count(result->buffers_filled).text, label_count(result->waits).text,
			label_duration(result->wait_ns).text);
}

static int read_and_print(struct ptmod_live *live, const struct record_request *request, bool last)
{
	struct printing printing = { request, last, EXIT_DONE };
	struct ptmod_error err;

	cli_check(ptmod_live_read(live, print, &printing, &err), &err);
	return printing.status;
}

void live_tick(struct ptmod_live *live, const struct record_request *request, uint64_t now_ns)
{
	uint64_t interval = request->interval_ns;
	static uint64_t due_ns;

	if (!interval && owns_screen(request))
		interval = SCREEN_INTERVAL_NS;
	if (!interval || now_ns < due_ns)
		return;
	if (due_ns)
		read_and_print(live, request, false);
	due_ns = now_ns + interval;
}

int live_report(struct ptmod_live *live, const struct record_request *request)
{
	int status = read_and_print(live, request, true);

	/* The command may run on for long, and after Ctrl-C we do not return to main(). */
	out_close();
	return status;
}
