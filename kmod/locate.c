// SPDX-License-Identifier: GPL-2.0
/*
 * Finds where each followed task has the code of the ranges and triggers.
 *
 * The CPU compares virtual addresses, so a place in a file is looked up again after a fork, an
 * exec or a change of mappings. That sleeps, under places_lock and then the mmap lock. Only
 * ptmod_locate_is_stale() runs in a probe, and it takes no lock.
 */
#include <linux/fs.h>
#include <linux/mman.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <asm/syscall.h>
#include <asm/unistd.h>
#ifdef CONFIG_IA32_EMULATION
#include <asm/unistd_32_ia32.h>
#endif

#include "breakpoint.h"
#include "locate.h"
#include "task.h"
#include "trace.h"
#include "trace_call.h"

/* The places of a trace, in one address space. */
struct layout {
	struct ptmod_filter filter;
	unsigned long watches[PTMOD_MAX_TRIGGERS];
};

/* The lowest executable mapping of @code, over as many VMAs as mprotect() has cut it into. */
static void locate_in_file(struct mm_struct *mm, const struct ptmod_code *code, u64 *first,
			   u64 *last)
{
	const struct inode *inode = d_real_inode(code->file.dentry);
	u64 code_last = code->start + code->length - 1, found_bias = 0;
	struct vm_area_struct *vma;

	VMA_ITERATOR(vmas, mm, 0);

	*first = 0;
	*last = 0;
	for_each_vma(vmas, vma) {
		u64 offset = (u64)vma->vm_pgoff << PAGE_SHIFT, bias = vma->vm_start - offset;
		u64 vma_last = vma->vm_end - 1 - bias;

		if (!(vma->vm_flags & VM_EXEC) || !vma->vm_file ||
		    file_inode(vma->vm_file) != inode)
			continue;
		if (vma_last < code->start || offset > code_last || (*last && bias != found_bias))
			continue;
		if (!*last)
			*first = max(offset, code->start) + bias;
		*last = min(vma_last, code_last) + bias;
		found_bias = bias;
	}
}

static void layout_read(struct ptmod_trace *trace, struct mm_struct *mm, struct layout *layout)
{
	struct ptmod_filter *filter = &layout->filter;

	*layout = (struct layout){ .filter = trace->filter };
	if (!mm || mmap_read_lock_killable(mm))
		return;
	for (u32 i = 0; i < trace->nr_ranges; i++) {
		if (trace->ranges[i].file.dentry)
			locate_in_file(mm, &trace->ranges[i], &filter->ranges[i].first,
				       &filter->ranges[i].last);
	}
	for (u32 i = 0; i < trace->nr_triggers; i++) {
		const struct ptmod_code *code = &trace->triggers[i].code;
		u64 address = code->start, unused;

		if (code->file.dentry)
			locate_in_file(mm, code, &address, &unused);
		if (!test_bit(i, &trace->cpu_triggers))
			layout->watches[i] = address;
	}
	mmap_read_unlock(mm);
}

static bool layout_has_filter_of(const struct layout *layout, const struct ptmod_task *task)
{
	return !memcmp(&layout->filter, &task->filter, sizeof(task->filter));
}

static bool layout_has_watches_of(const struct layout *layout, const struct ptmod_task *task)
{
	for (u32 i = 0; i < PTMOD_MAX_TRIGGERS; i++) {
		if (layout->watches[i] != task->watches[i].address)
			return false;
	}
	return true;
}

static int layout_apply(const struct layout *layout, struct ptmod_task *task, bool renew)
{
	struct ptmod_trace *trace = task->trace;
	int result = 0;

	/* Pairs with the read in span_choose_filter(). */
	raw_spin_lock_irq(&trace->tasks_lock);
	write_seqcount_begin(&trace->filter_seq);
	task->filter = layout->filter;
	write_seqcount_end(&trace->filter_seq);
	raw_spin_unlock_irq(&trace->tasks_lock);

	for (u32 i = 0; i < PTMOD_MAX_TRIGGERS; i++) {
		int err = ptmod_watch_move(&task->watches[i], layout->watches[i], renew);

		if (err && err != -ESRCH) {
			atomic_inc(&trace->unarmed_tasks);
			result = err;
		}
	}
	return result;
}

/* Apply @layout to the tasks that use @mm. With no layout, each task gets its own. */
static int locate_tasks(struct ptmod_trace *trace, struct mm_struct *mm,
			const struct layout *layout)
{
	struct ptmod_task *task, *next;
	LIST_HEAD(batch);
	int result = 0;

	lockdep_assert_held(&trace->places_lock);
	ptmod_tasks_collect(trace, mm, &batch);
	list_for_each_entry_safe(task, next, &batch, batch) {
		struct layout own;

		if (!layout) {
			struct mm_struct *own_mm = get_task_mm(task->task);

			layout_read(trace, own_mm, &own);
			if (own_mm)
				mmput(own_mm);
		}
		result = layout_apply(layout ?: &own, task, false) ?: result;
		ptmod_task_put(task);
		cond_resched();
	}
	return result;
}

/* Under places_lock. The caller updates the CPUs. Return: 0 if every trigger could be armed. */
int ptmod_locate_all(struct ptmod_trace *trace)
{
	return locate_tasks(trace, NULL, NULL);
}

/* Under places_lock. Unlike the above, it waits for no task's mmap lock. */
void ptmod_locate_disarm_all(struct ptmod_trace *trace)
{
	struct ptmod_task *task, *next;
	LIST_HEAD(batch);

	ptmod_tasks_collect(trace, NULL, &batch);
	list_for_each_entry_safe(task, next, &batch, batch) {
		for (u32 i = 0; i < PTMOD_MAX_TRIGGERS; i++)
			ptmod_watch_move(&task->watches[i], 0, false);
		ptmod_task_put(task);
	}
}

/**
 * ptmod_locate_current() - bring the calling task's ranges and triggers up to date
 * @task: its entry
 * @share: its mappings changed, which concerns the other threads too. If not, the task or its
 *	   image is new, and an exec may have taken its breakpoints away.
 */
void ptmod_locate_current(struct ptmod_task *task, bool share)
{
	struct ptmod_trace *trace = task->trace;
	struct layout layout;
	bool new_filter;

	if (mutex_lock_killable(&trace->places_lock))
		return;
	layout_read(trace, current->mm, &layout);
	/* layout_read() may have given up on the mmap lock, and then it has found nothing. */
	if (fatal_signal_pending(current)) {
		mutex_unlock(&trace->places_lock);
		return;
	}
	new_filter = !layout_has_filter_of(&layout, task);
	if (!share)
		layout_apply(&layout, task, true);
	else if (new_filter || !layout_has_watches_of(&layout, task))
		locate_tasks(trace, current->mm, &layout);
	mutex_unlock(&trace->places_lock);

	if (new_filter && share && atomic_read(&current->mm->mm_users) > 1)
		ptmod_trace_update(trace, PTMOD_CAUSE_RANGES);
	else if (new_filter)
		ptmod_trace_update_here(trace, PTMOD_CAUSE_RANGES);
}

/* A probe cannot take places_lock, so this reads what layout_apply() may be writing. */
static bool locate_overlaps(const struct ptmod_task *task, unsigned long start, size_t length)
{
	unsigned long end = start + PAGE_ALIGN(length);

	for (u32 i = 0; i < PTMOD_MAX_RANGES; i++) {
		if (READ_ONCE(task->filter.ranges[i].first) < end &&
		    READ_ONCE(task->filter.ranges[i].last) >= start)
			return true;
	}
	for (u32 i = 0; i < PTMOD_MAX_TRIGGERS; i++) {
		if (READ_ONCE(task->watches[i].address) - start < end - start)
			return true;
	}
	return false;
}

/* Goes by the number alone: the arguments are in other registers, or in memory. */
static bool locate_is_stale_ia32(int number)
{
#ifdef CONFIG_IA32_EMULATION
	return number == __NR_ia32_mmap || number == __NR_ia32_mmap2 ||
	       number == __NR_ia32_mprotect || number == __NR_ia32_pkey_mprotect ||
	       number == __NR_ia32_munmap || number == __NR_ia32_mremap;
#else
	return false;
#endif
}

/* Return: whether the system call that @task has just made may have moved any of its places. */
bool ptmod_locate_is_stale(const struct ptmod_task *task, struct pt_regs *regs, long result)
{
	int number = syscall_get_nr(current, regs);
	bool executable = regs->dx & PROT_EXEC || current->personality & READ_IMPLIES_EXEC;

	if (in_ia32_syscall())
		return locate_is_stale_ia32(number);
	switch (number & ~__X32_SYSCALL_BIT) {
	case __NR_mmap:
		return executable || locate_overlaps(task, result, regs->si);
	case __NR_mprotect:
	case __NR_pkey_mprotect:
		return executable || locate_overlaps(task, regs->di, regs->si);
	case __NR_munmap:
		return locate_overlaps(task, regs->di, regs->si);
	case __NR_mremap:
	case __NR_remap_file_pages:
		return true;
	default:
		return false;
	}
}
