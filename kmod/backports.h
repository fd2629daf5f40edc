/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The interfaces of Linux 6.1, for 5.10 and 5.15. Kbuild includes this ahead of every file there,
 * and nowhere else. What later kernels change is in compat.h.
 */
#ifndef PTMOD_BACKPORTS_H
#define PTMOD_BACKPORTS_H

#include <linux/freezer.h>
#include <linux/fsnotify_backend.h>
#include <linux/irq_work.h>
#include <linux/mm.h>
#include <linux/mman.h>
#include <linux/pagemap.h>
#include <linux/sched/mm.h>
#include <linux/smp.h>
#if IS_ENABLED(CONFIG_KVM)
#include <linux/kvm_host.h>
#endif

#ifndef RTIT_CTL_EVENT_EN
#define RTIT_CTL_EVENT_EN BIT_ULL(31)
#define RTIT_CTL_NOTNT BIT_ULL(55)
#endif

#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif

#ifndef INIT_CSD
#define INIT_CSD(csd, function, data) \
	(*(csd) = (call_single_data_t){ .func = (function), .info = (data) })
#endif

#ifndef IRQ_WORK_INIT_HARD
#define IRQ_WORK_INIT_HARD(function) ((struct irq_work){ .func = (function) })
#endif

#ifndef FSNOTIFY_GROUP_USER
#define fsnotify_alloc_group(ops, ...) fsnotify_alloc_group(ops)
#endif

#ifndef HAVE_FAULT_IN_READABLE
#define fault_in_readable fault_in_pages_readable
#endif

#ifndef HAVE_GET_KRETPROBE
#define get_kretprobe(instance) ((instance)->rp)
#endif

#ifndef HAVE_FOLIO
#define page_folio compound_head
#define folio_set_dirty SetPageDirty
#endif

/* The kernel's own also serves interrupts, through a variable that it does not export. */
#if defined(CONFIG_MEMCG) && !defined(HAVE_INT_ACTIVE_MEMCG)
#define set_active_memcg(memcg) xchg(&current->active_memcg, memcg)
#endif

#if IS_ENABLED(CONFIG_KVM) && !defined(HAVE_MEMSLOT_BUCKETS)
#undef kvm_for_each_memslot
#define kvm_for_each_memslot(slot, i, slots) \
	for ((i) = 0; (i) < (slots)->used_slots && ((slot) = &(slots)->memslots[i]); (i)++)
#endif

/* The mappings are a sorted list. */
struct vma_iterator {
	struct mm_struct *mm;
	unsigned long address;
};

#define VMA_ITERATOR(name, mm, start) struct vma_iterator name = { (mm), (start) }

static inline struct vm_area_struct *vma_find(struct vma_iterator *vmas, unsigned long end)
{
	struct vm_area_struct *vma = find_vma(vmas->mm, vmas->address);

	if (!vma || vma->vm_start >= end || vmas->address >= end)
		return NULL;
	vmas->address = vma->vm_end;
	return vma;
}

#define vma_next(vmas) vma_find(vmas, ULONG_MAX)
#define for_each_vma_range(vmas, vma, end) while (((vma) = vma_find(&(vmas), (end))))
#define for_each_vma(vmas, vma) for_each_vma_range(vmas, vma, ULONG_MAX)
#define vma_lookup(mm, address) find_vma_intersection(mm, address, (address) + 1)

#endif
