/* SPDX-License-Identifier: GPL-2.0 */
/* What differs between the supported kernels. Kbuild sets the HAVE_ macros. */
#ifndef PTMOD_COMPAT_H
#define PTMOD_COMPAT_H

#include <linux/device.h>
#include <linux/mm.h>
#include <linux/sched.h>
#include <linux/sched/coredump.h>
#include <linux/task_work.h>
#include <asm/msr.h>
#include <asm/processor.h>
#ifdef HAVE_CPUID_API
#include <asm/cpuid/api.h>
#endif

#ifndef HAVE_WRMSRQ
#define rdmsrq_safe rdmsrl_safe
#endif

#ifndef PF_USER_WORKER
#define PF_USER_WORKER PF_IO_WORKER
#endif

#ifndef TASK_FROZEN
#define TASK_FROZEN 0
#endif

#ifdef HAVE_TASK_STATE
#define ptmod_task_state(task) READ_ONCE((task)->__state)
#else
#define ptmod_task_state(task) READ_ONCE((task)->state)
#endif

#ifndef HAVE_INODE_GET_CTIME
#define inode_get_ctime(inode) ((inode)->i_ctime)
#endif

#ifndef HAVE_TIMER_DELETE_SYNC
#define timer_delete_sync del_timer_sync
#endif

#ifdef HAVE_GUEST_MODE_STAT
#define ptmod_vcpu_is_nested(vcpu) ((vcpu)->stat.guest_mode)
#else
#define ptmod_vcpu_is_nested(vcpu) ((vcpu)->arch.hflags & HF_GUEST_MASK)
#endif

/* Before 6.1, it is the call and not the task's state that lets the freezer pass a sleeper by. */
#ifdef TASK_FREEZABLE
#define ptmod_schedule_freezable schedule_timeout
#else
#define TASK_FREEZABLE 0
#define ptmod_schedule_freezable freezable_schedule_timeout
#endif

#ifdef HAVE_CLASS_OWNER
#define ptmod_class_create(name) class_create(THIS_MODULE, name)
#else
#define ptmod_class_create(name) class_create(name)
#endif

#ifndef HAVE_VM_FLAGS_MOD
static inline void vm_flags_mod(struct vm_area_struct *vma, vm_flags_t set, vm_flags_t clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

static inline bool ptmod_mm_has_uprobes(struct mm_struct *mm)
{
#ifdef HAVE_MM_FLAGS_TEST
	return mm_flags_test(MMF_HAS_UPROBES, mm);
#else
	return test_bit(MMF_HAS_UPROBES, &mm->flags);
#endif
}

/* No paravirtual guest has PT, so these spare every context switch the hooks and tracepoints. */
static __always_inline u64 ptmod_rdmsr(u32 msr)
{
	return __rdmsr(msr);
}

static __always_inline void ptmod_wrmsr(u32 msr, u64 value)
{
	native_wrmsr(msr, lower_32_bits(value), upper_32_bits(value));
}

/*
 * Run @work before @task returns to user mode. The task is not exiting and cannot begin to,
 * because it is either current or not running. That makes the plain list push, for kernels that
 * do not export task_work_add(), complete.
 */
static inline void ptmod_task_work_add(struct task_struct *task, struct callback_head *work)
{
#ifdef HAVE_TASK_WORK_ADD
	WARN_ON_ONCE(task_work_add(task, work, TWA_NONE));
#else
	do {
		work->next = READ_ONCE(task->task_works);
	} while (cmpxchg(&task->task_works, work->next, work) != work->next);
#endif
	set_tsk_thread_flag(task, TIF_NOTIFY_RESUME);
}

#endif
