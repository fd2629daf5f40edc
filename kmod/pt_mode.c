// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps the driver off the hardware while kvm_intel is loaded with pt_mode=1.
 *
 * KVM then swaps the RTIT MSRs around each VM entry, and a PMI can find the guest's there. Setting
 * TraceEn would make the CPU write to the guest's addresses as if they were the host's.
 *
 * Process context. The parameter cannot change while kvm_intel is loaded.
 */
#include <linux/module.h>

#include "cpu.h"
#include "pt_mode.h"
#include "sysfs.h"

#define KVM_MODULE "kvm_intel"
#define KVM_PARAMETER "pt_mode"

static DEFINE_MUTEX(mode_lock); /* orders the first look with the notifier */

/* Not through sysfs, which the task that loads a module need not see. */
static int pt_mode_of(const struct module *module)
{
	for (unsigned int i = 0; i < module->num_kp; i++) {
		if (!strcmp(module->kp[i].name, KVM_PARAMETER) &&
		    module->kp[i].ops == &param_ops_int)
			return *(int *)module->kp[i].arg;
	}
	return 0;
}

/* A module's parameters are parsed after it is announced, and KVM may still overrule this one. */
static int pt_mode_module_event(struct notifier_block *block, unsigned long state, void *data)
{
	const struct module *module = data;

	if (strcmp(module->name, KVM_MODULE) || state == MODULE_STATE_COMING)
		return NOTIFY_DONE;
	mutex_lock(&mode_lock);
	ptmod_cpus_yield_to_kvm(state == MODULE_STATE_LIVE && pt_mode_of(module));
	mutex_unlock(&mode_lock);
	return NOTIFY_OK;
}

static struct notifier_block module_notifier = { .notifier_call = pt_mode_module_event };

int __init ptmod_pt_mode_init(void)
{
	int err = register_module_notifier(&module_notifier), mode;

	if (err)
		return err;
	/* It may be loaded already, or built in. Most kernels do not have the parameter. */
	mutex_lock(&mode_lock);
	if (!ptmod_sysfs_read_int("/sys/module/" KVM_MODULE "/parameters/" KVM_PARAMETER, &mode))
		ptmod_cpus_yield_to_kvm(mode);
	mutex_unlock(&mode_lock);
	return 0;
}

void ptmod_pt_mode_exit(void)
{
	unregister_module_notifier(&module_notifier);
}
