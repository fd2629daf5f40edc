// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * From a worker's log of runs to the hops of each step, for the folder.
 *
 * Which runs have hops cannot be predicted, so the log is read in short passes without branches:
 * one picks those runs by their briefs, and the next copies their hops.
 */
#include "callstack/folder.h"
#include "decode/cache/code_cache.h"
#include "decode/engine/flow_batch.h"

/* Entries of the log in one pass: few, so that what it leaves stays in the CPU's cache. */
#define PASS_RUNS 256
#define PASS_HOPS (4 * PASS_RUNS)

/* Where a new time splits a run. Zero until one does. */
struct halves {
	uint32_t lead_last, rest_first; /* nodes; 0 if there is no rest */
	uint32_t lead_instructions;
};

struct outline_worker {
	struct sites sites;
	struct scripts scripts;
	struct arena halves; /* by run */
	struct folder folder;
	const struct runs *runs;
	uint64_t flushes, generation; /* of the cache and the outliner that the sites are for */

	/* Of the step under way. */
	uint32_t position; /* its instructions so far */
	uint32_t last; /* node */
	bool begun;
	bool follows; /* a step in the same context, with no event between */
	bool goes_on; /* and in the place where that ended */
	size_t nr_hops;
	struct hop hops[PASS_HOPS + RUN_MAX_NODES + HOP_STRIDE];
};

/* A run that may have hops, at its start or within. */
struct pick {
	uint32_t index; /* in the log */
	uint32_t position;
	uint32_t differences; /* between its entry and the exit before */
};

static const struct script *script_of(const struct outline_worker *worker, uint32_t entry)
{
	return (const struct script *)worker->scripts.scripts.at + entry;
}

static void pass_on_hops(struct outline_worker *worker)
{
	folder_take(&worker->folder, worker->hops, worker->nr_hops);
	worker->nr_hops = 0;
}

static always_inline void take_node(struct outline_worker *worker, uint32_t node)
{
	const struct site *site = site_filled(&worker->sites, node);

	if (!worker->begun) {
		worker->goes_on =
			worker->follows && site_stays(site_at(&worker->sites, worker->last), site);
		folder_begin(&worker->folder, node);
	} else if (!site_stays(site_at(&worker->sites, worker->last), site)) {
		worker->hops[worker->nr_hops++] =
			(struct hop){ worker->last, node, worker->position };
	}
	if (worker->nr_hops >= PASS_HOPS)
		pass_on_hops(worker);
	worker->begun = true;
	worker->position += site->nr_insns;
	worker->last = node;
}

/* Takes a run node by node: its lead, the rest, or with neither flag in @entry all of it. */
static void take_path(struct outline_worker *worker, uint32_t entry)
{
	const struct script *script = script_of(worker, entry & ~LOG_FLAGS);
	const uint32_t *paths = worker->runs->paths.at;
	uint32_t unwanted = (entry & LOG_LEAD) ? LOG_REST : (entry & LOG_REST) ? LOG_LEAD : 0;
	uint32_t part = LOG_LEAD;

	for (uint32_t i = script->path; i < script[1].path; i++) {
		if (part != unwanted)
			take_node(worker, paths[i] >> NODE_ID_SHIFT);
		if (insn_needs_trace(cache_kind(worker->sites.cache, paths[i])))
			part = LOG_REST;
	}
}

static noinline void find_halves(struct outline_worker *worker, uint32_t run, struct halves *halves)
{
	const struct script *script = script_of(worker, run);
	const uint32_t *paths = worker->runs->paths.at;
	uint32_t i = script->path;

	do {
		halves->lead_last = paths[i] >> NODE_ID_SHIFT;
		halves->lead_instructions += site_at(&worker->sites, halves->lead_last)->nr_insns;
	} while (!insn_needs_trace(cache_kind(worker->sites.cache, paths[i++])) &&
		 i < script[1].path);
	halves->rest_first = i < script[1].path ? paths[i] >> NODE_ID_SHIFT : 0;
}

/* Takes what take_path() does. A run without hops needs only the two ends of each half. */
static void take_half(struct outline_worker *worker, uint32_t entry)
{
	uint32_t run = entry & ~LOG_FLAGS, first, instructions;
	uint64_t brief = ((const uint64_t *)worker->scripts.briefs.at)[run];
	struct halves *halves = (struct halves *)worker->halves.at + run;
	const struct script *script = script_of(worker, run);

	if (!(entry & LOG_FLAGS) || brief_entry(brief) & BRIEF_HAS_HOPS) {
		take_path(worker, entry);
		return;
	}
	if (unlikely(!halves->lead_instructions))
		find_halves(worker, run, halves);
	first = entry & LOG_LEAD ? script->first : halves->rest_first;
	if (!first)
		return;
	instructions = entry & LOG_LEAD ? halves->lead_instructions :
					  brief_instructions(brief) - halves->lead_instructions;
	take_node(worker, first);
	worker->position += instructions - site_at(&worker->sites, first)->nr_insns;
	worker->last = entry & LOG_LEAD ? halves->lead_last : script->last;
}

/* Three of these hold HOP_STRIDE hops. */
typedef uint32_t words __attribute__((__vector_size__(16), __aligned__(4), __may_alias__));

/* @before is the last node of the run before. */
static always_inline struct hop *copy_hops(struct outline_worker *worker, struct hop *to,
					   uint32_t before, uint32_t entry, const struct pick *pick)
{
	const struct script *script = script_of(worker, entry);
	const struct hop *from = (const struct hop *)worker->scripts.hops.at + script->hops;
	uint32_t count = script[1].hops - script->hops, done = 0, position = pick->position;
	words positions = { position, position, position, position };

	*to = (struct hop){ before, script->first, position };
	to += (pick->differences & NO_PLACE) != 0;
	do {
		const words *in = (const words *)(from + done);
		words *out = (words *)(to + done);

		out[0] = in[0] + (positions & (words){ 0, 0, ~0u, 0 });
		out[1] = in[1] + (positions & (words){ 0, ~0u, 0, 0 });
		out[2] = in[2] + (positions & (words){ ~0u, 0, 0, ~0u });
		done += HOP_STRIDE;
	} while (unlikely(done < count));
	return to + count;
}

/* Takes up to @count entries, until one that is no whole run. Returns how many it took. */
static size_t take_runs(struct outline_worker *worker, const uint32_t *log, size_t count)
{
	const struct site *last = site_at(&worker->sites, worker->last);
	uint32_t exit = last->exit == EXIT_JUMP ? last->place : BRIEF_NO_EXIT;
	const uint64_t *briefs = worker->scripts.briefs.at;
	const struct hop *hops = worker->scripts.hops.at;
	struct hop *hop = worker->hops + worker->nr_hops;
	struct pick picks[PASS_RUNS], *end = picks;
	uint32_t position = worker->position, taken;

	for (taken = 0; taken < count && likely(!(log[taken] & LOG_FLAGS)); taken++) {
		uint64_t brief = briefs[log[taken]];
		uint32_t differences = brief_entry(brief) ^ exit;

		*end = (struct pick){ taken, position, differences };
		end += differences != 0;
		exit = brief_exit(brief);
		position += brief_instructions(brief);
	}
	/* Once a script is here, so that all their misses overlap. */
	for (const struct pick *pick = picks; pick < end; pick++)
		__builtin_prefetch(hops + script_of(worker, log[pick->index])->hops);
	for (const struct pick *pick = picks; pick < end; pick++) {
		uint32_t before =
			pick->index ? script_of(worker, log[pick->index - 1])->last : worker->last;

		hop = copy_hops(worker, hop, before, log[pick->index], pick);
		if (unlikely(hop >= worker->hops + PASS_HOPS)) {
			folder_take(&worker->folder, worker->hops, hop - worker->hops);
			hop = worker->hops;
		}
	}
	worker->nr_hops = hop - worker->hops;
	worker->position = position;
	worker->last = script_of(worker, log[taken - 1])->last;
	return taken;
}

/* Returns its instructions. */
static uint32_t outline_step(struct outline_worker *worker, const uint32_t *log, size_t count)
{
	worker->position = 0;
	worker->begun = false;
	for (size_t i = 0; i < count;) {
		if (log[i] & LOG_NODE)
			take_node(worker, log[i++] & ~LOG_FLAGS);
		else if ((log[i] & LOG_FLAGS) || !worker->begun)
			take_half(worker, log[i++]);
		else
			i += take_runs(worker, log + i, min_u64(count - i, PASS_RUNS));
	}
	if (worker->begun) {
		if (worker->nr_hops)
			pass_on_hops(worker);
		folder_end(&worker->folder, worker->last, worker->position);
	}
	return worker->position;
}

static void outline_steps(struct outline_worker *worker, struct flow_batch *batch)
{
	const struct outline *outline = worker->folder.outline;
	size_t kept = 0;

	vec_for_each(step, &batch->steps) {
		size_t first = outline->stretches.len;

		worker->follows = kept && batch->steps.at[kept - 1].nr_blocks &&
				  batch->steps.at[kept - 1].context == step->context;
		if (step->nr_blocks) {
			batch->subtotals.instructions += outline_step(
				worker, batch->log.at + step->first_block, step->nr_blocks);
			step->first_block = first;
			step->nr_blocks = outline->stretches.len - first;
			if (!step->nr_blocks)
				continue;
			outline->stretches.at[first].is_quiet =
				worker->goes_on && step->nr_blocks == 1 &&
				!outline->stretches.at[first].folded_frames;
		}
		batch->steps.at[kept++] = *step;
	}
	batch->steps.len = kept;
}

static void free_outline(struct flow_digest *digest)
{
	struct outline *outline = (struct outline *)digest;

	vec_free(&outline->stretches);
	vec_free(&outline->sums);
	free(outline);
}

static void forget_code(struct outline_worker *worker)
{
	sites_fini(&worker->sites);
	scripts_free(&worker->scripts);
	arena_free(&worker->halves);
	folder_free(&worker->folder);
}

static void free_worker(void *worker)
{
	forget_code(worker);
	free(worker);
}

static int follow_cache(struct outline_worker *worker, const struct outliner *outliner,
			struct code_cache *code)
{
	if (!worker->sites.store || worker->flushes != code->flushes ||
	    worker->generation != outliner->generation) {
		forget_code(worker);
		worker->flushes = code->flushes;
		worker->generation = outliner->generation;
		if (sites_init(&worker->sites, outliner->trace, &code->cache, outliner->unfolded))
			return -ENOMEM;
	}
	worker->runs = &code->runs;
	worker->folder.sites = &worker->sites;
	worker->folder.folding = outliner->folding;
	if (arena_reserve(&worker->halves, code->runs.nr_runs * sizeof(struct halves)))
		return -ENOMEM;
	return scripts_update(&worker->scripts, &worker->sites, &code->runs);
}

static int condense(const struct flow_condenser *condenser, void **state, struct code_cache *code,
		    struct flow_batch *batch)
{
	struct outline *outline = (struct outline *)batch->digest ?: calloc(1, sizeof(*outline));
	struct outline_worker *worker = *state ?: calloc(1, sizeof(*worker));

	*state = worker;
	if (!outline)
		return -ENOMEM;
	outline->digest.free = free_outline;
	batch->digest = &outline->digest;
	if (!worker || follow_cache(worker, (const struct outliner *)condenser, code))
		return -ENOMEM;
	outline->stretches.len = 0;
	outline->sums.len = 0;
	worker->folder.outline = outline;
	outline_steps(worker, batch);
	outline->may_have_ptwrite_bits = worker->sites.has_ptwrite_bits;
	batch->store = block_store_get(worker->sites.store);
	return worker->sites.failed ? -ENOMEM : 0;
}

void outliner_init(struct outliner *outliner, struct ptmod_trace *trace)
{
	*outliner = (struct outliner){ .condenser = { condense, free_worker }, .trace = trace };
}

void outliner_fini(struct outliner *outliner)
{
	free(outliner->unfolded);
}

int outliner_keep_unfolded(struct outliner *outliner, const char *name)
{
	if (name && outliner->unfolded ? !strcmp(name, outliner->unfolded) :
					 name == outliner->unfolded)
		return 0;
	free(outliner->unfolded);
	outliner->unfolded = name ? strdup(name) : NULL;
	outliner->generation++;
	return name && !outliner->unfolded ? -ENOMEM : 0;
}
