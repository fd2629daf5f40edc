/* SPDX-License-Identifier: GPL-2.0 */
/* The probes in KVM, and with them all that a trace knows of guests. */
#ifndef PTMOD_KVM_H
#define PTMOD_KVM_H

#include "kvm_hold.h"
#include "kvm_task.h"

int ptmod_kvm_init(void);
void ptmod_kvm_exit(void);
int ptmod_kvm_attach(struct ptmod_trace *trace);
void ptmod_kvm_detach(struct ptmod_trace *trace);

#endif
