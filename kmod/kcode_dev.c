// SPDX-License-Identifier: GPL-2.0
/*
 * A file that reports the kernel's code as it comes and goes.
 *
 * Code is copied by the task that makes it, before it can run, so a reader may be any time late.
 * Each file has its own notifier and probes, and nothing is hooked while none is open. It shows what
 * /proc/kcore shows, and needs the same rights.
 */
#include <linux/anon_inodes.h>
#include <linux/fs.h>
#include <linux/security.h>
#include <linux/slab.h>

#include "compat.h"
#include "kcode_bpf.h"
#include "kcode_dev.h"
#include "kcode_module.h"

struct kcode_file {
	struct ptmod_kcode_queue queue;
	struct notifier_block modules;
	struct ptmod_kcode_bpf *bpf; /* NULL if BPF cannot be reported */
};

static int module_changed(struct notifier_block *block, unsigned long state, void *mod)
{
	ptmod_kcode_module(&container_of(block, struct kcode_file, modules)->queue, mod, state);
	return NOTIFY_DONE;
}

/* Return: the bytes from @address to the end of its page, of whatever size, mapped or not. */
static unsigned long look_up(unsigned long address, bool *is_code)
{
	unsigned int level = PG_LEVEL_2M;
	unsigned long size;
	pte_t *pte;

	/* A page table is freed only after every CPU has flushed its TLB. */
	local_irq_disable();
	pte = lookup_address(address, &level);
	*is_code =
		pte && (pte_flags(*pte) & (_PAGE_PRESENT | _PAGE_NX | _PAGE_RW)) == _PAGE_PRESENT;
	local_irq_enable();
	size = pte && level == PG_LEVEL_4K ? PAGE_SIZE : PMD_SIZE;
	return size - (address & (size - 1));
}

static int list_executable(struct kcode_file *kcode)
{
	struct ptmod_kcode record = { .type = PTMOD_KCODE_EXECUTABLE };
	struct ptmod_kcode_entry *entry = NULL;
	unsigned long size;
	LIST_HEAD(entries);
	bool is_code;
	int err = 0;

	for (unsigned long at = MODULES_VADDR; !err && at < MODULES_END; at += size) {
		size = look_up(at, &is_code);
		if (is_code && !entry) {
			record.address = at;
			entry = ptmod_kcode_alloc(&record, GFP_KERNEL);
			if (entry)
				list_add_tail(&entry->link, &entries);
			else
				err = -ENOMEM;
		}
		if (is_code && entry)
			entry->record.length += size;
		else
			entry = NULL;
		if (IS_ALIGNED(at, PMD_SIZE))
			cond_resched();
	}
	ptmod_kcode_add(&kcode->queue, &entries, !err);
	return err;
}

static long kcode_ioctl(struct file *file, unsigned int number, unsigned long argument)
{
	struct kcode_file *kcode = file->private_data;

	if (number != PTMOD_IOC_LIST_EXECUTABLE)
		return -ENOTTY;
	if (argument)
		return -EINVAL;
	if (kcode->bpf)
		ptmod_kcode_bpf_check(kcode->bpf);
	return list_executable(kcode) ?: !!kcode->bpf;
}

static ssize_t kcode_read(struct file *file, char __user *buffer, size_t size, loff_t *offset)
{
	struct kcode_file *kcode = file->private_data;

	return ptmod_kcode_read(&kcode->queue, buffer, size);
}

static void kcode_free(struct kcode_file *kcode)
{
	if (kcode->bpf)
		ptmod_kcode_bpf_close(kcode->bpf);
	unregister_module_notifier(&kcode->modules);
	ptmod_kcode_queue_fini(&kcode->queue);
	kfree(kcode);
}

static int kcode_release(struct inode *inode, struct file *file)
{
	kcode_free(file->private_data);
	return 0;
}

static const struct file_operations kcode_fops = {
	.owner = THIS_MODULE,
	.read = kcode_read,
	.unlocked_ioctl = kcode_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.release = kcode_release,
};

/* Return: a new descriptor, or a negative errno. */
int ptmod_kcode_getfd(void)
{
	struct kcode_file *kcode;
	int fd;

	if (!capable(CAP_SYS_RAWIO) || security_locked_down(LOCKDOWN_KCORE))
		return -EPERM;
	kcode = kzalloc(sizeof(*kcode), GFP_KERNEL_ACCOUNT);
	if (!kcode)
		return -ENOMEM;
	ptmod_kcode_queue_init(&kcode->queue);
	kcode->modules.notifier_call = module_changed;
	kcode->modules.priority = INT_MIN;
	register_module_notifier(&kcode->modules);
	kcode->bpf = ptmod_kcode_bpf_open(&kcode->queue);
	fd = anon_inode_getfd("[ptmod-kcode]", &kcode_fops, kcode, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		kcode_free(kcode);
	return fd;
}
