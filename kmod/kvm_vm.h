/* SPDX-License-Identifier: GPL-2.0 */
/* The VMs that a trace has seen. */
#ifndef PTMOD_KVM_VM_H
#define PTMOD_KVM_VM_H

#include "ring.h"
#include "trace.h"

struct kvm;
struct kvm_memslots;
struct kvm_vcpu;
struct ptmod_vm_map;
struct ptmod_vm_layout;

struct ptmod_vm_note {
	const struct kvm *kvm; /* never dereferenced: the VM may be gone */
	u64 cookie;
	u32 pid;
	struct ptmod_vm_map *map;
	/* The reader copies guest code after it ran too, so the VMM's memory is kept. */
	struct mm_struct *mm;
	const struct signal_struct *vmm; /* NULL once it has left mm */
	unsigned long keep_until; /* from then on */

	/* Its vCPUs wait while these two differ. They are also read without the lock. */
	u32 request;
	u32 released;
	u64 modes; /* a bit for each value of PTMOD_VM_* that has caused a request */
	u16 flags; /* of the vCPU that made the last one */
	u64 cr3;

	struct ptmod_vm_layout __rcu *layout; /* or NULL */
};

struct ptmod_vms {
	struct kref kref; /* the trace, the holder's file and each waiting vCPU */
	struct delayed_work linger_work;
	wait_queue_head_t waiters; /* the vCPUs, and the holder's poll() */
	raw_spinlock_t lock; /* for the rest */
	bool has_holder; /* also read without the lock */
	u32 count;
	struct ptmod_vm_note vms[PTMOD_MAX_VMS];
};

/* NULL for a number that no VM has. VMs are only ever added, so the note stays good. */
static inline struct ptmod_vm_note *ptmod_vm_note(struct ptmod_vms *vms, u32 number)
{
	/* Pairs with the release in vm_find_or_add(). */
	return vms && number && number <= smp_load_acquire(&vms->count) ? &vms->vms[number - 1] :
									  NULL;
}

struct ptmod_vms *ptmod_vms_create(void);
void ptmod_vms_put(struct ptmod_vms *vms);
u64 ptmod_vm_cookie(const struct kvm *kvm);
bool ptmod_vm_update(struct ptmod_trace *trace, const struct kvm *kvm, struct kvm_memslots *slots,
		     struct ptmod_vcpu *entered);

void ptmod_kvm_process_left(struct ptmod_trace *trace);
void ptmod_kvm_free(struct ptmod_trace *trace);
int ptmod_kvm_get_vm(struct ptmod_trace *trace, struct ptmod_vm *request);

#endif
