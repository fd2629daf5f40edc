// SPDX-License-Identifier: GPL-2.0
/*
 * Tells the black box of an oops or a panic, and a trace of an oops in one of its tasks.
 *
 * The die notifier has the faulting address, but comes after the report, whose printing can fill a
 * ring many times; and no notifier comes between panic() and kdump. So while a flight recorder
 * traces the kernel, probes freeze it as each begins. All this runs in any context, without a lock.
 */
#include <linux/kdebug.h>
#include <linux/kprobes.h>
#include <linux/mutex.h>

#include "blackbox_freeze.h"
#include "freeze.h"
#include "oops.h"
#include "ring.h"
#include "span.h"
#include "trace.h"

#ifdef HAVE_VPANIC
#define PANIC_FUNCTION "vpanic"
#else
#define PANIC_FUNCTION "panic"
#endif

static DEFINE_MUTEX(users_lock); /* for the next three */
static unsigned int users;
static struct kprobe oops_probe, panic_probe;
static struct kprobe *probes[] = { &oops_probe, &panic_probe };

/* The trace that wants the running task, if it is not the black box. Interrupts are off. */
static struct ptmod_trace *oops_find_trace(void)
{
	struct ptmod_ring *ring = __this_cpu_read(ptmod_cpu_ring);

	if (!ring || !ring->selected || ring->trace->background || !ptmod_this_ring(ring->trace))
		return NULL;
	return READ_ONCE(ring->trace->started) ? ring->trace : NULL;
}

static void oops_freeze(struct ptmod_trace *trace)
{
	unsigned long triggers = trace ? READ_ONCE(trace->crash_triggers) : 0;

	if (triggers)
		ptmod_freeze(trace, PTMOD_TRIGGER_OOPS, __ffs(triggers), 0);
}

/* Whether the probe has fired for this oops: its trace may have been resumed since. */
static DEFINE_PER_CPU(bool, oops_seen);

static int probe_oops(struct kprobe *probe, struct pt_regs *regs)
{
	unsigned long flags;

	local_irq_save(flags);
	__this_cpu_write(oops_seen, true);
	oops_freeze(oops_find_trace());
	ptmod_blackbox_freeze(PTMOD_BLACKBOX_OOPS);
	local_irq_restore(flags);
	return 0;
}

static int probe_panic(struct kprobe *probe, struct pt_regs *regs)
{
	unsigned long flags;

	local_irq_save(flags);
	ptmod_blackbox_freeze(PTMOD_BLACKBOX_PANIC);
	ptmod_blackbox_blame((unsigned long)probe->addr);
	local_irq_restore(flags);
	return 0;
}

/* oops_begin() has turned interrupts off, and lets only one CPU at a time get here. */
static int oops_notify(struct notifier_block *block, unsigned long event, void *data)
{
	const struct die_args *args = data;
	struct ptmod_trace *trace;

	if (event != DIE_OOPS)
		return NOTIFY_DONE;
	trace = oops_find_trace();
	if (trace) {
		raw_write_seqcount_begin(&trace->oops_seq);
		ptmod_trace_note_incident(&trace->oops, trace, args->regs->ip);
		raw_write_seqcount_end(&trace->oops_seq);
	}
	if (!__this_cpu_xchg(oops_seen, false))
		oops_freeze(trace);
	ptmod_blackbox_freeze(PTMOD_BLACKBOX_OOPS);
	ptmod_blackbox_blame(args->regs->ip);
	return NOTIFY_DONE;
}

void ptmod_oops_status(struct ptmod_trace *trace, struct ptmod_status *status)
{
	struct ptmod_incident oops;
	unsigned int seq;

	do {
		seq = raw_read_seqcount_begin(&trace->oops_seq);
		oops = trace->oops;
	} while (read_seqcount_retry(&trace->oops_seq, seq));
	status->oops_tsc = oops.tsc;
	status->oops_ip = oops.value;
	status->oops_cpu = oops.cpu;
	status->oops_pid = oops.pid;
	status->oops_tid = oops.tid;
}

/* Set the probes, which patches kernel text. Process context, as is the next. */
int ptmod_oops_probes_get(void)
{
	int err = 0;

	mutex_lock(&users_lock);
	if (!users) {
		oops_probe =
			(struct kprobe){ .symbol_name = "oops_enter", .pre_handler = probe_oops };
		panic_probe = (struct kprobe){ .symbol_name = PANIC_FUNCTION,
					       .pre_handler = probe_panic };
		err = register_kprobes(probes, ARRAY_SIZE(probes));
	}
	users += !err;
	mutex_unlock(&users_lock);
	return err;
}

void ptmod_oops_probes_put(void)
{
	mutex_lock(&users_lock);
	if (!--users)
		unregister_kprobes(probes, ARRAY_SIZE(probes));
	mutex_unlock(&users_lock);
}

static struct notifier_block die_notifier = { .notifier_call = oops_notify, .priority = INT_MAX };

void __init ptmod_oops_init(void)
{
	register_die_notifier(&die_notifier);
}

void ptmod_oops_exit(void)
{
	unregister_die_notifier(&die_notifier);
}
