// SPDX-License-Identifier: GPL-2.0
/* Sideband that a CPU without an event may have missed is a loss. A socket pair gives the uevents. */
#include <setjmp.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

#include "capture/host.h"
#include "capture/process_filter.h"

static struct process_filter filter;
static struct sideband loss, restart;
static uint64_t before[2], after[2]; /* the TSCs around the last two checks */
static int uevents[2];

static int take(void *state, const struct sideband *record, struct ptmod_error *err)
{
	(void)state;
	(void)err;
	if (record->type == SIDEBAND_LOST)
		loss = *record;
	if (record->type == SIDEBAND_EXEC)
		restart = *record;
	return 0;
}

static void check(bool suspended)
{
	loss = restart = (struct sideband){ 0 };
	assert_int_equal(process_filter_check_cpus(&filter, suspended, NULL), 0);
}

/* With no CPUs it opens no perf event. */
static int begin(void **state)
{
	static const struct consumer_ops ops = { .sideband = take };
	static const struct consumers consumers = { { { &ops, NULL } }, 1 };

	(void)state;
	process_filter_init(&filter, &consumers);
	assert_int_equal(process_filter_open(&filter, 0, 1000000, false, NULL), 0);
	assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, uevents), 0);
	close_fd(&filter.hotplug_fd);
	filter.hotplug_fd = uevents[0];
	assert_int_equal(process_filter_follow(&filter, getpid(), NULL), 0);
	assert_int_equal(process_filter_begin(&filter, true, NULL), 0);
	for (int i = 2; i--;) {
		before[i] = host_tsc();
		check(false);
		after[i] = host_tsc();
		assert_int_equal(loss.type, 0);
	}
	return 0;
}

static int end(void **state)
{
	(void)state;
	process_filter_close(&filter);
	return close(uevents[1]);
}

static void expect_loss_since(int nr_check)
{
	assert_in_range(loss.lost.since, before[nr_check], after[nr_check]);
	assert_in_range(loss.lost.until, after[0], restart.tsc);
	assert_int_equal(restart.pid, getpid());
	check(false);
	assert_int_equal(loss.type, 0);
}

static void announce(const char *text)
{
	assert_int_equal(write(uevents[1], text, strlen(text)), strlen(text));
	check(false);
}

static void a_cpu_comes_online(void **state)
{
	(void)state;
	announce("online@/devices/system/cpu/cpu1");
	expect_loss_since(0);
	announce("online@/devices/system/memory/memory1");
	assert_int_equal(loss.type, 0);
}

static void a_cpu_that_went_offline_may_be_back(void **state)
{
	(void)state;
	announce("offline@/devices/system/cpu/cpu1");
	expect_loss_since(0);
}

static void a_cpu_runs_ahead_of_its_uevent(void **state)
{
	(void)state;
	filter.online_hash++;
	check(false);
	expect_loss_since(0);
}

static void a_suspend_is_counted_late(void **state)
{
	(void)state;
	check(true);
	expect_loss_since(1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_cpu_comes_online, begin, end),
		cmocka_unit_test_setup_teardown(a_cpu_that_went_offline_may_be_back, begin, end),
		cmocka_unit_test_setup_teardown(a_cpu_runs_ahead_of_its_uevent, begin, end),
		cmocka_unit_test_setup_teardown(a_suspend_is_counted_late, begin, end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
