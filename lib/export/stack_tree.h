/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* For formats that hold totals by stack: a timeline's events, summed in a tree under each thread. */
#ifndef PTMOD_EXPORT_STACK_TREE_H
#define PTMOD_EXPORT_STACK_TREE_H

#include "analysis/call_tree.h"
#include "export/timeline.h"
#include "util/pool.h"

/* Deeper calls count as their ancestor: the stacks of a recursion grow with its square. */
#define STACK_TREE_MAX_DEPTH 1024

/* The nodes of depth 1 are the threads' names. */
struct stack_tree {
	struct timeline_job job;
	struct tree tree;
	VEC(uint32_t) nodes; /* that each track is in */
	struct pool groups;
};

int stack_tree_start(void *state, const struct timeline_job *job);
int stack_tree_track(void *state, const struct track *track);
int stack_tree_event(void *state, const struct event *event);
void stack_tree_free(void *state);

/* A format whose state, of @type, starts with a struct stack_tree. */
#define STACK_TREE_FORMAT(type, write)                                                      \
	{                                                                                   \
		.size = sizeof(type), .start = stack_tree_start, .track = stack_tree_track, \
		.event = stack_tree_event, .finish = (write), .free = stack_tree_free,      \
		.too_big = "there are more than 8 million distinct stacks"                  \
	}

#endif
