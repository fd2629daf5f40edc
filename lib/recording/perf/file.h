/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* perf.data as a container: its events, its feature sections and its records, in any form. */
#ifndef PTMOD_RECORDING_PERF_FILE_H
#define PTMOD_RECORDING_PERF_FILE_H

#include "recording/perf/format.h"
#include "recording/reader.h"
#include "util/map.h"

#define PERF_MAX_EVENTS 16384
#define PERF_MAX_IDS (1 << 20)
#define PERF_MAX_THREADS (1 << 20)
/* Compressed records may grow to this many times their size, and this many bytes more. */
#define PERF_MAX_EXPANSION 256
#define PERF_EXPANSION_ALLOWANCE (64 << 20)

struct perf_event {
	uint32_t type;
	uint64_t config, sample_type, read_format;
	bool sample_id_all, context_switch, exclude_kernel;
};

struct perf_file {
	const struct trace_file *file;
	VEC(struct perf_event) events;
	struct map event_of_id;
	size_t nr_ids;
	struct perf_section data; /* as much of it as the file has */
	struct perf_section features[PERF_NR_FEATURES]; /* empty if absent */
	bool unfinished; /* perf was killed, or the file is cut off */
};

struct perf_record {
	uint32_t type;
	uint16_t misc;
	const uint8_t *body; /* in any alignment; valid until the next record is read */
	size_t size;
	struct perf_section extent; /* of the body, unless it was compressed */
	struct perf_section payload; /* what follows an AUXTRACE or TRACING_DATA record */
};

/* Who made a record, and when. What the file does not say is -1, or 0 for the time. */
struct perf_sample {
	const struct perf_event *event;
	int32_t pid, tid, cpu;
	uint64_t time;
	const uint8_t *raw; /* a tracepoint's fields */
	size_t raw_size;
};

bool perf_file_probe(const uint8_t *head);

/* Call perf_file_close() even if this fails. */
int perf_file_open(struct perf_file *perf, const struct trace_file *file, struct ptmod_error *err);
void perf_file_close(struct perf_file *perf);

/* A feature that is a string or, for the command, a list of them. False if it is absent. */
bool perf_file_text(const struct perf_file *perf, enum perf_feature feature, char *text,
		    size_t size);

/* Fills @sample from a kernel's record, and takes the sample id off its size. False if short. */
bool perf_sample_parse(const struct perf_file *perf, struct perf_record *record,
		       struct perf_sample *sample);

/* Returns 0 to go on, a negative errno, or PERF_WALK_STOP. */
typedef int perf_visitor(void *arg, struct perf_record *record, struct ptmod_error *err);

enum {
	PERF_WALK_STOP = 1,
	PERF_WALK_CUT, /* the last record is not whole, or one has a size that cannot be */
};

/* Visits the records of @section, compressed or not. Returns 0, an error or one of the above. */
int perf_walk(const struct trace_file *file, struct perf_section section, perf_visitor *visit,
	      void *arg, struct ptmod_error *err);

/* Copies the fixed part of a body. Returns false if the record is too short for it. */
static inline bool perf_record_body(const struct perf_record *record, void *to, size_t size)
{
	if (record->size < size)
		return false;
	memcpy(to, record->body, size);
	return true;
}

/* The string at @offset of a body, or NULL if it has no end. */
static inline const char *perf_record_name(const struct perf_record *record, size_t offset)
{
	if (offset >= record->size || !memchr(record->body + offset, 0, record->size - offset))
		return NULL;
	return (const char *)record->body + offset;
}

int perf_error_limit(const struct trace_file *file, const char *what, size_t limit,
		     struct ptmod_error *err);

#endif
