/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * A run is all that follows from a node and one packet: a TNT, or a TIP. It is worked out once,
 * and after that the packet costs one look-up. A run ends with the packet's last bit or address,
 * or earlier at a return whose call lies outside it; the bits left then make the next key.
 *
 * Where it pays, a place has a lookahead: its keys also hold the TIP, or a few TNTs, that follow the
 * bits in hand, and its runs take as many of those as they can. lookahead.c chooses the places.
 *
 * Bits are held as in a packet: the oldest highest, under a stop bit.
 */
#ifndef PTMOD_DECODE_CACHE_RUNS_H
#define PTMOD_DECODE_CACHE_RUNS_H

#include "decode/cache/blocks.h"

#define NO_BITS 1u
#define RUN_MAX_NODES 64
#define RUN_MAX_PUSHES 3

/* A TIP's address is held as a tag, its low 48 bits. Only those that repeat bit 47 have one. */
#define TAG_BITS 48
#define TAG_MASK ((1ull << TAG_BITS) - 1)

static inline uint64_t tag_to_ip(uint64_t tag)
{
	return (int64_t)(tag << (64 - TAG_BITS)) >> (64 - TAG_BITS);
}

static inline bool ip_has_tag(uint64_t ip)
{
	return tag_to_ip(ip) == ip;
}

/* In a key, below the node. Without a TIP, the tag has the TNT packets ahead, the first lowest. */
#define KEY_BITS 0x7fu
#define KEY_HAS_TIP 0x80u

/* Below the node in run.next. The lookahead is also in the entries of a return stack. */
#define NEXT_TNTS_TAKEN 0x07u /* of those in the tag */
#define NEXT_LOOKAHEAD 0x38u /* eight times the number of TNTs that the next key may have */
#define NEXT_TIP_TAKEN 0x80u

#define LOOKAHEAD_STEP 8u
#define LOOKAHEAD_MAX 32u

/* Values of run.growth that no stack can take, so that one check finds these runs too. */
enum {
	RUN_DEFERS = 100, /* plus its growth: it meets an indirect branch with bits left */
	RUN_STUCK = 127, /* code and packet do not fit, or too much lies before its place */
};

struct run_tail {
	node_id pushes[RUN_MAX_PUSHES]; /* those that it pops again stay, after the others */
	uint32_t index; /* into runs.counts; for a flow, the offset of its struct run_path */
};

/* A batch loads each half of this whole. */
struct run {
	uint32_t key;
	uint32_t tag_low;
	uint16_t tag_high;
	uint8_t rest; /* the bits that it leaves */
	int8_t growth; /* of the return stack */
	node_id next; /* node 0 after a compressed return */
	struct run_tail tail;
};

/* The first run in every table leads from node 0 to itself, for the idle lanes of a batch. */
#define IDLE_RUN_KEY 2u
#define IDLE_RUN_INDEX 0

/* A look-up tries this many runs, which share a cache line, without a branch. */
#define RUNS_PER_BUCKET 2

/* A flow copies blocks this many at a time, and so reads and writes past the last. */
#define PATH_STRIDE 4

struct run_path {
	uint32_t nr_insns;
	uint16_t nr_blocks;
	uint16_t lead; /* the blocks up to the first branch that uses the packet */
	const struct ptmod_block *blocks[];
};

/* Where runs are counted, runs.paths lists their nodes, run after run. The bits below a node's number: */
#define STEP_TAKEN 1u
#define STEP_LAST 2u

struct runs {
	struct cache *cache;
	struct block_store *store; /* NULL where runs are counted */
	struct arena table;
	unsigned int shift; /* makes a hash the number of a bucket */
	uint32_t nr_runs;
	struct arena counts; /* 32 bits for each run, not yet added to its nodes */
	struct arena paths; /* each run's blocks; or, where runs are counted, its nodes */
	size_t paths_used;

	/* Where runs are counted: what has happened since lookaheads were last chosen. */
	struct arena history; /* a struct run_history for each run */
	uint64_t nr_taken;
	uint32_t nr_reviewed, nr_long_added;
	uint8_t idle_reviews; /* in a row that changed nothing */
	bool has_lookahead;
};

struct run_history {
	node_id start;
	uint32_t count; /* at the last review */
};

/* Lest a count overflow, runs_settle() is due when this much trace has been counted. */
#define RUNS_MAX_UNSETTLED_BYTES ((uint64_t)128 << 20)

int runs_init(struct runs *runs, struct cache *cache, struct block_store *store);
void runs_fini(struct runs *runs);

static inline size_t runs_bytes(const struct runs *runs)
{
	return runs->table.size + runs->paths_used +
	       runs->nr_runs * (sizeof(uint32_t) + sizeof(struct run_history));
}

/* Of 32-bit numbers, or of vectors of them. */
#define RUN_HASH(key, tag_low, tag_high) (((key) + ((tag_low) << 5) + (tag_high)) * 0x9e3779b1u)

/* The index of the first run in a key's bucket. */
static inline size_t run_home(unsigned int shift, uint32_t key, uint64_t tag)
{
	return (size_t)(RUN_HASH(key, (uint32_t)tag, (uint32_t)(tag >> 32)) >> shift) *
	       RUNS_PER_BUCKET;
}

/* The run in a bucket that is likelier to have @key. */
static inline struct run *run_choose(struct run *bucket, uint32_t key)
{
	return bucket + (bucket->key != key);
}

static inline uint64_t run_tag(const struct run *run)
{
	return load_le((const char *)run + offsetof(struct run, tag_low), 8) & TAG_MASK;
}

static inline bool run_differs(const struct run *run, uint32_t key, uint64_t tag)
{
	return (run->key ^ key) | (run_tag(run) ^ tag);
}

/* Finds a run wherever it lies, and moves it to the front of its bucket. NULL if it is new. */
struct run *runs_find(struct runs *runs, uint32_t key, uint64_t tag);

/* Works out a new run. The table may move. Without memory, it is NULL and the cache has failed. */
struct run *runs_add(struct runs *runs, uint32_t key, uint64_t tag);

static inline size_t runs_table_len(const struct runs *runs)
{
	return runs->table.size / sizeof(struct run);
}

/* Gives the nodes that the runs lead to their present lookahead. */
void runs_copy_lookaheads(struct runs *runs);

/* Moves the counts of all runs to their nodes. */
void runs_settle(struct runs *runs);

#endif
