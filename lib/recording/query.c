// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The public questions about a trace. They only read, so threads may ask at once. */
#include "recording/trace_private.h"
#include "util/search.h"

/* How many nameless ancestors are followed to find a thread's name. */
#define MAX_ANCESTORS 256
#define MAX_READ (4 << 20)

#define vec_item(vec, index) ((index) < (vec)->len ? &(vec)->at[index] : NULL)

const struct ptmod_trace_info *ptmod_trace_info(const struct ptmod_trace *trace)
{
	return &trace_private(trace)->info;
}

const struct ptmod_stream *ptmod_trace_stream(const struct ptmod_trace *trace, size_t index)
{
	return vec_item(&trace_private(trace)->streams, index);
}

const struct ptmod_thread *ptmod_trace_thread(const struct ptmod_trace *trace, size_t index)
{
	return vec_item(&trace_private(trace)->threads, index);
}

const struct ptmod_snapshot *ptmod_trace_snapshot(const struct ptmod_trace *trace, size_t index)
{
	return vec_item(&trace_private(trace)->snapshots, index);
}

const struct ptmod_signal *ptmod_trace_signal(const struct ptmod_trace *trace, size_t index)
{
	return vec_item(&trace_private(trace)->signals, index);
}

const struct ptmod_kernel_stop *ptmod_trace_kernel_stop(const struct ptmod_trace *trace,
							size_t index)
{
	const struct trace_private *priv = trace_private(trace);

	return index < priv->stops.len ? &priv->stops.at[index] : NULL;
}

const struct ptmod_fact *ptmod_trace_fact(const struct ptmod_trace *trace, size_t index)
{
	return vec_item(&trace_private(trace)->facts, index);
}

const char *ptmod_trace_warning(const struct ptmod_trace *trace, size_t index)
{
	return warnings_get(trace_warnings(trace), index);
}

const char *ptmod_trace_thread_name(const struct ptmod_trace *trace, int32_t tid, uint64_t tsc)
{
	const struct trace_private *priv = trace_private(trace);

	for (int i = 0; i < MAX_ANCESTORS; i++) {
		const struct history *names = histories_find(&priv->names, tid);
		const struct history *parents = histories_find(&priv->parents, tid);
		const struct history_entry *name = names ? history_at(names, tsc, NULL) : NULL;

		if (!name || name->pointer || !parents)
			return name ? name->pointer : NULL;
		tsc = name->tsc;
		tid = (int32_t)history_at(parents, tsc, NULL)->number;
	}
	return NULL;
}

/* The first span that ends after @offset, or NULL. */
static const struct trace_span *span_from(const struct trace_stream *stream, uint64_t offset)
{
	size_t low =
		partition_point(i, 0, stream->spans.len,
				stream->spans.at[i].offset + stream->spans.at[i].size <= offset);

	return vec_item(&stream->spans, low);
}

/* The end of the spans that follow @span without a hole, looking no further than @limit. */
static uint64_t unbroken_end(const struct trace_stream *stream, const struct trace_span *span,
			     uint64_t limit)
{
	const struct trace_span *last = stream->spans.at + stream->spans.len - 1;

	while (span < last && span[1].offset < limit && span[1].offset == span->offset + span->size)
		span++;
	return min_u64(span->offset + span->size, limit);
}

int64_t ptmod_trace_read(const struct ptmod_trace *trace, uint32_t stream, uint64_t offset,
			 void *to, size_t size, struct ptmod_error *err)
{
	const struct trace_stream *spans = vec_item(&trace->streams, stream);
	const struct trace_span *span = spans ? span_from(spans, offset) : NULL;
	struct trace_buffer buffer = { 0 };
	const uint8_t *bytes;
	int ret;

	if (!span)
		return 0;
	if (offset < span->offset)
		return error_set(err, -EBADMSG, "%s lacks bytes %#lx to %#lx of stream %u",
				 trace_private(trace)->info.name, offset, span->offset, stream);
	size = min_u64(min_u64(size, MAX_READ), trace_extent(trace, stream, offset) - offset);
	size = unbroken_end(spans, span, offset + size) - offset;
	ret = trace_read(trace, stream, offset, size, &buffer, &bytes, err);
	if (!ret && size)
		memcpy(to, bytes, size);
	trace_buffer_free(&buffer);
	return ret ? ret : (int64_t)size;
}

uint64_t ptmod_trace_skip(const struct ptmod_trace *trace, uint32_t stream, uint64_t offset)
{
	const struct trace_stream *spans = vec_item(&trace->streams, stream);
	const struct trace_span *span = spans ? span_from(spans, offset) : NULL;

	return span && offset < span->offset ? span->offset : trace_extent(trace, stream, offset);
}

uint64_t ptmod_trace_tsc_to_ns(const struct ptmod_trace *trace, uint64_t tsc)
{
	const struct sideband *clock = &trace_private(trace)->clock;

	return clock->type ? clock_to_ns(clock, tsc) : tsc;
}

uint64_t ptmod_trace_ns_to_tsc(const struct ptmod_trace *trace, uint64_t ns)
{
	const struct sideband *clock = &trace_private(trace)->clock;

	if (!clock->type)
		return ns;
	return (int64_t)(ns - clock->clock.zero) < 0 ? 0 : clock_to_tsc(clock, ns);
}
