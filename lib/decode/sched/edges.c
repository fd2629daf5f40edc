// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <limits.h>

#include <ptmod/edges.h>

#include "decode/sched/unit_decoder.h"

struct ptmod_edges {
	const struct ptmod_trace *trace;
	struct ptmod_decode_opts opts;
	struct ptmod_cpu cpu;
	struct worker worker;
	struct job job;
	struct chunk chunk;
};

struct marker {
	uint8_t *map;
	size_t map_size;
	uint64_t from; /* the branch whose target comes next, or 0 */
	int gaps;
};

int ptmod_edges_open(struct ptmod_edges **out, struct ptmod_trace *trace,
		     const struct ptmod_decode_opts *opts, struct ptmod_error *err)
{
	struct ptmod_edges *edges = calloc(1, sizeof(*edges));
	int ret;

	*out = NULL;
	if (!edges)
		return error_nomem(err);
	ret = decode_opts_import(&edges->opts, opts, err);
	if (!ret && worker_init(&edges->worker, trace->image, edges->opts.cache_bytes, true))
		ret = error_nomem(err);
	if (ret) {
		free(edges);
		return ret;
	}
	edges->trace = trace;
	if (trace->setups.len)
		edges->cpu = trace->setups.at[0];
	*out = edges;
	return 0;
}

void ptmod_edges_close(struct ptmod_edges *edges)
{
	if (!edges)
		return;
	chunk_fini(&edges->chunk);
	job_fini(&edges->job);
	worker_fini(&edges->worker);
	free(edges);
}

static inline void mark(uint8_t *map, size_t map_size, uint64_t from, uint64_t to)
{
	uint8_t *hits = &map[ptmod_edge_index(from, to, map_size)];

	*hits += from && *hits < UINT8_MAX;
}

static void mark_blocks(struct marker *marker, const struct ptmod_step *step)
{
	size_t map_size = marker->map_size;
	uint64_t from = marker->from;
	uint8_t *map = marker->map;

	for (size_t i = 0; i < step->nr_blocks; i++) {
		const struct ptmod_block *block = step->blocks[i];
		bool branches = block->last_class != PTMOD_CLASS_OTHER &&
				block->last_class != PTMOD_CLASS_PTWRITE;

		mark(map, map_size, from, block->ip);
		from = branches ? ptmod_block_last_ip(block) : 0;
	}
	marker->from = from;
}

static void mark_event(struct marker *marker, const struct ptmod_event *event)
{
	switch (event->type) {
	case PTMOD_EVENT_INTERRUPT:
	case PTMOD_EVENT_ASYNC_DISABLED:
	case PTMOD_EVENT_DISABLED:
		if (event->ip)
			mark(marker->map, marker->map_size, marker->from, event->ip);
		marker->from = 0;
		break;
	case PTMOD_EVENT_GAP:
		marker->gaps += marker->gaps < INT_MAX;
		marker->from = 0;
		break;
	default:
		break;
	}
}

int ptmod_edges_add(struct ptmod_edges *edges, const void *bytes, size_t size, uint8_t *map,
		    size_t map_size, struct ptmod_error *err)
{
	const struct trace_span span = { .size = size, .pid = -1, .tid = -1 };
	struct marker marker = { .map = map, .map_size = map_size };
	struct chunk *chunk = &edges->chunk;

	if (!map_size || (map_size & (map_size - 1)))
		return error_set(err, -EINVAL, "an edge map of %zu bytes; make it a power of two",
				 map_size);
	job_start(&edges->job,
		  &(struct piece){ .trace = edges->trace,
				   .cpu = -1,
				   .spans = &span,
				   .nr_spans = 1,
				   .to = UINT64_MAX,
				   .memory = bytes,
				   .setup = &edges->cpu },
		  &edges->opts);

	while (!job_is_done(&edges->job)) {
		int ret;

		chunk_clear(chunk);
		if (worker_is_spent(&edges->worker) && worker_flush(&edges->worker))
			return error_nomem(err);
		ret = job_run(&edges->job, &edges->worker, chunk, &chunk->subtotals, err);
		if (ret)
			return ret;
		for (size_t i = 0; i < chunk->steps.len; i++) {
			struct ptmod_step step = chunk_step(chunk, i);

			if (step.event)
				mark_event(&marker, step.event);
			else
				mark_blocks(&marker, &step);
		}
	}
	return marker.gaps;
}
