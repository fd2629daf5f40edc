// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "decode/runs.h"

#define FIRST_RUNS 2048u

/* A collision costs a mispredicted branch, so the table stays sparse while that is cheap. */
#define SPARSE_UP_TO_RUNS (1u << 17)

struct walk {
	struct run run;
	unsigned int nr_nodes, lead;
	node_id nodes[RUN_MAX_NODES];
	uint8_t taken[RUN_MAX_NODES];
};

int runs_init(struct runs *runs, struct cache *cache, struct block_store *store)
{
	*runs = (struct runs){ .cache = cache, .store = store, .mask = FIRST_RUNS - 1 };
	return arena_grow(&runs->table, FIRST_RUNS * sizeof(struct run));
}

void runs_fini(struct runs *runs)
{
	arena_free(&runs->table);
	arena_free(&runs->paths);
}

static bool take_bit(struct walk *walk)
{
	unsigned int oldest = 1u << (30 - __builtin_clz(walk->run.rest));
	bool bit = walk->run.rest & oldest;

	walk->run.rest = (walk->run.rest & (oldest - 1)) | oldest;
	if (!walk->lead)
		walk->lead = walk->nr_nodes;
	return bit;
}

static void push_return(struct cache *cache, struct run *run, node_id call)
{
	run->pushes[run->nr_pushes++] = cache_next(cache, call, OUTCOME_NOT_TAKEN);
	if (run->nr_pushes > run->peak)
		run->peak = run->nr_pushes;
}

/* Each of the pass_*() calls returns false where the run ends, having set how. */
static bool end_run(struct run *run, enum run_end end)
{
	run->end = end;
	return false;
}

static bool pass_cond(struct cache *cache, struct walk *walk)
{
	struct run *run = &walk->run;
	bool taken;

	if (run->rest == NO_BITS)
		return end_run(run, RUN_STUCK);
	taken = take_bit(walk);
	walk->taken[walk->nr_nodes - 1] = taken;
	run->next = cache_next(cache, run->next, taken);
	return run->rest != NO_BITS || end_run(run, RUN_AT_NODE);
}

static bool pass_return(struct walk *walk)
{
	struct run *run = &walk->run;
	bool compressed = run->rest != NO_BITS;

	if (compressed && !take_bit(walk))
		return end_run(run, RUN_STUCK);
	if (!run->nr_pushes)
		return end_run(run, RUN_AT_RETURN);
	run->next = run->pushes[--run->nr_pushes];
	if (!compressed)
		return end_run(run, RUN_AT_INDIRECT);
	return run->rest != NO_BITS || end_run(run, RUN_AT_NODE);
}

static inline bool pass_node(struct cache *cache, struct walk *walk)
{
	struct run *run = &walk->run;
	node_id id = run->next;
	enum insn_kind kind = cache_decoded(cache, id)->kind;
	bool pushes = kind == INSN_CALL || kind == INSN_INDIRECT_CALL;

	/* A run that has used no bit must not end early: it could lead back to itself. */
	if (unlikely(insn_is_missing(kind) || walk->nr_nodes == RUN_MAX_NODES ||
		     (pushes && run->nr_pushes == RUN_MAX_PUSHES)))
		return end_run(run, walk->lead ? RUN_AT_NODE : RUN_STUCK);
	walk->taken[walk->nr_nodes] = false;
	walk->nodes[walk->nr_nodes++] = id;

	if (kind == INSN_COND)
		return pass_cond(cache, walk);
	if (kind == INSN_RETURN)
		return pass_return(walk);
	if (pushes)
		push_return(cache, run, id);
	if (insn_needs_trace(kind))
		return end_run(run, RUN_AT_INDIRECT);
	run->next = cache_next(cache, id, insn_is_direct(kind));
	return true;
}

static void walk_run(struct cache *cache, uint32_t key, struct walk *walk)
{
	uint32_t bits = key & ((1u << NODE_ID_SHIFT) - 1);

	walk->run = (struct run){ .key = key, .next = key - bits, .rest = bits };
	walk->nr_nodes = 0;
	walk->lead = 0;
	while (pass_node(cache, walk))
		;
	if (walk->run.end == RUN_STUCK)
		walk->nr_nodes = 0;
	if (!walk->lead)
		walk->lead = walk->nr_nodes;
}

static void credit_nodes(struct cache *cache, const struct walk *walk, int64_t count)
{
	for (unsigned int i = 0; i < walk->nr_nodes; i++) {
		struct node *node = cache_node(cache, walk->nodes[i]);

		node->count += count;
		node->taken += count * walk->taken[i];
	}
}

static int add_path(struct runs *runs, struct walk *walk)
{
	size_t size = sizeof(struct run_path) + walk->nr_nodes * sizeof(void *);
	struct run_path *path;

	if (runs->paths_used > UINT32_MAX ||
	    arena_grow(&runs->paths, runs->paths_used + size + PATH_STRIDE * sizeof(void *)))
		return -ENOMEM;
	path = (struct run_path *)((char *)runs->paths.at + runs->paths_used);
	walk->run.path = runs->paths_used;
	runs->paths_used += size;

	path->nr_blocks = walk->nr_nodes;
	path->lead = walk->lead;
	for (unsigned int i = 0; i < walk->nr_nodes; i++) {
		struct node *node = cache_node(runs->cache, walk->nodes[i]);

		path->nr_insns += node->nr_insns;
		path->blocks[i] = block_of(runs->store, node, walk->taken[i]);
		if (!path->blocks[i])
			return -ENOMEM;
	}
	return 0;
}

static int grow_table(struct runs *runs)
{
	const struct run *old = runs->table.at;
	size_t nr_old = runs->mask + 1ul;
	struct arena table = { 0 };
	uint32_t mask;

	if (arena_grow(&table, 2 * nr_old * sizeof(*old)))
		return -ENOMEM;
	mask = table.size / sizeof(*old) - 1;
	for (size_t i = 0; i < nr_old; i++) {
		if (old[i].key)
			*run_probe(table.at, mask, old[i].key) = old[i];
	}
	arena_free(&runs->table);
	runs->table = table;
	runs->mask = mask;
	return 0;
}

static bool is_crowded(const struct runs *runs)
{
	return runs->nr_runs > runs->mask / (runs->mask < SPARSE_UP_TO_RUNS ? 4 : 2);
}

void runs_add(struct runs *runs, uint32_t key)
{
	struct walk walk;

	walk_run(runs->cache, key, &walk);
	if ((is_crowded(runs) && grow_table(runs)) || (runs->store && add_path(runs, &walk))) {
		runs->cache->failed = true;
		return;
	}
	if (!runs->store && walk.nr_nodes) {
		/* Many runs happen once. Paying for that now spares a second walk, when cold. */
		credit_nodes(runs->cache, &walk, 1);
		walk.run.count = -1;
	}
	*run_probe(runs->table.at, runs->mask, key) = walk.run;
	runs->nr_runs++;
}

void runs_settle(struct runs *runs)
{
	struct run *table = runs->table.at;
	struct walk walk;

	for (size_t i = 0; i <= runs->mask; i++) {
		if (!table[i].count)
			continue;
		walk_run(runs->cache, table[i].key, &walk);
		credit_nodes(runs->cache, &walk, table[i].count);
		table[i].count = 0;
	}
}
