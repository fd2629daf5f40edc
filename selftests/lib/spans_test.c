// SPDX-License-Identifier: GPL-2.0
/* How a ring's bytes and records become spans, for rings that no driver is needed to fill. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include "capture/spans.h"

#define RING_SIZE 16
#define NR_RECORDS 8

/* The consumer writes what it gets as "[tid:bytes]", with "!" for a loss and "~" for a late start. */
struct fixture {
	char text[256];
	uint8_t data[RING_SIZE];
	struct ptmod_record records[NR_RECORDS];
	struct ring_view view;
	struct consumers consumers;
	struct spans spans;
};

static __printf(2, 3) int print(struct fixture *fixture, const char *format, ...)
{
	size_t length = strlen(fixture->text);
	va_list args;

	va_start(args, format);
	vsnprintf(fixture->text + length, sizeof(fixture->text) - length, format, args);
	va_end(args);
	return 0;
}

static int on_begin(void *state, uint32_t stream, const struct trace_span *span,
		    const struct ptmod_cpu *setup, struct ptmod_error *err)
{
	(void)stream;
	(void)err;
	print(state, "[%s%s%d", span->loss ? "!" : "", span->starts_midway ? "~" : "", span->tid);
	for (int i = 0; i < setup->nr_filters && !span->loss; i++)
		print(state, "@%d", (int)setup->filters[i].first);
	return print(state, ":");
}

static int on_bytes(void *state, uint32_t stream, const uint8_t *bytes, size_t size,
		    struct ptmod_error *err)
{
	(void)stream;
	(void)err;
	return print(state, "%.*s", (int)size, bytes);
}

static int on_end(void *state, uint32_t stream, uint64_t tsc, struct ptmod_error *err)
{
	(void)stream;
	(void)tsc;
	(void)err;
	return print(state, "]");
}

/* As "(tid)", or "(-tid)" if it is left out. */
static int on_switch(void *state, uint32_t stream, const struct sideband *record,
		     struct ptmod_error *err)
{
	(void)stream;
	(void)err;
	return print(state, "(%s%d)", record->flags & SIDEBAND_LEFT_OUT ? "-" : "", record->tid);
}

static void init(struct fixture *fixture, int32_t cpu)
{
	static const struct consumer_ops ops = {
		.begin = on_begin, .bytes = on_bytes, .end = on_end, .switched = on_switch
	};

	*fixture = (struct fixture){
		.view = { .data = fixture->data,
			  .records = fixture->records,
			  .data_size = RING_SIZE,
			  .nr_records = NR_RECORDS },
		.consumers = { { { &ops, fixture } }, 1 },
		.spans = { .consumers = &fixture->consumers, .cpu = cpu },
	};
}

static void put(struct fixture *fixture, const char *bytes)
{
	while (*bytes)
		fixture->data[fixture->view.data_to++ % RING_SIZE] = *bytes++;
}

static struct ptmod_record *note(struct fixture *fixture, int type, uint32_t tid, uint64_t tsc)
{
	struct ptmod_record *record = &fixture->records[fixture->view.record_to++ % NR_RECORDS];

	*record = (struct ptmod_record){
		.type = type,
		.offset = fixture->view.data_to,
		.tid = tid,
		.tsc = tsc,
	};
	return record;
}

static void run(struct fixture *fixture, uint32_t tid, uint64_t tsc, const char *bytes)
{
	note(fixture, PTMOD_RECORD_BEGIN, tid, tsc);
	put(fixture, bytes);
	note(fixture, PTMOD_RECORD_END, tid, tsc + 1);
}

static void look(struct fixture *fixture)
{
	view_forget(&fixture->view, &fixture->spans);
}

static const char *feed(struct fixture *fixture, const struct cutoff *cutoff)
{
	look(fixture);
	assert_int_equal(spans_consume(&fixture->spans, &fixture->view, cutoff, NULL), 0);
	return fixture->text;
}

static void bytes_go_to_their_threads(void **state)
{
	struct fixture ring;

	(void)state;
	init(&ring, 0);
	run(&ring, 1, 10, "abcdefgh");
	put(&ring, "..");
	run(&ring, 2, 20, "");
	assert_string_equal(feed(&ring, NULL), "[1:abcdefgh]");
	run(&ring, PTMOD_PID_UNKNOWN, 30, "wraps round");
	assert_string_equal(feed(&ring, NULL), "[1:abcdefgh][-1:wraps round]");
	assert_int_equal(ring.spans.bytes, 19);
}

static void a_record_waits_for_its_bytes(void **state)
{
	struct fixture ring;

	(void)state;
	init(&ring, 0);
	run(&ring, 1, 10, "abcdef");
	ring.view.data_to = 2;
	assert_string_equal(feed(&ring, NULL), "[1:ab");
	ring.view.data_to = 6;
	assert_string_equal(feed(&ring, NULL), "[1:abcdef]");
}

static void ranges_may_come_a_round_later(void **state)
{
	struct ptmod_record *range;
	struct fixture ring;

	(void)state;
	init(&ring, 0);
	note(&ring, PTMOD_RECORD_BEGIN, 1, 10);
	assert_string_equal(feed(&ring, NULL), "");
	range = note(&ring, PTMOD_RECORD_RANGE, 1, 10);
	range->range.kind = PTMOD_RANGE_FILTER;
	range->range.first = 77;
	note(&ring, PTMOD_RECORD_RANGE, 1, 10)->range.kind = PTMOD_RANGE_STOP;
	note(&ring, 999, 1, 10);
	put(&ring, "ab");
	run(&ring, 2, 20, "c");
	assert_string_equal(feed(&ring, NULL), "[1@77:ab][2:c]");
}

static void every_loss_is_passed_on(void **state)
{
	struct fixture ring;

	(void)state;
	init(&ring, 0);
	note(&ring, PTMOD_RECORD_BEGIN, 1, 10);
	put(&ring, "ab");
	note(&ring, PTMOD_RECORD_GAP, 1, 11)->cause = PTMOD_CAUSE_RING_FULL;
	note(&ring, PTMOD_RECORD_GAP, 2, 12)->cause = PTMOD_CAUSE_HW_ERROR;
	note(&ring, PTMOD_RECORD_LOST, 0, 13);
	run(&ring, 3, 20, "c");
	assert_string_equal(feed(&ring, NULL), "[1:ab][!1:][!2:][!-1:][3:c]");
	assert_int_equal(ring.spans.gaps, 3);
	assert_int_equal(ring.spans.full_gaps, 2);
}

static void a_snapshot_has_no_holes(void **state)
{
	struct cutoff cutoff = { 0 };
	struct fixture quiet, busy;

	(void)state;
	init(&quiet, 0);
	init(&busy, 1);
	run(&quiet, 1, 10, "old");
	run(&quiet, 2, 20, "other");
	run(&busy, 1, 30, "overwritten 0123456789abcdef");
	run(&quiet, 1, 40, "new");
	look(&quiet);
	look(&busy);
	assert_int_equal(spans_find_cutoff(&quiet.spans, &quiet.view, &cutoff), 0);
	assert_int_equal(spans_find_cutoff(&busy.spans, &busy.view, &cutoff), 0);
	assert_string_equal(feed(&quiet, &cutoff), "[2:other][1:new]");
	assert_string_equal(feed(&busy, &cutoff), "[~1:0123456789abcdef]");
	map_free(&cutoff.by_thread);
}

static void bytes_without_their_records_are_dropped(void **state)
{
	struct cutoff cutoff = { 0 };
	struct fixture ring;

	(void)state;
	init(&ring, 0);
	for (uint32_t tid = 1; tid <= 4; tid++)
		run(&ring, tid, 10ULL * tid, "x");
	note(&ring, PTMOD_RECORD_TRIGGER, 4, 50);
	look(&ring);
	assert_int_equal(spans_find_cutoff(&ring.spans, &ring.view, &cutoff), 0);
	assert_int_equal(cutoff.tsc, 11);
	assert_string_equal(feed(&ring, &cutoff), "[~2:x][3:x][4:x]");
}

static void a_turn_that_outlasts_overwritten_records_is_kept(void **state)
{
	struct cutoff cutoff = { .tsc = 25 };
	struct fixture ring;

	(void)state;
	init(&ring, 0);
	run(&ring, 1, 10, "old");
	note(&ring, PTMOD_RECORD_BEGIN, 2, 20);
	put(&ring, "long");
	note(&ring, PTMOD_RECORD_END, 2, 90);
	assert_string_equal(feed(&ring, &cutoff), "[2:long]");
}

static void timed_turns_before_a_hole_are_left_out(void **state)
{
	struct cutoff cutoff = { 0 };
	struct fixture quiet, busy;

	(void)state;
	init(&quiet, 0);
	init(&busy, 1);
	quiet.spans.timed = busy.spans.timed = true;
	note(&quiet, PTMOD_RECORD_BEGIN, 1, 10);
	note(&quiet, PTMOD_RECORD_SWITCH, 2, 20);
	note(&quiet, PTMOD_RECORD_SWITCH, 1, 40);
	put(&quiet, "all");
	note(&busy, PTMOD_RECORD_BEGIN, 3, 5);
	note(&busy, PTMOD_RECORD_SWITCH, 1, 30);
	put(&busy, "overwritten 0123456789abcdef");
	look(&quiet);
	look(&busy);
	assert_int_equal(spans_find_cutoff(&quiet.spans, &quiet.view, &cutoff), 0);
	assert_int_equal(spans_find_cutoff(&busy.spans, &busy.view, &cutoff), 0);
	assert_string_equal(feed(&quiet, &cutoff), "(-1)(2)(1)[-2:all");
	map_free(&cutoff.by_thread);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bytes_go_to_their_threads),
		cmocka_unit_test(a_record_waits_for_its_bytes),
		cmocka_unit_test(ranges_may_come_a_round_later),
		cmocka_unit_test(every_loss_is_passed_on),
		cmocka_unit_test(a_snapshot_has_no_holes),
		cmocka_unit_test(bytes_without_their_records_are_dropped),
		cmocka_unit_test(a_turn_that_outlasts_overwritten_records_is_kept),
		cmocka_unit_test(timed_turns_before_a_hole_are_left_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
