// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A fuzzer's map of edges, from trace in memory. The cache stays warm from one input to the next.
 * No edge is made across a gap or an interrupt.
 *
 * The edge path takes all the segments that it can. The others are decoded to a flow, whose blocks
 * give the same edges.
 */
#include <limits.h>

#include "decode/engine/edge_path.h"
#include "decode/sched/driver.h"
#include "decode/sched/edges.h"
#include "decode/sched/originals.h"

struct ptmod_edges {
	const struct ptmod_trace *trace;
	struct ptmod_decode_opts opts;
	struct ptmod_cpu cpu;
	struct driver driver;
	struct trace_span span;
	bool at_start; /* the decoder is as before the first segment of any trace */
	struct edge_path path;
	struct edge_map map;
	int gaps;
	uint32_t gap_causes;
};

int ptmod_edges_open(struct ptmod_edges **out, struct ptmod_trace *trace,
		     const struct ptmod_decode_opts *opts, struct ptmod_error *err)
{
	struct ptmod_edges *edges = calloc(1, sizeof(*edges));
	int ret;

	*out = NULL;
	if (!edges)
		return error_nomem(err);
	ret = originals_refuse(trace->image, "edges", err) ?:
		      decode_opts_import(&edges->opts, opts, err);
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
	vec_free(&edges->map.ranges);
	edge_path_fini(&edges->path);
	driver_fini(&edges->driver);
	free(edges);
}

static int compare_ranges(const void *left, const void *right)
{
	const struct ptmod_edge_range *a = left, *b = right;

	return compare_u64(a->first, b->first);
}

int ptmod_edges_set_keys(struct ptmod_edges *edges, const struct ptmod_edge_range *ranges,
			 size_t nr_ranges, struct ptmod_error *err)
{
	struct edge_map map = { 0 };
	int ret = 0;

	for (size_t i = 0; !ret && i < nr_ranges; i++)
		ret = vec_push(&map.ranges, ranges[i]) ? error_nomem(err) : 0;
	vec_sort(&map.ranges, compare_ranges);
	vec_for_each(range, &map.ranges) {
		if (range->last < range->first ||
		    (range > map.ranges.at && range[-1].last >= range->first))
			ret = error_set(
				err, -EINVAL,
				"the range at %#lx is empty or overlaps another; give each address one key",
				range->first);
	}
	if (ret) {
		vec_free(&map.ranges);
		return ret;
	}
	vec_free(&edges->map.ranges);
	edges->map = map;
	edge_path_fini(&edges->path);
	return 0;
}

static void mark_blocks(struct edge_map *map, const struct ptmod_step *step)
{
	/* A local copy can stay in registers; the map's bytes might alias @map. */
	struct edge_map copy = *map;

	for (size_t i = 0; i < step->nr_blocks; i++) {
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): this is no digest */
		const struct ptmod_block *block = step->blocks[i];
		bool branches = block->last_class != PTMOD_CLASS_OTHER &&
				block->last_class != PTMOD_CLASS_PTWRITE;

		edge_map_arrive(&copy, block->ip);
		copy.from = branches ? edge_map_source(&copy, ptmod_block_last_ip(block)) : 0;
	}
	map->from = copy.from;
}

static void mark_event(struct ptmod_edges *edges, const struct ptmod_event *event)
{
	switch (event->type) {
	case PTMOD_EVENT_INTERRUPT:
	case PTMOD_EVENT_ASYNC_DISABLED:
	case PTMOD_EVENT_DISABLED:
		if (event->ip)
			edge_map_arrive(&edges->map, event->ip);
		edges->map.from = 0;
		break;
	case PTMOD_EVENT_GAP:
		edges->gaps += edges->gaps < INT_MAX;
		edges->gap_causes |= 1u << event->gap.cause;
		edges->map.from = 0;
		break;
	default:
		break;
	}
}

/* Decodes at most to the next PSB. */
static int mark_flow(struct ptmod_edges *edges, struct ptmod_error *err)
{
	struct driver *driver = &edges->driver;
	int ret = driver_fill(&driver->decoder, &driver->code, &driver->batch, err);

	for (size_t i = 0; !ret && i < driver->batch.steps.len; i++) {
		struct ptmod_step step = flow_batch_step(&driver->batch, i);

		if (step.event)
			mark_event(edges, step.event);
		else
			mark_blocks(&edges->map, &step);
	}
	return ret;
}

int edges_check_size(size_t map_size, struct ptmod_error *err)
{
	if (!map_size || (map_size & (map_size - 1)))
		return error_set(err, -EINVAL, "an edge map of %zu bytes; make it a power of two",
				 map_size);
	return 0;
}

/* Takes the decoder to the first PSB. */
static int start_decoder(struct ptmod_edges *edges, const void *bytes, size_t size,
			 struct ptmod_error *err)
{
	edges->span = (struct trace_span){ .size = size, .pid = -1, .tid = -1 };
	unit_decoder_start(&edges->driver.decoder,
			   &(struct work_unit){ .trace = edges->trace,
						.cpu = -1,
						.spans = &edges->span,
						.nr_spans = 1,
						.to = UINT64_MAX,
						.memory = bytes,
						.setup = &edges->cpu },
			   &edges->opts);
	edges->driver.decoder.pauses_at_psb = true;
	return mark_flow(edges, err);
}

static int mark_trace(struct ptmod_edges *edges, const uint8_t *bytes, size_t size,
		      struct ptmod_error *err)
{
	struct unit_decoder *decoder = &edges->driver.decoder;
	struct slow_path *slow = &decoder->slow;
	struct image_query query;
	size_t done = 0;
	int ret;

	/* Starting the decoder costs more than all of a very short trace. */
	if (edges->at_start && !code_cache_needs_flush(&edges->driver.code)) {
		slow->exec.query = (struct image_query){ .pid = -1, .tid = -1 };
		done = edge_path_run(&edges->path, slow, &edges->map, bytes, size);
		if (done == size)
			return 0;
	}
	query = slow->exec.query;
	ret = start_decoder(edges, bytes, size, err);
	edges->at_start = !ret && decoder->phase == UNIT_AT_PSB && !decoder->next_psb;
	if (done) {
		slow->exec.query = query;
		decoder->next_psb = done;
	}

	while (!ret && !unit_decoder_is_done(decoder)) {
		if (decoder->phase == UNIT_AT_PSB && decoder->next_psb < size) {
			decoder->next_psb +=
				edge_path_run(&edges->path, slow, &edges->map,
					      bytes + decoder->next_psb, size - decoder->next_psb);
			if (decoder->next_psb == size)
				break;
		}
		edges->at_start = false;
		ret = mark_flow(edges, err);
	}
	return ret;
}

int edges_add_part(struct ptmod_edges *edges, struct edges_carry *carry, const void *bytes,
		   size_t size, uint8_t *map, size_t map_size, struct ptmod_error *err)
{
	int ret;

	edges->map.hits = map;
	edges->map.size = map_size;
	edges->map.from = carry->from;
	edges->gap_causes = carry->gap_causes;
	edges->gaps = 0;
	ret = size ? mark_trace(edges, bytes, size, err) : 0;
	*carry = (struct edges_carry){ edges->map.from, edges->gap_causes };
	return ret ?: edges->gaps;
}

int ptmod_edges_add(struct ptmod_edges *edges, const void *bytes, size_t size, uint8_t *map,
		    size_t map_size, struct ptmod_error *err)
{
	struct edges_carry carry = { 0 };

	return edges_check_size(map_size, err) ?:
		       edges_add_part(edges, &carry, bytes, size, map, map_size, err);
}
