/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* KVM's tracepoints, through perf events that share one ring on each CPU. */
#ifndef PTMOD_CAPTURE_KVM_EVENTS_H
#define PTMOD_CAPTURE_KVM_EVENTS_H

#include "recording/kvm.h"

struct kvm_events_opts {
	int32_t child; /* it and its children, from its exec on; 0 is the whole machine */
	const int32_t *pids; /* keep only these processes' records; must outlive the events */
	size_t nr_pids;
	uint64_t ring_size; /* 0 is the default */
	bool raw_clock; /* CLOCK_MONOTONIC_RAW, not perf's own */
	struct kvm_sink sink;
};

struct kvm_events_totals {
	uint64_t records, lost;
};

struct kvm_events;

/* Gives the sink the formats, and starts. -ENODEV means that kvm.ko is not loaded. */
int kvm_events_open(struct kvm_events **result, const struct kvm_events_opts *opts,
		    struct ptmod_error *err);

/* Readable when a ring is filling up. NULL gives -1. */
int kvm_events_fd(const struct kvm_events *events);

/* Gives the sink one round. */
int kvm_events_drain(struct kvm_events *events, struct ptmod_error *err);

/* Stops, and gives the sink the last round. */
int kvm_events_finish(struct kvm_events *events, struct ptmod_error *err);

struct kvm_events_totals kvm_events_totals(const struct kvm_events *events);

/* @events may be NULL. */
void kvm_events_close(struct kvm_events *events);

#endif
