/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Who runs, and when. From the CPU's state and the time in the trace it works out the time on the
 * host's clock, the thread or vCPU, and the views in which code is to be looked up.
 */
#ifndef PTMOD_DECODE_ENGINE_EXEC_CONTEXT_H
#define PTMOD_DECODE_ENGINE_EXEC_CONTEXT_H

#include "decode/packets/items.h"
#include "decode/engine/emit.h"
#include "recording/trace.h"

struct track {
	struct sink sink;
	struct image_query query;
	struct image_context resolved;
	int32_t cpu;
	uint8_t mode, cbr;
	bool speculative;
	bool exact_time; /* let it run backwards where the trace does */
	bool settled; /* a PSB+ has been seen, so a change of thread is a real one */

	struct stamp stamp; /* the last one */
	uint64_t bias; /* added to a stamp, gives the host's time */
	uint64_t end_tsc; /* of the span */
	uint64_t latest; /* that the time can be in this segment */

	uint32_t views[2]; /* for addresses with bit 63 clear, and set */
	uint32_t epoch; /* changes when they do */
};

void track_attach(struct track *track, struct worker *worker, struct chunk *chunk);

/* Due when the cache has been used at another time than the track's. */
void track_regain_cache(struct track *track);

/* Forgets all that the trace has said so far. */
void track_start(struct track *track, uint32_t stream, int32_t cpu, const struct trace_span *span);

/* Time runs neither backwards nor past the end of the span. */
void track_host_time(struct track *track, uint64_t tsc);
void track_stamp(struct track *track, struct stamp stamp);

/* Takes on @item's change of state, and reports it with events at @ip. */
void track_change(struct track *track, const struct item *item, uint64_t ip);

/* Takes on the state and time of a PSB+, which are no events. */
void track_header(struct track *track, const struct item *header);

/*
 * Whether nothing but the time changes in the segment that @items has entered, and something after
 * it tells the time again. If so, not even a wrong MTC can then take the time to other code. The answer
 * does not depend on the cache, and so on no other worker.
 */
bool track_hold_steady(struct track *track, const struct items *items);

static inline void track_end_segment(struct track *track)
{
	track->latest = track->end_tsc;
}

static inline struct cache *track_cache(const struct track *track)
{
	return &track->sink.worker->cache;
}

static inline uint32_t track_view(const struct track *track, uint64_t ip)
{
	return track->views[ip >> 63];
}

/* Until this time on the host's clock, only the time changes. Reading code can bring it closer. */
static inline uint64_t track_deadline(const struct track *track)
{
	const struct view *views = track_cache(track)->views.at;
	uint64_t code = min_u64(views[track->views[0]].until, views[track->views[1]].until);

	return min_u64(min_u64(code, track->resolved.valid_until), sink_deadline(&track->sink));
}

#endif
