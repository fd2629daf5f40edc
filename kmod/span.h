/* SPDX-License-Identifier: GPL-2.0 */
/* Turning tracing on and off. Call these on the ring's CPU, with interrupts off. */
#ifndef PTMOD_SPAN_H
#define PTMOD_SPAN_H

#include <linux/percpu.h>

#include "ring.h"

struct ptmod_task;

/*
 * The one ring that may have a span open here, and whose settings the MSRs hold, or NULL. It is
 * that of a trace of CPUs, or else of the followed task that runs or ran last.
 */
DECLARE_PER_CPU(struct ptmod_ring *, ptmod_cpu_ring);

void ptmod_span_switch(struct task_struct *next);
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

#endif
