// SPDX-License-Identifier: GPL-2.0
/*
 * Where the trace goes and when its PMI comes: on a kind CPU, and under each switch.
 * vm: --profile recent --unkind 1
 * vm: --profile broadwell --unkind 1
 */
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bare/model.h"

/* The test's own look at the counters is traced too, and so blurs each measurement. */
#define BLUR 200

static struct buffer start(size_t pages, uint64_t first_flags, uint64_t ctl)
{
	struct buffer buffer = bare_buffer(pages);

	bare_write(MSR_CTL, 0);
	buffer.table[0] |= first_flags;
	bare_aim(&buffer);
	bare_write(MSR_CTL, ctl);
	return buffer;
}

static size_t stop(void)
{
	bare_write(MSR_CTL, 0);
	return bare_written();
}

static bool begins_with_psb(const uint8_t *data)
{
	return !memcmp(data, "\x02\x82\x02\x82", 4);
}

static void stop_leaves_the_offset_at_the_end(void **state)
{
	(void)state;
	start(1, TOPA_STOP, CTL_PLAIN);
	model_emit(2 * PAGE_BYTES);
	assert_int_equal(bare_read(MSR_CTL), CTL_PLAIN);
	assert_int_equal(bare_read(MSR_STATUS) & (STATUS_STOPPED | STATUS_TRIGGER_EN),
			 STATUS_STOPPED);
	assert_int_equal(stop(), PAGE_BYTES);

	model_set("stop-offset=1");
	start(1, TOPA_STOP, CTL_PLAIN);
	model_emit(2 * PAGE_BYTES);
	assert_int_equal(stop(), PAGE_BYTES - 1);
}

static void nothing_is_traced_over_a_stale_stop(void **state)
{
	struct buffer buffer = bare_buffer(1);

	(void)state;
	bare_aim(&buffer);
	bare_write(MSR_STATUS, STATUS_STOPPED);
	bare_write(MSR_CTL, CTL_PLAIN);
	model_emit(100);
	assert_int_equal(stop(), 0);
	assert_int_equal(buffer.data[0], 0);
}

static void the_position_is_stale_while_tracing(void **state)
{
	struct buffer buffer = start(1, TOPA_STOP, CTL_PLAIN);

	(void)state;
	model_emit(1000);
	assert_true(begins_with_psb(buffer.data));
	assert_int_equal(bare_written(), 0);
	assert_in_range(stop(), 1000, PAGE_BYTES);
}

static void held_output_comes_with_the_stop(void **state)
{
	struct buffer buffer;

	(void)state;
	model_set("hold=1000000000");
	buffer = start(1, TOPA_STOP, CTL_PLAIN);
	model_emit(2 * PAGE_BYTES);
	assert_false(begins_with_psb(buffer.data));
	assert_false(bare_read(MSR_STATUS) & STATUS_STOPPED);
	stop();
	assert_true(begins_with_psb(buffer.data));
	assert_true(bare_read(MSR_STATUS) & STATUS_STOPPED);
}

static void an_error_can_come_late(void **state)
{
	(void)state;
	model_set("late-error");
	start(1, BIT(1), CTL_PLAIN & ~CTL_USER);
	assert_false(bare_read(MSR_STATUS) & STATUS_ERROR);
	stop();
	assert_true(bare_read(MSR_STATUS) & STATUS_ERROR);
	assert_string_equal(model_take_violations(), "topa-reserved");
}

static bool sees_a_late_edit(void)
{
	struct buffer buffer = start(4, 0, CTL_PLAIN);

	buffer.table[1] |= TOPA_STOP;
	model_emit(2 * PAGE_BYTES);
	stop();
	return bare_read(MSR_STATUS) & STATUS_STOPPED;
}

static void entries_can_be_cached(void **state)
{
	(void)state;
	assert_true(sees_a_late_edit());
	model_set("topa-cache");
	assert_false(sees_a_late_edit());
}

static void a_single_range_wraps_silently(void **state)
{
	struct buffer buffer = bare_buffer(1);
	uint64_t before = model_counter("trace_bytes");

	(void)state;
	bare_write(MSR_OUTPUT_BASE, bare_physical(buffer.data));
	bare_write(MSR_OUTPUT_MASK, 0xff);
	bare_write(MSR_CTL, CTL_PLAIN & ~CTL_TOPA);
	model_emit(1000);
	bare_write(MSR_CTL, 0);
	assert_int_equal(bare_read(MSR_OUTPUT_MASK),
			 (model_counter("trace_bytes") - before) % 256 << 32 | 0xff);
	assert_false(bare_read(MSR_STATUS) & (STATUS_STOPPED | STATUS_ERROR));
	assert_null(memchr(buffer.data + 256, 0xfe, PAGE_BYTES - 256));
}

static void a_restart_has_no_psb(void **state)
{
	struct buffer buffer = start(1, 0, CTL_PLAIN);
	size_t first = stop();

	(void)state;
	bare_write(MSR_CTL, CTL_PLAIN);
	assert_true(stop() > first);
	assert_false(begins_with_psb(buffer.data + first));
}

/* The bytes written when the PMI of the first page comes. */
static uint64_t bytes_until_pmi(size_t pages)
{
	uint64_t pmis = model_counter("pmis"), first = model_counter("trace_bytes"), written = 0;

	start(pages, TOPA_INT, CTL_PLAIN);
	while (model_counter("pmis") == pmis && written < 2 * pages * PAGE_BYTES)
		written = model_counter("trace_bytes") - first;
	stop();
	return written;
}

static void the_pmi_skids(void **state)
{
	uint64_t latest = 0;

	(void)state;
	assert_in_range(bytes_until_pmi(4), PAGE_BYTES - BLUR, PAGE_BYTES + BLUR);
	model_set("skid=4000");
	for (int i = 0; i < 8; i++) {
		uint64_t written = bytes_until_pmi(4);

		latest = written > latest ? written : latest;
	}
	assert_in_range(latest, PAGE_BYTES + BLUR, PAGE_BYTES + 4000 + BLUR);
}

static void one_entry_interrupts_early(void **state)
{
	(void)state;
	assert_in_range(bytes_until_pmi(1), PAGE_BYTES - 512 - BLUR, PAGE_BYTES - BLUR);
}

/* The PMIs that one full page brings, up to the return of the call that stops the trace. */
static uint64_t pmis_for_one_page(const char *switch_list, uint64_t ctl)
{
	uint64_t before = model_counter("pmis");

	model_set(switch_list);
	start(8, TOPA_INT, ctl);
	model_emit(4 * PAGE_BYTES);
	stop();
	return model_counter("pmis") - before;
}

static void a_pmi_can_be_doubled_or_lost(void **state)
{
	(void)state;
	assert_int_equal(pmis_for_one_page("kind", CTL_PLAIN), 1);
	assert_int_equal(pmis_for_one_page("double-pmi=1", CTL_PLAIN), 2);
	assert_int_equal(pmis_for_one_page("kind,lost-pmi=1", CTL_PLAIN), 0);
	assert_true(bare_read(MSR_GLOBAL_STATUS) & GLOBAL_STATUS_TOPA);
	bare_write(MSR_GLOBAL_STATUS_RESET, GLOBAL_STATUS_TOPA);
	assert_false(bare_read(MSR_GLOBAL_STATUS) & GLOBAL_STATUS_TOPA);
}

static void a_pmi_can_come_after_the_stop(void **state)
{
	uint64_t before;

	(void)state;
	assert_int_equal(pmis_for_one_page("skid=500000", CTL_PLAIN), 1);
	before = model_counter("pmis");
	assert_int_equal(pmis_for_one_page("kind,skid=500000,late-pmi=1", CTL_PLAIN), 0);
	while (model_counter("pmis") == before)
		usleep(1000);
}

static void a_preserved_pmi_comes_with_each_enable(void **state)
{
	uint64_t before;

	(void)state;
	assert_int_equal(pmis_for_one_page("lost-pmi=1", CTL_PLAIN | CTL_PRESERVE), 1);
	assert_true(bare_read(MSR_STATUS) & STATUS_PEND_PMI);
	before = model_counter("pmis");
	bare_write(MSR_CTL, CTL_PLAIN | CTL_PRESERVE);
	stop();
	assert_int_equal(model_counter("pmis"), before + 1);
}

static void vmxon_ends_tracing(void **state)
{
	(void)state;
	assert_false(bare_read(MSR_VMX_MISC) & BIT(14));
	start(1, 0, CTL_PLAIN);
	model_set("vmxon");
	assert_false(bare_read(MSR_CTL) & CTL_TRACE_EN);
	assert_false(bare_try_write(MSR_CTL, CTL_PLAIN));
	assert_string_equal(model_take_violations(), "ctl-in-vmx");
	assert_false(bare_try_write(MSR_CTL, 0));
	assert_string_equal(model_take_violations(), "ctl-in-vmx");
	model_set("vmxon=0");
}

/* While a counter exists, perf's handler acknowledges every PMI and unmasks the next. */
static int take_pmis(void **state)
{
	struct perf_event_attr counter = { .size = sizeof(counter), .exclude_kernel = 1 };

	(void)state;
	return syscall(SYS_perf_event_open, &counter, -1, BARE_CPU, -1, 0) < 0;
}

int main(void)
{
	static const struct CMUnitTest recent[] = {
		model_test(stop_leaves_the_offset_at_the_end),
		model_test(nothing_is_traced_over_a_stale_stop),
		model_test(the_position_is_stale_while_tracing),
		model_test(held_output_comes_with_the_stop),
		model_test(an_error_can_come_late),
		model_test(entries_can_be_cached),
		model_test(a_single_range_wraps_silently),
		model_test(a_restart_has_no_psb),
		model_test(the_pmi_skids),
		model_test(a_pmi_can_be_doubled_or_lost),
		model_test(a_pmi_can_come_after_the_stop),
		model_test(a_preserved_pmi_comes_with_each_enable),
	};
	static const struct CMUnitTest broadwell[] = {
		model_test(stop_leaves_the_offset_at_the_end),
		model_test(one_entry_interrupts_early),
		model_test(vmxon_ends_tracing),
	};

	model_begin();
	if (model_is("broadwell"))
		return cmocka_run_group_tests(broadwell, take_pmis, NULL);
	return cmocka_run_group_tests(recent, take_pmis, NULL);
}
