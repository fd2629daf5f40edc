/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The guest's code behind an exit. The tracepoint has its address; only the flow says whose it is. */
#ifndef PTMOD_ANALYSIS_KVM_GUEST_H
#define PTMOD_ANALYSIS_KVM_GUEST_H

#include <ptmod/decode.h>
#include <ptmod/symbols.h>

#include "analysis/kvm/event.h"

#define GUEST_NAME_MAX 1024

struct guest;

int guest_open(struct guest **result, struct ptmod_trace *trace,
	       const struct ptmod_decode_opts *opts, struct ptmod_error *err);

/* Exits must come in order of time. *@function is NULL if it has no name. */
int guest_locate(struct guest *guest, int32_t tid, const struct kvm_event *exit,
		 const struct ptmod_function **function, struct ptmod_error *err);

const struct ptmod_totals *guest_totals(struct guest *guest);

/* @guest may be NULL. */
void guest_close(struct guest *guest);

#endif
