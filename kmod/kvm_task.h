/* SPDX-License-Identifier: GPL-2.0 */
/* Which task a Linux guest runs. */
#ifndef PTMOD_KVM_TASK_H
#define PTMOD_KVM_TASK_H

#include "kvm_vm.h"

void ptmod_vm_read_task(struct ptmod_vm_note *vm, struct kvm_memslots *slots,
			struct ptmod_vcpu *entered);
int ptmod_kvm_set_tasks(struct ptmod_trace *trace, const struct ptmod_vm_tasks *request);

#endif
