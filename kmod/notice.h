/* SPDX-License-Identifier: GPL-2.0 */
/* Telling the reader that a task's code is new or about to go, while the task waits. */
#ifndef PTMOD_NOTICE_H
#define PTMOD_NOTICE_H

#include <linux/poll.h>

#include "task.h"

#define PTMOD_KNOWN_FILES 4096

/* What a trace with PTMOD_F_NOTICES has besides. */
struct ptmod_notices {
	struct mutex lock; /* for the next three, and the state of each notice */
	struct list_head queue;
	struct ptmod_queued_notice *in_hand; /* the reader has it, and has not answered */
	struct task_struct *reader; /* who last asked; NULL while the file is not open */
	wait_queue_head_t readers;
	wait_queue_head_t waiters;

	/* These are hints, read without the lock. */
	bool stalled; /* a task gave up, and the reader has not been seen since */
	bool saw_changeable; /* some task has had code that can change */
	/* Hashes of files that the reader has seen. One that is pushed out only costs a wait. */
	u64 known_files[PTMOD_KNOWN_FILES];
};

bool ptmod_vma_may_change(struct vm_area_struct *vma);
void ptmod_notice_send(struct ptmod_task *task, enum ptmod_notice_kind kind, struct mm_struct *mm,
		       unsigned long start, unsigned long end);

int ptmod_notices_open(struct ptmod_trace *trace);
void ptmod_notices_close(struct ptmod_notices *notices);
int ptmod_notices_get(struct ptmod_notices *notices, struct ptmod_notice *request);
int ptmod_notices_answer(struct ptmod_notices *notices);
__poll_t ptmod_notices_poll(struct ptmod_notices *notices, struct file *file, poll_table *wait);

#endif
