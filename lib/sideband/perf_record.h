/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The one parser of the kernel's perf records, whether they come from a ring or a file. It keeps
 * no state, and trusts no size or string in a record.
 */
#ifndef PTMOD_SIDEBAND_PERF_RECORD_H
#define PTMOD_SIDEBAND_PERF_RECORD_H

#include "sideband/perf_abi.h"
#include "sideband/sideband.h"
#include "util/base.h"

/* What we need of a perf_event_attr. */
struct perf_event {
	uint32_t type, aux_action;
	uint64_t config, sample_type, read_format;
	bool sample_id_all, context_switch, exclude_kernel;
};

struct perf_record {
	uint32_t type;
	uint16_t misc;
	const uint8_t *body; /* in any alignment; valid until the next record is read */
	size_t size;
	/* Only in a file: */
	struct perf_section extent; /* of the body, unless it was compressed */
	struct perf_section payload; /* what follows an AUXTRACE or TRACING_DATA record */
};

/* Who made a record, and when. What it does not say is -1, or 0 if unsigned. */
struct perf_sample {
	const struct perf_event *event;
	int32_t pid, tid, cpu;
	uint64_t time, id, stream_id, identifier;
	const uint8_t *raw; /* a tracepoint's fields */
	size_t raw_size;
};

/* Returns 0 to go on. */
typedef int perf_visitor(void *arg, struct perf_record *record, struct ptmod_error *err);

/* Fills @sample from a record of @event, and takes the sample id off its size. False if short. */
bool perf_sample_parse(const struct perf_event *event, struct perf_record *record,
		       struct perf_sample *sample);

/*
 * Adds what @record says to @out, which has the origin and time of its sample id already, and will
 * point into the body. False if the record is damaged, or tells nothing of code, tasks or losses.
 */
bool perf_record_to_sideband(const struct perf_record *record, struct sideband *out);

static inline bool perf_record_is_of_guest(const struct perf_record *record)
{
	unsigned int mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;

	return mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
}

/* Copies the fixed part of a body. Returns false if the record is too short for it. */
static inline bool perf_record_body(const struct perf_record *record, void *to, size_t size)
{
	if (record->size < size)
		return false;
	memcpy(to, record->body, size);
	return true;
}

/* How many records this one says were lost; 0 for any other type. */
static inline uint64_t perf_record_lost(const struct perf_record *record)
{
	struct perf_lost body;

	return record->type == PERF_RECORD_LOST && perf_record_body(record, &body, sizeof(body)) ?
		       body.count :
		       0;
}

/* The string at @offset of a body, or NULL if it has no end. */
static inline const char *perf_record_name(const struct perf_record *record, size_t offset)
{
	if (offset >= record->size || !memchr(record->body + offset, 0, record->size - offset))
		return NULL;
	return (const char *)record->body + offset;
}

#endif
