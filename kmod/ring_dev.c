// SPDX-License-Identifier: GPL-2.0
/*
 * /dev/ptraceN: the reader's side of CPU N's ring.
 *
 * A ring has one reader, whose reference keeps it readable after the trace is closed. All this
 * runs in process context on any CPU, so it reads the ring's state with READ_ONCE(), and leaves
 * changes to the ring's own CPU. The control page is the reader's to write: no value from it is
 * trusted.
 */
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "cpu.h"
#include "freeze.h"
#include "pages.h"
#include "ring.h"
#include "ring_dev.h"
#include "trace.h"
#include "trace_call.h"
#include "trace_control.h"

struct reader {
	struct mutex lock; /* for read(); taken before the mmap lock */
	unsigned int cpu;
	struct ptmod_ring *ring; /* set once */
	struct ptmod_trace *own_trace; /* the one that read() started */
};

static struct ptmod_ring *reader_ring(struct reader *reader)
{
	/* Pairs with the release in reader_attach(). */
	return smp_load_acquire(&reader->ring);
}

/* Take the ring of the trace that owns the CPU, if one does. */
static int reader_attach(struct reader *reader)
{
	struct ptmod_ring *ring = ptmod_cpu_get_ring(reader->cpu);

	if (ring && atomic_xchg(&ring->has_reader, 1)) {
		ptmod_ring_put(ring);
		return -EBUSY;
	}
	/* Pairs with the acquire in reader_ring(): mmap() and poll() take no lock. */
	smp_store_release(&reader->ring, ring);
	return 0;
}

static int reader_start_own_trace(struct reader *reader)
{
	struct ptmod_config config = { .scope = PTMOD_SCOPE_CPU, .flags = PTMOD_F_USER };
	struct ptmod_trace *trace = ptmod_trace_create(&config, cpumask_of(reader->cpu));
	int err;

	if (IS_ERR(trace))
		return PTR_ERR(trace);
	err = ptmod_trace_start(trace) ?: reader_attach(reader);
	if (err)
		ptmod_trace_close(trace);
	else
		reader->own_trace = trace;
	return err;
}

static bool ring_has_ended(const struct ptmod_ring *ring)
{
	bool ended = READ_ONCE(ring->trace->closed) || ptmod_finished(ring->trace);

	/* The final heads were published first, by ptmod_trace_close() or ptmod_scope_exit(). */
	smp_rmb();
	return ended;
}

static void ring_update(void *trace)
{
	ptmod_trace_update_here(trace, PTMOD_CAUSE_RECOVERED);
}

/* A ring with room to spare looks at its tails in its own time. One without needs telling. */
static void ring_report_tails(struct ptmod_ring *ring)
{
	struct ptmod_ring_control *control = ring->control;
	struct ptmod_trace *trace = ring->trace;

	/* The reader's tails must be visible before we conclude that the CPU will see them. */
	smp_mb();
	if (!READ_ONCE(ring->low))
		return;
	if (READ_ONCE(control->data_tail) == READ_ONCE(ring->data_tail) &&
	    READ_ONCE(control->record_tail) == READ_ONCE(ring->record_tail))
		return;
	smp_call_function_single(ring->cpu, ring_update, trace, true);
}

/* Return: whether the reader has left anything that it was woken for. */
static bool ring_wants_draining(struct ptmod_ring *ring)
{
	struct ptmod_ring_control *control = ring->control;

	if (ptmod_ring_overwrites(ring))
		return false;
	if (ring_has_ended(ring))
		return READ_ONCE(control->data_tail) < READ_ONCE(ring->topa.head) ||
		       READ_ONCE(control->record_tail) < READ_ONCE(ring->record_head);
	return READ_ONCE(control->data_tail) < READ_ONCE(ring->data_woken) ||
	       READ_ONCE(control->record_tail) < READ_ONCE(ring->record_woken);
}

/* The barrier in wq_has_sleeper() pairs with prepare_to_wait() in task_work_hold(). */
static void ring_release_room(struct ptmod_ring *ring)
{
	ring_report_tails(ring);
	if (!READ_ONCE(ring->low) && !ptmod_frozen(ring->trace) &&
	    wq_has_sleeper(&ring->trace->held_tasks))
		wake_up_all(&ring->trace->held_tasks);
}

static __poll_t reader_poll(struct file *file, poll_table *wait)
{
	struct reader *reader = file->private_data;
	struct ptmod_ring *ring = reader_ring(reader);
	__poll_t events = 0;

	poll_wait(file, ptmod_ring_readers(reader->cpu), wait);
	/* It takes a read() to start a trace. */
	if (!ring)
		return EPOLLIN | EPOLLRDNORM;
	ring_release_room(ring);
	if (ring_has_ended(ring))
		events |= EPOLLHUP;
	if (ring_wants_draining(ring))
		events |= EPOLLIN | EPOLLRDNORM;
	return events;
}

/**
 * ring_copy_out() - copy unread bytes to user space, and consume them
 * @ring: the ring
 * @buffer: where to
 * @room: its size
 *
 * read() gives plain bytes, so the records are dropped.
 *
 * Return: the number of bytes copied, 0 if there are none just now, or a negative errno.
 */
static ssize_t ring_copy_out(struct ptmod_ring *ring, char __user *buffer, size_t room)
{
	struct ptmod_ring_control *control = ring->control;
	u64 size = ring->trace->config.ring_size;
	/* Pairs with ptmod_ring_publish(). Whatever the page holds, the copy stays in the ring. */
	u64 head = smp_load_acquire(&control->data_head);
	u64 tail = clamp(READ_ONCE(control->data_tail), head - min(head, size), head);
	size_t offset = tail & (size - 1);
	size_t length = min3((u64)room, head - tail, size - offset);

	if (copy_to_user(buffer, ring->topa.data.address + offset, length))
		return -EFAULT;
	WRITE_ONCE(control->record_tail, READ_ONCE(control->record_head));
	/* Pairs with ring_accept_tail(): the copy is over before the CPU may write there again. */
	smp_store_release(&control->data_tail, tail + length);
	ring_release_room(ring);
	return length;
}

/* A flight recorder that runs would overwrite the bytes during the copy. */
static ssize_t ring_read_frozen(struct ptmod_ring *ring, char __user *buffer, size_t room)
{
	if (!ring_has_ended(ring)) {
		if (READ_ONCE(ring->trace->started) && !ptmod_frozen(ring->trace))
			return -EBUSY;
		ptmod_freeze_settle(ring->trace);
	}
	return ring_copy_out(ring, buffer, room);
}

static ssize_t ring_read_stream(struct ptmod_ring *ring, char __user *buffer, size_t room,
				bool may_wait)
{
	for (;;) {
		bool ended = ring_has_ended(ring);
		ssize_t length = ring_copy_out(ring, buffer, room);

		if (length || ended)
			return length;
		if (!may_wait)
			return -EAGAIN;
		if (signal_pending(current) ||
		    wait_event_interruptible(*ptmod_ring_readers(ring->cpu),
					     ring_wants_draining(ring) || ring_has_ended(ring)))
			return -ERESTARTSYS;
		cond_resched();
	}
}

static ssize_t reader_read(struct file *file, char __user *buffer, size_t room, loff_t *position)
{
	struct reader *reader = file->private_data;
	bool may_wait = !(file->f_flags & O_NONBLOCK);
	ssize_t result = 0;

	if (!room)
		return 0;
	if (mutex_lock_interruptible(&reader->lock))
		return -ERESTARTSYS;
	if (!reader->ring)
		result = reader_attach(reader);
	if (!result && !reader->ring)
		result = reader_start_own_trace(reader);
	if (!result && ptmod_ring_overwrites(reader->ring))
		result = ring_read_frozen(reader->ring, buffer, room);
	else if (!result)
		result = ring_read_stream(reader->ring, buffer, room, may_wait);
	mutex_unlock(&reader->lock);
	return result;
}

static struct ptmod_pages *ring_pages_at(struct ptmod_ring *ring, unsigned long page_offset)
{
	switch (page_offset) {
	case PTMOD_MMAP_CONTROL >> PAGE_SHIFT:
		return &ring->control_page;
	case PTMOD_MMAP_RECORDS >> PAGE_SHIFT:
		return &ring->record_pages;
	case PTMOD_MMAP_DATA >> PAGE_SHIFT:
		return &ring->topa.data;
	default:
		return NULL;
	}
}

/* A mapping of twice the size holds the ring twice, so that a reader never has to wrap. */
static int map_pages(struct vm_area_struct *vma, const struct ptmod_pages *pages)
{
	int err = 0;

	for (unsigned long i = 0; i < vma_pages(vma) && !err; i++) {
		err = vm_insert_page(vma, vma->vm_start + i * PAGE_SIZE,
				     pages->pages[i % pages->count]);
		cond_resched();
	}
	return err;
}

static int reader_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct ptmod_ring *ring = reader_ring(file->private_data);
	vm_flags_t forbidden = VM_EXEC | VM_MAYEXEC;
	struct ptmod_pages *pages;
	bool is_control;

	if (!ring)
		return -ENXIO;
	pages = ring_pages_at(ring, vma->vm_pgoff);
	if (!pages || !(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	is_control = pages == &ring->control_page;
	if (vma_pages(vma) != pages->count && (is_control || vma_pages(vma) != 2 * pages->count))
		return -EINVAL;
	if (!is_control) {
		if (vma->vm_flags & VM_WRITE)
			return -EACCES;
		/* Or mprotect() and /proc/PID/mem could write there later. */
		forbidden |= VM_MAYWRITE;
	}
	vm_flags_mod(vma, VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP, forbidden);
	vma->vm_page_prot = vm_get_page_prot(vma->vm_flags);
	return map_pages(vma, pages);
}

static int reader_open(struct inode *inode, struct file *file)
{
	struct reader *reader = kzalloc(sizeof(*reader), GFP_KERNEL_ACCOUNT);
	int err;

	if (!reader)
		return -ENOMEM;
	mutex_init(&reader->lock);
	reader->cpu = iminor(inode);
	err = reader_attach(reader);
	if (err) {
		kfree(reader);
		return err;
	}
	file->private_data = reader;
	return stream_open(inode, file);
}

static int reader_release(struct inode *inode, struct file *file)
{
	struct reader *reader = file->private_data;

	if (reader->own_trace) {
		ptmod_trace_close(reader->own_trace);
		/* Plain bytes have no other way to say so. */
		if (reader->ring->gaps)
			pr_notice_ratelimited("the trace read from CPU %u has %llu gaps\n",
					      reader->cpu, reader->ring->gaps);
	}
	if (reader->ring) {
		atomic_set(&reader->ring->has_reader, 0);
		ptmod_ring_put(reader->ring);
	}
	kfree(reader);
	return 0;
}

const struct file_operations ptmod_ring_fops = {
	.owner = THIS_MODULE,
	.open = reader_open,
	.release = reader_release,
	.read = reader_read,
	.poll = reader_poll,
	.mmap = reader_mmap,
};
