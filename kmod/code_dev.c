// SPDX-License-Identifier: GPL-2.0
/*
 * The descriptors through which a reader keeps up with code: one for a trace's notices, and any
 * number for watching files.
 *
 * Neither takes the control file's lock, so a waiting task never waits behind another request, and
 * neither keeps a trace running.
 */
#include <linux/anon_inodes.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "code_dev.h"
#include "file_watch.h"
#include "notice.h"
#include "probes.h"

/* Each struct begins with its size. Return: how many bytes of it go back, or a negative errno. */
static int request_import(void *request, size_t our_size, void __user *argument)
{
	u32 size;

	if (get_user(size, (u32 __user *)argument))
		return -EFAULT;
	if (size < sizeof(size))
		return -EINVAL;
	if (size > PAGE_SIZE)
		return -E2BIG;
	return copy_struct_from_user(request, our_size, argument, size) ?:
									  min_t(u32, size, our_size);
}

/* The size stays as the caller gave it. */
static int request_export(void __user *argument, const void *request, size_t size)
{
	const size_t skip = sizeof(u32);

	return copy_to_user(argument + skip, request + skip, size - skip) ? -EFAULT : 0;
}

static long notices_ioctl(struct file *file, unsigned int number, unsigned long argument)
{
	struct ptmod_trace *trace = file->private_data;
	void __user *pointer = (void __user *)argument;
	struct ptmod_notice notice;
	int size;

	if (number == PTMOD_IOC_ANSWER_NOTICE)
		return argument ? -EINVAL : ptmod_notices_answer(trace->notices);
	if (number != PTMOD_IOC_GET_NOTICE)
		return -ENOTTY;
	size = request_import(&notice, sizeof(notice), pointer);
	if (size < 0)
		return size;
	return ptmod_notices_get(trace->notices, &notice) ?: request_export(pointer, &notice, size);
}

static __poll_t notices_poll(struct file *file, poll_table *wait)
{
	struct ptmod_trace *trace = file->private_data;

	return ptmod_notices_poll(trace->notices, file, wait);
}

static int notices_release(struct inode *inode, struct file *file)
{
	struct ptmod_trace *trace = file->private_data;

	ptmod_notices_close(trace->notices);
	ptmod_trace_put(trace);
	return 0;
}

static const struct file_operations notices_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = notices_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.poll = notices_poll,
	.release = notices_release,
};

/* Under the control file's lock. */
int ptmod_notices_getfd(struct ptmod_trace *trace)
{
	int fd = ptmod_notices_open(trace);

	if (fd)
		return fd;
	kref_get(&trace->kref);
	fd = ptmod_probes_watch_calls(trace) ?:
		     anon_inode_getfd("[ptmod-notices]", &notices_fops, trace,
				      O_RDONLY | O_CLOEXEC);
	if (fd < 0) {
		ptmod_notices_close(trace->notices);
		ptmod_trace_put(trace);
	}
	return fd;
}

static long watches_ioctl(struct file *file, unsigned int number, unsigned long argument)
{
	void __user *pointer = (void __user *)argument;
	bool add = number == PTMOD_IOC_WATCH_FILE;
	union {
		struct ptmod_file_watch watch;
		struct ptmod_file_change change;
	} request;
	int size, err;

	if (!add && number != PTMOD_IOC_GET_FILE_CHANGE)
		return -ENOTTY;
	size = request_import(&request, add ? sizeof(request.watch) : sizeof(request.change),
			      pointer);
	if (size < 0)
		return size;
	err = add ? ptmod_file_watch(file->private_data, &request.watch) :
		    ptmod_file_watches_get(file->private_data, &request.change);
	return err ?: request_export(pointer, &request, size);
}

static __poll_t watches_poll(struct file *file, poll_table *wait)
{
	return ptmod_file_watches_poll(file->private_data, file, wait);
}

static int watches_release(struct inode *inode, struct file *file)
{
	ptmod_file_watches_destroy(file->private_data);
	return 0;
}

static const struct file_operations watches_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = watches_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.poll = watches_poll,
	.release = watches_release,
};

int ptmod_file_watches_getfd(void)
{
	struct ptmod_file_watches *watches = ptmod_file_watches_create();
	int fd;

	if (IS_ERR(watches))
		return PTR_ERR(watches);
	fd = anon_inode_getfd("[ptmod-watches]", &watches_fops, watches, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		ptmod_file_watches_destroy(watches);
	return fd;
}
