// SPDX-License-Identifier: GPL-2.0
/* Both engines against the results that come with the corpus. */
#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include <ptmod/decode.h>
#include <ptmod/stepper.h>

#include "lib/corpus.h"
#include "lib/synth.h"

#define FNV_BASIS 0xcbf29ce484222325ull
#define FNV_PRIME 0x100000001b3ull

/* The libipt engine takes a minute over the large cases, so `make test` leaves them out. */
#define QUICK_MAX_INSNS 1000000

struct listing {
	uint64_t count, hash;
	uint64_t weight; /* a sum over the instructions, which counts can give too */
	uint64_t gaps, trace_bytes, libipt_bytes;
};

static uint64_t weight_of(uint64_t ip)
{
	return ip * ip * ip;
}

static void list_ip(struct listing *listing, uint64_t ip)
{
	listing->count++;
	listing->weight += weight_of(ip);
	for (int shift = 0; shift < 64; shift += 8)
		listing->hash = (listing->hash ^ (uint8_t)(ip >> shift)) * FNV_PRIME;
}

static struct listing list_flow(struct ptmod_trace *trace, enum ptmod_engine engine)
{
	struct ptmod_decode_opts opts = { .size = sizeof(opts), .engine = engine };
	struct listing listing = { .hash = FNV_BASIS };
	const struct ptmod_totals *totals;
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	int ret;

	assert_int_equal(ptmod_flow_open(&flow, trace, &opts, NULL), 0);
	while ((ret = ptmod_flow_next(flow, &step, NULL)) > 0) {
		for (size_t i = 0; i < step->nr_blocks; i++) {
			const struct ptmod_block *block = step->blocks[i];
			uint64_t ip = block->ip;

			for (int k = 0; k < block->nr_insns; ip += block->lengths[k++])
				list_ip(&listing, ip);
		}
	}
	assert_int_equal(ret, 0);
	totals = ptmod_flow_totals(flow);
	assert_int_equal(totals->instructions, listing.count);
	listing.gaps = totals->gaps;
	listing.trace_bytes = totals->trace_bytes;
	listing.libipt_bytes = totals->libipt_bytes;
	ptmod_flow_close(flow);
	return listing;
}

static void expect_counts(struct ptmod_trace *trace, const struct listing *listing)
{
	const struct ptmod_count *counts;
	struct ptmod_counter *counter;
	uint64_t weight = 0;
	size_t nr_counts;

	assert_int_equal(ptmod_counter_open(&counter, trace, NULL, NULL), 0);
	assert_int_equal(ptmod_counter_run(counter, NULL), 0);
	assert_int_equal(ptmod_counter_counts(counter, &counts, &nr_counts, NULL), 0);
	for (size_t i = 0; i < nr_counts; i++)
		weight += counts[i].count * weight_of(counts[i].ip);
	assert_int_equal(ptmod_counter_totals(counter)->instructions, listing->count);
	assert_int_equal(weight, listing->weight);
	ptmod_counter_close(counter);
}

static int64_t first_psb(struct ptmod_trace *trace)
{
	struct ptmod_stepper *stepper;
	int64_t offset;

	assert_int_equal(ptmod_stepper_open(&stepper, trace, 0, NULL), 0);
	offset = ptmod_stepper_sync_forward(stepper, NULL);
	ptmod_stepper_close(stepper);
	return offset;
}

static void check_recorded_case(const struct corpus_case *found, enum ptmod_engine engine)
{
	uint64_t count = corpus_expected(found, "insn.count", 10);
	const char *suite = getenv("PTMOD_SUITE") ?: "";
	struct ptmod_trace *trace;
	struct listing listing;

	if (engine == PTMOD_ENGINE_LIBIPT && count > QUICK_MAX_INSNS && strcmp(suite, "full") != 0)
		return;
	print_message("# %s\n", found->folder);
	trace = corpus_open(found, true);
	listing = list_flow(trace, engine);
	assert_int_equal(listing.count, count);
	assert_int_equal(listing.hash, corpus_expected(found, "insn.fnv1a64", 16));
	assert_int_equal(listing.gaps, 0);
	assert_int_equal(listing.libipt_bytes, engine ? listing.trace_bytes - first_psb(trace) : 0);
	if (engine == PTMOD_ENGINE_FAST)
		expect_counts(trace, &listing);
	ptmod_trace_close(trace);
}

static void recorded_cases_give_the_count_and_hash(void **state)
{
	char pattern[PATH_MAX];
	size_t nr_checked = 0;
	glob_t folders;

	if (!corpus_root())
		skip();
	snprintf(pattern, sizeof(pattern), "%s/{hardware/*,model/*,filtered/readelf}/",
		 corpus_root());
	assert_int_equal(glob(pattern, GLOB_BRACE, NULL, &folders), 0);
	for (size_t i = 0; i < folders.gl_pathc; i++) {
		struct corpus_case *found = corpus_load(folders.gl_pathv[i]);

		if (found->nr_images) {
			check_recorded_case(found, (uintptr_t)*state);
			nr_checked++;
		}
		free(found);
	}
	globfree(&folders);
	assert_true(nr_checked > 0);
}

/* Counts cross a filter's border in the fast path, and a flow in the slow path. */
static void damage_at_the_border_of_a_filter_gives_one_result(void **state)
{
	struct corpus_case *found;
	char folder[PATH_MAX];
	uint64_t seed = 1;
	uint8_t *bytes;
	size_t size;

	(void)state;
	if (!corpus_root())
		skip();
	snprintf(folder, sizeof(folder), "%s/filtered/readelf", corpus_root());
	found = corpus_load(folder);
	bytes = corpus_read(found, "trace.pt", &size);
	for (int round = 0; round < 6; round++) {
		struct ptmod_trace_opts opts = { .size = sizeof(opts), .cpu = found->cpu };
		struct ptmod_code_opts code = { .size = sizeof(code),
						.path = found->images[0].path,
						.address = found->images[0].address };
		struct ptmod_trace *trace;
		struct listing listing;

		for (int i = 0; i < 200; i++)
			bytes[synth_random(&seed, size)] ^= 1u << synth_random(&seed, 8);
		assert_int_equal(ptmod_trace_open_raw(&trace, bytes, size, &opts, NULL), 0);
		assert_int_equal(ptmod_trace_add_code(trace, &code, NULL), 0);
		listing = list_flow(trace, PTMOD_ENGINE_FAST);
		assert_true(listing.gaps > 0);
		expect_counts(trace, &listing);
		ptmod_trace_close(trace);
	}
	free(bytes);
	free(found);
}

static struct listing list_expected(const struct corpus_case *found)
{
	struct listing listing = { .hash = FNV_BASIS };
	char *text = corpus_read(found, "expected.ips", NULL), *at = text;

	while (*(at += strspn(at, "\n")))
		list_ip(&listing, strtoull(at, &at, 16));
	free(text);
	return listing;
}

static uint64_t count_expected(const struct corpus_case *found)
{
	char *text = corpus_read(found, "ptxed.exp", NULL), *at = strstr(text, "insn:");
	uint64_t count;

	assert_non_null(at);
	count = strtoull(at + strlen("insn:"), NULL, 10);
	free(text);
	return count;
}

static bool passes_suite_case(const char *name, bool count_only, enum ptmod_engine engine)
{
	struct corpus_case *found;
	struct ptmod_trace *trace;
	struct listing got, wanted;
	char folder[PATH_MAX];

	snprintf(folder, sizeof(folder), "%s/libipt-suite/%s", corpus_root(), name);
	found = corpus_load(folder);
	trace = corpus_open(found, true);
	got = list_flow(trace, engine);
	wanted = count_only ? (struct listing){ .count = count_expected(found), .hash = got.hash } :
			      list_expected(found);
	expect_counts(trace, &got);
	ptmod_trace_close(trace);
	free(found);
	return got.count == wanted.count && got.hash == wanted.hash;
}

/*
 * These expect decoding to go on at the next address after the trace has failed to fit the code.
 * Addresses are compressed against each other, so we trust none until the next PSB.
 */
static bool is_known_difference(const char *name)
{
	return !strcmp(name, "ptxed-resync-bad_query-fup-tip") ||
	       !strcmp(name, "ptxed-resync-bad_query-tip");
}

static void intels_cases_give_the_expected_addresses(void **state)
{
	size_t nr_checked = 0, nr_wrong = 0;
	char path[PATH_MAX], *text, *rest;

	if (!corpus_root())
		skip();
	snprintf(path, sizeof(path), "%s/libipt-suite/RESULTS.tsv", corpus_root());
	text = read_whole_file(path, NULL);
	for (rest = strchr(text, '\n') + 1; rest && *rest; strsep(&rest, "\n")) {
		const char *name = strsep(&rest, "\t"), *has_flow = strsep(&rest, "\t");

		if (!strcmp(has_flow, "no"))
			continue;
		nr_checked++;
		if (passes_suite_case(name, !strcmp(has_flow, "count"), (uintptr_t)*state) ==
		    is_known_difference(name)) {
			print_message("# unexpected result: %s\n", name);
			nr_wrong++;
		}
	}
	free(text);
	assert_true(nr_checked > 0);
	assert_int_equal(nr_wrong, 0);
}

#define NAME_WITH(test, engine) #test " with " #engine
#define WITH_ENGINE(test, engine)                                                        \
	{                                                                                \
		NAME_WITH(test, engine), test, NULL, NULL, (void *)PTMOD_ENGINE_##engine \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_ENGINE(intels_cases_give_the_expected_addresses, FAST),
		WITH_ENGINE(intels_cases_give_the_expected_addresses, LIBIPT),
		WITH_ENGINE(recorded_cases_give_the_count_and_hash, FAST),
		WITH_ENGINE(recorded_cases_give_the_count_and_hash, LIBIPT),
		cmocka_unit_test(damage_at_the_border_of_a_filter_gives_one_result),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
