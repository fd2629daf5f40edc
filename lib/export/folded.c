// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A line for each distinct stack, "thread;outer;inner WEIGHT", as flame graph tools read. */
#include <inttypes.h>

#include "export/stack_tree.h"

static void write_line(struct stack_tree *out, uint32_t index)
{
	const struct tree_node *nodes = out->tree.nodes.at, *node = &nodes[index];
	const uint64_t weights[] = { node->instructions, node->ticks, node->calls };
	const char *path[STACK_TREE_MAX_DEPTH + 1];

	if (!weights[out->job.opts->weight])
		return;
	for (const struct tree_node *up = node; up->depth; up = &nodes[up->parent])
		path[up->depth - 1] = up->name;
	for (size_t i = 0; i < node->depth; i++) {
		outbuf_write(out->job.file, ";", !!i);
		write_escaped(out->job.file, path[i], ";");
	}
	outbuf_printf(out->job.file, " %" PRIu64 "\n", weights[out->job.opts->weight]);
}

static int by_name_backwards(const void *left, const void *right, void *nodes)
{
	return strcmp(((const struct tree_node *)nodes)[*(const uint32_t *)right].name,
		      ((const struct tree_node *)nodes)[*(const uint32_t *)left].name);
}

static int folded_finish(void *state, const struct ptmod_totals *totals)
{
	struct stack_tree *out = state;
	struct tree_node *nodes = out->tree.nodes.at;
	VEC(uint32_t) to_do = { 0 };
	int status;

	(void)totals;
	for (status = vec_push(&to_do, 0); !status && to_do.len && !out->job.file->error;) {
		uint32_t index = to_do.at[--to_do.len];
		size_t first = to_do.len;

		write_line(out, index);
		for (uint32_t i = nodes[index].first_child; i && !status; i = nodes[i].next)
			status = vec_push(&to_do, i);
		qsort_r(to_do.at + first, to_do.len - first, sizeof(index), by_name_backwards,
			nodes);
	}
	vec_free(&to_do);
	return status;
}

const struct timeline_format folded_format = STACK_TREE_FORMAT(struct stack_tree, folded_finish);
