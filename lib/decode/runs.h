/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * A run is all that follows from a node and the TNT bits in hand. It is worked out once, and after
 * that a packet costs one look-up. A run ends with the last bit, at an indirect branch, or at a
 * return whose call lies outside it.
 *
 * Bits are held as in a packet: the oldest highest, under a stop bit. So NO_BITS is 1, and a run
 * with that key leads to the branch that a TIP belongs to.
 */
#ifndef PTMOD_DECODE_RUNS_H
#define PTMOD_DECODE_RUNS_H

#include "decode/blocks.h"

#define NO_BITS 1u
#define RUN_MAX_NODES 32
#define RUN_MAX_PUSHES 4

enum run_end {
	RUN_AT_NODE, /* @next */
	RUN_AT_RETURN, /* pops an address that was pushed before the run */
	RUN_AT_INDIRECT,
	RUN_STUCK, /* code and bits do not fit, or too much lies between two bits */
};

struct run {
	uint32_t key; /* node | bits */
	node_id next;
	union {
		int32_t count; /* not yet added to its nodes */
		uint32_t path; /* of a flow: the offset of its struct run_path */
	};
	uint8_t end; /* enum run_end */
	uint8_t rest; /* the bits that it leaves */
	uint8_t nr_pushes;
	uint8_t peak; /* how far above its start the return stack gets */
	node_id pushes[RUN_MAX_PUSHES];
};

/* A flow copies blocks this many at a time, and so reads and writes past the last. */
#define PATH_STRIDE 4

struct run_path {
	uint32_t nr_insns;
	uint16_t nr_blocks;
	uint16_t lead; /* the blocks up to the first branch that uses the packet */
	const struct ptmod_block *blocks[];
};

struct runs {
	struct cache *cache;
	struct block_store *store; /* NULL where runs are counted */
	struct arena table;
	uint32_t mask, nr_runs;
	struct arena paths;
	size_t paths_used;
};

/* Counts are 32 bits wide: runs_settle() is due before this much trace has been counted. */
#define RUNS_MAX_UNSETTLED_BYTES ((uint64_t)128 << 20)

int runs_init(struct runs *runs, struct cache *cache, struct block_store *store);
void runs_fini(struct runs *runs);

static inline size_t runs_bytes(const struct runs *runs)
{
	return runs->table.size + runs->paths_used;
}

static inline uint32_t run_hash(uint32_t key)
{
	return key * 0x9e3779b97f4a7c15ull >> 36;
}

/* The run with @key, or the empty slot where it belongs. */
static inline struct run *run_probe(struct run *table, uint32_t mask, uint32_t key)
{
	uint32_t index = run_hash(key);

	while (unlikely(table[index & mask].key != key) && table[index & mask].key)
		index++;
	return &table[index & mask];
}

/* Works out a run that is not in the table, which may move. Sets cache->failed without memory. */
void runs_add(struct runs *runs, uint32_t key);

/* Moves the counts of all runs to their nodes. */
void runs_settle(struct runs *runs);

#endif
