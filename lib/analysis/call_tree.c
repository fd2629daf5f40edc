// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The tree of call paths. Nodes are linked by index, as the array moves when it grows. */
#include "analysis/call_tree.h"

int tree_init(struct tree *tree, const char *root)
{
	return vec_push(&tree->nodes, (struct tree_node){ .name = root });
}

uint32_t tree_find(struct tree *tree, uint32_t parent, const char *name)
{
	struct tree_node *nodes = tree->nodes.at;
	uint32_t *link = &nodes[parent].first_child, found;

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
	return tree->nodes.len - 1;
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
