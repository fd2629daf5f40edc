// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Following the code node by node, to the place of each item. */
#include "decode/engine/fast_path.h"

/* How far erratum BDM64's work-around looks for the place of an abort. */
#define BDM64_MAX_NODES 256

static struct cache *cache_of(const struct walker *walker)
{
	return track_cache(&walker->track);
}

static node_id find_node(struct walker *walker, uint64_t ip)
{
	return cache_find(cache_of(walker), track_view(&walker->track, ip), ip);
}

void walker_attach(struct walker *walker, struct worker *worker, struct chunk *chunk)
{
	struct return_stack *stack = &walker->stack;

	track_attach(&walker->track, worker, chunk);
	for (int i = stack->floor; i < stack->top; i++)
		stack->nodes[i] = find_node(walker, walker->saved_returns[i - stack->floor]);
	stack->epoch = walker->track.epoch;
	walker->node = 0;
}

void walker_detach(struct walker *walker, struct subtotals *subtotals)
{
	const struct return_stack *stack = &walker->stack;

	for (int i = stack->floor; i < stack->top; i++)
		walker->saved_returns[i - stack->floor] =
			cache_node(cache_of(walker), stack->nodes[i])->ip;
	sink_detach(&walker->track.sink, subtotals);
}

/* Makes the nodes in hand those of the views that hold now, and room on the stack. */
static void refresh_nodes(struct walker *walker)
{
	struct return_stack *stack = &walker->stack;

	if (unlikely(stack->epoch != walker->track.epoch)) {
		for (int i = stack->floor; i < stack->top; i++)
			stack->nodes[i] = find_node(
				walker, cache_node(cache_of(walker), stack->nodes[i])->ip);
		stack->epoch = walker->track.epoch;
		walker->node = 0;
	}
	if (unlikely(stack->floor > RETURN_STACK_MAX_FLOOR)) {
		stack->top -= stack->floor;
		memmove(stack->nodes, stack->nodes + stack->floor, stack->top * sizeof(node_id));
		stack->floor = 0;
	}
	if (!walker->node)
		walker->node = find_node(walker, walker->ip);
}

static void push_return(struct walker *walker)
{
	struct return_stack *stack = &walker->stack;

	stack->nodes[stack->top++] = cache_next(cache_of(walker), walker->node, OUTCOME_NOT_TAKEN);
	if (stack->top - stack->floor > RETURN_STACK_DEPTH)
		stack->floor++;
}

static void move_to(struct walker *walker, node_id id)
{
	walker->node = id;
	walker->ip = cache_node(cache_of(walker), id)->ip;
}

static bool is_place_before(const struct item *item)
{
	return item->has_ip && item->type != ITEM_PTWRITE;
}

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

/* Whether the last instruction of @node is the one that turned tracing off. */
static bool disables(const struct walker *walker, const struct node *node, const struct item *item)
{
	if (!insn_is_direct(node->kind))
		return insn_needs_trace(node->kind) ||
		       (node->kind == INSN_MOV_CR3 && !item->has_to);
	if (item->has_to)
		return item->to == node_target(node);
	return walker->items.errata.skl014 && is_filtered_out(walker->cpu, node_target(node));
}

/* Whether @item is the packet of the last instruction of @node. */
static bool is_sent_by(const struct item *item, const struct node *node)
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

static bool can_reach(struct walker *walker, uint64_t ip)
{
	struct cache *cache = cache_of(walker);
	node_id id = walker->node;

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
static bool is_false_async(struct walker *walker, const struct item *item)
{
	return item->type == ITEM_ASYNC_DISABLE && walker->items.errata.skd022 &&
	       cache_decoded(cache_of(walker), walker->node)->kind == INSN_VM_ENTRY &&
	       cache_node(cache_of(walker), walker->node)->nr_insns == 1;
}

/* Fires @item, or gets closer to it, if it waits for a place in this node. */
static bool approach(struct walker *walker, const struct item *item)
{
	struct cache *cache = cache_of(walker);
	int index;

	if (item->ip == walker->ip) {
		if (is_false_async(walker, item)) {
			walker->item.type = ITEM_DISABLE;
			walker->item.has_ip = false;
		} else {
			walker_fire(walker);
		}
		return true;
	}

	index = node_index_of(cache_decoded(cache, walker->node), item->ip);
	if (index > 0)
		sink_block(&walker->track.sink, cache_cut(cache, walker->node, index),
			   OUTCOME_UNKNOWN);
	/* Erratum BDM64: the branch before an abort can have a wrong target. */
	else if (item->event != PTMOD_EVENT_TSX_ABORT || !walker->items.errata.bdm64 ||
		 can_reach(walker, item->ip))
		return false;
	walker->ip = item->ip;
	walker->node = 0;
	return true;
}

/* The branch that has just run needs something other than the next item. */
static void fail_branch(struct walker *walker, const struct node *node)
{
	enum item_type type = walker->has_item ? walker->item.type : ITEM_TNT;

	walker->ip = node_last_ip(node);
	if (type == ITEM_OVERFLOW || type == ITEM_END || type == ITEM_BAD)
		walker_fire(walker);
	else
		walker_abandon(walker, PTMOD_GAP_MISMATCH, node->mapping);
}

static bool has_bit(const struct walker *walker)
{
	return walker->bits != NO_BITS || walker->item.type == ITEM_TNT;
}

static bool next_bit(const struct walker *walker)
{
	return walker_oldest_bit(walker->bits != NO_BITS ? walker->bits : walker->item.value);
}

static void use_bit(struct walker *walker)
{
	if (walker->bits == NO_BITS)
		walker_take_tnt(walker, true);
	walker_drop_bit(walker);
}

static void pass_cond(struct walker *walker, const struct node *node)
{
	enum outcome outcome = has_bit(walker) ? next_bit(walker) : OUTCOME_UNKNOWN;

	sink_block(&walker->track.sink, walker->node, outcome);
	if (outcome == OUTCOME_UNKNOWN) {
		fail_branch(walker, node);
		return;
	}
	move_to(walker, cache_next(cache_of(walker), walker->node, outcome));
	use_bit(walker);
}

static void pass_compressed_return(struct walker *walker, const struct node *node)
{
	struct return_stack *stack = &walker->stack;

	if (next_bit(walker) && stack->top > stack->floor) {
		move_to(walker, stack->nodes[--stack->top]);
		use_bit(walker);
	} else if (next_bit(walker) && walker->calls_lost) {
		walker->ip = node_last_ip(node);
		walker_lose_code(walker, node->mapping);
	} else {
		fail_branch(walker, node);
	}
}

static void pass_indirect(struct walker *walker, const struct node *node)
{
	const struct item *item;

	for (;;) {
		item = walker_peek(walker);
		if (item->type == ITEM_TNT && walker->bits == NO_BITS)
			walker_take_tnt(walker, false);
		else if (has_no_effect_on_flow(item))
			walker_fire(walker);
		else
			break;
	}
	if (item->type == ITEM_TIP) {
		walker->tips_deferred |= walker->bits != NO_BITS;
		walker_fire(walker);
	} else if (item->type == ITEM_DISABLE && walker->bits == NO_BITS) {
		walker->ip = node_end(node);
		walker_fire(walker);
	} else {
		fail_branch(walker, node);
	}
}

/* @item is the next one, or NULL if there are bits in hand. */
static void pass_node(struct walker *walker, const struct node *node, const struct item *item)
{
	struct return_stack *stack = &walker->stack;

	if (node->kind == INSN_COND) {
		pass_cond(walker, node);
		return;
	}
	sink_block(&walker->track.sink, walker->node, OUTCOME_UNKNOWN);
	if (node->kind == INSN_RETURN && has_bit(walker)) {
		pass_compressed_return(walker, node);
		return;
	}

	/* The CPU pops for every return. libipt does not, and goes astray after a retpoline. */
	if (node->kind == INSN_RETURN && stack->top > stack->floor)
		stack->top--;
	if (node->kind == INSN_CALL || node->kind == INSN_INDIRECT_CALL)
		push_return(walker);
	if (insn_needs_trace(node->kind)) {
		pass_indirect(walker, node);
		return;
	}

	move_to(walker, cache_next(cache_of(walker), walker->node, insn_is_direct(node->kind)));
	if (item && is_sent_by(item, node)) {
		if (item->type == ITEM_PTWRITE)
			walker->item.ip = node_last_ip(node);
		walker_fire(walker);
	}
}

static void step(struct walker *walker)
{
	const struct item *item = walker->bits == NO_BITS ? walker_peek(walker) : NULL;
	struct node node;

	if (item && holds_at_once(item)) {
		walker_fire(walker);
		return;
	}
	refresh_nodes(walker);
	if (item && is_place_before(item) && approach(walker, item))
		return;

	/* A copy, since nodes move. */
	node = *cache_decoded(cache_of(walker), walker->node);
	if (node.kind == INSN_NO_CODE) {
		walker_lose_code(walker, node.mapping);
	} else if (node.kind == INSN_INVALID || loop_guard_trips(&walker->guard, node.ip)) {
		walker_abandon(walker, PTMOD_GAP_MISMATCH, node.mapping);
	} else if (item && item->type == ITEM_DISABLE && disables(walker, &node, item)) {
		sink_block(&walker->track.sink, walker->node, OUTCOME_UNKNOWN);
		walker->ip = node_end(&node);
		walker_fire(walker);
	} else if (item && insn_needs_trace(node.kind) && has_no_effect_on_flow(item) &&
		   !is_sent_by(item, &node)) {
		/* No instruction explains it, but it has happened by now. */
		walker_fire(walker);
	} else {
		pass_node(walker, &node, item);
	}
}

static bool can_sprint(const struct walker *walker)
{
	return walker->bits == NO_BITS && !walker->has_item && !walker->track.sink.gap.open &&
	       !walker->single_step;
}

void walker_walk(struct walker *walker)
{
	while (walker->state != WALKER_DONE) {
		if (walker->state != WALKER_RUNNING) {
			walker_idle(walker);
		} else {
			if (can_sprint(walker) && !walker->wants_sprint) {
				refresh_nodes(walker);
				walker->wants_sprint = walker->in_relay && walker->items.timeless &&
						       !walker->track.sink.muted;
				if (walker->wants_sprint)
					return;
				sprint(walker);
			}
			walker->wants_sprint = false;
			step(walker);
		}
		if (walker->single_step || walker_must_pause(walker))
			return;
	}
}
