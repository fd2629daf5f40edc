/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One CPU's share of a trace: its bytes, its records, and the page that tells the reader.
 *
 * Heads and tails count from the start of the trace and never wrap. The driver keeps its own copy
 * of each, because the reader can write the shared page.
 */
#ifndef PTMOD_RING_H
#define PTMOD_RING_H

#include <linux/irq_work.h>
#include <linux/kref.h>
#include <linux/smp.h>
#include <linux/timer.h>
#include <linux/wait.h>

#include "uapi/ptmod.h"
#include "topa.h"
#include "trace.h"

struct perf_event;
struct ptmod_task;

/* The records that a span may need: LOST, BEGIN, the ranges, VM, GUEST_TASK, END and TRIGGER. */
#define PTMOD_SPAN_RECORDS (PTMOD_MAX_RANGES + 6)

/* The vCPU that VM entries go into. */
struct ptmod_vcpu {
	typeof_member(struct ptmod_record, vm) record;
	const void *identity; /* NULL for none */
	u64 vm_cookie;
	struct ptmod_guest_task_record task;
	u32 has_task;
	u32 epoch; /* a new one begins a new span */
};

struct ptmod_ring {
	/* Only the ring's own CPU writes these: see span.c. */
	bool busy; /* an NMI has to leave the ring alone */
	bool deferred; /* one did */
	bool open; /* a span has begun; outside span.c, this means that TraceEn is set */
	bool selected; /* the trace is interested in the running task */
	bool in_gap; /* the running task's GAP record is written */
	bool low; /* there is less room than the reader should leave */
	bool in_guest; /* user mode is not traced, as it may be a guest's */
	bool trigger_due;
	bool hold_due;
	bool filter_changed;
	bool vmx_stops_trace;
	bool has_memory; /* set once, from any CPU: see ptmod_ring_has_memory() */
	u16 blocked; /* enum ptmod_cause: why the hardware cannot be used, if it cannot */
	u16 max_ranges;
	u32 switch_ticks; /* the MTC period, if a timed switch waits for that; else 0 */
	u32 marks; /* counts the timed switches of a trace of the kernel */
	u32 pid;
	u32 tid;
	u64 turn; /* in CPU scope: see struct ptmod_record */
	char name[TASK_COMM_LEN]; /* likewise, in the black box */
	u64 ctl; /* with TraceEn clear */
	struct ptmod_trace *trace;
	struct ptmod_task *task; /* the running task, if it is followed */

	struct ptmod_ring_control *control; /* the reader can write all of it: never trust it */
	struct ptmod_record *records;
	u32 record_mask;
	u64 record_head;
	u64 span_record; /* the number of the latest BEGIN */
	u64 data_due; /* look at the tails again once a head gets this far */
	u64 record_due;
	struct ptmod_topa topa;

	u64 data_tail; /* as last accepted */
	u64 record_tail;
	u64 data_woken; /* the heads when the reader was last woken */
	u64 record_woken;
	u64 gaps;
	u64 holds;
	u64 lost_records;
	u64 unreported; /* of lost_records, those that no LOST record covers yet */
	u64 unreported_tsc;
	u16 lost_cause; /* of the latest of them */
	struct ptmod_filter filter;
	struct ptmod_vcpu vcpu;
	u64 arguments[3]; /* as in the latest PTMOD_RECORD_ARGUMENTS */
	u64 arguments_span; /* span_record of the span that holds it, plus one; or 0 */

	unsigned int cpu;
	struct kref kref;
	wait_queue_head_t *reader; /* of its one open file, if any; freed through RCU */
	struct list_head node; /* among the CPU's rings; this and the next under the owners' lock */
	bool attached; /* it may use the hardware */
	struct timer_list stall_timer;
	struct irq_work wake_work;
	call_single_data_t freeze_call;
	struct perf_event *breakpoints[PTMOD_MAX_TRIGGERS]; /* under the owners' lock */
	struct mutex memory_lock; /* orders attempts to get the memory */
	unsigned long retry_at; /* in jiffies, after one has failed; else 0 */
	struct ptmod_memlock memlock;
	struct ptmod_pages control_page;
	struct ptmod_pages record_pages;
};

u64 ptmod_ring_footprint(const struct ptmod_config *config);
struct ptmod_ring *ptmod_ring_create(struct ptmod_trace *trace, const struct ptmod_caps *caps,
				     struct ptmod_refusal *refusal);
int ptmod_ring_populate(struct ptmod_ring *ring, struct ptmod_refusal *refusal);
void ptmod_ring_put(struct ptmod_ring *ring);
void ptmod_ring_wake(struct ptmod_ring *ring);

/* Until then it has only its control page: no room for bytes or records. */
static inline bool ptmod_ring_has_memory(const struct ptmod_ring *ring)
{
	/* Pairs with the release in ptmod_ring_populate(). */
	return smp_load_acquire(&ring->has_memory);
}

/* A task that is traced in user mode alone can get the memory on its way there, at no loss. */
static inline bool ptmod_ring_can_wait(const struct ptmod_ring *ring)
{
	return ptmod_follows_tasks(ring->trace) && !(ring->trace->config.flags & PTMOD_F_KERNEL);
}

static inline bool ptmod_ring_overwrites(const struct ptmod_ring *ring)
{
	return ring->trace->config.mode == PTMOD_MODE_FLIGHT;
}

/* The rest is for span.c, with TraceEn clear. */
void ptmod_ring_refill(struct ptmod_ring *ring, bool wake);
bool ptmod_ring_has_records(const struct ptmod_ring *ring, unsigned int count);
void ptmod_ring_add_gap(struct ptmod_ring *ring, enum ptmod_cause cause);

static inline bool ptmod_ring_needs_refill(const struct ptmod_ring *ring)
{
	return ring->topa.head >= ring->data_due || ring->record_head >= ring->record_due;
}

/**
 * ptmod_ring_add() - append a record at the present position and time
 * @ring: with room for it, which the caller has made sure of
 * @type: of the record
 * @cause: of the record
 *
 * Return: the record, for the caller to fill in before ptmod_ring_publish().
 */
static inline struct ptmod_record *ptmod_ring_add(struct ptmod_ring *ring,
						  enum ptmod_record_type type,
						  enum ptmod_cause cause)
{
	struct ptmod_record *record = &ring->records[ring->record_head++ & ring->record_mask];

	record->type = type;
	record->cause = cause;
	record->offset = ring->topa.head;
	record->tsc = rdtsc();
	record->pid = ring->pid;
	record->tid = ring->tid;
	memset(record->payload, 0, sizeof(record->payload));
	return record;
}

/**
 * ptmod_ring_publish() - show the reader all bytes and records so far
 * @ring: this CPU's ring
 */
static inline void ptmod_ring_publish(struct ptmod_ring *ring)
{
	/* Trace output is weakly ordered: it takes a real fence to get it out before the heads. */
	wmb();
	WRITE_ONCE(ring->control->record_head, ring->record_head);
	/* The reader loads data_head first, and must then find the records of all those bytes. */
	smp_store_release(&ring->control->data_head, ring->topa.head);
}

#endif
