// SPDX-License-Identifier: GPL-2.0
/* Asks each question about calls, and hashes all of the answer that a user can see. */
#include <err.h>

#include <ptmod/crash.h>
#include <ptmod/index.h>
#include <ptmod/latency.h>
#include <ptmod/profile.h>

#include "callstack/calls.h"
#include "lib/answers.h"

const char *const question_names[NR_QUESTIONS] = {
	"calls",      "calls of a function",
	"long calls", "profile",
	"threads",    "objects",
	"callers",    "latency",
	"crash",
};

static void must(int ret, const struct ptmod_error *error)
{
	if (ret < 0)
		errx(1, "%s", error->message);
}

static void mix(uint64_t *hash, const uint64_t *values, size_t count)
{
	while (count--)
		*hash = (*hash ^ *hash >> 31 ^ *values++) * 0x9e3779b97f4a7c15ull + 1;
}

#define MIX(hash, ...) \
	mix(hash, (uint64_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((uint64_t[]){ __VA_ARGS__ })))

static void mix_name(uint64_t *hash, const char *name)
{
	for (; name && *name; name++)
		MIX(hash, *name);
}

static void mix_frame(uint64_t *hash, const struct ptmod_frame *frame)
{
	mix_name(hash, frame->routine->name);
	MIX(hash, frame->start_tsc, frame->site, frame->site_mapping, frame->kind, frame->flags);
}

static int mix_call(void *hash, const struct ptmod_call *call)
{
	MIX(hash, call->type, call->depth, call->tsc, call->ticks, call->instructions,
	    call->lane->context->tid, call->lane->instructions);
	if (call->frame)
		mix_frame(hash, call->frame);
	return 0;
}

static int ignore_step(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *step)
{
	(void)arg;
	(void)lane;
	(void)step;
	return 0;
}

/* A handler of steps makes long calls take a second pass, in place of a replay. */
static void ask_calls(uint64_t *hash, struct ptmod_calls *calls, const char *function,
		      uint64_t min_ns)
{
	struct ptmod_view_opts view = { .size = sizeof(view),
					.function = function,
					.min_ns = min_ns };
	struct ptmod_calls_handlers handlers = { sizeof(handlers), hash, mix_call,
						 min_ns && calls->block_by_block ? ignore_step :
										   NULL };
	struct ptmod_error error;

	must(ptmod_calls_run(calls, &view, &handlers, &error), &error);
	MIX(hash, ptmod_calls_reported(calls));
}

static void ask_profile(uint64_t *hash, struct ptmod_calls *calls, enum ptmod_profile_by by,
			const char *callers)
{
	struct ptmod_profile_opts opts = { .size = sizeof(opts), .by = by, .callers = callers };
	const struct ptmod_profile_row *row;
	struct ptmod_profile *profile;
	struct ptmod_error error;

	must(ptmod_profile_from_calls(&profile, calls, &opts, &error), &error);
	for (size_t i = 0; (row = ptmod_profile_row(profile, i)); i++) {
		mix_name(hash, row->function);
		MIX(hash, row->ip, row->mapping, row->self, row->total, row->calls, row->self_ticks,
		    row->total_ticks, row->off_cpu_ticks);
	}
	ptmod_profile_free(profile);
}

static void ask_latency(uint64_t *hash, struct ptmod_calls *calls, const char *function)
{
	struct ptmod_latency_opts opts = { .size = sizeof(opts),
					   .function = function,
					   .nr_slowest = 3 };
	const struct ptmod_latency_summary *summary;
	const struct ptmod_slow_call *slow;
	const struct ptmod_cause *cause;
	struct ptmod_latency *latency;
	struct ptmod_error error;

	must(ptmod_latency_measure(&latency, calls, &opts, &error), &error);
	summary = ptmod_latency_summary(latency);
	MIX(hash, summary->calls, summary->partial, summary->total_ticks, summary->nr_durations);
	for (size_t i = 0; (slow = ptmod_latency_slow_call(latency, i)); i++) {
		MIX(hash, slow->number, slow->start_tsc, slow->ticks);
		for (size_t j = 0; (cause = ptmod_slow_call_cause(slow, j)); j++) {
			mix_name(hash, cause->name);
			MIX(hash, cause->depth, cause->slow.ticks, cause->slow.calls,
			    cause->slow.instructions, cause->median.ticks, cause->median.calls,
			    cause->median.instructions);
		}
	}
	ptmod_latency_free(latency);
}

static void ask_crash(uint64_t *hash, struct ptmod_calls *calls)
{
	struct ptmod_crash_opts opts = { .size = sizeof(opts),
					 .nr_calls = 50,
					 .nr_instructions = 50 };
	const struct ptmod_frame *frame;
	const struct ptmod_step *step;
	const struct ptmod_call *call;
	struct ptmod_crash *crash;
	struct ptmod_error error;
	int ret = ptmod_crash_find(&crash, calls, &opts, &error);

	if (ret == -ENODATA)
		return;
	must(ret, &error);
	MIX(hash, crash->tsc, crash->ip, crash->interrupted, crash->context->tid);
	for (size_t i = 0; (frame = ptmod_crash_frame(crash, i)); i++)
		mix_frame(hash, frame);
	for (size_t i = 0; (call = ptmod_crash_call(crash, i)); i++)
		MIX(hash, call->type, call->depth, call->tsc, call->ticks, call->instructions);
	for (size_t i = 0; (step = ptmod_crash_instruction(crash, i)); i++)
		MIX(hash, step->tsc, step->blocks[0]->ip);
	ptmod_crash_free(crash);
}

uint64_t answer(const struct asking *asking, enum question question)
{
	struct ptmod_decode_opts opts = asking->decode;
	const struct ptmod_totals *totals;
	struct ptmod_calls *calls;
	struct ptmod_error error;
	uint64_t hash = 0;

	opts.size = sizeof(opts);
	must(ptmod_calls_open(&calls, asking->trace, &opts, &error), &error);
	calls->block_by_block = asking->block_by_block;
	if (asking->with_index) {
		ptmod_calls_set_time(calls, 0, 0);
		must(ptmod_index_build(calls, &error), &error);
		if (calls->checkpoints.all.len < 2)
			errx(1, "the trace is too short for an index");
		ptmod_calls_set_time(calls, opts.from_tsc, opts.to_tsc);
	}
	if (question == ASK_CALLS || question == ASK_FUNCTION)
		ask_calls(&hash, calls, question == ASK_FUNCTION ? asking->function : NULL, 0);
	else if (question == ASK_LONG_CALLS)
		ask_calls(&hash, calls, NULL, asking->min_ns);
	else if (question == ASK_PROFILE || question == ASK_CALLERS)
		ask_profile(&hash, calls, PTMOD_PROFILE_BY_FUNCTION,
			    question == ASK_CALLERS ? asking->function : NULL);
	else if (question == ASK_THREADS)
		ask_profile(&hash, calls, PTMOD_PROFILE_BY_THREAD, NULL);
	else if (question == ASK_OBJECTS)
		ask_profile(&hash, calls, PTMOD_PROFILE_BY_OBJECT, NULL);
	else if (question == ASK_LATENCY)
		ask_latency(&hash, calls, asking->function);
	else
		ask_crash(&hash, calls);
	totals = ptmod_calls_totals(calls);
	MIX(&hash, totals->instructions, totals->gaps, totals->lost_bytes, totals->last_tsc);
	ptmod_calls_close(calls);
	return hash;
}

char *busy_function(struct ptmod_trace *trace, size_t rank)
{
	struct ptmod_profile_opts opts = { .size = sizeof(opts), .order = PTMOD_ORDER_CALLS };
	const struct ptmod_profile_row *row;
	struct ptmod_profile *profile;
	struct ptmod_calls *calls;
	struct ptmod_error error;
	char *name;

	must(ptmod_calls_open(&calls, trace, NULL, &error), &error);
	must(ptmod_profile_from_calls(&profile, calls, &opts, &error), &error);
	row = ptmod_profile_row(profile, rank);
	name = row && row->function ? strdup(row->function) : NULL;
	ptmod_profile_free(profile);
	ptmod_calls_close(calls);
	return name;
}
