/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A tree of call paths, with what was spent in each. A zeroed one is empty. */
#ifndef PTMOD_ANALYSIS_CALL_TREE_H
#define PTMOD_ANALYSIS_CALL_TREE_H

#include "util/map.h"
#include "util/vec.h"

#define TREE_MAX_NODES (1 << 23)

/* Node 0 is the root, and so also stands for no node. A child comes after its parent. */
struct tree_node {
	const char *name; /* children are told apart by this pointer */
	uint32_t parent, first_child, next;
	uint32_t depth, nr_children;
	uint64_t calls, ticks, instructions;
};

struct tree {
	VEC(struct tree_node) nodes;
	struct map children; /* by parent and name, but only of parents that have many */
};

int tree_init(struct tree *tree, const char *root);

/* The child of @parent called @name, or 0. */
uint32_t tree_find(struct tree *tree, uint32_t parent, const char *name);

/* The same, added if need be. Fails with -ENOMEM, or -E2BIG past TREE_MAX_NODES. */
int tree_child(struct tree *tree, uint32_t parent, const char *name);

/* Adds each node's ticks and instructions to those of all above it. */
void tree_sum(struct tree *tree);

void tree_free(struct tree *tree);

#endif
