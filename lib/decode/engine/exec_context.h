/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Who runs, and when. From the CPU's state and the time in the trace it works out the time on the
 * host's clock, the thread or vCPU, and the views in which code is to be looked up.
 */
#ifndef PTMOD_DECODE_ENGINE_EXEC_CONTEXT_H
#define PTMOD_DECODE_ENGINE_EXEC_CONTEXT_H

#include "decode/packets/items.h"
#include "decode/packets/work_unit.h"
#include "decode/engine/emit.h"
#include "recording/trace.h"

/* See marked_switch.c. */
struct switch_marks {
	uint64_t next_ip, next_tsc; /* @next_ip is 0 if the span has no more */
	uint64_t span_tsc, segment_end_tsc;
	size_t bound; /* the last answer of marked_switch_bound(), from the segment's start; or 0 */
};

struct exec_context {
	struct emitter emitter;
	struct image_query query;
	struct image_context resolved;
	int32_t cpu;
	uint8_t mode, cbr;
	bool speculative;
	bool exact_time; /* let it run backwards where the trace does */
	bool in_gap; /* trace is missing, for each thread that gets the CPU before the flow goes on */
	uint8_t gap_cause; /* enum ptmod_gap_cause */
	bool settled; /* a PSB+ has been seen, so a change of thread is a real one */

	struct stamp stamp; /* the last one */
	uint64_t bias; /* added to a stamp, gives the host's time */
	uint64_t end_tsc; /* of the span */
	uint64_t latest; /* that the time can be in this segment */
	uint64_t horizon; /* the segment's end, if any code comes into doubt before it; else 0 */

	struct switch_marks marks;

	/* A guest switches tasks only after a span's last VM entry: another would end the span. */
	uint32_t guest_switches; /* that were seen since the last entry */
	bool may_miss_switches;

	uint32_t views[2]; /* for addresses with bit 63 clear, and set */
	uint32_t epoch; /* changes when they do */
};

void exec_context_attach(struct exec_context *exec, struct code_cache *code,
			 struct flow_batch *batch);

/* Due when the cache has been used at another time than the context's. */
void exec_context_regain_cache(struct exec_context *exec);

/* Forgets all that the trace has said so far. */
void exec_context_start(struct exec_context *exec, const struct work_unit *unit,
			const struct trace_span *span);

/* Time runs neither backwards nor past the end of the span. */
void exec_context_host_time(struct exec_context *exec, uint64_t tsc);
void exec_context_stamp(struct exec_context *exec, struct stamp stamp);

static inline bool exec_context_has_timed_switches(const struct exec_context *exec)
{
	return exec->query.pid == TRACE_PID_TIMED && exec->query.tid == TRACE_TID_BY_TIME;
}

static inline bool exec_context_has_marked_switches(const struct exec_context *exec)
{
	return exec->query.pid == TRACE_PID_MARKED && exec->query.tid == TRACE_TID_BY_TIME;
}

/* With those, the thread is from now on the one that had the CPU at @tsc. */
void exec_context_take_turn(struct exec_context *exec, uint64_t tsc);

/* Until @in_gap is cleared, each thread that a timed switch brings in gets a gap. */
static inline void exec_context_lose(struct exec_context *exec, enum ptmod_gap_cause cause)
{
	exec->in_gap = true;
	exec->gap_cause = cause;
}

/* Takes on @item's change of state, and reports it with events at @ip. */
void exec_context_change(struct exec_context *exec, const struct item *item, uint64_t ip);

/* The view that has the instruction at @ip, if that is where a guest switches tasks; else 0. */
uint32_t exec_context_switch_view(struct exec_context *exec, uint64_t ip);

/* The guest has switched tasks, or may have where the flow is unknown. */
void exec_context_guest_switch(struct exec_context *exec);
void exec_context_miss_guest_kernel(struct exec_context *exec);

/* Whether lost packets may have held a VM entry or exit. */
static inline bool exec_context_may_run_guest(const struct exec_context *exec)
{
	return exec->resolved.tsc_ratio || exec->query.guest ||
	       (exec->query.vmcs && exec->query.tid <= 0);
}

/* Takes on the state and time of a PSB+, which are no events. Then it has to settle. */
void exec_context_header(struct exec_context *exec, const struct item *header);
void exec_context_settle(struct exec_context *exec);

/* The time of the next PSB+, or else of the span's end. */
uint64_t exec_context_segment_end(const struct exec_context *exec, const struct items *items);

/*
 * Due after the header. Timing packets can be far apart, so an instruction may have run at any time
 * up to the next PSB+, and only bytes that lasted until then decode it.
 */
void exec_context_find_horizon(struct exec_context *exec, const struct items *items);

/*
 * Whether nothing but the time changes in the segment that @items has entered, and something after
 * it tells the time again. If so, not even a wrong MTC can then take the time to other code. The answer
 * does not depend on the cache, and so on no other worker.
 */
bool exec_context_hold_steady(struct exec_context *exec, const struct items *items);

static inline void exec_context_end_segment(struct exec_context *exec)
{
	exec->latest = exec->end_tsc;
}

static inline struct cache *exec_context_cache(const struct exec_context *exec)
{
	return &exec->emitter.code->cache;
}

static inline uint32_t exec_context_view(const struct exec_context *exec, uint64_t ip)
{
	return exec->views[is_kernel_address(ip)];
}

/* Until this time on the host's clock, only the time changes. Reading code can bring it closer. */
static inline uint64_t exec_context_deadline(const struct exec_context *exec)
{
	const struct view *views = exec_context_cache(exec)->views.at;
	uint64_t code = min_u64(views[exec->views[0]].until, views[exec->views[1]].until);

	return min_u64(min_u64(code, exec->resolved.valid_until), emitter_deadline(&exec->emitter));
}

#endif
