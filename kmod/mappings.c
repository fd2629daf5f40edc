// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the moments at which a followed task's code comes or goes, and sends the notices.
 *
 * A probe cannot sleep, so it only notes in task->change what the task work has to do. That is too
 * late for memory that is about to go. So a system call that would unmap code that can change is
 * skipped and restarted after the wait, and an address space that is about to be left is held.
 * Programs whose code is all in files at rest wait for neither.
 *
 * Only the task itself touches task->change, or its parent before it first runs.
 */
#include <linux/err.h>
#include <linux/mman.h>
#include <linux/nospec.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <asm/syscall.h>
#include <asm/unistd.h>
#ifdef CONFIG_IA32_EMULATION
#include <asm/unistd_32_ia32.h>
#endif

#include "mappings.h"
#include "notice.h"

enum call {
	CALL_NONE,
	CALL_MMAP,
	CALL_ATTACH, /* it maps, and its arguments do not say how much */
	CALL_MPROTECT,
	CALL_MUNMAP,
	CALL_MREMAP,
	CALL_MADVISE,
	CALL_SHMDT,
	CALL_FORK,
	CALL_CLONE,
	CALL_LEAVE,
	CALL_EXIT_THREAD,
};

static const u8 calls[] = {
	[__NR_mmap] = CALL_MMAP,	 [__NR_shmat] = CALL_ATTACH,
	[__NR_mprotect] = CALL_MPROTECT, [__NR_pkey_mprotect] = CALL_MPROTECT,
	[__NR_munmap] = CALL_MUNMAP,	 [__NR_mremap] = CALL_MREMAP,
	[__NR_madvise] = CALL_MADVISE,	 [__NR_shmdt] = CALL_SHMDT,
	[__NR_fork] = CALL_FORK,	 [__NR_clone] = CALL_CLONE,
	[__NR_execve] = CALL_LEAVE,	 [__NR_execveat] = CALL_LEAVE,
	[__NR_exit_group] = CALL_LEAVE,	 [__NR_exit] = CALL_EXIT_THREAD,
};

static const u8 ia32_calls[] = {
#ifdef CONFIG_IA32_EMULATION
	[__NR_ia32_mmap2] = CALL_MMAP,
	[__NR_ia32_mmap] = CALL_ATTACH,
	[__NR_ia32_shmat] = CALL_ATTACH,
	[__NR_ia32_mprotect] = CALL_MPROTECT,
	[__NR_ia32_pkey_mprotect] = CALL_MPROTECT,
	[__NR_ia32_munmap] = CALL_MUNMAP,
	[__NR_ia32_mremap] = CALL_MREMAP,
	[__NR_ia32_madvise] = CALL_MADVISE,
	[__NR_ia32_shmdt] = CALL_SHMDT,
	[__NR_ia32_fork] = CALL_FORK,
	[__NR_ia32_clone] = CALL_CLONE,
	[__NR_ia32_execve] = CALL_LEAVE,
	[__NR_ia32_execveat] = CALL_LEAVE,
	[__NR_ia32_exit_group] = CALL_LEAVE,
	[__NR_ia32_exit] = CALL_EXIT_THREAD,
#endif
};

static __always_inline enum call call_in(const u8 *table, size_t size, unsigned int number)
{
	return number < size ? table[array_index_nospec(number, size)] : CALL_NONE;
}

static bool mappings_wanted(const struct ptmod_task *task)
{
	/* Pairs with the release in ptmod_notices_open(). */
	const struct ptmod_notices *notices = smp_load_acquire(&task->trace->notices);

	return notices && !READ_ONCE(notices->stalled) && !(task->paused & PTMOD_PAUSED_EXEC);
}

/* Return: whether the work will run. It does not in a task that is being killed. */
static bool mappings_request(struct ptmod_task *task, enum ptmod_notice_kind kind,
			     unsigned long start, unsigned long length)
{
	ptmod_task_work_request(task, PTMOD_TASK_WORK_CODE);
	if (!test_bit(PTMOD_TASK_WORK_CODE, &task->pending_work))
		return false;
	task->change.kind = kind;
	task->change.start = start;
	task->change.length = PAGE_ALIGN(length);
	return true;
}

/*
 * Return: whether the range has executable memory that can change, or with @any of whatever kind.
 * If another thread has the lock, the answer is a guess that spares programs without such memory.
 */
static bool mappings_have_code(struct ptmod_task *task, unsigned long start, unsigned long length,
			       bool any)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	bool found = false;

	VMA_ITERATOR(vmas, mm, start);

	if (start + length <= start)
		return false;
	if (!mmap_read_trylock(mm))
		return any || READ_ONCE(task->trace->notices->saw_changeable);
	for_each_vma_range(vmas, vma, start + length)
	{
		found = vma->vm_flags & VM_EXEC && (any || ptmod_vma_may_change(vma));
		if (found)
			break;
	}
	mmap_read_unlock(mm);
	return found;
}

/* Return: whether the call is put off until the reader has had its last look at the range. */
static bool mappings_defer(struct ptmod_task *task, struct pt_regs *regs, unsigned long start,
			   unsigned long length)
{
	struct ptmod_code_change *change = &task->change;

	if (change->restarted && change->restarted_at == start) {
		/* The work forgets the restart, once the call has really been made. */
		mappings_request(task, PTMOD_NOTICE_NONE, 0, 0);
		return false;
	}
	if (!mappings_have_code(task, start, length, false) ||
	    !mappings_request(task, PTMOD_NOTICE_UNMAPPING, start, length))
		return false;
	change->number = regs->orig_ax;
	regs->orig_ax = -1;
	regs->ax = -ERESTARTNOINTR;
	return true;
}

static void mappings_hold(struct ptmod_task *task)
{
	/* The child of a vfork only borrows its memory. */
	if (task->change.mm || current->vfork_done ||
	    !mappings_request(task, PTMOD_NOTICE_NONE, 0, 0))
		return;
	mmget(current->mm);
	task->change.mm = current->mm;
}

static bool is_executable(unsigned long protection)
{
	return protection & PROT_EXEC || current->personality & READ_IMPLIES_EXEC;
}

static bool advice_drops_pages(int advice)
{
	return advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED || advice == MADV_FREE ||
	       advice == MADV_REMOVE;
}

/* Where the kernel chooses the address, the work takes it from the call's result. */
static void mappings_request_result(struct ptmod_task *task, enum ptmod_notice_kind kind,
				    unsigned long length)
{
	task->change.at_result = mappings_request(task, kind, 0, length);
}

static void mappings_note_call(struct ptmod_task *task, struct pt_regs *regs, enum call call)
{
	unsigned long args[6];

	syscall_get_arguments(current, regs, args);
	for (unsigned int i = 0; in_ia32_syscall() && i < ARRAY_SIZE(args); i++)
		args[i] = (u32)args[i];

	switch (call) {
	case CALL_MMAP:
		if (args[3] & MAP_FIXED && mappings_defer(task, regs, args[0], args[1]))
			break;
		if (is_executable(args[2]))
			mappings_request_result(task, PTMOD_NOTICE_MAPPED, args[1]);
		break;
	case CALL_ATTACH:
		mappings_request_result(task, PTMOD_NOTICE_MAPPED, 0);
		break;
	case CALL_MPROTECT:
		if (is_executable(args[2]))
			mappings_request(task, PTMOD_NOTICE_MAPPED, args[0], args[1]);
		else if (mappings_have_code(task, args[0], args[1], false))
			mappings_request(task, PTMOD_NOTICE_PROTECTED, args[0], args[1]);
		break;
	case CALL_MREMAP:
		if (!mappings_defer(task, regs, args[0], args[1]) &&
		    mappings_have_code(task, args[0], args[1] ?: 1, true))
			mappings_request_result(task, PTMOD_NOTICE_MOVED, args[2]);
		break;
	case CALL_MADVISE:
		if (advice_drops_pages(args[2]))
			mappings_defer(task, regs, args[0], args[1]);
		break;
	case CALL_MUNMAP:
		mappings_defer(task, regs, args[0], args[1]);
		break;
	case CALL_SHMDT:
		mappings_defer(task, regs, args[0], 1);
		task->change.length = 0;
		break;
	case CALL_CLONE:
	case CALL_FORK:
		if (call == CALL_FORK || !(args[0] & CLONE_VM))
			mappings_request(task, PTMOD_NOTICE_FORKING, 0, TASK_SIZE_MAX);
		break;
	case CALL_EXIT_THREAD:
	case CALL_LEAVE:
		if (call == CALL_EXIT_THREAD && atomic_read(&current->signal->live) > 1)
			break;
		/*
		 * Held memory is freed after the task's trace has ended. Otherwise the MTC packets
		 * of that long wait would overwrite a flight recorder.
		 */
		if (task->trace->config.mode == PTMOD_MODE_FLIGHT ||
		    mappings_have_code(task, 0, TASK_SIZE_MAX, false))
			mappings_hold(task);
		break;
	case CALL_NONE:
		break;
	}
}

/* From the probe of sys_enter. It runs for every system call of the machine, so it is brief. */
void ptmod_mappings_enter(struct pt_regs *regs, long number)
{
	enum call call = in_ia32_syscall() ?
				 call_in(ia32_calls, ARRAY_SIZE(ia32_calls), number) :
				 call_in(calls, ARRAY_SIZE(calls), number & ~__X32_SYSCALL_BIT);
	struct ptmod_task *task;

	if (likely(!call))
		return;
	/* For the table: in newer kernels this probe can be preempted. */
	rcu_read_lock();
	ptmod_for_each_entry(task, current) {
		/* Another probe or trace may have put the call off already. */
		if (mappings_wanted(task) && syscall_get_nr(current, regs) == number)
			mappings_note_call(task, regs, call);
	}
	rcu_read_unlock();
}

/* The current task has taken a signal that ends it. Interrupts are off. */
void ptmod_mappings_die(struct ptmod_trace *trace)
{
	struct ptmod_task *task = ptmod_task_find(trace, current);

	if (task && current->mm && mappings_wanted(task))
		mappings_hold(task);
}

/* In the parent. */
void ptmod_mappings_fork(struct ptmod_task *child)
{
	if (mappings_wanted(child) && child->task->mm != current->mm)
		mappings_request(child, PTMOD_NOTICE_FORKED, 0, TASK_SIZE_MAX);
}

void ptmod_mappings_exec(struct ptmod_task *task)
{
	task->change.restarted = false;
	if (mappings_wanted(task))
		mappings_request(task, PTMOD_NOTICE_EXEC, 0, TASK_SIZE_MAX);
}

/* An exec can fail, and of the threads that exit only the last takes the address space along. */
static void mappings_leave(struct ptmod_task *task, struct mm_struct *mm)
{
	if (current->mm ? current->mm != mm : !atomic_read(&current->signal->live))
		ptmod_notice_send(task, PTMOD_NOTICE_LEAVING, mm, 0, TASK_SIZE_MAX);
	mmput(mm);
}

static unsigned long mappings_vma_end(unsigned long address)
{
	struct vm_area_struct *vma;
	unsigned long end;

	if (mmap_read_lock_killable(current->mm))
		return address;
	vma = vma_lookup(current->mm, address);
	end = vma ? vma->vm_end : address;
	mmap_read_unlock(current->mm);
	return end;
}

/*
 * Task work runs before the kernel acts on ERESTARTNOINTR. A kernel that does not let a probe skip
 * a call has made it by now, and left its result.
 */
static void mappings_restart(struct ptmod_task *task, const struct ptmod_code_change *change,
			     struct pt_regs *regs)
{
	if (change->kind == PTMOD_NOTICE_UNMAPPING)
		regs->orig_ax = change->number;
	if (regs->ax != -ERESTARTNOINTR) {
		task->change.restarted = false;
	} else if (change->kind == PTMOD_NOTICE_UNMAPPING) {
		task->change.restarted = true;
		task->change.restarted_at = change->start;
		regs->ax = restart_syscall();
	}
}

/* Unlike the other task work, this also runs in a task that exits. */
void ptmod_mappings_work(struct ptmod_task *task)
{
	struct ptmod_code_change change = task->change;
	struct pt_regs *regs = task_pt_regs(current);
	unsigned long start = change.at_result ? regs->ax : change.start;

	task->change.kind = PTMOD_NOTICE_NONE;
	task->change.at_result = false;
	task->change.mm = NULL;
	if (change.mm)
		mappings_leave(task, change.mm);
	if (current->flags & PF_EXITING)
		return;
	if (change.kind && !IS_ERR_VALUE(start))
		ptmod_notice_send(task, change.kind, current->mm, start,
				  change.length ? start + change.length : mappings_vma_end(start));
	mappings_restart(task, &change, regs);
}
