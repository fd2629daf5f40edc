// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Following the code node by node, to the place of each item.
 *
 * Bits in hand come before the next item. While the flow runs, each step uses up some trace or
 * moves on in the code, and the loop guard bounds the moves, so a segment always ends. Where code
 * and trace do not fit there is a gap, never a guess.
 */
#include "decode/engine/fast_path.h"
#include "decode/engine/slow_path.h"

/* How far erratum BDM64's work-around looks for the place of an abort. */
#define BDM64_MAX_NODES 256

static struct cache *cache_of(const struct slow_path *slow)
{
	return exec_context_cache(&slow->exec);
}

static node_id find_node(struct slow_path *slow, uint64_t ip)
{
	return cache_find(cache_of(slow), exec_context_view(&slow->exec, ip), ip);
}

void slow_path_attach(struct slow_path *slow, struct code_cache *code, struct flow_batch *batch)
{
	struct return_stack *stack = &slow->stack;

	exec_context_attach(&slow->exec, code, batch);
	for (int i = stack->floor; i < stack->top; i++)
		stack->nodes[i] = find_node(slow, slow->saved_returns[i - stack->floor]);
	stack->epoch = slow->exec.epoch;
	slow->node = 0;
}

void slow_path_detach(struct slow_path *slow, struct subtotals *subtotals)
{
	const struct return_stack *stack = &slow->stack;

	for (int i = stack->floor; i < stack->top; i++)
		slow->saved_returns[i - stack->floor] =
			cache_node(cache_of(slow), stack->nodes[i])->ip;
	emitter_detach(&slow->exec.emitter, subtotals);
}

/* Makes the nodes in hand those of the views that hold now, and room on the stack. */
static void refresh_nodes(struct slow_path *slow)
{
	struct return_stack *stack = &slow->stack;

	if (unlikely(stack->epoch != slow->exec.epoch)) {
		for (int i = stack->floor; i < stack->top; i++)
			stack->nodes[i] =
				find_node(slow, cache_node(cache_of(slow), stack->nodes[i])->ip);
		stack->epoch = slow->exec.epoch;
		slow->node = 0;
	}
	if (unlikely(stack->floor > RETURN_STACK_MAX_FLOOR)) {
		stack->top -= stack->floor;
		memmove(stack->nodes, stack->nodes + stack->floor, stack->top * sizeof(node_id));
		stack->floor = 0;
	}
	if (!slow->node)
		slow->node = find_node(slow, slow->ip);
}

static void push_return(struct slow_path *slow)
{
	struct return_stack *stack = &slow->stack;

	stack->nodes[stack->top++] = cache_next(cache_of(slow), slow->node, OUTCOME_NOT_TAKEN);
	if (stack->top - stack->floor > RETURN_STACK_DEPTH)
		stack->floor++;
}

static void move_to(struct slow_path *slow, node_id id)
{
	slow->node = id;
	slow->ip = cache_node(cache_of(slow), id)->ip;
}

/* A PTW's FUP names the instruction that has run; any other, the one that has not yet. */
static bool is_place_before(const struct item *item)
{
	return item->has_ip && item->type != ITEM_PTWRITE;
}

/* Items that wait for no place in the code. */
static bool holds_at_once(const struct item *item)
{
	switch (item->type) {
	case ITEM_NOTE:
	case ITEM_PSB:
		return !item->has_ip;
	case ITEM_ENABLE:
	case ITEM_OVERFLOW:
	case ITEM_END:
		return true;
	default:
		return false;
	}
}

static bool is_filtered_out(const struct ptmod_cpu *cpu, uint64_t ip)
{
	for (unsigned int i = 0; i < cpu->nr_filters && i < PTMOD_MAX_FILTERS; i++) {
		if (ip >= cpu->filters[i].first && ip <= cpu->filters[i].last)
			return false;
	}
	return cpu->nr_filters;
}

bool slow_path_disables(const struct slow_path *slow, const struct node *node,
			const struct item *item)
{
	/* A direct branch does so only by leaving the filter. SKL014 then omits the target. */
	if (!insn_is_direct(node->kind))
		return insn_needs_trace(node->kind) ||
		       (node->kind == INSN_MOV_CR3 && !item->has_to);
	if (item->has_to)
		return item->to == node_target(node);
	return slow->items.errata.skl014 && is_filtered_out(slow->cpu, node_target(node));
}

bool slow_path_is_sent_by(const struct item *item, const struct node *node)
{
	switch (item->type) {
	case ITEM_PAGING:
		return node->kind == INSN_MOV_CR3 || insn_is_far(node->kind);
	case ITEM_VMCS:
		return node->kind == INSN_VMPTRLD || insn_is_far(node->kind);
	case ITEM_PTWRITE:
		return node->kind == INSN_PTWRITE &&
		       (!item->has_ip || item->ip == node_last_ip(node));
	default:
		return false;
	}
}

static bool has_no_effect_on_flow(const struct item *item)
{
	return item->type == ITEM_PAGING || item->type == ITEM_VMCS || item->type == ITEM_PTWRITE ||
	       (item->type == ITEM_NOTE && !item->has_ip);
}

/* Whether the flow gets to @ip with no packet. If that is too far to tell, it is taken to. */
static bool can_reach(struct slow_path *slow, uint64_t ip)
{
	struct cache *cache = cache_of(slow);
	node_id id = slow->node;

	for (int i = 0; i < BDM64_MAX_NODES; i++) {
		const struct node *node = cache_decoded(cache, id);

		if (node->ip == ip || node_index_of(node, ip) >= 0)
			return true;
		if (insn_needs_trace(node->kind))
			return false;
		id = cache_next(cache, id, insn_is_direct(node->kind));
	}
	return true;
}

/* Erratum SKD022: a VM entry that turns tracing off has a FUP, though it does run. */
static bool is_false_async(struct slow_path *slow, const struct item *item)
{
	return item->type == ITEM_ASYNC_DISABLE && slow->items.errata.skd022 &&
	       cache_decoded(cache_of(slow), slow->node)->kind == INSN_VM_ENTRY &&
	       cache_node(cache_of(slow), slow->node)->nr_insns == 1;
}

/* Applies @item, or gets closer to it, if it waits for a place in this node. */
static bool approach(struct slow_path *slow, const struct item *item)
{
	struct cache *cache = cache_of(slow);
	int index;

	if (item->ip == slow->ip) {
		if (is_false_async(slow, item)) {
			slow->item.type = ITEM_DISABLE;
			slow->item.has_ip = false;
		} else {
			slow_path_apply(slow);
		}
		return true;
	}

	index = node_index_of(cache_decoded(cache, slow->node), item->ip);
	if (index > 0)
		emit_block(&slow->exec.emitter, cache_cut(cache, slow->node, index),
			   OUTCOME_UNKNOWN);
	/* Erratum BDM64: the branch before an abort can have a wrong target. */
	else if (item->event != PTMOD_EVENT_TSX_ABORT || !slow->items.errata.bdm64 ||
		 can_reach(slow, item->ip))
		return false;
	slow->ip = item->ip;
	slow->node = 0;
	return true;
}

/* The branch that has just run needs something other than the next item. */
static void fail_branch(struct slow_path *slow, const struct node *node)
{
	enum item_type type = slow->has_item ? slow->item.type : ITEM_TNT;

	slow->ip = node_last_ip(node);
	/* If the trace broke off, the branch's packet is lost and the code is not to blame. */
	if (type == ITEM_OVERFLOW || type == ITEM_END || type == ITEM_BAD)
		slow_path_apply(slow);
	else
		slow_path_abandon(slow, PTMOD_GAP_MISMATCH, node->mapping);
}

static bool has_bit(const struct slow_path *slow)
{
	return slow->bits != NO_BITS || slow->item.type == ITEM_TNT;
}

static bool next_bit(const struct slow_path *slow)
{
	return slow_path_oldest_bit(slow->bits != NO_BITS ? slow->bits : slow->item.value);
}

static void use_bit(struct slow_path *slow)
{
	if (slow->bits == NO_BITS)
		slow_path_take_tnt(slow, true);
	slow_path_drop_bit(slow);
}

static void pass_cond(struct slow_path *slow, const struct node *node)
{
	enum outcome outcome = has_bit(slow) ? next_bit(slow) : OUTCOME_UNKNOWN;

	emit_block(&slow->exec.emitter, slow->node, outcome);
	if (outcome == OUTCOME_UNKNOWN) {
		fail_branch(slow, node);
		return;
	}
	move_to(slow, cache_next(cache_of(slow), slow->node, outcome));
	use_bit(slow);
}

static void pass_compressed_return(struct slow_path *slow, const struct node *node)
{
	struct return_stack *stack = &slow->stack;

	if (next_bit(slow) && stack->top > stack->floor) {
		move_to(slow, stack->nodes[--stack->top]);
		use_bit(slow);
	} else if (next_bit(slow) && slow->calls_lost) {
		slow->ip = node_last_ip(node);
		slow_path_lose_code(slow, node->mapping);
	} else {
		fail_branch(slow, node);
	}
}

static void pass_indirect(struct slow_path *slow, const struct node *node)
{
	const struct item *item;

	/* The CPU may defer a TIP until the TNT under way is full, so later bits can come first. */
	for (;;) {
		item = slow_path_peek(slow);
		if (item->type == ITEM_TNT && slow->bits == NO_BITS)
			slow_path_take_tnt(slow, false);
		else if (has_no_effect_on_flow(item))
			slow_path_apply(slow);
		else
			break;
	}
	if (item->type == ITEM_TIP) {
		slow->tips_deferred |= slow->bits != NO_BITS;
		slow_path_apply(slow);
	} else if (item->type == ITEM_DISABLE && slow->bits == NO_BITS) {
		slow->ip = node_end(node);
		slow_path_apply(slow);
	} else {
		fail_branch(slow, node);
	}
}

/* @item is the next one, or NULL if there are bits in hand. */
static void pass_node(struct slow_path *slow, const struct node *node, const struct item *item)
{
	struct return_stack *stack = &slow->stack;

	if (node->kind == INSN_COND) {
		pass_cond(slow, node);
		return;
	}
	emit_block(&slow->exec.emitter, slow->node, OUTCOME_UNKNOWN);
	if (node->kind == INSN_RETURN && has_bit(slow)) {
		pass_compressed_return(slow, node);
		return;
	}

	/* The CPU pops for every return. libipt does not, and goes astray after a retpoline. */
	if (node->kind == INSN_RETURN && stack->top > stack->floor)
		stack->top--;
	if (node->kind == INSN_CALL || node->kind == INSN_INDIRECT_CALL)
		push_return(slow);
	if (insn_needs_trace(node->kind)) {
		pass_indirect(slow, node);
		return;
	}

	move_to(slow, cache_next(cache_of(slow), slow->node, insn_is_direct(node->kind)));
	if (item && slow_path_is_sent_by(item, node)) {
		if (item->type == ITEM_PTWRITE)
			slow->item.ip = node_last_ip(node);
		slow_path_apply(slow);
	}
}

/* The place where a guest switches tasks has no code in its view, so that no fast path passes it. */
static bool pass_guest_switch(struct slow_path *slow)
{
	uint32_t view = exec_context_switch_view(&slow->exec, slow->ip);
	struct cache *cache = cache_of(slow);
	node_id id = view ? cache_find(cache, view, slow->ip) : 0;
	const struct node *node = cache_decoded(cache, id);

	if (!node->nr_insns || (node->nr_insns == 1 && node->kind != INSN_PLAIN))
		return false;
	id = cache_cut(cache, id, 1);
	emit_block(&slow->exec.emitter, id, OUTCOME_UNKNOWN);
	slow->ip = node_end(cache_node(cache, id));
	slow->node = 0;
	exec_context_guest_switch(&slow->exec);
	return true;
}

static void step(struct slow_path *slow)
{
	const struct item *item = slow->bits == NO_BITS ? slow_path_peek(slow) : NULL;
	struct node node;

	if (item && holds_at_once(item)) {
		slow_path_apply(slow);
		return;
	}
	refresh_nodes(slow);
	if (item && is_place_before(item) && approach(slow, item))
		return;

	/* A copy, since nodes move. */
	node = *cache_decoded(cache_of(slow), slow->node);
	if (node.kind == INSN_NO_CODE) {
		if (!pass_guest_switch(slow))
			slow_path_lose_code(slow, node.mapping);
	} else if (node.kind == INSN_INVALID || loop_guard_trips(&slow->guard, node.ip)) {
		slow_path_abandon(slow, PTMOD_GAP_MISMATCH, node.mapping);
	} else if (item && item->type == ITEM_DISABLE && slow_path_disables(slow, &node, item)) {
		emit_block(&slow->exec.emitter, slow->node, OUTCOME_UNKNOWN);
		slow->stack.floor += return_stack_excess(slow->stack.top - slow->stack.floor);
		slow->ip = node_end(&node);
		slow_path_apply(slow);
	} else if (item && insn_needs_trace(node.kind) && has_no_effect_on_flow(item) &&
		   !slow_path_is_sent_by(item, &node)) {
		/* No instruction explains it, but it has happened by now. */
		slow_path_apply(slow);
	} else {
		pass_node(slow, &node, item);
	}
}

static bool can_use_fast_path(const struct slow_path *slow)
{
	return slow->bits == NO_BITS && !slow->has_item && !slow->exec.emitter.gap.open &&
	       !slow->single_step;
}

void slow_path_run(struct slow_path *slow)
{
	while (slow->state != FLOW_DONE) {
		if (slow->state != FLOW_RUNNING) {
			slow_path_idle(slow);
		} else {
			/*
			 * Once a batch has handed a lane back, one step is due here, or it would
			 * never move.
			 */
			if (can_use_fast_path(slow) && !slow->wants_fast_path) {
				refresh_nodes(slow);
				slow->wants_fast_path =
					slow->in_batch && !slow->exec.emitter.muted &&
					(slow->items.timeless || slow->exec.emitter.batch);
				if (slow->wants_fast_path)
					return;
				fast_path_run(slow);
			}
			slow->wants_fast_path = false;
			step(slow);
		}
		if (slow->single_step || slow_path_must_pause(slow))
			return;
	}
}
