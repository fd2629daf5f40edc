/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* perf.data as a container: its events, its feature sections and its records, in any form. */
#ifndef PTMOD_RECORDING_PERF_FILE_H
#define PTMOD_RECORDING_PERF_FILE_H

#include "recording/perf/format.h"
#include "recording/reader.h"
#include "sideband/perf_record.h"
#include "sideband/tracepoint.h"
#include "util/map.h"

#define PERF_MAX_EVENTS 16384
#define PERF_MAX_IDS (1 << 20)
#define PERF_MAX_THREADS (1 << 20)
/* Compressed records may grow to this many times their size, and this many bytes more. */
#define PERF_MAX_EXPANSION 256
#define PERF_EXPANSION_ALLOWANCE (64 << 20)

struct perf_file {
	const struct trace_file *file;
	VEC(struct perf_event) events;
	struct map event_of_id;
	size_t nr_ids;
	struct perf_section data; /* as much of it as the file has */
	struct perf_section features[PERF_NR_FEATURES]; /* empty if absent */
	bool unfinished; /* perf was killed, or the file is cut off */
};

bool perf_file_probe(const uint8_t *head);

/* Call perf_file_close() even if this fails. */
int perf_file_open(struct perf_file *perf, const struct trace_file *file, struct ptmod_error *err);
void perf_file_close(struct perf_file *perf);

/* A feature that is a string or, for the command, a list of them. False if it is absent. */
bool perf_file_text(const struct perf_file *perf, enum perf_feature feature, char *text,
		    size_t size);

/* Finds the event that made @record, and calls perf_sample_parse(). */
bool perf_file_sample(const struct perf_file *perf, struct perf_record *record,
		      struct perf_sample *sample);

/* Visits the formats in the tracing data. If that is damaged, those before the damage. */
int perf_file_formats(const struct perf_file *perf, tracepoint_visitor *visit, void *arg,
		      struct ptmod_error *err);

/* A visitor may also return the first of these. */
enum {
	PERF_WALK_STOP = 1,
	PERF_WALK_CUT, /* the last record is not whole, or one has a size that cannot be */
};

/* Visits the records of @section, compressed or not. Returns 0, an error or one of the above. */
int perf_walk(const struct trace_file *file, struct perf_section section, perf_visitor *visit,
	      void *arg, struct ptmod_error *err);

int perf_error_limit(const struct trace_file *file, const char *what, size_t limit,
		     struct ptmod_error *err);

#endif
