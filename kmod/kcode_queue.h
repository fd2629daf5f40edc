/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PTMOD_KCODE_QUEUE_H
#define PTMOD_KCODE_QUEUE_H

#include <linux/list.h>
#include <linux/mutex.h>
#include <linux/spinlock.h>

#include "uapi/ptmod.h"

struct ptmod_kcode_entry {
	struct list_head link;
	struct ptmod_kcode record;
	char bytes[];
};

struct ptmod_kcode_queue {
	struct mutex read_lock;
	size_t offset; /* that has been read of the first entry; under @read_lock */

	struct mutex order; /* held by a writer that sleeps between dating and adding its entries */

	spinlock_t lock; /* guards the rest */
	struct list_head entries;
	size_t size;
	u64 lost_since; /* or 0 */
};

void ptmod_kcode_queue_init(struct ptmod_kcode_queue *queue);
void ptmod_kcode_queue_fini(struct ptmod_kcode_queue *queue);

struct ptmod_kcode_entry *ptmod_kcode_alloc(const struct ptmod_kcode *record, gfp_t gfp);
void ptmod_kcode_add(struct ptmod_kcode_queue *queue, struct list_head *entries, bool whole);
void ptmod_kcode_lose(struct ptmod_kcode_queue *queue, u64 since);
ssize_t ptmod_kcode_read(struct ptmod_kcode_queue *queue, char __user *buffer, size_t size);

#endif
