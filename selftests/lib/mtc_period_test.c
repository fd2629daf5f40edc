// SPDX-License-Identifier: GPL-2.0
/* The default MTC period of each mode, for the crystals that CPUs have. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "capture/mtc_period.h"

#define USUAL_PERIODS 0x249

static void by_mode(void **state)
{
	static const struct mtc_use uses[] = {
		{ 0 },
		{ .flight = true },
		{ .filtered = true },
		{ .flight = true, .filtered = true },
		{ .no_branches = true },
		{ .flight = true, .filtered = true, .stack_switches = true },
	};
	static const struct {
		uint32_t crystal_khz;
		uint16_t periods;
		uint8_t wanted[sizeof(uses) / sizeof(*uses)];
	} cpus[] = {
		{ 24000, USUAL_PERIODS, { 3, 3, 6, 9, 9, 3 } },
		{ 25000, USUAL_PERIODS, { 3, 3, 6, 9, 9, 3 } },
		{ 38400, USUAL_PERIODS, { 3, 6, 6, 9, 9, 3 } },
		{ 0, USUAL_PERIODS, { 3, 3, 6, 9, 9, 3 } },
		{ 24000, 0xffff, { 3, 5, 5, 8, 8, 3 } },
		{ 24000, 0x3, { 1, 1, 1, 1, 1, 1 } },
		{ 24000, 0x200, { 9, 9, 9, 9, 9, 9 } },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(cpus) / sizeof(*cpus); i++) {
		struct ptmod_caps caps = { .tsc_khz = cpus[i].crystal_khz * 100,
					   .cpuid_15 = { 2, 200 },
					   .mtc_periods = cpus[i].periods };

		for (size_t use = 0; use < sizeof(uses) / sizeof(*uses); use++)
			assert_int_equal(mtc_default_period(&caps, uses[use]), cpus[i].wanted[use]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(by_mode) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
