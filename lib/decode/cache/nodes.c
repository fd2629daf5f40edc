// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Nodes and views. A node is decoded when the flow first enters it, and its code never changes
 * after that.
 *
 * All code is read through cache_range(), which narrows the view's time to that of the range. This
 * is what keeps every node of a view true for all of the view's time.
 */
#include "decode/cache/nodes.h"

#define MAX_NODES (1u << (32 - NODE_ID_SHIFT))

/* Time mostly moves on, so a view that is not among the newest is seldom wanted again. */
#define VIEWS_SEARCHED 16

static node_id fail(struct cache *cache)
{
	cache->failed = true;
	return 0;
}

/* Its other fields are zero, as an arena starts so. */
static inline node_id add_node(struct cache *cache, uint32_t view, enum insn_kind kind)
{
	size_t nr_nodes = cache->nr_nodes + 1ul;
	node_id id = cache->nr_nodes << NODE_ID_SHIFT;

	if (nr_nodes > MAX_NODES || arena_reserve(&cache->nodes, nr_nodes * sizeof(struct node)) ||
	    arena_reserve(&cache->links, nr_nodes * sizeof(struct links)) ||
	    node_index_reserve(&cache->index, nr_nodes))
		return fail(cache);
	cache->nr_nodes++;
	cache->views.at[view].nr_nodes++;
	cache_node(cache, id)->view = view;
	cache_node(cache, id)->kind = kind;
	cache_links(cache, id)->to[0] = kind;
	return id;
}

static uint32_t add_view(struct cache *cache, uint32_t space, unsigned int mode, uint32_t older)
{
	struct view view = { .until = UINT64_MAX, .space = space, .older = older, .mode = mode };

	for (int i = 0; i < VIEW_RANGES; i++)
		view.ranges[i].first = 1; /* past .last: holds no address */
	if (vec_push(&cache->views, view))
		return fail(cache);
	return cache->views.len - 1;
}

int cache_init(struct cache *cache, struct image *image)
{
	*cache = (struct cache){ .image = image };
	/* View 0 and node 0 stand for none, so that a failure needs no check where it happens. */
	add_view(cache, 0, 64, 0);
	if (!cache->failed)
		add_node(cache, 0, INSN_NO_CODE);
	if (cache->failed || node_index_init(&cache->index)) {
		cache_fini(cache);
		return -ENOMEM;
	}
	return 0;
}

void cache_fini(struct cache *cache)
{
	vec_for_each(bytes, &cache->stitched)
		free(*bytes);
	vec_free(&cache->stitched);
	map_free(&cache->fragments);
	map_free(&cache->newest_views);
	vec_free(&cache->views);
	node_index_fini(&cache->index);
	arena_free(&cache->links);
	arena_free(&cache->nodes);
}

size_t cache_bytes(const struct cache *cache)
{
	return cache->nr_nodes * (sizeof(struct node) + sizeof(struct links) + sizeof(node_id)) +
	       node_index_bytes(&cache->index) + cache->views.cap * sizeof(struct view) +
	       (cache->fragments.cap + cache->newest_views.cap) * sizeof(struct map_slot) +
	       cache->stitched.len * INSN_READ_AHEAD;
}

size_t cache_dead_nodes(const struct cache *cache)
{
	size_t dead = 0;

	vec_for_each(view, &cache->views) {
		if (image_space_end(cache->image, view->space) < cache->tsc)
			dead += view->nr_nodes;
	}
	return dead;
}

void cache_clear_counts(struct cache *cache)
{
	struct node *nodes = cache->nodes.at;

	for (size_t i = 0; i < cache->nr_nodes; i++) {
		nodes[i].count = 0;
		nodes[i].taken = 0;
	}
}

uint32_t cache_view(struct cache *cache, uint32_t space, unsigned int mode, uint64_t horizon)
{
	uint64_t *newest = map_insert(&cache->newest_views, (uint64_t)mode << 32 | space, horizon);
	uint32_t index;

	if (!newest)
		return fail(cache);
	index = *newest;
	for (int i = 0; index && i < VIEWS_SEARCHED; i++) {
		const struct view *view = &cache->views.at[index];

		if (cache->tsc >= view->from && cache->tsc < view->until)
			return index;
		index = view->older;
	}
	*newest = add_view(cache, space, mode, *newest);
	cache->views.at[*newest].horizon = horizon;
	return *newest;
}

node_id cache_find(struct cache *cache, uint32_t view, uint64_t ip)
{
	node_id *list = node_index_list(&cache->index, view, ip);
	node_id id;

	if (unlikely(!list))
		return fail(cache);
	id = node_index_search(&cache->index, *list, ip);
	if (id)
		return id;
	id = add_node(cache, view, INSN_UNDECODED);
	if (likely(id)) {
		cache_node(cache, id)->ip = ip;
		node_index_add(&cache->index, list, id, ip);
	}
	return id;
}

node_id cache_link(struct cache *cache, node_id id, enum outcome outcome)
{
	const struct node *node = cache_node(cache, id);
	node_id next = cache_find(cache, node->view, outcome ? node_target(node) : node_end(node));

	cache_links(cache, id)->to[outcome] |= next;
	return next;
}

const struct image_code *cache_range(struct cache *cache, uint32_t index, uint64_t ip)
{
	struct view *view = &cache->views.at[index];
	struct image_code *range = view->ranges;

	for (int i = 0; i < VIEW_RANGES; i++) {
		if (ip >= range[i].first && ip <= range[i].last)
			return &range[i];
	}
	memmove(range + 1, range, (VIEW_RANGES - 1) * sizeof(*range));
	image_code_at(cache->image, view->space, ip,
		      (struct image_time){ cache->tsc, view->horizon }, range);
	/* Fast paths have deadlines that rest on the view's time, and watch this number. */
	cache->narrowings += range->valid_from > view->from || range->valid_until < view->until;
	view->from = max_u64(view->from, range->valid_from);
	view->until = min_u64(view->until, range->valid_until);
	return range;
}

size_t cache_read(struct cache *cache, uint32_t view, uint64_t ip, uint8_t *to, size_t size)
{
	size_t done = 0;

	while (done < size) {
		const struct image_code *range = cache_range(cache, view, ip + done);
		size_t part = min_u64(size - done - 1, range->last - (ip + done)) + 1;

		if (!range->bytes)
			break;
		memcpy(to + done, range->bytes + (ip + done - range->first), part);
		done += part;
	}
	return done;
}

/* A node's code must be in one piece of memory, and two ranges are not. */
static const uint8_t *stitch(struct cache *cache, const struct node *node)
{
	uint8_t *bytes = calloc(1, INSN_READ_AHEAD);

	if (!bytes || vec_push(&cache->stitched, bytes)) {
		free(bytes);
		fail(cache);
		return NULL;
	}
	cache_read(cache, node->view, node->ip, bytes, node->nr_bytes);
	return bytes;
}

/* The first instruction does not fit in its range. It becomes a node of its own. */
static void decode_across(struct cache *cache, struct node *node)
{
	uint8_t bytes[INSN_READ_AHEAD] = { 0 };
	size_t size = cache_read(cache, node->view, node->ip, bytes, INSN_MAX_LENGTH);
	struct insn insn = insn_decode(bytes, node->mode);

	if (insn.kind == INSN_INVALID || insn.length > size) {
		/* With bytes missing, it may be a good instruction whose end we do not have. */
		node->kind = size < INSN_MAX_LENGTH ? INSN_NO_CODE : INSN_INVALID;
		return;
	}
	node_append(node, insn);
	node->code = stitch(cache, node);
	if (!node->code)
		node->kind = INSN_NO_CODE;
}

/* insn_decode() reads ahead, which must not leave the range. */
static noinline struct insn decode_near_end(const uint8_t *code, size_t size, unsigned int mode)
{
	uint8_t bytes[INSN_READ_AHEAD] = { 0 };
	struct insn insn;

	memcpy(bytes, code, size);
	insn = insn_decode(bytes, mode);
	if (insn.length > size)
		insn.kind = INSN_INVALID;
	return insn;
}

/* Adds instructions to @node up to a branch, from the @size bytes that its code has. */
static noinline void decode_carefully(struct node *node, uint64_t size)
{
	do {
		const uint8_t *code = node->code + node->nr_bytes;
		uint64_t left = size - node->nr_bytes;
		struct insn insn = likely(left >= INSN_READ_AHEAD) ?
					   insn_decode(code, node->mode) :
					   decode_near_end(code, left, node->mode);

		if (unlikely(insn.kind == INSN_INVALID))
			break;
		node_append(node, insn);
	} while (node->kind == INSN_PLAIN && node->nr_insns < NODE_MAX_INSNS);
}

/* The same for 64-bit code that cannot end within a node. */
static inline void decode_usual(struct node *node)
{
	const uint8_t *at = node->code;
	struct insn insn = { .kind = INSN_NO_CODE };
	unsigned int shift = 0;
	uint64_t lengths = 0;

	do {
		struct insn next = insn_decode_64(at);

		if (unlikely(next.kind == INSN_INVALID))
			break;
		insn = next;
		lengths |= (uint64_t)insn.length << shift;
		shift += NODE_LENGTH_BITS;
		at += insn.length;
	} while (insn.kind == INSN_PLAIN && shift < NODE_MAX_INSNS * NODE_LENGTH_BITS);

	node->lengths = lengths;
	node->nr_insns = shift / NODE_LENGTH_BITS;
	node->nr_bytes = at - node->code;
	node->kind = insn.kind;
	node->displacement = insn.displacement;
}

static inline void decode_node(struct cache *cache, struct node *node)
{
	const struct image_code *range = cache_range(cache, node->view, node->ip);
	uint64_t size = min_u64(range->last - node->ip, UINT32_MAX) + 1;

	node->mapping = range->mapping;
	node->mode = cache->views.at[node->view].mode;
	node->kind = INSN_NO_CODE;
	if (!range->bytes)
		return;

	node->code = range->bytes + (node->ip - range->first);
	__builtin_prefetch(node->code + 64);
	__builtin_prefetch(node->code + 128);
	if (likely(node->mode == 64 && size >= NODE_MAX_INSNS * INSN_MAX_LENGTH + INSN_READ_AHEAD))
		decode_usual(node);
	else
		decode_carefully(node, size);
	if (unlikely(!node->nr_insns))
		decode_across(cache, node);
}

void cache_decode(struct cache *cache, node_id id)
{
	decode_node(cache, cache_node(cache, id));
	cache_links(cache, id)->to[0] = cache_node(cache, id)->kind;
}

node_id cache_fragment(struct cache *cache, const struct node *shape)
{
	node_id whole = cache_find(cache, shape->view, shape->ip);
	uint64_t *id = map_insert(&cache->fragments, whole, shape->lengths);
	struct node node = *shape;

	if (!id)
		return fail(cache);
	if (*id)
		return *id;
	if (!node.code)
		node.code = stitch(cache, shape);
	if (node.code)
		*id = add_node(cache, node.view, node.kind);
	if (*id)
		*cache_node(cache, *id) = node;
	return *id;
}

node_id cache_cut(struct cache *cache, node_id id, unsigned int nr_insns)
{
	const struct node *whole = cache_node(cache, id);
	struct node shape = { .ip = whole->ip,
			      .code = whole->code,
			      .view = whole->view,
			      .mapping = whole->mapping,
			      .mode = whole->mode };

	for (unsigned int i = 0; i < nr_insns; i++)
		node_append(&shape, (struct insn){ .length = node_length(whole, i) });
	return cache_fragment(cache, &shape);
}

int node_index_of(const struct node *node, uint64_t ip)
{
	uint64_t at = node->ip;

	if (ip - at >= node->nr_bytes)
		return -1;
	for (int i = 0; i < node->nr_insns; i++) {
		if (at == ip)
			return i;
		at += node_length(node, i);
	}
	return -1;
}
