// SPDX-License-Identifier: GPL-2.0
/* Copies of memory decode only the stretches of trace in which they are known to have been there. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "lib/draft.h"

#define PID 77
#define CHILD 78
#define FIXED 0x7000 /* never changes */
#define PATCHED 0x8000
#define NO_BYTES 0

static struct draft draft;

static void add_copy(uint64_t address, uint64_t since, uint64_t tsc, size_t count, uint16_t flags)
{
	uint8_t bytes[64] = { 0 };

	if (count)
		draft_code(bytes, count);
	draft_add(&draft,
		  (struct sideband){ SIDEBAND_COPY, flags, .pid = PID, .tsc = tsc,
				     .copy = { address, sizeof(bytes), since }, .bytes = bytes,
				     .nr_bytes = count ? sizeof(bytes) : 0 });
}

static int begin(void **state)
{
	(void)state;
	draft_begin(&draft, false);
	add_copy(FIXED, 1, 1, 2, 0);
	return 0;
}

/* One span, with no time in it but its start and its end. */
static void run(int32_t pid, uint64_t from, uint64_t to)
{
	draft_psb(&draft, (struct draft_state){ .tsc = from, .ip = PATCHED });
	draft_tip(&draft, FIXED);
	draft_disable(&draft);
	draft_span(&draft,
		   (struct trace_span){ .tsc = from, .end_tsc = to, .pid = pid, .tid = pid });
}

static void expect(const char *flow)
{
	struct ptmod_trace *trace;

	draft_end(&draft);
	trace = draft_open(&draft);
	assert_string_equal(draft_flow(trace, (struct ptmod_decode_opts){ 0 }), flow);
	ptmod_trace_close(trace);
	draft_free(&draft);
}

static void between_two_copies_is_a_gap(void **state)
{
	(void)state;
	add_copy(PATCHED, 1, 50, 3, 0);
	add_copy(PATCHED, 200, 300, 5, 0);
	run(PID, 20, 30);
	run(PID, 100, 110);
	run(PID, 250, 260);
	run(PID, 300, 310);
	expect("gap 7000+2 8000+3 7000+2 gap 7000+2 8000+5 7000+2");
}

static void bytes_must_last_as_long_as_the_time_is_unsure(void **state)
{
	(void)state;
	add_copy(PATCHED, 1, 1, 3, 0);
	add_copy(PATCHED, 200, 300, 5, 0);
	run(PID, 100, 110);
	run(PID, 150, 250);
	expect("8000+3 7000+2 gap 7000+2");
}

static void an_exact_change_leaves_no_gap(void **state)
{
	(void)state;
	add_copy(PATCHED, 1, 1, 3, 0);
	add_copy(PATCHED, 200, 200, 5, 0);
	run(PID, 150, 201);
	run(PID, 202, 210);
	expect("8000+3 7000+2 8000+5 7000+2");
}

static void a_copy_that_is_overtaken_is_never_used(void **state)
{
	(void)state;
	add_copy(PATCHED, 1, 110, 3, 0);
	add_copy(PATCHED, 100, 200, 5, 0);
	add_copy(PATCHED, 300, 300, NO_BYTES, 0);
	run(PID, 120, 130);
	run(PID, 210, 220);
	run(PID, 900, 910);
	expect("gap 7000+2 8000+5 7000+2 gap 7000+2");
}

static void a_child_has_what_was_known_at_the_fork(void **state)
{
	struct sideband fork = { SIDEBAND_FORK, .pid = CHILD, .tid = CHILD, .tsc = 100,
				 .parent = { PID, PID } };

	(void)state;
	add_copy(PATCHED, 1, 1, 3, 0);
	add_copy(PATCHED, 200, 300, 5, 0);
	draft_add(&draft, fork);
	fork.pid = fork.tid = CHILD + 1;
	fork.tsc = 250;
	draft_add(&draft, fork);
	run(CHILD, 400, 410);
	run(CHILD + 1, 500, 510);
	expect("8000+3 7000+2 gap 7000+2");
}

static void watched_copies_end_with_the_last_good_check(void **state)
{
	(void)state;
	add_copy(PATCHED, 1, 1, 3, SIDEBAND_WATCHED);
	draft_add(&draft, (struct sideband){ SIDEBAND_CHECKED, .tsc = 200, .count = 1 });
	/* The second copy has been lost. */
	draft_add(&draft, (struct sideband){ SIDEBAND_CHECKED, .tsc = UINT64_MAX, .count = 2 });
	run(PID, 100, 110);
	run(PID, 190, 210);
	run(PID, 300, 310);
	expect("8000+3 7000+2 gap 7000+2 gap 7000+2");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(between_two_copies_is_a_gap, begin),
		cmocka_unit_test_setup(bytes_must_last_as_long_as_the_time_is_unsure, begin),
		cmocka_unit_test_setup(an_exact_change_leaves_no_gap, begin),
		cmocka_unit_test_setup(a_copy_that_is_overtaken_is_never_used, begin),
		cmocka_unit_test_setup(a_child_has_what_was_known_at_the_fork, begin),
		cmocka_unit_test_setup(watched_copies_end_with_the_last_good_check, begin),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
