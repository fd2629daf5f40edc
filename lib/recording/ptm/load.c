// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Opens a recording: all but the trace and the code is read here. Damage is no error while one
 * whole chunk is left. It gives a warning, and trace that is missing becomes a span with
 * TRACE_LOSS_FILE, so that the decoder never joins what lay on its two sides.
 */
#include <unistd.h>

#include "recording/trace_private.h"
#include "recording/ptm/recording.h"
#include "util/map.h"

struct loader {
	struct recording *recording;
	struct ptmod_trace *trace;
	uint8_t *payload;
	uint64_t sideband_bytes, span_bytes;
	uint64_t max_chunks, max_sideband, max_spans;
	uint64_t next_sideband;
	struct map last_switches; /* by CPU: the TSC of its latest */
	bool whole;
	record_fn *take; /* if set, it gets the records, and the trace stays as it is */
	void *take_arg;
	struct ptmod_error *err;
};

void recording_warn_damaged(const struct recording *recording, uint64_t position)
{
	trace_warn(recording->trace, "%s is damaged at byte %lu; the rest of it is used",
		   recording->file->name, position);
}

/* Those of unknown kinds are left out. */
static int list_chunks(struct loader *loader)
{
	struct recording *recording = loader->recording;
	uint64_t position = sizeof(struct ptm_header);
	const struct trace_file *file = recording->file;
	struct ptm_place place;
	size_t count = 0;
	int ret;

	while ((ret = ptm_find_chunk(file, position, &place, loader->err)) > 0) {
		if (place.position != position)
			recording_warn_damaged(recording, position);
		position = place.position + sizeof(place.chunk) + place.chunk.stored_size;
		if (position > file->size)
			break;
		if (count++ == loader->max_chunks)
			return error_too_many(&trace_private(loader->trace)->info, "chunks",
					      loader->max_chunks, loader->err);
		if (place.chunk.kind <= PTM_END && vec_push(&recording->chunks, place))
			return error_nomem(loader->err);
	}
	return ret < 0 ? ret : 0;
}

/* 1 with the payload at hand, or 0 if it is damaged. */
static int read_payload(struct loader *loader, const struct ptm_place *place)
{
	int ret = ptm_read_chunk(loader->recording->file, place, loader->payload, loader->err);

	if (ret != -EBADMSG)
		return ret ? ret : 1;
	recording_warn_damaged(loader->recording, place->position);
	return 0;
}

/* The record of a stream or set-up may have been lost, so later ones fill the holes. */
static int need_stream(struct loader *loader, uint64_t index, int32_t cpu)
{
	struct recording *recording = loader->recording;

	while (recording->streams.len <= index) {
		int ret = trace_add_stream(loader->trace,
					   recording->streams.len == index ? cpu : -1, loader->err);

		if (ret < 0)
			return ret;
		if (vec_push(&recording->streams, (struct recording_stream){ 0 }))
			return error_nomem(loader->err);
	}
	return 0;
}

static int need_setup(struct loader *loader, uint64_t index, const void *bytes, size_t size)
{
	struct trace_private *priv = trace_private(loader->trace);
	size_t limit = trace_limit(priv, TRACE_MAX_SETUPS);
	struct ptmod_cpu cpu = { 0 };
	int ret = 0;

	if (index >= limit)
		return error_too_many(&priv->info, "CPU set-ups", limit, loader->err);
	if (size)
		memcpy(&cpu, bytes, min_u64(size, sizeof(cpu)));
	while (ret >= 0 && loader->trace->setups.len <= index)
		ret = trace_add_setup(loader->trace, &cpu, loader->err);
	return ret < 0 ? ret : 0;
}

static int hand_on(struct loader *loader, const struct sideband *record)
{
	return loader->take ? loader->take(loader->take_arg, record) :
			      trace_add(loader->trace, record, loader->err);
}

static int add_record(struct loader *loader, const struct ptm_record *wire, const uint8_t *rest)
{
	struct sideband record = {
		.type = wire->type,
		.flags = wire->flags,
		.cpu = wire->cpu,
		.pid = wire->pid,
		.tid = wire->tid,
		.tsc = wire->tsc,
		.name = wire->name_size ? (const char *)rest : NULL,
		.bytes = rest + wire->name_size,
		.nr_bytes = wire->nr_bytes,
	};

	memcpy(record.words, wire->words, sizeof(record.words));
	if (record.type == SIDEBAND_STREAM)
		return need_stream(loader, record.count, record.cpu);
	if (record.type == SIDEBAND_SETUP)
		return need_setup(loader, record.count, record.bytes, record.nr_bytes);
	if (record.type == SIDEBAND_SWITCH) {
		uint64_t *last = map_insert(&loader->last_switches, (uint32_t)record.cpu, 0);

		if (!last)
			return error_nomem(loader->err);
		*last = record.tsc;
	}
	return hand_on(loader, &record);
}

static int add_records(struct loader *loader, const struct ptm_place *place)
{
	const uint8_t *at = loader->payload, *end = at + place->chunk.size;
	struct ptm_record wire;
	int ret = 0;

	while (!ret && end - at >= (ptrdiff_t)sizeof(wire)) {
		memcpy(&wire, at, sizeof(wire));
		at += sizeof(wire);
		if (wire.name_size > SIDEBAND_MAX_NAME || wire.nr_bytes > SIDEBAND_MAX_BYTES ||
		    wire.name_size + wire.nr_bytes > end - at ||
		    (wire.name_size && at[wire.name_size - 1])) {
			recording_warn_damaged(loader->recording, place->position);
			break;
		}
		ret = add_record(loader, &wire, at);
		at += wire.name_size + wire.nr_bytes;
	}
	return ret;
}

/* Switches may be among the lost records, so nobody is known to run until the next one. */
static int forget_who_runs(struct loader *loader)
{
	int ret = 0;

	vec_for_each(stream, &loader->trace->streams) {
		const uint64_t *last = map_find(&loader->last_switches, (uint32_t)stream->cpu, 0);
		struct sideband unknown = {
			.type = SIDEBAND_SWITCH, .cpu = stream->cpu, .pid = -1, .tid = -1
		};

		if (!ret && last) {
			unknown.tsc = *last;
			ret = hand_on(loader, &unknown);
		}
	}
	return ret;
}

static int expect_sideband(struct loader *loader, uint64_t number)
{
	bool lost = number > loader->next_sideband;

	if (lost)
		trace_warn(
			loader->trace,
			"%s has lost records of mappings and threads, so some code may be missing",
			loader->recording->file->name);
	loader->next_sideband = number + 1;
	trace_task_log(loader->trace)->damaged |= lost;
	return lost ? forget_who_runs(loader) : 0;
}

static int load_sideband(struct loader *loader, const struct ptm_place *place)
{
	int ret;

	if (place->chunk.key < loader->next_sideband)
		return 0;
	loader->sideband_bytes += place->chunk.size;
	if (loader->sideband_bytes > loader->max_sideband)
		return error_too_many(&trace_private(loader->trace)->info, "bytes of sideband",
				      loader->max_sideband, loader->err);
	ret = read_payload(loader, place);
	if (ret <= 0)
		return ret;
	return expect_sideband(loader, place->chunk.key) ?: add_records(loader, place);
}

static struct trace_span *last_span(const struct loader *loader, uint32_t stream)
{
	struct trace_stream *spans = &loader->trace->streams.at[stream];

	return spans->spans.len ? &spans->spans.at[spans->spans.len - 1] : NULL;
}

/* Notes that the stream's bytes up to @offset are missing, and perhaps some after it. */
static int add_loss(struct loader *loader, uint32_t stream, uint64_t offset)
{
	uint64_t *end = &loader->recording->streams.at[stream].end;
	const struct trace_span *last = last_span(loader, stream);
	struct trace_span loss = {
		.offset = offset,
		.tsc = last ? max_u64(last->tsc, last->end_tsc) : 0,
		.lost_bytes = offset - *end,
		.pid = -1,
		.tid = -1,
		.loss = TRACE_LOSS_FILE,
	};

	loss.end_tsc = loss.tsc;
	*end = offset;
	return trace_add_span(loader->trace, stream, &loss, loader->err);
}

static int add_span(struct loader *loader, uint32_t stream, const struct ptm_span *wire,
		    bool after_loss)
{
	uint64_t *end = &loader->recording->streams.at[stream].end;
	struct trace_span *last = last_span(loader, stream);
	bool continued = wire->flags & PTM_SPAN_CONTINUED;
	struct trace_span span = {
		.offset = *end,
		.size = wire->size,
		.tsc = wire->tsc,
		.end_tsc = wire->end_tsc,
		.lost_bytes = continued ? 0 : wire->lost_bytes,
		.pid = wire->pid,
		.tid = wire->tid,
		.setup = wire->setup < loader->trace->setups.len ? wire->setup : 0,
		.loss = continued		  ? TRACE_LOSS_NONE :
			wire->loss < TRACE_LOSSES ? wire->loss :
						    TRACE_LOSS_SIDEBAND,
		.starts_midway = !continued && (wire->flags & PTM_SPAN_MIDWAY),
	};

	*end += wire->size;
	if (!continued || after_loss || !last)
		return trace_add_span(loader->trace, stream, &span, loader->err);
	last->size += wire->size;
	last->end_tsc = wire->end_tsc;
	return 0;
}

static bool has_trace_for(const struct recording *recording, const struct ptm_place *spans,
			  uint64_t size)
{
	const struct ptm_place *next = spans + 1;

	return next < recording->chunks.at + recording->chunks.len &&
	       next->chunk.kind == PTM_TRACE && next->chunk.key == spans->chunk.key &&
	       next->chunk.offset == spans->chunk.offset && next->chunk.size == size &&
	       size <= PTM_TRACE_CHUNK;
}

/* Spans count only with their bytes, and bytes only with their spans. */
static int load_spans(struct loader *loader, const struct ptm_place *place)
{
	const struct ptm_span *spans = (const void *)loader->payload;
	size_t count = place->chunk.size / sizeof(*spans);
	struct recording *recording = loader->recording;
	uint64_t size = 0, offset = place->chunk.offset;
	uint32_t index = place->chunk.key;
	struct recording_stream *stream;
	bool after_loss;
	int ret;

	loader->span_bytes += place->chunk.size;
	if (loader->span_bytes / sizeof(*spans) > loader->max_spans + loader->max_chunks)
		return error_too_many(&trace_private(loader->trace)->info, "stretches of trace",
				      loader->max_spans, loader->err);
	ret = read_payload(loader, place);
	if (ret <= 0)
		return ret;
	ret = need_stream(loader, place->chunk.key, -1);
	if (ret)
		return ret;
	stream = &recording->streams.at[index];
	for (size_t i = 0; i < count; i++)
		size += min_u64(spans[i].size, UINT32_MAX);
	if (offset < stream->end || offset > INT64_MAX / 2 ||
	    (size && !has_trace_for(recording, place, size)))
		return 0;
	if (size && vec_push(&stream->chunks, place + 1 - recording->chunks.at))
		return error_nomem(loader->err);
	after_loss = offset > stream->end;
	ret = after_loss ? add_loss(loader, index, offset) : 0;
	for (size_t i = 0; !ret && i < count; i++)
		ret = add_span(loader, index, &spans[i], after_loss && !i);
	return ret;
}

static int load_end(struct loader *loader, const struct ptm_place *place)
{
	const uint64_t *ends = (const void *)loader->payload;
	struct recording *recording = loader->recording;
	int ret = loader->whole ? 0 : read_payload(loader, place);
	size_t count = min_u64(place->chunk.size / sizeof(*ends), recording->streams.len);

	loader->whole = true;
	if (ret <= 0)
		return ret;
	ret = expect_sideband(loader, place->chunk.key);
	for (size_t i = 0; ret >= 0 && i < count; i++) {
		if (ends[i] > recording->streams.at[i].end)
			ret = add_loss(loader, i, ends[i]);
	}
	return ret < 0 ? ret : 0;
}

static int add_piece(struct loader *loader, const struct ptm_place *place)
{
	struct recording *recording = loader->recording;
	uint64_t *slot = map_insert(&recording->pieces, place->chunk.key, place->chunk.offset);

	if (!slot)
		return error_nomem(loader->err);
	*slot = place - recording->chunks.at;
	return 0;
}

static int note_cut(struct loader *loader)
{
	struct recording *recording = loader->recording;
	int ret = 0;

	if (!recording->chunks.len)
		return error_set(
			loader->err, -EBADMSG,
			"%s is cut off before its first whole chunk; copy or record it again",
			recording->file->name);
	trace_warn(loader->trace,
		   "%s is cut off, and is used up to its last whole chunk; for the rest, copy it "
		   "again or let ptdump record finish",
		   recording->file->name);
	trace_private(loader->trace)->info.cut_off = true;
	for (size_t i = 0; !ret && i < recording->streams.len; i++)
		ret = add_loss(loader, i, recording->streams.at[i].end);
	return ret;
}

/* Holes cost a file nothing, so they must not raise its limits. */
static uint64_t content_bytes(const struct trace_file *file)
{
	uint64_t bytes = 0;
	off_t data, hole = 0;

	while ((data = lseek(file->fd, hole, SEEK_DATA)) >= 0 &&
	       (hole = lseek(file->fd, data, SEEK_HOLE)) > data)
		bytes += hole - data;
	lseek(file->fd, 0, SEEK_SET);
	return bytes ? min_u64(bytes, file->size) : file->size;
}

static void set_limits(struct loader *loader)
{
	struct trace_private *priv = trace_private(loader->trace);
	uint64_t bytes = content_bytes(loader->recording->file);

	priv->content_bytes = bytes;
	loader->max_chunks =
		max_u64(PTM_MAX_CHUNKS, min_u64(bytes / PTM_BYTES_PER_CHUNK, UINT32_MAX));
	loader->max_sideband = max_u64(PTM_MAX_SIDEBAND, bytes * SIDEBAND_PER_FILE_BYTE);
	loader->max_spans = trace_limit(priv, TRACE_MAX_SPANS);
}

static int load_records(struct loader *loader)
{
	int ret = 0;

	vec_for_each(place, &loader->recording->chunks) {
		if (!ret && place->chunk.kind == PTM_SIDEBAND)
			ret = load_sideband(loader, place);
	}
	return ret;
}

static int load_all(struct loader *loader)
{
	struct recording *recording = loader->recording;
	int ret;

	set_limits(loader);
	ret = list_chunks(loader) ?: load_records(loader);
	if (!ret)
		ret = need_setup(loader, 0, NULL, 0);
	vec_for_each(place, &recording->chunks) {
		if (!ret && place->chunk.kind == PTM_SPANS)
			ret = load_spans(loader, place);
		else if (!ret && place->chunk.kind == PTM_FILE)
			ret = add_piece(loader, place);
		else if (!ret && place->chunk.kind == PTM_END)
			ret = load_end(loader, place);
	}
	return ret || loader->whole ? ret : note_cut(loader);
}

int recording_load(struct recording *recording, struct ptmod_error *err)
{
	struct loader loader = {
		.recording = recording,
		.trace = recording->trace,
		.payload = malloc(PTM_MAX_CHUNK),
		.err = err,
	};
	int ret = loader.payload ? load_all(&loader) : error_nomem(err);

	free(loader.payload);
	map_free(&loader.last_switches);
	return ret;
}

int recording_replay(struct ptmod_trace *trace, record_fn *take, void *arg, struct ptmod_error *err)
{
	struct loader loader = {
		.recording = trace_state(trace, &ptm_reader),
		.trace = trace,
		.payload = malloc(PTM_MAX_CHUNK),
		.max_sideband = UINT64_MAX,
		.take = take,
		.take_arg = arg,
		.err = err,
	};
	int ret = loader.payload ? load_records(&loader) : error_nomem(err);

	free(loader.payload);
	map_free(&loader.last_switches);
	return ret;
}
