// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The fields of a sample, and the sample id that ends the kernel's other records. */
#include "recording/perf/file.h"

#define WORD sizeof(uint64_t)

#define BEFORE_ID (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR)
#define AFTER_ID (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)
#define SAMPLE_ID_FIELDS \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | AFTER_ID | PERF_SAMPLE_IDENTIFIER)

/* Reading past the end gives zeros, and is noted. */
struct fields {
	const uint8_t *at;
	size_t left;
	bool overrun;
};

static size_t words(uint64_t bits)
{
	return __builtin_popcountll(bits) * WORD;
}

static void skip(struct fields *fields, uint64_t count, size_t size)
{
	uint64_t bytes;

	if (__builtin_mul_overflow(count, size, &bytes) || bytes > fields->left) {
		fields->overrun = true;
		bytes = fields->left;
	}
	fields->at += bytes;
	fields->left -= bytes;
}

static inline uint64_t take(struct fields *fields, size_t size)
{
	uint64_t value = fields->left >= size ? load_le(fields->at, size) : 0;

	skip(fields, 1, size);
	return value;
}

/* All events agree on where the id is. Records that perf made up have none, and go by the first. */
static const struct perf_event *find_event(const struct perf_file *perf,
					   const struct perf_record *record)
{
	uint64_t type = perf->events.at[0].sample_type;
	bool identifier = type & PERF_SAMPLE_IDENTIFIER;
	const uint64_t *index;
	size_t place;

	if (perf->events.len == 1 || !(identifier || type & PERF_SAMPLE_ID))
		return perf->events.at;
	if (record->type == PERF_RECORD_SAMPLE)
		place = identifier ? 0 : words(type & BEFORE_ID);
	else
		place = record->size - WORD - (identifier ? 0 : words(type & AFTER_ID));
	if (record->size < WORD || place > record->size - WORD)
		return NULL;
	index = map_find(&perf->event_of_id, load_le(record->body + place, WORD), 0);
	if (index)
		return &perf->events.at[*index];
	return record->type == PERF_RECORD_SAMPLE ? NULL : perf->events.at;
}

static void take_origin(struct fields *fields, uint64_t type, struct perf_sample *sample)
{
	if (type & PERF_SAMPLE_TID) {
		sample->pid = take(fields, sizeof(sample->pid));
		sample->tid = take(fields, sizeof(sample->tid));
	}
	if (type & PERF_SAMPLE_TIME)
		sample->time = take(fields, WORD);
	skip(fields,
	     !!(type & PERF_SAMPLE_ADDR) + !!(type & PERF_SAMPLE_ID) +
		     !!(type & PERF_SAMPLE_STREAM_ID),
	     WORD);
	if (type & PERF_SAMPLE_CPU)
		sample->cpu = (uint32_t)take(fields, WORD);
}

static void skip_counts(struct fields *fields, uint64_t format)
{
	uint64_t count = format & PERF_FORMAT_GROUP ? take(fields, WORD) : 1;

	skip(fields, 1,
	     words(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)));
	skip(fields, count, WORD + words(format & (PERF_FORMAT_ID | PERF_READ_LOST)));
}

static bool parse_sample(const struct perf_record *record, struct perf_sample *sample)
{
	struct fields fields = { record->body, record->size, false };
	uint64_t type = sample->event->sample_type;

	skip(&fields, !!(type & PERF_SAMPLE_IDENTIFIER) + !!(type & PERF_SAMPLE_IP), WORD);
	take_origin(&fields, type, sample);
	skip(&fields, !!(type & PERF_SAMPLE_PERIOD), WORD);
	if (type & PERF_SAMPLE_READ)
		skip_counts(&fields, sample->event->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN)
		skip(&fields, take(&fields, WORD), WORD);
	if (type & PERF_SAMPLE_RAW) {
		sample->raw_size = take(&fields, sizeof(uint32_t));
		sample->raw = fields.at;
		skip(&fields, sample->raw_size, 1);
	}
	return !fields.overrun;
}

bool perf_sample_parse(const struct perf_file *perf, struct perf_record *record,
		       struct perf_sample *sample)
{
	uint64_t type;
	size_t size;

	*sample = (struct perf_sample){ .event = perf->events.at, .pid = -1, .tid = -1, .cpu = -1 };
	if (record->type != PERF_RECORD_SAMPLE && !sample->event->sample_id_all)
		return true;
	sample->event = find_event(perf, record);
	if (!sample->event)
		return false;
	if (record->type == PERF_RECORD_SAMPLE)
		return parse_sample(record, sample);

	type = sample->event->sample_type & SAMPLE_ID_FIELDS;
	size = words(type);
	if (size > record->size)
		return false;
	record->size -= size;
	take_origin(&(struct fields){ record->body + record->size, size, false }, type, sample);
	return true;
}
