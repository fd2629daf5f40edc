// SPDX-License-Identifier: GPL-2.0
/* The stepper beside libipt's instruction flow decoder, one instruction at a time. */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <intel-pt.h>

#include <ptmod/decode.h>
#include <ptmod/stepper.h>

#include "decode/sched/driver.h"
#include "lib/synth.h"

#define NR_SEEDS 16
#define SMALL_SIZE (12 << 10)
#define SIZE_OF_SOME_UNITS (300 << 10)

/* libipt cannot follow these two. */
#define BEYOND_LIBIPT (SYNTH_STRAY_RETURNS | SYNTH_REPLACE_CODE)

struct pair {
	struct synth *synth;
	struct ptmod_trace *trace;
	struct ptmod_stepper *stepper;
	struct pt_insn_decoder *libipt;
	int status; /* libipt's last */
	uint64_t events[PTMOD_EVENT_SWITCH_OUT + 1], libipt_events[ptev_mnt + 1];
	uint64_t values, libipt_values; /* of PTWRITEs */
	size_t other_times;
};

static int read_code(uint8_t *to, size_t size, const struct pt_asid *asid, uint64_t ip, void *arg)
{
	const struct synth *synth = arg;

	for (int i = 0; i <= SYNTH_KERNEL; i++) {
		const struct synth_program *program = &synth->programs[i];
		uint64_t offset = ip - program->base;

		if (offset < SYNTH_CODE_SIZE &&
		    (!program->cr3 || asid->cr3 == program->cr3 || asid->cr3 == pt_asid_no_cr3)) {
			size = min_u64(size, SYNTH_CODE_SIZE - offset);
			memcpy(to, program->code + offset, size);
			return size;
		}
	}
	return -pte_nomap;
}

static void open_pair(struct pair *pair, uint64_t seed, unsigned int features, size_t size)
{
	struct synth *synth = synth_new(seed, features & ~BEYOND_LIBIPT, size);
	struct pt_config config;

	print_message("# seed %" PRIu64 ", features %#x\n", seed, synth->features);
	pt_config_init(&config);
	config.begin = synth->bytes;
	config.end = synth->bytes + synth->size;
	config.mtc_freq = synth->cpu.mtc_freq;
	config.nom_freq = synth->cpu.nom_freq;
	config.cpuid_0x15_eax = synth->cpu.cpuid_15_eax;
	config.cpuid_0x15_ebx = synth->cpu.cpuid_15_ebx;
	*pair = (struct pair){ .synth = synth,
			       .trace = synth_open(synth),
			       .libipt = pt_insn_alloc_decoder(&config) };
	assert_int_equal(pt_image_set_callback(pt_insn_get_image(pair->libipt), read_code, synth),
			 0);
	assert_int_equal(ptmod_stepper_open(&pair->stepper, pair->trace, 0, NULL), 0);
}

static void close_pair(struct pair *pair)
{
	pt_insn_free_decoder(pair->libipt);
	ptmod_stepper_close(pair->stepper);
	ptmod_trace_close(pair->trace);
	synth_free(pair->synth);
}

/* Returns false at the end of the trace. */
static bool take_libipts_events(struct pair *pair)
{
	assert_true(pair->status >= 0);
	while (pair->status & pts_event_pending) {
		struct pt_event event;

		pair->status = pt_insn_event(pair->libipt, &event, sizeof(event));
		assert_true(pair->status >= 0);
		pair->libipt_events[event.type] += !event.status_update;
		if (event.type == ptev_ptwrite)
			pair->libipt_values += event.variant.ptwrite.payload;
	}
	return !(pair->status & pts_eos);
}

static const struct ptmod_position *next_insn(struct pair *pair)
{
	const struct ptmod_position *position;
	int ret;

	while ((ret = ptmod_stepper_next(pair->stepper, &position, NULL)) > 0 && position->event) {
		pair->events[position->event->type]++;
		if (position->event->type == PTMOD_EVENT_PTWRITE)
			pair->values += position->event->value;
	}
	assert_in_range(ret, 0, 1);
	return ret ? position : NULL;
}

/* Next to a PIP or a MODE, libipt 2.1 gives a few instructions the time of a neighbour. */
static size_t other_times_allowed(void)
{
	return pt_library_version().minor ? 8 : 0;
}

/* Returns false when both have ended. */
static bool step_both(struct pair *pair)
{
	static const uint8_t classes[] = {
		[ptic_other] = PTMOD_CLASS_OTHER,	    [ptic_call] = PTMOD_CLASS_CALL,
		[ptic_return] = PTMOD_CLASS_RETURN,	    [ptic_jump] = PTMOD_CLASS_JUMP,
		[ptic_cond_jump] = PTMOD_CLASS_COND,	    [ptic_far_call] = PTMOD_CLASS_FAR_CALL,
		[ptic_far_return] = PTMOD_CLASS_FAR_RETURN, [ptic_ptwrite] = PTMOD_CLASS_PTWRITE,
	};
	const struct ptmod_position *ours = next_insn(pair);
	struct pt_asid asid;
	struct pt_insn insn;
	uint64_t tsc;
	uint32_t cbr;

	assert_int_equal(take_libipts_events(pair), ours != NULL);
	if (!ours)
		return false;
	assert_int_equal(pt_insn_time(pair->libipt, &tsc, NULL, NULL), 0);
	assert_int_equal(pt_insn_core_bus_ratio(pair->libipt, &cbr), 0);
	assert_int_equal(pt_insn_asid(pair->libipt, &asid, sizeof(asid)), 0);
	pair->status = pt_insn_next(pair->libipt, &insn, sizeof(insn));

	assert_int_equal(ours->insn->ip, insn.ip);
	assert_int_equal(ours->insn->length, insn.size);
	assert_memory_equal(ours->insn->code, insn.raw, insn.size);
	assert_int_equal(ours->insn->insn_class, classes[insn.iclass]);
	assert_int_equal(ours->insn->mode, insn.mode == ptem_64bit ? 64 : 32);
	assert_int_equal(ours->context->speculative, insn.speculative);
	assert_int_equal(ours->context->cr3, asid.cr3 == pt_asid_no_cr3 ? 0 : asid.cr3);
	assert_int_equal(ours->cbr, cbr);
	if (ours->tsc != tsc && ++pair->other_times > other_times_allowed())
		fail_msg("at %#" PRIx64 ", before offset %#" PRIx64 ", the time is %#" PRIx64
			 ", not %#" PRIx64,
			 insn.ip, ours->offset, ours->tsc, tsc);
	assert_in_range(ours->offset, ours->sync_offset + 16, pair->synth->size);
	return true;
}

static void instructions_state_and_time_are_libipts(void **state)
{
	uint64_t dice = 1;

	(void)state;
	for (uint64_t seed = 1; seed <= NR_SEEDS; seed++) {
		const uint64_t *ours, *theirs;
		struct pair pair;
		size_t steps = 0;

		open_pair(&pair, seed, synth_random(&dice, SYNTH_ALL_FEATURES + 1), SMALL_SIZE);
		pair.status = pt_insn_sync_forward(pair.libipt);
		while (step_both(&pair))
			steps++;
		assert_int_equal(steps, pair.synth->steps.len);

		ours = pair.events;
		theirs = pair.libipt_events;
		assert_int_equal(ours[PTMOD_EVENT_ENABLED], theirs[ptev_enabled]);
		assert_int_equal(ours[PTMOD_EVENT_DISABLED], theirs[ptev_disabled]);
		assert_int_equal(ours[PTMOD_EVENT_ASYNC_DISABLED], theirs[ptev_async_disabled]);
		assert_int_equal(ours[PTMOD_EVENT_INTERRUPT], theirs[ptev_async_branch]);
		assert_int_equal(ours[PTMOD_EVENT_PAGING], theirs[ptev_paging]);
		assert_int_equal(ours[PTMOD_EVENT_MODE], theirs[ptev_exec_mode]);
		assert_int_equal(ours[PTMOD_EVENT_GAP], theirs[ptev_overflow]);
		assert_int_equal(ours[PTMOD_EVENT_TSX_BEGIN] + ours[PTMOD_EVENT_TSX_COMMIT] +
					 ours[PTMOD_EVENT_TSX_ABORT],
				 theirs[ptev_tsx]);
		assert_int_equal(pair.values, pair.libipt_values);
		close_pair(&pair);
	}
}

static void expect_sync(struct pair *pair, int64_t offset, size_t psb)
{
	uint64_t libipts;

	assert_int_equal(pt_insn_get_sync_offset(pair->libipt, &libipts), 0);
	assert_int_equal(offset, libipts);
	assert_int_equal(offset, pair->synth->psbs.at[psb].offset);
	/* libipt has no time after going backward. */
	pair->status = pt_insn_sync_set(pair->libipt, offset);
	for (int i = 0; i < 20 && step_both(pair); i++)
		;
}

static void sync_finds_the_same_psbs_as_libipt(void **state)
{
	struct ptmod_error error;
	struct pair pair;
	size_t psb;

	(void)state;
	open_pair(&pair, 1, SYNTH_TRACE_KERNEL | SYNTH_COMPRESS_RETURNS, SIZE_OF_SOME_UNITS);
	for (psb = pair.synth->psbs.len; psb--;) {
		assert_true(pt_insn_sync_backward(pair.libipt) >= 0);
		expect_sync(&pair, ptmod_stepper_sync_backward(pair.stepper, NULL), psb);
		/* libipt goes back from where it is, so it would find this PSB again. */
		assert_true(pt_insn_sync_set(pair.libipt, pair.synth->psbs.at[psb].offset) >= 0);
	}
	assert_int_equal(ptmod_stepper_sync_backward(pair.stepper, &error), -ENOENT);

	for (psb = 1; psb < pair.synth->psbs.len; psb++) {
		assert_true(pt_insn_sync_forward(pair.libipt) >= 0);
		expect_sync(&pair, ptmod_stepper_sync_forward(pair.stepper, NULL), psb);
	}
	assert_int_equal(ptmod_stepper_sync_forward(pair.stepper, &error), -ENOENT);

	for (psb = 0; psb < pair.synth->psbs.len; psb += 7) {
		uint64_t offset = pair.synth->psbs.at[psb].offset;

		assert_int_equal(ptmod_stepper_sync_set(pair.stepper, offset + 1, &error), -ENOENT);
		assert_non_null(strstr(error.message, "no PSB at"));
		assert_true(pt_insn_sync_set(pair.libipt, offset) >= 0);
		expect_sync(&pair, ptmod_stepper_sync_set(pair.stepper, offset, NULL), psb);
	}
	close_pair(&pair);
}

static uint64_t weigh_by_time(const struct ptmod_step *step, uint64_t *instructions)
{
	uint64_t sum = step->event ? step->tsc : 0;

	for (size_t i = 0; i < step->nr_blocks; i++) {
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): this is no digest */
		for (int k = 0; k < step->blocks[i]->nr_insns; k++)
			sum += step->tsc * ++*instructions;
	}
	return sum;
}

/* As the stepper does, but with time that never steps back. */
static uint64_t weigh_in_one_unit(struct ptmod_trace *trace)
{
	struct work_unit all = { .trace = trace,
				 .spans = trace->streams.at[0].spans.at,
				 .nr_spans = 1,
				 .to = UINT64_MAX };
	uint64_t sum = 0, instructions = 0;
	struct ptmod_decode_opts opts;
	struct driver driver = { 0 };

	assert_int_equal(decode_opts_import(&opts, NULL, NULL), 0);
	unit_decoder_start(&driver.decoder, &all, &opts);
	driver.decoder.slow.single_step = true;
	while (!unit_decoder_is_done(&driver.decoder)) {
		assert_int_equal(driver_fill(&driver.decoder, &driver.code, &driver.batch, NULL),
				 0);
		for (size_t i = 0; i < driver.batch.steps.len; i++) {
			struct ptmod_step step = flow_batch_step(&driver.batch, i);

			sum += weigh_by_time(&step, &instructions);
		}
	}
	driver_fini(&driver);
	return sum;
}

static void cutting_into_units_changes_no_time(void **state)
{
	static const unsigned int kinds[] = { SYNTH_MTC | SYNTH_CYC | SYNTH_DEFER_TIPS,
					      SYNTH_CYC | SYNTH_COMPRESS_RETURNS,
					      SYNTH_ALL_FEATURES };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		uint64_t sum = 0, instructions = 0;
		const struct ptmod_step *step;
		struct ptmod_flow *flow;
		struct pair pair;

		open_pair(&pair, i, kinds[i], SIZE_OF_SOME_UNITS);
		assert_int_equal(ptmod_flow_open(&flow, pair.trace, NULL, NULL), 0);
		while (ptmod_flow_next(flow, &step, NULL) > 0)
			sum += weigh_by_time(step, &instructions);
		assert_int_equal(instructions, pair.synth->steps.len);
		assert_int_equal(sum, weigh_in_one_unit(pair.trace));
		ptmod_flow_close(flow);
		close_pair(&pair);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(instructions_state_and_time_are_libipts),
		cmocka_unit_test(sync_finds_the_same_psbs_as_libipt),
		cmocka_unit_test(cutting_into_units_changes_no_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
