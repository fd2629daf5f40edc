// SPDX-License-Identifier: GPL-2.0
/*
 * The machine's suspend to RAM. QEMU's own would reset the 9p devices, which Linux cannot restore.
 * Here the kernel goes through all its steps, the model loses power, and the machine wakes at once.
 */
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/suspend.h>

#include "../protocol.h"

static int sleep_enter(suspend_state_t state)
{
	host_call(HOST_POWER_LOSS, NULL, 0);
	return 0;
}

static const struct platform_suspend_ops sleep_ops = {
	.valid = suspend_valid_only_mem,
	.enter = sleep_enter,
};

static int __init sleep_init(void)
{
	struct pci_dev *device = NULL;

	while ((device = pci_get_device(PCI_VENDOR_ID_REDHAT_QUMRANET, PCI_ANY_ID, device)))
		dev_pm_syscore_device(&device->dev, true);
	suspend_set_ops(&sleep_ops);
	return 0;
}
module_init(sleep_init);

MODULE_DESCRIPTION("Suspend for the virtual PT machine");
MODULE_LICENSE("GPL");
