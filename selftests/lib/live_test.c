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
	struct buffer_queue queue;
	struct order order = { .queue = &queue };

	(void)state;
	buffer_queue_init(&queue, 4096, 1, NULL, NULL);
	queue.prompt = true;
	assert_int_equal(buffer_queue_add_producer(&queue, 0), 0);
	assert_int_equal(buffer_queue_add_producer(&queue, 1), 0);
	assert_int_equal(buffer_queue_idle(&queue, 1), 0);
	assert_int_equal(buffer_queue_begin(&queue, 0, &span, &setup), 0);
	assert_int_equal(buffer_queue_bytes(&queue, 0, (const uint8_t *)"x", 1), 0);
	buffer_queue_end(&queue, 0, 200);
	assert_int_equal(buffer_queue_idle(&queue, 0), 0);
	assert_int_equal(order_collect(&order), 1);
	assert_null(order_next(&order, &buffer));

	buffer_queue_done(&queue, 1);
	assert_int_equal(order_collect(&order), 1);
	assert_non_null(order_next(&order, &buffer));
	assert_null(order_next(&order, &buffer));
	assert_non_null(queue.producers.at[0].free);
	order_fini(&order);
	buffer_queue_fini(&queue);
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
