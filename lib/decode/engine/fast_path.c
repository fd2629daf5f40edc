// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * One table look-up for each packet.
 *
 * Whatever it cannot take, it leaves unread for the slow path, so it reports no event and no gap.
 * It never takes a packet at or past the deadline, at which the code, the thread or the time filter
 * may change.
 */
#include "decode/engine/fast_path.h"
#include "decode/engine/marked_switch.h"

/* Room for the longest TIP, and for a batch to look at the packet after it. */
#define END_MARGIN 16

#define WAY_OUT_MAX_NODES 8
#define RUNS_PER_SIZE_CHECK 16

/* A log gets room for this much trace at a time, so that no run need check. Each uses a bit or more. */
#define RUNS_PER_BYTE 6
#define LOG_STRIDE (FLOW_BATCH_LOG_ROOM / RUNS_PER_BYTE - END_MARGIN)

/* A constant in each loop of fast_path_run(), so that each is compiled by itself. */
enum fast_path_kind {
	FAST_COUNT,
	FAST_FLOW,
	FAST_LOG,
	FAST_MUTED,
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

/* The size of the packet at @at, and its tag; 0 if it has another opcode or no tag. */
static always_inline unsigned int read_ip(const uint8_t *at, unsigned int opcode, uint64_t last_tag,
					  uint64_t *tag)
{
	const struct tip_form *form = &tip_forms[*at >> IP_FORM_SHIFT];
	uint64_t ip = (tag_to_ip(last_tag) & ~form->sent) | (load_le(at + 1, 8) & form->sent);

	ip = (int64_t)(ip << form->sign_shift) >> form->sign_shift;
	*tag = ip & TAG_MASK;
	return (*at & OPCODE_IP_MASK) == opcode && ip_has_tag(ip) ? form->size : 0;
}

static always_inline unsigned int read_tip(const struct fast_path *s, const uint8_t *at,
					   uint64_t *tag)
{
	return read_ip(at, OPCODE_TIP, s->last_tag, tag);
}

static void set_deadline(const struct exec_context *exec, struct fast_time *time)
{
	uint64_t deadline = exec_context_deadline(exec);
	uint64_t now = exec->emitter.tsc - exec->bias;

	/* Where the clocks are too far apart for these sums, each new time goes to the slow path. */
	if (deadline <= exec->emitter.tsc || now < time->told || now > INT64_MAX)
		time->deadline = time->told + 1;
	else
		time->deadline = now + min_u64(deadline - exec->emitter.tsc, INT64_MAX);
}

/* Passing on a time is slow, so it waits until a step ends or code is read. */
static void tell_time(struct exec_context *exec, struct fast_time *time)
{
	/* In a batch scheduler, others have used the cache meanwhile. */
	exec_context_cache(exec)->tsc = exec->emitter.tsc;
	if (time->used == time->told)
		return;
	time->told = time->used;
	exec->stamp.now = time->used;
	exec_context_host_time(exec, time->used + exec->bias);
}

/* The run with this key, when that is not in its bucket; NULL if the slow path must take over. */
static noinline struct run *seek_run(struct fast_path *s, uint32_t key, uint64_t tag)
{
	struct exec_context *exec = &s->slow->exec;
	struct code_cache *code = exec->emitter.code;
	uint32_t narrowings = code->cache.narrowings;
	struct run *run;

	/* The run is likely new, and these waits can overlap that of the search. */
	__builtin_prefetch(cache_links(&code->cache, key));
	__builtin_prefetch(cache_node(&code->cache, key));
	run = runs_find(&code->runs, key, tag);
	if (run)
		return run;
	fast_path_note_time_used(s);
	tell_time(exec, &s->time);
	run = runs_add(&code->runs, key, tag);
	/* The code just read may hold for less time than the view did. */
	if (unlikely(narrowings != code->cache.narrowings))
		set_deadline(exec, &s->time);
	if (code->runs.nr_runs % RUNS_PER_SIZE_CHECK == 0 && code_cache_is_full(code))
		return NULL;
	return s->time.next < s->time.deadline ? run : NULL;
}

/* A packet's time holds from the first branch that uses it, which can be inside a run. */
static noinline void split_step(struct fast_path *s, size_t blocks_after)
{
	struct exec_context *exec = &s->slow->exec;

	exec->emitter.batch->blocks.len -= blocks_after;
	s->time.used = s->time.next;
	tell_time(exec, &s->time);
	exec->emitter.batch->blocks.len += blocks_after;
}

static always_inline void copy_path(struct fast_path *s, const struct runs *runs,
				    const struct run *run)
{
	const struct run_path *path =
		(const void *)((const char *)runs->paths.at + run->tail.index);
	struct emitter *emitter = &s->slow->exec.emitter;
	const struct ptmod_block **to = emitter->batch->blocks.at + emitter->batch->blocks.len;
	unsigned int done = 0;

	do {
		memcpy(to + done, path->blocks + done, PATH_STRIDE * sizeof(*to));
		done += PATH_STRIDE;
	} while (done < path->nr_blocks);
	emitter->batch->blocks.len += path->nr_blocks;
	emitter->subtotals.instructions += path->nr_insns;
	if (unlikely(s->time.next != s->time.used))
		split_step(s, path->nr_blocks - path->lead);
}

static noinline void split_logged_run(struct fast_path *s, run_log *log)
{
	uint32_t index = log->at[log->len - 1];

	log->at[log->len - 1] = index | LOG_LEAD;
	s->time.used = s->time.next;
	tell_time(&s->slow->exec, &s->time);
	log->at[log->len++] = index | LOG_REST;
}

static always_inline void log_run(struct fast_path *s, const struct run *run)
{
	run_log *log = &s->slow->exec.emitter.batch->log;

	log->at[log->len++] = run->tail.index;
	if (unlikely(s->time.next != s->time.used))
		split_logged_run(s, log);
}

static always_inline void take_run(struct fast_path *s, const struct runs *runs,
				   const struct run *run, enum fast_path_kind kind)
{
	if (kind == FAST_FLOW)
		copy_path(s, runs, run);
	if (kind == FAST_LOG)
		log_run(s, run);
	if (kind == FAST_COUNT || kind == FAST_LOG)
		((uint32_t *)runs->counts.at)[run->tail.index]++;
	/* Always the whole tail, with no branch: what lies above the new depth is ignored. */
	memcpy(s->floor + s->depth, &run->tail, sizeof(run->tail));
}

static inline bool returns_outside(const struct run *run)
{
	return run->next <= NODE_ID_SPARE;
}

/* @after is past its packets, and the stack is as it leaves it. */
static always_inline void leave_run(struct fast_path *s, const struct run *run,
				    const uint8_t *after)
{
	s->node = returns_outside(run) ? s->floor[s->depth] : run->next;
	s->bits = run->rest;
	s->at = after;
}

/* Drops the calls that @run pushes off the stack, and keeps room above it. */
static void drop_oldest_calls(struct fast_path *s, const struct run *run)
{
	node_id *nodes = s->slow->stack.nodes;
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
static noinline bool take_odd_run(struct fast_path *s, const struct run *run, const uint8_t *after,
				  enum fast_path_kind kind)
{
	struct exec_context *exec = &s->slow->exec;
	bool defers = run->growth >= RUN_DEFERS;
	unsigned int tip_size = 0;
	uint64_t tag = 0;

	if (run->growth == RUN_STUCK || (returns_outside(run) && !s->depth))
		return false;
	if (defers) {
		while (s->slow->items.timeless && after < s->end && filler_size(after))
			after += filler_size(after);
		tip_size = after < s->end ? read_tip(s, after, &tag) : 0;
		if (!tip_size)
			return false;
	}

	drop_oldest_calls(s, run);
	take_run(s, &exec->emitter.code->runs, run, kind);
	s->depth += run->growth - defers * RUN_DEFERS;
	s->depth += s->depth < 0;
	leave_run(s, run, after + tip_size);
	if (defers) {
		s->last_tag = tag;
		s->node = cache_find(exec_context_cache(exec),
				     exec_context_view(exec, tag_to_ip(tag)), tag_to_ip(tag));
		s->slow->tips_deferred = true;
	}
	return true;
}

/* The nodes up to the branch to @target that turns tracing off; 0 if one of them is new. */
static unsigned int find_way_out(const struct fast_path *s, uint64_t target, node_id *way)
{
	const struct cache *cache = exec_context_cache(&s->slow->exec);
	node_id id = s->node & ~NODE_ID_SPARE;

	for (unsigned int len = 0; id && len < WAY_OUT_MAX_NODES;) {
		const struct links *links = cache_links(cache, id);
		enum insn_kind kind = links->to[0] & NODE_ID_SPARE;

		way[len++] = id;
		if (insn_needs_trace(kind))
			return insn_is_missing(kind) ? 0 : len;
		if (insn_is_direct(kind) && node_target(cache_node(cache, id)) == target)
			return len;
		id = links->to[insn_is_direct(kind)] & ~NODE_ID_SPARE;
	}
	return 0;
}

/*
 * A TIP.PGD and a TIP.PGE side by side, as around a call of a library outside the filter. Where flow
 * is only counted, the two events need no report.
 */
static noinline bool take_excursion(struct fast_path *s)
{
	struct exec_context *exec = &s->slow->exec;
	struct cache *cache = exec_context_cache(exec);
	unsigned int size, back_size, len;
	node_id way[WAY_OUT_MAX_NODES];
	uint64_t out, back;
	long excess;

	size = read_ip(s->at, OPCODE_PGD, s->last_tag, &out);
	if (!size || s->at + size >= s->end || !s->slow->items.timeless ||
	    exec->query.tid == TRACE_TID_BY_TIME || s->depth > SAFE_STACK_DEPTH - WAY_OUT_MAX_NODES)
		return false;
	back_size = read_ip(s->at + size, OPCODE_PGE, out, &back);
	len = back_size ? find_way_out(s, tag_to_ip(out), way) : 0;
	if (!len)
		return false;

	for (unsigned int i = 0; i < len; i++) {
		struct node *node = cache_node(cache, way[i]);

		node->count++;
		if (i + 1 < len && node->kind == INSN_CALL)
			s->floor[s->depth++] = cache_next(cache, way[i], OUTCOME_NOT_TAKEN);
	}
	excess = return_stack_excess(s->depth);
	s->floor += excess;
	s->depth -= excess;
	if (s->floor - s->slow->stack.nodes > RETURN_STACK_MAX_FLOOR)
		s->floor = memmove(s->slow->stack.nodes, s->floor, s->depth * sizeof(*s->floor));

	s->at += size + back_size;
	s->last_tag = back;
	s->node = cache_find(cache, exec_context_view(exec, tag_to_ip(back)), tag_to_ip(back));
	s->node |= cache_links(cache, s->node)->to[1] & NEXT_LOOKAHEAD;
	return true;
}

/* The size of a TIP at @at, or else the tag of the TNTs there; as a batch would have them. */
static always_inline unsigned int look_ahead(const struct fast_path *s, const uint8_t *at,
					     uint64_t *tag)
{
	unsigned int shift = 0;

	if ((*at & OPCODE_IP_MASK) == OPCODE_TIP && *at >> IP_FORM_SHIFT != PTMOD_IP_NONE &&
	    *at >> IP_FORM_SHIFT <= PTMOD_IP_SIGNED_48)
		return read_tip(s, at, tag);
	while (shift < (s->node & NEXT_LOOKAHEAD) && packet_is_tnt_8(at[shift / 8]))
		shift += 8;
	*tag |= load_le(at, 4) & ((1ull << shift) - 1);
	return 0;
}

static always_inline bool take_one(struct fast_path *s, const struct runs *runs,
				   enum fast_path_kind kind)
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
			/* A tight loop sends one TNT over and over: that needs no lookahead. */
			if (load_le(after, 4) == *after * 0x01010101u)
				tag = load_le(after, 3);
			bits = *after++ >> 1;
		} else {
			tip_size = read_tip(s, after, &tag);
			if (!tip_size)
				return kind == FAST_COUNT &&
						       (*after & OPCODE_IP_MASK) == OPCODE_PGD ?
					       take_excursion(s) :
					       fast_path_pass_filler(s);
		}
	}
	if ((kind == FAST_COUNT || kind == FAST_LOG) && (s->node & NEXT_LOOKAHEAD) && !tip_size &&
	    s->at < s->end)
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
	/* One comparison finds an empty stack, a full one, RUN_DEFERS and RUN_STUCK. */
	if (unlikely((unsigned long)(s->depth + run->growth) > SAFE_STACK_DEPTH))
		return take_odd_run(s, run, after, kind);

	take_run(s, runs, run, kind);
	s->depth += run->growth;
	leave_run(s, run, after);
	return true;
}

bool fast_path_start(struct fast_path *s, struct slow_path *slow)
{
	const struct items *items = &slow->items;
	const uint8_t *end =
		unlikely(slow->exec.marks.next_ip) ? marked_switch_bound(slow) : items->segment.end;
	uint64_t now = slow->exec.stamp.now;

	/* The packets ahead must mean what they usually do, on the clock that the context knows. */
	if (items->context.item_size || items->pending_mode || items->after_overflow ||
	    items->tsc_base != slow->exec.stamp.base || !ip_has_tag(items->last_ip) ||
	    end - items->at <= END_MARGIN)
		return false;
	*s = (struct fast_path){ .at = items->at,
				 .end = end - END_MARGIN,
				 .last_tag = items->last_ip & TAG_MASK,
				 .node = slow->node,
				 .bits = NO_BITS,
				 .floor = slow->stack.nodes + slow->stack.floor,
				 .depth = slow->stack.top - slow->stack.floor,
				 .slow = slow,
				 .time = { .told = now,
					   .used = now,
					   .next = max_u64(now, items->timing.tsc),
					   .next_at = items->at } };
	if (emitter_logs(&slow->exec.emitter)) {
		s->end = s->at + min_u64(s->end - s->at, LOG_STRIDE);
		if (vec_reserve(&slow->exec.emitter.batch->log, FLOW_BATCH_LOG_ROOM))
			return false;
	}
	set_deadline(&slow->exec, &s->time);
	return s->time.next < s->time.deadline;
}

void fast_path_stop(struct fast_path *s)
{
	struct slow_path *slow = s->slow;

	slow->items.at = s->at;
	slow->items.last_ip = tag_to_ip(s->last_tag);
	slow->bits = s->bits;
	slow->stack.floor = s->floor - slow->stack.nodes;
	slow->stack.top = slow->stack.floor + s->depth;
	slow->node = s->node & ~NODE_ID_SPARE;
	slow->ip = cache_node(exec_context_cache(&slow->exec), s->node)->ip;
	fast_path_note_time_used(s);
	tell_time(&slow->exec, &s->time);
}

bool fast_path_count_one(struct fast_path *s)
{
	return take_one(s, &s->slow->exec.emitter.code->runs, FAST_COUNT);
}

bool fast_path_log_one(struct fast_path *s)
{
	do {
		if (!take_one(s, &s->slow->exec.emitter.code->runs, FAST_LOG))
			return false;
	} while (s->time.next != s->time.used);
	return true;
}

void fast_path_run(struct slow_path *slow)
{
	const struct emitter *emitter = &slow->exec.emitter;
	const struct runs *runs = &emitter->code->runs;
	struct flow_batch *batch = emitter->batch;
	struct fast_path s;

	if (!fast_path_start(&s, slow))
		return;
	if (emitter->muted) {
		while (take_one(&s, runs, FAST_MUTED))
			;
	} else if (!batch) {
		while (take_one(&s, runs, FAST_COUNT))
			;
	} else if (emitter_logs(emitter)) {
		while (take_one(&s, runs, FAST_LOG))
			;
	} else if (!vec_reserve(&batch->blocks,
				FLOW_BATCH_BLOCKS + RUN_MAX_NODES + PATH_STRIDE -
					min_u64(batch->blocks.len, FLOW_BATCH_BLOCKS))) {
		while (!flow_batch_is_full(batch) && take_one(&s, runs, FAST_FLOW))
			;
	}
	fast_path_stop(&s);
}
