/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* timeline.c turns calls and marks into plain events on tracks, and each format writes those. */
#ifndef PTMOD_EXPORT_TIMELINE_H
#define PTMOD_EXPORT_TIMELINE_H

#include <ptmod/timeline.h>

#include "export/encode.h"

enum track_kind {
	TRACK_CALLS,
	TRACK_SPANS, /* and messages */
	TRACK_COUNTER,
	TRACK_WAKER, /* of one that has no calls to show; arrows only begin there */
};

struct track {
	uint32_t index; /* counts from 0 in the order of their first events */
	enum track_kind kind;
	const char *name;
	const char *group; /* the name without the thread's number */
	int32_t pid, tid; /* @tid is -1 unless it holds a host thread's calls */
	const char *process; /* the name of @pid, if this is its first track; else NULL */
	uint64_t ns, instructions; /* of its last event */
	uint32_t depth;
};

/* Equal texts are one name. */
struct name {
	const char *text;
	uint32_t index; /* counts from 0 in the order of first use */
	bool is_state; /* "[off CPU]", a system call or a gap: not a call */
};

enum event_kind {
	EVENT_BEGIN,
	EVENT_END,
	EVENT_MESSAGE,
	EVENT_COUNTER,
};

/* On each track, times never go back, and slices nest. */
struct event {
	enum event_kind kind;
	const struct track *track; /* as it was before the event */
	uint64_t ns, instructions;
	struct name name; /* of a slice; of a message, only the text */
	bool is_call; /* a slice that begins with a call seen in the trace */
	double value;
	const char *detail; /* of a slice that begins; or NULL */
};

/* A wake-up. It ends at the time of the last event on @to, and may begin before that on @from. */
struct arrow {
	const struct track *from, *to;
	uint64_t from_ns;
};

struct timeline_job {
	struct outbuf *file;
	const struct ptmod_timeline_opts *opts;
	const char *title;
	bool timed; /* else nanoseconds stand for ticks */
};

/* A format's state is @size zeroed bytes. Each function returns 0 or a negative errno. */
struct timeline_format {
	size_t size;
	int (*start)(void *state, const struct timeline_job *job);
	int (*track)(void *state, const struct track *track);
	int (*event)(void *state, const struct event *event);
	/* If this is NULL, the format gets neither system calls nor the parts of a wait. */
	int (*arrow)(void *state, const struct arrow *arrow);
	int (*finish)(void *state, const struct ptmod_totals *totals);
	void (*free)(void *state); /* this and @finish may be NULL */
	const char *too_big; /* what to say if one returns -E2BIG */
};

extern const struct timeline_format perfetto_format, folded_format, html_format, pprof_format;

#endif
