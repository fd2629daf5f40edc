// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Chooses the ranges of each stream to export, and copies their bytes without decoding them. */
#include <ptmod/packet.h>

#include "decode/sched/originals.h"
#include "export/convert/conversion.h"

#define COPY_SIZE (1 << 20)
#define FIRST_LOOK_BACK (64 << 10)

/* Returns 1 if there was a PSB to start at, and leaves out a last packet that is cut off. */
static int trim_from(const struct conversion *job, struct stream_range *range, uint64_t from,
		     struct ptmod_error *err)
{
	struct ptmod_packet_opts opts = { .size = sizeof(opts),
					  .trace = job->trace,
					  .stream = range->stream,
					  .from = from,
					  .to = range->offset + range->size };
	const struct ptmod_packet_item *item;
	struct ptmod_packets *packets;
	int status = ptmod_packets_open(&packets, &opts, err);
	bool synced = false;

	if (status)
		return status;
	while ((status = ptmod_packets_next(packets, &item, err)) > 0) {
		synced |= item->kind == PTMOD_ITEM_PACKET;
		if (item->kind == PTMOD_ITEM_CUT_OFF)
			range->size = item->offset - range->offset;
	}
	ptmod_packets_close(packets);
	return status ?: synced;
}

/* What follows in the file would complete a cut packet with a wrong value. */
static int trim(const struct conversion *job, struct stream_range *range, struct ptmod_error *err)
{
	uint64_t size = range->size, back = 0;
	int status = 0;

	while (!status && back < size) {
		back = min_u64(size, max_u64(back * 4, FIRST_LOOK_BACK));
		status = trim_from(job, range, range->offset + size - back, err);
	}
	return status < 0 ? status : 0;
}

/* The end of the readable bytes from @offset on, or an error. */
static int64_t readable_end(const struct conversion *job, uint32_t stream, uint64_t offset,
			    uint64_t end, struct trace_buffer *buffer, struct ptmod_error *err)
{
	if (ptmod_trace_info(job->trace)->kind != PTMOD_TRACE_RECORDING)
		return end;
	while (offset < end) {
		uint64_t size = min_u64(trace_extent(job->trace, stream, offset), end) - offset;
		const uint8_t *bytes;
		int status;

		size = min_u64(size, COPY_SIZE);
		status = trace_read(job->trace, stream, offset, size, buffer, &bytes, err);
		if (status)
			return status == -EBADMSG ? (int64_t)offset : status;
		offset += size;
	}
	return end;
}

static int add_span(struct conversion *job, struct stream_range range, struct trace_buffer *buffer,
		    struct ptmod_error *err)
{
	uint64_t end = range.span->offset + range.span->size;

	for (;;) {
		int64_t good = readable_end(job, range.stream, range.offset, end, buffer, err);

		if (good < 0)
			return good;
		range.size = good - range.offset;
		if (vec_push(&job->ranges, range))
			return error_nomem(err);
		if ((uint64_t)good == end)
			return 0;
		range.offset = min_u64(trace_extent(job->trace, range.stream, good), end);
		range.after_loss = true;
		range.starts_midway = true;
	}
}

static int add_stream(struct conversion *job, uint32_t stream, struct trace_buffer *buffer,
		      struct ptmod_error *err)
{
	size_t first = job->ranges.len;
	uint64_t tsc = 0;
	int status = 0;

	vec_for_each(span, &job->trace->streams.at[stream].spans) {
		struct stream_range range = { .span = span,
					      .offset = span->offset,
					      .tsc = max_u64(tsc, span->tsc),
					      .stream = stream,
					      .after_loss = span->loss,
					      .starts_midway = span->loss || span->starts_midway };

		tsc = range.tsc;
		if (!status && selection_has_span(&job->selection, span))
			status = add_span(job, range, buffer, err);
	}
	for (size_t i = first; !status && i < job->ranges.len; i++) {
		struct stream_range *range = &job->ranges.at[i];

		range->ends_midway = i + 1 < job->ranges.len ? range[1].starts_midway :
							       range->span->starts_midway;
		if (range->ends_midway || i + 1 == job->ranges.len)
			status = trim(job, range, err);
		job->total += range->size;
	}
	return status;
}

static int compare_ranges(const void *left, const void *right)
{
	const struct stream_range *a = left, *b = right;

	if (a->tsc != b->tsc)
		return a->tsc < b->tsc ? -1 : 1;
	if (a->stream != b->stream)
		return a->stream < b->stream ? -1 : 1;
	if (a->span != b->span)
		return a->span < b->span ? -1 : 1;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

int conversion_begin(struct conversion *job, struct ptmod_trace *trace,
		     const struct ptmod_convert_opts *opts, struct ptmod_error *err)
{
	struct trace_buffer buffer = { 0 };
	uint32_t only;
	int status;

	*job = (struct conversion){ .trace = trace };
	status = sized_import(&job->opts, sizeof(job->opts), opts, err);
	job->out.fd = job->opts.fd;
	job->out.name = job->opts.name ?: "the output";
	status = status ?: originals_refuse(trace->image, "raw trace or perf.data", err);
	status = status ?: selection_init(&job->selection, trace, &job->opts, err);
	only = job->opts.stream_plus_one;
	for (uint32_t stream = 0; !status && stream < trace->streams.len; stream++) {
		if (!only || only == stream + 1)
			status = add_stream(job, stream, &buffer, err);
	}
	trace_buffer_free(&buffer);
	vec_sort(&job->ranges, compare_ranges);
	if (!status && !job->total)
		return error_set(err, -ENODATA, "%s has no trace that matches; see ptdump info",
				 ptmod_trace_info(trace)->name);
	return status;
}

int conversion_copy(struct conversion *job, const struct stream_range *range,
		    struct ptmod_error *err)
{
	struct trace_buffer buffer = { 0 };
	int status = 0;

	if (job->out.dry_run) {
		outbuf_zeros(&job->out, range->size);
		return 0;
	}
	for (uint64_t done = 0, size; !status && !job->out.error && done < range->size;
	     done += size) {
		const uint8_t *bytes;

		size = min_u64(range->size - done, COPY_SIZE);
		status = trace_read(job->trace, range->stream, range->offset + done, size, &buffer,
				    &bytes, err);
		if (!status)
			outbuf_write(&job->out, bytes, size);
		job->done += size;
		if (job->opts.progress)
			job->opts.progress(job->opts.progress_arg, job->done, job->total);
	}
	trace_buffer_free(&buffer);
	return status;
}

int conversion_end(struct conversion *job, int status, struct ptmod_error *err)
{
	vec_free(&job->ranges);
	return outbuf_finish(&job->out, status, err);
}
