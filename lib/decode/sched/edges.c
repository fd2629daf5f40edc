// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A fuzzer's map of edges, from trace in memory. The cache stays warm from one input to the next.
 * No edge is made across a gap or an interrupt.
 */
#include <limits.h>

#include <ptmod/edges.h>

#include "decode/sched/driver.h"

struct ptmod_edges {
	const struct ptmod_trace *trace;
	struct ptmod_decode_opts opts;
	struct ptmod_cpu cpu;
	struct driver driver;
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
	driver_fini(&edges->driver);
	free(edges);
}

static inline void mark(uint8_t *map, size_t map_size, uint64_t from, uint64_t to)
{
	uint8_t *hits = &map[ptmod_edge_index(from, to, map_size)];

	/* It saturates, so that a hot edge never wraps round to look unvisited. */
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

static int mark_step(void *arg, const struct ptmod_step *step, struct ptmod_error *err)
{
	const struct ptmod_event *event = step->event;
	struct marker *marker = arg;

	(void)err;
	if (!event) {
		mark_blocks(marker, step);
		return 0;
	}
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
	return 0;
}

int ptmod_edges_add(struct ptmod_edges *edges, const void *bytes, size_t size, uint8_t *map,
		    size_t map_size, struct ptmod_error *err)
{
	const struct trace_span span = { .size = size, .pid = -1, .tid = -1 };
	struct marker marker = { .map = map, .map_size = map_size };

	if (!map_size || (map_size & (map_size - 1)))
		return error_set(err, -EINVAL, "an edge map of %zu bytes; make it a power of two",
				 map_size);
	unit_decoder_start(&edges->driver.decoder,
			   &(struct work_unit){ .trace = edges->trace,
						.cpu = -1,
						.spans = &span,
						.nr_spans = 1,
						.to = UINT64_MAX,
						.memory = bytes,
						.setup = &edges->cpu },
			   &edges->opts);

	return driver_for_each_step(&edges->driver, mark_step, &marker, err) ?: marker.gaps;
}
