// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * One instruction at a time, with libipt's ways to synchronise. A whole stream is one work unit,
 * and the fast path is off, so that offset and time are known after every node. The slow path stays
 * attached from start_at() on.
 */
#include <inttypes.h>

#include <ptmod/stepper.h>

#include "decode/sched/driver.h"
#include "decode/sched/originals.h"
#include "util/search.h"

/* A place in the driver's batch: an instruction of a block of a step. */
struct cursor {
	size_t step, block;
	unsigned int index, byte;
};

struct ptmod_stepper {
	struct ptmod_decode_opts opts;
	struct work_unit stream; /* all of it */
	struct driver driver;
	struct psb_reader reader; /* for the search for PSBs */
	bool synced;

	struct cursor next;

	struct ptmod_insn insn;
	struct ptmod_position position;
};

static void start_at(struct ptmod_stepper *stepper, size_t span, uint64_t offset)
{
	struct work_unit unit = stepper->stream;

	if (span)
		unit.spans += span;
	unit.nr_spans -= span;
	unit.from = offset;
	flow_batch_clear(&stepper->driver.batch);
	stepper->next = (struct cursor){ 0 };
	unit_decoder_start(&stepper->driver.decoder, &unit, &stepper->opts);
	stepper->driver.decoder.slow.single_step = true;
	stepper->driver.decoder.slow.exec.exact_time = true;
	slow_path_attach(&stepper->driver.decoder.slow, &stepper->driver.code, NULL);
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
	if (originals_refuse(trace->image, "single steps", err))
		return -ENOTSUP;
	stepper = calloc(1, sizeof(*stepper));
	if (!stepper || decode_opts_import(&stepper->opts, NULL, NULL) ||
	    code_cache_init(&stepper->driver.code, trace->image, stepper->opts.cache_bytes, true)) {
		free(stepper);
		return error_nomem(err);
	}
	stepper->stream = (struct work_unit){ .trace = trace,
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

	trace_buffer_free(&stepper->reader.buffer);
	driver_fini(&stepper->driver);
	free(stepper);
}

/* The first span that ends after @offset. */
static size_t span_after(const struct ptmod_stepper *stepper, uint64_t offset)
{
	const struct trace_span *spans = stepper->stream.spans;

	return partition_point(i, 0, stepper->stream.nr_spans,
			       spans[i].offset + spans[i].size <= offset);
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
		psb_reader_open(&stepper->reader, &stepper->stream, span);
		ret = psb_reader_find_psb(&stepper->reader, &offset, to, &passed, err);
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
			uint64_t from = to - min_u64(to - begin, WORK_UNIT_SIZE);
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
	struct slow_path *slow = &stepper->driver.decoder.slow;
	int ret = driver_single_step(&stepper->driver, err);

	stepper->next = (struct cursor){ 0 };
	if (slow->items.at) {
		stepper->position.offset = items_offset(&slow->items);
		stepper->position.cbr = slow->exec.cbr;
	}
	if (stepper->driver.decoder.phase == UNIT_IN_SEGMENT) {
		stepper->position.sync_offset = slow->items.segment.offset;
		stepper->synced = true;
	}
	return ret;
}

static void take_insn(struct ptmod_stepper *stepper, const struct ptmod_step *step)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): this is no digest */
	const struct ptmod_block *block = step->blocks[stepper->next.block];
	struct ptmod_insn *insn = &stepper->insn;

	*insn = (struct ptmod_insn){ .ip = block->ip + stepper->next.byte,
				     .code = block->code + stepper->next.byte,
				     .mapping = block->mapping,
				     .length = block->lengths[stepper->next.index],
				     .mode = block->mode };
	stepper->next.byte += insn->length;
	if (++stepper->next.index < block->nr_insns)
		return;

	insn->target = block->target;
	insn->insn_class = block->last_class;
	insn->flags = block->flags;
	stepper->next.index = 0;
	stepper->next.byte = 0;
	if (++stepper->next.block == step->nr_blocks) {
		stepper->next.block = 0;
		stepper->next.step++;
	}
}

int ptmod_stepper_next(struct ptmod_stepper *stepper, const struct ptmod_position **position,
		       struct ptmod_error *err)
{
	struct ptmod_step step;

	while (stepper->next.step == stepper->driver.batch.steps.len) {
		int ret;

		if (unit_decoder_is_done(&stepper->driver.decoder))
			return 0;
		ret = move_on(stepper, err);
		if (ret)
			return ret;
	}

	step = flow_batch_step(&stepper->driver.batch, stepper->next.step);
	stepper->position.context = step.context;
	stepper->position.tsc = step.tsc;
	stepper->position.event = step.event;
	stepper->position.insn = step.nr_blocks ? &stepper->insn : NULL;
	if (!step.nr_blocks)
		stepper->next.step++;
	else
		take_insn(stepper, &step);
	*position = &stepper->position;
	return 1;
}
