// SPDX-License-Identifier: GPL-2.0
/* Whose the flow is in a span that goes on across context switches. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "lib/draft.h"

#define GAP "gap"
#define THREE_GAPS GAP " " GAP " " GAP
#define PID 77
#define FIRST 1
#define SECOND 2
#define WORK 0x7000
#define MARK(n) (0x8000 + 0x10 * (n))

static struct draft draft;

static void add_code(uint64_t address)
{
	uint8_t bytes[2];

	draft_code(bytes, 1);
	draft_add(&draft, (struct sideband){ SIDEBAND_COPY, .pid = PID, .tsc = 1,
					     .copy = { address, sizeof(bytes), 1 }, .bytes = bytes,
					     .nr_bytes = sizeof(bytes) });
}

static void add_switch(uint64_t tsc, int32_t tid, uint64_t mark, uint16_t flags)
{
	draft_add(&draft, (struct sideband){ SIDEBAND_SWITCH, flags, .pid = PID, .tid = tid,
					     .tsc = tsc, .turn.mark = mark });
}

/* The two threads take turns at 2000, 3000 and 4000. */
static void begin(uint16_t first_flags)
{
	draft_begin(&draft, false);
	add_code(WORK);
	add_switch(1000, FIRST, 0, first_flags);
	for (int n = 0; n < 3; n++) {
		add_code(MARK(n));
		add_switch(2000 + 1000 * n, n % 2 ? FIRST : SECOND, MARK(n), 0);
	}
}

static void expect(const char *first, const char *second)
{
	struct ptmod_trace *trace;

	draft_disable(&draft);
	draft_span(&draft, (struct trace_span){ .tsc = 1000,
						.end_tsc = 9000,
						.pid = TRACE_PID_MARKED,
						.tid = TRACE_TID_BY_TIME });
	draft_end(&draft);
	trace = draft_open(&draft);
	assert_string_equal(draft_flow(trace, (struct ptmod_decode_opts){ .tid = FIRST }), first);
	assert_string_equal(draft_flow(trace, (struct ptmod_decode_opts){ .tid = SECOND }), second);
	ptmod_trace_close(trace);
	draft_free(&draft);
}

static void run_through_marks(uint64_t tsc, int from)
{
	draft_psb(&draft, (struct draft_state){ .tsc = tsc, .ip = WORK });
	for (int n = from; n < 3; n++) {
		draft_tip(&draft, MARK(n));
		draft_tip(&draft, WORK);
	}
}

static void marks_need_no_time(void **state)
{
	(void)state;
	begin(0);
	run_through_marks(1001, 0);
	expect("7000+1 8010+1 7000+1", "8000+1 7000+1 8020+1 7000+1");
}

static void a_psb_between_a_switchs_time_and_its_mark(void **state)
{
	(void)state;
	begin(0);
	run_through_marks(3001, 1);
	expect("8010+1 7000+1", "7000+1 8020+1 7000+1");
}

static void a_psb_whose_time_lags_behind_a_mark(void **state)
{
	(void)state;
	begin(0);
	run_through_marks(2999, 2);
	expect("7000+1", "8020+1 7000+1");
}

static void a_turn_that_is_left_out_is_no_gap(void **state)
{
	(void)state;
	begin(SIDEBAND_LEFT_OUT);
	run_through_marks(1001, 0);
	expect("8010+1 7000+1", "8000+1 7000+1 8020+1 7000+1");
}

static void each_thread_in_an_overflow_has_a_gap(void **state)
{
	(void)state;
	begin(0);
	draft_psb(&draft, (struct draft_state){ .tsc = 1001, .ip = WORK });
	draft_tip(&draft, MARK(0));
	draft_bytes(&draft, "\x02\xf3", 2);
	draft_psb(&draft, (struct draft_state){ .tsc = 8000, .ip = WORK });
	expect("7000+1 " THREE_GAPS, THREE_GAPS " 7000+1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(marks_need_no_time),
		cmocka_unit_test(a_psb_between_a_switchs_time_and_its_mark),
		cmocka_unit_test(a_psb_whose_time_lags_behind_a_mark),
		cmocka_unit_test(a_turn_that_is_left_out_is_no_gap),
		cmocka_unit_test(each_thread_in_an_overflow_has_a_gap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
