// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The life of a trace, its streams and its warnings. */
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "image/build.h"
#include "recording/model.h"

int trace_create(struct ptmod_trace **trace, const struct trace_reader *reader, void *state,
		 const struct ptmod_trace_opts *opts, struct ptmod_error *err)
{
	struct ptmod_trace_opts options;
	struct model *model;
	int ret;

	*trace = NULL;
	ret = sized_import(&options, sizeof(options), opts, err);
	if (ret)
		return ret;
	model = calloc(1, sizeof(*model));
	if (!model)
		return error_nomem(err);
	model->file.fd = -1;
	model->info = (struct ptmod_trace_info){
		.name = "the trace",
		.kind = reader->kind,
		.end_pid = -1,
		.end_tid = -1,
	};
	model->warnings = pool_alloc(&model->pool, sizeof(*model->warnings));
	model->trace.image = image_create(&model->trace, options.sysroot);
	if (!model->warnings || !model->trace.image) {
		ptmod_trace_close(&model->trace);
		return error_nomem(err);
	}
	pthread_mutex_init(&model->warnings->lock, NULL);
	model->reader = reader;
	model->state = state;
	*trace = &model->trace;
	return 0;
}

void ptmod_trace_close(struct ptmod_trace *trace)
{
	struct model *model = model_of(trace);

	if (!trace)
		return;
	image_destroy(trace->image);
	if (model->reader && model->reader->close)
		model->reader->close(model->state);
	if (model->file.fd >= 0)
		close(model->file.fd);
	for (size_t i = 0; model->warnings && i < model->warnings->len; i++)
		free(model->warnings->texts[i]);
	vec_for_each(stream, &trace->streams)
		vec_free(&stream->spans);
	vec_free(&trace->streams);
	vec_free(&trace->setups);
	vec_free(&model->streams);
	vec_free(&model->spans_counted);
	vec_free(&model->threads);
	vec_free(&model->snapshots);
	vec_free(&model->facts);
	map_free(&model->thread_index);
	histories_free(&model->names);
	histories_free(&model->parents);
	pool_free(&model->pool);
	free(model);
}

const struct trace_file *trace_file(const struct ptmod_trace *trace)
{
	return &model_of(trace)->file;
}

void *trace_state(const struct ptmod_trace *trace, const struct trace_reader *reader)
{
	return model_of(trace)->reader == reader ? model_of(trace)->state : NULL;
}

int model_too_many(const struct model *model, const char *what, size_t limit,
		   struct ptmod_error *err)
{
	return error_set(err, -E2BIG, "%s has over %zu %s, which is the limit; record less at once",
			 model->info.name, limit, what);
}

int trace_add_setup(struct ptmod_trace *trace, const struct ptmod_cpu *cpu, struct ptmod_error *err)
{
	struct ptmod_cpu setup = *cpu;

	if (trace->setups.len == TRACE_MAX_SETUPS)
		return model_too_many(model_of(trace), "CPU set-ups", TRACE_MAX_SETUPS, err);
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
	struct model *model = model_of(trace);

	if (trace->streams.len == TRACE_MAX_STREAMS)
		return model_too_many(model, "streams", TRACE_MAX_STREAMS, err);
	if (vec_push(&model->streams, totals) || vec_push(&model->spans_counted, 0) ||
	    vec_push(&trace->streams, stream))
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
	struct model *model = model_of(trace);

	if (model->nr_spans == TRACE_MAX_SPANS)
		return model_too_many(model, "stretches of trace", TRACE_MAX_SPANS, err);
	if (stream >= trace->streams.len || span->setup >= trace->setups.len ||
	    span->offset > INT64_MAX || span->size > INT64_MAX - span->offset ||
	    span->offset < stream_end(&trace->streams.at[stream]))
		return error_set(err, -EBADMSG,
				 "%s is damaged: a stretch of trace is out of place; copy it again",
				 model->info.name);
	if (vec_push(&trace->streams.at[stream].spans, *span))
		return error_nomem(err);
	model->nr_spans++;
	return 0;
}

static int count_span(struct model *model, struct ptmod_stream *stream,
		      const struct trace_span *span, struct ptmod_error *err)
{
	struct ptmod_trace_info *info = &model->info;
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
	thread = model_thread(model, span->pid, span->tid, err);
	if (thread < 0)
		return thread;
	model->threads.at[thread].trace_bytes += span->size;
	return 0;
}

int model_count_spans(struct model *model, struct ptmod_error *err)
{
	static const struct ptmod_cpu unknown;
	const struct ptmod_trace *trace = &model->trace;

	for (size_t i = 0; i < trace->streams.len; i++) {
		const struct trace_span *spans = trace->streams.at[i].spans.at;
		struct ptmod_stream *stream = &model->streams.at[i];
		size_t count = trace->streams.at[i].spans.len;

		stream->setup = count ? &trace->setups.at[spans->setup] : &unknown;
		for (size_t *next = &model->spans_counted.at[i]; *next < count; ++*next) {
			int ret = count_span(model, stream, &spans[*next], err);

			if (ret)
				return ret;
		}
	}
	model->info.nr_streams = trace->streams.len;
	return 0;
}

int trace_read(const struct ptmod_trace *trace, uint32_t stream, uint64_t offset, size_t size,
	       struct trace_buffer *buffer, const uint8_t **bytes, struct ptmod_error *err)
{
	const struct model *model = model_of(trace);
	uint64_t end = stream < trace->streams.len ? stream_end(&trace->streams.at[stream]) : 0;

	if (offset > end || size > end - offset)
		return error_set(err, -ERANGE, "stream %u of %s ends before offset %#lx", stream,
				 model->info.name, offset + size);
	if (!size) {
		*bytes = (const uint8_t *)"";
		return 0;
	}
	return model->reader->read(model->state, stream, offset, size, buffer, bytes, err);
}

uint64_t trace_extent(const struct ptmod_trace *trace, uint32_t stream, uint64_t offset)
{
	const struct model *model = model_of(trace);
	uint64_t end = stream < trace->streams.len ? stream_end(&trace->streams.at[stream]) : 0;

	if (offset >= end || !model->reader->extent)
		return end;
	return min_u64(end, model->reader->extent(model->state, stream, offset));
}

void trace_buffer_free(struct trace_buffer *buffer)
{
	vec_free(&buffer->bytes);
}

static bool has_room_for(const struct warnings *warnings, const char *text)
{
	for (size_t i = 0; i < warnings->len; i++) {
		if (!strcmp(warnings->texts[i], text))
			return false;
	}
	return warnings->len < TRACE_MAX_WARNINGS;
}

void trace_warn(const struct ptmod_trace *trace, const char *format, ...)
{
	struct warnings *warnings = model_of(trace)->warnings;
	va_list args;
	char *text;
	int length;

	va_start(args, format);
	length = vasprintf(&text, format, args);
	va_end(args);
	if (length < 0)
		return;
	pthread_mutex_lock(&warnings->lock);
	if (has_room_for(warnings, text))
		warnings->texts[warnings->len++] = text;
	else
		free(text);
	pthread_mutex_unlock(&warnings->lock);
}

const char *ptmod_trace_warning(const struct ptmod_trace *trace, size_t index)
{
	struct warnings *warnings = model_of(trace)->warnings;
	const char *text;

	pthread_mutex_lock(&warnings->lock);
	text = index < warnings->len ? warnings->texts[index] : NULL;
	pthread_mutex_unlock(&warnings->lock);
	return text;
}
