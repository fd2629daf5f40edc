// SPDX-License-Identifier: GPL-2.0
/* Suspend to RAM, which loses every MSR. */
#include "support/harness.h"

#define WAKE_ALARM "/sys/class/rtc/rtc0/wakealarm"
#define COUNT 3000
#define SLEEP_TRIES 5

static bool can_suspend(void)
{
	return may_disrupt() && !access(WAKE_ALARM, W_OK) &&
	       !write_text("/sys/power/mem_sleep", "deep");
}

/* An alarm that goes off on the way down calls the suspend off. */
static void suspend(void)
{
	for (int try = 0; try < SLEEP_TRIES; try++) {
		char alarm[16];

		snprintf(alarm, sizeof(alarm), "+%d", 3 << try);
		must(!write_text(WAKE_ALARM, "0") && !write_text(WAKE_ALARM, alarm));
		if (!write_text("/sys/power/state", "mem"))
			return;
	}
	must(!"the machine suspends");
}

static void count_on_two_cpus(uint32_t first)
{
	for (int i = 0; i < 2; i++) {
		pin_to(nth_cpu(i));
		count_up(first + i * COUNT, COUNT);
	}
}

TEST(trace_goes_on_after_a_suspend)
{
	struct ptmod_ip_range range = { place_in_program(digit_stubs), PAGE, PTMOD_RANGE_FILTER,
					0 };
	struct ptmod_config config = config_for(0);
	struct session *session;
	struct tally found;

	NEED(can_suspend(), "may not suspend");
	config.watermark = 16 * KIB;
	session = session_open(config);
	ASSERT_TRUE(!common_caps().nr_ranges || !session_set_range(session, range));
	session_do(session, PTMOD_IOC_START);
	count_on_two_cpus(0);
	suspend();
	session_drain(session);
	count_on_two_cpus(2 * COUNT);
	EXPECT_EQ(POLLIN, poll_one(session->rings[0].fd, 0));
	session_stop(session);

	found = tally(session, getpid());
	EXPECT_GE(count_records(session, PTMOD_RECORD_GAP, PTMOD_CAUSE_SUSPEND), 1);
	EXPECT_EQ(count_records(session, PTMOD_RECORD_GAP, PTMOD_CAUSE_SUSPEND),
		  unexpected_gaps(session));
	EXPECT_EQ(0, found.wrong);
	EXPECT_TRUE(about(&found, found.numbers, 4 * COUNT));
	EXPECT_EQ(4 * COUNT - 1, found.last);
	if (common_caps().nr_ranges)
		EXPECT_EQ(0, found.other_entries);
	session_close(session);
	EXPECT_TRUE(all_is_free());
}

TEST_HARNESS_MAIN
