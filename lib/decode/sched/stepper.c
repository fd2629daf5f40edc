// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <inttypes.h>

#include <ptmod/stepper.h>

#include "decode/sched/unit_decoder.h"

struct ptmod_stepper {
	struct ptmod_decode_opts opts;
	struct piece stream; /* all of it */
	struct worker worker;
	struct job job;
	struct window window; /* for the search for PSBs */
	bool synced;

	/* What the job's last move has found, and how much of it has been given out. */
	struct chunk chunk;
	size_t step, block;
	unsigned int index, byte;

	struct ptmod_insn insn;
	struct ptmod_position position;
};

static void forget_chunk(struct ptmod_stepper *stepper)
{
	chunk_clear(&stepper->chunk);
	stepper->step = 0;
	stepper->block = 0;
	stepper->index = 0;
	stepper->byte = 0;
}

static void start_at(struct ptmod_stepper *stepper, size_t span, uint64_t offset)
{
	struct piece piece = stepper->stream;

	if (span)
		piece.spans += span;
	piece.nr_spans -= span;
	piece.from = offset;
	forget_chunk(stepper);
	job_start(&stepper->job, &piece, &stepper->opts);
	stepper->job.walker.single_step = true;
	stepper->job.walker.track.exact_time = true;
	walker_attach(&stepper->job.walker, &stepper->worker, NULL);
	stepper->position = (struct ptmod_position){ .sync_offset = offset };
}

int ptmod_stepper_open(struct ptmod_stepper **out, struct ptmod_trace *trace, uint32_t stream,
		       struct ptmod_error *err)
{
	struct ptmod_stepper *stepper;

	*out = NULL;
	if (stream >= trace->streams.len)
		return error_set(err, -ENOENT, "there is no stream %u: the trace has %zu", stream,
				 trace->streams.len);
	stepper = calloc(1, sizeof(*stepper));
	if (!stepper || decode_opts_import(&stepper->opts, NULL, NULL) ||
	    worker_init(&stepper->worker, trace->image, stepper->opts.cache_bytes, true)) {
		free(stepper);
		return error_nomem(err);
	}
	stepper->stream = (struct piece){ .trace = trace,
					  .stream = stream,
					  .cpu = trace->streams.at[stream].cpu,
					  .spans = trace->streams.at[stream].spans.at,
					  .nr_spans = trace->streams.at[stream].spans.len,
					  .to = UINT64_MAX };
	start_at(stepper, 0, 0);
	*out = stepper;
	return 0;
}

void ptmod_stepper_close(struct ptmod_stepper *stepper)
{
	if (!stepper)
		return;
	chunk_fini(&stepper->chunk);
	trace_buffer_free(&stepper->window.buffer);
	job_fini(&stepper->job);
	worker_fini(&stepper->worker);
	free(stepper);
}

/* The first span that ends after @offset. */
static size_t span_after(const struct ptmod_stepper *stepper, uint64_t offset)
{
	size_t low = 0, high = stepper->stream.nr_spans;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct trace_span *span = &stepper->stream.spans[middle];

		if (span->offset + span->size > offset)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* The first PSB that starts in [@from, @to), or -ENOENT. */
static int64_t find_psb(struct ptmod_stepper *stepper, uint64_t from, uint64_t to,
			struct ptmod_error *err)
{
	for (size_t i = span_after(stepper, from); i < stepper->stream.nr_spans; i++) {
		const struct trace_span *span = &stepper->stream.spans[i];
		uint64_t offset = max_u64(from, span->offset);
		struct passed passed;
		int ret;

		if (offset >= to)
			break;
		window_open(&stepper->window, &stepper->stream, span);
		ret = window_find_psb(&stepper->window, &offset, to, &passed, err);
		if (ret)
			return ret;
		if (offset < min_u64(to, span->offset + span->size))
			return offset;
	}
	return -ENOENT;
}

static int64_t find_last_psb(struct ptmod_stepper *stepper, uint64_t to, struct ptmod_error *err)
{
	size_t span = span_after(stepper, to);

	/* Spans can lie far apart, so this goes back span by span. */
	for (span += span < stepper->stream.nr_spans; span--;) {
		uint64_t begin = stepper->stream.spans[span].offset;

		to = min_u64(to, begin + stepper->stream.spans[span].size);
		while (to > begin) {
			uint64_t from = to - min_u64(to - begin, PIECE_SIZE);
			int64_t last = -ENOENT, found;

			while ((found = find_psb(stepper, last < 0 ? from : last + 1ull, to,
						 err)) >= 0)
				last = found;
			if (found != -ENOENT || last >= 0)
				return found != -ENOENT ? found : last;
			to = from;
		}
	}
	return -ENOENT;
}

static int64_t sync_to(struct ptmod_stepper *stepper, int64_t offset, const char *where,
		       uint64_t from, struct ptmod_error *err)
{
	if (offset == -ENOENT)
		return error_set(err, -ENOENT, "there is no PSB %s offset %#" PRIx64, where, from);
	if (offset >= 0) {
		start_at(stepper, span_after(stepper, offset), offset);
		stepper->synced = true;
	}
	return offset;
}

int64_t ptmod_stepper_sync_forward(struct ptmod_stepper *stepper, struct ptmod_error *err)
{
	uint64_t now = stepper->position.sync_offset;

	return sync_to(stepper, find_psb(stepper, now + stepper->synced, UINT64_MAX, err), "after",
		       now, err);
}

int64_t ptmod_stepper_sync_backward(struct ptmod_stepper *stepper, struct ptmod_error *err)
{
	uint64_t now = stepper->synced ? stepper->position.sync_offset : UINT64_MAX;

	return sync_to(stepper, find_last_psb(stepper, now, err), "before", now, err);
}

int64_t ptmod_stepper_sync_set(struct ptmod_stepper *stepper, uint64_t offset,
			       struct ptmod_error *err)
{
	return sync_to(stepper, find_psb(stepper, offset, offset + 1, err), "at", offset, err);
}

static int move_on(struct ptmod_stepper *stepper, struct ptmod_error *err)
{
	struct walker *walker = &stepper->job.walker;
	struct subtotals unused;
	int ret;

	forget_chunk(stepper);
	if (worker_is_spent(&stepper->worker)) {
		walker_detach(walker, &unused);
		ret = worker_flush(&stepper->worker);
		walker_attach(walker, &stepper->worker, NULL);
		if (ret)
			return error_nomem(err);
	}
	sink_attach(&walker->track.sink, &stepper->worker, &stepper->chunk);
	ret = job_advance(&stepper->job, err);
	sink_detach(&walker->track.sink, &unused);

	if (walker->items.at) {
		stepper->position.offset = items_offset(&walker->items);
		stepper->position.cbr = walker->track.cbr;
	}
	if (stepper->job.phase == JOB_IN_SEGMENT) {
		stepper->position.sync_offset = walker->items.segment.offset;
		stepper->synced = true;
	}
	return !ret && stepper->worker.cache.failed ? error_nomem(err) : ret;
}

static void take_insn(struct ptmod_stepper *stepper, const struct ptmod_step *step)
{
	const struct ptmod_block *block = step->blocks[stepper->block];
	struct ptmod_insn *insn = &stepper->insn;

	*insn = (struct ptmod_insn){ .ip = block->ip + stepper->byte,
				     .code = block->code + stepper->byte,
				     .mapping = block->mapping,
				     .length = block->lengths[stepper->index],
				     .mode = block->mode };
	stepper->byte += insn->length;
	if (++stepper->index < block->nr_insns)
		return;

	insn->target = block->target;
	insn->insn_class = block->last_class;
	insn->flags = block->flags;
	stepper->index = 0;
	stepper->byte = 0;
	if (++stepper->block == step->nr_blocks) {
		stepper->block = 0;
		stepper->step++;
	}
}

int ptmod_stepper_next(struct ptmod_stepper *stepper, const struct ptmod_position **position,
		       struct ptmod_error *err)
{
	struct ptmod_step step;

	while (stepper->step == stepper->chunk.steps.len) {
		int ret;

		if (job_is_done(&stepper->job))
			return 0;
		ret = move_on(stepper, err);
		if (ret)
			return ret;
	}

	step = chunk_step(&stepper->chunk, stepper->step);
	stepper->position.context = step.context;
	stepper->position.tsc = step.tsc;
	stepper->position.event = step.event;
	stepper->position.insn = step.nr_blocks ? &stepper->insn : NULL;
	if (!step.nr_blocks)
		stepper->step++;
	else
		take_insn(stepper, &step);
	*position = &stepper->position;
	return 1;
}
