// SPDX-License-Identifier: GPL-2.0
/* The parts of live decoding that need no driver. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <ptmod/live.h>

#include "capture/live/order.h"

/* A reader with a backlog needs its buffers back after the readers of quiet CPUs have ended. */
static void an_ended_stream_holds_no_other_up(void **state)
{
	const struct trace_span span = { .tsc = 100, .pid = 1, .tid = 1 };
	const struct ptmod_cpu setup = { 0 };
	const struct buffer *buffer;
	struct feed feed;
	struct order order = { .feed = &feed };

	(void)state;
	feed_init(&feed, 4096, 1);
	feed.prompt = true;
	assert_int_equal(feed_add_lane(&feed, 0), 0);
	assert_int_equal(feed_add_lane(&feed, 1), 0);
	assert_int_equal(feed_idle(&feed, 1), 0);
	assert_int_equal(feed_begin(&feed, 0, &span, &setup), 0);
	assert_int_equal(feed_bytes(&feed, 0, (const uint8_t *)"x", 1), 0);
	feed_end(&feed, 0, 200);
	assert_int_equal(feed_idle(&feed, 0), 0);
	assert_int_equal(order_collect(&order), 1);
	assert_null(order_next(&order, &buffer));

	feed_done(&feed, 1);
	assert_int_equal(order_collect(&order), 1);
	assert_non_null(order_next(&order, &buffer));
	assert_null(order_next(&order, &buffer));
	assert_non_null(feed.lanes.at[0].free);
	order_fini(&order);
	feed_fini(&feed);
}

static int ignore_step(void *arg, const struct ptmod_step *step, struct ptmod_error *err)
{
	(void)arg;
	(void)step;
	(void)err;
	return 0;
}

static void snapshots_are_not_listed(void **state)
{
	const struct ptmod_capture_opts capture = {
		.size = sizeof(capture),
		.flags = PTMOD_CAPTURE_FLIGHT | PTMOD_CAPTURE_NO_OUTPUT,
	};
	const struct ptmod_live_opts opts = { .size = sizeof(opts), .step = ignore_step };
	struct ptmod_live *live;

	(void)state;
	assert_int_equal(ptmod_live_open(&live, &capture, &opts, NULL), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_ended_stream_holds_no_other_up),
		cmocka_unit_test(snapshots_are_not_listed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
