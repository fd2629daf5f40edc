// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "decode/engine/exec_context.h"

#define TSC_PACKET_BITS 56
#define TSC_RATIO_SHIFT 48

/* The last time that a view can hold at: its end lies outside it. */
#define LATEST_TSC (UINT64_MAX - 1)

static void choose_views(struct track *track)
{
	struct cache *cache = track_cache(track);
	uint32_t low, high;

	cache->tsc = track->sink.tsc;
	low = cache_view(cache, track->resolved.spaces[0], track->mode);
	high = cache_view(cache, track->resolved.spaces[1], 64);
	if (low != track->views[0] || high != track->views[1])
		track->epoch++;
	track->views[0] = low;
	track->views[1] = high;
}

static void report_switch(struct track *track, enum ptmod_event_type type)
{
	sink_event(&track->sink,
		   &(struct ptmod_event){ .type = type, .offset = track->query.offset });
}

static void resolve(struct track *track)
{
	struct image_context *resolved = &track->resolved;
	bool switched;

	track->query.tsc = track->sink.tsc;
	image_resolve(track_cache(track)->image, &track->query, resolved);
	switched = track->settled && resolved->tid != track->sink.context.tid;
	if (switched)
		report_switch(track, PTMOD_EVENT_SWITCH_OUT);
	sink_set_context(&track->sink,
			 &(struct ptmod_context){ .pid = resolved->pid,
						  .tid = resolved->tid,
						  .cpu = track->cpu,
						  .vm = resolved->vm,
						  .vcpu = resolved->vcpu,
						  .stream = track->query.stream,
						  .cr3 = track->query.cr3,
						  .vmcs = track->query.vmcs,
						  .guest = track->query.guest,
						  .speculative = track->speculative });
	if (switched)
		report_switch(track, PTMOD_EVENT_SWITCH_IN);
	choose_views(track);
}

static bool view_holds(const struct cache *cache, uint32_t index)
{
	return cache->tsc >= cache->views.at[index].from &&
	       cache->tsc < cache->views.at[index].until;
}

void track_regain_cache(struct track *track)
{
	struct cache *cache = track_cache(track);

	cache->tsc = track->sink.tsc;
	if (!view_holds(cache, track->views[0]) || !view_holds(cache, track->views[1]))
		choose_views(track);
}

void track_attach(struct track *track, struct worker *worker, struct chunk *chunk)
{
	sink_attach(&track->sink, worker, chunk);
	choose_views(track);
}

void track_start(struct track *track, uint32_t stream, int32_t cpu, const struct trace_span *span)
{
	track->query = (struct image_query){
		.offset = span->offset, .stream = stream, .pid = span->pid, .tid = span->tid
	};
	track->cpu = cpu;
	track->mode = 64;
	track->cbr = 0;
	track->speculative = false;
	track->settled = false;
	track->stamp = (struct stamp){ 0 };
	track->bias = span->tsc;
	track->end_tsc = span->end_tsc ? min_u64(span->end_tsc, LATEST_TSC) : LATEST_TSC;
	track->latest = track->end_tsc;

	/* Until its first PSB+ a job may be far from the start of the span: that is no time. */
	sink_time_is_known(&track->sink, false);
	sink_set_time(&track->sink, min_u64(span->tsc, LATEST_TSC));
	resolve(track);
}

void track_host_time(struct track *track, uint64_t tsc)
{
	uint64_t deadline;

	tsc = min_u64(tsc, track->latest);
	if (tsc == track->sink.tsc || (tsc < track->sink.tsc && !track->exact_time))
		return;
	deadline = tsc < track->sink.tsc ? 0 : track_deadline(track);
	sink_set_time(&track->sink, tsc);
	track_cache(track)->tsc = tsc;
	if (tsc >= deadline)
		resolve(track);
}

/* The number that ends in a TSC packet's bits and lies closest to @near. */
static uint64_t extend_tsc(uint64_t bits, uint64_t near)
{
	int shift = 64 - TSC_PACKET_BITS;
	int64_t ahead = (int64_t)((bits - near) << shift) >> shift;

	return ahead < 0 && near < -(uint64_t)ahead ? bits : near + ahead;
}

static uint64_t guest_to_host(const struct track *track, uint64_t bits)
{
	const struct image_context *guest = &track->resolved;
	unsigned __int128 near = (unsigned __int128)track->sink.tsc * guest->tsc_ratio;
	uint64_t scaled = extend_tsc(bits - guest->tsc_offset, near >> TSC_RATIO_SHIFT);

	return ((unsigned __int128)scaled << TSC_RATIO_SHIFT) / guest->tsc_ratio;
}

/* MTCs and CYCs count on the host's clock even in a guest, so only a TSC packet moves the bias. */
static void rebase(struct track *track, struct stamp stamp)
{
	uint64_t host;

	if (stamp.guest && track->resolved.tsc_ratio)
		host = guest_to_host(track, stamp.base);
	else if (stamp.guest && track->end_tsc != LATEST_TSC)
		host = track->sink.tsc;
	else
		host = extend_tsc(stamp.base, track->sink.tsc);
	track->bias = host - stamp.base;
}

void track_stamp(struct track *track, struct stamp stamp)
{
	if (unlikely(stamp.base != track->stamp.base))
		rebase(track, stamp);
	track->stamp = stamp;
	track_host_time(track, stamp.now + track->bias);
}

static void take_state(struct track *track, const struct item *item)
{
	const struct state_change *change = &item->change;

	if (change->has_cr3) {
		track->query.cr3 = change->cr3;
		track->query.guest = change->guest;
	}
	if (change->has_vmcs)
		track->query.vmcs = change->vmcs;
	if (change->has_tsx)
		track->speculative = change->speculative;
	if (change->mode)
		track->mode = change->mode;
	track->query.offset = item->offset;
	resolve(track);
}

static void report(struct track *track, enum ptmod_event_type type, uint64_t ip, uint64_t value)
{
	sink_event(&track->sink,
		   &(struct ptmod_event){ .type = type,
					  .guest = type == PTMOD_EVENT_PAGING && track->query.guest,
					  .offset = track->query.offset,
					  .ip = ip,
					  .value = value });
}

void track_change(struct track *track, const struct item *item, uint64_t ip)
{
	const struct state_change *change = &item->change;
	bool new_mode = change->mode && change->mode != track->mode;

	if (!change->has_cr3 && !change->has_vmcs && !change->has_tsx && !new_mode)
		return;
	take_state(track, item);
	if (change->has_vmcs)
		report(track, PTMOD_EVENT_VMCS, ip, change->vmcs);
	if (change->has_cr3)
		report(track, PTMOD_EVENT_PAGING, ip, change->cr3);
	if (new_mode)
		report(track, PTMOD_EVENT_MODE, ip, change->mode);
}

void track_header(struct track *track, const struct item *header)
{
	/* The state says whose clock the time is on, and the time then says who runs. */
	take_state(track, header);
	track_stamp(track, header->stamp);
	track->settled = true;
	sink_time_is_known(&track->sink, true);
}

bool track_hold_steady(struct track *track, const struct items *items)
{
	uint64_t turn = image_next_turn(track_cache(track)->image, track->sink.tsc);
	struct item next;

	if (items->segment.next_end == items->segment.end && track->end_tsc == LATEST_TSC)
		return false;
	if (turn > track->end_tsc)
		return true;
	items_next_header(items, &next);
	if (next.stamp.base <= track->stamp.base || next.stamp.guest || track->stamp.guest ||
	    next.stamp.base + track->bias >= turn)
		return false;
	track->latest = turn - 1;
	return true;
}
