// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The slow path's items are taken in step with libipt. They give times and the contents of events,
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

struct libipt_engine {
	struct slow_path *slow;
	struct pt_insn_decoder *decoder;
	struct node block; /* the instructions that are not yet in the emitter */
	uint64_t range_last; /* of the code that they lie in */
	uint64_t last_ip;
	size_t nr_blocks;
	VEC(uint32_t) counted; /* node | outcome, to take back */
	enum insn_kind owed; /* a branch that has not yet had its packet, or INSN_PLAIN */
	uint64_t returns[CPU_RETURN_DEPTH];
	unsigned int top, depth;
	uint64_t expected_ip; /* after a compressed return; else 0 */
};

/* libipt reads through our views, so both engines see the same code at the same time. */
static int read_code(uint8_t *to, size_t size, const struct pt_asid *asid, uint64_t ip, void *arg)
{
	static const uint8_t vmrun[] = { 0x0f, 0x01, 0xd8 }, vmresume[] = { 0x0f, 0x01, 0xc3 };
	struct exec_context *exec = arg;

	(void)asid;
	size = cache_read(exec_context_cache(exec), exec_context_view(exec, ip), ip, to, size);
	/* The virtual PT machine enters guests with SVM, which libipt does not know. */
	if (size >= sizeof(vmrun) && !memcmp(to, vmrun, sizeof(vmrun)))
		memcpy(to, vmresume, sizeof(vmresume));
	return size ? (int)size : -pte_nomap;
}

static void configure(struct pt_config *config, const struct ptmod_cpu *cpu, struct errata errata)
{
	/* libipt needs the ranges only for erratum SKL014. */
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

static bool end_block(struct libipt_engine *engine, enum outcome outcome)
{
	struct emitter *emitter = &engine->slow->exec.emitter;
	node_id id;

	if (!engine->block.nr_insns)
		return true;
	id = cache_fragment(&emitter->code->cache, &engine->block);
	engine->slow->ip = node_end(&engine->block);
	engine->block.nr_insns = 0;
	if (!id || (!emitter->batch && !emitter->muted && vec_push(&engine->counted, id | outcome)))
		return false;
	emit_block(emitter, id, outcome);
	return ++engine->nr_blocks < MAX_BLOCKS;
}

/* Counts go straight onto the nodes, so a segment that fails must undo them. */
static void take_back(struct libipt_engine *engine, struct cache *cache)
{
	vec_for_each(entry, &engine->counted) {
		struct node *node = cache_node(cache, *entry);

		node->count--;
		node->taken -= (*entry & NODE_ID_SPARE) == OUTCOME_TAKEN;
	}
}

static void begin_block(struct libipt_engine *engine, const struct pt_insn *insn)
{
	struct exec_context *exec = &engine->slow->exec;
	uint32_t view = exec_context_view(exec, insn->ip);
	const struct image_code *range = cache_range(exec_context_cache(exec), view, insn->ip);

	engine->block = (struct node){ .ip = insn->ip,
				       .view = view,
				       .mapping = range->mapping,
				       .mode = exec_context_cache(exec)->views.at[view].mode };
	engine->range_last = range->last;
	if (range->bytes && insn->size - 1u <= range->last - insn->ip)
		engine->block.code = range->bytes + (insn->ip - range->first);
}

/* With no bits in hand, the next item; else NULL. */
static const struct item *due_item(struct slow_path *slow)
{
	return slow->bits == NO_BITS ? slow_path_peek(slow) : NULL;
}

static bool pop_return(struct libipt_engine *engine, bool compressed)
{
	if (!engine->depth)
		return !compressed;
	engine->depth--;
	engine->top = (engine->top - 1) % CPU_RETURN_DEPTH;
	if (compressed)
		engine->expected_ip = engine->returns[engine->top];
	return true;
}

static void push_return(struct libipt_engine *engine, uint64_t ip)
{
	engine->returns[engine->top] = ip;
	engine->top = (engine->top + 1) % CPU_RETURN_DEPTH;
	engine->depth += engine->depth < CPU_RETURN_DEPTH;
}

/* Gives an indirect branch its TIP, if that is next. */
static void settle_indirect(struct libipt_engine *engine)
{
	struct slow_path *slow = engine->slow;

	if (slow->bits == NO_BITS && slow_path_peek(slow)->type == ITEM_TNT)
		slow_path_take_tnt(slow, false);
	if (slow_path_peek(slow)->type == ITEM_TIP) {
		slow_path_apply(slow);
		engine->owed = INSN_PLAIN;
	}
}

static bool end_with_branch(struct libipt_engine *engine)
{
	struct slow_path *slow = engine->slow;
	enum insn_kind kind = engine->block.kind;
	const struct item *item = due_item(slow);
	bool uses_bit =
		(kind == INSN_COND || kind == INSN_RETURN) && (!item || item->type == ITEM_TNT);
	bool disables = item && item->type == ITEM_DISABLE;
	bool taken = uses_bit && slow_path_oldest_bit(item ? item->value : slow->bits);

	if (!end_block(engine, kind == INSN_COND && uses_bit ? taken : OUTCOME_UNKNOWN))
		return false;
	if (kind == INSN_CALL || (kind == INSN_INDIRECT_CALL && !disables))
		push_return(engine, slow->ip);
	if (kind == INSN_RETURN && !disables && !pop_return(engine, uses_bit))
		return false;

	if (uses_bit) {
		if (item)
			slow_path_take_tnt(slow, true);
		slow_path_drop_bit(slow);
	} else if (insn_needs_trace(kind)) {
		engine->owed = kind;
		if (kind != INSN_COND)
			settle_indirect(engine);
	}
	return true;
}

/* Like all below, returns false if libipt and the items disagree. */
static bool add_insn(struct libipt_engine *engine, const struct pt_insn *from_libipt)
{
	struct slow_path *slow = engine->slow;
	uint8_t bytes[INSN_READ_AHEAD] = { 0 };
	uint64_t ip = from_libipt->ip;
	struct insn insn;

	if (engine->owed || slow->state != FLOW_RUNNING ||
	    (engine->expected_ip && engine->expected_ip != ip))
		return false;
	engine->expected_ip = 0;
	engine->last_ip = ip;

	if (engine->block.nr_insns && ip + from_libipt->size - 1 > engine->range_last &&
	    !end_block(engine, OUTCOME_UNKNOWN))
		return false;
	if (!engine->block.nr_insns) {
		if (loop_guard_trips(&slow->guard, ip))
			return false;
		begin_block(engine, from_libipt);
	}

	/* libipt's classes do not tell direct branches from others. It may not know a new one. */
	memcpy(bytes, from_libipt->raw, from_libipt->size);
	insn = insn_decode(bytes, engine->block.mode);
	if (insn.kind == INSN_INVALID ||
	    (insn.kind > INSN_PTWRITE) !=
		    (from_libipt->iclass != ptic_other && from_libipt->iclass != ptic_ptwrite))
		return false;
	insn.length = from_libipt->size;
	node_append(&engine->block, insn);

	if (insn.kind != INSN_PLAIN)
		return end_with_branch(engine);
	if (engine->block.nr_insns == NODE_MAX_INSNS || !engine->block.code)
		return end_block(engine, OUTCOME_UNKNOWN);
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

static bool add_event(struct libipt_engine *engine, const struct pt_event *event)
{
	struct slow_path *slow = engine->slow;
	const struct item *item;

	/* These are parts of other items. */
	if (event->status_update || event->type == ptev_exec_mode ||
	    event->type == ptev_async_paging || event->type == ptev_async_vmcs)
		return true;

	item = due_item(slow);
	if (!item || !is_same_event(event, item) || !end_block(engine, OUTCOME_UNKNOWN))
		return false;
	if (item->has_ip && item->type != ITEM_PTWRITE && engine->expected_ip &&
	    engine->expected_ip != item->ip)
		return false;
	if (item->type == ITEM_PTWRITE && slow->state == FLOW_RUNNING)
		slow->item.ip = engine->last_ip;
	if (item->type == ITEM_OVERFLOW)
		engine->depth = 0;
	if (item->type <= ITEM_ASYNC_DISABLE || item->type == ITEM_OVERFLOW) {
		engine->owed = INSN_PLAIN;
		engine->expected_ip = 0;
	}
	slow_path_apply(slow);

	if (slow->state == FLOW_OVERFLOWED && slow_path_peek(slow)->type == ITEM_RESUME)
		slow_path_apply(slow);
	if (engine->owed > INSN_COND)
		settle_indirect(engine);
	return true;
}

static bool reach_end(struct libipt_engine *engine)
{
	struct slow_path *slow = engine->slow;
	const struct item *item = due_item(slow);

	if (!item || !end_block(engine, OUTCOME_UNKNOWN))
		return false;
	if (item->type != ITEM_END && (item->type != ITEM_PSB || slow->state == FLOW_RUNNING))
		return false;
	slow_path_apply(slow);
	return true;
}

static bool follow(struct libipt_engine *engine)
{
	struct slow_path *slow = engine->slow;
	int status = pt_insn_sync_set(engine->decoder, 0);

	while (status >= 0 && slow->state != FLOW_DONE) {
		struct pt_event event;
		struct pt_insn insn;

		/* Its time can change the code that libipt is about to read. */
		due_item(slow);
		if ((status & (pts_event_pending | pts_eos)) == pts_eos)
			return reach_end(engine);
		if (status & pts_event_pending) {
			status = pt_insn_event(engine->decoder, &event, sizeof(event));
			if (status < 0 || !add_event(engine, &event))
				return false;
		} else {
			status = pt_insn_next(engine->decoder, &insn, sizeof(insn));
			if (status < 0 || !add_insn(engine, &insn))
				return false;
		}
	}
	return status >= 0;
}

static bool decode(struct libipt_engine *engine)
{
	struct slow_path *slow = engine->slow;
	struct pt_config config;
	bool done = false;

	configure(&config, slow->cpu, slow->items.errata);
	if (!copy_segment(&config, &slow->items))
		return false;
	engine->decoder = pt_insn_alloc_decoder(&config);
	if (engine->decoder &&
	    !pt_image_set_callback(pt_insn_get_image(engine->decoder), read_code, &slow->exec))
		done = follow(engine);
	pt_insn_free_decoder(engine->decoder);
	free(config.begin);
	return done;
}

bool libipt_decode_segment(struct slow_path *slow)
{
	struct flow_batch *batch = slow->exec.emitter.batch;
	struct flow_batch before = batch ? *batch : (struct flow_batch){ 0 };
	struct libipt_engine engine = { .slow = slow };
	/* On failure, the fast engine starts over from this state. */
	const struct slow_path start = *slow;
	bool done = decode(&engine);

	if (done) {
		slow->exec.emitter.subtotals.libipt_bytes +=
			start.items.segment.end - start.items.segment.begin;
	} else {
		take_back(&engine, exec_context_cache(&slow->exec));
		*slow = start;
		exec_context_regain_cache(&slow->exec);
	}
	if (!done && batch) {
		batch->blocks.len = before.blocks.len;
		batch->log.len = before.log.len;
		batch->steps.len = before.steps.len;
		batch->contexts.len = before.contexts.len;
		batch->events.len = before.events.len;
	}
	vec_free(&engine.counted);
	return done;
}
