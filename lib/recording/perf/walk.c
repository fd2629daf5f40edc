// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The records of perf.data one by one, through a window of fixed size. */
#include <zstd.h>

#include "recording/perf/file.h"

/* Several times the largest record, whose size has 16 bits. */
#define WINDOW_SIZE (256 << 10)
#define HEADER_SIZE sizeof(struct perf_event_header)

struct window {
	size_t start, end;
	uint8_t bytes[WINDOW_SIZE];
};

struct walk {
	const struct trace_file *file;
	perf_visitor *visit;
	void *arg;
	uint64_t offset, end; /* of what has not been taken from the window, and of the section */
	ZSTD_DStream *zstd;
	int64_t may_expand;
	struct window plain, expanded;
};

static void compact(struct window *window)
{
	memmove(window->bytes, window->bytes + window->start, window->end - window->start);
	window->end -= window->start;
	window->start = 0;
}

enum take {
	TAKEN,
	NEED_MORE,
	BAD_SIZE,
};

static enum take take_record(struct window *window, struct perf_record *record)
{
	const uint8_t *at = window->bytes + window->start;
	struct perf_event_header header;

	if (window->end - window->start < HEADER_SIZE)
		return NEED_MORE;
	memcpy(&header, at, HEADER_SIZE);
	if (header.size < HEADER_SIZE)
		return BAD_SIZE;
	if (window->end - window->start < header.size)
		return NEED_MORE;
	*record = (struct perf_record){
		.type = header.type,
		.misc = header.misc,
		.body = at + HEADER_SIZE,
		.size = header.size - HEADER_SIZE,
	};
	window->start += header.size;
	return TAKEN;
}

static int visit_expanded(struct walk *walk, struct ptmod_error *err)
{
	struct perf_record record;
	enum take taken;

	while ((taken = take_record(&walk->expanded, &record)) == TAKEN) {
		int status = walk->visit(walk->arg, &record, err);

		if (status)
			return status;
	}
	compact(&walk->expanded);
	return taken == BAD_SIZE ? PERF_WALK_CUT : 0;
}

/* All compressed records form one zstd stream, and a record in it may lie across two of them. */
static int expand(struct walk *walk, const struct perf_record *record, struct ptmod_error *err)
{
	ZSTD_inBuffer in = { record->body, record->size, 0 };
	ZSTD_outBuffer out = { walk->expanded.bytes, WINDOW_SIZE, 0 };
	int status = 0;

	if (record->type == PERF_TOOL_COMPRESSED2) {
		if (!perf_record_body(record, &in.size, sizeof(uint64_t)) ||
		    in.size > record->size - sizeof(uint64_t))
			return PERF_WALK_CUT;
		in.src = record->body + sizeof(uint64_t);
	}
	if (!walk->zstd)
		walk->zstd = ZSTD_createDStream();
	if (!walk->zstd)
		return error_nomem(err);
	walk->may_expand += (int64_t)in.size * PERF_MAX_EXPANSION;
	while (!status && (in.pos < in.size || out.pos == out.size)) {
		out.pos = walk->expanded.end;
		if (ZSTD_isError(ZSTD_decompressStream(walk->zstd, &out, &in)))
			return PERF_WALK_CUT;
		walk->may_expand -= out.pos - walk->expanded.end;
		if (walk->may_expand < 0)
			return error_set(
				err, -E2BIG,
				"%s expands to more than %d times its size, which is the limit; record without -z",
				walk->file->name, PERF_MAX_EXPANSION);
		walk->expanded.end = out.pos;
		status = visit_expanded(walk, err);
	}
	return status;
}

static uint64_t payload_size(const struct perf_record *record)
{
	if (record->type == PERF_TOOL_AUXTRACE && record->size >= sizeof(uint64_t))
		return load_le(record->body, sizeof(uint64_t));
	if (record->type == PERF_TOOL_TRACING_DATA && record->size >= sizeof(uint32_t))
		return load_le(record->body, sizeof(uint32_t));
	return 0;
}

static int visit_plain(struct walk *walk, struct perf_record *record, struct ptmod_error *err)
{
	struct window *window = &walk->plain;
	uint64_t wanted = payload_size(record);
	int status;

	record->extent = (struct perf_section){ walk->offset + HEADER_SIZE, record->size };
	walk->offset += HEADER_SIZE + record->size;
	if (record->type == PERF_TOOL_COMPRESSED || record->type == PERF_TOOL_COMPRESSED2)
		return expand(walk, record, err);

	record->payload.offset = walk->offset;
	record->payload.size = min_u64(wanted, walk->end - walk->offset);
	walk->offset += record->payload.size;
	window->start += min_u64(record->payload.size, window->end - window->start);
	status = walk->visit(walk->arg, record, err);
	return !status && record->payload.size < wanted ? PERF_WALK_CUT : status;
}

static int refill(struct walk *walk, struct ptmod_error *err)
{
	struct window *window = &walk->plain;
	uint64_t offset;
	size_t size;
	int status;

	compact(window);
	offset = walk->offset + window->end;
	size = min_u64(WINDOW_SIZE - window->end, walk->end - offset);
	if (!size)
		return PERF_WALK_CUT;
	status = trace_file_read(walk->file, offset, window->bytes + window->end, size, err);
	window->end += size;
	return status;
}

int perf_walk(const struct trace_file *file, struct perf_section section, perf_visitor *visit,
	      void *arg, struct ptmod_error *err)
{
	struct walk *walk = calloc(1, sizeof(*walk));
	int status = 0;

	if (!walk)
		return error_nomem(err);
	walk->file = file;
	walk->visit = visit;
	walk->arg = arg;
	walk->offset = section.offset;
	walk->end = section.offset + section.size;
	walk->may_expand = PERF_EXPANSION_ALLOWANCE;
	while (!status && walk->offset < walk->end) {
		struct perf_record record;
		enum take taken = take_record(&walk->plain, &record);

		if (taken == TAKEN)
			status = visit_plain(walk, &record, err);
		else
			status = taken == NEED_MORE ? refill(walk, err) : PERF_WALK_CUT;
	}
	if (!status && walk->expanded.end)
		status = PERF_WALK_CUT;
	ZSTD_freeDStream(walk->zstd);
	free(walk);
	return status;
}
