/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The public form of nodes. Decoded flow points at these blocks and can outlive the cache that
 * made them, so they lie in a store that goes with its last user.
 */
#ifndef PTMOD_DECODE_CACHE_BLOCKS_H
#define PTMOD_DECODE_CACHE_BLOCKS_H

#include "decode/cache/nodes.h"

struct block_store;

struct block_store *block_store_new(void);
struct block_store *block_store_get(struct block_store *store);
void block_store_put(struct block_store *store);
size_t block_store_bytes(const struct block_store *store);

/* Fills @node->blocks. Returns 0 or -ENOMEM. */
int block_store_add(struct block_store *store, struct node *node);

/* A block for @node, with its outcome unknown, that the node does not keep. NULL means no memory. */
const struct ptmod_block *block_store_make(struct block_store *store, const struct node *node);

/* NULL means no memory. */
static inline const struct ptmod_block *block_of(struct block_store *store, struct node *node,
						 enum outcome outcome)
{
	if (unlikely(!node->blocks) && block_store_add(store, node))
		return NULL;
	return node->blocks + (node->kind == INSN_COND ? outcome : 0);
}

#endif
