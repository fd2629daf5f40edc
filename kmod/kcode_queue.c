// SPDX-License-Identifier: GPL-2.0
/*
 * Records of the kernel's code, on their way to one reader.
 *
 * Writers never wait for the reader: what does not fit is lost, and the reader is told since when.
 * A read that finds the queue empty has seen every record that is dated before the read began.
 */
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <asm/tsc.h>

#include "compat.h"
#include "kcode_queue.h"

static size_t entry_size(const struct ptmod_kcode_entry *entry)
{
	return sizeof(entry->record) + entry->record.nr_bytes;
}

static void entries_free(struct list_head *entries)
{
	struct ptmod_kcode_entry *entry, *next;

	list_for_each_entry_safe(entry, next, entries, link)
		kvfree(entry);
}

void ptmod_kcode_queue_init(struct ptmod_kcode_queue *queue)
{
	mutex_init(&queue->read_lock);
	mutex_init(&queue->order);
	spin_lock_init(&queue->lock);
	INIT_LIST_HEAD(&queue->entries);
}

void ptmod_kcode_queue_fini(struct ptmod_kcode_queue *queue)
{
	entries_free(&queue->entries);
}

/* Return: an entry with room for the bytes of @record, or NULL. */
struct ptmod_kcode_entry *ptmod_kcode_alloc(const struct ptmod_kcode *record, gfp_t gfp)
{
	struct ptmod_kcode_entry *entry;
	size_t size = struct_size(entry, bytes, record->nr_bytes);

	if (record->nr_bytes > PTMOD_MAX_KCODE_QUEUED)
		return NULL;
	gfp |= __GFP_NOWARN;
	entry = gfpflags_allow_blocking(gfp) ? kvmalloc(size, gfp) : kmalloc(size, gfp);
	if (entry)
		entry->record = *record;
	return entry;
}

static void lose(struct ptmod_kcode_queue *queue, u64 since)
{
	queue->lost_since = min_not_zero(queue->lost_since, since);
}

/* Tells the reader that code may have changed unrecorded from @since on. */
void ptmod_kcode_lose(struct ptmod_kcode_queue *queue, u64 since)
{
	spin_lock(&queue->lock);
	lose(queue, since);
	spin_unlock(&queue->lock);
}

/*
 * Takes over @entries, all or none, and dates those that have no time yet. Unless they are @whole,
 * they count as lost. Process context; it need not be able to sleep.
 */
void ptmod_kcode_add(struct ptmod_kcode_queue *queue, struct list_head *entries, bool whole)
{
	struct ptmod_kcode_entry *entry;
	size_t size = 0;
	u64 first;

	spin_lock(&queue->lock);
	first = rdtsc_ordered();
	list_for_each_entry(entry, entries, link) {
		entry->record.tsc = entry->record.tsc ?: first;
		size += entry_size(entry);
	}
	if (whole && queue->size + size <= PTMOD_MAX_KCODE_QUEUED) {
		list_splice_tail_init(entries, &queue->entries);
		queue->size += size;
	} else {
		lose(queue, first);
	}
	spin_unlock(&queue->lock);
	entries_free(entries);
}

/* Only the reader takes entries out, so the one returned stays. A loss follows all other records. */
static struct ptmod_kcode_entry *first_entry(struct ptmod_kcode_queue *queue)
{
	struct ptmod_kcode_entry *entry, *loss = NULL;

	if (READ_ONCE(queue->lost_since)) {
		loss = ptmod_kcode_alloc(&(struct ptmod_kcode){ .type = PTMOD_KCODE_LOST },
					 GFP_KERNEL);
		if (!loss)
			return ERR_PTR(-ENOMEM);
	}
	spin_lock(&queue->lock);
	if (loss) {
		loss->record.tsc = queue->lost_since;
		queue->lost_since = 0;
		queue->size += entry_size(loss);
		list_add_tail(&loss->link, &queue->entries);
	}
	entry = list_first_entry_or_null(&queue->entries, struct ptmod_kcode_entry, link);
	spin_unlock(&queue->lock);
	return entry ?: ERR_PTR(-EAGAIN);
}

static ssize_t read_entry(struct ptmod_kcode_queue *queue, char __user *buffer, size_t size)
{
	struct ptmod_kcode_entry *entry = first_entry(queue);
	const char *from;

	if (IS_ERR(entry))
		return PTR_ERR(entry);
	from = (const char *)entry + offsetof(struct ptmod_kcode_entry, record) + queue->offset;
	size = min(size, entry_size(entry) - queue->offset);
	if (copy_to_user(buffer, from, size))
		return -EFAULT;
	queue->offset += size;
	if (queue->offset < entry_size(entry))
		return size;
	queue->offset = 0;
	spin_lock(&queue->lock);
	list_del(&entry->link);
	queue->size -= entry_size(entry);
	spin_unlock(&queue->lock);
	kvfree(entry);
	return size;
}

/* Return: the number of bytes, all of one record; -EAGAIN if there is none. */
ssize_t ptmod_kcode_read(struct ptmod_kcode_queue *queue, char __user *buffer, size_t size)
{
	ssize_t result;

	if (mutex_lock_killable(&queue->read_lock))
		return -EINTR;
	/* Not held while copying: a fault on @buffer must not hold up the loading of a module. */
	mutex_lock(&queue->order);
	mutex_unlock(&queue->order);
	result = read_entry(queue, buffer, size);
	mutex_unlock(&queue->read_lock);
	return result;
}
