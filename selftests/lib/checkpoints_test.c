// SPDX-License-Identifier: GPL-2.0
/* An index changes no answer, on random programs; and damaged state is refused or does no harm. */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <ptmod/index.h>

#include "callstack/calls.h"
#include "lib/answers.h"
#include "lib/synth.h"

#define SIZE (450 << 10)
#define TIMED (SYNTH_COMPRESS_RETURNS | SYNTH_MTC)

static struct ptmod_totals totals_of(struct ptmod_trace *trace)
{
	struct ptmod_totals totals;
	struct ptmod_calls *calls;

	assert_int_equal(ptmod_calls_open(&calls, trace, NULL, NULL), 0);
	assert_int_equal(ptmod_index_build(calls, NULL), 0);
	totals = *ptmod_calls_totals(calls);
	ptmod_calls_close(calls);
	return totals;
}

static void compare(struct asking asking, unsigned int questions, uint64_t seed)
{
	struct asking plain = asking;

	asking.with_index = true;
	plain.block_by_block = true;
	for (enum question i = 0; i < NR_QUESTIONS; i++) {
		if ((questions >> i & 1) && answer(&asking, i) != answer(&plain, i))
			fail_msg("seed %" PRIu64 ": %s differ", seed, question_names[i]);
	}
}

static void an_index_changes_no_answer(void **state)
{
	static const unsigned int features[] = {
		TIMED | SYNTH_TRACE_KERNEL | SYNTH_INTERRUPTS | SYNTH_STRAY_RETURNS,
		TIMED | SYNTH_CYC | SYNTH_OVERFLOWS | SYNTH_REPLACE_CODE,
	};

	(void)state;
	for (uint64_t seed = 0; seed < ARRAY_SIZE(features); seed++) {
		struct synth *synth = synth_new(seed + 1, features[seed], SIZE);
		struct asking asking = { .trace = synth_open(synth), .min_ns = 500 };
		struct ptmod_totals totals = totals_of(asking.trace);
		uint64_t ticks = totals.last_tsc - totals.first_tsc;
		char *function = busy_function(asking.trace, 30);

		assert_non_null(function);
		asking.function = function;
		compare(asking, 1 << ASK_FUNCTION | 1 << ASK_LATENCY | 1 << ASK_CRASH, seed);
		asking.decode.from_tsc = totals.first_tsc + ticks / 10 * 8;
		asking.decode.to_tsc = asking.decode.from_tsc + ticks / 20;
		compare(asking, 1 << ASK_CALLS | 1 << ASK_PROFILE, seed);
		free(function);
		ptmod_trace_close(asking.trace);
		synth_free(synth);
	}
}

static int save_once(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *step)
{
	struct ptmod_calls *calls = arg;

	(void)step;
	if (lane->instructions > 2000 && !calls->checkpoints.scratch.bytes.len)
		stacks_save(&calls->callstack, &calls->checkpoints.scratch);
	return 0;
}

/* Goes through the trace with the stacks in @bytes. Returns whether they were taken. */
static bool run_from(struct ptmod_calls *calls, const uint8_t *bytes, size_t size)
{
	struct byte_reader in = { .at = bytes, .end = bytes + size };
	struct callstack *cs = calloc(1, sizeof(*cs));
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	int status;

	cs->routines = calls->routines;
	status = stacks_restore(cs, &in);
	assert_true(!status || status == -EBADMSG);
	assert_int_equal(ptmod_flow_open(&flow, calls->trace, NULL, NULL), 0);
	for (int i = 0; !status && i < 50 && ptmod_flow_next(flow, &step, NULL) > 0; i++)
		assert_int_equal(callstack_step(cs, step), 0);
	ptmod_flow_close(flow);
	callstack_free(cs);
	free(cs);
	return !status;
}

static void damaged_stacks_do_no_harm(void **state)
{
	struct synth *synth = synth_new(5, TIMED | SYNTH_STRAY_RETURNS, 4 << 10);
	struct ptmod_calls_handlers handlers = { .size = sizeof(handlers), .step = save_once };
	struct ptmod_trace *trace = synth_open(synth);
	struct ptmod_calls *calls;
	size_t size, refused = 0;
	uint64_t seed = 1;
	uint8_t *bytes;

	(void)state;
	assert_int_equal(ptmod_calls_open(&calls, trace, NULL, NULL), 0);
	handlers.arg = calls;
	assert_int_equal(ptmod_calls_run(calls, NULL, &handlers, NULL), 0);
	bytes = calls->checkpoints.scratch.bytes.at;
	size = calls->checkpoints.scratch.bytes.len;
	assert_true(run_from(calls, bytes, size));
	assert_false(run_from(calls, bytes, size - 1));
	for (int i = 0; i < 1000; i++) {
		uint8_t *at = bytes + synth_random(&seed, size), old = *at;

		*at = synth_random(&seed, 256);
		refused += !run_from(calls, bytes, size);
		*at = old;
	}
	assert_in_range(refused, 1, 999);
	ptmod_calls_close(calls);
	ptmod_trace_close(trace);
	synth_free(synth);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_index_changes_no_answer),
		cmocka_unit_test(damaged_stacks_do_no_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
