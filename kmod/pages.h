/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PTMOD_PAGES_H
#define PTMOD_PAGES_H

#include <linux/types.h>

struct mm_struct;
struct page;
struct ptmod_caps;
struct ptmod_refusal;

/* Zeroed memory. */
struct ptmod_pages {
	void *address;
	struct page **pages;
	unsigned long count;
	unsigned int order; /* each block of this order is physically contiguous and aligned */
};

/* Pages that count as a process's locked memory. */
struct ptmod_memlock {
	struct mm_struct *mm;
	unsigned long count;
};

void ptmod_pages_init(void);
int ptmod_pages_alloc(struct ptmod_pages *pages, size_t size, unsigned int order, int cpu,
		      struct ptmod_refusal *refusal);
void ptmod_pages_free(struct ptmod_pages *pages);
void ptmod_pages_usage(struct ptmod_caps *caps);
bool ptmod_pages_would_fit(u64 size);
int ptmod_memlock_charge(struct ptmod_memlock *memlock, unsigned long count,
			 struct ptmod_refusal *refusal);
void ptmod_memlock_refund(struct ptmod_memlock *memlock);

#endif
