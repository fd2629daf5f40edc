// SPDX-License-Identifier: GPL-2.0
/* The edge path against the flow on random and damaged traces, and against libipt on real code. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include "decode/engine/edge_path.h"
#include "lib/libipt_case.h"
#include "lib/synth.h"

#define MAP_SIZE (1 << 16)

/* The edge path takes every segment of a trace that has only these. */
#define ROUTINE                                                                       \
	(SYNTH_LONG_TNTS | SYNTH_PADDING | SYNTH_MTC | SYNTH_CYC | SYNTH_INTERRUPTS | \
	 SYNTH_STRAY_RETURNS)

static size_t bytes_taken;
static bool turned_off;

/* The linker sends the library's calls here. */
__typeof__(edge_path_run) real_run asm("__real_edge_path_run");
__typeof__(edge_path_run) wrap_run asm("__wrap_edge_path_run");

size_t wrap_run(struct edge_path *path, struct slow_path *slow, struct edge_map *map,
		const uint8_t *bytes, size_t size)
{
	size_t taken = turned_off ? 0 : real_run(path, slow, map, bytes, size);

	bytes_taken += taken;
	return taken;
}

static struct ptmod_edges *open_edges(struct ptmod_trace *trace, uint64_t cache_bytes)
{
	struct ptmod_decode_opts opts = { .size = sizeof(opts), .cache_bytes = cache_bytes };
	struct ptmod_edges *edges;

	assert_int_equal(ptmod_edges_open(&edges, trace, &opts, NULL), 0);
	return edges;
}

/* A copy of exactly that size, so that a sanitizer sees any read past the end. */
static void expect_same(struct ptmod_edges *edges, const uint8_t *bytes, size_t size)
{
	uint8_t got[MAP_SIZE] = { 0 }, wanted[MAP_SIZE] = { 0 };
	uint8_t *copy = memcpy(malloc(size), bytes, size);
	int gaps;

	turned_off = true;
	gaps = ptmod_edges_add(edges, copy, size, wanted, MAP_SIZE, NULL);
	turned_off = false;
	assert_true(gaps >= 0);
	assert_int_equal(ptmod_edges_add(edges, copy, size, got, MAP_SIZE, NULL), gaps);
	assert_false(memcmp(got, wanted, MAP_SIZE));
	free(copy);
}

/* The whole, and then parts that are too short for counts to saturate and end anywhere. */
static void expect_same_parts(struct ptmod_edges *edges, const struct synth *synth, uint64_t *seed)
{
	expect_same(edges, synth->bytes, synth->size);
	vec_for_each(psb, &synth->psbs)
		expect_same(edges, synth->bytes + psb->offset,
			    min_u64(synth->size - psb->offset, 1 + synth_random(seed, 6000)));
}

static void any_trace_gives_the_map_of_its_flow(void **state)
{
	(void)state;
	for (uint64_t round = 1, seed = 1; round <= 48; round++) {
		unsigned int features = synth_random(&seed, SYNTH_ALL_FEATURES + 1);
		struct ptmod_trace *trace;
		struct ptmod_edges *edges;
		struct synth *synth;

		/* Mostly, at most one feature sends segments to the slow path. */
		if (round % 4)
			features &= ROUTINE | 1u << synth_random(&seed, 12);
		if (features & SYNTH_TRACE_KERNEL)
			features &= ~SYNTH_REPLACE_CODE;
		synth = synth_new(round, features, 32 << 10);
		trace = synth_open(synth);
		edges = open_edges(trace, round % 15 ? 0 : 1);

		bytes_taken = 0;
		expect_same(edges, synth->bytes, synth->size);
		if (!(features & ~ROUTINE) && round % 15)
			assert_int_equal(bytes_taken, synth->size - synth->psbs.at[0].offset);
		expect_same_parts(edges, synth, &seed);
		for (int i = 0; i < 3; i++) {
			for (int k = 0; k < 4; k++)
				synth->bytes[synth_random(&seed, synth->size)] =
					synth_random(&seed, 256);
			expect_same_parts(edges, synth, &seed);
		}
		ptmod_edges_close(edges);
		ptmod_trace_close(trace);
		synth_free(synth);
	}
}

static struct corpus_case *load_readelf(void)
{
	char folder[PATH_MAX];

	if (!corpus_root())
		skip();
	snprintf(folder, sizeof(folder), "%s/filtered/readelf", corpus_root());
	return corpus_load(folder);
}

static void expect_libipt(struct ptmod_edges *edges, const struct corpus_case *found,
			  struct pt_image *image, const uint8_t *bytes, size_t size)
{
	uint8_t got[MAP_SIZE] = { 0 }, wanted[MAP_SIZE] = { 0 };
	struct pt_config config = libipt_config(found, bytes, size);

	libipt_edges(&config, image, wanted, MAP_SIZE);
	bytes_taken = 0;
	assert_int_equal(ptmod_edges_add(edges, bytes, size, got, MAP_SIZE, NULL), 0);
	assert_int_equal(bytes_taken, size);
	assert_false(memcmp(got, wanted, MAP_SIZE));
}

static void filtered_runs_give_the_map_of_libipt(void **state)
{
	struct corpus_case *found = load_readelf();
	struct ptmod_trace *trace = corpus_open(found, false);
	struct ptmod_edges *edges = open_edges(trace, 0);
	struct pt_image *image = libipt_image(found);
	size_t *runs = corpus_runs(found), size, offset = 0;
	uint8_t *bytes = corpus_read(found, "trace.pt", &size);

	(void)state;
	for (const size_t *run = runs; *run; offset += *run++)
		expect_libipt(edges, found, image, bytes + offset, *run);
	expect_libipt(edges, found, image, bytes, size);
	pt_image_free(image);
	ptmod_edges_close(edges);
	ptmod_trace_close(trace);
	free(bytes);
	free(runs);
	free(found);
}

static void damage_at_the_border_of_a_filter_gives_the_map_of_the_flow(void **state)
{
	struct corpus_case *found = load_readelf();
	struct ptmod_trace *trace = corpus_open(found, false);
	struct ptmod_edges *edges = open_edges(trace, 0);
	uint8_t *bytes = corpus_read(found, "trace.pt", NULL);
	size_t *runs = corpus_runs(found);
	uint64_t seed = 7;

	(void)state;
	for (int round = 0; round < 1500; round++) {
		uint8_t *byte = bytes + synth_random(&seed, runs[0]), old = *byte;

		*byte = round % 2 ? synth_random(&seed, 256) : old ^ 1u << synth_random(&seed, 8);
		expect_same(edges, bytes, runs[0] - (round % 3 ? 0 : synth_random(&seed, 4000)));
		*byte = old;
	}
	ptmod_edges_close(edges);
	ptmod_trace_close(trace);
	free(bytes);
	free(runs);
	free(found);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_trace_gives_the_map_of_its_flow),
		cmocka_unit_test(filtered_runs_give_the_map_of_libipt),
		cmocka_unit_test(damage_at_the_border_of_a_filter_gives_the_map_of_the_flow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
