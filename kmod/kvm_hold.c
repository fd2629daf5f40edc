// SPDX-License-Identifier: GPL-2.0
/*
 * Makes a VM's vCPUs wait while the reader copies its code: at its first traced entry, and at the
 * first in each paging mode. Without a copy from before it ran, code cannot be known.
 *
 * The probe cannot sleep, and comes too late to call the entry off. So it queues task work, and
 * sends this CPU an interrupt that ends the entry before the guest has run an instruction. KVM runs
 * the task work before it enters again, and the VMM sees nothing.
 */
#include <linux/anon_inodes.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/slab.h>

#include "compat.h"
#include "kvm_hold.h"

#if IS_ENABLED(CONFIG_KVM)
#include <linux/kvm_host.h>

static unsigned int vm_hold_ms = 10000;
module_param(vm_hold_ms, uint, 0644);
MODULE_PARM_DESC(vm_hold_ms,
		 "how long a VM waits at most for its code to be copied (default: 10000)");

struct hold {
	struct callback_head work;
	struct irq_work kick;
	struct ptmod_vms *vms;
	struct ptmod_vm_note *vm;
};

static void hold_interrupt(struct irq_work *work)
{
}

static bool hold_is_due(const struct ptmod_vms *vms, const struct ptmod_vm_note *vm)
{
	return READ_ONCE(vm->request) != READ_ONCE(vm->released) && READ_ONCE(vms->has_holder);
}

static void hold_release(struct ptmod_vms *vms, struct ptmod_vm_note *vm, u32 request)
{
	raw_spin_lock_irq(&vms->lock);
	if (request == vm->request)
		WRITE_ONCE(vm->released, request);
	raw_spin_unlock_irq(&vms->lock);
	wake_up_all(&vms->waiters);
}

/* A signal is how a VMM calls a vCPU back, so it ends the wait. The next entry waits again. */
static void hold_wait(struct callback_head *work)
{
	struct hold *hold = container_of(work, struct hold, work);
	long timeout = msecs_to_jiffies(READ_ONCE(vm_hold_ms));
	struct ptmod_vms *vms = hold->vms;
	struct ptmod_vm_note *vm = hold->vm;

	wake_up_all(&vms->waiters);
	if (!(current->flags & PF_EXITING) &&
	    !wait_event_interruptible_timeout(vms->waiters, !hold_is_due(vms, vm), timeout))
		hold_release(vms, vm, READ_ONCE(vm->request));
	irq_work_sync(&hold->kick);
	kfree(hold);
	ptmod_vms_put(vms);
	module_put(THIS_MODULE);
}

void ptmod_vm_request_hold(struct ptmod_vms *vms, const struct kvm_vcpu *vcpu,
			   const struct ptmod_vcpu *entered)
{
	struct ptmod_vm_note *vm = ptmod_vm_note(vms, entered->record.vm);
	u16 flags = entered->record.flags;

	/* A guest sets the other bits one by one before it turns paging on. */
	if (!(flags & PTMOD_VM_PAGING))
		flags = 0;
	if (!vm || !READ_ONCE(vms->has_holder) || flags & PTMOD_VM_NESTED ||
	    READ_ONCE(vm->modes) & BIT_ULL(flags))
		return;
	raw_spin_lock(&vms->lock);
	WRITE_ONCE(vm->modes, vm->modes | BIT_ULL(flags));
	WRITE_ONCE(vm->request, vm->request + 1);
	vm->flags = flags;
	vm->cr3 = vcpu->arch.cr3;
	raw_spin_unlock(&vms->lock);
}

/* Without memory the vCPU runs on, and its code is a gap until the reader has copied it. */
void ptmod_vm_hold_if_due(struct ptmod_vms *vms, u32 number)
{
	struct ptmod_vm_note *vm = ptmod_vm_note(vms, number);
	struct hold *hold;

	if (likely(!vm || !hold_is_due(vms, vm)))
		return;
	hold = kmalloc(sizeof(*hold), GFP_ATOMIC | __GFP_NOWARN);
	if (!hold)
		return;
	*hold = (struct hold){ .work.func = hold_wait, .vms = vms, .vm = vm };
	hold->kick = IRQ_WORK_INIT_HARD(hold_interrupt);
	kref_get(&vms->kref);
	__module_get(THIS_MODULE);
	ptmod_task_work_add(current, &hold->work);
	irq_work_queue(&hold->kick);
}

static __poll_t holder_poll(struct file *file, poll_table *wait)
{
	struct ptmod_vms *vms = file->private_data;
	const struct ptmod_vm_note *vm;

	poll_wait(file, &vms->waiters, wait);
	for (u32 number = 1; (vm = ptmod_vm_note(vms, number)); number++) {
		if (hold_is_due(vms, vm))
			return EPOLLIN | EPOLLRDNORM;
	}
	return 0;
}

static int holder_release(struct inode *inode, struct file *file)
{
	struct ptmod_vms *vms = file->private_data;

	WRITE_ONCE(vms->has_holder, false);
	wake_up_all(&vms->waiters);
	ptmod_vms_put(vms);
	return 0;
}

static const struct file_operations holder_fops = {
	.owner = THIS_MODULE,
	.poll = holder_poll,
	.release = holder_release,
};

/* Under the control file's lock. */
int ptmod_kvm_hold_vms(struct ptmod_trace *trace)
{
	struct ptmod_vms *vms = trace->vms;
	int fd;

	if (!vms)
		return -ENOENT;
	if (!capable(CAP_SYS_PTRACE))
		return -EPERM;
	if (READ_ONCE(vms->has_holder))
		return -EBUSY;
	kref_get(&vms->kref);
	WRITE_ONCE(vms->has_holder, true);
	fd = anon_inode_getfd("[ptmod-vms]", &holder_fops, vms, O_RDONLY | O_CLOEXEC);
	if (fd < 0) {
		WRITE_ONCE(vms->has_holder, false);
		wake_up_all(&vms->waiters);
		ptmod_vms_put(vms);
	}
	return fd;
}

int ptmod_kvm_release_vm(struct ptmod_trace *trace, const struct ptmod_vm_release *request)
{
	struct ptmod_vm_note *vm = ptmod_vm_note(trace->vms, request->vm);

	if (request->reserved)
		return -EINVAL;
	if (!vm)
		return -ENOENT;
	hold_release(trace->vms, vm, request->request);
	return 0;
}

#else

int ptmod_kvm_hold_vms(struct ptmod_trace *trace)
{
	return -ENOENT;
}

int ptmod_kvm_release_vm(struct ptmod_trace *trace, const struct ptmod_vm_release *request)
{
	return -ENOENT;
}

#endif
