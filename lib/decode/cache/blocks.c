// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Blocks in slabs that never move or shrink. Only the cache's thread adds to a store, and a block
 * does not change once it is made, so readers need no lock. A block has its own copy of the code.
 */
#include <stdatomic.h>

#include "decode/cache/blocks.h"

#define SLAB_SIZE ((size_t)120 << 10)

struct block_store {
	/*
	 * The cache, and each batch that points into the store. The decrement in block_store_put()
	 * pairs with those of other threads: it puts all their reads before the last user's free().
	 */
	atomic_uint users;
	VEC(uint8_t *) slabs;
	size_t used; /* of the last slab */
};

struct block_store *block_store_new(void)
{
	struct block_store *store = calloc(1, sizeof(*store));

	if (store) {
		atomic_init(&store->users, 1);
		store->used = SLAB_SIZE;
	}
	return store;
}

struct block_store *block_store_get(struct block_store *store)
{
	atomic_fetch_add(&store->users, 1);
	return store;
}

void block_store_put(struct block_store *store)
{
	if (!store || atomic_fetch_sub(&store->users, 1) > 1)
		return;
	vec_for_each(slab, &store->slabs)
		free(*slab);
	vec_free(&store->slabs);
	free(store);
}

size_t block_store_bytes(const struct block_store *store)
{
	return store ? store->slabs.len * SLAB_SIZE : 0;
}

static void *allocate(struct block_store *store, size_t size)
{
	size += -size % sizeof(uint64_t);
	if (size > SLAB_SIZE - store->used) {
		uint8_t *slab = malloc(SLAB_SIZE);

		if (!slab || vec_push(&store->slabs, slab)) {
			free(slab);
			return NULL;
		}
		store->used = 0;
	}
	store->used += size;
	return store->slabs.at[store->slabs.len - 1] + store->used - size;
}

/* Fills the first of @nr_blocks. */
static struct ptmod_block *make_blocks(struct block_store *store, const struct node *node,
				       size_t nr_blocks)
{
	struct ptmod_block *blocks =
		allocate(store, nr_blocks * sizeof(*blocks) + node->nr_insns + node->nr_bytes);
	uint8_t *lengths;

	if (!blocks)
		return NULL;
	lengths = (uint8_t *)(blocks + nr_blocks);
	for (unsigned int i = 0; i < node->nr_insns; i++)
		lengths[i] = node_length(node, i);
	if (node->nr_bytes)
		memcpy(lengths + node->nr_insns, node->code, node->nr_bytes);

	blocks[0] = (struct ptmod_block){ .ip = node->ip,
					  .code = lengths + node->nr_insns,
					  .lengths = lengths,
					  .mapping = node->mapping,
					  .nr_bytes = node->nr_bytes,
					  .nr_insns = node->nr_insns,
					  .last_class = insn_class(node->kind),
					  .mode = node->mode };
	if (insn_is_direct(node->kind) || node->kind == INSN_COND)
		blocks[0].target = node_target(node);
	else if (insn_needs_trace(node->kind))
		blocks[0].flags = PTMOD_BLOCK_INDIRECT;
	return blocks;
}

const struct ptmod_block *block_store_make(struct block_store *store, const struct node *node)
{
	return make_blocks(store, node, 1);
}

int block_store_add(struct block_store *store, struct node *node)
{
	/* A block for each outcome, so that a flow is only a list of pointers. */
	struct ptmod_block *blocks =
		make_blocks(store, node, node->kind == INSN_COND ? OUTCOME_UNKNOWN + 1 : 1);

	if (!blocks)
		return -ENOMEM;
	if (node->kind == INSN_COND) {
		blocks[OUTCOME_UNKNOWN] = blocks[0];
		blocks[OUTCOME_TAKEN] = blocks[0];
		blocks[OUTCOME_TAKEN].flags = PTMOD_BLOCK_TAKEN;
		blocks[OUTCOME_NOT_TAKEN].flags = PTMOD_BLOCK_NOT_TAKEN;
	}
	node->blocks = blocks;
	return 0;
}
