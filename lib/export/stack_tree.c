// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Each event first books what has passed on its track to the node that the track is in. */
#include "export/stack_tree.h"

int stack_tree_start(void *state, const struct timeline_job *job)
{
	struct stack_tree *out = state;

	out->job = *job;
	return tree_init(&out->tree, "");
}

int stack_tree_track(void *state, const struct track *track)
{
	struct stack_tree *out = state;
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

int stack_tree_event(void *state, const struct event *event)
{
	const struct track *track = event->track;
	struct stack_tree *out = state;
	uint32_t *at = &out->nodes.at[track->index];
	struct tree_node *node = &out->tree.nodes.at[*at];
	int child;

	/* What lies outside every call that is shown has no line. */
	if (track->depth) {
		node->ticks += event->ns - track->ns;
		node->instructions += event->instructions - track->instructions;
	}
	if (event->kind == EVENT_END && track->depth <= STACK_TREE_MAX_DEPTH)
		*at = node->parent;
	if (event->kind == EVENT_END)
		return 0;
	child = track->depth < STACK_TREE_MAX_DEPTH ?
			tree_child(&out->tree, *at, event->name.text) :
			(int)*at;
	if (child < 0)
		return child;
	*at = child;
	out->tree.nodes.at[child].calls += event->is_call;
	return 0;
}

void stack_tree_free(void *state)
{
	struct stack_tree *out = state;

	tree_free(&out->tree);
	vec_free(&out->nodes);
	pool_free(&out->groups);
}
