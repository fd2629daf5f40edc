// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The walker's items are taken in step with libipt. They give times and the contents of events,
 * and they show where libipt goes wrong without an error: it uses packets that lie behind an event
 * it has missed, and it does not pop its return stack for a return that is not compressed.
 */
#include <intel-pt.h>

#include "decode/engine/libipt_engine.h"

/* The flow of a segment is held back until all of it is known to be good. */
#define MAX_BLOCKS (1u << 22)

#define FUP_WITH_FULL_IP 0xdd
#define TIP_PGD_WITHOUT_IP 0x01
#define TAIL_SIZE 10

struct reference {
	struct walker *walker;
	struct pt_insn_decoder *decoder;
	struct node block; /* the instructions that are not yet in the sink */
	uint64_t range_last; /* of the code that they lie in */
	uint64_t last_ip;
	size_t nr_blocks;
	VEC(uint32_t) counted; /* node | outcome, to take back */
	enum insn_kind owed; /* a branch that has not yet had its packet, or INSN_PLAIN */
	uint64_t returns[RETURN_STACK_DEPTH];
	unsigned int top, depth;
	uint64_t expected_ip; /* after a compressed return; else 0 */
};

static int read_code(uint8_t *to, size_t size, const struct pt_asid *asid, uint64_t ip, void *arg)
{
	static const uint8_t vmrun[] = { 0x0f, 0x01, 0xd8 }, vmresume[] = { 0x0f, 0x01, 0xc3 };
	struct track *track = arg;

	(void)asid;
	size = cache_read(track_cache(track), track_view(track, ip), ip, to, size);
	/* The virtual PT machine enters guests with SVM, which libipt does not know. */
	if (size >= sizeof(vmrun) && !memcmp(to, vmrun, sizeof(vmrun)))
		memcpy(to, vmresume, sizeof(vmresume));
	return size ? (int)size : -pte_nomap;
}

static void configure(struct pt_config *config, const struct ptmod_cpu *cpu, struct errata errata)
{
	struct pt_conf_addr_filter *filter = &config->addr_filter;

	pt_config_init(config);
	/* Our table knows more CPUs than libipt's. */
	config->errata = (struct pt_errata){ .bdm70 = 1,
					     .bdm64 = errata.bdm64,
					     .skd007 = errata.skd007,
					     .skd010 = errata.skd010,
					     .skd022 = errata.skd022,
					     .skl014 = errata.skl014,
					     .apl11 = errata.apl11,
					     .apl12 = errata.apl12 };

	filter->config.ctl.addr0_cfg = cpu->nr_filters > 0;
	filter->config.ctl.addr1_cfg = cpu->nr_filters > 1;
	filter->config.ctl.addr2_cfg = cpu->nr_filters > 2;
	filter->config.ctl.addr3_cfg = cpu->nr_filters > 3;
	filter->addr0_a = cpu->filters[0].first;
	filter->addr0_b = cpu->filters[0].last;
	filter->addr1_a = cpu->filters[1].first;
	filter->addr1_b = cpu->filters[1].last;
	filter->addr2_a = cpu->filters[2].first;
	filter->addr2_b = cpu->filters[2].last;
	filter->addr3_a = cpu->filters[3].first;
	filter->addr3_b = cpu->filters[3].last;
}

/* Copies the segment, and makes it end with tracing turned off where the next one starts. */
static bool copy_segment(struct pt_config *config, const struct items *items)
{
	size_t size = items->segment.end - items->segment.begin;
	struct item next;

	config->begin = malloc(size + TAIL_SIZE);
	if (!config->begin)
		return false;
	memcpy(config->begin, items->segment.begin, size);
	config->end = config->begin + size;

	items_next_header(items, &next);
	if (next.has_ip) {
		config->end[0] = FUP_WITH_FULL_IP;
		memcpy(config->end + 1, &next.ip, sizeof(next.ip));
		config->end[TAIL_SIZE - 1] = TIP_PGD_WITHOUT_IP;
		config->end += TAIL_SIZE;
	}
	return true;
}

static bool end_block(struct reference *ref, enum outcome outcome)
{
	struct sink *sink = &ref->walker->track.sink;
	node_id id;

	if (!ref->block.nr_insns)
		return true;
	id = cache_fragment(&sink->worker->cache, &ref->block);
	ref->walker->ip = node_end(&ref->block);
	ref->block.nr_insns = 0;
	if (!id || (!sink->chunk && !sink->muted && vec_push(&ref->counted, id | outcome)))
		return false;
	sink_block(sink, id, outcome);
	return ++ref->nr_blocks < MAX_BLOCKS;
}

static void take_back(struct reference *ref, struct cache *cache)
{
	vec_for_each(entry, &ref->counted) {
		struct node *node = cache_node(cache, *entry);

		node->count--;
		node->taken -= (*entry & NODE_ID_SPARE) == OUTCOME_TAKEN;
	}
}

static void begin_block(struct reference *ref, const struct pt_insn *insn)
{
	struct track *track = &ref->walker->track;
	uint32_t view = track_view(track, insn->ip);
	const struct image_code *range = cache_range(track_cache(track), view, insn->ip);

	ref->block = (struct node){ .ip = insn->ip,
				    .view = view,
				    .mapping = range->mapping,
				    .mode = track_cache(track)->views.at[view].mode };
	ref->range_last = range->last;
	if (range->bytes && insn->size - 1u <= range->last - insn->ip)
		ref->block.code = range->bytes + (insn->ip - range->first);
}

/* With no bits in hand, the next item; else NULL. */
static const struct item *due_item(struct walker *walker)
{
	return walker->bits == NO_BITS ? walker_peek(walker) : NULL;
}

static bool pop_return(struct reference *ref, bool compressed)
{
	if (!ref->depth)
		return !compressed;
	ref->depth--;
	ref->top = (ref->top - 1) % RETURN_STACK_DEPTH;
	if (compressed)
		ref->expected_ip = ref->returns[ref->top];
	return true;
}

static void push_return(struct reference *ref, uint64_t ip)
{
	ref->returns[ref->top] = ip;
	ref->top = (ref->top + 1) % RETURN_STACK_DEPTH;
	ref->depth += ref->depth < RETURN_STACK_DEPTH;
}

/* Gives an indirect branch its TIP, if that is next. */
static void settle_indirect(struct reference *ref)
{
	struct walker *walker = ref->walker;

	if (walker->bits == NO_BITS && walker_peek(walker)->type == ITEM_TNT)
		walker_take_tnt(walker, false);
	if (walker_peek(walker)->type == ITEM_TIP) {
		walker_fire(walker);
		ref->owed = INSN_PLAIN;
	}
}

static bool end_with_branch(struct reference *ref)
{
	struct walker *walker = ref->walker;
	enum insn_kind kind = ref->block.kind;
	const struct item *item = due_item(walker);
	bool uses_bit =
		(kind == INSN_COND || kind == INSN_RETURN) && (!item || item->type == ITEM_TNT);
	bool disables = item && item->type == ITEM_DISABLE;
	bool taken = uses_bit && walker_oldest_bit(item ? item->value : walker->bits);

	if (!end_block(ref, kind == INSN_COND && uses_bit ? taken : OUTCOME_UNKNOWN))
		return false;
	if (kind == INSN_CALL || (kind == INSN_INDIRECT_CALL && !disables))
		push_return(ref, walker->ip);
	if (kind == INSN_RETURN && !disables && !pop_return(ref, uses_bit))
		return false;

	if (uses_bit) {
		if (item)
			walker_take_tnt(walker, true);
		walker_drop_bit(walker);
	} else if (insn_needs_trace(kind)) {
		ref->owed = kind;
		if (kind != INSN_COND)
			settle_indirect(ref);
	}
	return true;
}

static bool add_insn(struct reference *ref, const struct pt_insn *from_libipt)
{
	struct walker *walker = ref->walker;
	uint8_t bytes[INSN_READ_AHEAD] = { 0 };
	uint64_t ip = from_libipt->ip;
	struct insn insn;

	if (ref->owed || walker->state != WALKER_RUNNING ||
	    (ref->expected_ip && ref->expected_ip != ip))
		return false;
	ref->expected_ip = 0;
	ref->last_ip = ip;

	if (ref->block.nr_insns && ip + from_libipt->size - 1 > ref->range_last &&
	    !end_block(ref, OUTCOME_UNKNOWN))
		return false;
	if (!ref->block.nr_insns) {
		if (loop_guard_trips(&walker->guard, ip))
			return false;
		begin_block(ref, from_libipt);
	}

	/* libipt's classes do not tell direct branches from others. It may not know a new one. */
	memcpy(bytes, from_libipt->raw, from_libipt->size);
	insn = insn_decode(bytes, ref->block.mode);
	if (insn.kind == INSN_INVALID ||
	    (insn.kind > INSN_PTWRITE) !=
		    (from_libipt->iclass != ptic_other && from_libipt->iclass != ptic_ptwrite))
		return false;
	insn.length = from_libipt->size;
	node_append(&ref->block, insn);

	if (insn.kind != INSN_PLAIN)
		return end_with_branch(ref);
	if (ref->block.nr_insns == NODE_MAX_INSNS || !ref->block.code)
		return end_block(ref, OUTCOME_UNKNOWN);
	return true;
}

static bool is_note(const struct item *item, enum ptmod_event_type type)
{
	return item->type == ITEM_NOTE && item->event == type;
}

static bool is_same_event(const struct pt_event *event, const struct item *item)
{
	switch (event->type) {
	case ptev_enabled:
		return item->type == ITEM_ENABLE;
	case ptev_disabled:
		return item->type == ITEM_DISABLE;
	case ptev_async_disabled:
		return item->type == ITEM_ASYNC_DISABLE || (item->type == ITEM_PSB && item->has_ip);
	case ptev_async_branch:
		return item->type == ITEM_ASYNC;
	case ptev_paging:
		return item->type == ITEM_PAGING;
	case ptev_vmcs:
		return item->type == ITEM_VMCS;
	case ptev_overflow:
		return item->type == ITEM_OVERFLOW;
	case ptev_ptwrite:
		return item->type == ITEM_PTWRITE;
	case ptev_tsx:
		return item->type == ITEM_NOTE && item->change.has_tsx;
	case ptev_stop:
		return is_note(item, PTMOD_EVENT_STOP);
	case ptev_cbr:
		return is_note(item, PTMOD_EVENT_CBR);
	case ptev_mnt:
		return is_note(item, PTMOD_EVENT_MNT);
	case ptev_exstop:
		return is_note(item, PTMOD_EVENT_EXSTOP);
	case ptev_mwait:
		return is_note(item, PTMOD_EVENT_MWAIT);
	case ptev_pwre:
		/* libipt does not wait for the place that the next EXSTOP gives. */
		return is_note(item, PTMOD_EVENT_PWRE) && !item->has_ip;
	case ptev_pwrx:
		return is_note(item, PTMOD_EVENT_PWRX);
	default:
		return false;
	}
}

static bool add_event(struct reference *ref, const struct pt_event *event)
{
	struct walker *walker = ref->walker;
	const struct item *item;

	/* These are parts of other items. */
	if (event->status_update || event->type == ptev_exec_mode ||
	    event->type == ptev_async_paging || event->type == ptev_async_vmcs)
		return true;

	item = due_item(walker);
	if (!item || !is_same_event(event, item) || !end_block(ref, OUTCOME_UNKNOWN))
		return false;
	if (item->has_ip && item->type != ITEM_PTWRITE && ref->expected_ip &&
	    ref->expected_ip != item->ip)
		return false;
	if (item->type == ITEM_PTWRITE && walker->state == WALKER_RUNNING)
		walker->item.ip = ref->last_ip;
	if (item->type == ITEM_OVERFLOW)
		ref->depth = 0;
	if (item->type <= ITEM_ASYNC_DISABLE || item->type == ITEM_OVERFLOW) {
		ref->owed = INSN_PLAIN;
		ref->expected_ip = 0;
	}
	walker_fire(walker);

	if (walker->state == WALKER_OVERFLOWED && walker_peek(walker)->type == ITEM_RESUME)
		walker_fire(walker);
	if (ref->owed > INSN_COND)
		settle_indirect(ref);
	return true;
}

static bool reach_end(struct reference *ref)
{
	struct walker *walker = ref->walker;
	const struct item *item = due_item(walker);

	if (!item || !end_block(ref, OUTCOME_UNKNOWN))
		return false;
	if (item->type != ITEM_END && (item->type != ITEM_PSB || walker->state == WALKER_RUNNING))
		return false;
	walker_fire(walker);
	return true;
}

static bool follow(struct reference *ref)
{
	struct walker *walker = ref->walker;
	int status = pt_insn_sync_set(ref->decoder, 0);

	while (status >= 0 && walker->state != WALKER_DONE) {
		struct pt_event event;
		struct pt_insn insn;

		/* Its time can change the code that libipt is about to read. */
		due_item(walker);
		if ((status & (pts_event_pending | pts_eos)) == pts_eos)
			return reach_end(ref);
		if (status & pts_event_pending) {
			status = pt_insn_event(ref->decoder, &event, sizeof(event));
			if (status < 0 || !add_event(ref, &event))
				return false;
		} else {
			status = pt_insn_next(ref->decoder, &insn, sizeof(insn));
			if (status < 0 || !add_insn(ref, &insn))
				return false;
		}
	}
	return status >= 0;
}

static bool decode(struct reference *ref)
{
	struct walker *walker = ref->walker;
	struct pt_config config;
	bool done = false;

	configure(&config, walker->cpu, walker->items.errata);
	if (!copy_segment(&config, &walker->items))
		return false;
	ref->decoder = pt_insn_alloc_decoder(&config);
	if (ref->decoder &&
	    !pt_image_set_callback(pt_insn_get_image(ref->decoder), read_code, &walker->track))
		done = follow(ref);
	pt_insn_free_decoder(ref->decoder);
	free(config.begin);
	return done;
}

bool reference_decode(struct walker *walker)
{
	struct chunk *chunk = walker->track.sink.chunk;
	struct chunk before = chunk ? *chunk : (struct chunk){ 0 };
	struct reference ref = { .walker = walker };
	const struct walker start = *walker;
	bool done = decode(&ref);

	if (done) {
		walker->track.sink.subtotals.libipt_bytes +=
			start.items.segment.end - start.items.segment.begin;
	} else {
		take_back(&ref, track_cache(&walker->track));
		*walker = start;
		track_regain_cache(&walker->track);
	}
	if (!done && chunk) {
		chunk->blocks.len = before.blocks.len;
		chunk->steps.len = before.steps.len;
		chunk->contexts.len = before.contexts.len;
		chunk->events.len = before.events.len;
	}
	vec_free(&ref.counted);
	return done;
}
