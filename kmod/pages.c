// SPDX-License-Identifier: GPL-2.0
/*
 * The memory of rings: allocation and accounting.
 *
 * Process context; it sleeps. Pages are zeroed because user space maps them. They count against
 * the module's limit and the active cgroup. RLIMIT_MEMLOCK is charged apart, because only the
 * process itself can be, and it may not be the one that allocates.
 */
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "pages.h"
#include "refusal.h"

#define PAGES_PER_MB (SZ_1M / PAGE_SIZE)

static unsigned int max_memory_mb;
module_param(max_memory_mb, uint, 0644);
MODULE_PARM_DESC(max_memory_mb, "MiB that all rings together may take (default: 1/4 of memory)");

static atomic_long_t pages_used;

static unsigned long pages_limit(void)
{
	/* sysfs can change it at any time. */
	return READ_ONCE(max_memory_mb) * PAGES_PER_MB;
}

void ptmod_pages_init(void)
{
	if (!max_memory_mb)
		max_memory_mb = totalram_pages() / 4 / PAGES_PER_MB;
}

void ptmod_pages_usage(struct ptmod_caps *caps)
{
	caps->memory_limit = pages_limit() * PAGE_SIZE;
	caps->memory_used = atomic_long_read(&pages_used) * PAGE_SIZE;
}

/* Return: whether @size more bytes are within the module's limit just now. */
bool ptmod_pages_would_fit(u64 size)
{
	return atomic_long_read(&pages_used) + (size >> PAGE_SHIFT) <= pages_limit();
}

/* Add @count pages to what @memlock holds against the calling process. */
int ptmod_memlock_charge(struct ptmod_memlock *memlock, unsigned long count,
			 struct ptmod_refusal *refusal)
{
	/* The black box is no process's. */
	if (current->flags & PF_KTHREAD)
		return 0;
	if (!current->mm || account_locked_vm(current->mm, count, true))
		return ptmod_refuse(refusal, -ENOMEM, PTMOD_REASON_MEMLOCK, -1, 0);
	if (!memlock->mm) {
		/* Another process may be the one that frees the pages. */
		memlock->mm = current->mm;
		mmgrab(memlock->mm);
	}
	memlock->count += count;
	return 0;
}

void ptmod_memlock_refund(struct ptmod_memlock *memlock)
{
	if (!memlock->mm)
		return;
	account_locked_vm(memlock->mm, memlock->count, false);
	mmdrop(memlock->mm);
}

static int pages_charge(struct ptmod_pages *pages, unsigned long count,
			struct ptmod_refusal *refusal)
{
	/* Add first and undo on failure, so that two callers cannot both pass the limit. */
	if (atomic_long_add_return(count, &pages_used) > pages_limit()) {
		atomic_long_sub(count, &pages_used);
		return ptmod_refuse(refusal, -ENOMEM, PTMOD_REASON_MEMORY_LIMIT, -1, 0);
	}
	pages->count = count;
	return 0;
}

/* The order only ever falls, so the earlier blocks are made of whole blocks of the final one. */
static int pages_fill(struct ptmod_pages *pages, int node)
{
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN;
	unsigned long filled = 0;

	while (filled < pages->count) {
		/* Where smaller blocks will do, large ones are not worth evicting anything for. */
		bool optional = pages->order && pages->count > BIT(pages->order);
		struct page *block;

		if (fatal_signal_pending(current))
			return -EINTR;
		block = alloc_pages_node(
			node, gfp | (optional ? __GFP_NORETRY : __GFP_RETRY_MAYFAIL), pages->order);
		if (!block) {
			if (!pages->order)
				return -ENOMEM;
			pages->order--;
			continue;
		}
		/* Single pages can be mapped with a reference each. */
		split_page(block, pages->order);
		for (unsigned long i = 0; i < BIT(pages->order); i++)
			pages->pages[filled++] = block + i;
		cond_resched();
	}
	return 0;
}

/**
 * ptmod_pages_alloc() - allocate memory near a CPU
 * @pages: zeroed; the caller passes it to ptmod_pages_free() after a failure too
 * @size: in bytes, a multiple of the block size
 * @order: of the blocks to try for; pages->order tells what could be had
 * @cpu: whose node to prefer
 * @refusal: set if a limit is in the way
 *
 * Return: 0 or a negative errno.
 */
int ptmod_pages_alloc(struct ptmod_pages *pages, size_t size, unsigned int order, int cpu,
		      struct ptmod_refusal *refusal)
{
	int err = pages_charge(pages, size >> PAGE_SHIFT, refusal);

	if (err)
		return err;
	pages->order = order;
	pages->pages = kvcalloc(pages->count, sizeof(struct page *), GFP_KERNEL_ACCOUNT);
	if (!pages->pages)
		return -ENOMEM;
	err = pages_fill(pages, cpu_to_node(cpu));
	if (err)
		return err;
	pages->address = vmap(pages->pages, pages->count, VM_MAP, PAGE_KERNEL);
	return pages->address ? 0 : -ENOMEM;
}

/**
 * ptmod_pages_free() - free memory and undo its charge
 * @pages: as ptmod_pages_alloc() left it, whole or not, or still zeroed; it is zeroed again
 */
void ptmod_pages_free(struct ptmod_pages *pages)
{
	if (!pages->count)
		return;
	vunmap(pages->address);
	for (unsigned long i = 0; pages->pages && i < pages->count && pages->pages[i]; i++) {
		__free_page(pages->pages[i]);
		cond_resched();
	}
	kvfree(pages->pages);
	atomic_long_sub(pages->count, &pages_used);
	*pages = (struct ptmod_pages){};
}
