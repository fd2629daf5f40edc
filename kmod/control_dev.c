// SPDX-License-Identifier: GPL-2.0
/*
 * /dev/ptrace: one open file is one trace.
 *
 * Requests run one at a time under control->lock, the outermost lock. poll() and the thread switch
 * do without it, so that a traced task never waits behind its tracer. Each struct begins with its
 * size, so that it can grow.
 */
#include <linux/anon_inodes.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "blackbox.h"
#include "code_dev.h"
#include "control_dev.h"
#include "cpu.h"
#include "filter.h"
#include "freeze.h"
#include "kcode_dev.h"
#include "kvm.h"
#include "locate.h"
#include "refusal.h"
#include "ring_dev.h"
#include "scope.h"
#include "text_log.h"
#include "trace.h"
#include "trace_call.h"
#include "trace_control.h"
#include "trigger.h"

#define MAX_CPUS_SIZE PAGE_SIZE

struct control {
	struct mutex lock; /* orders the requests that change the trace */
	struct ptmod_trace *trace; /* set once */
	const struct file *file;
};

union request {
	u32 size;
	struct ptmod_caps caps;
	struct ptmod_config config;
	struct ptmod_add_task add_task;
	struct ptmod_open_ring open_ring;
	struct ptmod_ranges ranges;
	struct ptmod_triggers triggers;
	struct ptmod_status status;
	struct ptmod_vm vm;
	struct ptmod_vm_release vm_release;
	struct ptmod_vm_tasks vm_tasks;
};

static const struct ptmod_refusal no_refusal = { .cpu = -1 };

static struct ptmod_trace *control_trace(struct control *control)
{
	/* Pairs with the release in control_configure(). */
	return smp_load_acquire(&control->trace);
}

static int control_get_caps(struct control *control, union request *request)
{
	if (request->caps.cpu >= nr_cpu_ids || !cpu_present(request->caps.cpu))
		return -EINVAL;
	ptmod_cpu_get_caps(request->caps.cpu, &request->caps);
	return 0;
}

static int control_read_cpus(struct ptmod_config *config, struct cpumask *cpus)
{
	unsigned long *bits, cpu;
	int err = 0;

	if (!config->cpus_size) {
		cpumask_copy(cpus, cpu_present_mask);
		return 0;
	}
	if (config->cpus_size > MAX_CPUS_SIZE)
		return ptmod_refuse(&config->refusal, -EINVAL, PTMOD_REASON_FIELD, -1, 0);
	bits = kzalloc(MAX_CPUS_SIZE, GFP_KERNEL);
	if (!bits)
		return -ENOMEM;
	if (copy_from_user(bits, u64_to_user_ptr(config->cpus), config->cpus_size))
		err = -EFAULT;
	for_each_set_bit(cpu, bits, config->cpus_size * BITS_PER_BYTE) {
		if (!err && cpu >= nr_cpu_ids)
			err = ptmod_refuse(&config->refusal, -ENODEV, PTMOD_REASON_NO_CPU, cpu, 0);
		if (!err)
			cpumask_set_cpu(cpu, cpus);
	}
	kfree(bits);
	return err;
}

static int control_configure(struct control *control, union request *request)
{
	struct ptmod_config *config = &request->config;
	struct ptmod_trace *trace = NULL;
	cpumask_var_t cpus;
	int err;

	config->refusal = no_refusal;
	if (control->trace)
		return -EALREADY;
	if (!zalloc_cpumask_var(&cpus, GFP_KERNEL))
		return -ENOMEM;
	err = control_read_cpus(config, cpus);
	if (!err) {
		trace = ptmod_trace_create(config, cpus);
		err = PTR_ERR_OR_ZERO(trace);
	}
	free_cpumask_var(cpus);
	if (err)
		return err;
	ptmod_ring_dev_add(trace, control->file);
	/* Pairs with the acquire in control_trace(): those who take no lock see a whole trace. */
	smp_store_release(&control->trace, trace);
	return 0;
}

static int control_start(struct control *control, union request *request)
{
	return ptmod_trace_start(control->trace);
}

static int control_stop(struct control *control, union request *request)
{
	ptmod_trace_stop(control->trace);
	return 0;
}

static int control_flush(struct control *control, union request *request)
{
	ptmod_trace_flush(control->trace, PTMOD_CAUSE_REQUEST);
	return 0;
}

static int control_snapshot(struct control *control, union request *request)
{
	ptmod_freeze(control->trace, PTMOD_TRIGGER_SNAPSHOT, 0, 0);
	ptmod_freeze_settle(control->trace);
	return 0;
}

static int control_resume(struct control *control, union request *request)
{
	ptmod_freeze_resume(control->trace);
	return 0;
}

static int control_get_status(struct control *control, union request *request)
{
	request->status = (struct ptmod_status){};
	if (control->trace)
		ptmod_trace_status(control->trace, &request->status);
	return 0;
}

static int control_add_task(struct control *control, union request *request)
{
	struct ptmod_trace *trace = control->trace;
	pid_t number = request->add_task.pid;
	struct pid *pid;
	int err;

	if (!ptmod_follows_tasks(trace) || number < 0)
		return -EINVAL;
	/* Keeps the struct pid, to which no reference is taken. */
	rcu_read_lock();
	pid = number ? find_pid_ns(number, trace->pid_ns) : task_pid(current);
	err = ptmod_scope_attach(trace, pid);
	rcu_read_unlock();

	mutex_lock(&trace->places_lock);
	if (trace->has_places)
		ptmod_locate_all(trace);
	mutex_unlock(&trace->places_lock);
	ptmod_trace_update(trace, PTMOD_CAUSE_REQUEST);
	return err;
}

static int control_open_ring(struct control *control, union request *request)
{
	return ptmod_ring_dev_open(control->trace, request->open_ring.cpu);
}

static int control_set_ranges(struct control *control, union request *request)
{
	request->ranges.refusal = no_refusal;
	return ptmod_filter_set(control->trace, &request->ranges);
}

static int control_set_triggers(struct control *control, union request *request)
{
	request->triggers.refusal = no_refusal;
	return ptmod_triggers_set(control->trace, &request->triggers);
}

static int control_get_vm(struct control *control, union request *request)
{
	return ptmod_kvm_get_vm(control->trace, &request->vm);
}

static int control_hold_vms(struct control *control, union request *request)
{
	return ptmod_kvm_hold_vms(control->trace);
}

static int control_release_vm(struct control *control, union request *request)
{
	return ptmod_kvm_release_vm(control->trace, &request->vm_release);
}

static int control_set_vm_tasks(struct control *control, union request *request)
{
	return ptmod_kvm_set_tasks(control->trace, &request->vm_tasks);
}

static long switch_ioctl(struct ptmod_trace *trace, unsigned int number, unsigned long argument)
{
	if (number != PTMOD_IOC_THREAD_ON && number != PTMOD_IOC_THREAD_OFF)
		return -ENOTTY;
	if (!trace)
		return -ENXIO;
	if (argument)
		return -EINVAL;
	return ptmod_scope_switch_current(trace, number == PTMOD_IOC_THREAD_ON);
}

static long switch_file_ioctl(struct file *file, unsigned int number, unsigned long argument)
{
	return switch_ioctl(file->private_data, number, argument);
}

static int switch_file_release(struct inode *inode, struct file *file)
{
	ptmod_trace_put(file->private_data);
	return 0;
}

static const struct file_operations switch_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = switch_file_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.release = switch_file_release,
};

/* A file for traced programs: it can only turn the calling thread's tracing on and off. */
static int control_open_switch(struct control *control, union request *request)
{
	int fd;

	kref_get(&control->trace->kref);
	fd = anon_inode_getfd("[ptmod-switch]", &switch_fops, control->trace, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		ptmod_trace_put(control->trace);
	return fd;
}

static int control_open_notices(struct control *control, union request *request)
{
	return ptmod_notices_getfd(control->trace);
}

static int control_open_watches(struct control *control, union request *request)
{
	return ptmod_file_watches_getfd();
}

static int control_open_text(struct control *control, union request *request)
{
	return ptmod_text_log_open(control->trace);
}

static int control_open_kcode(struct control *control, union request *request)
{
	return ptmod_kcode_getfd();
}

static int control_pause_blackbox(struct control *control, union request *request)
{
	return ptmod_blackbox_pause_getfd();
}

static const struct command {
	unsigned int number;
	int (*handler)(struct control *control, union request *request);
	size_t size; /* of its struct, if it takes one */
	bool needs_no_trace;
} commands[] = {
	{ PTMOD_IOC_GET_CAPS, control_get_caps, sizeof(struct ptmod_caps), true },
	{ PTMOD_IOC_CONFIGURE, control_configure, sizeof(struct ptmod_config), true },
	{ PTMOD_IOC_START, control_start },
	{ PTMOD_IOC_STOP, control_stop },
	{ PTMOD_IOC_FLUSH, control_flush },
	{ PTMOD_IOC_SNAPSHOT, control_snapshot },
	{ PTMOD_IOC_RESUME, control_resume },
	{ PTMOD_IOC_GET_STATUS, control_get_status, sizeof(struct ptmod_status), true },
	{ PTMOD_IOC_ADD_TASK, control_add_task, sizeof(struct ptmod_add_task) },
	{ PTMOD_IOC_SET_RANGES, control_set_ranges, sizeof(struct ptmod_ranges) },
	{ PTMOD_IOC_SET_TRIGGERS, control_set_triggers, sizeof(struct ptmod_triggers) },
	{ PTMOD_IOC_GET_VM, control_get_vm, sizeof(struct ptmod_vm) },
	{ PTMOD_IOC_HOLD_VMS, control_hold_vms },
	{ PTMOD_IOC_RELEASE_VM, control_release_vm, sizeof(struct ptmod_vm_release) },
	{ PTMOD_IOC_SET_VM_TASKS, control_set_vm_tasks, sizeof(struct ptmod_vm_tasks) },
	{ PTMOD_IOC_OPEN_SWITCH, control_open_switch },
	{ PTMOD_IOC_OPEN_TEXT, control_open_text },
	{ PTMOD_IOC_OPEN_RING, control_open_ring, sizeof(struct ptmod_open_ring) },
	{ PTMOD_IOC_OPEN_NOTICES, control_open_notices },
	{ PTMOD_IOC_OPEN_WATCHES, control_open_watches, 0, true },
	{ PTMOD_IOC_OPEN_KCODE, control_open_kcode, 0, true },
	{ PTMOD_IOC_PAUSE_BLACKBOX, control_pause_blackbox, 0, true },
};

static int control_run(struct control *control, const struct command *command,
		       union request *request)
{
	int result = -ENXIO;

	if (mutex_lock_killable(&control->lock))
		return -EINTR;
	if (control->trace || command->needs_no_trace)
		result = command->handler(control, request);
	mutex_unlock(&control->lock);
	return result;
}

static int control_run_with_struct(struct control *control, const struct command *command,
				   void __user *argument)
{
	union request request;
	u32 size;
	int err;

	if (get_user(size, (u32 __user *)argument))
		return -EFAULT;
	if (size < sizeof(request.size))
		return -EINVAL;
	if (size > PAGE_SIZE)
		return -E2BIG;
	err = copy_struct_from_user(&request, command->size, argument, size);
	if (err)
		return err;
	err = control_run(control, command, &request);
	request.size = size;
	/* After a failure too: the struct holds the refusal. */
	if (_IOC_DIR(command->number) & _IOC_READ &&
	    copy_to_user(argument, &request, min3((size_t)size, command->size, sizeof(request))))
		return -EFAULT;
	return err;
}

static long control_ioctl(struct file *file, unsigned int number, unsigned long argument)
{
	struct control *control = file->private_data;

	for (const struct command *command = commands; command < commands + ARRAY_SIZE(commands);
	     command++) {
		if (command->number != number)
			continue;
		if (command->size)
			return control_run_with_struct(control, command, (void __user *)argument);
		return argument ? -EINVAL : control_run(control, command, NULL);
	}
	return switch_ioctl(control_trace(control), number, argument);
}

static __poll_t control_poll(struct file *file, poll_table *wait)
{
	struct ptmod_trace *trace = control_trace(file->private_data);
	__poll_t events = 0;

	if (!trace)
		return EPOLLERR;
	poll_wait(file, &trace->pollers, wait);
	/* In this order, because the last task can fire a trigger as it exits. */
	if (ptmod_finished(trace))
		events |= EPOLLHUP;
	if (ptmod_frozen(trace)) {
		ptmod_freeze_settle(trace);
		events |= EPOLLPRI;
	}
	return events;
}

static int control_open(struct inode *inode, struct file *file)
{
	struct control *control = kzalloc(sizeof(*control), GFP_KERNEL_ACCOUNT);

	if (!control)
		return -ENOMEM;
	mutex_init(&control->lock);
	control->file = file;
	file->private_data = control;
	return nonseekable_open(inode, file);
}

static int control_release(struct inode *inode, struct file *file)
{
	struct control *control = file->private_data;

	if (control->trace) {
		ptmod_ring_dev_remove(control->trace);
		ptmod_trace_close(control->trace);
	}
	kfree(control);
	return 0;
}

const struct file_operations ptmod_control_fops = {
	.owner = THIS_MODULE,
	.open = control_open,
	.release = control_release,
	.unlocked_ioctl = control_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.poll = control_poll,
};
