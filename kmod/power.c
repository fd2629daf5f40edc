// SPDX-License-Identifier: GPL-2.0
/*
 * Stops the trace for suspend, reboot, kexec and panic: the MSRs do not survive a suspend, and the
 * next kernel must not be written into.
 *
 * The reboot notifier may sleep. The others run with interrupts off, and take no lock.
 */
#include <linux/kernel.h>
#ifdef HAVE_PANIC_NOTIFIER_H
#include <linux/panic_notifier.h>
#endif
#include <linux/reboot.h>
#include <linux/syscore_ops.h>

#include "compat.h"
#include "cpu.h"
#include "power.h"
#include "ring.h"
#include "span.h"

#ifdef HAVE_SYSCORE_DATA
#define SYSCORE_ARGUMENT void *unused
#else
#define SYSCORE_ARGUMENT void
#endif

static void (*before_resume)(void) __ro_after_init;

/* The other CPUs have gone offline by now. */
static int power_suspend(SYSCORE_ARGUMENT)
{
	ptmod_cpu_suspend(PTMOD_CAUSE_SUSPEND);
	/* The APIC forgets its interrupts, and work left queued would block all that follows it. */
	irq_work_run();
	return 0;
}

static void power_resume(SYSCORE_ARGUMENT)
{
	before_resume();
	ptmod_cpu_resume();
}

static struct syscore_ops power_syscore_ops = {
	.suspend = power_suspend,
	.resume = power_resume,
};

#ifdef HAVE_SYSCORE_DATA
static struct syscore power_syscore = { .ops = &power_syscore_ops };
#else
#define power_syscore power_syscore_ops
#define register_syscore register_syscore_ops
#define unregister_syscore unregister_syscore_ops
#endif

/* A notifier, because kexec skips the syscore callbacks in some kernels. */
static int power_reboot(struct notifier_block *block, unsigned long action, void *unused)
{
	ptmod_cpus_shut_down();
	return NOTIFY_DONE;
}

/*
 * The other CPUs are halted and out of reach, and their STOP entries keep them inside their
 * rings. This one may have been anywhere, even in span.c, so only clear TraceEn and keep it so.
 */
static int power_panic(struct notifier_block *block, unsigned long action, void *unused)
{
	struct ptmod_ring *ring = raw_cpu_xchg(ptmod_cpu_ring, NULL);
	u64 ctl;

	if (!ring || ring->blocked)
		return NOTIFY_DONE;
	/* span_prepare() sees this, and leaves TraceEn clear. */
	WRITE_ONCE(ring->blocked, PTMOD_CAUSE_SHUTDOWN);
	/* If it is clear, VMXON may have cleared it, and then a write would fault. */
	ctl = ptmod_rdmsr(MSR_IA32_RTIT_CTL);
	if (ctl & RTIT_CTL_TRACEEN)
		ptmod_wrmsr(MSR_IA32_RTIT_CTL, ctl & ~RTIT_CTL_TRACEEN);
	return NOTIFY_DONE;
}

static struct notifier_block reboot_notifier = { .notifier_call = power_reboot };
static struct notifier_block panic_notifier = { .notifier_call = power_panic, .priority = INT_MAX };

/* @on_resume is called after a suspend, before any CPU traces again. */
void __init ptmod_power_init(void (*on_resume)(void))
{
	before_resume = on_resume;
	register_syscore(&power_syscore);
	register_reboot_notifier(&reboot_notifier);
	atomic_notifier_chain_register(&panic_notifier_list, &panic_notifier);
}

void ptmod_power_exit(void)
{
	atomic_notifier_chain_unregister(&panic_notifier_list, &panic_notifier);
	unregister_reboot_notifier(&reboot_notifier);
	unregister_syscore(&power_syscore);
}
