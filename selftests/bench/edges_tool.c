// SPDX-License-Identifier: GPL-2.0
/*
 * edges_tool CASE whole|runs: a trace into a map of 64 KiB, again and again with one cache. Prints
 * the best CPU time in ms of libipt's block decoder and of ptmod_edges_add(). It fails unless each
 * map is that of libipt's instruction decoder.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <ptmod/edges.h>

#include "lib/libipt_case.h"
#include "util/base.h"

#define MAP_SIZE (1 << 16)

static struct corpus_case *found;
static struct pt_image *image;
static struct ptmod_edges *edges;
static uint8_t map[MAP_SIZE];

static void with_ptmod(const uint8_t *bytes, size_t size)
{
	if (ptmod_edges_add(edges, bytes, size, map, MAP_SIZE, NULL))
		errx(1, "the trace has gaps");
}

/* A block can hold direct branches, so the peer has fewer edges to mark. */
static void with_libipt(const uint8_t *bytes, size_t size)
{
	struct pt_config config = libipt_config(found, bytes, size);
	struct pt_block_decoder *decoder = pt_blk_alloc_decoder(&config);
	int status = pt_blk_set_image(decoder, image) ?: pt_blk_sync_forward(decoder);
	struct pt_block block = { 0 };

	while (status >= 0 && (status & (pts_event_pending | pts_eos)) != pts_eos) {
		uint64_t from = block.end_ip;
		struct pt_event event;

		if (status & pts_event_pending) {
			status = pt_blk_event(decoder, &event, sizeof(event));
		} else {
			status = pt_blk_next(decoder, &block, sizeof(block));
			map[ptmod_edge_index(from, block.ip, MAP_SIZE)]++;
		}
	}
	if (status < 0 && status != -pte_eos)
		errx(1, "libipt: %s", pt_errstr(pt_errcode(status)));
	pt_blk_free_decoder(decoder);
}

static void with_both(const uint8_t *bytes, size_t size)
{
	struct pt_config config = libipt_config(found, bytes, size);
	uint8_t wanted[MAP_SIZE] = { 0 };

	libipt_edges(&config, image, wanted, MAP_SIZE);
	with_ptmod(bytes, size);
	if (memcmp(map, wanted, MAP_SIZE))
		errx(1, "the map is not libipt's");
}

static uint64_t cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static double best_ms(void (*decode)(const uint8_t *bytes, size_t size), const uint8_t *bytes,
		      const size_t *runs, int rounds)
{
	uint64_t best = UINT64_MAX;

	while (rounds--) {
		const uint8_t *at = bytes;
		uint64_t start = cpu_ns();

		for (const size_t *run = runs; *run; at += *run++) {
			memset(map, 0, MAP_SIZE);
			decode(at, *run);
		}
		best = min_u64(best, cpu_ns() - start);
	}
	return best / 1e6;
}

int main(int argc, char **argv)
{
	size_t whole[2] = { 0 }, *runs;
	struct ptmod_error error;
	uint8_t *bytes;

	if (argc != 3)
		errx(2, "usage: edges_tool CASE whole|runs");
	found = corpus_load(argv[1]);
	bytes = corpus_read(found, "trace.pt", whole);
	runs = strcmp(argv[2], "runs") ? whole : corpus_runs(found);
	image = libipt_image(found);
	if (ptmod_edges_open(&edges, corpus_open(found, false), NULL, &error))
		errx(1, "%s", error.message);

	best_ms(with_both, bytes, runs, 1);
	printf("%.3f ", best_ms(with_libipt, bytes, runs, 3));
	printf("%.3f\n", best_ms(with_ptmod, bytes, runs, 10));
	return 0;
}
