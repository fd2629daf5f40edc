// SPDX-License-Identifier: GPL-2.0
/*
 * Tells which vCPU each VM entry goes into, and keeps the memory map of each VM.
 *
 * It reads only the vendor-neutral part of KVM's structures and calls nothing in kvm.ko, which may
 * therefore come and go at any time.
 *
 * The probe runs just before VM entry, with interrupts off. vms->lock is innermost, and is never
 * held across an allocation. VMs are only ever added, so an id stays good, and vms->count can be
 * read without the lock.
 */
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/tracepoint.h>
#include <linux/uaccess.h>

#include "cpu.h"
#include "kvm.h"
#include "ring.h"
#include "span.h"
#include "trace.h"

#if IS_ENABLED(CONFIG_KVM)
#include <linux/kvm_host.h>

#define VMX_TSC_SHIFT 48
#define SVM_TSC_SHIFT 32
#define LINGER_CHECK_PERIOD (HZ / 4)

static unsigned int vm_linger_ms = 5000;
module_param(vm_linger_ms, uint, 0644);
MODULE_PARM_DESC(vm_linger_ms, "how long a traced VMM's memory outlives it (default: 5000)");

struct vm_map {
	u64 generation;
	u32 count;
	struct ptmod_vm_slot slots[];
};

struct vm {
	const struct kvm *kvm; /* never dereferenced: the VM may be gone */
	u64 cookie;
	u32 pid;
	struct vm_map *map;
	/* The reader copies guest code some time after it ran, so the VMM's memory is kept. */
	struct mm_struct *mm;
	const struct signal_struct *vmm; /* NULL once it has left mm */
	unsigned long keep_until; /* from then on */
};

struct ptmod_vms {
	struct delayed_work linger_work;
	raw_spinlock_t lock; /* for the rest */
	u32 count;
	struct vm vms[PTMOD_MAX_VMS];
};

static DEFINE_MUTEX(probe_lock); /* for the next three */
static struct tracepoint *entry_tracepoint;
static unsigned int probe_users;
static bool probe_attached;

/* Tells a VM from an earlier one at the same address. KVM has no serial number for that. */
static u64 vm_cookie(const struct kvm *kvm)
{
	if (!IS_ERR_OR_NULL(kvm->debugfs_dentry))
		return d_inode(kvm->debugfs_dentry)->i_ino;
	return kvm->arch.kvmclock_offset;
}

/* A copy, because the reader may ask for it after the VM is gone. Under kvm->srcu. */
static struct vm_map *vm_map_copy(struct kvm_memslots *slots)
{
	struct kvm_memory_slot *slot;
	struct vm_map *map;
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
static struct vm *vm_find_or_add(struct ptmod_trace *trace, const struct kvm *kvm, u64 cookie)
{
	struct ptmod_vms *vms = trace->vms;
	struct vm *vm;
	u32 tid;

	for (u32 i = vms->count; i--;) {
		if (vms->vms[i].kvm == kvm && vms->vms[i].cookie == cookie)
			return &vms->vms[i];
	}
	if (vms->count == PTMOD_MAX_VMS)
		return NULL;
	vm = &vms->vms[vms->count];
	WRITE_ONCE(vms->count, vms->count + 1);
	vm->vmm = current->signal;
	vm->mm = current->mm;
	mmget(vm->mm);
	vm->kvm = kvm;
	vm->cookie = cookie;
	ptmod_trace_task_ids(trace, current, &vm->pid, &tid);
	return vm;
}

/* Find the VM's id, and bring its memory map up to date. Return: whether that has changed. */
static bool vm_note(struct ptmod_trace *trace, const struct kvm *kvm, struct kvm_memslots *slots,
		    struct ptmod_vcpu *entered)
{
	struct ptmod_vms *vms = trace->vms;
	struct vm_map *map = NULL;
	struct vm *vm;
	bool stale;

	raw_spin_lock(&vms->lock);
	vm = vm_find_or_add(trace, kvm, entered->vm_cookie);
	stale = vm && (!vm->map || vm->map->generation != slots->generation);
	raw_spin_unlock(&vms->lock);

	/* The copy is made outside the lock and swapped in. */
	if (stale)
		map = vm_map_copy(slots);
	if (map) {
		raw_spin_lock(&vms->lock);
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

	for (struct vm *vm = vms->vms; vm < vms->vms + READ_ONCE(vms->count); vm++) {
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
	for (struct vm *vm = vms->vms; vm < vms->vms + vms->count; vm++) {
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

/* KVM intercepts changes to these bits, so its copies of the registers have them right. */
static u16 vcpu_flags(const struct kvm_vcpu *vcpu)
{
	return (vcpu->stat.guest_mode ? PTMOD_VM_NESTED : 0) |
	       (vcpu->arch.cr0 & X86_CR0_PG ? PTMOD_VM_PAGING : 0) |
	       (vcpu->arch.cr4 & X86_CR4_PSE ? PTMOD_VM_PSE : 0) |
	       (vcpu->arch.cr4 & X86_CR4_PAE ? PTMOD_VM_PAE : 0) |
	       (vcpu->arch.cr4 & X86_CR4_LA57 ? PTMOD_VM_LA57 : 0) |
	       (vcpu->arch.efer & EFER_LMA ? PTMOD_VM_LONG : 0);
}

static void vcpu_describe(struct kvm_vcpu *vcpu, struct kvm_memslots *slots,
			  struct ptmod_vcpu *entered)
{
	u64 ratio = vcpu->arch.tsc_scaling_ratio;

	entered->identity = vcpu;
	entered->vm_cookie = vm_cookie(vcpu->kvm);
	entered->record.vcpu = vcpu->vcpu_id;
	entered->record.generation = slots->generation;
	entered->record.flags = vcpu_flags(vcpu);
	entered->record.tsc_offset = vcpu->arch.tsc_offset;
	entered->record.tsc_ratio = max(ratio, 1ULL);
	if (ratio > 1)
		entered->record.tsc_shift =
			boot_cpu_has(X86_FEATURE_SVM) ? SVM_TSC_SHIFT : VMX_TSC_SHIFT;
}

static void vcpu_enter(struct ptmod_ring *ring, struct kvm_vcpu *vcpu)
{
	struct ptmod_vcpu entered = { .record.vm = ring->vcpu.record.vm };
	struct kvm *kvm = vcpu->kvm;
	/* KVM frees a replaced set of memory slots after a grace period of this SRCU. */
	int srcu = srcu_read_lock(&kvm->srcu);
	struct kvm_memslots *slots = kvm_memslots(kvm);

	vcpu_describe(vcpu, slots, &entered);
	if (memcmp(&entered, &ring->vcpu, sizeof(entered))) {
		bool map_changed = vm_note(ring->trace, kvm, slots, &entered);

		ptmod_span_enter_vm(ring, &entered);
		/* The reader has to open the VMM's memory while there is a VMM. */
		if (map_changed)
			ptmod_span_flush(ring, PTMOD_CAUSE_VM);
	}
	srcu_read_unlock(&kvm->srcu, srcu);
}

static void probe_entry(void *unused, struct kvm_vcpu *vcpu, bool force_immediate_exit)
{
	struct ptmod_ring *ring;
	unsigned long flags;

	local_irq_save(flags);
	ring = __this_cpu_read(ptmod_cpu_ring);
	if (ring && ring->selected && ring->trace->vms && READ_ONCE(ring->trace->started))
		vcpu_enter(ring, vcpu);
	local_irq_restore(flags);
}

/* Under probe_lock. */
static int probe_update(bool wanted)
{
	int err = 0;

	if (wanted && !probe_attached)
		err = tracepoint_probe_register(entry_tracepoint, probe_entry, NULL);
	else if (!wanted && probe_attached)
		tracepoint_probe_unregister(entry_tracepoint, probe_entry, NULL);
	probe_attached = wanted && !err;
	return err;
}

static void probe_consider(struct tracepoint *tracepoint, void *present)
{
	if (strcmp(tracepoint->name, "kvm_entry"))
		return;
	mutex_lock(&probe_lock);
	entry_tracepoint = tracepoint;
	if (probe_update(present && probe_users))
		pr_err("cannot attach to KVM: guests will be traced without their identity\n");
	if (!present)
		entry_tracepoint = NULL;
	mutex_unlock(&probe_lock);
}

/* Registering replays the arrival of the modules that are loaded. */
static int probe_module_event(struct notifier_block *block, unsigned long state, void *data)
{
	struct module *module = ((struct tp_module *)data)->mod;

	for (unsigned int i = 0; i < module->num_tracepoints; i++)
		probe_consider(tracepoint_ptr_deref(&module->tracepoints_ptrs[i]),
			       state == MODULE_STATE_COMING ? module : NULL);
	return NOTIFY_OK;
}

static struct notifier_block module_notifier = { .notifier_call = probe_module_event };

int __init ptmod_kvm_init(void)
{
	for_each_kernel_tracepoint(probe_consider, THIS_MODULE);
	return register_tracepoint_module_notifier(&module_notifier);
}

void ptmod_kvm_exit(void)
{
	unregister_tracepoint_module_notifier(&module_notifier);
}

int ptmod_kvm_attach(struct ptmod_trace *trace)
{
	struct ptmod_vms *vms;
	int err;

	if (!(trace->config.flags & PTMOD_F_GUESTS))
		return 0;
	vms = kvzalloc(sizeof(*vms), GFP_KERNEL_ACCOUNT);
	if (!vms)
		return -ENOMEM;
	raw_spin_lock_init(&vms->lock);
	INIT_DELAYED_WORK(&vms->linger_work, vms_release_lingering);
	/* Pairs with the acquire in ptmod_kvm_process_left(), whose probes are attached already. */
	smp_store_release(&trace->vms, vms);
	mutex_lock(&probe_lock);
	probe_users++;
	err = probe_update(entry_tracepoint);
	mutex_unlock(&probe_lock);
	return err;
}

void ptmod_kvm_detach(struct ptmod_trace *trace)
{
	if (!trace->vms)
		return;
	mutex_lock(&probe_lock);
	probe_update(--probe_users && entry_tracepoint);
	mutex_unlock(&probe_lock);
}

void ptmod_kvm_free(struct ptmod_trace *trace)
{
	struct ptmod_vms *vms = trace->vms;

	if (!vms)
		return;
	cancel_delayed_work_sync(&vms->linger_work);
	for (struct vm *vm = vms->vms; vm < vms->vms + vms->count; vm++) {
		if (vm->mm)
			mmput(vm->mm);
		kfree(vm->map);
	}
	kvfree(vms);
}

static int vm_read(struct ptmod_vms *vms, struct ptmod_vm *request, struct ptmod_vm_slot *slots)
{
	int err = -ENOENT;

	raw_spin_lock_irq(&vms->lock);
	if (request->vm && request->vm <= vms->count) {
		const struct vm *vm = &vms->vms[request->vm - 1];

		request->pid = vm->pid;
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

#else /* A kernel without KVM has no guests to tell of. */

int __init ptmod_kvm_init(void)
{
	return 0;
}

void ptmod_kvm_exit(void)
{
}

int ptmod_kvm_attach(struct ptmod_trace *trace)
{
	return 0;
}

void ptmod_kvm_detach(struct ptmod_trace *trace)
{
}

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
