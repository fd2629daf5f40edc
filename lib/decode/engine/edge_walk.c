// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A walk passes the nodes that the slow path would for the same packets. It gives up at all that
 * would need more than its key: a compressed return, a deferred TIP, an erratum or a gap.
 */
#include "decode/engine/edge_walk.h"
#include "decode/engine/slow_path.h"

struct walk {
	const struct slow_path *slow;
	const struct edge_map *map;
	struct cache *cache;
	struct edge_list *list;
	node_id node;
	unsigned int nr_nodes;
	bool moved;
	uint64_t from; /* the branch that has led to @node, or 0 */
};

static bool is_branch(const struct node *node)
{
	return node->kind >= INSN_JUMP;
}

/* The node in hand, until the next move; NULL if it cannot run. */
static const struct node *enter(struct walk *walk)
{
	const struct node *node = cache_decoded(walk->cache, walk->node);

	return insn_is_missing(node->kind) || walk->nr_nodes++ == EDGE_LIST_MAX ? NULL : node;
}

/* All of @node has run, and @to is next. */
static void leave(struct walk *walk, const struct node *node, uint64_t to)
{
	walk->moved = true;
	walk->from = is_branch(node) ? edge_map_source(walk->map, node_last_ip(node)) : 0;
	if (walk->from)
		walk->list->edges[walk->list->len++] = edge_map_hash(walk->map, walk->from, to);
}

static void pass(struct walk *walk, const struct node *node, bool taken)
{
	leave(walk, node, taken ? node_target(node) : node_end(node));
	walk->node = cache_next(walk->cache, walk->node, taken);
}

static bool pass_bit(struct walk *walk, bool taken)
{
	const struct node *node;

	while ((node = enter(walk)) && !insn_needs_trace(node->kind))
		pass(walk, node, insn_is_direct(node->kind));
	if (!node || node->kind != INSN_COND)
		return false;
	pass(walk, node, taken);
	return true;
}

static bool pass_tnts(struct walk *walk, uint32_t tnts)
{
	for (; tnts; tnts >>= 8) {
		uint8_t packet = tnts;

		for (int bit = packet ? 30 - __builtin_clz(packet) : 0; bit > 0; bit--) {
			if (!pass_bit(walk, packet >> bit & 1))
				return false;
		}
	}
	return true;
}

/* No edge is under way after an event. */
static bool end_in_event(struct walk *walk)
{
	walk->moved = true;
	walk->from = 0;
	return true;
}

static bool reach_tip(struct walk *walk, uint64_t to)
{
	const struct node *node;

	while ((node = enter(walk)) && !insn_needs_trace(node->kind))
		pass(walk, node, insn_is_direct(node->kind));
	if (!node || node->kind == INSN_COND)
		return false;
	leave(walk, node, to);
	return true;
}

static bool reach_disable(struct walk *walk, const struct item *item)
{
	const struct node *node;

	while ((node = enter(walk)) && !slow_path_disables(walk->slow, node, item))
		pass(walk, node, insn_is_direct(node->kind));
	if (node && item->to)
		leave(walk, node, item->to);
	return node && end_in_event(walk);
}

/* Up to the instruction at @ip, which does not run. */
static bool reach_ip(struct walk *walk, uint64_t ip)
{
	while (cache_node(walk->cache, walk->node)->ip != ip) {
		const struct node *node = enter(walk);

		if (node && node_index_of(node, ip) > 0)
			return end_in_event(walk);
		if (!node || insn_needs_trace(node->kind))
			return false;
		pass(walk, node, insn_is_direct(node->kind));
	}
	return true;
}

static bool reach_sender(struct walk *walk, const struct item *item)
{
	const struct node *node;

	while ((node = enter(walk)) && !insn_needs_trace(node->kind)) {
		bool is_sender = slow_path_is_sent_by(item, node);

		pass(walk, node, insn_is_direct(node->kind));
		if (is_sender)
			return true;
	}
	return node;
}

/* Erratum SKD022 gives a VM entry a FUP, though it runs. */
static bool may_be_false_async(struct walk *walk, uint64_t ip)
{
	node_id id = cache_find(walk->cache, exec_context_view(&walk->slow->exec, ip), ip);

	return walk->slow->items.errata.skd022 &&
	       cache_decoded(walk->cache, id)->kind == INSN_VM_ENTRY;
}

static bool reach_end(struct walk *walk, uint64_t end)
{
	uint64_t ip = tag_to_ip(end);

	switch (place_kind(end)) {
	case PLACE_NONE:
		return true;
	case PLACE_BRANCH:
		return reach_tip(walk, ip);
	case PLACE_DISABLE:
		return reach_disable(walk, &(struct item){ .has_to = true, .to = ip });
	case PLACE_DISABLE_NO_IP:
		return reach_disable(walk, &(struct item){ 0 });
	case PLACE_ASYNC:
		return ip && !may_be_false_async(walk, ip) && reach_ip(walk, ip) &&
		       end_in_event(walk);
	case PLACE_PSB:
		return reach_ip(walk, ip);
	case PLACE_PTWRITE:
		return reach_sender(walk,
				    &(struct item){ .type = ITEM_PTWRITE, .has_ip = ip, .ip = ip });
	case PLACE_PAGING:
		return reach_sender(walk, &(struct item){ .type = ITEM_PAGING });
	case PLACE_VMCS:
		return reach_sender(walk, &(struct item){ .type = ITEM_VMCS });
	default:
		return false;
	}
}

/* The place of the node in hand, or 0 if a place would name another. */
static uint64_t place_reached(const struct walk *walk, uint64_t start)
{
	const struct node *node = cache_node(walk->cache, walk->node);

	if (!ip_has_tag(node->ip) || node->view != exec_context_view(&walk->slow->exec, node->ip))
		return 0;
	return start >> PLACE_VIEWS_SHIFT << PLACE_VIEWS_SHIFT | PLACE_OF_KIND(PLACE_BRANCH) |
	       (node->ip & TAG_MASK);
}

struct edge_run *edge_walk(struct edge_runs *runs, const struct edge_map *map,
			   const struct slow_path *slow, struct edge_key key)
{
	struct edge_run run = { .start = key.start, .end = key.end, .tnts = key.tnts };
	struct walk walk = { .slow = slow,
			     .map = map,
			     .cache = exec_context_cache(&slow->exec),
			     .list = edge_runs_draft(runs) };
	uint64_t ip = tag_to_ip(key.start);

	if (!walk.list)
		return NULL;
	if (!place_is_traced(key.start)) {
		run.next = key.end ?: key.start;
		if (key.tnts || (key.end && place_kind(key.end) != PLACE_ENABLE))
			return NULL;
		return edge_runs_add(runs, run, true);
	}

	walk.node = cache_find(walk.cache, exec_context_view(&slow->exec, ip), ip);
	if (!pass_tnts(&walk, key.tnts) || !reach_end(&walk, key.end) || walk.cache->failed)
		return NULL;
	run.next = place_reached(&walk, key.start);
	walk.list->ends_in_branch = walk.from;
	memcpy(walk.list->edges + walk.list->len, &walk.from, sizeof(walk.from));
	return run.next ? edge_runs_add(runs, run, !walk.moved) : NULL;
}
