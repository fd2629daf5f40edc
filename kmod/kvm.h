/* SPDX-License-Identifier: GPL-2.0 */
/* The VMs and vCPUs that a trace has seen. */
#ifndef PTMOD_KVM_H
#define PTMOD_KVM_H

#include "trace.h"

void ptmod_kvm_process_left(struct ptmod_trace *trace);
int ptmod_kvm_init(void);
void ptmod_kvm_exit(void);
int ptmod_kvm_attach(struct ptmod_trace *trace);
void ptmod_kvm_detach(struct ptmod_trace *trace);
void ptmod_kvm_free(struct ptmod_trace *trace);
int ptmod_kvm_get_vm(struct ptmod_trace *trace, struct ptmod_vm *request);
int ptmod_kvm_hold_vms(struct ptmod_trace *trace);
int ptmod_kvm_release_vm(struct ptmod_trace *trace, const struct ptmod_vm_release *request);
int ptmod_kvm_set_tasks(struct ptmod_trace *trace, const struct ptmod_vm_tasks *request);

#endif
