// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps a note of each VM: its number, its memory map and its VMM's memory. A note outlives its VM,
 * and holds nothing of KVM's that is ever dereferenced.
 *
 * vms->lock is innermost, is taken with interrupts off and is never held across an allocation.
 */
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "kvm_vm.h"

#if IS_ENABLED(CONFIG_KVM)
#include <linux/kvm_host.h>

#define LINGER_CHECK_PERIOD (HZ / 4)

static unsigned int vm_linger_ms = 5000;
module_param(vm_linger_ms, uint, 0644);
MODULE_PARM_DESC(vm_linger_ms, "how long a traced VMM's memory outlives it (default: 5000)");

struct ptmod_vm_map {
	u64 generation;
	u32 count;
	struct ptmod_vm_slot slots[];
};

/* Tells a VM from an earlier one at the same address. KVM has no serial number for that. */
u64 ptmod_vm_cookie(const struct kvm *kvm)
{
	if (!IS_ERR_OR_NULL(kvm->debugfs_dentry))
		return d_inode(kvm->debugfs_dentry)->i_ino;
	return kvm->arch.kvmclock_offset;
}

/* A copy, because the reader may ask for it after the VM is gone. Under kvm->srcu. */
static struct ptmod_vm_map *vm_map_copy(struct kvm_memslots *slots)
{
	struct kvm_memory_slot *slot;
	struct ptmod_vm_map *map;
	u32 room = 0;
	int bucket;

	kvm_for_each_memslot(slot, bucket, slots)
		room++;
	room = min_t(u32, room, PTMOD_MAX_VM_SLOTS);
	map = kzalloc(struct_size(map, slots, room), GFP_ATOMIC | __GFP_ACCOUNT | __GFP_NOWARN);
	if (!map)
		return NULL;
	map->generation = slots->generation;
	kvm_for_each_memslot(slot, bucket, slots) {
		if (slot->id >= KVM_USER_MEM_SLOTS || map->count == room)
			continue;
		map->slots[map->count++] = (struct ptmod_vm_slot){
			.guest_address = slot->base_gfn << PAGE_SHIFT,
			.length = slot->npages << PAGE_SHIFT,
			.host_address = slot->userspace_addr,
		};
	}
	return map;
}

/* Under the lock. Return: NULL if the table is full. */
static struct ptmod_vm_note *vm_find_or_add(struct ptmod_trace *trace, const struct kvm *kvm,
					    u64 cookie)
{
	struct ptmod_vms *vms = trace->vms;
	struct ptmod_vm_note *vm;
	u32 tid;

	for (u32 i = vms->count; i--;) {
		if (vms->vms[i].kvm == kvm && vms->vms[i].cookie == cookie)
			return &vms->vms[i];
	}
	if (vms->count == PTMOD_MAX_VMS)
		return NULL;
	vm = &vms->vms[vms->count];
	vm->vmm = current->signal;
	vm->mm = current->mm;
	mmget(vm->mm);
	vm->kvm = kvm;
	vm->cookie = cookie;
	ptmod_trace_task_ids(trace, current, &vm->pid, &tid);
	/* Pairs with the acquire in ptmod_vm_note(). */
	smp_store_release(&vms->count, vms->count + 1);
	return vm;
}

/* Find the VM's id, and bring its memory map up to date. Return: whether that has changed. */
bool ptmod_vm_update(struct ptmod_trace *trace, const struct kvm *kvm, struct kvm_memslots *slots,
		     struct ptmod_vcpu *entered)
{
	struct ptmod_vms *vms = trace->vms;
	struct ptmod_vm_map *map = NULL;
	struct ptmod_vm_note *vm;
	bool stale;

	raw_spin_lock(&vms->lock);
	vm = vm_find_or_add(trace, kvm, entered->vm_cookie);
	stale = vm && (!vm->map || vm->map->generation < slots->generation);
	raw_spin_unlock(&vms->lock);

	/* The copy is made outside the lock, and another vCPU may have brought a newer one by then. */
	if (stale)
		map = vm_map_copy(slots);
	if (map) {
		raw_spin_lock(&vms->lock);
		if (!vm->map || vm->map->generation < map->generation)
			swap(vm->map, map);
		raw_spin_unlock(&vms->lock);
		kfree(map);
	}
	entered->record.vm = vm ? vm - vms->vms + 1 : 0;
	return stale;
}

static void vms_release_lingering(struct work_struct *work)
{
	struct ptmod_vms *vms = container_of(work, struct ptmod_vms, linger_work.work);

	for (struct ptmod_vm_note *vm = vms->vms; vm < vms->vms + READ_ONCE(vms->count); vm++) {
		struct mm_struct *mm = NULL;
		bool lingers;

		raw_spin_lock_irq(&vms->lock);
		lingers = vm->mm && !vm->vmm;
		if (lingers && time_after_eq(jiffies, vm->keep_until))
			swap(mm, vm->mm);
		raw_spin_unlock_irq(&vms->lock);
		if (mm)
			mmput(mm);
		else if (lingers)
			queue_delayed_work(ptmod_workqueue, &vms->linger_work, LINGER_CHECK_PERIOD);
	}
}

/* The calling process has left its memory, by exit or by exec. */
void ptmod_kvm_process_left(struct ptmod_trace *trace)
{
	/* Pairs with the release in ptmod_kvm_attach(). */
	struct ptmod_vms *vms = smp_load_acquire(&trace->vms);
	unsigned long flags;
	bool found = false;

	if (!vms || !READ_ONCE(vms->count))
		return;
	raw_spin_lock_irqsave(&vms->lock, flags);
	for (struct ptmod_vm_note *vm = vms->vms; vm < vms->vms + vms->count; vm++) {
		if (vm->vmm == current->signal) {
			vm->vmm = NULL;
			vm->keep_until = jiffies + msecs_to_jiffies(READ_ONCE(vm_linger_ms));
			found = true;
		}
	}
	raw_spin_unlock_irqrestore(&vms->lock, flags);
	if (found)
		mod_delayed_work(ptmod_workqueue, &vms->linger_work, 0);
}

struct ptmod_vms *ptmod_vms_create(void)
{
	struct ptmod_vms *vms = kvzalloc(sizeof(*vms), GFP_KERNEL_ACCOUNT);

	if (!vms)
		return NULL;
	kref_init(&vms->kref);
	raw_spin_lock_init(&vms->lock);
	init_waitqueue_head(&vms->waiters);
	INIT_DELAYED_WORK(&vms->linger_work, vms_release_lingering);
	return vms;
}

static void vms_free(struct kref *kref)
{
	kvfree(container_of(kref, struct ptmod_vms, kref));
}

void ptmod_vms_put(struct ptmod_vms *vms)
{
	kref_put(&vms->kref, vms_free);
}

void ptmod_kvm_free(struct ptmod_trace *trace)
{
	struct ptmod_vms *vms = trace->vms;

	if (!vms)
		return;
	cancel_delayed_work_sync(&vms->linger_work);
	WRITE_ONCE(vms->has_holder, false);
	wake_up_all(&vms->waiters);
	for (struct ptmod_vm_note *vm = vms->vms; vm < vms->vms + vms->count; vm++) {
		if (vm->mm)
			mmput(vm->mm);
		kfree(vm->map);
		kvfree(rcu_access_pointer(vm->layout));
	}
	ptmod_vms_put(vms);
}

static int vm_read(struct ptmod_vms *vms, struct ptmod_vm *request, struct ptmod_vm_slot *slots)
{
	int err = -ENOENT;

	raw_spin_lock_irq(&vms->lock);
	if (request->vm && request->vm <= vms->count) {
		const struct ptmod_vm_note *vm = &vms->vms[request->vm - 1];

		request->pid = vm->pid;
		request->state = (vm->request != vm->released ? PTMOD_VM_STATE_WAITS : 0) |
				 (vm->vmm ? 0 : PTMOD_VM_STATE_LEFT);
		request->request = vm->request;
		request->flags = vm->flags;
		request->cr3 = vm->cr3;
		request->nr_slots = vm->map ? vm->map->count : 0;
		request->generation = vm->map ? vm->map->generation : 0;
		if (vm->map)
			memcpy(slots, vm->map->slots, vm->map->count * sizeof(*slots));
		err = 0;
	}
	raw_spin_unlock_irq(&vms->lock);
	return err;
}

int ptmod_kvm_get_vm(struct ptmod_trace *trace, struct ptmod_vm *request)
{
	u32 room = request->nr_slots;
	struct ptmod_vm_slot *slots;
	int err;

	if (request->reserved)
		return -EINVAL;
	if (!trace->vms)
		return -ENOENT;
	slots = kmalloc_array(PTMOD_MAX_VM_SLOTS, sizeof(*slots), GFP_KERNEL);
	if (!slots)
		return -ENOMEM;
	err = vm_read(trace->vms, request, slots);
	if (!err && copy_to_user(u64_to_user_ptr(request->slots), slots,
				 min(room, request->nr_slots) * sizeof(*slots)))
		err = -EFAULT;
	kfree(slots);
	return err;
}

#else

void ptmod_kvm_process_left(struct ptmod_trace *trace)
{
}

void ptmod_kvm_free(struct ptmod_trace *trace)
{
}

int ptmod_kvm_get_vm(struct ptmod_trace *trace, struct ptmod_vm *request)
{
	return -ENOENT;
}

#endif
