/* SPDX-License-Identifier: GPL-2.0 */
/* Telling until when a file was sure to be as the reader copied it. */
#ifndef PTMOD_FILE_WATCH_H
#define PTMOD_FILE_WATCH_H

#include <linux/fs.h>
#include <linux/poll.h>

#include "uapi/ptmod.h"

struct ptmod_file_watches;

/* The descriptor that memfd_create() returns does not count as a writer. */
static inline bool ptmod_file_may_be_written(struct file *file)
{
	struct inode *inode = file_inode(file);

	return inode_is_open_for_write(inode) ||
	       (!inode->i_nlink && inode->i_sb->s_flags & SB_KERNMOUNT);
}

struct ptmod_file_watches *ptmod_file_watches_create(void);
void ptmod_file_watches_destroy(struct ptmod_file_watches *watches);
int ptmod_file_watch(struct ptmod_file_watches *watches, struct ptmod_file_watch *request);
int ptmod_file_watches_get(struct ptmod_file_watches *watches, struct ptmod_file_change *request);
__poll_t ptmod_file_watches_poll(struct ptmod_file_watches *watches, struct file *file,
				 poll_table *wait);

#endif
