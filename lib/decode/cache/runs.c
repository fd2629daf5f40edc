// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Working out runs, and the hash table that holds them.
 *
 * A run depends only on its key and tag, never on the return stack or the time, so it holds
 * wherever its node does. What cannot be settled that way is RUN_STUCK, and left to the slow path.
 * The table is probed linearly and nothing is deleted; key 0 marks a free slot.
 */
#include "decode/cache/runs.h"

#define FIRST_RUNS 2048u

/* A full bucket costs a mispredicted branch, so the table stays sparse while that is cheap. */
#define SPARSE_UP_TO_RUNS (1u << 16)

/* Settling prefetches the node this many steps on, and so reads past the last. */
#define SETTLE_AHEAD 48

#define SHORT_PATH_SIZE (16 * sizeof(uint32_t))

/* A pass over the table looks at this many slots together. */
#define SCAN_STRIDE 64

struct walk {
	struct run run;
	uint64_t target; /* of a TIP */
	unsigned int nr_steps, lead;
	uint32_t steps[RUN_MAX_NODES];
};

static unsigned int shift_for(const struct runs *runs)
{
	return __builtin_clz(runs_table_len(runs) / RUNS_PER_BUCKET) + 1;
}

void runs_fini(struct runs *runs)
{
	arena_free(&runs->table);
	arena_free(&runs->counts);
	arena_free(&runs->history);
	arena_free(&runs->paths);
}

static bool take_bit(struct walk *walk)
{
	unsigned int oldest = 1u << (30 - __builtin_clz(walk->run.rest));
	bool bit = walk->run.rest & oldest;

	walk->run.rest = (walk->run.rest & (oldest - 1)) | oldest;
	if (!walk->lead)
		walk->lead = walk->nr_steps;
	return bit;
}

/* This and the pass_*() calls return whether the run goes on. */
static bool get_stuck(struct walk *walk)
{
	walk->run.growth = RUN_STUCK;
	walk->nr_steps = 1;
	walk->steps[0] = 0;
	return false;
}

static bool pass_cond(struct cache *cache, struct walk *walk)
{
	struct run *run = &walk->run;
	bool taken;

	if (run->rest == NO_BITS)
		return get_stuck(walk);
	taken = take_bit(walk);
	walk->steps[walk->nr_steps - 1] |= taken * STEP_TAKEN;
	run->next = cache_next(cache, run->next, taken);
	return run->rest != NO_BITS;
}

static bool pass_tip(struct cache *cache, struct walk *walk)
{
	const struct node *node = cache_node(cache, walk->run.next);

	/* The other half of the addresses has another view, which is not in the key. */
	if ((node->ip ^ walk->target) >> 63)
		return get_stuck(walk);
	walk->run.next = cache_find(cache, node->view, walk->target);
	return false;
}

static bool pass_return(struct cache *cache, struct walk *walk)
{
	struct run *run = &walk->run;

	run->growth--;
	/* With no bit left, the return has a TIP. A compressed one is always a taken bit. */
	if (run->rest == NO_BITS)
		return pass_tip(cache, walk);
	if (!take_bit(walk))
		return get_stuck(walk);
	run->next = run->growth < 0 ? 0 : run->tail.pushes[run->growth];
	return run->next && run->rest != NO_BITS;
}

static always_inline bool pass_node(struct cache *cache, struct walk *walk)
{
	struct run *run = &walk->run;
	node_id id = run->next;
	enum insn_kind kind = cache_kind(cache, id);
	bool pushes = kind == INSN_CALL || kind == INSN_INDIRECT_CALL;

	/* A run that has used no bit must not end early: it could lead back to itself. */
	if (unlikely(insn_is_missing(kind) || walk->nr_steps == RUN_MAX_NODES ||
		     (pushes && run->growth == RUN_MAX_PUSHES)))
		return walk->lead ? false : get_stuck(walk);
	walk->steps[walk->nr_steps++] = id;

	if (kind == INSN_COND)
		return pass_cond(cache, walk);
	if (kind == INSN_RETURN)
		return pass_return(cache, walk);
	if (pushes)
		run->tail.pushes[run->growth++] = cache_next(cache, id, OUTCOME_NOT_TAKEN);
	if (!insn_needs_trace(kind)) {
		run->next = cache_next(cache, id, insn_is_direct(kind));
		return true;
	}
	if (run->rest == NO_BITS)
		return pass_tip(cache, walk);
	/* Bits are left, so the CPU has held back this branch's TIP until after the TNT. */
	run->growth += RUN_DEFERS;
	return false;
}

/* For a flow: the blocks that the fast path copies each time it takes the run. */
static int add_blocks(struct runs *runs, struct walk *walk)
{
	size_t size = sizeof(struct run_path) + walk->nr_steps * sizeof(void *);
	struct run_path *path;

	if (runs->paths_used > UINT32_MAX ||
	    arena_reserve(&runs->paths, runs->paths_used + size + PATH_STRIDE * sizeof(void *)))
		return -ENOMEM;
	path = (struct run_path *)((char *)runs->paths.at + runs->paths_used);
	walk->run.tail.index = runs->paths_used;
	runs->paths_used += size;

	path->nr_blocks = walk->nr_steps;
	path->lead = walk->lead ?: walk->nr_steps;
	for (unsigned int i = 0; i < walk->nr_steps; i++) {
		struct node *node = cache_node(runs->cache, walk->steps[i]);

		path->nr_insns += node->nr_insns;
		path->blocks[i] = block_of(runs->store, node, walk->steps[i] & STEP_TAKEN);
		if (!path->blocks[i])
			return -ENOMEM;
	}
	return 0;
}

/* For counting: the nodes among which runs_settle() shares the run's count. */
static int add_nodes(struct runs *runs, struct walk *walk)
{
	size_t size = walk->nr_steps * sizeof(walk->steps[0]);

	if (arena_reserve(&runs->paths, runs->paths_used + sizeof(walk->steps) +
						SETTLE_AHEAD * sizeof(uint32_t)) ||
	    arena_reserve(&runs->counts, (runs->nr_runs + 1ul) * sizeof(uint32_t)) ||
	    arena_reserve(&runs->history, (runs->nr_runs + 1ul) * sizeof(struct run_history)))
		return -ENOMEM;
	((struct run_history *)runs->history.at)[runs->nr_runs].start = walk->run.key;
	walk->steps[walk->nr_steps - 1] |= STEP_LAST;
	/* Nearly all are short, and a copy of one size takes no branch. */
	memcpy((char *)runs->paths.at + runs->paths_used, walk->steps, SHORT_PATH_SIZE);
	if (unlikely(size > SHORT_PATH_SIZE))
		memcpy((char *)runs->paths.at + runs->paths_used, walk->steps, size);
	runs->paths_used += size;
	walk->run.tail.index = runs->nr_runs;
	return 0;
}

/* The run with this key, or the empty slot where the search for it ends. */
static inline struct run *probe(const struct runs *runs, size_t home, uint32_t key, uint64_t tag)
{
	for (size_t i = home;; i++) {
		struct run *run = (struct run *)runs->table.at + (i & (runs_table_len(runs) - 1));

		if (!run->key || !run_differs(run, key, tag))
			return run;
	}
}

/* The empty slot for @run, if the search for it stays at or above slot @lowest. */
static struct run *slot_above(const struct runs *runs, const struct run *run, size_t lowest)
{
	size_t home = run_home(runs->shift, run->key, run_tag(run));
	struct run *table = runs->table.at;

	for (size_t i = home; home >= lowest && i < runs_table_len(runs); i++) {
		if (!table[i].key)
			return &table[i];
	}
	return NULL;
}

/* A bit for each of SCAN_STRIDE slots, the last lowest. A branch for each would be mispredicted. */
static uint64_t slots_in_use(const struct run *slots)
{
	uint64_t used = 0;

#pragma GCC unroll 8
	for (int i = 0; i < SCAN_STRIDE; i++)
		used += used + (slots[i].key != 0);
	return used;
}

/*
 * Doubles the table in place, as fresh pages cost more than the moves. A run's home doubles too,
 * so going down, nearly every run finds its slot among those that have been dealt with.
 */
static int grow_table(struct runs *runs)
{
	size_t old_len = runs_table_len(runs);
	VEC(struct run) left_over = { 0 };
	struct run *table;

	if (arena_grow(&runs->table, 2 * runs->table.size))
		return -ENOMEM;
	runs->shift = shift_for(runs);
	table = runs->table.at;
	for (size_t end = old_len; end; end -= SCAN_STRIDE) {
		for (uint64_t used = slots_in_use(table + end - SCAN_STRIDE); used;
		     used &= used - 1) {
			size_t i = end - 1 - __builtin_ctzll(used);
			struct run run = table[i], *slot;

			table[i].key = 0;
			slot = slot_above(runs, &run, i);
			if (slot)
				*slot = run;
			else if (vec_push(&left_over, run))
				runs->cache->failed = true;
		}
	}
	vec_for_each(run, &left_over)
		*probe(runs, run_home(runs->shift, run->key, run_tag(run)), run->key,
		       run_tag(run)) = *run;
	vec_free(&left_over);
	return 0;
}

static bool is_crowded(const struct runs *runs)
{
	size_t len = runs_table_len(runs);

	if (len <= SPARSE_UP_TO_RUNS)
		return runs->nr_runs > len / 4;
	return runs->nr_runs > len / 2;
}

/* All slots from @bucket to @slot are in use, so the runs that this moves on can still be found. */
static inline struct run *put_in_front(struct run *bucket, struct run *slot, struct run run)
{
	struct run *second = bucket + (slot != bucket);

	*slot = *second;
	*second = *bucket;
	bucket[0] = run;
	return bucket;
}

struct run *runs_find(struct runs *runs, uint32_t key, uint64_t tag)
{
	size_t home = run_home(runs->shift, key, tag);
	struct run *run = probe(runs, home, key, tag);

	return run->key ? put_in_front((struct run *)runs->table.at + home, run, *run) : NULL;
}

static struct run *store_run(struct runs *runs, struct walk *walk)
{
	uint64_t tag = run_tag(&walk->run);
	uint32_t key = walk->run.key;
	size_t home;

	if (runs->cache->failed || (is_crowded(runs) && grow_table(runs)) ||
	    (runs->store ? add_blocks(runs, walk) : add_nodes(runs, walk))) {
		runs->cache->failed = true;
		return NULL;
	}
	runs->nr_runs++;
	home = run_home(runs->shift, key, tag);
	return put_in_front((struct run *)runs->table.at + home, probe(runs, home, key, tag),
			    walk->run);
}

static void start_walk(struct walk *walk, uint32_t key, uint64_t tag)
{
	walk->run = (struct run){ .key = key,
				  .tag_low = tag,
				  .tag_high = tag >> 32,
				  .rest = key & KEY_BITS,
				  .next = key & ~NODE_ID_SPARE };
	walk->target = tag_to_ip(tag);
	walk->nr_steps = 0;
	walk->lead = 0;
}

static void walk_packet(struct cache *cache, struct walk *walk)
{
	while (pass_node(cache, walk))
		;
}

/* Takes one more packet, a TNT's @bits or else the TIP, if the run can use some of it. */
static bool walk_on(struct cache *cache, struct walk *walk, unsigned int bits)
{
	unsigned int nr_steps = walk->nr_steps, first_step = walk->steps[0], lead = walk->lead;
	struct run before = walk->run;

	if (before.rest != NO_BITS || before.growth < 0 || before.growth >= RUN_DEFERS)
		return false;
	walk->run.rest = bits;
	walk->lead = 0;
	walk_packet(cache, walk);
	walk->lead = lead;
	if (walk->run.growth < RUN_DEFERS)
		return true;
	walk->run = before;
	walk->nr_steps = nr_steps;
	walk->steps[0] = first_step;
	return false;
}

/* Returns what it took, for run.next. */
static unsigned int walk_ahead(struct cache *cache, struct walk *walk)
{
	unsigned int taken = 0;

	if (walk->run.key & KEY_HAS_TIP)
		return walk_on(cache, walk, NO_BITS) ? NEXT_TIP_TAKEN : 0;
	for (uint32_t tnts = walk->run.tag_low; tnts && walk_on(cache, walk, (uint8_t)tnts >> 1);
	     tnts >>= 8)
		taken++;
	return taken;
}

static inline node_id with_lookahead(const struct cache *cache, node_id id)
{
	return (id & ~NEXT_LOOKAHEAD) | (cache_links(cache, id)->to[1] & NEXT_LOOKAHEAD);
}

/* Node 0 never has a lookahead, so it stays 0. */
static inline void copy_lookahead(struct run *run, const struct cache *cache)
{
	run->next = with_lookahead(cache, run->next);
#pragma GCC unroll 3
	for (int i = 0; i < RUN_MAX_PUSHES; i++)
		run->tail.pushes[i] = with_lookahead(cache, run->tail.pushes[i]);
}

void runs_copy_lookaheads(struct runs *runs)
{
	struct run *slots = runs->table.at, *end = slots + runs_table_len(runs);

	for (; slots < end; slots += SCAN_STRIDE) {
		for (uint64_t used = slots_in_use(slots); used; used &= used - 1)
			copy_lookahead(&slots[SCAN_STRIDE - 1 - __builtin_ctzll(used)],
				       runs->cache);
	}
}

struct run *runs_add(struct runs *runs, uint32_t key, uint64_t tag)
{
	unsigned int taken = NEXT_TIP_TAKEN;
	struct walk walk;

	start_walk(&walk, key, tag);
	walk_packet(runs->cache, &walk);
	if ((key & KEY_BITS) != NO_BITS) {
		bool is_long = tag || (key & KEY_HAS_TIP);

		taken = is_long ? walk_ahead(runs->cache, &walk) : 0;
		runs->nr_long_added += is_long;
	}
	walk.run.next |= taken;
	if (runs->has_lookahead)
		copy_lookahead(&walk.run, runs->cache);
	return store_run(runs, &walk);
}

int runs_init(struct runs *runs, struct cache *cache, struct block_store *store)
{
	struct walk idle = { .run = { .key = IDLE_RUN_KEY, .rest = IDLE_RUN_KEY }, .nr_steps = 1 };

	*runs = (struct runs){ .cache = cache, .store = store };
	if (arena_grow(&runs->table, FIRST_RUNS * sizeof(struct run)))
		return -ENOMEM;
	runs->shift = shift_for(runs);
	return store || store_run(runs, &idle) ? 0 : -ENOMEM;
}

void runs_settle(struct runs *runs)
{
	const uint32_t *steps = runs->paths.at;
	struct run_history *history = runs->history.at;
	uint32_t *counts = runs->counts.at;
	size_t nr_steps = runs->paths_used / sizeof(*steps), run = 0;
	struct node *nodes = runs->cache->nodes.at;

	/* One loop without a branch, since the lengths of runs cannot be predicted. */
	for (size_t i = 0; i < nr_steps; i++) {
		struct node *node = &nodes[steps[i] >> NODE_ID_SHIFT];
		uint64_t count = counts[run];

		__builtin_prefetch(&nodes[steps[i + SETTLE_AHEAD] >> NODE_ID_SHIFT].count);
		node->count += count;
		node->taken += count * (steps[i] & STEP_TAKEN);
		run += !!(steps[i] & STEP_LAST);
	}
	for (size_t i = 0; i < run; i++) {
		/*
		 * It wraps, and so keeps the visits since the last review as the count goes to 0.
		 */
		history[i].count -= counts[i];
		counts[i] = 0;
	}
}
