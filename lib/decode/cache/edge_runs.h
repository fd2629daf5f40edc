/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Runs for a fuzzer's map. An edge run is keyed by the packet that led to its start, up to four
 * TNTs, and the packet that ends it. Its value is the list of the edges on the way.
 *
 * Where returns are not compressed, such a key can be read from the trace alone. So no look-up
 * waits for the one before, but after four TNTs in a row.
 */
#ifndef PTMOD_DECODE_CACHE_EDGE_RUNS_H
#define PTMOD_DECODE_CACHE_EDGE_RUNS_H

#include "decode/cache/edge_map.h"
#include "decode/cache/runs.h"

/* A place is an address's tag, with its kind and the views above that. It is never 0. */
#define PLACE_KIND_SHIFT TAG_BITS
#define PLACE_VIEWS_SHIFT (TAG_BITS + 4)
#define PLACE_VIEW_BITS 6

enum place_kind {
	PLACE_NONE, /* as the end of a key: the run ends with its last bit */
	PLACE_BRANCH, /* a TIP, or where the bits have led */
	PLACE_ENABLE,
	PLACE_DISABLE,
	PLACE_DISABLE_NO_IP, /* the tag means nothing */
	PLACE_ASYNC, /* the FUP of an interrupt */
	PLACE_PSB, /* the FUP of a PSB+ */
	PLACE_PTWRITE, /* these three are passed on the way; only this can have a tag */
	PLACE_PAGING,
	PLACE_VMCS,
};

#define PLACE_OF_KIND(kind) ((uint64_t)(kind) << PLACE_KIND_SHIFT)

static inline enum place_kind place_kind(uint64_t place)
{
	return place >> PLACE_KIND_SHIFT & 15;
}

static inline bool place_is_traced(uint64_t place)
{
	return place_kind(place) != PLACE_DISABLE && place_kind(place) != PLACE_DISABLE_NO_IP;
}

struct edge_key {
	uint64_t start, end;
	uint32_t tnts; /* the packets' bytes, the first lowest; PADs may lie among them */
};

struct edge_run {
	uint64_t start, end;
	uint32_t tnts;
	uint32_t list; /* the offset of its struct edge_list */
	uint64_t next; /* the place that it leads to */
};

/* The list of the runs in which nothing happens. */
#define EDGE_LIST_IDLE 0

/* Lists are copied this many edges at a time, and so read past their end. */
#define EDGE_LIST_STRIDE 8
#define EDGE_LIST_MAX 4096

struct edge_list {
	uint16_t len;
	uint8_t hits; /* not yet in the map */
	bool ends_in_branch; /* the last edge's target has not run; its source follows the edges */
	uint32_t edges[];
};

struct edge_runs {
	struct arena table; /* probed linearly; start 0 marks a free slot */
	unsigned int shift;
	uint32_t nr_runs;
	struct arena lists;
	size_t lists_used;
	struct arena hit; /* the offsets of the lists that have hits */
	size_t nr_hit;
};

/* Empties it. It may be a zeroed one. Returns 0 or -ENOMEM. */
int edge_runs_reset(struct edge_runs *runs);
void edge_runs_fini(struct edge_runs *runs);

static inline size_t edge_runs_bytes(const struct edge_runs *runs)
{
	return runs->table.size + runs->lists_used + runs->nr_runs * sizeof(uint32_t);
}

static inline struct edge_list *edge_runs_list(const struct edge_runs *runs, uint32_t list)
{
	return (struct edge_list *)((char *)runs->lists.at + list);
}

/* The run with @key, or the free slot where the search for it ends. */
static always_inline struct edge_run *edge_runs_probe(struct edge_run *table, unsigned int shift,
						      struct edge_key key)
{
	uint64_t hash = key.start * 0x9e3779b97f4a7c15ull +
			(key.end + ((uint64_t)key.tnts << 24)) * 0xd6e8feb86659fd93ull;
	size_t slot = hash >> shift;

	while (unlikely((table[slot].start ^ key.start) | (table[slot].end ^ key.end) |
			(table[slot].tnts ^ key.tnts)) &&
	       table[slot].start)
		slot = (slot + 1) & (UINT64_MAX >> shift);
	return &table[slot];
}

/* Room for a list of EDGE_LIST_MAX edges, which edge_runs_add() may then keep; or NULL. */
struct edge_list *edge_runs_draft(struct edge_runs *runs);

/* Stores @run, with the drafted list unless it is @idle. The table may move. NULL: no memory. */
struct edge_run *edge_runs_add(struct edge_runs *runs, struct edge_run run, bool idle);

/* Gives each of these lists a hit. */
void edge_runs_count(struct edge_runs *runs, const uint32_t *lists, size_t nr_lists);

/* Moves all hits to @map. */
void edge_runs_settle(struct edge_runs *runs, struct edge_map *map);

/* Adds a list straight to @map. An edge whose target has not run is left under way. */
void edge_runs_finish(const struct edge_runs *runs, uint32_t offset, struct edge_map *map);

#endif
