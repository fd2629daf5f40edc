// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Blocks, events and gaps into steps, or onto counts. The caller's filters are applied here.
 *
 * All blocks of a step have one time and one context, so a change of either ends the step. Muted
 * flow is still followed, since what comes after depends on it.
 */
#include "decode/engine/emit.h"
#include "recording/trace.h"

#define CR3_PAGE_MASK (~0xfffull)
#define CR3_PTI_USER_BIT 0x1000ull
#define CR3_PTI_USER_PCID 0x800ull

/* A lack of memory is noted in the cache, and the driver reports it. */
static void check(struct emitter *emitter, int ret)
{
	if (unlikely(ret))
		emitter->code->cache.failed = true;
}

static void add_step(struct emitter *emitter, struct flow_batch_step step)
{
	struct flow_batch *batch = emitter->batch;

	/* Most steps share the context of the one before. */
	if (unlikely(!emitter->context_stored)) {
		check(emitter, vec_push(&batch->contexts, emitter->context));
		emitter->context_stored = true;
	}
	step.context = batch->contexts.len - 1;
	check(emitter, vec_push(&batch->steps, step));
}

static void end_step(struct emitter *emitter)
{
	size_t first = emitter->blocks_in_steps;

	if (!emitter->batch || flow_batch_len(emitter->batch) == first)
		return;
	emitter->blocks_in_steps = flow_batch_len(emitter->batch);
	add_step(emitter,
		 (struct flow_batch_step){ .tsc = emitter->tsc,
					   .first_block = first,
					   .nr_blocks = emitter->blocks_in_steps - first });
}

static void add_event(struct emitter *emitter, uint64_t tsc, const struct ptmod_event *event)
{
	if (!emitter->batch)
		return;
	end_step(emitter);
	add_step(emitter,
		 (struct flow_batch_step){ .tsc = tsc, .event = emitter->batch->events.len });
	check(emitter, vec_push(&emitter->batch->events, *event));
}

void emitter_attach(struct emitter *emitter, struct code_cache *code, struct flow_batch *batch)
{
	emitter->code = code;
	emitter->batch = batch;
	emitter->blocks_in_steps = batch ? flow_batch_len(batch) : 0;
	emitter->context_stored = false;
	if (batch && code->runs.store)
		batch->store = block_store_get(code->runs.store);
}

void emitter_detach(struct emitter *emitter, struct subtotals *subtotals)
{
	end_step(emitter);
	*subtotals = emitter->subtotals;
	emitter->subtotals = (struct subtotals){ 0 };
	emitter->batch = NULL;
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
	return id_is_wanted(opts->pid, context->pid) && id_is_wanted(opts->tid, context->tid) &&
	       (!opts->vm || opts->vm == context->vm) &&
	       (!opts->vcpu_plus_one || opts->vcpu_plus_one - 1 == context->vcpu) &&
	       (!opts->cr3 || is_same_space(opts->cr3, context->cr3));
}

static void update_muted(struct emitter *emitter)
{
	emitter->muted = !emitter->wanted || emitter->tsc < emitter->opts->from_tsc ||
			 emitter->tsc >= emitter->opts->to_tsc;
	if (!emitter->muted && emitter->time_is_known && emitter->tsc)
		subtotals_add_time(&emitter->subtotals, emitter->tsc);
}

static bool is_wanted_task(const struct emitter *emitter)
{
	const struct ptmod_decode_opts *opts = emitter->opts;

	return guest_task_matches(
		image_guest_task(emitter->code->cache.image, emitter->context.guest_task),
		opts->guest_pid, opts->guest_tid, opts->guest_name);
}

void emitter_set_context(struct emitter *emitter, const struct ptmod_context *context)
{
	end_step(emitter);
	emitter->context = *context;
	emitter->context_stored = false;
	emitter->wanted = !emitter->left_out && is_wanted(emitter->opts, context);
	if (emitter->wanted && !is_wanted_task(emitter)) {
		emitter->wanted = false;
		/* It may have been the one. */
		if (context->guest && !context->guest_task)
			emit_gap(emitter,
				 &(struct ptmod_event){ .type = PTMOD_EVENT_GAP,
							.gap.cause = PTMOD_GAP_GUEST_TASK });
	}
	update_muted(emitter);
}

void emitter_set_time(struct emitter *emitter, uint64_t tsc)
{
	end_step(emitter);
	emitter->tsc = tsc;
	update_muted(emitter);
}

void emitter_time_is_known(struct emitter *emitter, bool known)
{
	emitter->time_is_known = known;
	update_muted(emitter);
}

void emit_block(struct emitter *emitter, node_id id, enum outcome outcome)
{
	struct node *node = cache_node(&emitter->code->cache, id);
	const struct ptmod_block *block;

	if (unlikely(emitter->gap.open))
		emitter_close_gap(emitter);
	if (emitter->muted)
		return;
	if (!emitter->batch) {
		node->count++;
		node->taken += outcome == OUTCOME_TAKEN;
		return;
	}
	if (emitter_logs(emitter)) {
		check(emitter, vec_push(&emitter->batch->log, LOG_NODE | id >> NODE_ID_SHIFT));
		return;
	}
	block = block_of(emitter->code->runs.store, node, outcome);
	check(emitter, !block || vec_push(&emitter->batch->blocks, block));
	emitter->subtotals.instructions += node->nr_insns;
}

void emit_event(struct emitter *emitter, const struct ptmod_event *event)
{
	if (unlikely(emitter->gap.open))
		emitter_close_gap(emitter);
	if (!emitter->muted)
		add_event(emitter, emitter->tsc, event);
}

void emit_gap(struct emitter *emitter, const struct ptmod_event *event)
{
	if (emitter->gap.open && emitter->gap.event.gap.cause == event->gap.cause) {
		emitter->gap.event.gap.bytes += event->gap.bytes;
		return;
	}
	emitter_close_gap(emitter);
	end_step(emitter);
	/* Any other gap can hide a switch to the thread that is wanted. */
	emitter->gap = (struct open_gap){ .open = true,
					  .wanted = emitter->wanted ||
						    event->gap.cause != PTMOD_GAP_NO_CODE,
					  .tsc = emitter->tsc,
					  .since = emitter->tsc,
					  .context = emitter->context,
					  .event = *event };
}

void emitter_close_gap(struct emitter *emitter)
{
	const struct open_gap *gap = &emitter->gap;
	const struct ptmod_event *event = &gap->event;
	struct ptmod_context now = emitter->context;
	bool open = gap->open;

	emitter->gap.open = false;
	if (!open || !gap->wanted || gap->since >= emitter->opts->to_tsc ||
	    max_u64(gap->until, emitter->tsc) < emitter->opts->from_tsc)
		return;

	gap_total_add(&emitter->subtotals.by_cause[event->gap.cause],
		      &(struct ptmod_gap_total){ .count = 1,
						 .bytes = event->gap.bytes,
						 .first_ip = event->ip,
						 .first_tsc = gap->tsc,
						 .first_offset = event->offset,
						 .first_stream = gap->context.stream,
						 .first_mapping = event->gap.mapping });
	/* The gap is reported in the context in which it began. */
	emitter->context = gap->context;
	emitter->context_stored = false;
	add_event(emitter, gap->tsc, event);
	emitter->context = now;
	emitter->context_stored = false;
}
