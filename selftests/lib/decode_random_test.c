// SPDX-License-Identifier: GPL-2.0
/* Random traces: each way of decoding gives the truth, and all agree where that is not known. */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include <ptmod/decode.h>

#include "decode/sched/count_worker.h"
#include "lib/synth.h"

#define SMALL_SIZE (12 << 10)

/* Enough work units for a worker's lanes, and for a second worker. */
#define LARGE_SIZE (1700 << 10)

/* Ceilings at which a cache is emptied a few times over a trace of each size. */
#define SMALL_CACHE (256 << 10)
#define LARGE_CACHE (3 << 20)

/* What a flow gave. Blocks are split differently by the engines, so this goes by instruction. */
struct digest {
	uint64_t instructions, gaps, events;
	uint64_t flow; /* a hash of all of it, in order */
	uint64_t counts; /* a sum that the order does not change */
	uint64_t libipt_bytes, flushes;
};

/* Instructions [@first, @end) of a flow must be those of the truth from @step on. */
struct truth {
	const struct synth *synth;
	uint64_t first, end;
	size_t step;
};

static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ull;
	return hash ^ hash >> 29;
}

static uint64_t weigh(uint64_t ip, uint32_t mapping, uint64_t count, uint64_t taken)
{
	return mix(mapping, ip) * count + mix(~mapping, ip) * taken;
}

static void hold_against(const struct truth *truth, uint64_t index, uint64_t ip,
			 const uint8_t *code, unsigned int flags)
{
	const struct synth *synth = truth->synth;
	struct synth_step step;

	if (index < truth->first || index >= truth->end)
		return;
	assert_true(index - truth->first + truth->step < synth->steps.len);
	step = synth->steps.at[index - truth->first + truth->step];
	if (ip != synth_ip(synth, step) || flags != step.flags ||
	    *code != synth->programs[step.program].code[step.offset])
		fail_msg("instruction %" PRIu64 " is %#" PRIx64 " with flags %u, not %#" PRIx64
			 " with %u",
			 index, ip, flags, synth_ip(synth, step), step.flags);
}

static void digest_block(struct digest *digest, const struct ptmod_step *step,
			 const struct ptmod_block *block, const struct truth *truth)
{
	uint64_t state = mix(step->tsc, step->context->cr3) + block->mode;
	unsigned int offset = 0;

	for (int i = 0; i < block->nr_insns; offset += block->lengths[i++]) {
		bool taken = i + 1 == block->nr_insns && (block->flags & PTMOD_BLOCK_TAKEN);
		unsigned int flags = taken * SYNTH_STEP_TAKEN |
				     step->context->speculative * SYNTH_STEP_SPECULATIVE;

		if (truth)
			hold_against(truth, digest->instructions, block->ip + offset,
				     block->code + offset, flags);
		digest->instructions++;
		digest->flow = mix(digest->flow, block->ip + offset + state + flags);
		digest->counts += weigh(block->ip + offset, block->mapping, 1, taken);
	}
}

static void digest_event(struct digest *digest, const struct ptmod_step *step)
{
	const struct ptmod_event *event = step->event;
	uint64_t fields[] = { step->tsc, event->type,  event->offset,	 event->ip,
			      event->to, event->value, event->gap.cause, event->gap.bytes };

	digest->events++;
	digest->gaps += event->type == PTMOD_EVENT_GAP;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		digest->flow = mix(digest->flow, fields[i]);
}

/* Leaves out what lies outside the time of @keep, if that is given. */
static struct digest digest_flow(struct ptmod_trace *trace, struct ptmod_decode_opts opts,
				 const struct truth *truth, const struct ptmod_decode_opts *keep)
{
	const struct ptmod_totals *totals;
	struct digest digest = { 0 };
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	uint64_t tsc = 0;
	int ret;

	opts.size = sizeof(opts);
	assert_int_equal(ptmod_flow_open(&flow, trace, &opts, NULL), 0);
	while ((ret = ptmod_flow_next(flow, &step, NULL)) > 0) {
		if (step->tsc < tsc)
			fail_msg("time runs backwards");
		tsc = step->tsc;
		if (keep && (tsc < keep->from_tsc || tsc >= keep->to_tsc))
			continue;
		if (step->event)
			digest_event(&digest, step);
		for (size_t i = 0; i < step->nr_blocks; i++)
			digest_block(&digest, step, step->blocks[i], truth);
	}
	assert_int_equal(ret, 0);
	totals = ptmod_flow_totals(flow);
	if (!keep) {
		assert_int_equal(totals->instructions, digest.instructions);
		assert_int_equal(totals->gaps, digest.gaps);
	}
	digest.libipt_bytes = totals->libipt_bytes;
	digest.flushes = totals->cache_flushes;
	ptmod_flow_close(flow);
	return digest;
}

static struct digest expect_flow(struct ptmod_trace *trace, struct ptmod_decode_opts opts,
				 const struct digest *wanted)
{
	struct digest got = digest_flow(trace, opts, NULL, NULL);

	assert_int_equal(got.instructions, wanted->instructions);
	assert_int_equal(got.gaps, wanted->gaps);
	assert_int_equal(got.events, wanted->events);
	assert_int_equal(got.counts, wanted->counts);
	assert_int_equal(got.flow, wanted->flow);
	return got;
}

struct listed {
	uint64_t sum, last_ip;
};

static void add_up(void *arg, const struct ptmod_count *counts, size_t len)
{
	struct listed *listed = arg;

	assert_true(len && counts[0].ip > listed->last_ip);
	for (const struct ptmod_count *count = counts; count < counts + len; count++) {
		assert_true(count->ip >= listed->last_ip);
		listed->sum += weigh(count->ip, count->mapping, count->count, count->taken);
		listed->last_ip = count->ip;
	}
}

/* Counts twice: with a cold cache, and with a warm one. Returns the bytes that libipt decoded. */
static uint64_t expect_counts(struct ptmod_trace *trace, struct ptmod_decode_opts opts,
			      const struct digest *wanted)
{
	struct ptmod_counter *counter;
	uint64_t libipt_bytes;

	opts.size = sizeof(opts);
	assert_int_equal(ptmod_counter_open(&counter, trace, &opts, NULL), 0);
	for (int round = 0; round < (opts.engine || opts.cache_bytes ? 1 : 2); round++) {
		const struct ptmod_count *counts;
		struct listed parts = { 0 }, whole = { 0 };
		size_t len;

		ptmod_counter_reset(counter);
		assert_int_equal(ptmod_counter_run(counter, NULL), 0);
		assert_int_equal(ptmod_counter_list(counter, add_up, &parts, NULL), 0);
		assert_int_equal(ptmod_counter_counts(counter, &counts, &len, NULL), 0);
		add_up(&whole, counts, len);
		assert_int_equal(ptmod_counter_totals(counter)->instructions, wanted->instructions);
		assert_int_equal(ptmod_counter_totals(counter)->gaps, wanted->gaps);
		assert_int_equal(parts.sum, wanted->counts);
		assert_int_equal(whole.sum, wanted->counts);
	}
	libipt_bytes = ptmod_counter_totals(counter)->libipt_bytes;
	ptmod_counter_close(counter);
	return libipt_bytes;
}

static struct digest expect_truth(const struct synth *synth, struct ptmod_trace *trace)
{
	struct digest digest = digest_flow(trace, (struct ptmod_decode_opts){ .jobs = 1 },
					   &(struct truth){ synth, 0, UINT64_MAX, 0 }, NULL);

	assert_int_equal(digest.instructions, synth->steps.len);
	assert_int_equal(digest.gaps, synth->overflows);
	return digest;
}

/* Returns the bytes that libipt itself decoded. */
static uint64_t expect_from_both_engines(struct ptmod_trace *trace, const struct digest *wanted)
{
	struct ptmod_decode_opts libipt = { .engine = PTMOD_ENGINE_LIBIPT, .jobs = 1 };
	uint64_t libipt_bytes = expect_flow(trace, libipt, wanted).libipt_bytes;

	assert_int_equal(expect_counts(trace, (struct ptmod_decode_opts){ .jobs = 1 }, wanted), 0);
	assert_int_equal(expect_counts(trace, libipt, wanted), libipt_bytes);
	expect_flow(trace, (struct ptmod_decode_opts){ .cache_bytes = SMALL_CACHE }, wanted);
	return libipt_bytes;
}

static void expect_from_all_workers(struct ptmod_trace *trace, const struct digest *wanted)
{
	struct ptmod_decode_opts cramped = { .jobs = 3, .cache_bytes = LARGE_CACHE };

	expect_flow(trace, (struct ptmod_decode_opts){ .jobs = 2 }, wanted);
	assert_true(expect_flow(trace, cramped, wanted).flushes > 0);
	expect_counts(trace, (struct ptmod_decode_opts){ .jobs = 7 }, wanted);
	expect_counts(trace, cramped, wanted);
}

/* `make test-full` runs more seeds. PTMOD_SEED starts them elsewhere. */
static uint64_t first_seed(void)
{
	return strtoull(getenv("PTMOD_SEED") ?: "1", NULL, 0);
}

static uint64_t end_seed(unsigned int quick)
{
	return first_seed() + (strcmp(getenv("PTMOD_SUITE") ?: "", "full") ? quick : 8 * quick);
}

static struct synth *make(uint64_t seed, size_t size, unsigned int always)
{
	unsigned int features = (mix(1, seed) >> 20 & SYNTH_ALL_FEATURES) | always;

	print_message("# seed %" PRIu64 ", features %#x\n", seed, features);
	return synth_new(mix(2, seed), features, size);
}

static void corrupt(struct synth *synth, uint64_t *seed, size_t from, size_t to)
{
	size_t offset = from + synth_random(seed, to - from);
	size_t end = min_u64(to, offset + 1 + synth_random(seed, 2) * synth_random(seed, 40));

	while (offset < end)
		synth->bytes[offset++] ^= 1 << synth_random(seed, 8);
}

static void both_engines_give_the_truth(void **state)
{
	uint64_t bytes = 0, libipt_bytes = 0, deferred = 0, deepest = 0, replaced = 0;

	(void)state;
	for (uint64_t seed = first_seed(); seed < end_seed(20); seed++) {
		struct synth *synth = make(seed, SMALL_SIZE, 0);
		struct ptmod_trace *trace = synth_open(synth);
		struct digest digest = expect_truth(synth, trace);

		libipt_bytes += expect_from_both_engines(trace, &digest);
		bytes += synth->size;
		deferred += synth->deferred_tips;
		deepest = max_u64(deepest, synth->deepest_stack);
		replaced += synth->replacements.len;
		ptmod_trace_close(trace);
		synth_free(synth);
	}
	print_message("# libipt decoded %" PRIu64 " of %" PRIu64 " bytes\n", libipt_bytes, bytes);
	assert_true(libipt_bytes > bytes / 2);
	assert_true(deferred > 1000 && deepest > 128 && replaced > 10);
}

static void both_engines_agree_on_corrupt_bytes(void **state)
{
	(void)state;
	for (uint64_t seed = first_seed(); seed < end_seed(20); seed++) {
		struct synth *synth = make(seed, SMALL_SIZE, 0);
		struct ptmod_trace *trace;
		struct digest digest;
		uint64_t dice = seed;

		for (int i = 0; i < 12; i++)
			corrupt(synth, &dice, 16, synth->size);
		trace = synth_open(synth);
		digest = digest_flow(trace, (struct ptmod_decode_opts){ 0 }, NULL, NULL);
		expect_from_both_engines(trace, &digest);
		ptmod_trace_close(trace);
		synth_free(synth);
	}
}

static void corruption_costs_only_its_segment(void **state)
{
	(void)state;
	for (uint64_t seed = first_seed(); seed < end_seed(20); seed++) {
		struct synth *synth = make(seed, 2 * SMALL_SIZE + 1024, SYNTH_TRACE_KERNEL);
		const struct synth_psb *hit = &synth->psbs.at[synth->psbs.len / 2];
		struct truth before = { synth, 0, hit->steps_before, 0 };
		struct truth after = { synth, 0, UINT64_MAX, hit[1].steps_before };
		struct ptmod_decode_opts opts = { 0 };
		struct ptmod_trace *trace;
		uint64_t dice = seed;

		corrupt(synth, &dice, hit->offset + 128, hit[1].offset);
		trace = synth_open(synth);
		after.first = digest_flow(trace, opts, &before, NULL).instructions -
			      (synth->steps.len - after.step);
		assert_in_range(after.first, before.end, UINT32_MAX);
		digest_flow(trace, opts, &after, NULL);
		ptmod_trace_close(trace);
		synth_free(synth);
	}
}

static void expect_in_time(struct ptmod_trace *trace, uint64_t *seed)
{
	struct ptmod_decode_opts all = { .size = sizeof(all) }, part = all;
	const struct ptmod_totals *totals;
	struct ptmod_counter *counter;
	struct digest wanted, got;
	uint64_t span;

	assert_int_equal(ptmod_counter_open(&counter, trace, &all, NULL), 0);
	assert_int_equal(ptmod_counter_run(counter, NULL), 0);
	totals = ptmod_counter_totals(counter);
	span = totals->last_tsc - totals->first_tsc;
	part.from_tsc = totals->first_tsc + synth_random(seed, span / 2);
	part.to_tsc = part.from_tsc + span / 4;
	ptmod_counter_close(counter);

	wanted = digest_flow(trace, all, NULL, &part);
	got = digest_flow(trace, part, NULL, NULL);
	assert_true(wanted.instructions > 0);
	assert_int_equal(got.instructions, wanted.instructions);
	assert_int_equal(got.counts, wanted.counts);
	expect_counts(trace, part, &got);
}

static bool next_unit(void *split, struct work_unit *unit, uint64_t bytes_done)
{
	(void)bytes_done;
	return split_next(split, unit);
}

/* The decoder would give a lookahead only to the few places that random code visits often. */
static void expect_with_any_lookahead(struct ptmod_trace *trace, const struct digest *wanted,
				      uint64_t *seed)
{
	struct count_worker *worker = malloc(sizeof(*worker));
	struct ptmod_decode_opts opts;

	assert_int_equal(decode_opts_import(&opts, NULL, NULL), 0);
	assert_int_equal(count_worker_init(worker, trace->image, &opts), 0);
	for (int round = 0; round < 2; round++) {
		struct runs *runs = &worker->code.runs;
		struct links *links = runs->cache->links.at;
		struct listed listed = { 0 };
		struct split split;

		for (uint32_t i = 1; i < runs->cache->nr_nodes; i++)
			links[i].to[1] = (links[i].to[1] & ~NEXT_LOOKAHEAD) |
					 synth_random(seed, LOOKAHEAD_MAX / LOOKAHEAD_STEP + 1) *
						 LOOKAHEAD_STEP;
		runs_copy_lookaheads(runs);
		runs->has_lookahead = true;

		count_worker_reset(worker);
		split_init(&split, trace, 0, &opts);
		assert_int_equal(count_worker_add_all(worker, next_unit, &split, NULL), 0);
		assert_int_equal(count_worker_collect(worker), 0);
		add_up(&listed, counts_at(&worker->counts), worker->counts.len);
		assert_int_equal(listed.sum, wanted->counts);
	}
	count_worker_fini(worker);
	free(worker);
}

static void any_number_of_workers_gives_the_truth(void **state)
{
	static const unsigned int kinds[] = {
		SYNTH_COMPRESS_RETURNS | SYNTH_MTC | SYNTH_REPLACE_CODE | SYNTH_INTERRUPTS,
		SYNTH_ALL_FEATURES & ~SYNTH_LONG_TNTS,
	};

	(void)state;
	for (uint64_t seed = first_seed(); seed < end_seed(ARRAY_SIZE(kinds)); seed++) {
		struct synth *synth = seed <= ARRAY_SIZE(kinds) ?
					      synth_new(seed, kinds[seed % 2], LARGE_SIZE) :
					      make(seed, LARGE_SIZE, 0);
		struct ptmod_trace *trace = synth_open(synth);
		struct digest digest = expect_truth(synth, trace);
		uint64_t dice = seed;

		expect_counts(trace, (struct ptmod_decode_opts){ .jobs = 1 }, &digest);
		expect_in_time(trace, &dice);

		for (int i = 0; i < 200; i++)
			corrupt(synth, &dice, 16, synth->size);
		digest = digest_flow(trace, (struct ptmod_decode_opts){ .jobs = 1 }, NULL, NULL);
		assert_true(digest.gaps > synth->overflows);
		expect_with_any_lookahead(trace, &digest, &dice);
		expect_from_all_workers(trace, &digest);
		ptmod_trace_close(trace);
		synth_free(synth);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_engines_give_the_truth),
		cmocka_unit_test(both_engines_agree_on_corrupt_bytes),
		cmocka_unit_test(corruption_costs_only_its_segment),
		cmocka_unit_test(any_number_of_workers_gives_the_truth),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
