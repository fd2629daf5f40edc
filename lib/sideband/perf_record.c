// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A sample's fields come in the order that <linux/perf_event.h> lists, not that of their bits. */
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "sideband/perf_record.h"

#define WORD sizeof(uint64_t)
#define SAMPLE_ID_FIELDS                                                               \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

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

static void take_origin(struct fields *fields, uint64_t type, struct perf_sample *sample)
{
	if (type & PERF_SAMPLE_TID) {
		sample->pid = take(fields, sizeof(sample->pid));
		sample->tid = take(fields, sizeof(sample->tid));
	}
	if (type & PERF_SAMPLE_TIME)
		sample->time = take(fields, WORD);
	skip(fields, !!(type & PERF_SAMPLE_ADDR), WORD);
	if (type & PERF_SAMPLE_ID)
		sample->id = take(fields, WORD);
	if (type & PERF_SAMPLE_STREAM_ID)
		sample->stream_id = take(fields, WORD);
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

bool perf_sample_parse(const struct perf_event *event, struct perf_record *record,
		       struct perf_sample *sample)
{
	uint64_t type = event->sample_id_all ? event->sample_type & SAMPLE_ID_FIELDS : 0;
	struct fields id;

	*sample = (struct perf_sample){ .event = event, .pid = -1, .tid = -1, .cpu = -1 };
	if (record->type == PERF_RECORD_SAMPLE)
		return parse_sample(record, sample);
	if (words(type) > record->size)
		return false;
	record->size -= words(type);
	id = (struct fields){ record->body + record->size, words(type), false };
	take_origin(&id, type, sample);
	if (type & PERF_SAMPLE_IDENTIFIER)
		sample->identifier = take(&id, WORD);
	return true;
}

static bool take_named(const struct perf_record *record, void *body, size_t size,
		       struct sideband *out)
{
	out->name = perf_record_name(record, size);
	return out->name && perf_record_body(record, body, size);
}

static bool parse_map(const struct perf_record *record, struct sideband *out)
{
	bool mmap2 = record->type == PERF_RECORD_MMAP2;
	struct perf_mmap2 body = { 0 };

	if (!take_named(record, &body, mmap2 ? sizeof(body) : sizeof(body.map), out) ||
	    perf_record_is_of_guest(record))
		return false;
	out->type = SIDEBAND_MAP;
	out->pid = body.map.pid;
	out->tid = body.map.tid;
	if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL)
		out->pid = SIDEBAND_KERNEL_PID;
	else if (record->misc & PERF_RECORD_MISC_MMAP_DATA && !(body.prot & PROT_EXEC))
		return false;
	out->map.address = body.map.address;
	out->map.size = body.map.size;
	out->map.offset = body.map.offset;
	if (body.prot & PROT_WRITE || body.flags & MAP_SHARED)
		out->flags |= SIDEBAND_WRITABLE;
	if (mmap2 && record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		out->bytes = record->body + offsetof(struct perf_mmap2, build_id);
		out->nr_bytes = min_u64(body.build_id_size, PERF_BUILD_ID_SIZE);
	} else {
		out->map.inode = body.inode;
		out->origin.device = makedev(body.major, body.minor);
		out->origin.generation = body.generation;
	}
	return true;
}

static bool parse_comm(const struct perf_record *record, struct sideband *out)
{
	struct perf_task_ids body;

	if (!take_named(record, &body, sizeof(body), out))
		return false;
	out->type = record->misc & PERF_RECORD_MISC_COMM_EXEC ? SIDEBAND_EXEC : SIDEBAND_COMM;
	out->pid = body.pid;
	out->tid = body.tid;
	return true;
}

static bool parse_task(const struct perf_record *record, struct sideband *out)
{
	struct perf_fork body;

	if (!perf_record_body(record, &body, sizeof(body)))
		return false;
	out->type = record->type == PERF_RECORD_FORK ? SIDEBAND_FORK : SIDEBAND_EXIT;
	out->pid = body.pid;
	out->tid = body.tid;
	out->parent.pid = body.parent_pid;
	out->parent.tid = body.parent_tid;
	return true;
}

static bool parse_ksymbol(const struct perf_record *record, struct sideband *out)
{
	struct perf_ksymbol body;

	if (!take_named(record, &body, sizeof(body), out))
		return false;
	out->type = SIDEBAND_KSYMBOL;
	out->pid = SIDEBAND_KERNEL_PID;
	out->map.address = body.address;
	out->map.size = body.size;
	return !(body.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER);
}

static bool parse_text_poke(const struct perf_record *record, struct sideband *out)
{
	struct perf_text_poke body;

	if (!perf_record_body(record, &body, sizeof(body)))
		return false;
	out->type = SIDEBAND_TEXT_POKE;
	out->pid = SIDEBAND_KERNEL_PID;
	out->poke.address = body.address;
	out->poke.old_size = body.old_size;
	out->bytes = record->body + sizeof(body);
	out->nr_bytes = body.old_size + body.new_size;
	return sizeof(body) + out->nr_bytes <= record->size;
}

bool perf_record_to_sideband(const struct perf_record *record, struct sideband *out)
{
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return parse_map(record, out);
	case PERF_RECORD_COMM:
		return parse_comm(record, out);
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return parse_task(record, out);
	case PERF_RECORD_KSYMBOL:
		return parse_ksymbol(record, out);
	case PERF_RECORD_TEXT_POKE:
		return parse_text_poke(record, out);
	case PERF_RECORD_LOST:
		out->type = SIDEBAND_LOST;
		out->count = perf_record_lost(record);
		return record->size >= sizeof(struct perf_lost);
	default:
		return false;
	}
}
