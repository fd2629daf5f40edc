/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * One worker's memory of the code that it has walked.
 *
 * A node is a place in the code, and the instructions from there to the next branch. It belongs to
 * a view: an address space in one CPU mode, over a stretch of time in which none of the code that
 * was read through it changes. That stretch narrows as more is read, so cached code is never wrong
 * and is never thrown away one work unit at a time.
 *
 * No call here fails. Without memory they give node 0, which has no code, and set @failed.
 */
#ifndef PTMOD_DECODE_CACHE_NODES_H
#define PTMOD_DECODE_CACHE_NODES_H

#include "decode/cache/node_index.h"
#include "x86/insn.h"
#include "image/image.h"
#include "util/arena.h"
#include "util/map.h"
#include "util/vec.h"

#define NODE_MAX_INSNS 16
#define NODE_LENGTH_BITS 4

/* How a node was left. The first two are also TNT bits, and index links.to. */
enum outcome {
	OUTCOME_NOT_TAKEN,
	OUTCOME_TAKEN,
	OUTCOME_UNKNOWN,
};

struct node {
	uint64_t ip;
	uint64_t lengths; /* of its instructions, the first in the lowest bits */
	const uint8_t *code;
	union {
		struct {
			uint64_t count, taken;
		};
		const struct ptmod_block *blocks; /* by outcome; made when a flow first asks */
	};
	int32_t displacement;
	uint32_t view, mapping;
	uint8_t nr_insns, nr_bytes;
	uint8_t kind; /* of the last instruction */
	uint8_t mode;
};

/*
 * The nodes behind a node and at its target; 0 until asked for. The low bits of the first repeat
 * its kind, and those of the second are its lookahead: see runs.h. So a walk reads nothing else, and
 * that stays in the CPU's cache.
 */
struct links {
	node_id to[2];
};

#define VIEW_RANGES 8

struct view {
	uint64_t from, until; /* TSCs */
	uint64_t horizon; /* as in struct image_time */
	uint32_t space;
	uint32_t nr_nodes;
	uint32_t older; /* the next view of this space and mode, or 0 */
	uint8_t mode;
	struct image_code ranges[VIEW_RANGES]; /* the last ones used */
};

struct cache {
	struct image *image;
	uint64_t tsc; /* at which code is read; the caller keeps it inside the views it uses */
	uint32_t narrowings; /* changes when the time of a view does */
	bool failed;

	struct arena nodes, links;
	uint32_t nr_nodes;
	struct node_index index;

	VEC(struct view) views;
	struct map newest_views; /* by space, mode and horizon */
	struct map fragments; /* nodes by the node at their address, and their lengths */
	VEC(uint8_t *) stitched; /* copies of instructions that lie in two ranges */
};

int cache_init(struct cache *cache, struct image *image);
void cache_fini(struct cache *cache);
size_t cache_bytes(const struct cache *cache);

/* How many nodes belong to processes that had ended by @cache->tsc. */
size_t cache_dead_nodes(const struct cache *cache);

/* Only where nodes are counted: a flow keeps their blocks in the same place. */
void cache_clear_counts(struct cache *cache);

/* A view that holds at @cache->tsc. */
uint32_t cache_view(struct cache *cache, uint32_t space, unsigned int mode, uint64_t horizon);

static inline struct node *cache_node(const struct cache *cache, node_id id)
{
	return (struct node *)cache->nodes.at + (id >> NODE_ID_SHIFT);
}

static inline struct links *cache_links(const struct cache *cache, node_id id)
{
	return (struct links *)cache->links.at + (id >> NODE_ID_SHIFT);
}

/* The node at @ip, perhaps new and not yet decoded. Like all below, it may move the nodes. */
node_id cache_find(struct cache *cache, uint32_t view, uint64_t ip);

void cache_decode(struct cache *cache, node_id id);
node_id cache_link(struct cache *cache, node_id id, enum outcome outcome);

static inline enum insn_kind cache_kind(struct cache *cache, node_id id)
{
	if (unlikely((cache_links(cache, id)->to[0] & NODE_ID_SPARE) == INSN_UNDECODED))
		cache_decode(cache, id);
	return cache_links(cache, id)->to[0] & NODE_ID_SPARE;
}

static inline struct node *cache_decoded(struct cache *cache, node_id id)
{
	cache_kind(cache, id);
	return cache_node(cache, id);
}

/* The node behind @id, or at its direct target. */
static inline node_id cache_next(struct cache *cache, node_id id, enum outcome outcome)
{
	node_id next = cache_links(cache, id)->to[outcome] & ~NODE_ID_SPARE;

	return likely(next) ? next : cache_link(cache, id, outcome);
}

/*
 * A node that stands for just the instructions in @shape, which gives all but the
 * counts. Flow that stops between two branches is counted on these; nothing leads to them.
 */
node_id cache_fragment(struct cache *cache, const struct node *shape);

/* The first @nr_insns instructions of a node. */
node_id cache_cut(struct cache *cache, node_id id, unsigned int nr_insns);

/* Copies up to @size bytes of code, and returns how many there are. */
size_t cache_read(struct cache *cache, uint32_t view, uint64_t ip, uint8_t *to, size_t size);

/* The range of code that holds @ip in view @index. Valid until the next call. */
const struct image_code *cache_range(struct cache *cache, uint32_t index, uint64_t ip);

static inline uint64_t node_end(const struct node *node)
{
	return node->ip + node->nr_bytes;
}

static inline uint64_t node_target(const struct node *node)
{
	uint64_t target = node_end(node) + (int64_t)node->displacement;

	return node->mode == 32 ? (uint32_t)target : target;
}

static inline unsigned int node_length(const struct node *node, unsigned int index)
{
	return (node->lengths >> (NODE_LENGTH_BITS * index)) & INSN_MAX_LENGTH;
}

static inline uint64_t node_last_ip(const struct node *node)
{
	return node_end(node) - node_length(node, node->nr_insns - 1);
}

static inline void node_append(struct node *node, struct insn insn)
{
	node->lengths |= (uint64_t)insn.length << (NODE_LENGTH_BITS * node->nr_insns++);
	node->nr_bytes += insn.length;
	node->kind = insn.kind;
	node->displacement = insn.displacement;
}

/* How many of a node's instructions come before the one at @ip; -1 if none starts there. */
int node_index_of(const struct node *node, uint64_t ip);

#endif
