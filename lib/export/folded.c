// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A line for each distinct stack, "thread;outer;inner WEIGHT", as flame graph tools read. */
#include <inttypes.h>

#include "analysis/call_tree.h"
#include "export/timeline.h"
#include "util/pool.h"

/* Deeper calls count as their ancestor: the lines of a recursion grow with its square. */
#define MAX_DEPTH 1024

struct folded {
	struct outbuf *file;
	uint32_t weight;
	struct tree tree;
	VEC(uint32_t) nodes; /* that each track is in */
	struct pool groups;
};

static int folded_start(void *state, const struct timeline_job *job)
{
	struct folded *out = state;

	out->file = job->file;
	out->weight = job->opts->weight;
	return tree_init(&out->tree, "");
}

static int folded_track(void *state, const struct track *track)
{
	struct folded *out = state;
	char *group = pool_copy(&out->groups, track->group, strlen(track->group));
	const char *name;
	int node;

	if (!group)
		return -ENOMEM;
	/* As perf does, so that the first field is one word. */
	for (char *space = group; (space = strchr(space, ' '));)
		*space = '_';
	name = pool_intern(&out->groups, group, strlen(group));
	node = name ? tree_child(&out->tree, 0, name) : -ENOMEM;
	return node < 0 ? node : vec_push(&out->nodes, node);
}

static int folded_event(void *state, const struct event *event)
{
	const struct track *track = event->track;
	struct folded *out = state;
	uint32_t *at = &out->nodes.at[track->index];
	struct tree_node *node = &out->tree.nodes.at[*at];
	int child;

	/* What lies outside every call that is shown has no line. */
	if (track->depth) {
		node->ticks += event->ns - track->ns;
		node->instructions += event->instructions - track->instructions;
	}
	if (event->kind == EVENT_END && track->depth <= MAX_DEPTH)
		*at = node->parent;
	if (event->kind == EVENT_END)
		return 0;
	child = track->depth < MAX_DEPTH ? tree_child(&out->tree, *at, event->name.text) : (int)*at;
	if (child < 0)
		return child;
	*at = child;
	out->tree.nodes.at[child].calls += event->is_call;
	return 0;
}

static void write_line(struct folded *out, uint32_t index)
{
	const struct tree_node *nodes = out->tree.nodes.at, *node = &nodes[index];
	const uint64_t weights[] = { node->instructions, node->ticks, node->calls };
	const char *path[MAX_DEPTH + 1];

	if (!weights[out->weight])
		return;
	for (const struct tree_node *up = node; up->depth; up = &nodes[up->parent])
		path[up->depth - 1] = up->name;
	for (size_t i = 0; i < node->depth; i++) {
		outbuf_write(out->file, ";", !!i);
		write_escaped(out->file, path[i], ";");
	}
	outbuf_printf(out->file, " %" PRIu64 "\n", weights[out->weight]);
}

static int by_name_backwards(const void *left, const void *right, void *nodes)
{
	return strcmp(((const struct tree_node *)nodes)[*(const uint32_t *)right].name,
		      ((const struct tree_node *)nodes)[*(const uint32_t *)left].name);
}

static int folded_finish(void *state, const struct ptmod_totals *totals)
{
	struct folded *out = state;
	struct tree_node *nodes = out->tree.nodes.at;
	VEC(uint32_t) to_do = { 0 };
	int status;

	(void)totals;
	for (status = vec_push(&to_do, 0); !status && to_do.len && !out->file->error;) {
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

static void folded_free(void *state)
{
	struct folded *out = state;

	tree_free(&out->tree);
	vec_free(&out->nodes);
	pool_free(&out->groups);
}

const struct timeline_format folded_format = {
	.size = sizeof(struct folded),
	.start = folded_start,
	.track = folded_track,
	.event = folded_event,
	.finish = folded_finish,
	.free = folded_free,
	.too_big = "there are more than 8 million distinct stacks",
};
