// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The steps of all streams in time order, merged through a heap. Of two with one time, the lower
 * stream's is first, so the order does not depend on the workers. A step points into its batch,
 * which is given back no sooner than the next call.
 */
#include "decode/sched/split.h"
#include "decode/sched/flow_pool.h"
#include "decode/sched/opts.h"
#include "decode/sched/originals.h"

struct source {
	struct flow_batch *batch;
	size_t step; /* the next one */
	uint64_t tsc; /* of that step; never less than of the one before */
	uint64_t skip_until; /* steps before this time were given before a seek */
	uint32_t stream;
	bool at_unit; /* no step of this work unit has been given */
};

struct ptmod_flow {
	struct ptmod_trace *trace;
	struct ptmod_decode_opts opts;
	struct flow_pool *pool;
	struct source *heap; /* the streams that have steps left */
	size_t nr_sources;
	bool started;
	bool step_starts_unit;
	struct ptmod_step step;
	struct ptmod_totals totals;
	uint64_t bytes_total;
	bool relocated;
	struct originals originals;
	struct ptmod_totals original_totals;
};

int flow_open(struct ptmod_flow **out, struct ptmod_trace *trace,
	      const struct ptmod_decode_opts *opts, const struct flow_condenser *condenser,
	      struct ptmod_error *err)
{
	struct ptmod_flow *flow = calloc(1, sizeof(*flow));
	int ret;

	*out = NULL;
	if (!flow)
		return error_nomem(err);
	flow->trace = trace;
	flow->relocated = image_is_relocated(trace->image);
	ret = decode_opts_import(&flow->opts, opts, err);
	if (!ret) {
		trace_narrow_time(trace, &flow->opts.from_tsc, &flow->opts.to_tsc);
		flow->heap = calloc(trace->streams.len + 1, sizeof(*flow->heap));
		flow->pool = flow_pool_open(trace, &flow->opts, condenser);
		ret = flow->heap && flow->pool ? 0 : error_nomem(err);
	}
	if (ret) {
		ptmod_flow_close(flow);
		return ret;
	}
	*out = flow;
	return 0;
}

static void drop_sources(struct ptmod_flow *flow)
{
	for (size_t i = 0; flow->heap && i < flow->nr_sources; i++) {
		if (flow->heap[i].batch)
			flow_batch_fini(flow->heap[i].batch);
		free(flow->heap[i].batch);
	}
	flow->nr_sources = 0;
}

void flow_halt(struct ptmod_flow *flow)
{
	flow_pool_halt(flow->pool);
	drop_sources(flow);
}

void flow_start(struct ptmod_flow *flow, uint64_t from_tsc, uint64_t to_tsc,
		const struct stream_position *positions)
{
	flow_halt(flow);
	flow->opts.from_tsc = from_tsc;
	flow->opts.to_tsc = to_tsc ?: UINT64_MAX;
	trace_narrow_time(flow->trace, &flow->opts.from_tsc, &flow->opts.to_tsc);
	flow->bytes_total = split_total_bytes(flow->trace, &flow->opts);
	flow->totals = (struct ptmod_totals){ 0 };
	flow->started = false;
	originals_restart(&flow->originals);
	for (uint32_t i = 0; i < flow->trace->streams.len; i++) {
		flow->heap[flow->nr_sources++] = (struct source){
			.stream = i,
			.tsc = positions ? positions[i].tsc : 0,
			.skip_until = positions ? positions[i].skip_until : 0,
		};
	}
	flow_pool_start(flow->pool, positions);
}

int ptmod_flow_open(struct ptmod_flow **flow, struct ptmod_trace *trace,
		    const struct ptmod_decode_opts *opts, struct ptmod_error *err)
{
	int ret = flow_open(flow, trace, opts, NULL, err);

	if (*flow)
		flow_start(*flow, (*flow)->opts.from_tsc, (*flow)->opts.to_tsc, NULL);
	return ret;
}

void ptmod_flow_close(struct ptmod_flow *flow)
{
	if (!flow)
		return;
	flow_pool_close(flow->pool);
	drop_sources(flow);
	originals_free(&flow->originals);
	free(flow->heap);
	free(flow);
}

static bool comes_before(const struct source *a, const struct source *b)
{
	return a->tsc != b->tsc ? a->tsc < b->tsc : a->stream < b->stream;
}

static void sift_down(struct ptmod_flow *flow, size_t parent)
{
	struct source *heap = flow->heap;

	for (size_t child; (child = 2 * parent + 1) < flow->nr_sources; parent = child) {
		struct source lower = heap[parent];

		if (child + 1 < flow->nr_sources && comes_before(&heap[child + 1], &heap[child]))
			child++;
		if (!comes_before(&heap[child], &lower))
			return;
		heap[parent] = heap[child];
		heap[child] = lower;
	}
}

/* Returns whether its batch has a step left. */
static bool skip_steps(struct source *source)
{
	for (; source->step < source->batch->steps.len; source->step++) {
		if (likely(source->batch->steps.at[source->step].tsc >= source->skip_until)) {
			source->skip_until = 0;
			return true;
		}
		source->at_unit = false;
	}
	return false;
}

/* Makes the source at @index ready to give a step, or puts the last one in its place. */
static int refill(struct ptmod_flow *flow, size_t index, struct ptmod_error *err)
{
	struct source *source = &flow->heap[index];

	while (unlikely(!source->batch || !skip_steps(source))) {
		int ret = flow_pool_next(flow->pool, source->stream, &source->batch, err);

		if (ret)
			return ret;
		if (!source->batch) {
			*source = flow->heap[--flow->nr_sources];
			return 0;
		}
		source->step = 0;
		source->at_unit |= source->batch->starts_unit;
		totals_add(&flow->totals, &source->batch->subtotals, source->batch->worker);
		if (flow->opts.progress && source->batch->subtotals.trace_bytes)
			flow->opts.progress(flow->opts.progress_arg, flow->totals.trace_bytes,
					    flow->bytes_total);
	}
	source->tsc = max_u64(source->tsc, source->batch->steps.at[source->step].tsc);
	return 0;
}

static always_inline int next_step(struct ptmod_flow *flow, const struct ptmod_step **step,
				   struct ptmod_error *err)
{
	/* After the first call, only the source that gave the last step has changed. */
	size_t nr_changed = flow->started ? min_u64(flow->nr_sources, 1) : flow->nr_sources;
	struct source *source = flow->heap;

	while (nr_changed--) {
		int ret = refill(flow, nr_changed, err);

		if (ret)
			return ret;
	}
	for (size_t i = flow->started ? 1 : flow->nr_sources / 2; i--;)
		sift_down(flow, i);
	flow->started = true;
	if (!flow->nr_sources)
		return 0;

	flow->step = flow_batch_step(source->batch, source->step++);
	flow->step.tsc = source->tsc;
	flow->step_starts_unit = source->at_unit;
	source->at_unit = false;
	*step = &flow->step;
	return 1;
}

static noinline int next_original(struct ptmod_flow *flow, const struct ptmod_step **step,
				  struct ptmod_error *err)
{
	int ret;

	while ((ret = next_step(flow, step, err)) > 0) {
		ret = originals_step(&flow->originals, flow->trace->image, &flow->step);
		if (ret)
			return ret < 0 ? error_nomem(err) : ret;
	}
	return ret;
}

int ptmod_flow_next(struct ptmod_flow *flow, const struct ptmod_step **step,
		    struct ptmod_error *err)
{
	return unlikely(flow->relocated) ? next_original(flow, step, err) :
					   next_step(flow, step, err);
}

const struct flow_digest *flow_digest(const struct ptmod_flow *flow, size_t *first)
{
	const struct source *source = flow->heap;

	*first = source->batch->steps.at[source->step - 1].first_block;
	return source->batch->digest;
}

const struct flow_batch_step *flow_ahead(const struct ptmod_flow *flow, size_t *count,
					 uint64_t *end_tsc)
{
	const struct source *source = flow->heap;

	*count = source->batch->steps.len - source->step;
	*end_tsc = UINT64_MAX;
	for (size_t child = 1; child <= 2 && child < flow->nr_sources; child++)
		*end_tsc = min_u64(*end_tsc, source[child].tsc);
	return source->batch->steps.at + source->step;
}

uint64_t flow_skip(struct ptmod_flow *flow, size_t count)
{
	struct source *source = flow->heap;

	while (count--)
		source->tsc = max_u64(source->tsc, source->batch->steps.at[source->step++].tsc);
	return source->tsc;
}

bool flow_starts_unit(const struct ptmod_flow *flow)
{
	/* What is known of each thread's way through the copies would be lost in a seek. */
	return flow->step_starts_unit && !flow->relocated;
}

/*
 * A stream that has to wait has given no step at the time of its next: it would have gone on. So
 * that time tells its steps apart, however the workers cut them into batches.
 */
void flow_tell(const struct ptmod_flow *flow, struct stream_position *positions)
{
	for (size_t i = 0; i < flow->trace->streams.len; i++)
		positions[i] =
			(struct stream_position){ .span = flow->trace->streams.at[i].spans.len };
	for (size_t i = 0; i < flow->nr_sources; i++) {
		const struct source *source = &flow->heap[i];

		positions[source->stream] = (struct stream_position){
			.span = source->batch->span,
			.offset = source->batch->offset,
			.tsc = source->tsc,
			.skip_until = i ? source->tsc : 0,
		};
	}
}

const struct ptmod_totals *ptmod_flow_totals(struct ptmod_flow *flow)
{
	flow_pool_describe(flow->pool, &flow->totals);
	if (!flow->relocated)
		return &flow->totals;
	flow->original_totals = flow->totals;
	originals_total(&flow->originals, flow->trace->image, &flow->original_totals);
	return &flow->original_totals;
}
