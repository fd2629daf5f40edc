// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The writer's calls, and the cutting of streams into chunks. A chunk of trace directly follows
 * the chunk of its spans; the reader takes neither without the other.
 *
 * Lock order: the writer's or a stream's, then the sideband's, then a queue's. Nobody waits for
 * room for trace with a lock held, so writer_flush() never waits behind trace.
 */
#include <unistd.h>

#include "recording/ptm/sideband_writer.h"

#define MAX_SPANS_IN_CHUNK 4096
#define MAX_HELD_SWITCHES 256
#define MAX_SIDEBAND_THREADS 4

/* The streams that have trace share this much room in their queues, but each has the least. */
#define ALL_QUEUED (128 << 20)
#define LEAST_QUEUED (4 << 20)

struct stream {
	pthread_mutex_t lock; /* guards the rest against writer_flush() on another thread */
	uint32_t index;
	struct queue *queue; /* NULL until its first span */
	uint64_t offset; /* of what is held back */
	struct queued *trace; /* or NULL */
	VEC(struct ptm_span) spans; /* if one is open, it is the last */
	VEC(struct sideband) switches; /* held back */
	bool open, changed;
};

struct writer {
	struct appender appender;
	struct output output;
	bool compress, copies;
	uint32_t nr_queues; /* of streams; a relaxed atomic, as it only shares out room */
	const struct collector_ops *collect; /* or NULL */
	struct collector *collector;
	char *name;
	pthread_mutex_t lock; /* keeps the records of streams and set-ups in order of number */
	uint32_t nr_setups, nr_streams;
	struct stream *streams[TRACE_MAX_STREAMS];
};

static int write_error(const char *name, int code, struct ptmod_error *err)
{
	bool full = code == -ENOSPC || code == -EDQUOT || code == -EFBIG;

	if (!code)
		return 0;
	if (code == -ENOMEM)
		return error_nomem(err);
	if (code == -EAGAIN)
		return error_set(
			err, code,
			"cannot start a thread to write %s; raise 'ulimit -u' or 'ulimit -v'",
			name);
	return error_set(err, code, "cannot write %s: %s; %s", name, strerror(-code),
			 full ? "make room, or record to another place with -o" :
				"record to another place with -o");
}

static int status(struct writer *writer, struct ptmod_error *err)
{
	return write_error(writer->name, queue_error(writer->output.queue), err);
}

/* Jitdump files tell the time by this clock. */
static void note_time(struct writer *writer)
{
	struct sideband record = read_both_clocks();

	if (!writer->copies)
		output_record(&writer->output, &record);
}

static void free_writer(struct writer *writer)
{
	appender_close(&writer->appender);
	for (uint32_t i = 0; i < writer->nr_streams; i++) {
		vec_free(&writer->streams[i]->switches);
		free(writer->streams[i]->trace);
		vec_free(&writer->streams[i]->spans);
		free(writer->streams[i]);
	}
	vec_free(&writer->output.records);
	free(writer->name);
	free(writer);
}

int writer_open_collecting(struct writer **opened, const struct writer_opts *opts,
			   const struct collector_ops *collect, struct ptmod_error *err)
{
	const char *name = opts->name ? opts->name : "the recording";
	struct writer *writer = calloc(1, sizeof(*writer));
	long nr_threads = sysconf(_SC_NPROCESSORS_ONLN) / 4 + 1;
	int ret;

	if (!writer)
		return error_nomem(err);
	pthread_mutex_init(&writer->lock, NULL);
	pthread_mutex_init(&writer->output.lock, NULL);
	writer->name = strdup(name);
	writer->copies = opts->copies;
	writer->compress = !opts->no_compression;
	writer->appender = (struct appender){ .fd = opts->fd,
					      .niceness = opts->niceness,
					      .written = queue_take_back };
	ret = writer->name ? appender_open(&writer->appender) : -ENOMEM;
	if (!ret)
		ret = queue_open(&writer->output.queue, &writer->appender, writer->compress,
				 min_u64(nr_threads, MAX_SIDEBAND_THREADS));
	writer->collect = collect;
	if (!ret && collect) {
		ret = collect->open(&writer->collector, &writer->output, opts->eager);
		if (ret)
			queue_close(writer->output.queue);
	}
	if (ret) {
		free_writer(writer);
		return write_error(name, ret, err);
	}
	note_time(writer);
	*opened = writer;
	return 0;
}

struct collector *writer_collector(const struct writer *writer)
{
	return writer->collector;
}

struct output *writer_output(struct writer *writer)
{
	return &writer->output;
}

int writer_add_setup(struct writer *writer, const struct ptmod_cpu *cpu, struct ptmod_error *err)
{
	struct sideband record = { SIDEBAND_SETUP, .bytes = cpu, .nr_bytes = sizeof(*cpu) };
	int ret;

	pthread_mutex_lock(&writer->lock);
	record.count = writer->nr_setups++;
	output_record(&writer->output, &record);
	pthread_mutex_unlock(&writer->lock);
	ret = status(writer, err);
	return ret ? ret : (int)record.count;
}

int writer_add_stream(struct writer *writer, int32_t cpu, struct ptmod_error *err)
{
	struct sideband record = { .type = SIDEBAND_STREAM, .cpu = cpu };
	struct stream *stream = calloc(1, sizeof(*stream));
	int ret;

	if (!stream)
		return error_nomem(err);
	pthread_mutex_init(&stream->lock, NULL);
	pthread_mutex_lock(&writer->lock);
	record.count = stream->index = writer->nr_streams;
	if (record.count < TRACE_MAX_STREAMS) {
		writer->streams[record.count] = stream;
		/* Pairs with the acquire in writer_flush(), which takes no writer lock. */
		__atomic_store_n(&writer->nr_streams, record.count + 1, __ATOMIC_RELEASE);
		output_record(&writer->output, &record);
	}
	pthread_mutex_unlock(&writer->lock);
	if (record.count == TRACE_MAX_STREAMS) {
		free(stream);
		return error_set(err, -E2BIG,
				 "a recording holds at most %d streams; trace fewer CPUs",
				 TRACE_MAX_STREAMS);
	}
	ret = status(writer, err);
	return ret ? ret : (int)record.count;
}

static void flush_switches(struct writer *writer, struct stream *stream)
{
	if (stream->switches.len)
		output_records(&writer->output, stream->switches.at, stream->switches.len);
	stream->switches.len = 0;
}

/* The sideband goes first, so that a file that is cut off has the maps for the trace it holds. */
static void flush_stream(struct writer *writer, struct stream *stream)
{
	size_t size = stream->spans.len * sizeof(struct ptm_span);
	struct queued *spans;

	flush_switches(writer, stream);
	if (!stream->changed)
		return;
	spans = queued_create(PTM_SPANS, stream->index, stream->offset, stream->spans.at, size);
	stream->offset += stream->trace ? stream->trace->chunk.size : 0;
	if (spans) {
		spans->trace = stream->trace;
		spans->after = output_flush(&writer->output);
	} else {
		free(stream->trace);
	}
	queue_push_now(stream->queue, spans);

	stream->spans.at[0] = stream->spans.at[stream->spans.len - 1];
	stream->spans.at[0].size = 0;
	stream->spans.at[0].flags |= PTM_SPAN_CONTINUED;
	stream->spans.len = stream->open;
	stream->trace = NULL;
	stream->changed = false;
}

static void end_span(struct stream *stream, uint64_t end_tsc)
{
	struct ptm_span *span;

	if (!stream->open)
		return;
	span = &stream->spans.at[stream->spans.len - 1];
	span->end_tsc = end_tsc;
	stream->open = false;
	if (span->size || span->loss || span->flags & PTM_SPAN_CONTINUED)
		stream->changed = true;
	else
		stream->spans.len--;
}

/* Only the stream's one caller sets its queue, so that may read it without the lock. */
static int need_queue(struct writer *writer, struct stream *stream)
{
	int ret;

	if (stream->queue)
		return 0;
	ret = queue_open(&stream->queue, &writer->appender, writer->compress, 1);
	if (ret)
		appender_fail(&writer->appender, ret);
	else
		__atomic_add_fetch(&writer->nr_queues, 1, __ATOMIC_RELAXED);
	return ret;
}

static void wait_for_room(struct writer *writer, struct stream *stream)
{
	size_t share = ALL_QUEUED / __atomic_load_n(&writer->nr_queues, __ATOMIC_RELAXED);

	queue_wait_for_room(stream->queue, min_u64(max_u64(share, LEAST_QUEUED), QUEUE_MAX_BYTES));
}

int writer_begin_span(struct writer *writer, uint32_t index, const struct trace_span *span,
		      struct ptmod_error *err)
{
	struct stream *stream = writer->streams[index];
	struct ptm_span wire = {
		.tsc = span->tsc,
		.lost_bytes = span->lost_bytes,
		.pid = span->pid,
		.tid = span->tid,
		.setup = span->setup,
		.loss = span->loss,
		.flags = span->starts_midway ? PTM_SPAN_MIDWAY : 0,
	};
	bool full;

	if (need_queue(writer, stream))
		return status(writer, err);
	if (writer->collect)
		writer->collect->note_run(writer->collector, span->pid, span->tsc);
	pthread_mutex_lock(&stream->lock);
	end_span(stream, 0);
	full = stream->spans.len >= MAX_SPANS_IN_CHUNK;
	if (full)
		flush_stream(writer, stream);
	stream->open = !vec_push(&stream->spans, wire);
	stream->changed |= stream->open && span->loss;
	if (!stream->open)
		queue_push(writer->output.queue, NULL);
	pthread_mutex_unlock(&stream->lock);
	if (full)
		wait_for_room(writer, stream);
	return status(writer, err);
}

/* Returns how many bytes fitted; 0 for lack of memory. */
static size_t append_trace(struct stream *stream, const uint8_t *bytes, size_t size)
{
	if (!stream->trace)
		stream->trace = queue_new_trace(stream->queue, stream->index, stream->offset);
	if (!stream->trace)
		return 0;
	size = min_u64(size, PTM_TRACE_CHUNK - stream->trace->chunk.size);
	memcpy(stream->trace->payload + stream->trace->chunk.size, bytes, size);
	stream->trace->chunk.size += size;
	stream->spans.at[stream->spans.len - 1].size += size;
	stream->changed = true;
	return size;
}

int writer_trace(struct writer *writer, uint32_t index, const void *bytes, size_t size,
		 struct ptmod_error *err)
{
	struct stream *stream = writer->streams[index];
	int ret = status(writer, err);

	if (!ret && size && !stream->open)
		ret = error_set(err, -EINVAL, "stream %u has trace outside a span", index);
	for (size_t done = 0, part; !ret && done < size; done += part) {
		bool began;

		pthread_mutex_lock(&stream->lock);
		began = !stream->trace;
		part = append_trace(stream, (const uint8_t *)bytes + done, size - done);
		if (!part)
			queue_push(writer->output.queue, NULL);
		else if (stream->trace->chunk.size == PTM_TRACE_CHUNK)
			flush_stream(writer, stream);
		pthread_mutex_unlock(&stream->lock);
		if (began)
			wait_for_room(writer, stream);
		ret = status(writer, err);
	}
	return ret;
}

void writer_end_span(struct writer *writer, uint32_t index, uint64_t end_tsc)
{
	struct stream *stream = writer->streams[index];

	pthread_mutex_lock(&stream->lock);
	end_span(stream, end_tsc);
	pthread_mutex_unlock(&stream->lock);
}

int writer_add(struct writer *writer, const struct sideband *record, struct ptmod_error *err)
{
	if (!writer->collect || !writer->collect->add(writer->collector, record))
		output_record(&writer->output, record);
	return status(writer, err);
}

int writer_add_switch(struct writer *writer, uint32_t index, const struct sideband *record,
		      struct ptmod_error *err)
{
	struct stream *stream = writer->streams[index];

	if (writer->collect)
		writer->collect->note_run(writer->collector, record->pid, record->tsc);
	pthread_mutex_lock(&stream->lock);
	if (vec_push(&stream->switches, *record))
		queue_push(writer->output.queue, NULL);
	if (stream->switches.len == MAX_HELD_SWITCHES)
		flush_switches(writer, stream);
	pthread_mutex_unlock(&stream->lock);
	return status(writer, err);
}

int writer_add_kernel(struct writer *writer, struct ptmod_error *err)
{
	int ret = writer->collect->add_kernel(writer->collector, err);

	return ret ? ret : status(writer, err);
}

int writer_add_piece(struct writer *writer, uint64_t file, uint64_t offset, const void *bytes,
		     size_t size, struct ptmod_error *err)
{
	queue_push(writer->output.queue, queued_create(PTM_FILE, file, offset, bytes, size));
	return status(writer, err);
}

void writer_abandon(struct writer *writer)
{
	appender_fail(&writer->appender, -ECANCELED);
}

int writer_attach(struct writer *writer, uint32_t channel, const void *bytes, size_t size,
		  struct ptmod_error *err)
{
	if (size > WRITER_MAX_ATTACHMENT)
		return error_set(err, -E2BIG, "an attachment has %zu bytes, and the limit is %d",
				 size, WRITER_MAX_ATTACHMENT);
	queue_push(writer->output.queue, queued_create(PTM_ATTACHMENT, channel, 0, bytes, size));
	return status(writer, err);
}

int writer_flush(struct writer *writer, struct ptmod_error *err)
{
	uint32_t nr_streams = __atomic_load_n(&writer->nr_streams, __ATOMIC_ACQUIRE);

	if (writer->collect && writer->collect->has_jit(writer->collector))
		note_time(writer);
	for (uint32_t i = 0; i < nr_streams; i++) {
		pthread_mutex_lock(&writer->streams[i]->lock);
		flush_stream(writer, writer->streams[i]);
		pthread_mutex_unlock(&writer->streams[i]->lock);
	}
	output_flush(&writer->output);
	return status(writer, err);
}

/* Returns the bytes of all streams. */
static uint64_t write_end(struct writer *writer)
{
	size_t size = writer->nr_streams * sizeof(uint64_t);
	struct queued *end = queued_create(PTM_END, writer->output.nr_chunks, 0, NULL, size);
	uint64_t total = 0;

	for (uint32_t i = 0; end && i < writer->nr_streams; i++) {
		memcpy(end->payload + end->chunk.size, &writer->streams[i]->offset, sizeof(total));
		end->chunk.size += sizeof(total);
		total += writer->streams[i]->offset;
	}
	queue_push(writer->output.queue, end);
	return total;
}

int writer_close(struct writer *writer, struct writer_totals *totals, struct ptmod_error *err)
{
	struct writer_totals sums;
	int ret;

	writer_flush(writer, NULL);
	if (writer->collect)
		writer->collect->close(writer->collector);
	for (uint32_t i = 0; i < writer->nr_streams; i++)
		queue_close(writer->streams[i]->queue);
	note_time(writer);
	output_flush(&writer->output);
	sums.trace_bytes = write_end(writer);
	queue_close(writer->output.queue);
	sums.file_bytes = writer->appender.position;
	ret = write_error(writer->name, appender_error(&writer->appender), err);
	if (totals)
		*totals = sums;
	free_writer(writer);
	return ret;
}
