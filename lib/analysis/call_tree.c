// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The tree of call paths. Nodes are linked by index, as the array moves when it grows. */
#include "analysis/call_tree.h"

/* Up to this many children are searched in their list, which takes no memory. */
#define MAX_LISTED 16

int tree_init(struct tree *tree, const char *root)
{
	return vec_push(&tree->nodes, (struct tree_node){ .name = root });
}

uint32_t tree_find(struct tree *tree, uint32_t parent, const char *name)
{
	struct tree_node *nodes = tree->nodes.at;
	uint32_t *link = &nodes[parent].first_child, found;

	if (nodes[parent].nr_children > MAX_LISTED) {
		const uint64_t *child = map_find(&tree->children, parent, (uintptr_t)name);

		return child ? *child : 0;
	}
	while (*link && nodes[*link].name != name)
		link = &nodes[*link].next;
	found = *link;
	if (found) {
		/* To the front: a few callees get most of the calls. */
		*link = nodes[found].next;
		nodes[found].next = nodes[parent].first_child;
		nodes[parent].first_child = found;
	}
	return found;
}

/* Enters the newest child of @parent in the map, and the others when they have become many. */
static int map_children(struct tree *tree, uint32_t parent)
{
	const struct tree_node *nodes = tree->nodes.at;
	uint32_t count = nodes[parent].nr_children;

	if (count <= MAX_LISTED)
		return 0;
	for (uint32_t i = nodes[parent].first_child; i; i = nodes[i].next) {
		uint64_t *child = map_insert(&tree->children, parent, (uintptr_t)nodes[i].name);

		if (!child)
			return -ENOMEM;
		*child = i;
		if (count > MAX_LISTED + 1)
			break;
	}
	return 0;
}

int tree_child(struct tree *tree, uint32_t parent, const char *name)
{
	uint32_t found = tree_find(tree, parent, name);
	struct tree_node node = { .name = name, .parent = parent };

	if (found)
		return found;
	if (tree->nodes.len >= TREE_MAX_NODES)
		return -E2BIG;
	node.next = tree->nodes.at[parent].first_child;
	node.depth = tree->nodes.at[parent].depth + 1;
	if (vec_push(&tree->nodes, node))
		return -ENOMEM;
	tree->nodes.at[parent].first_child = tree->nodes.len - 1;
	tree->nodes.at[parent].nr_children++;
	return map_children(tree, parent) ?: (int)tree->nodes.len - 1;
}

void tree_free(struct tree *tree)
{
	vec_free(&tree->nodes);
	map_free(&tree->children);
}

/* Children come after their parents, so one pass backwards does it. */
void tree_sum(struct tree *tree)
{
	for (size_t i = tree->nodes.len; i-- > 1;) {
		const struct tree_node *node = &tree->nodes.at[i];

		tree->nodes.at[node->parent].ticks += node->ticks;
		tree->nodes.at[node->parent].instructions += node->instructions;
	}
}
