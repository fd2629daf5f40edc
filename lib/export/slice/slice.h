/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Writing a slice, in the order of these parts: the trace, what ran in it, the stacks at its start,
 * the records, and the files. Each part returns 0, or a negative errno with a message in @err.
 */
#ifndef PTMOD_EXPORT_SLICE_SLICE_H
#define PTMOD_EXPORT_SLICE_SLICE_H

#include <ptmod/slice.h>

#include "recording/writer.h"
#include "util/bytes.h"

#define SLICE_PAGE_SHIFT 12

/* What the slice's trace has run, or its stacks name. Each map is a set unless it says more. */
struct usage {
	struct map files; /* a stored file's number, to the USED_* of all its uses */
	struct map file_pages; /* by that number and page */
	struct map pages; /* by address */
	struct map lanes; /* by thread; and by VM, with 1 */
	bool has_ptwrite;
};

#define USED_AS_OWN 0x1
#define USED_BEFORE_EXEC 0x2 /* by a process that still ran its parent's program */

/* A stretch of a process's life: [from, until]. */
struct life {
	int32_t pid;
	uint64_t from, until;
};

#define NEAR_EVENTS 8

/* In ticks from the slice's trace, the nearest first; 0 past the last. */
struct near_events {
	uint64_t distances[NEAR_EVENTS];
};

struct slice {
	struct ptmod_trace *trace;
	struct writer *writer;
	struct ptmod_error *err;
	struct ptmod_decode_opts decode; /* @to_tsc is never 0 */

	int32_t pid; /* the one process that is kept, or -1 for all */
	struct map tids; /* its threads that are kept */
	VEC(struct life) ancestors; /* whose code it inherited */
	uint64_t exec_tsc; /* before this it ran its parent's program; or 0 */

	bool encodes; /* its packets are mixed with others', and so are made anew from the flow */
	uint64_t *stream_starts; /* the time of each stream's first trace that is kept */
	uint64_t first_tsc, last_tsc; /* of all that trace, which reaches beyond the slice's time */
	struct usage usage;

	VEC(struct near_events) near;
	struct map near_places; /* by thread and side: the place in that, plus one */
	uint32_t event_flags; /* of the last record of task events, plus one */
};

static inline bool slice_keeps_thread(const struct slice *slice, int32_t tid)
{
	return slice->pid < 0 || map_find(&slice->tids, (uint32_t)tid, 0);
}

/* spans.c */
int slice_copy_spans(struct slice *slice);
/* A span of nobody with @like's times, loss and flags. */
int slice_add_placeholder(struct slice *slice, uint32_t stream, const struct trace_span *like);

/* encoder.c */
int slice_encode_flow(struct slice *slice);

/* usage.c */
int slice_find_usage(struct slice *slice);
int slice_find_start(struct slice *slice, struct byte_writer *start);
/* Whether any of these addresses is near one that is used. */
bool usage_has_range(const struct usage *usage, uint64_t address, uint64_t size);
void usage_free(struct usage *usage);

/* records.c */
int slice_copy_records(struct slice *slice);

/* task_events.c: all records of that type go through the first before any through the second. */
int slice_survey_events(struct slice *slice, const struct sideband *record);
int slice_copy_events(struct slice *slice, const struct sideband *original);

/* files.c: @record is of type SIDEBAND_FILE. */
int slice_copy_file(struct slice *slice, const struct sideband *record);

#endif
