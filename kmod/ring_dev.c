// SPDX-License-Identifier: GPL-2.0
/*
 * The reader's side of a ring. Only one who holds a trace's control file can open its rings,
 * through that file or as /dev/ptraceN.
 *
 * A ring has one reader, whose reference keeps it readable after the trace is closed. All this
 * runs in process context on any CPU, so it reads the ring's state with READ_ONCE(), and leaves
 * changes to the ring's own CPU. The control page is the reader's to write: no value from it is
 * trusted.
 */
#include <linux/anon_inodes.h>
#include <linux/fdtable.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "compat.h"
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
	/* Not the ring's: epoll asks a file for its queue once, perhaps before it has a ring. */
	wait_queue_head_t wait;
	struct rcu_head rcu;
};

/* The traces that have a control file, the newest first. */
static LIST_HEAD(traces);
static DEFINE_MUTEX(traces_lock);

void ptmod_ring_dev_add(struct ptmod_trace *trace, const struct file *control_file)
{
	mutex_lock(&traces_lock);
	trace->control_file = control_file;
	trace->creator = current->pid;
	list_add(&trace->node, &traces);
	mutex_unlock(&traces_lock);
}

/* Before the trace is closed. */
void ptmod_ring_dev_remove(struct ptmod_trace *trace)
{
	mutex_lock(&traces_lock);
	list_del(&trace->node);
	mutex_unlock(&traces_lock);
}

static struct ptmod_ring *reader_ring(struct reader *reader)
{
	/* Pairs with the release in reader_attach(). */
	return smp_load_acquire(&reader->ring);
}

/* The caller keeps the ring's trace open meanwhile. */
static int reader_attach(struct reader *reader, struct ptmod_ring *ring)
{
	if (cmpxchg(&ring->reader, NULL, &reader->wait))
		return -EBUSY;
	kref_get(&ring->kref);
	/* Pairs with the acquire in reader_ring(): mmap() and poll() take no lock. */
	smp_store_release(&reader->ring, ring);
	return 0;
}

static int is_file(const void *wanted, struct file *file, unsigned int fd)
{
	return file == wanted;
}

/*
 * Take the CPU's ring of a trace whose control file the caller holds, if there is one. Of several,
 * take the newest that the calling thread made, or else the newest.
 */
static int reader_attach_to_own(struct reader *reader)
{
	struct ptmod_trace *trace, *own = NULL;
	int err;

	mutex_lock(&traces_lock);
	list_for_each_entry(trace, &traces, node) {
		if (!trace->rings[reader->cpu] || (own && trace->creator != current->pid) ||
		    !iterate_fd(current->files, 0, is_file, trace->control_file))
			continue;
		own = trace;
		if (trace->creator == current->pid)
			break;
	}
	err = own ? reader_attach(reader, own->rings[reader->cpu]) : 0;
	mutex_unlock(&traces_lock);
	return err;
}

static int reader_start_own_trace(struct reader *reader)
{
	struct ptmod_config config = { .scope = PTMOD_SCOPE_CPU, .flags = PTMOD_F_USER };
	struct ptmod_trace *trace = ptmod_trace_create(&config, cpumask_of(reader->cpu));
	int err;

	if (IS_ERR(trace))
		return PTR_ERR(trace);
	err = ptmod_trace_start(trace) ?: reader_attach(reader, trace->rings[reader->cpu]);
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

	poll_wait(file, &reader->wait, wait);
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

	if (!ptmod_ring_has_memory(ring))
		return 0;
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

static ssize_t ring_read_stream(struct reader *reader, char __user *buffer, size_t room,
				bool may_wait)
{
	struct ptmod_ring *ring = reader->ring;

	for (;;) {
		bool ended = ring_has_ended(ring);
		ssize_t length = ring_copy_out(ring, buffer, room);

		if (length || ended)
			return length;
		if (!may_wait)
			return -EAGAIN;
		if (signal_pending(current) ||
		    wait_event_interruptible(reader->wait,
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
		result = reader_attach_to_own(reader);
	if (!result && !reader->ring)
		result = reader_start_own_trace(reader);
	if (!result && ptmod_ring_overwrites(reader->ring))
		result = ring_read_frozen(reader->ring, buffer, room);
	else if (!result)
		result = ring_read_stream(reader, buffer, room, may_wait);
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
	struct ptmod_refusal unused;
	struct ptmod_pages *pages;
	bool is_control;
	int err;

	if (!ring)
		return -ENXIO;
	pages = ring_pages_at(ring, vma->vm_pgoff);
	if (!pages || !(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	is_control = pages == &ring->control_page;
	err = is_control ? 0 : ptmod_ring_populate(ring, &unused);
	if (err)
		return err;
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

static struct reader *reader_alloc(unsigned int cpu)
{
	struct reader *reader = kzalloc(sizeof(*reader), GFP_KERNEL_ACCOUNT);

	if (reader) {
		mutex_init(&reader->lock);
		init_waitqueue_head(&reader->wait);
		reader->cpu = cpu;
	}
	return reader;
}

static void reader_free(struct reader *reader)
{
	if (reader->ring) {
		WRITE_ONCE(reader->ring->reader, NULL);
		ptmod_ring_put(reader->ring);
	}
	/* ptmod_ring_wake() may still be using the queue. */
	kfree_rcu(reader, rcu);
}

static int reader_open(struct inode *inode, struct file *file)
{
	struct reader *reader = reader_alloc(iminor(inode));
	int err;

	if (!reader)
		return -ENOMEM;
	err = reader_attach_to_own(reader);
	if (err) {
		reader_free(reader);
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
	reader_free(reader);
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

/* Return: a descriptor for the ring of the open @trace on @cpu, or a negative errno. */
int ptmod_ring_dev_open(struct ptmod_trace *trace, unsigned int cpu)
{
	struct reader *reader;
	int result;

	if (cpu >= nr_cpu_ids || !trace->rings[cpu])
		return -ENODEV;
	reader = reader_alloc(cpu);
	if (!reader)
		return -ENOMEM;
	result = reader_attach(reader, trace->rings[cpu]);
	if (!result)
		result = anon_inode_getfd("[ptmod-ring]", &ptmod_ring_fops, reader,
					  O_RDWR | O_CLOEXEC);
	if (result < 0)
		reader_free(reader);
	return result;
}
