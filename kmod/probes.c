// SPDX-License-Identifier: GPL-2.0
/*
 * The tracepoints through which a trace learns of tasks. Those that fire often have one probe for
 * all traces, which looks the task up. For the rest, each trace attaches its own.
 *
 * Probes cannot sleep, and that of sched_switch runs under the scheduler's locks with interrupts
 * off. They hold no reference: the trace's close waits for them. trace->probes changes under the
 * lock of the trace's file, or while nobody else can reach the trace.
 */
#include <linux/binfmts.h>
#include <linux/sched/signal.h>
#include <linux/tracepoint.h>
#include <trace/events/sched.h>
#include <trace/events/signal.h>
#include <trace/events/syscalls.h>
#include <trace/events/task.h>

#include "freeze.h"
#include "kvm.h"
#include "locate.h"
#include "mappings.h"
#include "probes.h"
#include "ring.h"
#include "scope.h"
#include "signal.h"
#include "span.h"
#include "task.h"
#include "trace.h"

/* They are attached in this order and detached in reverse: exits are seen while forks are. */
enum {
	PROBE_SWITCH,
	PROBE_EXIT,
	PROBE_EXEC,
	PROBE_SIGNAL,
	PROBE_FORK,
	PROBE_SYSCALL,
	PROBE_SYSCALL_ENTER,
	NR_PROBES
};

#ifdef HAVE_SWITCH_PREV_STATE
static void probe_switch(void *unused, bool preempt, struct task_struct *prev,
			 struct task_struct *next, unsigned int prev_state)
#else
static void probe_switch(void *unused, bool preempt, struct task_struct *prev,
			 struct task_struct *next)
#endif
{
	ptmod_span_switch(next);
}

#ifdef HAVE_U64_CLONE_FLAGS
static void probe_new_task(void *trace, struct task_struct *child, u64 clone_flags)
#else
static void probe_new_task(void *trace, struct task_struct *child, unsigned long clone_flags)
#endif
{
	ptmod_scope_fork(trace, child);
}

static void probe_exec(void *trace, struct task_struct *task, pid_t old_pid,
		       struct linux_binprm *binprm)
{
	ptmod_kvm_process_left(trace);
	ptmod_scope_exec(trace);
}

#ifdef HAVE_EXIT_GROUP_DEAD
static void probe_exit(void *trace, struct task_struct *task, bool group_dead)
#else
static void probe_exit(void *trace, struct task_struct *task)
#endif
{
	if (!atomic_read(&task->signal->live))
		ptmod_kvm_process_left(trace);
	ptmod_freeze_on_exit(trace);
	ptmod_scope_exit(trace);
}

static void probe_signal(void *trace, int signal, struct kernel_siginfo *info,
			 struct k_sigaction *action)
{
	ptmod_signal_deliver(trace, signal, info, action);
	if (action->sa.sa_handler == SIG_DFL && !sig_kernel_ignore(signal) &&
	    !sig_kernel_stop(signal))
		ptmod_mappings_die(trace);
}

static void probe_syscall_enter(void *unused, struct pt_regs *regs, long number)
{
	ptmod_mappings_enter(regs, number);
}

static void probe_syscall_exit(void *unused, struct pt_regs *regs, long result)
{
	struct ptmod_task *task;

	/* For the table: in newer kernels this probe can be preempted. */
	rcu_read_lock();
	ptmod_for_each_entry(task, current) {
		if (test_bit(PROBE_SYSCALL, &task->trace->probes) &&
		    ptmod_locate_is_stale(task, regs, result))
			ptmod_task_work_request(task, PTMOD_TASK_WORK_REMAP);
	}
	rcu_read_unlock();
}

static struct {
	const char *name;
	void *function;
	bool shared;
	struct tracepoint *tracepoint;
} probes[NR_PROBES] __ro_after_init = {
	[PROBE_SWITCH] = { "sched_switch", probe_switch, true },
	[PROBE_EXIT] = { "sched_process_exit", probe_exit },
	[PROBE_EXEC] = { "sched_process_exec", probe_exec },
	[PROBE_SIGNAL] = { "signal_deliver", probe_signal },
	[PROBE_FORK] = { "task_newtask", probe_new_task },
	[PROBE_SYSCALL] = { "sys_exit", probe_syscall_exit, true },
	[PROBE_SYSCALL_ENTER] = { "sys_enter", probe_syscall_enter, true },
};

static DEFINE_MUTEX(users_lock);
static unsigned int users[NR_PROBES];

static void __init probes_match(struct tracepoint *tracepoint, void *unused)
{
	for (unsigned int i = 0; i < NR_PROBES; i++) {
		if (!strcmp(tracepoint->name, probes[i].name))
			probes[i].tracepoint = tracepoint;
	}
}

int __init ptmod_probes_init(void)
{
	/* Registration by name checks no types, so let the compiler. */
	check_trace_callback_type_sched_switch(probe_switch);
	check_trace_callback_type_sched_process_exit(probe_exit);
	check_trace_callback_type_sched_process_exec(probe_exec);
	check_trace_callback_type_signal_deliver(probe_signal);
	check_trace_callback_type_task_newtask(probe_new_task);
	check_trace_callback_type_sys_exit(probe_syscall_exit);
	check_trace_callback_type_sys_enter(probe_syscall_enter);

	/* The probes allocate memory and wake tasks, with preemption off. */
	if (IS_ENABLED(CONFIG_PREEMPT_RT)) {
		pr_err("this driver does not support PREEMPT_RT kernels\n");
		return -EOPNOTSUPP;
	}
	for_each_kernel_tracepoint(probes_match, NULL);
	for (unsigned int i = 0; i < NR_PROBES; i++) {
		if (!probes[i].tracepoint) {
			pr_err("this kernel lacks the tracepoint %s\n", probes[i].name);
			return -ENOENT;
		}
	}
	return 0;
}

static int probes_attach_one(struct ptmod_trace *trace, unsigned int i)
{
	int err = 0;

	if (test_bit(i, &trace->probes))
		return 0;
	mutex_lock(&users_lock);
	if (!probes[i].shared || !users[i])
		err = tracepoint_probe_register(probes[i].tracepoint, probes[i].function,
						probes[i].shared ? NULL : trace);
	if (!err) {
		users[i]++;
		set_bit(i, &trace->probes);
	}
	mutex_unlock(&users_lock);
	return err;
}

static void probes_detach_one(struct ptmod_trace *trace, unsigned int i)
{
	if (!test_and_clear_bit(i, &trace->probes))
		return;
	mutex_lock(&users_lock);
	if (!--users[i] || !probes[i].shared)
		tracepoint_probe_unregister(probes[i].tracepoint, probes[i].function,
					    probes[i].shared ? NULL : trace);
	mutex_unlock(&users_lock);
}

int ptmod_probes_attach(struct ptmod_trace *trace)
{
	unsigned int last = ptmod_follows_tasks(trace) ? PROBE_FORK : PROBE_SIGNAL;
	int err = 0;

	for (unsigned int i = 0; i <= last && !err; i++)
		err = probes_attach_one(trace, i);
	return err;
}

/* This one slows every system call of the machine a little, so it is only for places in files. */
int ptmod_probes_watch_mappings(struct ptmod_trace *trace)
{
	return probes_attach_one(trace, PROBE_SYSCALL);
}

/* Likewise, and only for notices. */
int ptmod_probes_watch_calls(struct ptmod_trace *trace)
{
	return probes_attach_one(trace, PROBE_SYSCALL_ENTER);
}

void ptmod_probes_detach(struct ptmod_trace *trace)
{
	for (unsigned int i = NR_PROBES; i--;)
		probes_detach_one(trace, i);
}
