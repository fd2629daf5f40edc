// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The hot loop: one look-up for each TNT or TIP. It takes a run whole or not at all, and stops at
 * the first packet that is anything but routine. The result is what the walker would have found.
 */
#include "decode/walker.h"

#define always_inline inline __attribute__((__always_inline__))

#define OPCODE_PAD 0x00
#define OPCODE_MTC 0x59
#define OPCODE_TIP 0x0d
#define OPCODE_IP_MASK 0x1f
#define IP_FORM_SHIFT 5
#define OPCODE_CYC 0x03
#define CYC_FIRST_HAS_MORE 0x04

/* No packet that is read here is longer, so only its first byte needs a check of the bounds. */
#define LONGEST_PACKET 9

enum sprint_kind {
	SPRINT_COUNT,
	SPRINT_FLOW,
	SPRINT_MUTED,
};

/* The state that lives in registers. */
struct sprinter {
	const uint8_t *at, *end;
	node_id node;
	unsigned int bits;
	int top, floor;
	struct run *table;
	uint32_t mask;
};

/* And the state that is seldom touched. Times are those of the trace. */
struct pace {
	uint64_t told; /* the latest that the track knows */
	uint64_t used; /* the latest of the packets taken */
	uint64_t next; /* of the packet at hand */
	uint64_t deadline;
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

static always_inline bool is_tip(unsigned int byte)
{
	return (byte & OPCODE_IP_MASK) == OPCODE_TIP && tip_forms[byte >> IP_FORM_SHIFT].size;
}

static void set_deadline(const struct walker *walker, struct pace *pace)
{
	const struct track *track = &walker->track;
	uint64_t ahead = track_deadline(track) - track->sink.tsc;
	uint64_t now = track->sink.tsc - track->bias;

	/* Where the clocks are too far apart for these sums, each new time goes to the walker. */
	if (track_deadline(track) <= track->sink.tsc || (int64_t)(now - pace->told) < 0)
		pace->deadline = pace->told + 1;
	else
		pace->deadline = now + min_u64(ahead, INT64_MAX - (now - pace->told));
}

static void tell_time(struct walker *walker, struct pace *pace)
{
	if (pace->used == pace->told)
		return;
	pace->told = pace->used;
	walker->track.stamp.now = pace->used;
	track_host_time(&walker->track, pace->used + walker->track.bias);
}

/* Returns false if the walker must take over. */
static noinline bool learn_run(struct walker *walker, struct pace *pace, uint32_t key)
{
	struct worker *worker = walker->track.sink.worker;

	if (unlikely(pace->used != pace->told))
		tell_time(walker, pace);
	runs_add(&worker->runs, key);
	set_deadline(walker, pace);
	return pace->next < pace->deadline && !worker->cache.failed && !worker_is_full(worker);
}

/* The run from here with @bits; NULL if the walker must take over. */
static always_inline struct run *find_run(struct walker *walker, struct sprinter *s,
					  struct pace *pace, unsigned int bits)
{
	const struct runs *runs = &walker->track.sink.worker->runs;
	uint32_t key = s->node | bits;
	struct run *run = &s->table[run_hash(key) & s->mask];

	if (likely(run->key == key))
		return run;
	run = run_probe(s->table, s->mask, key);
	if (run->key)
		return run;
	if (!learn_run(walker, pace, key))
		return NULL;
	s->table = runs->table.at;
	s->mask = runs->mask;
	return run_probe(s->table, s->mask, key);
}

static noinline void split_step(struct walker *walker, struct pace *pace, size_t blocks_after)
{
	struct chunk *chunk = walker->track.sink.chunk;

	chunk->blocks.len -= blocks_after;
	pace->used = pace->next;
	tell_time(walker, pace);
	chunk->blocks.len += blocks_after;
}

static always_inline void copy_path(struct walker *walker, struct pace *pace, const struct run *run)
{
	struct sink *sink = &walker->track.sink;
	const struct run_path *path = (void *)((char *)sink->worker->runs.paths.at + run->path);
	const struct ptmod_block **to = sink->chunk->blocks.at + sink->chunk->blocks.len;
	unsigned int done = 0;

	do {
		memcpy(to + done, path->blocks + done, PATH_STRIDE * sizeof(*to));
		done += PATH_STRIDE;
	} while (done < path->nr_blocks);
	sink->chunk->blocks.len += path->nr_blocks;
	sink->subtotals.instructions += path->nr_insns;
	if (unlikely(pace->next != pace->used))
		split_step(walker, pace, path->nr_blocks - path->lead);
}

static always_inline void take_run(struct walker *walker, struct sprinter *s, struct pace *pace,
				   struct run *run, enum sprint_kind kind)
{
	int lowest = s->top + run->peak - RETURN_STACK_DEPTH;

	if (kind == SPRINT_FLOW)
		copy_path(walker, pace, run);
	else
		pace->used = pace->next;
	if (kind == SPRINT_COUNT)
		run->count++;
	memcpy(&walker->stack.nodes[s->top], run->pushes, sizeof(run->pushes));
	s->top += run->nr_pushes;
	s->floor = s->floor > lowest ? s->floor : lowest;
}

static always_inline void take_tip(struct walker *walker, struct sprinter *s)
{
	const struct tip_form *form = &tip_forms[*s->at >> IP_FORM_SHIFT];
	struct cache *cache = track_cache(&walker->track);
	uint64_t ip = (walker->items.last_ip & ~form->sent) | (load_le(s->at + 1, 8) & form->sent);
	const struct node_slot *slot;
	uint32_t view;

	ip = (int64_t)(ip << form->sign_shift) >> form->sign_shift;
	walker->items.last_ip = ip;
	s->at += form->size;

	view = track_view(&walker->track, ip);
	slot = (struct node_slot *)cache->slots.at + (cache_hash(view, ip) & cache->slot_mask);
	s->node = likely(slot->ip == ip && slot->view == view) ? slot->node :
								 cache_find(cache, view, ip);
}

static always_inline bool has_room(const struct walker *walker, const struct sprinter *s,
				   enum sprint_kind kind)
{
	return s->top < RETURN_STACK_ROOM - 2 * RUN_MAX_PUSHES &&
	       (kind != SPRINT_FLOW || !chunk_is_full(walker->track.sink.chunk));
}

/* Uses up a TNT. Returns false if the walker must take over, perhaps with some of its bits. */
static always_inline bool pass_tnt(struct walker *walker, struct sprinter *s, struct pace *pace,
				   enum sprint_kind kind)
{
	unsigned int bits = *s->at >> 1;
	const uint8_t *after = s->at + 1;

	do {
		struct run *run = find_run(walker, s, pace, bits);

		if (unlikely(!run || !has_room(walker, s, kind)))
			return false;
		if (likely(run->end == RUN_AT_NODE)) {
			take_run(walker, s, pace, run, kind);
			s->node = run->next;
		} else if (likely(run->end == RUN_AT_RETURN && s->top > s->floor)) {
			take_run(walker, s, pace, run, kind);
			s->node = walker->stack.nodes[--s->top];
		} else if (run->end == RUN_AT_INDIRECT && after < s->end && is_tip(*after)) {
			take_run(walker, s, pace, run, kind);
			s->at = after;
			take_tip(walker, s);
			after = s->at;
			walker->tips_deferred = true;
		} else {
			return false;
		}
		s->at = after;
		bits = run->rest;
		s->bits = bits;
	} while (bits != NO_BITS);
	return true;
}

static always_inline bool pass_tip(struct walker *walker, struct sprinter *s, struct pace *pace,
				   enum sprint_kind kind)
{
	struct run *run = find_run(walker, s, pace, NO_BITS);

	if (unlikely(!run || run->end == RUN_STUCK || !has_room(walker, s, kind)))
		return false;
	take_run(walker, s, pace, run, kind);
	s->top -= run->end == RUN_AT_RETURN && s->top > s->floor;
	take_tip(walker, s);
	return true;
}

/* Passes padding, an MTC or a CYC. */
static always_inline bool pass_filler(struct walker *walker, struct sprinter *s, struct pace *pace)
{
	struct timing *timing = &walker->items.timing;
	unsigned int byte = *s->at;

	if ((byte & OPCODE_CYC) == OPCODE_CYC) {
		unsigned int more = (byte & CYC_FIRST_HAS_MORE) != 0;
		unsigned int second = s->at[1] & -more;

		/* It is longer still, or erratum SKD007 may have put an OVF in it. */
		if (unlikely((second & 1) || (second == 0x02 && s->at[2] == 0xf3)))
			return false;
		timing_cyc(timing, byte >> 3 | (second >> 1) << 5);
		s->at += 1 + more;
	} else if (byte == OPCODE_MTC) {
		timing_mtc(timing, s->at[1]);
		s->at += 2;
	} else if (byte == OPCODE_PAD) {
		s->at++;
		return true;
	} else {
		return false;
	}
	pace->next = max_u64(pace->used, timing->tsc);
	return pace->next < pace->deadline;
}

static always_inline void sprint_as(struct walker *walker, enum sprint_kind kind)
{
	const struct runs *runs = &walker->track.sink.worker->runs;
	uint64_t now = walker->track.stamp.now;
	struct pace pace = { .told = now, .used = now, .next = max_u64(now, walker->items.timing.tsc) };
	struct sprinter s = { .at = walker->items.at,
			      .end = walker->items.segment.end - LONGEST_PACKET,
			      .node = walker->node,
			      .bits = NO_BITS,
			      .top = walker->stack.top,
			      .floor = walker->stack.floor,
			      .table = runs->table.at,
			      .mask = runs->mask };

	set_deadline(walker, &pace);
	if (pace.next >= pace.deadline)
		return;
	while (likely(s.at < s.end)) {
		unsigned int byte = *s.at;

		if (likely(packet_is_tnt_8(byte))) {
			if (unlikely(!pass_tnt(walker, &s, &pace, kind)))
				break;
		} else if (is_tip(byte)) {
			if (unlikely(!pass_tip(walker, &s, &pace, kind)))
				break;
		} else if (!pass_filler(walker, &s, &pace)) {
			break;
		}
	}

	walker->items.at = s.at;
	walker->bits = s.bits;
	walker->stack.top = s.top;
	walker->stack.floor = s.floor;
	walker->node = s.node;
	walker->ip = cache_node(runs->cache, s.node)->ip;
	tell_time(walker, &pace);
}

static noinline void sprint_counting(struct walker *walker)
{
	sprint_as(walker, SPRINT_COUNT);
}

static noinline void sprint_flowing(struct walker *walker)
{
	struct chunk *chunk = walker->track.sink.chunk;
	size_t room = CHUNK_BLOCKS + RUN_MAX_NODES + PATH_STRIDE;

	if (!chunk_is_full(chunk) && !vec_reserve(&chunk->blocks, room - chunk->blocks.len))
		sprint_as(walker, SPRINT_FLOW);
}

static noinline void sprint_muted(struct walker *walker)
{
	sprint_as(walker, SPRINT_MUTED);
}

void sprint(struct walker *walker)
{
	const struct items *items = &walker->items;
	const struct sink *sink = &walker->track.sink;

	/* The packets ahead must mean what they usually do, on the clock that the track knows. */
	if (items->context.item_size || items->pending_mode || items->after_overflow ||
	    items->tsc_base != walker->track.stamp.base)
		return;
	if (sink->muted)
		sprint_muted(walker);
	else if (sink->chunk)
		sprint_flowing(walker);
	else
		sprint_counting(walker);
}
