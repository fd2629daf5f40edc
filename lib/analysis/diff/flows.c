// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Two threads' flows as sequences of branches. A branch is known by the files and the addresses in
 * them of its two ends, so neither ASLR nor the places where interrupts split blocks show. The
 * kernel's and guests' code is left out, as interrupts differ in every run.
 */
#include <ptmod/diff.h>

#include "analysis/hits.h"
#include "image/plt.h"
#include "util/map.h"
#include "util/pool.h"

/* The flows have joined where this many branches in a row are the same, or all that are left. */
#define JOIN_LENGTH 32

struct branch {
	uint64_t key;
	struct ptmod_flow_place place;
};

struct side {
	const struct ptmod_flow_diff_opts *opts;
	struct ptmod_trace *trace;
	struct ptmod_flow *flow;
	const struct ptmod_step *step;
	size_t next_block;
	struct map seen; /* threads, until the wanted one has come */
	bool has_thread, at_gap, ended;
	int32_t tid;
	uint64_t instructions;
	struct branch pending; /* its target has not run yet; unless its ip is 0 */

	uint32_t mapping; /* the last one met */
	uint64_t file_key, bias; /* its key is 0 if it is not compared */
	const struct ptmod_object *object; /* the last that was compared */
	struct plts plts;
	VEC(struct branch) window;
};

static uint64_t combine(uint64_t key, uint64_t more)
{
	return hash_bytes(&more, sizeof(more), key);
}

static void meet_mapping(struct side *side, uint32_t number)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(side->trace, number);
	const struct ptmod_object *object = mapping ? mapping->object : NULL;
	const char *pattern = side->opts->object;

	side->mapping = number;
	side->file_key = 0;
	if (!object || !(pattern ? path_matches(object->path, pattern) : is_program(object)))
		return;
	if (object != side->object)
		side->plts = plts_of(object);
	side->object = object;
	side->bias = mapping->bias;
	side->file_key = 1 | (object->build_id_size ?
				      hash_bytes(object->build_id, object->build_id_size, 0) :
				      hash_bytes(object->name, strlen(object->name), 0));
}

/* A stub goes to the dynamic linker in whichever thread happens to call it first. */
static bool is_in_plt(const struct side *side, uint64_t ip)
{
	return plts_hold(&side->plts, ip - side->bias);
}

/* 1 if the step is the thread's, else 0; or -ENOMEM. */
static int is_wanted(struct side *side, const struct ptmod_step *step)
{
	const struct ptmod_context *context = step->context;

	if (context->guest)
		return 0;
	if (!side->has_thread && step->nr_blocks) {
		if (!map_insert(&side->seen, (uint32_t)context->tid, 0))
			return -ENOMEM;
		side->has_thread = side->seen.len > side->opts->thread;
		side->tid = context->tid;
	}
	return side->has_thread && (context->tid == side->tid || (step->event && context->tid < 0));
}

/* 1 and the thread's next block; 0 at its end or at a gap. */
static int next_block(struct side *side, const struct ptmod_block **block, struct ptmod_error *err)
{
	while (!side->step || side->next_block == side->step->nr_blocks) {
		const struct ptmod_step *step;
		int status = side->ended ? 0 : ptmod_flow_next(side->flow, &step, err);

		side->step = NULL;
		side->ended = status <= 0;
		if (status <= 0)
			return status;
		status = is_wanted(side, step);
		if (status < 0)
			return error_nomem(err);
		if (status && step->event && step->event->type == PTMOD_EVENT_GAP)
			side->at_gap = side->ended = true;
		side->step = status ? step : NULL;
		side->next_block = 0;
	}
	*block = side->step->blocks[side->next_block++];
	side->instructions += (*block)->nr_insns;
	return 1;
}

/* 1 and the next branch, or 0. */
static int next_branch(struct side *side, struct branch *branch, struct ptmod_error *err)
{
	const struct ptmod_block *block = NULL;
	int status;

	while ((status = next_block(side, &block, err)) > 0 && block) {
		uint64_t last = ptmod_block_last_ip(block);

		if (is_kernel_address(block->ip))
			continue;
		if (block->mapping != side->mapping)
			meet_mapping(side, block->mapping);
		*branch = side->pending;
		side->pending = (struct branch){ 0 };
		if (side->file_key && block->last_class != PTMOD_CLASS_OTHER &&
		    block->last_class != PTMOD_CLASS_PTWRITE && !is_in_plt(side, last))
			side->pending = (struct branch){
				combine(side->file_key, last - side->bias),
				{ last, 0, block->mapping, 0, side->instructions, side->tid },
			};
		if (!branch->place.ip)
			continue;
		if (side->file_key) {
			branch->key = combine(branch->key ^ side->file_key, block->ip - side->bias);
			branch->place.target = block->ip;
			branch->place.target_mapping = block->mapping;
		}
		return 1;
	}
	*branch = (struct branch){ .place.tid = side->tid };
	return status < 0 ? status : 0;
}

static int fill_window(struct side *side, struct branch first, struct ptmod_error *err)
{
	int status = first.place.ip != 0;

	while (status > 0 && side->window.len < PTMOD_DIFF_JOIN_WINDOW + JOIN_LENGTH) {
		if (vec_push(&side->window, first))
			return error_nomem(err);
		status = next_branch(side, &first, err);
	}
	return status < 0 ? status : 0;
}

/* Of the branches from @start on; 0 if there are too few, unless the thread ends with them. */
static uint64_t sequence_key(const struct side *side, size_t start)
{
	size_t end = min_u64(start + JOIN_LENGTH, side->window.len);
	uint64_t key = 0;

	if (end - start < JOIN_LENGTH && (!side->ended || side->at_gap))
		return 0;
	for (size_t i = start; i < end; i++)
		key = combine(key, side->window.at[i].key);
	return key;
}

/* The join that the fewest branches, of both flows together, lead to. */
static int find_join(struct ptmod_flow_diff *diff, const struct side sides[2])
{
	struct map first = { 0 };
	int status = 0;

	for (size_t i = sides[0].window.len; !status && i--;) {
		uint64_t *slot = map_insert(&first, sequence_key(&sides[0], i), 0);

		status = slot ? 0 : -ENOMEM;
		if (slot)
			*slot = i;
	}
	for (size_t i = 0; !status && i < sides[1].window.len; i++) {
		uint64_t key = sequence_key(&sides[1], i);
		const uint64_t *at = key ? map_find(&first, key, 0) : NULL;

		if (!at || (diff->joined && *at + i >= diff->apart[0] + diff->apart[1]))
			continue;
		diff->joined = true;
		diff->apart[0] = *at;
		diff->apart[1] = i;
		diff->join[0] = sides[0].window.at[*at].place;
		diff->join[1] = sides[1].window.at[i].place;
	}
	map_free(&first);
	return status;
}

static int walk_in_step(struct ptmod_flow_diff *diff, struct side sides[2], struct ptmod_error *err)
{
	struct branch now[2];

	for (;; diff->same_branches++) {
		for (int i = 0; i < 2; i++) {
			int status = next_branch(&sides[i], &now[i], err);

			if (status < 0)
				return status;
			if (!status && !diff->same_branches && !sides[i].at_gap)
				return error_set(
					err, -ENODATA,
					"in %s, that thread has no branch to compare; choose another, or other code with --object",
					ptmod_trace_info(sides[i].trace)->name);
			if (!status && sides[i].at_gap)
				diff->verdict = PTMOD_FLOWS_UNKNOWN;
		}
		if (diff->verdict || (!now[0].place.ip && !now[1].place.ip))
			return 0;
		if (now[0].key != now[1].key)
			break;
	}
	diff->verdict = PTMOD_FLOWS_PART;
	for (int i = 0; i < 2; i++) {
		int status = fill_window(&sides[i], now[i], err);

		if (status)
			return status;
		diff->part[i] = now[i].place;
	}
	return find_join(diff, sides) ? error_nomem(err) : 0;
}

int ptmod_diff_flows(struct ptmod_flow_diff *result, struct ptmod_trace *const traces[2],
		     const struct ptmod_flow_diff_opts *theirs, struct ptmod_error *err)
{
	struct ptmod_flow_diff diff = { .size = sizeof(diff) };
	struct ptmod_flow_diff_opts opts;
	struct side sides[2] = { { .opts = &opts, .trace = traces[0] },
				 { .opts = &opts, .trace = traces[1] } };
	int status = sized_import(&opts, sizeof(opts), theirs, err);

	for (int i = 0; !status && i < 2; i++)
		status = ptmod_flow_open(&sides[i].flow, traces[i], opts.decode, err);
	status = status ?: walk_in_step(&diff, sides, err);
	for (int i = 0; i < 2; i++) {
		if (sides[i].flow)
			ptmod_flow_close(sides[i].flow);
		map_free(&sides[i].seen);
		vec_free(&sides[i].window);
	}
	sized_export(result, &diff, sizeof(diff));
	return status;
}
