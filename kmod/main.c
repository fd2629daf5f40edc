// SPDX-License-Identifier: GPL-2.0
/*
 * ptmod, a driver for Intel Processor Trace: loading, unloading and the device nodes.
 *
 * The nodes come last and go first, each open file pins the module, and the black box comes just
 * before them. So no trace exists while the layers below are set up or torn down.
 */
#include <linux/cpuhotplug.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/rcupdate.h>

#include "blackbox.h"
#include "blackbox_freeze.h"
#include "breakpoint.h"
#include "caps.h"
#include "compat.h"
#include "control_dev.h"
#include "cpu.h"
#include "kvm.h"
#include "nmi.h"
#include "oops.h"
#include "pages.h"
#include "power.h"
#include "probes.h"
#include "pt_mode.h"
#include "ring_dev.h"
#include "task.h"
#include "trace.h"

/* Minor N is CPU N's ring. The control node comes after them. */
#define CONTROL_MINOR nr_cpu_ids
#define NR_MINORS (CONTROL_MINOR + 1)

/* Breakpoints that belong to a CPU come and go with it. */
static const struct ptmod_cpu_ops cpu_ops = {
	.attach = ptmod_breakpoints_arm_cpu,
	.detach = ptmod_breakpoints_disarm_cpu,
};

static struct class *node_class;
static int major;
static int hotplug_state;
static struct cpumask cpus_with_node;

static int node_open(struct inode *inode, struct file *file)
{
	const struct file_operations *fops =
		iminor(inode) == CONTROL_MINOR ? &ptmod_control_fops : &ptmod_ring_fops;

	if (!perfmon_capable())
		return -EPERM;
	replace_fops(file, fops_get(fops));
	return file->f_op->open(inode, file);
}

static const struct file_operations node_fops = {
	.owner = THIS_MODULE,
	.open = node_open,
};

/* A node stays when its CPU goes offline: the ring can still be read. */
static int node_add_cpu(unsigned int cpu)
{
	struct device *device;

	if (cpumask_test_cpu(cpu, &cpus_with_node))
		return 0;
	device = device_create(node_class, NULL, MKDEV(major, cpu), NULL, "ptrace%u", cpu);
	if (IS_ERR(device))
		return PTR_ERR(device);
	cpumask_set_cpu(cpu, &cpus_with_node);
	return 0;
}

static void nodes_remove(void)
{
	for (unsigned int minor = 0; minor < NR_MINORS; minor++)
		device_destroy(node_class, MKDEV(major, minor));
	class_destroy(node_class);
}

static int __init nodes_add(void)
{
	unsigned int cpu;
	int err;

	node_class = ptmod_class_create("ptmod");
	if (IS_ERR(node_class))
		return PTR_ERR(node_class);
	err = PTR_ERR_OR_ZERO(
		device_create(node_class, NULL, MKDEV(major, CONTROL_MINOR), NULL, "ptrace"));
	for_each_cpu(cpu, cpu_present_mask) {
		if (!err)
			err = node_add_cpu(cpu);
	}
	if (!err) {
		hotplug_state =
			cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "ptmod:node", node_add_cpu, NULL);
		err = min(hotplug_state, 0);
	}
	if (err)
		nodes_remove();
	return err;
}

static int __init nodes_init(void)
{
	int err;

	major = __register_chrdev(0, 0, NR_MINORS, "ptmod", &node_fops);
	if (major < 0)
		return major;
	err = nodes_add();
	if (err)
		__unregister_chrdev(major, 0, NR_MINORS, "ptmod");
	return err;
}

static void nodes_exit(void)
{
	cpuhp_remove_state_nocalls(hotplug_state);
	nodes_remove();
	__unregister_chrdev(major, 0, NR_MINORS, "ptmod");
}

static int __init ptmod_init(void)
{
	int err = ptmod_caps_check_machine() ?: ptmod_probes_init();

	if (err)
		return err;
	ptmod_pages_init();
	ptmod_workqueue = alloc_workqueue("ptmod", WQ_UNBOUND, 0);
	if (!ptmod_workqueue)
		return -ENOMEM;
	err = ptmod_cpus_init(&cpu_ops);
	if (err)
		goto destroy_workqueue;
	err = ptmod_nmi_init();
	if (err)
		goto exit_cpus;
	err = ptmod_kvm_init();
	if (err)
		goto exit_pmi;
	err = ptmod_pt_mode_init();
	if (err)
		goto exit_kvm;
	ptmod_power_init(ptmod_blackbox_forget);
	ptmod_oops_init();
	err = ptmod_blackbox_init();
	if (err)
		goto exit_power;
	err = nodes_init();
	if (err)
		goto exit_blackbox;
	return 0;

exit_blackbox:
	ptmod_blackbox_exit();
exit_power:
	ptmod_oops_exit();
	ptmod_power_exit();
	ptmod_pt_mode_exit();
exit_kvm:
	ptmod_kvm_exit();
exit_pmi:
	ptmod_nmi_exit();
exit_cpus:
	ptmod_cpus_exit();
destroy_workqueue:
	destroy_workqueue(ptmod_workqueue);
	return err;
}
module_init(ptmod_init);

static void __exit ptmod_exit(void)
{
	nodes_exit();
	ptmod_blackbox_exit();
	ptmod_oops_exit();
	ptmod_power_exit();
	ptmod_pt_mode_exit();
	ptmod_kvm_exit();
	ptmod_nmi_exit();
	ptmod_cpus_exit();
	/* Tasks are freed by work that RCU queues. */
	rcu_barrier();
	destroy_workqueue(ptmod_workqueue);
	ptmod_task_work_drain();
}
module_exit(ptmod_exit);

MODULE_DESCRIPTION("Intel Processor Trace driver");
MODULE_LICENSE("GPL");
