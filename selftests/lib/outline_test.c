// SPDX-License-Identifier: GPL-2.0
/* Stacks from the workers' outlines equal those from every block, on random programs and the corpus. */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include <ptmod/profile.h>

#include "lib/answers.h"
#include "lib/corpus.h"
#include "lib/synth.h"

#define SMALL_SIZE (12 << 10)
/* Enough work units for a worker's lanes. */
#define LARGE_SIZE (700 << 10)
#define SMALL_CACHE (256 << 10)

/*
 * Random programs have no symbols, so the linker puts these in their place. Each function is cut
 * in parts at random, which makes tail calls, cold parts, stubs and code without a name.
 */
#define PARTS 3

static struct part {
	struct ptmod_function function;
	char name[16];
	bool has_symbol;
} parts[SYNTH_USER_PROGRAMS + 1][SYNTH_FUNCTIONS * PARTS];

static const struct synth *named;

const struct ptmod_function *__wrap_ptmod_function_at(struct ptmod_trace *trace, uint32_t number,
						      uint64_t ip);
const struct ptmod_function *__wrap_ptmod_object_function(const struct ptmod_object *object,
							  size_t index);

const struct ptmod_function *__wrap_ptmod_function_at(struct ptmod_trace *trace, uint32_t number,
						      uint64_t ip)
{
	const struct ptmod_mapping *mapping = named ? ptmod_mapping_get(trace, number) : NULL;
	struct part *part;

	if (!mapping)
		return NULL;
	part = &parts[mapping->object->index][(ip - mapping->first) / SYNTH_FUNCTION_SIZE * PARTS];
	while (ip - mapping->bias >= part->function.address + part->function.size)
		part++;
	return part->has_symbol ? &part->function : NULL;
}

const struct ptmod_function *__wrap_ptmod_object_function(const struct ptmod_object *object,
							  size_t index)
{
	return named && !index ? &parts[object->index][0].function : NULL;
}

/* The target of one of the jumps from @start on, or @end. */
static unsigned int choose_cut(const struct synth_program *program, unsigned int start,
			       unsigned int end, uint64_t *seed)
{
	for (unsigned int at = start; at < end; at++) {
		const struct synth_insn *insn = &program->insns[at];

		if ((insn->op == SYNTH_JUMP || insn->op == SYNTH_COND) && insn->target > at &&
		    !synth_random(seed, insn->op == SYNTH_JUMP ? 2 : 16))
			return insn->target;
	}
	return end;
}

static void name_program(const struct synth_program *program, const struct ptmod_mapping *mapping,
			 uint64_t *seed)
{
	static const uint32_t flags[32] = { PTMOD_FUNCTION_COLD, PTMOD_FUNCTION_PLT };

	for (unsigned int i = 0, start = 0; i < SYNTH_FUNCTIONS * PARTS; i++) {
		struct part *part = &parts[mapping->object->index][i];
		unsigned int end = (i / PARTS + 1) * SYNTH_FUNCTION_SIZE;

		if (i % PARTS < PARTS - 1)
			end = choose_cut(program, start, end, seed);
		snprintf(part->name, sizeof(part->name), "f%u", i);
		part->has_symbol = synth_random(seed, 32);
		part->function = (struct ptmod_function){
			.object = mapping->object,
			.name = part->name,
			.symbol = part->name,
			.address = mapping->first - mapping->bias + start,
			.size = end - start,
			.flags = flags[synth_random(seed, ARRAY_SIZE(flags))],
		};
		start = end;
	}
}

static void compare(struct ptmod_trace *trace, const struct ptmod_decode_opts *opts,
		    uint64_t min_ns, unsigned int questions, uint64_t seed)
{
	char *function = busy_function(trace, 5);
	struct asking quick = {
		.trace = trace, .decode = *opts, .function = function ?: "none", .min_ns = min_ns
	};
	struct asking detailed = quick;

	detailed.block_by_block = true;
	detailed.decode.jobs = 1;
	detailed.decode.cache_bytes = 0;
	for (enum question i = 0; i < NR_QUESTIONS; i++) {
		if ((questions >> i & 1) && answer(&quick, i) != answer(&detailed, i))
			fail_msg("seed %" PRIu64 ": %s differ", seed, question_names[i]);
	}
	free(function);
}

/* Of the rows that have a symbol. */
static uint64_t hash_of_self_counts(struct ptmod_profile *profile)
{
	const struct ptmod_profile_row *row;
	uint64_t hash = 0;

	for (size_t i = 0; (row = ptmod_profile_row(profile, i)); i++) {
		if (row->function && row->function[0] == 'f')
			hash += row->self *
				((uintptr_t)row->function * 0x9e3779b97f4a7c15ull >> 20);
	}
	ptmod_profile_free(profile);
	return hash;
}

static void compare_with_counts(struct ptmod_trace *trace)
{
	struct ptmod_profile *counted, *followed;
	const struct ptmod_count *counts;
	struct ptmod_counter *counter;
	struct ptmod_calls *calls;
	size_t nr_counts;

	assert_int_equal(ptmod_counter_open(&counter, trace, NULL, NULL), 0);
	assert_int_equal(ptmod_counter_run(counter, NULL), 0);
	assert_int_equal(ptmod_counter_counts(counter, &counts, &nr_counts, NULL), 0);
	assert_int_equal(ptmod_profile_from_counts(&counted, trace, counts, nr_counts, NULL, NULL),
			 0);
	assert_int_equal(ptmod_calls_open(&calls, trace, NULL, NULL), 0);
	assert_int_equal(ptmod_profile_from_calls(&followed, calls, NULL, NULL), 0);
	assert_int_equal(hash_of_self_counts(followed), hash_of_self_counts(counted));
	ptmod_calls_close(calls);
	ptmod_counter_close(counter);
}

static void check_random(uint64_t seed, unsigned int features, size_t size, unsigned int questions)
{
	struct synth *synth = synth_new(seed, features, size);
	struct ptmod_trace *trace = synth_open(synth);
	struct ptmod_decode_opts opts = { .size = sizeof(opts),
					  .jobs = 1 + seed % 3,
					  .cache_bytes = seed % 5 ? 0 : SMALL_CACHE };
	const struct ptmod_mapping *mapping;
	uint64_t state = seed;

	named = seed % 4 && !(features & SYNTH_REPLACE_CODE) ? synth : NULL;
	for (uint32_t i = 0; named && (mapping = ptmod_mapping_get(trace, i + 1)); i++)
		name_program(&synth->programs[i], mapping, &state);
	compare(trace, &opts, 1 + synth_random(&state, 2000), questions, seed);
	if (named)
		compare_with_counts(trace);
	ptmod_trace_close(trace);
	synth_free(synth);
	named = NULL;
}

static void random_programs_give_the_same_answers(void **state)
{
	uint64_t dice = 13;

	(void)state;
	for (uint64_t seed = 1; seed <= 24; seed++)
		check_random(seed, synth_random(&dice, SYNTH_ALL_FEATURES + 1), SMALL_SIZE, ~0u);
}

static void so_do_long_ones_in_lanes(void **state)
{
	unsigned int questions = 1 << ASK_PROFILE | 1 << ASK_LATENCY;

	(void)state;
	check_random(4, SYNTH_COMPRESS_RETURNS, LARGE_SIZE, questions);
	check_random(8, SYNTH_COMPRESS_RETURNS | SYNTH_DEFER_TIPS | SYNTH_INTERRUPTS, LARGE_SIZE,
		     1 << ASK_PROFILE);
}

static void so_does_the_corpus(void **state)
{
	static const char *const names[] = { "sort", "python", "cc1" };
	struct ptmod_decode_opts opts = { .size = sizeof(opts), .jobs = 2 };
	char folder[PATH_MAX / 2];

	(void)state;
	if (!corpus_root())
		skip();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct corpus_case *found;
		struct ptmod_trace *trace;

		snprintf(folder, sizeof(folder), "%s/model/%s", corpus_root(), names[i]);
		found = corpus_load(folder);
		trace = corpus_open(found, true);
		compare(trace, &opts, 1000000, i ? 1 << ASK_PROFILE : ~0u, i);
		ptmod_trace_close(trace);
		free(found);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_programs_give_the_same_answers),
		cmocka_unit_test(so_do_long_ones_in_lanes),
		cmocka_unit_test(so_does_the_corpus),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
