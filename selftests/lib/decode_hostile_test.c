// SPDX-License-Identifier: GPL-2.0
/* Code and packets that no CPU would leave behind. Each gives a gap, and the decoder ends. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <ptmod/decode.h>

#include "util/vec.h"

#define BASE 0x1000

#define PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define START              \
	PSB "\x99\x01"     \
	    "\x3d\x00\x10" \
	    "\x02\x23" /* 64-bit code at BASE */
#define TAKEN "\x06"
#define TIP_TO_BASE "\x2d\x00\x10"
#define PADDING "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
#define BYTES(string) string, sizeof(string) - 1

struct hostile {
	const char *name;
	const char *code;
	size_t code_size;
	const char *trace;
	size_t trace_size;
	enum ptmod_gap_cause cause;
};

static const struct hostile cases[] = {
	{ "a jump to itself", BYTES("\xeb\xfe"), BYTES(START TAKEN PADDING), PTMOD_GAP_MISMATCH },
	{ "a loop of two jumps", BYTES("\xeb\x01\x90\x90\xeb\xfa"),
	  BYTES(START TIP_TO_BASE PADDING), PTMOD_GAP_MISMATCH },
	{ "a call of itself", BYTES("\xe8\xfb\xff\xff\xff"), BYTES(START TAKEN PADDING),
	  PTMOD_GAP_MISMATCH },
	{ "a loop that misses its interrupt", BYTES("\x90\xeb\xfd"),
	  BYTES(START "\x3d\x00\x20" TIP_TO_BASE PADDING), PTMOD_GAP_MISMATCH },
	{ "a return with no call", BYTES("\xc3"), BYTES(START TAKEN PADDING), PTMOD_GAP_MISMATCH },
	{ "a TIP for a conditional branch", BYTES("\x74\xfe"), BYTES(START TIP_TO_BASE PADDING),
	  PTMOD_GAP_MISMATCH },
	{ "code that ends inside an instruction", BYTES("\x90\xe8\x00"), BYTES(START TAKEN PADDING),
	  PTMOD_GAP_NO_CODE },
	{ "a jump out of the code", BYTES("\xeb\x7f"), BYTES(START TAKEN PADDING),
	  PTMOD_GAP_NO_CODE },
	{ "an unknown packet", BYTES("\x74\xfe"), BYTES(START TAKEN "\x02\x00" PADDING),
	  PTMOD_GAP_BAD_PACKET },
	{ "a branch while tracing is off", BYTES("\x74\xfe"), BYTES(PSB "\x02\x23" TAKEN PADDING),
	  PTMOD_GAP_BAD_PACKET },
};

static void expect_gap(const struct hostile *hostile, enum ptmod_engine engine)
{
	struct ptmod_decode_opts opts = { .size = sizeof(opts), .engine = engine };
	struct ptmod_code_opts code = { .size = sizeof(code),
					.bytes = hostile->code,
					.nr_bytes = hostile->code_size,
					.address = BASE };
	const struct ptmod_totals *totals;
	struct ptmod_counter *counter;
	const struct ptmod_step *step;
	struct ptmod_trace *trace;
	struct ptmod_flow *flow;

	print_message("# %s\n", hostile->name);
	assert_int_equal(
		ptmod_trace_open_raw(&trace, hostile->trace, hostile->trace_size, NULL, NULL), 0);
	assert_int_equal(ptmod_trace_add_code(trace, &code, NULL), 0);
	assert_int_equal(ptmod_flow_open(&flow, trace, &opts, NULL), 0);
	while (ptmod_flow_next(flow, &step, NULL) > 0)
		;
	totals = ptmod_flow_totals(flow);
	assert_int_equal(totals->gaps, 1);
	assert_int_equal(totals->by_cause[hostile->cause].count, 1);
	assert_in_range(totals->instructions, 0, 16);
	/* The one segment has a gap, so libipt must give it up and not claim it. */
	assert_int_equal(totals->libipt_bytes, 0);

	assert_int_equal(ptmod_counter_open(&counter, trace, &opts, NULL), 0);
	assert_int_equal(ptmod_counter_run(counter, NULL), 0);
	assert_int_equal(ptmod_counter_totals(counter)->instructions, totals->instructions);
	assert_int_equal(ptmod_counter_totals(counter)->gaps, 1);
	ptmod_counter_close(counter);
	ptmod_flow_close(flow);
	ptmod_trace_close(trace);
}

static void each_case_gives_one_gap(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		expect_gap(&cases[i], PTMOD_ENGINE_FAST);
		expect_gap(&cases[i], PTMOD_ENGINE_LIBIPT);
	}
}

static void wrong_options_are_refused(void **state)
{
	struct ptmod_decode_opts opts = { .size = sizeof(opts), .engine = 9 };
	struct ptmod_counter *counter;
	struct ptmod_trace *trace;
	struct ptmod_error error;
	struct ptmod_flow *flow;

	(void)state;
	assert_int_equal(ptmod_trace_open_raw(&trace, BYTES(START), NULL, NULL), 0);
	assert_int_equal(ptmod_flow_open(&flow, trace, &opts, &error), -EINVAL);
	assert_non_null(strstr(error.message, "no engine 9"));
	opts = (struct ptmod_decode_opts){ .size = sizeof(opts), .side = 9 };
	assert_int_equal(ptmod_counter_open(&counter, trace, &opts, &error), -EINVAL);
	assert_non_null(strstr(error.message, "no side 9"));
	assert_true(!flow && !counter);
	ptmod_trace_close(trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_case_gives_one_gap),
		cmocka_unit_test(wrong_options_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
