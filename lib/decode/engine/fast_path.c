// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "decode/engine/fast_path.h"

/* Room for the longest TIP, and for a race to look at the packet after it. */
#define END_MARGIN 16

enum sprint_kind {
	SPRINT_COUNT,
	SPRINT_FLOW,
	SPRINT_MUTED,
};

static const struct tip_form {
	uint64_t sent;
	uint32_t size; /* 0 for the forms with no address */
	uint32_t sign_shift;
} tip_forms[8] = {
	[PTMOD_IP_LOW_16] = { 0xffff, 3, 0 },
	[PTMOD_IP_LOW_32] = { 0xffffffff, 5, 0 },
	[PTMOD_IP_SIGNED_48] = { 0xffffffffffff, 7, 16 },
	[PTMOD_IP_LOW_48] = { 0xffffffffffff, 7, 0 },
	[PTMOD_IP_FULL] = { UINT64_MAX, 9, 0 },
};

/* The size of the TIP at @at, and its tag; 0 if it is no TIP or has no tag. */
static always_inline unsigned int read_tip(const struct sprinter *s, const uint8_t *at,
					   uint64_t *tag)
{
	const struct tip_form *form = &tip_forms[*at >> IP_FORM_SHIFT];
	uint64_t ip = (tag_to_ip(s->last_tag) & ~form->sent) | (load_le(at + 1, 8) & form->sent);

	ip = (int64_t)(ip << form->sign_shift) >> form->sign_shift;
	*tag = ip & TAG_MASK;
	return (*at & OPCODE_IP_MASK) == OPCODE_TIP && ip_has_tag(ip) ? form->size : 0;
}

static void set_deadline(const struct track *track, struct pace *pace)
{
	uint64_t deadline = track_deadline(track);
	uint64_t now = track->sink.tsc - track->bias;

	/* Where the clocks are too far apart for these sums, each new time goes to the walker. */
	if (deadline <= track->sink.tsc || now < pace->told || now > INT64_MAX)
		pace->deadline = pace->told + 1;
	else
		pace->deadline = now + min_u64(deadline - track->sink.tsc, INT64_MAX);
}

static void tell_time(struct track *track, struct pace *pace)
{
	/* In a relay, others have used the cache meanwhile. */
	track_cache(track)->tsc = track->sink.tsc;
	if (pace->used == pace->told)
		return;
	pace->told = pace->used;
	track->stamp.now = pace->used;
	track_host_time(track, pace->used + track->bias);
}

/* The run with this key, when that is not in its bucket; NULL if the walker must take over. */
static noinline struct run *seek_run(struct sprinter *s, uint32_t key, uint64_t tag)
{
	struct track *track = &s->walker->track;
	struct worker *worker = track->sink.worker;
	struct run *run = runs_find(&worker->runs, key, tag);
	uint32_t narrowings = worker->cache.narrowings;

	if (run)
		return run;
	sprinter_note_time_used(s);
	tell_time(track, &s->pace);
	run = runs_add(&worker->runs, key, tag);
	if (unlikely(narrowings != worker->cache.narrowings))
		set_deadline(track, &s->pace);
	return s->pace.next < s->pace.deadline && !worker_is_full(worker) ? run : NULL;
}

static noinline void split_step(struct sprinter *s, size_t blocks_after)
{
	struct track *track = &s->walker->track;

	track->sink.chunk->blocks.len -= blocks_after;
	s->pace.used = s->pace.next;
	tell_time(track, &s->pace);
	track->sink.chunk->blocks.len += blocks_after;
}

static always_inline void copy_path(struct sprinter *s, const struct runs *runs,
				    const struct run *run)
{
	const struct run_path *path =
		(const void *)((const char *)runs->paths.at + run->tail.index);
	struct sink *sink = &s->walker->track.sink;
	const struct ptmod_block **to = sink->chunk->blocks.at + sink->chunk->blocks.len;
	unsigned int done = 0;

	do {
		memcpy(to + done, path->blocks + done, PATH_STRIDE * sizeof(*to));
		done += PATH_STRIDE;
	} while (done < path->nr_blocks);
	sink->chunk->blocks.len += path->nr_blocks;
	sink->subtotals.instructions += path->nr_insns;
	if (unlikely(s->pace.next != s->pace.used))
		split_step(s, path->nr_blocks - path->lead);
}

static always_inline void take_run(struct sprinter *s, const struct runs *runs,
				   const struct run *run, enum sprint_kind kind)
{
	if (kind == SPRINT_FLOW)
		copy_path(s, runs, run);
	if (kind == SPRINT_COUNT)
		((uint32_t *)runs->counts.at)[run->tail.index]++;
	memcpy(s->floor + s->depth, &run->tail, sizeof(run->tail));
}

static inline bool returns_outside(const struct run *run)
{
	return run->next <= NODE_ID_SPARE;
}

/* @after is past its packets, and the stack is as it leaves it. */
static always_inline void leave_run(struct sprinter *s, const struct run *run, const uint8_t *after)
{
	s->node = returns_outside(run) ? s->floor[s->depth] : run->next;
	s->bits = run->rest;
	s->at = after;
}

/* Drops the calls that @run pushes off the stack, and keeps room above it. */
static void drop_oldest_calls(struct sprinter *s, const struct run *run)
{
	node_id *nodes = s->walker->stack.nodes;
	long excess = s->depth - RETURN_STACK_DEPTH;

	for (int i = 0; i < RUN_MAX_PUSHES; i++)
		excess += run->tail.pushes[i] != 0;
	if (excess > 0) {
		s->floor += excess;
		s->depth -= excess;
	}
	if (s->floor - nodes > RETURN_STACK_MAX_FLOOR)
		s->floor = memmove(nodes, s->floor, s->depth * sizeof(*nodes));
}

/* A run that defers a TIP, or finds the stack nearly full or empty. @after is past its packets. */
static noinline bool take_odd_run(struct sprinter *s, const struct run *run, const uint8_t *after,
				  enum sprint_kind kind)
{
	struct track *track = &s->walker->track;
	bool defers = run->growth >= RUN_DEFERS;
	unsigned int tip_size = 0;
	uint64_t tag = 0;

	if (run->growth == RUN_STUCK || (returns_outside(run) && !s->depth))
		return false;
	if (defers) {
		while (s->walker->items.timeless && after < s->end && filler_size(after))
			after += filler_size(after);
		tip_size = after < s->end ? read_tip(s, after, &tag) : 0;
		if (!tip_size)
			return false;
	}

	drop_oldest_calls(s, run);
	take_run(s, &track->sink.worker->runs, run, kind);
	s->depth += run->growth - defers * RUN_DEFERS;
	s->depth += s->depth < 0;
	leave_run(s, run, after + tip_size);
	if (defers) {
		s->last_tag = tag;
		s->node = cache_find(track_cache(track), track_view(track, tag_to_ip(tag)),
				     tag_to_ip(tag));
		s->walker->tips_deferred = true;
	}
	return true;
}

/* The size of a TIP at @at, or else the tag of the TNTs there; as a race would have them. */
static always_inline unsigned int look_ahead(const struct sprinter *s, const uint8_t *at,
					     uint64_t *tag)
{
	unsigned int shift = 0;

	if ((*at & OPCODE_IP_MASK) == OPCODE_TIP && *at >> IP_FORM_SHIFT != PTMOD_IP_NONE &&
	    *at >> IP_FORM_SHIFT <= PTMOD_IP_SIGNED_48)
		return read_tip(s, at, tag);
	while (shift < (s->node & NEXT_REACH) && packet_is_tnt_8(at[shift / 8]))
		shift += 8;
	*tag |= load_le(at, 4) & ((1ull << shift) - 1);
	return 0;
}

static always_inline bool take_one(struct sprinter *s, const struct runs *runs,
				   enum sprint_kind kind)
{
	unsigned int bits = s->bits, tip_size = 0;
	const uint8_t *after = s->at;
	uint64_t tag = 0;
	struct run *run;
	uint32_t key;

	if (likely(bits == NO_BITS)) {
		if (unlikely(after >= s->end))
			return false;
		if (likely(packet_is_tnt_8(*after))) {
			/* A tight loop sends one TNT over and over: that needs no reach. */
			if (load_le(after, 4) == *after * 0x01010101u)
				tag = load_le(after, 3);
			bits = *after++ >> 1;
		} else {
			tip_size = read_tip(s, after, &tag);
			if (!tip_size)
				return sprinter_pass_filler(s);
		}
	}
	if (kind == SPRINT_COUNT && (s->node & NEXT_REACH) && !tip_size && s->at < s->end)
		tip_size = look_ahead(s, after, &tag);

	key = (s->node & ~NODE_ID_SPARE) | bits;
	if (tip_size) {
		/* Should this TIP be read again, it comes to the same address. */
		s->last_tag = tag;
		key |= KEY_HAS_TIP;
	}
	run = run_choose((struct run *)runs->table.at + run_home(runs->shift, key, tag), key);
	if (unlikely(run_differs(run, key, tag))) {
		run = seek_run(s, key, tag);
		if (!run)
			return false;
	}
	/* A branch, so that after a short key the next packet can be read before the run arrives. */
	if (bits != NO_BITS && (tag || tip_size))
		after += run->next & NEXT_TIP_TAKEN ? tip_size : run->next & NEXT_TNTS_TAKEN;
	else
		after += tip_size;
	if (unlikely((unsigned long)(s->depth + run->growth) > SAFE_STACK_DEPTH))
		return take_odd_run(s, run, after, kind);

	take_run(s, runs, run, kind);
	s->depth += run->growth;
	leave_run(s, run, after);
	return true;
}

bool sprinter_start(struct sprinter *s, struct walker *walker)
{
	const struct items *items = &walker->items;
	uint64_t now = walker->track.stamp.now;

	/* The packets ahead must mean what they usually do, on the clock that the track knows. */
	if (items->context.item_size || items->pending_mode || items->after_overflow ||
	    items->tsc_base != walker->track.stamp.base || !ip_has_tag(items->last_ip) ||
	    items->segment.end - items->at <= END_MARGIN)
		return false;
	*s = (struct sprinter){ .at = items->at,
				.end = items->segment.end - END_MARGIN,
				.last_tag = items->last_ip & TAG_MASK,
				.node = walker->node,
				.bits = NO_BITS,
				.floor = walker->stack.nodes + walker->stack.floor,
				.depth = walker->stack.top - walker->stack.floor,
				.walker = walker,
				.pace = { .told = now,
					  .used = now,
					  .next = max_u64(now, items->timing.tsc),
					  .next_at = items->at } };
	set_deadline(&walker->track, &s->pace);
	return s->pace.next < s->pace.deadline;
}

void sprinter_stop(struct sprinter *s)
{
	struct walker *walker = s->walker;

	walker->items.at = s->at;
	walker->items.last_ip = tag_to_ip(s->last_tag);
	walker->bits = s->bits;
	walker->stack.floor = s->floor - walker->stack.nodes;
	walker->stack.top = walker->stack.floor + s->depth;
	walker->node = s->node & ~NODE_ID_SPARE;
	walker->ip = cache_node(track_cache(&walker->track), s->node)->ip;
	sprinter_note_time_used(s);
	tell_time(&walker->track, &s->pace);
}

bool sprinter_count_one(struct sprinter *s)
{
	return take_one(s, &s->walker->track.sink.worker->runs, SPRINT_COUNT);
}

void sprint(struct walker *walker)
{
	const struct sink *sink = &walker->track.sink;
	const struct runs *runs = &sink->worker->runs;
	struct chunk *chunk = sink->chunk;
	struct sprinter s;

	if (!sprinter_start(&s, walker))
		return;
	if (sink->muted) {
		while (take_one(&s, runs, SPRINT_MUTED))
			;
	} else if (!chunk) {
		while (take_one(&s, runs, SPRINT_COUNT))
			;
	} else if (!vec_reserve(&chunk->blocks, CHUNK_BLOCKS + RUN_MAX_NODES + PATH_STRIDE -
							min_u64(chunk->blocks.len, CHUNK_BLOCKS))) {
		while (!chunk_is_full(chunk) && take_one(&s, runs, SPRINT_FLOW))
			;
	}
	sprinter_stop(&s);
}
