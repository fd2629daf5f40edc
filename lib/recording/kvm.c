// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * KVM's tracepoint samples, to and from a recording and from perf.data. In a recording, each
 * attachment of WRITER_CHANNEL_KVM_FORMATS is the text of one format, and each of
 * WRITER_CHANNEL_KVM_EVENTS is a run of whole entries, so a damaged one costs only its own.
 */
#include "recording/kvm.h"
#include "recording/perf/reader.h"

#define CHUNK_SIZE (256 << 10)

enum entry_type {
	ENTRY_SAMPLE = 1, /* the tracepoint's fields follow */
	ENTRY_ROUND = 2, /* @time is the number of records lost */
};

struct entry {
	uint16_t type, raw_size;
	uint32_t id;
	int32_t pid, tid;
	uint64_t time;
};

static int store_format(void *arg, const char *format, struct ptmod_error *err)
{
	const struct kvm_store *store = arg;

	return writer_attach(store->writer, WRITER_CHANNEL_KVM_FORMATS, format, strlen(format),
			     err);
}

static int store_chunk(struct kvm_store *store, struct ptmod_error *err)
{
	size_t size = store->chunk.len;

	store->chunk.len = 0;
	return writer_attach(store->writer, WRITER_CHANNEL_KVM_EVENTS, store->chunk.at, size, err);
}

static int store_entry(struct kvm_store *store, const struct entry *entry, const void *raw,
		       struct ptmod_error *err)
{
	size_t size = sizeof(*entry) + entry->raw_size;

	if (vec_reserve(&store->chunk, size))
		return error_nomem(err);
	memcpy(mempcpy(store->chunk.at + store->chunk.len, entry, sizeof(*entry)), raw,
	       entry->raw_size);
	store->chunk.len += size;
	return 0;
}

static int store_sample(void *arg, const struct kvm_sample *sample, struct ptmod_error *err)
{
	struct entry entry = { ENTRY_SAMPLE, sample->raw_size, sample->id,
			       sample->pid,  sample->tid,      sample->time };
	struct kvm_store *store = arg;
	int status = store_entry(store, &entry, sample->raw, err);

	store->in_round = true;
	return !status && store->chunk.len >= CHUNK_SIZE ? store_chunk(store, err) : status;
}

static int store_round(void *arg, uint64_t lost, struct ptmod_error *err)
{
	struct entry entry = { .type = ENTRY_ROUND, .time = lost };
	struct kvm_store *store = arg;

	if (!store->in_round && !lost)
		return 0;
	store->in_round = false;
	return store_entry(store, &entry, "", err) ?: store_chunk(store, err);
}

struct kvm_sink kvm_store_sink(struct kvm_store *store)
{
	return (struct kvm_sink){ store_format, store_sample, store_round, store };
}

void kvm_store_free(struct kvm_store *store)
{
	vec_free(&store->chunk);
}

static int read_format(const struct kvm_sink *sink, struct trace_buffer *buffer,
		       struct ptmod_error *err)
{
	if (buffer->bytes.len > TRACEPOINT_MAX_FORMAT)
		return 0;
	if (vec_push(&buffer->bytes, 0))
		return error_nomem(err);
	return sink->format(sink->arg, (const char *)buffer->bytes.at, err);
}

static int read_entries(const struct kvm_sink *sink, struct trace_buffer *buffer,
			struct ptmod_error *err)
{
	const uint8_t *at = buffer->bytes.at;
	size_t left = buffer->bytes.len;
	struct entry entry;
	int status = 0;

	while (!status && left >= sizeof(entry)) {
		struct kvm_sample sample;

		memcpy(&entry, at, sizeof(entry));
		if (entry.raw_size > left - sizeof(entry))
			break;
		sample = (struct kvm_sample){ entry.time, entry.pid,	      entry.tid,
					      entry.id,	  at + sizeof(entry), entry.raw_size };
		if (entry.type == ENTRY_SAMPLE)
			status = sink->sample(sink->arg, &sample, err);
		else if (entry.type == ENTRY_ROUND)
			status = sink->round(sink->arg, entry.time, err);
		at += sizeof(entry) + entry.raw_size;
		left -= sizeof(entry) + entry.raw_size;
	}
	return status;
}

static int read_channel(const struct ptmod_trace *trace, enum writer_channel channel,
			const struct kvm_sink *sink, struct ptmod_error *err)
{
	struct trace_buffer buffer = { 0 };
	size_t cursor = 0;
	int status = 0, found;

	while (!status && (found = trace_next_attachment(trace, channel, &cursor, &buffer, err))) {
		if (found == -EBADMSG) {
			trace_warn(trace, "%s is damaged, so some exits are missing; copy it again",
				   ptmod_trace_info(trace)->name);
			status = sink->round(sink->arg, 1, err);
		} else if (found < 0) {
			status = found;
		} else if (channel == WRITER_CHANNEL_KVM_FORMATS) {
			status = read_format(sink, &buffer, err);
		} else {
			status = read_entries(sink, &buffer, err);
		}
	}
	trace_buffer_free(&buffer);
	return status;
}

struct perf_source {
	const struct perf_file *file;
	const struct kvm_sink *sink;
	uint64_t lost;
};

static int end_perf_round(struct perf_source *source, struct ptmod_error *err)
{
	uint64_t lost = source->lost;

	source->lost = 0;
	return source->sink->round(source->sink->arg, lost, err);
}

static int visit_perf(void *arg, struct perf_record *record, struct ptmod_error *err)
{
	struct perf_source *source = arg;
	struct perf_sample sample;

	if (record->type == PERF_TOOL_FINISHED_ROUND)
		return end_perf_round(source, err);
	source->lost += perf_record_lost(record);
	if (record->type != PERF_RECORD_SAMPLE)
		return 0;
	if (!perf_file_sample(source->file, record, &sample)) {
		source->lost++;
		return 0;
	}
	if (sample.event->type != PERF_TYPE_TRACEPOINT)
		return 0;
	return source->sink->sample(source->sink->arg,
				    &(struct kvm_sample){ sample.time, sample.pid, sample.tid,
							  sample.event->config, sample.raw,
							  sample.raw_size },
				    err);
}

static int check_perf_events(const struct perf_file *file, struct ptmod_error *err)
{
	const uint64_t needed = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;

	vec_for_each(event, &file->events) {
		if (event->type != PERF_TYPE_TRACEPOINT)
			continue;
		if (file->unfinished && !file->features[PERF_FEATURE_TRACING_DATA].size)
			return error_set(
				err, -EBADMSG,
				"%s is cut off before the formats of its tracepoints, which perf writes last; copy or record it again",
				file->file->name);
		if ((event->sample_type & needed) != needed)
			return error_set(
				err, -ENODATA,
				"the samples in %s lack their thread, time or fields; record with perf kvm stat record",
				file->file->name);
	}
	return 0;
}

static int read_perf(const struct perf_trace *perf, const struct kvm_sink *sink,
		     struct ptmod_error *err)
{
	const struct perf_file *file = &perf->file;
	struct perf_source source = { file, sink, 0 };
	int status = check_perf_events(file, err);

	status = status ?: perf_file_formats(file, sink->format, sink->arg, err);
	status = status ?: perf_walk(file->file, file->data, visit_perf, &source, err);
	if (status == PERF_WALK_CUT)
		perf_warn_unfinished(perf);
	return status < 0 ? status : end_perf_round(&source, err);
}

int kvm_read(const struct ptmod_trace *trace, const struct kvm_sink *sink, struct ptmod_error *err)
{
	const struct perf_trace *perf = trace_state(trace, &perf_reader);
	int status;

	if (perf)
		return read_perf(perf, sink, err);
	status = read_channel(trace, WRITER_CHANNEL_KVM_FORMATS, sink, err);
	status = status ?: read_channel(trace, WRITER_CHANNEL_KVM_EVENTS, sink, err);
	return status < 0 ? status : 0;
}
