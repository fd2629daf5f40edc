// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "decode/engine/emit.h"

#define CR3_PAGE_MASK (~0xfffull)
#define CR3_PTI_USER_BIT 0x1000ull
#define CR3_PTI_USER_PCID 0x800ull

static void check(struct sink *sink, int ret)
{
	if (unlikely(ret))
		sink->worker->cache.failed = true;
}

static void add_step(struct sink *sink, struct chunk_step step)
{
	struct chunk *chunk = sink->chunk;

	if (unlikely(!sink->context_stored)) {
		check(sink, vec_push(&chunk->contexts, sink->context));
		sink->context_stored = true;
	}
	step.context = chunk->contexts.len - 1;
	check(sink, vec_push(&chunk->steps, step));
}

static void end_step(struct sink *sink)
{
	size_t first = sink->blocks_in_steps;

	if (!sink->chunk || sink->chunk->blocks.len == first)
		return;
	sink->blocks_in_steps = sink->chunk->blocks.len;
	add_step(sink, (struct chunk_step){ .tsc = sink->tsc,
					    .first_block = first,
					    .nr_blocks = sink->blocks_in_steps - first });
}

static void add_event(struct sink *sink, uint64_t tsc, const struct ptmod_event *event)
{
	if (!sink->chunk)
		return;
	end_step(sink);
	add_step(sink, (struct chunk_step){ .tsc = tsc, .event = sink->chunk->events.len });
	check(sink, vec_push(&sink->chunk->events, *event));
}

void sink_attach(struct sink *sink, struct worker *worker, struct chunk *chunk)
{
	sink->worker = worker;
	sink->chunk = chunk;
	sink->blocks_in_steps = 0;
	sink->context_stored = false;
	if (chunk)
		chunk->store = block_store_get(worker->runs.store);
}

void sink_detach(struct sink *sink, struct subtotals *subtotals)
{
	end_step(sink);
	*subtotals = sink->subtotals;
	sink->subtotals = (struct subtotals){ 0 };
	sink->chunk = NULL;
}

/*
 * Page-table isolation gives a process a second table, a page up. Only Linux's mark in the PCID
 * tells that from another process's table, which other guests may well put there.
 */
static bool is_same_space(uint64_t wanted, uint64_t cr3)
{
	wanted &= CR3_PAGE_MASK;
	return (cr3 & CR3_PAGE_MASK) == wanted ||
	       (cr3 & CR3_PTI_USER_PCID && (cr3 & CR3_PAGE_MASK) == (wanted | CR3_PTI_USER_BIT));
}

static bool is_wanted(const struct ptmod_decode_opts *opts, const struct ptmod_context *context)
{
	if (opts->side != PTMOD_SIDE_BOTH && context->guest != (opts->side == PTMOD_SIDE_GUEST))
		return false;
	return (!opts->pid || opts->pid == context->pid) &&
	       (!opts->tid || opts->tid == context->tid) &&
	       (!opts->vm || opts->vm == context->vm) &&
	       (!opts->vcpu_plus_one || opts->vcpu_plus_one - 1 == context->vcpu) &&
	       (!opts->cr3 || is_same_space(opts->cr3, context->cr3));
}

static void update_muted(struct sink *sink)
{
	sink->muted = !sink->wanted || sink->tsc < sink->opts->from_tsc ||
		      sink->tsc >= sink->opts->to_tsc;
	if (!sink->muted && sink->time_is_known && sink->tsc)
		subtotals_add_time(&sink->subtotals, sink->tsc);
}

void sink_set_context(struct sink *sink, const struct ptmod_context *context)
{
	end_step(sink);
	sink->context = *context;
	sink->context_stored = false;
	sink->wanted = is_wanted(sink->opts, context);
	update_muted(sink);
}

void sink_set_time(struct sink *sink, uint64_t tsc)
{
	end_step(sink);
	sink->tsc = tsc;
	update_muted(sink);
}

void sink_time_is_known(struct sink *sink, bool known)
{
	sink->time_is_known = known;
	update_muted(sink);
}

void sink_block(struct sink *sink, node_id id, enum outcome outcome)
{
	struct node *node = cache_node(&sink->worker->cache, id);
	const struct ptmod_block *block;

	if (unlikely(sink->gap.open))
		sink_close_gap(sink);
	if (sink->muted)
		return;
	if (!sink->chunk) {
		node->count++;
		node->taken += outcome == OUTCOME_TAKEN;
		return;
	}
	block = block_of(sink->worker->runs.store, node, outcome);
	check(sink, !block || vec_push(&sink->chunk->blocks, block));
	sink->subtotals.instructions += node->nr_insns;
}

void sink_event(struct sink *sink, const struct ptmod_event *event)
{
	if (unlikely(sink->gap.open))
		sink_close_gap(sink);
	if (!sink->muted)
		add_event(sink, sink->tsc, event);
}

void sink_gap(struct sink *sink, const struct ptmod_event *event)
{
	if (sink->gap.open && sink->gap.event.gap.cause == event->gap.cause) {
		sink->gap.event.gap.bytes += event->gap.bytes;
		return;
	}
	sink_close_gap(sink);
	end_step(sink);
	/* Any other gap can hide a switch to the thread that is wanted. */
	sink->gap =
		(struct open_gap){ .open = true,
				   .wanted = sink->wanted || event->gap.cause != PTMOD_GAP_NO_CODE,
				   .tsc = sink->tsc,
				   .since = sink->tsc,
				   .context = sink->context,
				   .event = *event };
}

void sink_close_gap(struct sink *sink)
{
	const struct open_gap *gap = &sink->gap;
	const struct ptmod_event *event = &gap->event;
	struct ptmod_context now = sink->context;
	bool open = gap->open;

	sink->gap.open = false;
	if (!open || !gap->wanted || gap->since >= sink->opts->to_tsc ||
	    max_u64(gap->until, sink->tsc) < sink->opts->from_tsc)
		return;

	gap_total_add(&sink->subtotals.by_cause[event->gap.cause],
		      &(struct ptmod_gap_total){ .count = 1,
						 .bytes = event->gap.bytes,
						 .first_ip = event->ip,
						 .first_tsc = gap->tsc,
						 .first_offset = event->offset,
						 .first_stream = gap->context.stream,
						 .first_mapping = event->gap.mapping });
	sink->context = gap->context;
	sink->context_stored = false;
	add_event(sink, gap->tsc, event);
	sink->context = now;
	sink->context_stored = false;
}
