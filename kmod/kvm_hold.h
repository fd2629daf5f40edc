/* SPDX-License-Identifier: GPL-2.0 */
/* Making a VM wait for the reader. */
#ifndef PTMOD_KVM_HOLD_H
#define PTMOD_KVM_HOLD_H

#include "kvm_vm.h"

void ptmod_vm_request_hold(struct ptmod_vms *vms, const struct kvm_vcpu *vcpu,
			   const struct ptmod_vcpu *entered);
void ptmod_vm_hold_if_due(struct ptmod_vms *vms, u32 number);
int ptmod_kvm_hold_vms(struct ptmod_trace *trace);
int ptmod_kvm_release_vm(struct ptmod_trace *trace, const struct ptmod_vm_release *request);

#endif
