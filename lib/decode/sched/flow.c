// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The steps of all streams in time order, merged through a heap. Of two with one time, the lower
 * stream's is first, so the order does not depend on the workers. A step points into its batch,
 * which is given back no sooner than the next call.
 */
#include "decode/sched/split.h"
#include "decode/sched/flow_pool.h"
#include "decode/sched/opts.h"

struct source {
	struct flow_batch *batch;
	size_t step; /* the next one */
	uint64_t tsc; /* of that step; never less than of the one before */
	uint32_t stream;
};

struct ptmod_flow {
	struct ptmod_decode_opts opts;
	struct flow_pool *pool;
	struct source *heap; /* the streams that have steps left */
	size_t nr_sources;
	bool started;
	struct ptmod_step step;
	struct ptmod_totals totals;
	uint64_t bytes_total;
};

int ptmod_flow_open(struct ptmod_flow **out, struct ptmod_trace *trace,
		    const struct ptmod_decode_opts *opts, struct ptmod_error *err)
{
	struct ptmod_flow *flow = calloc(1, sizeof(*flow));
	int ret;

	*out = NULL;
	if (!flow)
		return error_nomem(err);
	ret = decode_opts_import(&flow->opts, opts, err);
	if (!ret) {
		flow->heap = calloc(trace->streams.len + 1, sizeof(*flow->heap));
		flow->pool = flow_pool_open(trace, &flow->opts);
		ret = flow->heap && flow->pool ? 0 : error_nomem(err);
	}
	if (ret) {
		ptmod_flow_close(flow);
		return ret;
	}
	flow->bytes_total = split_total_bytes(trace, &flow->opts);
	for (; flow->nr_sources < trace->streams.len; flow->nr_sources++)
		flow->heap[flow->nr_sources].stream = flow->nr_sources;
	*out = flow;
	return 0;
}

void ptmod_flow_close(struct ptmod_flow *flow)
{
	if (!flow)
		return;
	flow_pool_close(flow->pool);
	for (size_t i = 0; flow->heap && i < flow->nr_sources; i++) {
		if (flow->heap[i].batch)
			flow_batch_fini(flow->heap[i].batch);
		free(flow->heap[i].batch);
	}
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

/* Makes the source at @index ready to give a step, or puts the last one in its place. */
static int refill(struct ptmod_flow *flow, size_t index, struct ptmod_error *err)
{
	struct source *source = &flow->heap[index];

	while (unlikely(!source->batch || source->step == source->batch->steps.len)) {
		int ret = flow_pool_next(flow->pool, source->stream, &source->batch, err);

		if (ret)
			return ret;
		if (!source->batch) {
			*source = flow->heap[--flow->nr_sources];
			return 0;
		}
		source->step = 0;
		totals_add(&flow->totals, &source->batch->subtotals, source->batch->worker);
		if (flow->opts.progress && source->batch->subtotals.trace_bytes)
			flow->opts.progress(flow->opts.progress_arg, flow->totals.trace_bytes,
					    flow->bytes_total);
	}
	source->tsc = max_u64(source->tsc, source->batch->steps.at[source->step].tsc);
	return 0;
}

int ptmod_flow_next(struct ptmod_flow *flow, const struct ptmod_step **step,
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
	*step = &flow->step;
	return 1;
}

const struct ptmod_totals *ptmod_flow_totals(struct ptmod_flow *flow)
{
	flow_pool_describe(flow->pool, &flow->totals);
	return &flow->totals;
}
