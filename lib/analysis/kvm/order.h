/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Puts events from the rings of several CPUs in order of time, holding back as few as it can. */
#ifndef PTMOD_ANALYSIS_KVM_ORDER_H
#define PTMOD_ANALYSIS_KVM_ORDER_H

#include "analysis/kvm/event.h"

/* With this many waiting, the older half goes on although its round has not ended. */
#define ORDER_MAX_WAITING (4 << 20)

/* Zero it, and set @take. That returns 0 or a negative errno, and so do the calls. */
struct order {
	int (*take)(void *arg, const struct kvm_event *event, struct ptmod_error *err);
	void *arg;

	VEC(struct kvm_event) waiting, spare;
	bool unsorted, ever_unsorted;
	uint64_t newest, newest_before; /* in all rounds, and in those that have ended */
};

int order_add(struct order *order, const struct kvm_event *event, struct ptmod_error *err);
int order_end_round(struct order *order, struct ptmod_error *err);
int order_flush(struct order *order, struct ptmod_error *err);
void order_free(struct order *order);

#endif
