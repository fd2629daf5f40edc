// SPDX-License-Identifier: GPL-2.0
/*
 * Logs each change to the kernel's code, so that a reader who finds a page executable and read-only
 * knows since when it has held those bytes.
 *
 * Such a page changes in two ways only: through text_poke()'s alias, or by being made writable or
 * freed and then protected again. Both are probed, so it does not matter whose code it is. An entry
 * is in the log before its change can be seen in such a page. The log goes on after a freeze, as
 * the code is read later. Its times never run backwards.
 */
#include <linux/kprobes.h>
#include <linux/spinlock.h>
#include <asm/text-patching.h>
#include <asm/tsc.h>

#include "uapi/blackbox.h"
#include "uapi/ptmod.h"
#include "blackbox_changes.h"
#include "compat.h"
#include "pages.h"

/* Since text_poke_set() came, the first argument is the function that writes. */
#ifdef HAVE_TEXT_POKE_SET
#define POKE_ADDRESS 1
#else
#define POKE_ADDRESS 0
#endif

static DEFINE_RAW_SPINLOCK(lock); /* for all that follows; a freeze does without */
static struct ptmod_blackbox *box;
static struct ptmod_pages log;
static u64 last_tsc;
static u8 armed[CALL_INSN_SIZE]; /* the instruction that enters poke_probe */
static unsigned long nr_missed;

static struct kprobe poke_probe;

/* After a suspend, the TSC may be below that of a freeze. */
static u64 changes_now(void)
{
	u64 least = READ_ONCE(box->state) > PTMOD_BLACKBOX_PAUSED ? box->tsc + 1 : 0;

	return max3((u64)rdtsc_ordered(), last_tsc, least);
}

static void changes_add(struct ptmod_change *change)
{
	struct ptmod_change *entries = log.address;
	unsigned long flags;

	if (change->address < __START_KERNEL_map)
		return;
	raw_spin_lock_irqsave(&lock, flags);
	last_tsc = changes_now();
	change->tsc = last_tsc;
	entries[box->change_head % PTMOD_BLACKBOX_CHANGES] = *change;
	/* A reader takes no entry from the head on. */
	smp_store_release(&box->change_head, box->change_head + 1);
	/* The probes may have been off until now, as by debugfs or kernel.ftrace_enabled. */
	if (change->type == PTMOD_CHANGE_POKE &&
	    change->address == (unsigned long)poke_probe.addr) {
		box->lost_tsc = last_tsc;
		memcpy(armed, change->after, min_t(size_t, change->length, sizeof(armed)));
	}
	raw_spin_unlock_irqrestore(&lock, flags);
}

static void changes_add_write(unsigned long address, size_t length)
{
	changes_add(&(struct ptmod_change){ .type = PTMOD_CHANGE_WRITE,
					    .address = address,
					    .length = min_t(size_t, length, U32_MAX) });
}

static void changes_add_poke(unsigned long address, const void *before, const void *after,
			     size_t length)
{
	struct ptmod_change change = { .type = PTMOD_CHANGE_POKE,
				       .address = address,
				       .length = length };

	if (copy_from_kernel_nofault(change.before, before, length) ||
	    copy_from_kernel_nofault(change.after, after, length))
		changes_add_write(address, length);
	else
		changes_add(&change);
}

/* perf_event_text_poke(): this comes while a breakpoint keeps all CPUs from the instruction. */
static int probe_poke(struct kprobe *probe, struct pt_regs *regs)
{
	unsigned long address = regs_get_kernel_argument(regs, 0);
	size_t old_length = regs_get_kernel_argument(regs, 2);
	size_t length = regs_get_kernel_argument(regs, 4);

	if (length && length == old_length && length <= PTMOD_MAX_POKE)
		changes_add_poke(address, (void *)regs_get_kernel_argument(regs, 1),
				 (void *)regs_get_kernel_argument(regs, 3), length);
	else if (length)
		changes_add_write(address, length);
	return 0;
}

/*
 * __text_poke(). A breakpoint shows in the trace by itself, so only the byte under it is kept, in
 * case the machine stops before it is removed.
 */
static int probe_write(struct kprobe *probe, struct pt_regs *regs)
{
	const u8 *to = (void *)regs_get_kernel_argument(regs, POKE_ADDRESS);
	const u8 *from = (void *)regs_get_kernel_argument(regs, POKE_ADDRESS + 1);
	size_t length = regs_get_kernel_argument(regs, POKE_ADDRESS + 2);

	if (length != INT3_INSN_SIZE || (*from != INT3_INSN_OPCODE && *to != INT3_INSN_OPCODE))
		changes_add_write((unsigned long)to, length);
	else if (*to != INT3_INSN_OPCODE)
		changes_add_poke((unsigned long)to, to, to, length);
	return 0;
}

static int probe_protect(struct kprobe *probe, struct pt_regs *regs)
{
	changes_add_write(regs_get_kernel_argument(regs, 0),
			  (size_t)(int)regs_get_kernel_argument(regs, 1) * PAGE_SIZE);
	return 0;
}

static const struct {
	const char *function;
	kprobe_pre_handler_t handler;
} hooks[] = {
	{ "__text_poke", probe_write },
	{ "set_memory_ro", probe_protect },
	{ "set_memory_x", probe_protect },
#ifdef HAVE_SET_MEMORY_ROX
	{ "set_memory_rox", probe_protect },
#endif
};

static struct kprobe probes[ARRAY_SIZE(hooks)];
static struct kprobe *all_probes[ARRAY_SIZE(hooks) + 1];

/* If the probes are off, or have missed a call, nothing is known up to now. Any context. */
void ptmod_changes_check(void)
{
	unsigned long missed = 0;

	for (size_t i = 0; i < ARRAY_SIZE(all_probes); i++)
		missed += READ_ONCE(all_probes[i]->nmissed);
	if (missed != nr_missed || memcmp(poke_probe.addr, armed, sizeof(armed)) ||
	    (armed[0] != CALL_INSN_OPCODE && armed[0] != JMP32_INSN_OPCODE &&
	     armed[0] != INT3_INSN_OPCODE))
		box->lost_tsc = changes_now();
	nr_missed = missed;
}

/* No other CPU runs. */
void ptmod_changes_forget(void)
{
	box->change_head = 0;
	box->lost_tsc = 0;
	last_tsc = 0;
}

/* Process context, as is the next. */
int ptmod_changes_start(struct ptmod_blackbox *header)
{
	struct ptmod_refusal unused;
	int err = ptmod_pages_alloc(&log, PTMOD_BLACKBOX_CHANGES * sizeof(struct ptmod_change), 0,
				    raw_smp_processor_id(), &unused);

	box = header;
	box->changes = (unsigned long)log.address;
	ptmod_changes_forget();
	nr_missed = 0;
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		probes[i] = (struct kprobe){ .symbol_name = hooks[i].function,
					     .pre_handler = hooks[i].handler };
		all_probes[i] = &probes[i];
	}
	poke_probe =
		(struct kprobe){ .symbol_name = "perf_event_text_poke", .pre_handler = probe_poke };
	all_probes[ARRAY_SIZE(hooks)] = &poke_probe;
	if (!err)
		err = register_kprobes(all_probes, ARRAY_SIZE(all_probes));
	if (err) {
		ptmod_pages_free(&log);
		return err;
	}
	raw_spin_lock_irq(&lock);
	memcpy(armed, poke_probe.addr, sizeof(armed));
	raw_spin_unlock_irq(&lock);
	return 0;
}

void ptmod_changes_stop(void)
{
	unregister_kprobes(all_probes, ARRAY_SIZE(all_probes));
	ptmod_pages_free(&log);
}
