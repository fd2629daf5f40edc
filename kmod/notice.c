// SPDX-License-Identifier: GPL-2.0
/*
 * The queue of notices: a task describes its executable memory, and waits until the reader has
 * copied it. mappings.c decides when.
 *
 * Process context. The waiting task and the queue each hold a reference to a notice. No wait is
 * without end, because the reader may be stopped, or blocked by the very task that waits for it.
 */
#include <linux/jhash.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "file_watch.h"
#include "notice.h"
#include "trace_call.h"

#define WAIT_STEP (HZ / 4)
#define WAIT_IF_EXITING HZ /* no signal reaches such a task */
#define WAIT_IF_READER_STOPPED (5 * HZ)
#define WAIT_AT_MOST (60 * HZ)

struct ptmod_queued_notice {
	struct list_head node; /* empty once it has left the queue */
	struct kref kref;
	struct ptmod_notice header;
	struct mm_struct *mm; /* one that its process has left, kept for the reader; or NULL */
	bool answered;
	u64 *files; /* for each VMA, the hash of its file or 0 */
	struct ptmod_vma vmas[];
};

static u32 vma_describe(struct vm_area_struct *vma)
{
	u32 flags = 0;

	if (vma->vm_flags & VM_EXEC)
		flags |= PTMOD_VMA_EXEC;
	if (vma->vm_flags & VM_WRITE)
		flags |= PTMOD_VMA_WRITE;
	if (vma->vm_flags & VM_SHARED)
		flags |= PTMOD_VMA_SHARED;
	if (vma->anon_vma)
		flags |= PTMOD_VMA_PRIVATE_PAGES;
	if (vma->vm_file)
		flags |= PTMOD_VMA_FILE;
	if (vma->vm_file && ptmod_file_may_be_written(vma->vm_file))
		flags |= PTMOD_VMA_FILE_WRITABLE;
	return flags;
}

/* Under the mmap lock. Return: false for what only shows a file at rest, and for the vdso. */
bool ptmod_vma_may_change(struct vm_area_struct *vma)
{
	return vma_is_anonymous(vma) || vma_describe(vma) & ~(PTMOD_VMA_EXEC | PTMOD_VMA_FILE);
}

/* Return: 0 while a write could still leave the change time as it is. */
static u64 file_hash(struct inode *inode)
{
	struct timespec64 changed = inode_get_ctime(inode), now = current_time(inode);
	u64 identity[] = { inode->i_sb->s_dev, inode->i_ino,	inode->i_generation,
			   changed.tv_sec,     changed.tv_nsec, i_size_read(inode) };

	if (timespec64_equal(&changed, &now))
		return 0;
	return (u64)jhash(identity, sizeof(identity), 0) << 32 |
	       jhash(identity, sizeof(identity), 1);
}

static u64 *file_slot(struct ptmod_notices *notices, u64 hash)
{
	return &notices->known_files[hash % PTMOD_KNOWN_FILES];
}

static bool vma_is_news(struct ptmod_notices *notices, enum ptmod_notice_kind kind,
			struct vm_area_struct *vma)
{
	u64 hash;

	if (ptmod_vma_may_change(vma)) {
		WRITE_ONCE(notices->saw_changeable, true);
		return true;
	}
	if (!vma->vm_file || (kind != PTMOD_NOTICE_EXEC && kind != PTMOD_NOTICE_MAPPED))
		return kind == PTMOD_NOTICE_MOVED;
	hash = file_hash(file_inode(vma->vm_file));
	return !hash || READ_ONCE(*file_slot(notices, hash)) != hash;
}

static bool vma_is_concerned(enum ptmod_notice_kind kind, struct vm_area_struct *vma)
{
	return vma->vm_flags & VM_EXEC || kind == PTMOD_NOTICE_PROTECTED;
}

/* Under the mmap lock. Return: how many VMAs the notice would have; 0 if it is not worth a wait. */
static u32 notice_count(struct ptmod_notices *notices, enum ptmod_notice_kind kind,
			struct mm_struct *mm, unsigned long start, unsigned long end)
{
	struct vm_area_struct *vma;
	bool news = false;
	u32 count = 0;

	VMA_ITERATOR(vmas, mm, start);

	for_each_vma_range(vmas, vma, end)
	{
		if (!vma_is_concerned(kind, vma))
			continue;
		count++;
		news = news || vma_is_news(notices, kind, vma);
	}
	return news ? count : 0;
}

/* Under the same hold of the mmap lock as notice_count(). */
static struct ptmod_queued_notice *notice_create(enum ptmod_notice_kind kind, struct mm_struct *mm,
						 unsigned long start, unsigned long end, u32 count)
{
	struct ptmod_queued_notice *notice;
	struct vm_area_struct *vma;
	u32 i = 0;

	VMA_ITERATOR(vmas, mm, start);

	notice = kvzalloc(struct_size(notice, vmas, count) + count * sizeof(*notice->files),
			  GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!notice)
		return NULL;
	kref_init(&notice->kref);
	notice->files = (u64 *)&notice->vmas[count];
	for_each_vma_range(vmas, vma, end)
	{
		struct ptmod_vma *out = &notice->vmas[i];

		if (i == count || !vma_is_concerned(kind, vma))
			continue;
		out->start = max(start, vma->vm_start);
		out->end = min(end, vma->vm_end);
		out->flags = vma_describe(vma);
		if (vma->vm_file) {
			out->offset =
				((u64)vma->vm_pgoff << PAGE_SHIFT) + out->start - vma->vm_start;
			out->inode = file_inode(vma->vm_file)->i_ino;
			if (kind == PTMOD_NOTICE_EXEC || kind == PTMOD_NOTICE_MAPPED)
				notice->files[i] = file_hash(file_inode(vma->vm_file));
		}
		i++;
	}
	notice->header.kind = kind;
	notice->header.nr_vmas = i;
	return notice;
}

static void notice_free(struct kref *kref)
{
	struct ptmod_queued_notice *notice = container_of(kref, typeof(*notice), kref);

	if (notice->mm)
		mmput(notice->mm);
	kvfree(notice);
}

static void notice_put(struct ptmod_queued_notice *notice)
{
	kref_put(&notice->kref, notice_free);
}

/* Under notices->lock. The queue's reference goes first, so that a waiter frees the memory. */
static void notice_finish(struct ptmod_notices *notices, struct ptmod_queued_notice *notice)
{
	list_del_init(&notice->node);
	notice->answered = true;
	notice_put(notice);
	wake_up_all(&notices->waiters);
}

static bool notice_enqueue(struct ptmod_notices *notices, struct ptmod_queued_notice *notice)
{
	bool open;

	mutex_lock(&notices->lock);
	open = notices->reader;
	if (open) {
		kref_get(&notice->kref);
		list_add_tail(&notice->node, &notices->queue);
	}
	mutex_unlock(&notices->lock);
	wake_up_interruptible(&notices->readers);
	return open;
}

/* Under notices->lock. Return: whether the wait that began at @since is over. */
static bool notice_wait_is_over(struct ptmod_trace *trace, struct ptmod_queued_notice *notice,
				unsigned long since)
{
	struct ptmod_notices *notices = trace->notices;
	unsigned long waited = jiffies - since;

	if (notice->answered || READ_ONCE(trace->closed) || notices->stalled)
		return true;
	if (current->flags & PF_EXITING)
		return waited >= WAIT_IF_EXITING;
	if (waited >= WAIT_AT_MOST ||
	    (waited >= WAIT_IF_READER_STOPPED &&
	     (task_is_stopped(notices->reader) || task_is_traced(notices->reader))))
		WRITE_ONCE(notices->stalled, true);
	return notices->stalled || fatal_signal_pending(current);
}

/* The task is not traced while it waits, and its END and BEGIN records say why. */
static void notice_pause_task(struct ptmod_task *task, bool pause)
{
	local_irq_disable();
	if (!task->paused && !task->wait_tsc && READ_ONCE(task->trace->started))
		task->wait_tsc = rdtsc();
	task->paused = (task->paused & ~PTMOD_PAUSED_NOTICE) | (pause ? PTMOD_PAUSED_NOTICE : 0);
	if (!(current->flags & PF_EXITING))
		ptmod_trace_update_here(task->trace, PTMOD_CAUSE_HOLD);
	local_irq_enable();
}

static void notice_wait(struct ptmod_trace *trace, struct ptmod_queued_notice *notice)
{
	struct ptmod_notices *notices = trace->notices;
	unsigned int state = current->flags & PF_EXITING ? TASK_IDLE : PTMOD_TASK_HELD;
	unsigned long since = jiffies;
	DEFINE_WAIT(wait);

	mutex_lock(&notices->lock);
	while (!notice_wait_is_over(trace, notice, since)) {
		prepare_to_wait(&notices->waiters, &wait, state);
		mutex_unlock(&notices->lock);
		ptmod_schedule_freezable(WAIT_STEP);
		finish_wait(&notices->waiters, &wait);
		mutex_lock(&notices->lock);
	}
	/* Only an address space that has been left still looks as the notice says. */
	if (!list_empty(&notice->node) && !notice->mm)
		notice_finish(notices, notice);
	mutex_unlock(&notices->lock);
}

static void notice_sign(struct ptmod_queued_notice *notice, struct ptmod_task *task)
{
	u32 unused;

	notice->header.pid = task->pid;
	notice->header.tid = task->tid;
	notice->header.tsc = rdtsc_ordered();
	/* Keeps the parent. */
	rcu_read_lock();
	ptmod_trace_task_ids(task->trace, rcu_dereference(current->real_parent),
			     &notice->header.parent_pid, &unused);
	rcu_read_unlock();
}

/**
 * ptmod_notice_send() - tell the reader of some memory, if that is news, and wait for its answer
 * @task: the entry of the current task, in its task work
 * @kind: what has happened, or is about to
 * @mm: the address space, which the caller holds
 * @start: the first address concerned
 * @end: past the last
 */
void ptmod_notice_send(struct ptmod_task *task, enum ptmod_notice_kind kind, struct mm_struct *mm,
		       unsigned long start, unsigned long end)
{
	struct ptmod_notices *notices = task->trace->notices;
	struct ptmod_queued_notice *notice = NULL;
	u32 count;

	if (start >= end || READ_ONCE(notices->stalled) || mmap_read_lock_killable(mm))
		return;
	count = notice_count(notices, kind, mm, start, end);
	if (count)
		notice = notice_create(kind, mm, start, end, count);
	mmap_read_unlock(mm);
	if (!notice)
		return;
	if (kind == PTMOD_NOTICE_LEAVING) {
		mmget(mm);
		notice->mm = mm;
	}
	notice_pause_task(task, true);
	notice_sign(notice, task);
	if (notice_enqueue(notices, notice))
		notice_wait(task->trace, notice);
	notice_pause_task(task, false);
	notice_put(notice);
}

/* Under the lock of the trace's file. The trace frees what this allocates. */
int ptmod_notices_open(struct ptmod_trace *trace)
{
	struct ptmod_notices *notices;

	if (!(trace->config.flags & PTMOD_F_NOTICES))
		return -EINVAL;
	if (trace->notices)
		return -EALREADY;
	notices = kvzalloc(sizeof(*notices), GFP_KERNEL_ACCOUNT);
	if (!notices)
		return -ENOMEM;
	mutex_init(&notices->lock);
	INIT_LIST_HEAD(&notices->queue);
	init_waitqueue_head(&notices->readers);
	init_waitqueue_head(&notices->waiters);
	notices->reader = get_task_struct(current);
	/* Pairs with the acquire in mappings_wanted(). */
	smp_store_release(&trace->notices, notices);
	return 0;
}

void ptmod_notices_close(struct ptmod_notices *notices)
{
	struct ptmod_queued_notice *notice, *next;

	mutex_lock(&notices->lock);
	WRITE_ONCE(notices->stalled, true);
	if (notices->in_hand)
		notice_finish(notices, notices->in_hand);
	list_for_each_entry_safe(notice, next, &notices->queue, node)
		notice_finish(notices, notice);
	put_task_struct(notices->reader);
	notices->reader = NULL;
	mutex_unlock(&notices->lock);
}

/* Under notices->lock, which is not held while user memory is touched: a fault may take long. */
static struct ptmod_queued_notice *notices_take(struct ptmod_notices *notices)
{
	WRITE_ONCE(notices->stalled, false);
	put_task_struct(notices->reader);
	notices->reader = get_task_struct(current);
	if (!notices->in_hand && !list_empty(&notices->queue)) {
		notices->in_hand =
			list_first_entry(&notices->queue, typeof(*notices->in_hand), node);
		list_del_init(&notices->in_hand->node);
	}
	if (notices->in_hand)
		kref_get(&notices->in_hand->kref);
	return notices->in_hand;
}

int ptmod_notices_get(struct ptmod_notices *notices, struct ptmod_notice *request)
{
	struct ptmod_queued_notice *notice;
	u64 vmas = request->vmas;
	u32 room = request->nr_vmas;
	int err = 0;

	mutex_lock(&notices->lock);
	notice = notices_take(notices);
	mutex_unlock(&notices->lock);
	if (!notice)
		return -EAGAIN;
	*request = notice->header;
	request->vmas = vmas;
	if (copy_to_user(u64_to_user_ptr(vmas), notice->vmas,
			 array_size(min(room, request->nr_vmas), sizeof(*notice->vmas))))
		err = -EFAULT;
	notice_put(notice);
	return err;
}

int ptmod_notices_answer(struct ptmod_notices *notices)
{
	struct ptmod_queued_notice *notice;

	mutex_lock(&notices->lock);
	WRITE_ONCE(notices->stalled, false);
	notice = notices->in_hand;
	notices->in_hand = NULL;
	for (u32 i = 0; notice && i < notice->header.nr_vmas; i++) {
		if (notice->files[i])
			WRITE_ONCE(*file_slot(notices, notice->files[i]), notice->files[i]);
	}
	if (notice)
		notice_finish(notices, notice);
	mutex_unlock(&notices->lock);
	return notice ? 0 : -ENOENT;
}

/* After a stall the reader is woken to ask, which is how the tasks learn that it is back. */
__poll_t ptmod_notices_poll(struct ptmod_notices *notices, struct file *file, poll_table *wait)
{
	bool ready;

	poll_wait(file, &notices->readers, wait);
	mutex_lock(&notices->lock);
	ready = notices->in_hand || notices->stalled || !list_empty(&notices->queue);
	mutex_unlock(&notices->lock);
	return ready ? EPOLLIN : 0;
}
