// SPDX-License-Identifier: GPL-2.0
/*
 * Holds a trace with gaps against the list of addresses on standard input. The stretches between
 * gaps must come in the list in order, and whatever the list has besides must fall in a gap.
 */
#include <stdio.h>

#include <ptmod/decode.h>

#include "util/vec.h"

static VEC(uint64_t) truth, stretch;
static size_t matched, nr_stretches;
static bool after_gap;

static __attribute__((noreturn)) void die(const char *message)
{
	printf("stretch %zu: %s\n", nr_stretches + 1, message);
	exit(1);
}

static bool fits_at(size_t at)
{
	return !memcmp(truth.at + at, stretch.at, stretch.len * sizeof(*stretch.at));
}

static void end_stretch(bool last)
{
	size_t at = matched;

	if (!stretch.len)
		return;
	if (stretch.len > truth.len - matched)
		die("it is longer than what ran");
	if (after_gap && last)
		at = truth.len - stretch.len;
	while (after_gap && at + stretch.len < truth.len && !fits_at(at))
		at++;
	if (!fits_at(at))
		die("this is not what ran");
	matched = at + stretch.len;
	stretch.len = 0;
	after_gap = false;
	nr_stretches++;
}

static void take(const struct ptmod_step *step)
{
	if (step->event && step->event->type == PTMOD_EVENT_GAP) {
		end_stretch(false);
		after_gap = true;
	}
	for (size_t i = 0; i < step->nr_blocks; i++) {
		uint64_t ip = step->blocks[i]->ip;

		for (int n = 0; n < step->blocks[i]->nr_insns;
		     ip += step->blocks[i]->lengths[n++]) {
			if (vec_push(&stretch, ip))
				die("out of memory");
		}
	}
}

int main(int argc, char **argv)
{
	const struct ptmod_step *step;
	struct ptmod_trace *trace;
	struct ptmod_flow *flow;
	struct ptmod_error err;
	char line[32];
	int status;

	if (argc != 2)
		die("name a trace");
	while (fgets(line, sizeof(line), stdin)) {
		if (vec_push(&truth, strtoull(line, NULL, 16)))
			die("out of memory");
	}
	if (ptmod_trace_open(&trace, argv[1], NULL, &err) ||
	    ptmod_flow_open(&flow, trace, NULL, &err))
		die(err.message);
	while ((status = ptmod_flow_next(flow, &step, &err)) > 0)
		take(step);
	if (status)
		die(err.message);
	end_stretch(true);
	if (matched < truth.len && !after_gap)
		die("the end is missing, and no gap says so");
	printf("%zu stretches\n", nr_stretches);
	ptmod_flow_close(flow);
	ptmod_trace_close(trace);
	return 0;
}
