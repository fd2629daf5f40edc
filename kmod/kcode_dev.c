// SPDX-License-Identifier: GPL-2.0
/*
 * A file that reports the kernel's code as it comes and goes.
 *
 * Code is copied by the task that makes it, before it can run, so a reader may be any time late.
 * Each file has its own notifier and probes, and nothing is hooked while none is open. It shows what
 * /proc/kcore shows, and needs the same rights.
 */
#include <linux/anon_inodes.h>
#include <linux/filter.h>
#include <linux/kprobes.h>
#include <linux/security.h>
#include <linux/slab.h>
#include <asm/tsc.h>

#include "compat.h"
#include "kcode_dev.h"
#include "kcode_module.h"

/* The BPF allocator's unit. A program's header lies in the same one as its first instruction. */
#define BPF_CHUNK_SIZE 64
#define MAX_CONCURRENT_JITS 256

struct kcode_file {
	struct ptmod_kcode_queue queue;
	struct notifier_block modules;
	/* No tracepoint or notifier tells of classic BPF, and none gives a trampoline's bytes. */
	struct kretprobe jit, trampoline;
	bool has_probes;
	int nr_missed; /* by the probes, as of @checked_tsc; both under queue.order */
	u64 checked_tsc;
};

static int module_changed(struct notifier_block *block, unsigned long state, void *mod)
{
	ptmod_kcode_module(&container_of(block, struct kcode_file, modules)->queue, mod, state);
	return NOTIFY_DONE;
}

#if defined(CONFIG_KRETPROBES) && defined(CONFIG_BPF_JIT)
static void add_bpf(struct kcode_file *kcode, unsigned long start, size_t size, const char *name)
{
	struct ptmod_kcode record = { .type = PTMOD_KCODE_BPF,
				      .address = round_down(start, BPF_CHUNK_SIZE) };
	struct ptmod_kcode_entry *entry;
	LIST_HEAD(entries);
	int err = -ENOMEM;

	record.entry = start - record.address;
	record.length = record.entry + size;
	record.nr_bytes = record.length;
	strscpy(record.name, name, sizeof(record.name));
	entry = ptmod_kcode_alloc(&record, GFP_ATOMIC);
	if (entry) {
		list_add(&entry->link, &entries);
		err = copy_from_kernel_nofault(entry->bytes, (void *)record.address, record.length);
	}
	ptmod_kcode_add(&kcode->queue, &entries, !err);
}

static int jit_returned(struct kretprobe_instance *call, struct pt_regs *regs)
{
	const struct bpf_prog *prog = (void *)regs_return_value(regs);
	struct kretprobe *probe = get_kretprobe(call);

	if (probe && !IS_ERR_OR_NULL(prog) && prog->jited)
		add_bpf(container_of(probe, struct kcode_file, jit), (unsigned long)prog->bpf_func,
			prog->jited_len, bpf_prog_was_classic(prog) ? "bpf_filter" : "bpf_prog");
	return 0;
}

static int trampoline_called(struct kretprobe_instance *call, struct pt_regs *regs)
{
	*(unsigned long *)call->data = regs_get_kernel_argument(regs, 1);
	return 0;
}

static int trampoline_returned(struct kretprobe_instance *call, struct pt_regs *regs)
{
	struct kretprobe *probe = get_kretprobe(call);
	int size = regs_return_value(regs);

	if (probe && size > 0)
		add_bpf(container_of(probe, struct kcode_file, trampoline),
			*(unsigned long *)call->data, size, "bpf_trampoline");
	return 0;
}

static bool probes_register(struct kcode_file *kcode)
{
	struct kretprobe *probes[] = { &kcode->jit, &kcode->trampoline };

	kcode->jit = (struct kretprobe){ .kp.symbol_name = "bpf_int_jit_compile",
					 .handler = jit_returned,
					 .maxactive = MAX_CONCURRENT_JITS };
	kcode->trampoline = (struct kretprobe){ .kp.symbol_name = "arch_prepare_bpf_trampoline",
						.entry_handler = trampoline_called,
						.handler = trampoline_returned,
						.data_size = sizeof(unsigned long),
						.maxactive = MAX_CONCURRENT_JITS };
	return !register_kretprobes(probes, ARRAY_SIZE(probes));
}
#else
static bool probes_register(struct kcode_file *kcode)
{
	return false;
}
#endif

static int probe_misses(const struct kretprobe *probe)
{
	return READ_ONCE(probe->nmissed) + READ_ONCE(probe->kp.nmissed);
}

static void check_probes(struct kcode_file *kcode)
{
	u64 now = rdtsc_ordered();
	int nr_missed = probe_misses(&kcode->jit) + probe_misses(&kcode->trampoline);

	if (nr_missed != kcode->nr_missed)
		ptmod_kcode_lose(&kcode->queue, kcode->checked_tsc);
	kcode->nr_missed = nr_missed;
	kcode->checked_tsc = now;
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
	mutex_lock(&kcode->queue.order);
	check_probes(kcode);
	mutex_unlock(&kcode->queue.order);
	return list_executable(kcode) ?: kcode->has_probes;
}

static ssize_t kcode_read(struct file *file, char __user *buffer, size_t size, loff_t *offset)
{
	struct kcode_file *kcode = file->private_data;

	return ptmod_kcode_read(&kcode->queue, buffer, size);
}

static void kcode_free(struct kcode_file *kcode)
{
	struct kretprobe *probes[] = { &kcode->jit, &kcode->trampoline };

	if (kcode->has_probes)
		unregister_kretprobes(probes, ARRAY_SIZE(probes));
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
	kcode->checked_tsc = rdtsc_ordered();
	kcode->modules.notifier_call = module_changed;
	kcode->modules.priority = INT_MIN;
	register_module_notifier(&kcode->modules);
	kcode->has_probes = probes_register(kcode);
	fd = anon_inode_getfd("[ptmod-kcode]", &kcode_fops, kcode, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		kcode_free(kcode);
	return fd;
}
