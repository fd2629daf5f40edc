// SPDX-License-Identifier: GPL-2.0
/*
 * BPF code as records, copied as the compiler returns and before anything can call it.
 *
 * No tracepoint or notifier tells of classic BPF, and perf's events carry no bytes, so this takes
 * kretprobes. Their handlers cannot sleep.
 */
#include <linux/filter.h>
#include <linux/kprobes.h>
#include <linux/slab.h>
#include <asm/tsc.h>

#include "compat.h"
#include "kcode_bpf.h"

#if defined(CONFIG_KRETPROBES) && defined(CONFIG_BPF_JIT)
/* The BPF allocator's unit. A program's header lies in the same one as its first instruction. */
#define BPF_CHUNK_SIZE 64
#define MAX_CONCURRENT_JITS 256

struct ptmod_kcode_bpf {
	struct ptmod_kcode_queue *queue;
	struct kretprobe jit, trampoline;
	unsigned long nr_missed; /* by the probes, as of @checked_tsc; both under queue->order */
	u64 checked_tsc;
};

static void add_bpf(struct ptmod_kcode_bpf *bpf, unsigned long start, size_t size, const char *name)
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
	ptmod_kcode_add(bpf->queue, &entries, !err);
}

static int jit_returned(struct kretprobe_instance *call, struct pt_regs *regs)
{
	const struct bpf_prog *prog = (void *)regs_return_value(regs);
	struct kretprobe *probe = get_kretprobe(call);

	if (probe && !IS_ERR_OR_NULL(prog) && prog->jited)
		add_bpf(container_of(probe, struct ptmod_kcode_bpf, jit),
			(unsigned long)prog->bpf_func, prog->jited_len,
			bpf_prog_was_classic(prog) ? "bpf_filter" : "bpf_prog");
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
		add_bpf(container_of(probe, struct ptmod_kcode_bpf, trampoline),
			*(unsigned long *)call->data, size, "bpf_trampoline");
	return 0;
}

/* Return: NULL if the probes cannot be set. */
struct ptmod_kcode_bpf *ptmod_kcode_bpf_open(struct ptmod_kcode_queue *queue)
{
	struct ptmod_kcode_bpf *bpf = kzalloc(sizeof(*bpf), GFP_KERNEL_ACCOUNT);

	if (!bpf)
		return NULL;
	bpf->queue = queue;
	bpf->checked_tsc = rdtsc_ordered();
	bpf->jit.kp.symbol_name = "bpf_int_jit_compile";
	bpf->jit.handler = jit_returned;
	bpf->jit.maxactive = MAX_CONCURRENT_JITS;
	bpf->trampoline.kp.symbol_name = "arch_prepare_bpf_trampoline";
	bpf->trampoline.entry_handler = trampoline_called;
	bpf->trampoline.handler = trampoline_returned;
	bpf->trampoline.data_size = sizeof(unsigned long);
	bpf->trampoline.maxactive = MAX_CONCURRENT_JITS;
	if (!register_kretprobes((struct kretprobe *[]){ &bpf->jit, &bpf->trampoline }, 2))
		return bpf;
	kfree(bpf);
	return NULL;
}

static unsigned long probe_misses(const struct kretprobe *probe)
{
	return READ_ONCE(probe->nmissed) + READ_ONCE(probe->kp.nmissed);
}

/* Reports a loss if a probe has missed a call since the last check. */
void ptmod_kcode_bpf_check(struct ptmod_kcode_bpf *bpf)
{
	unsigned long nr_missed;
	u64 now;

	mutex_lock(&bpf->queue->order);
	now = rdtsc_ordered();
	nr_missed = probe_misses(&bpf->jit) + probe_misses(&bpf->trampoline);
	if (nr_missed != bpf->nr_missed)
		ptmod_kcode_lose(bpf->queue, bpf->checked_tsc);
	bpf->nr_missed = nr_missed;
	bpf->checked_tsc = now;
	mutex_unlock(&bpf->queue->order);
}

void ptmod_kcode_bpf_close(struct ptmod_kcode_bpf *bpf)
{
	unregister_kretprobes((struct kretprobe *[]){ &bpf->jit, &bpf->trampoline }, 2);
	kfree(bpf);
}
#else
struct ptmod_kcode_bpf *ptmod_kcode_bpf_open(struct ptmod_kcode_queue *queue)
{
	return NULL;
}

void ptmod_kcode_bpf_check(struct ptmod_kcode_bpf *bpf)
{
}

void ptmod_kcode_bpf_close(struct ptmod_kcode_bpf *bpf)
{
}
#endif
