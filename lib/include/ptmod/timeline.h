/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Calls, written for viewers: Perfetto, flame graph tools and a web browser. */
#ifndef PTMOD_TIMELINE_H
#define PTMOD_TIMELINE_H

#include <ptmod/calls.h>

/* More calls and marks than this are refused for a page: a browser would not cope. */
#define PTMOD_HTML_MAX_CALLS 10000000

enum ptmod_timeline_format {
	PTMOD_TIMELINE_PERFETTO,
	PTMOD_TIMELINE_FOLDED,
	PTMOD_TIMELINE_HTML,
	PTMOD_TIMELINE_PPROF,
};

/* What folded stacks count, and what pprof shows first. */
enum ptmod_weight {
	PTMOD_WEIGHT_INSTRUCTIONS,
	PTMOD_WEIGHT_TIME, /* nanoseconds, off the CPU too */
	PTMOD_WEIGHT_CALLS,
};

enum ptmod_mark_type {
	PTMOD_MARK_MESSAGE,
	PTMOD_MARK_BEGIN, /* of a span; spans nest, on a track beside the lane's calls */
	PTMOD_MARK_END,
	PTMOD_MARK_COUNTER, /* the process's counter called @text is now @value */
};

struct ptmod_mark {
	size_t size;
	uint32_t type; /* enum ptmod_mark_type */
	const struct ptmod_lane *lane;
	uint64_t tsc;
	const char *text; /* any bytes up to a NUL */
	double value;
};

/* An export in progress. */
struct ptmod_timeline;

struct ptmod_timeline_opts {
	size_t size;
	uint32_t format; /* enum ptmod_timeline_format */
	uint32_t weight; /* enum ptmod_weight */
	const struct ptmod_view_opts *view;
	uint64_t origin_ns; /* what on perf's clock is shown as 0 */
	/* Sees every step, and may add marks. Returns 0, or a negative errno that ends the export. */
	int (*annotate)(void *arg, struct ptmod_timeline *timeline, const struct ptmod_lane *lane,
			const struct ptmod_step *step);
	void *annotate_arg;
	/* @annotate looks only for PTWRITE, real or emulated. Without any, a pass may be saved. */
	bool annotates_ptwrite;
	uint64_t total_calls; /* for a page's heading; with 0 it gives the frames that it draws */
};

/* Runs @calls and writes to @fd. A trace without time is laid out by instructions, one a ns. */
PTMOD_API int ptmod_timeline_write(struct ptmod_calls *calls,
				   const struct ptmod_timeline_opts *opts, int fd,
				   struct ptmod_error *err);

/* For @annotate. Folded stacks have no place for marks, and leave them out. */
PTMOD_API int ptmod_timeline_mark(struct ptmod_timeline *timeline, const struct ptmod_mark *mark);

#endif
