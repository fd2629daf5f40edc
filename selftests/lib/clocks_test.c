// SPDX-License-Identifier: GPL-2.0
/* The reading that ties a jitdump file's clock to the TSC is not one that was interrupted. */
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

#include "recording/ptm/sideband_writer.h"

#define STALL_US 100000

static uint64_t nr_readings, stalled;

uint64_t __wrap_monotonic_ns(void);

/* Its time is the number of the reading. */
uint64_t __wrap_monotonic_ns(void)
{
	if (++nr_readings == stalled)
		usleep(STALL_US);
	return nr_readings;
}

static void an_interrupted_reading_is_dropped(void **state)
{
	(void)state;
	if (!tsc_now())
		skip();
	do {
		nr_readings = 0;
		stalled++;
		assert_int_not_equal(read_both_clocks().count, stalled);
	} while (stalled < nr_readings);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_interrupted_reading_is_dropped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
