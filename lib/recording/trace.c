// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Makes and frees a trace, and keeps its streams, threads and totals. A stream's spans are checked
 * here, for every reader, to be in order and not to overlap: searches and the decoder rely on it.
 */
#include <unistd.h>

#include "recording/trace_private.h"

int trace_create(struct ptmod_trace **trace, const struct trace_reader *reader, void *state,
		 const struct ptmod_trace_opts *opts, struct ptmod_error *err)
{
	struct ptmod_trace_opts options;
	struct trace_private *priv;
	int ret;

	*trace = NULL;
	ret = sized_import(&options, sizeof(options), opts, err);
	if (ret)
		return ret;
	priv = calloc(1, sizeof(*priv));
	if (!priv)
		return error_nomem(err);
	priv->file.fd = -1;
	priv->info = (struct ptmod_trace_info){
		.name = "the trace",
		.kind = reader->kind,
		.end_pid = -1,
		.end_tid = -1,
	};
	pthread_mutex_init(&priv->warnings.lock, NULL);
	priv->trace.image = image_create(&priv->info, &priv->warnings, options.sysroot);
	if (!priv->trace.image) {
		ptmod_trace_close(&priv->trace);
		return error_nomem(err);
	}
	priv->reader = reader;
	priv->state = state;
	*trace = &priv->trace;
	return 0;
}

void ptmod_trace_close(struct ptmod_trace *trace)
{
	struct trace_private *priv = trace_private(trace);

	if (!trace)
		return;
	image_destroy(trace->image);
	if (priv->reader && priv->reader->close)
		priv->reader->close(priv->state);
	if (priv->file.fd >= 0)
		close(priv->file.fd);
	warnings_free(&priv->warnings);
	vec_for_each(stream, &trace->streams)
		vec_free(&stream->spans);
	vec_free(&trace->streams);
	vec_free(&trace->setups);
	vec_free(&trace->slice_start.bytes);
	vec_free(&priv->streams);
	vec_free(&priv->spans_counted);
	vec_free(&priv->threads);
	vec_free(&priv->snapshots);
	vec_free(&priv->signals);
	vec_free(&priv->stops);
	vec_free(&priv->facts);
	vec_free(&priv->marks.all);
	vec_free(&priv->turns.all);
	map_free(&priv->thread_index);
	map_free(&priv->waits);
	task_log_free(&priv->task_log);
	histories_free(&priv->names);
	histories_free(&priv->parents);
	pool_free(&priv->pool);
	free(priv);
}

const struct trace_file *trace_file(const struct ptmod_trace *trace)
{
	return &trace_private(trace)->file;
}

int trace_file_read(const struct trace_file *file, uint64_t offset, void *to, size_t size,
		    struct ptmod_error *err)
{
	while (size) {
		ssize_t got = offset < file->size ? pread(file->fd, to, size, (off_t)offset) : 0;

		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0)
			return error_set(err, -errno, "cannot read %s: %m", file->name);
		/* Unlike damage this is no gap: what was read before may be of another file. */
		if (!got && offset < file->size)
			return error_set(
				err, -ESTALE,
				"%s shrank while it was read; try again once it is complete",
				file->name);
		if (!got)
			return error_set(err, -EBADMSG,
					 "%s is cut off before byte %lu; copy or record it again",
					 file->name, offset + size);
		to = (uint8_t *)to + got;
		offset += got;
		size -= got;
	}
	return 0;
}

struct warnings *trace_warnings(const struct ptmod_trace *trace)
{
	return &trace_private(trace)->warnings;
}

void *trace_state(const struct ptmod_trace *trace, const struct trace_reader *reader)
{
	return trace_private(trace)->reader == reader ? trace_private(trace)->state : NULL;
}

int trace_find_thread(struct trace_private *priv, int32_t pid, int32_t tid, struct ptmod_error *err)
{
	uint64_t *slot = map_insert(&priv->thread_index, (uint32_t)pid, (uint32_t)tid);

	if (!slot)
		return error_nomem(err);
	if (!*slot) {
		if (priv->threads.len == trace_limit(priv, TRACE_MAX_THREADS))
			return error_too_many(&priv->info, "threads", priv->threads.len, err);
		if (vec_push(&priv->threads, (struct ptmod_thread){ pid, tid, "", 0, -1 }))
			return error_nomem(err);
		*slot = priv->threads.len;
	}
	return (int)*slot - 1;
}

int trace_add_setup(struct ptmod_trace *trace, const struct ptmod_cpu *cpu, struct ptmod_error *err)
{
	struct ptmod_cpu setup = *cpu;

	if (trace->setups.len == trace_limit(trace_private(trace), TRACE_MAX_SETUPS))
		return error_too_many(&trace_private(trace)->info, "CPU set-ups", trace->setups.len,
				      err);
	setup.nr_filters = min_u64(setup.nr_filters, PTMOD_MAX_FILTERS);
	setup.mtc_freq &= 0xf;
	if (vec_push(&trace->setups, setup))
		return error_nomem(err);
	return (int)trace->setups.len - 1;
}

int trace_add_stream(struct ptmod_trace *trace, int32_t cpu, struct ptmod_error *err)
{
	struct ptmod_stream totals = { .cpu = cpu };
	struct trace_stream stream = { .cpu = cpu };
	struct trace_private *priv = trace_private(trace);

	if (trace->streams.len == TRACE_MAX_STREAMS)
		return error_too_many(&priv->info, "streams", TRACE_MAX_STREAMS, err);
	if (vec_push(&priv->streams, totals) || vec_push(&priv->spans_counted, 0) ||
	    image_add_stream(trace->image, cpu) || vec_push(&trace->streams, stream))
		return error_nomem(err);
	return (int)trace->streams.len - 1;
}

static uint64_t stream_end(const struct trace_stream *stream)
{
	const struct trace_span *spans = stream->spans.at;
	size_t count = stream->spans.len;

	return count ? spans[count - 1].offset + spans[count - 1].size : 0;
}

int trace_add_span(struct ptmod_trace *trace, uint32_t stream, const struct trace_span *span,
		   struct ptmod_error *err)
{
	struct trace_private *priv = trace_private(trace);

	if (priv->nr_spans == trace_limit(priv, TRACE_MAX_SPANS))
		return error_too_many(&priv->info, "stretches of trace", priv->nr_spans, err);
	if (stream >= trace->streams.len || span->setup >= trace->setups.len ||
	    span->offset > INT64_MAX || span->size > INT64_MAX - span->offset ||
	    span->offset < stream_end(&trace->streams.at[stream]))
		return error_set(err, -EBADMSG,
				 "%s is damaged: a stretch of trace is out of place; copy it again",
				 priv->info.name);
	if (vec_push(&trace->streams.at[stream].spans, *span))
		return error_nomem(err);
	priv->nr_spans++;
	return 0;
}

static int count_span(struct trace_private *priv, struct ptmod_stream *stream,
		      const struct trace_span *span, struct ptmod_error *err)
{
	struct ptmod_trace_info *info = &priv->info;
	int thread;

	if (!stream->nr_spans++)
		stream->offset = span->offset;
	stream->size = span->offset + span->size - stream->offset;
	stream->losses += span->loss != TRACE_LOSS_NONE;
	stream->lost_bytes += span->lost_bytes;
	info->losses += span->loss != TRACE_LOSS_NONE;
	info->lost_bytes += span->lost_bytes;
	info->trace_bytes += span->size;
	if (span->tsc && (!info->first_tsc || span->tsc < info->first_tsc))
		info->first_tsc = span->tsc;
	info->last_tsc = max_u64(info->last_tsc, max_u64(span->tsc, span->end_tsc));
	if (span->tid < 0)
		return 0;
	thread = trace_find_thread(priv, span->pid, span->tid, err);
	if (thread < 0)
		return thread;
	priv->threads.at[thread].trace_bytes += span->size;
	return 0;
}

int trace_count_spans(struct trace_private *priv, struct ptmod_error *err)
{
	static const struct ptmod_cpu unknown;
	const struct ptmod_trace *trace = &priv->trace;

	for (size_t i = 0; i < trace->streams.len; i++) {
		const struct trace_span *spans = trace->streams.at[i].spans.at;
		struct ptmod_stream *stream = &priv->streams.at[i];
		size_t count = trace->streams.at[i].spans.len;

		stream->setup = count ? &trace->setups.at[spans->setup] : &unknown;
		for (size_t *next = &priv->spans_counted.at[i]; *next < count; ++*next) {
			int ret = count_span(priv, stream, &spans[*next], err);

			if (ret)
				return ret;
		}
	}
	priv->info.nr_streams = trace->streams.len;
	return 0;
}

int trace_read(const struct ptmod_trace *trace, uint32_t stream, uint64_t offset, size_t size,
	       struct trace_buffer *buffer, const uint8_t **bytes, struct ptmod_error *err)
{
	const struct trace_private *priv = trace_private(trace);
	uint64_t end = stream < trace->streams.len ? stream_end(&trace->streams.at[stream]) : 0;

	if (offset > end || size > end - offset)
		return error_set(err, -ERANGE, "stream %u of %s ends before offset %#lx", stream,
				 priv->info.name, offset + size);
	if (!size) {
		*bytes = (const uint8_t *)"";
		return 0;
	}
	return priv->reader->read(priv->state, stream, offset, size, buffer, bytes, err);
}

uint64_t trace_extent(const struct ptmod_trace *trace, uint32_t stream, uint64_t offset)
{
	const struct trace_private *priv = trace_private(trace);
	uint64_t end = stream < trace->streams.len ? stream_end(&trace->streams.at[stream]) : 0;

	if (offset >= end || !priv->reader->extent)
		return end;
	return min_u64(end, priv->reader->extent(priv->state, stream, offset));
}

void trace_buffer_free(struct trace_buffer *buffer)
{
	vec_free(&buffer->bytes);
}
