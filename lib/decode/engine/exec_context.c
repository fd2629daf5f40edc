// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The host's time, the thread and the views, kept in step.
 *
 * The image is asked again only when the CPU's state changes or the time passes
 * exec_context_deadline(). Unless @exact_time is set, time never runs backwards.
 */
#include "decode/engine/exec_context.h"
#include "packet/packet.h"

#define TSC_RATIO_SHIFT 48

/* The last time that a view can hold at: its end lies outside it. */
#define LATEST_TSC (UINT64_MAX - 1)

static void choose_views(struct exec_context *exec)
{
	struct cache *cache = exec_context_cache(exec);
	uint32_t low, high;

	cache->tsc = exec->emitter.tsc;
	low = cache_view(cache, exec->resolved.spaces[0], exec->mode, exec->horizon);
	/* Only 64-bit code can lie in the upper half, whatever the mode is now. */
	high = cache_view(cache, exec->resolved.spaces[1], 64, exec->horizon);
	if (low != exec->views[0] || high != exec->views[1])
		exec->epoch++;
	exec->views[0] = low;
	exec->views[1] = high;
}

static void report_switch(struct exec_context *exec, enum ptmod_event_type type)
{
	emit_event(&exec->emitter,
		   &(struct ptmod_event){ .type = type, .offset = exec->query.offset });
}

/* Between the first switch and the last, no VM exit has shown who ran. */
static uint32_t guest_task(const struct exec_context *exec)
{
	const struct guest_turn *turn = exec->resolved.turn;

	if (!turn)
		return 0;
	if (!exec->guest_switches && (!turn->nr_switches || !exec->may_miss_switches))
		return turn->first;
	return exec->guest_switches == turn->nr_switches ? turn->last : 0;
}

static void resolve(struct exec_context *exec)
{
	struct image_context *resolved = &exec->resolved;
	const struct ptmod_guest_task *task;
	bool switched;

	exec->query.tsc = exec->emitter.tsc;
	image_resolve(exec_context_cache(exec)->image, &exec->query, resolved);
	task = image_guest_task(exec_context_cache(exec)->image, guest_task(exec));
	switched = exec->settled && (resolved->tid != exec->emitter.context.tid ||
				     resolved->left_out != exec->emitter.left_out);
	if (switched)
		report_switch(exec, PTMOD_EVENT_SWITCH_OUT);
	exec->emitter.left_out = resolved->left_out;
	emitter_set_context(
		&exec->emitter,
		&(struct ptmod_context){ .pid = resolved->pid,
					 .tid = resolved->tid,
					 .cpu = exec->cpu,
					 .vm = resolved->vm,
					 .vcpu = resolved->vcpu,
					 .stream = exec->query.stream,
					 .cr3 = exec->query.cr3,
					 .vmcs = exec->query.vmcs,
					 .guest = exec->query.guest,
					 .speculative = exec->speculative,
					 .guest_task = guest_task(exec),
					 .guest_pid = task ? task->pid : -1,
					 .guest_tid = task ? task->tid : -1,
					 .guest_space = task ? 0 : resolved->guest_space });
	if (switched)
		report_switch(exec, PTMOD_EVENT_SWITCH_IN);
	choose_views(exec);
}

static bool view_holds(const struct cache *cache, uint32_t index)
{
	return cache->tsc >= cache->views.at[index].from &&
	       cache->tsc < cache->views.at[index].until;
}

void exec_context_regain_cache(struct exec_context *exec)
{
	struct cache *cache = exec_context_cache(exec);

	cache->tsc = exec->emitter.tsc;
	if (!view_holds(cache, exec->views[0]) || !view_holds(cache, exec->views[1]))
		choose_views(exec);
}

void exec_context_attach(struct exec_context *exec, struct code_cache *code,
			 struct flow_batch *batch)
{
	emitter_attach(&exec->emitter, code, batch);
	choose_views(exec);
}

void exec_context_start(struct exec_context *exec, const struct work_unit *unit,
			const struct trace_span *span)
{
	exec->query = (struct image_query){ .offset = span->offset,
					    .stream = unit->stream,
					    .pid = span->pid,
					    .tid = span->tid,
					    .switches = unit->switches };
	exec->cpu = unit->cpu;
	exec->mode = 64;
	exec->cbr = 0;
	exec->speculative = false;
	exec->settled = false;
	exec->guest_switches = 0;
	exec->may_miss_switches = false;
	exec->in_gap = false;
	exec->stamp = (struct stamp){ 0 };
	exec->bias = span->tsc;
	exec->end_tsc = span->end_tsc ? min_u64(span->end_tsc, LATEST_TSC) : LATEST_TSC;
	exec->latest = exec->end_tsc;
	exec->horizon = 0;
	exec->marks = (struct switch_marks){ .span_tsc = span->tsc };
	exec->query.turn_tsc = exec_context_has_marked_switches(exec) ? span->tsc : 0;

	/* Until its first PSB+ a decoder may be far from the start of the span: that is no time. */
	emitter_time_is_known(&exec->emitter, false);
	emitter_set_time(&exec->emitter, min_u64(span->tsc, LATEST_TSC));
	resolve(exec);
}

void exec_context_take_turn(struct exec_context *exec, uint64_t tsc)
{
	exec->query.turn_tsc = tsc;
	resolve(exec);
}

/* The trace is silent across a switch, so the time leaps. Each switch still has its own. */
static void pass_switches(struct exec_context *exec, uint64_t tsc)
{
	while (exec->resolved.next_switch <= tsc &&
	       exec->resolved.next_switch > exec->emitter.tsc) {
		emitter_set_time(&exec->emitter, exec->resolved.next_switch);
		resolve(exec);
		if (exec->in_gap && exec->resolved.tid)
			emit_gap(&exec->emitter,
				 &(struct ptmod_event){ .type = PTMOD_EVENT_GAP,
							.offset = exec->query.offset,
							.gap.cause = exec->gap_cause });
	}
}

void exec_context_host_time(struct exec_context *exec, uint64_t tsc)
{
	uint64_t deadline;

	tsc = min_u64(tsc, exec->latest);
	if (tsc == exec->emitter.tsc || (tsc < exec->emitter.tsc && !exec->exact_time))
		return;
	if (unlikely(exec_context_has_timed_switches(exec)) && exec->settled)
		pass_switches(exec, tsc);
	/* A deadline says nothing about earlier times, so a step back always asks again. */
	deadline = tsc < exec->emitter.tsc ? 0 : exec_context_deadline(exec);
	emitter_set_time(&exec->emitter, tsc);
	exec_context_cache(exec)->tsc = tsc;
	if (tsc >= deadline)
		resolve(exec);
}

/* Undoes guest = (host * ratio >> 48) + offset, the scaling of VMX. */
static uint64_t guest_to_host(const struct exec_context *exec, uint64_t bits)
{
	const struct image_context *guest = &exec->resolved;
	unsigned __int128 near = (unsigned __int128)exec->emitter.tsc * guest->tsc_ratio;
	uint64_t scaled = tsc_extend(bits - guest->tsc_offset, near >> TSC_RATIO_SHIFT);

	return ((unsigned __int128)scaled << TSC_RATIO_SHIFT) / guest->tsc_ratio;
}

/* MTCs and CYCs count on the host's clock even in a guest, so only a TSC packet moves the bias. */
static void rebase(struct exec_context *exec, struct stamp stamp)
{
	uint64_t host;

	/* A guest's clock with no known offset cannot be converted: the host's time stands in. */
	if (stamp.guest && exec->resolved.tsc_ratio)
		host = guest_to_host(exec, stamp.base);
	else if (stamp.guest && exec->end_tsc != LATEST_TSC)
		host = exec->emitter.tsc;
	else
		host = tsc_extend(stamp.base, exec->emitter.tsc);
	exec->bias = host - stamp.base;
}

void exec_context_stamp(struct exec_context *exec, struct stamp stamp)
{
	if (unlikely(stamp.base != exec->stamp.base))
		rebase(exec, stamp);
	exec->stamp = stamp;
	exec_context_host_time(exec, stamp.now + exec->bias);
}

static void take_state(struct exec_context *exec, const struct item *item)
{
	const struct state_change *change = &item->change;

	if (change->has_cr3 && change->guest && !exec->query.guest) {
		exec->guest_switches = 0;
		/* A decoder may start at any PSB+, which is no entry. */
		exec->may_miss_switches = item->type == ITEM_PSB;
	}
	if (change->has_cr3) {
		exec->query.cr3 = change->cr3;
		exec->query.guest = change->guest;
	}
	if (change->has_vmcs)
		exec->query.vmcs = change->vmcs;
	if (change->has_tsx)
		exec->speculative = change->speculative;
	if (change->mode)
		exec->mode = change->mode;
	exec->query.offset = item->offset;
	resolve(exec);
}

static void report(struct exec_context *exec, enum ptmod_event_type type, uint64_t ip,
		   uint64_t value)
{
	emit_event(&exec->emitter,
		   &(struct ptmod_event){ .type = type,
					  .guest = type == PTMOD_EVENT_PAGING && exec->query.guest,
					  .offset = exec->query.offset,
					  .ip = ip,
					  .value = value });
}

void exec_context_change(struct exec_context *exec, const struct item *item, uint64_t ip)
{
	const struct state_change *change = &item->change;
	bool new_mode = change->mode && change->mode != exec->mode;

	if (!change->has_cr3 && !change->has_vmcs && !change->has_tsx && !new_mode)
		return;
	take_state(exec, item);
	if (change->has_vmcs)
		report(exec, PTMOD_EVENT_VMCS, ip, change->vmcs);
	if (change->has_cr3)
		report(exec, PTMOD_EVENT_PAGING, ip, change->cr3);
	if (new_mode)
		report(exec, PTMOD_EVENT_MODE, ip, change->mode);
}

uint32_t exec_context_switch_view(struct exec_context *exec, uint64_t ip)
{
	struct cache *cache = exec_context_cache(exec);
	uint32_t view;

	if (!exec->resolved.switch_space || !is_kernel_address(ip))
		return 0;
	view = cache_view(cache, exec->resolved.switch_space, 64, exec->horizon);
	return cache_range(cache, view, ip)->bytes &&
			       !cache_range(cache, exec->views[1], ip)->bytes ?
		       view :
		       0;
}

void exec_context_guest_switch(struct exec_context *exec)
{
	exec->guest_switches++;
	resolve(exec);
}

void exec_context_miss_guest_kernel(struct exec_context *exec)
{
	if (!exec->resolved.turn || exec->may_miss_switches)
		return;
	exec->may_miss_switches = true;
	resolve(exec);
}

void exec_context_header(struct exec_context *exec, const struct item *header)
{
	/* The state says whose clock the time is on, and the time then says who runs. */
	take_state(exec, header);
	exec_context_stamp(exec, header->stamp);
}

void exec_context_settle(struct exec_context *exec)
{
	exec->settled = true;
	emitter_time_is_known(&exec->emitter, true);
}

uint64_t exec_context_segment_end(const struct exec_context *exec, const struct items *items)
{
	struct item next;

	items_next_header(items, &next);
	if (next.type != ITEM_PSB || !next.stamp.base || next.stamp.base == exec->stamp.base)
		return exec->end_tsc;
	if (!next.stamp.guest)
		return min_u64(tsc_extend(next.stamp.base, exec->emitter.tsc), exec->end_tsc);
	if (!exec->resolved.tsc_ratio)
		return exec->end_tsc;
	return min_u64(guest_to_host(exec, next.stamp.base), exec->end_tsc);
}

void exec_context_find_horizon(struct exec_context *exec, const struct items *items)
{
	uint64_t doubt = image_next_doubt(exec_context_cache(exec)->image, exec->emitter.tsc);
	uint64_t end = doubt <= exec->end_tsc ? exec_context_segment_end(exec, items) : 0;
	uint64_t horizon = doubt <= end ? end : 0;

	if (horizon == exec->horizon)
		return;
	exec->horizon = horizon;
	choose_views(exec);
}

bool exec_context_hold_steady(struct exec_context *exec, const struct items *items)
{
	uint64_t turn = image_next_change(exec_context_cache(exec)->image, exec->emitter.tsc);
	struct item next;

	if (exec->query.tid == TRACE_TID_BY_TIME)
		turn = min_u64(turn, exec->resolved.next_switch);
	if (items->segment.next_end == items->segment.end && exec->end_tsc == LATEST_TSC)
		return false;
	if (turn > exec->end_tsc)
		return true;
	items_next_header(items, &next);
	if (next.stamp.base <= exec->stamp.base || next.stamp.guest || exec->stamp.guest ||
	    next.stamp.base + exec->bias >= turn)
		return false;
	exec->latest = turn - 1;
	return true;
}
