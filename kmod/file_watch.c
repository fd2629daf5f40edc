// SPDX-License-Identifier: GPL-2.0
/*
 * Tells until when a file was sure to be as the reader copied it.
 *
 * Nobody writes to a file without opening it first, so the TSC of that open comes before any
 * change. A change time cannot say as much: it is coarse, is overwritten by the next write, and
 * misses stores through a mapping. inotify tells no time.
 *
 * A watch fires once. watches->lock guards the table, and is taken outside fsnotify's locks;
 * fired_lock is innermost.
 */
#include <linux/file.h>
#include <linux/fsnotify_backend.h>
#include <linux/slab.h>
#include <linux/xarray.h>
#include <asm/msr.h>
#include <asm/tsc.h>

#include "file_watch.h"

struct ptmod_file_watches {
	struct fsnotify_group *group;
	struct mutex lock;
	struct xarray by_number;
	spinlock_t fired_lock; /* for the list, and each watch's node and spent */
	struct list_head fired;
	wait_queue_head_t readers;
};

struct file_watch {
	struct fsnotify_mark mark;
	struct list_head node;
	u64 tsc;
	u32 number;
	bool spent;
};

/* Truncation needs no open. It takes bytes away, but gives no others that could run. */
static int file_watch_event(struct fsnotify_mark *mark, u32 mask, struct inode *inode,
			    struct inode *dir, const struct qstr *name, u32 cookie)
{
	struct file_watch *watch = container_of(mark, struct file_watch, mark);
	struct ptmod_file_watches *watches = mark->group->private;

	if (READ_ONCE(watch->spent) ||
	    !(mask & FS_MODIFY || (inode && inode_is_open_for_write(inode))))
		return 0;
	spin_lock(&watches->fired_lock);
	if (!watch->spent) {
		WRITE_ONCE(watch->spent, true);
		watch->tsc = rdtsc_ordered();
		list_add_tail(&watch->node, &watches->fired);
	}
	spin_unlock(&watches->fired_lock);
	wake_up_interruptible(&watches->readers);
	return 0;
}

static void file_watch_free(struct fsnotify_mark *mark)
{
	kfree(container_of(mark, struct file_watch, mark));
}

static const struct fsnotify_ops file_watch_ops = {
	.handle_inode_event = file_watch_event,
	.free_mark = file_watch_free,
};

struct ptmod_file_watches *ptmod_file_watches_create(void)
{
	struct ptmod_file_watches *watches = kzalloc(sizeof(*watches), GFP_KERNEL_ACCOUNT);
	struct fsnotify_group *group;

	if (!watches)
		return ERR_PTR(-ENOMEM);
	group = fsnotify_alloc_group(&file_watch_ops, FSNOTIFY_GROUP_USER);
	if (IS_ERR(group)) {
		kfree(watches);
		return ERR_CAST(group);
	}
	group->private = watches;
	watches->group = group;
	mutex_init(&watches->lock);
	xa_init_flags(&watches->by_number, XA_FLAGS_ACCOUNT);
	spin_lock_init(&watches->fired_lock);
	INIT_LIST_HEAD(&watches->fired);
	init_waitqueue_head(&watches->readers);
	return watches;
}

static void file_watch_remove(struct ptmod_file_watches *watches, u32 number)
{
	struct file_watch *watch = xa_erase(&watches->by_number, number);

	if (!watch)
		return;
	spin_lock(&watches->fired_lock);
	WRITE_ONCE(watch->spent, true);
	list_del_init(&watch->node);
	spin_unlock(&watches->fired_lock);
	fsnotify_destroy_mark(&watch->mark, watches->group);
	fsnotify_put_mark(&watch->mark);
}

void ptmod_file_watches_destroy(struct ptmod_file_watches *watches)
{
	bool had_marks = !xa_empty(&watches->by_number);
	struct file_watch *watch;
	unsigned long number;

	xa_for_each(&watches->by_number, number, watch)
		file_watch_remove(watches, number);
	xa_destroy(&watches->by_number);
	/* Until then, an event may still be on its way here. */
	if (had_marks)
		fsnotify_wait_marks_destroyed();
	fsnotify_put_group(watches->group);
	kfree(watches);
}

static int file_watch_add(struct ptmod_file_watches *watches, u32 number, struct inode *inode)
{
	struct file_watch *watch = kzalloc(sizeof(*watch), GFP_KERNEL_ACCOUNT);
	int err;

	if (!watch)
		return -ENOMEM;
	fsnotify_init_mark(&watch->mark, watches->group);
	watch->mark.mask = FS_OPEN | FS_MODIFY;
	watch->number = number;
	INIT_LIST_HEAD(&watch->node);
	err = xa_insert(&watches->by_number, number, watch, GFP_KERNEL_ACCOUNT);
	if (err) {
		fsnotify_put_mark(&watch->mark);
		return err;
	}
	err = fsnotify_add_inode_mark(&watch->mark, inode, 0);
	if (err)
		file_watch_remove(watches, number);
	return err;
}

int ptmod_file_watch(struct ptmod_file_watches *watches, struct ptmod_file_watch *request)
{
	struct file *file;
	int err = -EINVAL;

	if (request->number >= PTMOD_MAX_FILE_WATCHES)
		return -ENOSPC;
	file = fget(request->fd);
	if (!file)
		return -EBADF;
	if (S_ISREG(file_inode(file)->i_mode)) {
		mutex_lock(&watches->lock);
		file_watch_remove(watches, request->number);
		err = file_watch_add(watches, request->number, file_inode(file));
		mutex_unlock(&watches->lock);
	}
	/* An open counts its writer and then looks for marks, so one of us sees the other. */
	smp_mb();
	request->flags = ptmod_file_may_be_written(file) ? PTMOD_FILE_WRITABLE : 0;
	if (mapping_mapped(d_real_inode(file->f_path.dentry)->i_mapping))
		request->flags |= PTMOD_FILE_MAPPED;
	fput(file);
	return err;
}

int ptmod_file_watches_get(struct ptmod_file_watches *watches, struct ptmod_file_change *request)
{
	struct file_watch *watch;

	spin_lock(&watches->fired_lock);
	watch = list_first_entry_or_null(&watches->fired, struct file_watch, node);
	if (watch) {
		list_del_init(&watch->node);
		request->number = watch->number;
		request->tsc = watch->tsc;
	}
	spin_unlock(&watches->fired_lock);
	return watch ? 0 : -EAGAIN;
}

__poll_t ptmod_file_watches_poll(struct ptmod_file_watches *watches, struct file *file,
				 poll_table *wait)
{
	poll_wait(file, &watches->readers, wait);
	return list_empty_careful(&watches->fired) ? 0 : EPOLLIN;
}
