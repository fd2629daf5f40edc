// SPDX-License-Identifier: GPL-2.0
/*
 * Breaks each rule of the hardware on purpose. The model must act as silicon does, and log it.
 * vm:
 * vm: --profile broadwell --unkind 1
 * vm-full: --profile recent --unkind 1
 */
#include <stdlib.h>

#include "bare/model.h"

#define MSR_ADDR2_A (MSR_ADDR0_A + 4)
#define IDLE (CTL_PLAIN & ~CTL_TRACE_EN)
#define APIC_PAGE 0xfee00000
#define BEYOND_MEMORY BIT(PHYSICAL_BITS - 2)

enum cpus {
	BROADWELL = 1,
	SKYLAKE = 2,
	RECENT = 4,
	NEWER = SKYLAKE | RECENT,
	ALL = BROADWELL | NEWER
};

/* A WRMSR. If it breaks a rule it must raise #GP and change nothing. */
static const struct write {
	const char *name;
	enum cpus cpus;
	bool while_tracing;
	uint32_t msr;
	uint64_t value;
	const char *rule;
} writes[] = {
	{ "a range that the CPU lacks", ALL, false, MSR_ADDR2_A, 0, "no-such-msr" },
	{ "a range without filters", BROADWELL, false, MSR_ADDR0_A, 0, "no-such-msr" },
	{ "OUTPUT_BASE while tracing", ALL, true, MSR_OUTPUT_BASE, 0, "write-while-tracing" },
	{ "MASK_PTRS while tracing", ALL, true, MSR_OUTPUT_MASK, 0, "write-while-tracing" },
	{ "STATUS while tracing", ALL, true, MSR_STATUS, 0, "write-while-tracing" },
	{ "CR3_MATCH while tracing", ALL, true, MSR_CR3_MATCH, 0, "write-while-tracing" },
	{ "a range while tracing", NEWER, true, MSR_ADDR0_A, 0, "write-while-tracing" },
	{ "another CTL while tracing", ALL, true, MSR_CTL, CTL_PLAIN | CTL_TSC_EN,
	  "ctl-changed-while-tracing" },
	{ "the same CTL is legal", ALL, true, MSR_CTL, CTL_PLAIN, "" },
	{ "so is a change that stops", ALL, true, MSR_CTL, CTL_OS, "" },
	{ "a reserved CTL bit", ALL, false, MSR_CTL, BIT(18), "ctl-reserved" },
	{ "FabricEn", ALL, false, MSR_CTL, BIT(6), "ctl-reserved" },
	{ "EventEn", ALL, false, MSR_CTL, BIT(31), "ctl-reserved" },
	{ "MTCEn without MTC", BROADWELL, false, MSR_CTL, CTL_MTC_EN, "ctl-reserved" },
	{ "CYCEn without CYC", BROADWELL, false, MSR_CTL, CTL_CYC_EN, "ctl-reserved" },
	{ "PTWEn without PTWRITE", SKYLAKE, false, MSR_CTL, CTL_PTW_EN, "ctl-reserved" },
	{ "PwrEvtEn without the events", SKYLAKE, false, MSR_CTL, CTL_POWER_EN, "ctl-reserved" },
	{ "preservation without it", SKYLAKE, false, MSR_CTL, CTL_PRESERVE, "ctl-reserved" },
	{ "all three on a recent core", RECENT, false, MSR_CTL,
	  CTL_PTW_EN | CTL_POWER_EN | CTL_PRESERVE, "" },
	{ "ADDR2_CFG with two ranges", NEWER, false, MSR_CTL, BIT(40), "ctl-reserved" },
	{ "MTCFreq outside its bitmap", NEWER, false, MSR_CTL, 1 << 14, "ctl-period" },
	{ "CycThresh outside its bitmap", NEWER, false, MSR_CTL, 14 << 19, "ctl-period" },
	{ "PSBFreq outside its bitmap", NEWER, false, MSR_CTL, 6 << 24, "ctl-period" },
	{ "ADDR0_CFG above 2", NEWER, false, MSR_CTL, 3ULL << 32, "ctl-range" },
	{ "a single range without it", BROADWELL, false, MSR_CTL, CTL_PLAIN & ~CTL_TOPA,
	  "ctl-single-range" },
	{ "no BranchEn, under BDM106", BROADWELL, false, MSR_CTL, CTL_PLAIN & ~CTL_BRANCH_EN,
	  "ctl-no-branches" },
	{ "a reserved STATUS bit", ALL, false, MSR_STATUS, BIT(3), "status-reserved" },
	{ "PacketByteCnt without it", BROADWELL, false, MSR_STATUS, BIT(32), "status-reserved" },
	{ "PendPSB without it", SKYLAKE, false, MSR_STATUS, STATUS_PEND_PSB, "status-reserved" },
	{ "OUTPUT_BASE's low bits", ALL, false, MSR_OUTPUT_BASE, BIT(6), "base-reserved" },
	{ "OUTPUT_BASE too wide", ALL, false, MSR_OUTPUT_BASE, BIT(PHYSICAL_BITS),
	  "base-reserved" },
	{ "CR3_MATCH's low bits", ALL, false, MSR_CR3_MATCH, BIT(4), "cr3-reserved" },
	{ "a range that is not canonical", NEWER, false, MSR_ADDR0_A + 1, BIT(47),
	  "not-canonical" },
};

enum spot {
	FIRST_ENTRY,
	END_ENTRY,
	BASE,
	MASK,
	RANGE_BASE,
	RANGE_MASK
};

/* Bits to set in a correct output of one page. No WRMSR faults; the CPU sets Error instead. */
static const struct damage {
	const char *name;
	enum cpus cpus;
	enum spot spot;
	uint64_t bits;
	const char *rule;
} damages[] = {
	{ "a reserved bit in an entry", ALL, FIRST_ENTRY, BIT(1), "topa-reserved" },
	{ "an entry's address too wide", ALL, FIRST_ENTRY, BIT(PHYSICAL_BITS), "topa-reserved" },
	{ "END in entry 0", ALL, FIRST_ENTRY, TOPA_END, "topa-end-first" },
	{ "END with INT", NEWER, END_ENTRY, TOPA_INT, "topa-end-flags" },
	{ "END with STOP", NEWER, END_ENTRY, TOPA_STOP, "topa-end-flags" },
	{ "one entry, and another table", BROADWELL, END_ENTRY, BEYOND_MEMORY,
	  "topa-single-entry" },
	{ "a region off its alignment", ALL, FIRST_ENTRY, BIT(12) | 1 << 6,
	  "topa-region-alignment" },
	{ "a table off its alignment", ALL, BASE, BIT(7), "topa-table-alignment" },
	{ "an offset past the region", ALL, MASK, PAGE_BYTES << 32, "topa-offset" },
	{ "a hole in a range's mask", NEWER, RANGE_MASK, BIT(13), "range-mask" },
	{ "a range off its alignment", NEWER, RANGE_BASE, BIT(7), "range-alignment" },
	{ "an offset past the range", NEWER, RANGE_MASK, PAGE_BYTES << 32, "range-offset" },
};

static void test_write(void **state)
{
	const struct write *row = *state;
	struct buffer buffer = bare_buffer(1);
	uint64_t before = 0, after = 0;

	bare_aim(&buffer);
	bare_write(MSR_CTL, row->while_tracing ? CTL_PLAIN : IDLE);
	bare_try_read(row->msr, &before);
	assert_int_equal(bare_try_write(row->msr, row->value), !row->rule[0]);
	bare_try_read(row->msr, &after);
	assert_int_equal(after, row->rule[0] ? before : row->value);
	assert_string_equal(model_take_violations(), row->rule);
}

static void test_damage(void **state)
{
	const struct damage *row = *state;
	struct buffer buffer = bare_buffer(1);
	bool is_range = row->spot >= RANGE_BASE;
	uint64_t base = bare_physical(is_range ? (void *)buffer.data : buffer.table);
	uint64_t mask = is_range ? PAGE_BYTES - 1 : 0;
	uint64_t *const spots[] = {
		&buffer.table[0], &buffer.table[1], &base, &mask, &base, &mask
	};

	*spots[row->spot] |= row->bits;
	bare_write(MSR_OUTPUT_BASE, base);
	bare_write(MSR_OUTPUT_MASK, mask);
	bare_write(MSR_CTL, is_range ? CTL_PLAIN & ~CTL_TOPA : CTL_PLAIN);
	model_emit(2 * PAGE_BYTES);
	assert_int_equal(bare_read(MSR_STATUS) & (STATUS_ERROR | STATUS_TRIGGER_EN), STATUS_ERROR);
	bare_write(MSR_CTL, 0);
	assert_string_equal(model_take_violations(), row->rule);
}

static void output_must_be_memory(void **state)
{
	static const uint64_t addresses[] = { APIC_PAGE, BEYOND_MEMORY };
	struct buffer buffer = bare_buffer(1);

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		buffer.table[0] = addresses[i];
		bare_aim(&buffer);
		bare_write(MSR_CTL, CTL_PLAIN & ~CTL_USER);
		bare_write(MSR_CTL, 0);
		assert_string_equal(model_take_violations(), "output-not-memory");
	}
}

static void restart_needs_the_next_entry(void **state)
{
	struct buffer buffer = bare_buffer(1);

	(void)state;
	buffer.table[0] |= TOPA_STOP;
	bare_aim(&buffer);
	bare_write(MSR_CTL, CTL_PLAIN);
	model_emit(2 * PAGE_BYTES);
	bare_write(MSR_CTL, 0);
	bare_write(MSR_STATUS, 0);
	bare_write(MSR_CTL, CTL_PLAIN);
	assert_string_equal(model_take_violations(), "topa-offset");
}

/* KVM probes for registers in this way when it loads. */
static void reading_a_missing_msr_only_faults(void **state)
{
	uint64_t value;

	(void)state;
	for (uint32_t msr = MSR_ADDR2_A; msr < MSR_ADDR0_A + 2 * MAX_RANGES; msr++)
		assert_false(bare_try_read(msr, &value));
}

static void add(struct CMUnitTest *test, const char *name, CMUnitTestFunction function,
		const void *row)
{
	*test = (struct CMUnitTest){ name, function, model_setup, model_teardown, (void *)row };
}

int main(void)
{
	struct CMUnitTest tests[3 + ARRAY_SIZE(writes) + ARRAY_SIZE(damages)] = {
		model_test(output_must_be_memory),
		model_test(restart_needs_the_next_entry),
		model_test(reading_a_missing_msr_only_faults),
	};
	enum cpus cpu = model_is("broadwell") ? BROADWELL : model_is("recent") ? RECENT : SKYLAKE;
	size_t count = 3;

	model_begin();
	for (size_t i = 0; i < ARRAY_SIZE(writes); i++) {
		if (writes[i].cpus & cpu)
			add(&tests[count++], writes[i].name, test_write, &writes[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(damages); i++) {
		if (damages[i].cpus & cpu)
			add(&tests[count++], damages[i].name, test_damage, &damages[i]);
	}
	return _cmocka_run_group_tests("rules", tests, count, NULL, NULL);
}
