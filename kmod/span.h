/* SPDX-License-Identifier: GPL-2.0 */
/* Turning tracing on and off. Call these on the ring's CPU, with interrupts off. */
#ifndef PTMOD_SPAN_H
#define PTMOD_SPAN_H

#include <linux/percpu.h>

#include "ring.h"

#define PTMOD_SPANS_PER_LAP 16

struct ptmod_task;

/*
 * The one ring that may have a span open here, and whose settings the MSRs hold, or NULL. It is
 * that of a trace of CPUs, or else of the followed task that runs or ran last.
 */
DECLARE_PER_CPU(struct ptmod_ring *, ptmod_cpu_ring);

struct ptmod_switch {
	struct task_struct *next;
	unsigned long state;
};

struct ptmod_switch ptmod_span_switch(struct task_struct *next, unsigned int state);
void ptmod_span_update(struct ptmod_ring *ring, enum ptmod_cause cause);
void ptmod_span_flush(struct ptmod_ring *ring, enum ptmod_cause cause);
void ptmod_span_split(struct ptmod_ring *ring, enum ptmod_cause cause);
void ptmod_span_enter_vm(struct ptmod_ring *ring, const struct ptmod_vcpu *vcpu);
void ptmod_span_note(struct ptmod_ring *ring, enum ptmod_record_type type, const void *payload,
		     size_t size);
void ptmod_span_mute(struct ptmod_ring *ring, bool in_guest);
void ptmod_span_interrupt(struct ptmod_ring *ring);
bool ptmod_span_hold(struct ptmod_ring *ring, struct ptmod_task *task);
void ptmod_span_block(struct ptmod_ring *ring, enum ptmod_cause cause);
void ptmod_span_unblock(struct ptmod_ring *ring);

/*
 * Pairs with the test of busy in ptmod_span_interrupt(). An NMI runs on this same CPU, so only the
 * compiler has to be kept from moving the ring's accesses out of the section.
 */
static __always_inline void span_enter(struct ptmod_ring *ring)
{
	WRITE_ONCE(ring->busy, true);
	barrier();
}

static __always_inline void span_leave(struct ptmod_ring *ring)
{
	barrier();
	WRITE_ONCE(ring->busy, false);
	/* Only after busy is clear: an NMI from then on does its own work. */
	if (unlikely(READ_ONCE(ring->deferred)))
		ptmod_span_interrupt(ring);
}

/* A flight recorder that has overwritten a span's BEGIN has lost all of the span. */
static inline bool ptmod_span_is_too_long(const struct ptmod_ring *ring)
{
	return ptmod_ring_overwrites(ring) && ring->open &&
	       ring->record_head - ring->span_record > ring->record_mask / PTMOD_SPANS_PER_LAP;
}

#endif
