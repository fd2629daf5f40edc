// SPDX-License-Identifier: GPL-2.0
/*
 * Reads which task a Linux guest is running, at each VM entry. The reader says where to look.
 *
 * The guest's pointers are not trusted. Each read is of a few bytes, is confined to one of the VM's
 * memory slots and takes no fault, and what it gives is only copied to a record.
 */
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "kvm_task.h"

#if IS_ENABLED(CONFIG_KVM)
#include <linux/kvm_host.h>

/* A span in which tasks switch is decoded in one piece, so none should grow long. */
#define SPAN_JIFFIES DIV_ROUND_UP(HZ, 100)

struct ptmod_vm_layout {
	struct rcu_head rcu;
	struct ptmod_vm_tasks tasks;
	struct ptmod_guest_cpu cpus[];
};

static bool guest_read(struct kvm_memslots *slots, u64 address, void *to, size_t size)
{
	const struct kvm_memory_slot *slot = __gfn_to_memslot(slots, address >> PAGE_SHIFT);
	u64 offset;

	if (!slot || slot->id >= KVM_USER_MEM_SLOTS)
		return false;
	offset = address - (slot->base_gfn << PAGE_SHIFT);
	return size <= (slot->npages << PAGE_SHIFT) - offset &&
	       !copy_from_user_nofault(to, u64_to_user_ptr(slot->userspace_addr + offset), size);
}

#define guest_get(slots, address, to) guest_read(slots, address, to, sizeof(*(to)))

static bool task_read(const struct ptmod_vm_tasks *tasks, const struct ptmod_guest_cpu *cpu,
		      struct kvm_memslots *slots, struct ptmod_guest_task_record *record)
{
	u64 task, chosen, mm;

	/* The two differ in the midst of a switch, which the count then includes too early. */
	if (!guest_get(slots, cpu->running, &task) || !guest_get(slots, cpu->chosen, &chosen) ||
	    task != chosen || !guest_get(slots, cpu->switches, &record->switches))
		return false;
	task = task >= tasks->image ? task - tasks->image + tasks->image_base :
				      task - tasks->direct_map;
	return guest_get(slots, task + tasks->pid, &record->pid) &&
	       guest_get(slots, task + tasks->tid, &record->tid) &&
	       guest_get(slots, task + tasks->name, &record->name) &&
	       guest_get(slots, task + tasks->mm, &mm) &&
	       (!mm || guest_get(slots, mm - tasks->direct_map + tasks->space, &record->space));
}

/* With interrupts off, and under kvm->srcu. */
void ptmod_vm_read_task(struct ptmod_vm_note *vm, struct kvm_memslots *slots,
			struct ptmod_vcpu *entered)
{
	const struct ptmod_vm_layout *layout = vm ? rcu_dereference_sched(vm->layout) : NULL;
	u32 id = entered->record.vcpu;

	memset(&entered->task, 0, sizeof(entered->task));
	entered->has_task =
		layout && id < layout->tasks.nr_cpus && layout->cpus[id].running &&
		(entered->record.flags & (PTMOD_VM_LONG | PTMOD_VM_NESTED)) == PTMOD_VM_LONG &&
		task_read(&layout->tasks, &layout->cpus[id], slots, &entered->task);
	entered->epoch = entered->has_task ? jiffies / SPAN_JIFFIES : 0;
}

/* Under the control file's lock. */
int ptmod_kvm_set_tasks(struct ptmod_trace *trace, const struct ptmod_vm_tasks *request)
{
	struct ptmod_vm_note *vm = ptmod_vm_note(trace->vms, request->vm);
	struct ptmod_vm_layout *layout;

	if (request->nr_cpus > PTMOD_MAX_VCPUS)
		return -EINVAL;
	if (!capable(CAP_SYS_PTRACE))
		return -EPERM;
	if (!vm)
		return -ENOENT;
	layout = kvmalloc(struct_size(layout, cpus, request->nr_cpus), GFP_KERNEL_ACCOUNT);
	if (!layout)
		return -ENOMEM;
	layout->tasks = *request;
	if (copy_from_user(layout->cpus, u64_to_user_ptr(request->cpus),
			   flex_array_size(layout, cpus, request->nr_cpus))) {
		kvfree(layout);
		return -EFAULT;
	}
	layout = rcu_replace_pointer(vm->layout, layout, true);
	if (layout)
		kvfree_rcu(layout, rcu);
	return 0;
}

#else

int ptmod_kvm_set_tasks(struct ptmod_trace *trace, const struct ptmod_vm_tasks *request)
{
	return -ENOENT;
}

#endif
