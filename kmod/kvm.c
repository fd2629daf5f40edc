// SPDX-License-Identifier: GPL-2.0
/*
 * Tells which vCPU each VM entry goes into, and keeps guests out of traces of user mode alone.
 *
 * It reads only the vendor-neutral part of KVM's structures and calls nothing in kvm.ko, which may
 * therefore come and go at any time. The entry's probe runs just before VM entry, with interrupts
 * off.
 */
#include <linux/module.h>
#include <linux/tracepoint.h>

#include "compat.h"
#include "kvm.h"
#include "span.h"

#if IS_ENABLED(CONFIG_KVM)
#include <linux/kvm_host.h>

#define VMX_TSC_SHIFT 48
#define SVM_TSC_SHIFT 32

/* Ahead of perf, so that an entry's span has begun by the time of its sample. */
#define PROBE_PRIORITY (TRACEPOINT_DEFAULT_PRIO + 1)

/* KVM intercepts changes to these bits, so its copies of the registers have them right. */
static u16 vcpu_flags(const struct kvm_vcpu *vcpu)
{
	return (ptmod_vcpu_is_nested(vcpu) ? PTMOD_VM_NESTED : 0) |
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
	entered->vm_cookie = ptmod_vm_cookie(vcpu->kvm);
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
	struct ptmod_vms *vms = ring->trace->vms;
	struct kvm *kvm = vcpu->kvm;
	/* KVM frees a replaced set of memory slots after a grace period of this SRCU. */
	int srcu = srcu_read_lock(&kvm->srcu);
	struct kvm_memslots *slots = kvm_memslots(kvm);
	bool map_changed = false;

	vcpu_describe(vcpu, slots, &entered);
	if (memcmp(&entered, &ring->vcpu, offsetof(struct ptmod_vcpu, task))) {
		map_changed = ptmod_vm_update(ring->trace, kvm, slots, &entered);
		ptmod_vm_request_hold(vms, vcpu, &entered);
	}
	ptmod_vm_read_task(ptmod_vm_note(vms, entered.record.vm), slots, &entered);
	srcu_read_unlock(&kvm->srcu, srcu);
	if (memcmp(&entered, &ring->vcpu, sizeof(entered)))
		ptmod_span_enter_vm(ring, &entered);
	if (map_changed)
		ptmod_span_flush(ring, PTMOD_CAUSE_VM);
	ptmod_vm_hold_if_due(vms, entered.record.vm);
}

/* Without kernel mode there is no PIP, so a guest's ring 3 would pass for the VMM's. */
static bool must_leave_out_guests(const struct ptmod_trace *trace)
{
	return !(trace->config.flags & PTMOD_F_KERNEL);
}

static void probe_entry(void *unused, struct kvm_vcpu *vcpu, bool force_immediate_exit)
{
	struct ptmod_ring *ring;
	unsigned long flags;

	local_irq_save(flags);
	ring = __this_cpu_read(ptmod_cpu_ring);
	if (ring && ring->selected && READ_ONCE(ring->trace->started)) {
		if (ring->trace->vms)
			vcpu_enter(ring, vcpu);
		else if (must_leave_out_guests(ring->trace) && !ring->in_guest)
			ptmod_span_mute(ring, true);
	}
	local_irq_restore(flags);
}

/* Unlike kvm_exit, this follows every entry that user code of the VMM follows. */
static void probe_userspace_exit(void *unused, u32 reason, int result)
{
	struct ptmod_ring *ring;
	unsigned long flags;

	local_irq_save(flags);
	ring = __this_cpu_read(ptmod_cpu_ring);
	if (ring && ring->in_guest)
		ptmod_span_mute(ring, false);
	local_irq_restore(flags);
}

static DEFINE_MUTEX(probe_lock); /* for the next two */
static unsigned int probe_users;
static struct probe {
	const char *name;
	void *function;
	struct tracepoint *tracepoint; /* NULL while KVM is not loaded */
	bool attached;
} probes[] = {
	/* In this order, so that no ring is muted with nothing to end that. */
	{ "kvm_userspace_exit", probe_userspace_exit },
	{ "kvm_entry", probe_entry },
};

/* Under probe_lock. */
static int probe_update(struct probe *probe, bool wanted)
{
	int err = 0;

	wanted &= !!probe->tracepoint;
	if (wanted && !probe->attached)
		err = tracepoint_probe_register_prio(probe->tracepoint, probe->function, NULL,
						     PROBE_PRIORITY);
	else if (!wanted && probe->attached)
		tracepoint_probe_unregister(probe->tracepoint, probe->function, NULL);
	probe->attached = wanted && !err;
	return err;
}

static int probes_count_user(int change)
{
	int err = 0;

	mutex_lock(&probe_lock);
	probe_users += change;
	for (struct probe *probe = probes; probe < probes + ARRAY_SIZE(probes); probe++)
		err = probe_update(probe, probe_users && !err) ?: err;
	mutex_unlock(&probe_lock);
	return err;
}

static void probe_consider(struct tracepoint *tracepoint, void *present)
{
	for (struct probe *probe = probes; probe < probes + ARRAY_SIZE(probes); probe++) {
		if (strcmp(tracepoint->name, probe->name))
			continue;
		mutex_lock(&probe_lock);
		probe->tracepoint = tracepoint;
		if (probe_update(probe, present && probe_users))
			pr_err("cannot attach to KVM: guests will be traced without their identity\n");
		if (!present)
			probe->tracepoint = NULL;
		mutex_unlock(&probe_lock);
	}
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

/* Call ptmod_kvm_detach() even if this fails. */
int ptmod_kvm_attach(struct ptmod_trace *trace)
{
	if (trace->config.flags & PTMOD_F_GUESTS) {
		struct ptmod_vms *vms = ptmod_vms_create();

		if (!vms)
			return -ENOMEM;
		/* Pairs with the acquire in ptmod_kvm_process_left(), whose probes are attached. */
		smp_store_release(&trace->vms, vms);
	}
	trace->probes_kvm = trace->vms || must_leave_out_guests(trace);
	return trace->probes_kvm ? probes_count_user(1) : 0;
}

void ptmod_kvm_detach(struct ptmod_trace *trace)
{
	if (trace->probes_kvm)
		probes_count_user(-1);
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

#endif
