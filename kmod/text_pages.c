// SPDX-License-Identifier: GPL-2.0
/*
 * Lists the executable pages that may differ from their files, and tells which were stored to.
 *
 * That costs the program no fault: the dirty bit of a page in memory moves from its page table entry
 * to its folio, as it does in reclaim, and the CPU sets it again at the next store. The TLBs are
 * flushed before the table's lock is dropped. Only one file at a time takes the bits of an address
 * space. Lock order: the mmap lock, then a page table's.
 */
#include <linux/anon_inodes.h>
#include <linux/fs.h>
#include <linux/hugetlb.h>
#include <linux/magic.h>
#include <linux/mmu_notifier.h>
#include <linux/module.h>
#include <linux/pagemap.h>
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/siphash.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <asm/invpcid.h>
#include <asm/tlbflush.h>

#include "compat.h"
#include "text_pages.h"
#include "uapi/ptmod.h"

#define MAX_ENTRIES (2 * PTMOD_MIN_SCAN_ENTRIES)
/* A writable file of this size is listed whole, so that it is copied before it first runs. */
#define SMALL_MAPPING SZ_256K

struct text_pages {
	struct mm_struct *mm;
	struct list_head node; /* in trackers, or empty */
	struct mutex lock; /* for the rest */
	u32 len, room;
	struct ptmod_scan_entry *entries;
};

static DEFINE_SPINLOCK(trackers_lock);
static LIST_HEAD(trackers);
static hsiphash_key_t frame_key; /* hides physical addresses */

static void flush_user_tlb(void *unused)
{
	if (boot_cpu_has(X86_FEATURE_INVPCID))
		invpcid_flush_all_nonglobals();
	else
		native_write_cr3(__native_read_cr3());
}

/* Modules cannot call flush_tlb_mm(). A CPU outside the mask sees the generation as it enters. */
static void flush_mm(struct mm_struct *mm)
{
	atomic64_inc_return(&mm->context.tlb_gen);
	on_each_cpu_mask(mm_cpumask(mm), flush_user_tlb, NULL, true);
}

/* A device or a guest may have TLBs of its own. */
static bool pages_can_track(const struct text_pages *pages)
{
	return !list_empty(&pages->node) && !mm_has_notifiers(pages->mm) &&
	       (boot_cpu_has(X86_FEATURE_INVPCID) || !boot_cpu_has(X86_FEATURE_PCID));
}

static bool is_written_elsewhere(const struct vm_area_struct *vma)
{
	return vma->vm_flags & VM_SHARED ||
	       (vma->vm_file && mapping_writably_mapped(vma->vm_file->f_mapping));
}

static bool is_writable(const struct vm_area_struct *vma)
{
	return vma->vm_flags & VM_WRITE || is_written_elsewhere(vma);
}

static void pages_add(struct text_pages *pages, unsigned long address, u64 value, u32 flags)
{
	pages->entries[pages->len++] = (struct ptmod_scan_entry){ address, value, flags };
}

static u32 hide(u64 value)
{
	return hsiphash_1u32(value ^ value >> 32, &frame_key) ?: 1;
}

/* Under the entry's lock. Return: whether it was dirty. */
static bool take_dirty_bit(unsigned long *entry, struct page *page)
{
	if (!test_bit(_PAGE_BIT_DIRTY, entry))
		return false;
	folio_set_dirty(page_folio(page));
	clear_bit(_PAGE_BIT_DIRTY, entry);
	return true;
}

static struct page *private_page(pte_t pte)
{
	struct page *page;

	if (!pte_present(pte) || pte_special(pte) || !pfn_valid(pte_pfn(pte)))
		return NULL;
	page = pte_page(pte);
	return PageAnon(page) ? page : NULL;
}

static bool lists_absent_pages(const struct vm_area_struct *vma)
{
	return vma->vm_file && is_writable(vma) && vma->vm_end - vma->vm_start <= SMALL_MAPPING;
}

static void scan_ptes(struct text_pages *pages, struct vm_area_struct *vma, pte_t *ptep,
		      unsigned long address, unsigned long end)
{
	bool track = pages_can_track(pages), elsewhere = is_written_elsewhere(vma);
	bool files_too = vma->vm_file && is_writable(vma), flush = false;

	for (; address < end; address += PAGE_SIZE, ptep++) {
		pte_t pte = ptep_get(ptep);
		u32 flags = elsewhere ? PTMOD_SCAN_UNTRACKED : 0;
		struct page *page;

		if (pte_none(pte)) {
			if (lists_absent_pages(vma))
				pages_add(pages, address, 0, flags);
			continue;
		}
		page = private_page(pte);
		if (!page && pte_present(pte) && !files_too)
			continue;
		if (page && !track) {
			flags = PTMOD_SCAN_UNTRACKED;
		} else if (page && take_dirty_bit(&ptep->pte, page)) {
			flags |= PTMOD_SCAN_WRITTEN;
			flush = true;
		}
		pages_add(pages, address, hide(pte_present(pte) ? pte_pfn(pte) : pte_val(pte)),
			  flags);
	}
	if (flush)
		flush_mm(pages->mm);
}

static void add_pages_between(struct text_pages *pages, unsigned long address, unsigned long end,
			      u32 value, u32 flags)
{
	for (; address < end; address += PAGE_SIZE)
		pages_add(pages, address, value, flags);
}

/* One bit stands for all of a huge page, so it cannot say which part was written. */
static void scan_huge_page(struct text_pages *pages, struct vm_area_struct *vma, pmd_t *pmdp,
			   unsigned long address, unsigned long end)
{
	pmd_t pmd = *pmdp;
	struct page *page = pmd_page(pmd);
	u32 flags = PTMOD_SCAN_UNTRACKED;

	if (PageAnon(page) && pages_can_track(pages)) {
		if (take_dirty_bit(&pmdp->pmd, page))
			flush_mm(pages->mm);
		else
			flags = 0;
	}
	if (PageAnon(page) || (vma->vm_file && is_writable(vma)))
		add_pages_between(pages, address, end, hide(pmd_pfn(pmd)), flags);
}

static pmd_t *find_pmd(struct mm_struct *mm, unsigned long address)
{
	pgd_t *pgd = pgd_offset(mm, address);
	p4d_t *p4d;
	pud_t *pud;

	if (pgd_none(*pgd))
		return NULL;
	p4d = p4d_offset(pgd, address);
	if (p4d_none(*p4d))
		return NULL;
	pud = pud_offset(p4d, address);
	return pud_present(*pud) && !pud_leaf(*pud) ? pmd_offset(pud, address) : NULL;
}

/*
 * As pte_offset_map_lock(), which modules lack: RCU keeps a table that is being removed, and the
 * entry is read again under the lock. Return: false if it changed meanwhile.
 */
static bool scan_table(struct text_pages *pages, struct vm_area_struct *vma, unsigned long address,
		       unsigned long end)
{
	pmd_t *pmdp = find_pmd(pages->mm, address), pmd;
	spinlock_t *lock;
	bool same;

	rcu_read_lock();
	pmd = pmdp ? READ_ONCE(*pmdp) : __pmd(0);
	if (!pmd_present(pmd)) {
		rcu_read_unlock();
		if (!pmd_none(pmd) || lists_absent_pages(vma))
			add_pages_between(pages, address, end, 0, PTMOD_SCAN_UNTRACKED);
		return true;
	}
	lock = pmd_leaf(pmd) ? pmd_lockptr(pages->mm, pmdp) : pte_lockptr(pages->mm, &pmd);
	spin_lock(lock);
	same = pmd_same(pmd, READ_ONCE(*pmdp));
	if (same && pmd_leaf(pmd))
		scan_huge_page(pages, vma, pmdp, address, end);
	else if (same)
		scan_ptes(pages, vma, pte_offset_kernel(&pmd, address), address, end);
	spin_unlock(lock);
	rcu_read_unlock();
	return same;
}

/* Return: whether the shared page at @address has been stored to, if that can be told. */
static bool take_shared_dirty_bit(struct mm_struct *mm, unsigned long address)
{
	pmd_t *pmdp = find_pmd(mm, address), pmd;
	bool dirty = false;
	spinlock_t *lock;
	pte_t *ptep;

	rcu_read_lock();
	pmd = pmdp ? READ_ONCE(*pmdp) : __pmd(0);
	if (pmd_present(pmd) && !pmd_leaf(pmd)) {
		lock = pte_lockptr(mm, &pmd);
		ptep = pte_offset_kernel(&pmd, address);
		spin_lock(lock);
		if (pmd_same(pmd, READ_ONCE(*pmdp)) && pte_present(*ptep) && !pte_special(*ptep))
			dirty = take_dirty_bit(&ptep->pte, pte_page(*ptep));
		if (dirty)
			flush_mm(mm);
		spin_unlock(lock);
	}
	rcu_read_unlock();
	return dirty;
}

/* Only shmem: a file system that writes back keeps count of its dirty pages. */
static bool is_alias(const struct vm_area_struct *alias, const struct vm_area_struct *vma)
{
	return alias->vm_flags & VM_SHARED && alias->vm_file &&
	       alias->vm_file->f_mapping == vma->vm_file->f_mapping &&
	       file_inode(alias->vm_file)->i_sb->s_magic == TMPFS_MAGIC &&
	       S_ISREG(file_inode(alias->vm_file)->i_mode);
}

/* Marks the entries from @first on whose pages this process has stored to through any mapping. */
static void scan_aliases(struct text_pages *pages, struct vm_area_struct *vma, u32 first)
{
	struct vm_area_struct *alias;

	VMA_ITERATOR(vmas, pages->mm, 0);

	for_each_vma(vmas, alias) {
		if (!is_alias(alias, vma) || !pages_can_track(pages))
			continue;
		for (struct ptmod_scan_entry *entry = pages->entries + first;
		     entry < pages->entries + pages->len; entry++) {
			pgoff_t index = linear_page_index(vma, entry->address) - alias->vm_pgoff;

			if (index < vma_pages(alias) &&
			    take_shared_dirty_bit(pages->mm,
						  alias->vm_start + (index << PAGE_SHIFT)))
				entry->flags |= PTMOD_SCAN_WRITTEN;
		}
	}
}

static u32 mapping_flags(struct vm_area_struct *vma)
{
	u32 flags = PTMOD_SCAN_MAPPING;

	if (is_writable(vma))
		flags |= PTMOD_SCAN_WRITABLE;
	if (!vma_is_anonymous(vma))
		flags |= PTMOD_SCAN_FILE;
	if (vma->vm_flags & (VM_IO | VM_PFNMAP))
		flags |= PTMOD_SCAN_OPAQUE;
	if (ptmod_mm_has_uprobes(vma->vm_mm))
		flags |= PTMOD_SCAN_UPROBES;
	return flags;
}

/* Return: where to go on, or 0 if all is listed. A table is taken only if all of it would fit. */
static unsigned long scan_mappings(struct text_pages *pages, unsigned long address)
{
	struct vm_area_struct *vma;

	VMA_ITERATOR(vmas, pages->mm, address);

	for_each_vma(vmas, vma) {
		if (!(vma->vm_flags & VM_EXEC))
			continue;
		address = max(address, vma->vm_start);
		if (pages->len == pages->room)
			return address;
		pages_add(pages, vma->vm_start, vma->vm_end, mapping_flags(vma));
		if (vma->vm_flags & (VM_IO | VM_PFNMAP) ||
		    (!vma->anon_vma && !(vma->vm_file && is_writable(vma))))
			continue;
		while (address < vma->vm_end) {
			unsigned long end = pmd_addr_end(address, vma->vm_end);
			u32 first = pages->len;

			if (pages->room - pages->len < PTRS_PER_PTE)
				return address;
			if (is_vm_hugetlb_page(vma))
				add_pages_between(pages, address, end, 0, PTMOD_SCAN_UNTRACKED);
			else if (!scan_table(pages, vma, address, end))
				continue;
			if (vma->vm_file && is_written_elsewhere(vma))
				scan_aliases(pages, vma, first);
			address = end;
			cond_resched();
		}
	}
	return 0;
}

static int pages_scan(struct text_pages *pages, struct ptmod_scan *scan)
{
	struct mm_struct *mm = pages->mm;
	int err;

	if (!mmget_not_zero(mm))
		return -ESRCH;
	pages->len = 0;
	pages->room = min_t(u32, scan->nr_entries, MAX_ENTRIES);
	err = mmap_read_lock_killable(mm);
	if (!err) {
		scan->address = scan_mappings(pages, scan->address);
		mmap_read_unlock(mm);
	}
	mmput(mm);
	scan->nr_entries = pages->len;
	if (!err && copy_to_user(u64_to_user_ptr(scan->entries), pages->entries,
				 pages->len * sizeof(*pages->entries)))
		err = -EFAULT;
	return err;
}

/* For a struct that begins with its size, and has had no other. Return: 0 or a negative errno. */
int ptmod_copy_request(void *request, size_t size, const void __user *argument)
{
	u32 given;

	if (get_user(given, (const u32 __user *)argument))
		return -EFAULT;
	if (given > PAGE_SIZE)
		return -E2BIG;
	return given < size ? -EINVAL : copy_struct_from_user(request, size, argument, given);
}

static long pages_ioctl(struct file *file, unsigned int number, unsigned long argument)
{
	struct text_pages *pages = file->private_data;
	struct ptmod_scan scan;
	int err;

	if (number != PTMOD_IOC_SCAN)
		return -ENOTTY;
	err = ptmod_copy_request(&scan, sizeof(scan), (void __user *)argument);
	if (err)
		return err;
	if (scan.nr_entries < PTMOD_MIN_SCAN_ENTRIES || !PAGE_ALIGNED(scan.address))
		return -EINVAL;
	if (mutex_lock_killable(&pages->lock))
		return -EINTR;
	err = pages_scan(pages, &scan);
	mutex_unlock(&pages->lock);
	if (!err && copy_to_user((void __user *)argument, &scan, sizeof(scan)))
		err = -EFAULT;
	return err;
}

static void pages_free(struct text_pages *pages)
{
	spin_lock(&trackers_lock);
	list_del(&pages->node);
	spin_unlock(&trackers_lock);
	mmdrop(pages->mm);
	kvfree(pages->entries);
	kfree(pages);
}

static int pages_release(struct inode *inode, struct file *file)
{
	pages_free(file->private_data);
	return 0;
}

static const struct file_operations pages_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = pages_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.release = pages_release,
};

static void pages_claim(struct text_pages *pages)
{
	struct text_pages *other;
	bool taken = false;

	spin_lock(&trackers_lock);
	list_for_each_entry(other, &trackers, node)
		taken |= other->mm == pages->mm;
	/* Not get_random_once(), which patches kernel text. */
	if (list_empty(&trackers))
		get_random_bytes(&frame_key, sizeof(frame_key));
	if (!taken)
		list_add(&pages->node, &trackers);
	spin_unlock(&trackers_lock);
}

/* Return: a new descriptor that takes PTMOD_IOC_SCAN for @mm, or a negative errno. */
int ptmod_text_pages_open(struct mm_struct *mm)
{
	struct text_pages *pages = kzalloc(sizeof(*pages), GFP_KERNEL_ACCOUNT);
	int fd = -ENOMEM;

	if (!pages)
		return -ENOMEM;
	mutex_init(&pages->lock);
	INIT_LIST_HEAD(&pages->node);
	mmgrab(mm);
	pages->mm = mm;
	pages_claim(pages);
	pages->entries = kvcalloc(MAX_ENTRIES, sizeof(*pages->entries), GFP_KERNEL_ACCOUNT);
	if (pages->entries)
		fd = anon_inode_getfd("[ptmod-pages]", &pages_fops, pages, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		pages_free(pages);
	return fd;
}
