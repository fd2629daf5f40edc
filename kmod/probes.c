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
#include <trace/events/timer.h>
#ifdef HAVE_EXCEPTIONS_H
#include <trace/events/exceptions.h>
#else
#include <asm/trace/exceptions.h>
#endif

#include "freeze.h"
#include "kvm.h"
#include "locate.h"
#include "mappings.h"
#include "probes.h"
#include "ring.h"
#include "scope.h"
#include "signal.h"
#include "span.h"
#include "syscalls.h"
#include "task.h"
#include "trace.h"
#include "waits.h"

/* They are attached in this order and detached in reverse: exits are seen while forks are. */
enum {
	PROBE_SWITCH,
	PROBE_EXIT,
	PROBE_EXEC,
	PROBE_SIGNAL,
	PROBE_FORK,
	PROBE_SYSCALL,
	PROBE_SYSCALL_ENTER,
	/* For PTMOD_F_WAITS */
	PROBE_HRTIMER_EXIT,
	PROBE_HRTIMER,
	PROBE_TIMER_EXIT,
	PROBE_TIMER,
	PROBE_FAULT,
	PROBE_WAKING,
	PROBE_WAKING_ON_CPU,
	NR_PROBES
};

/* @state is that with which @prev called the scheduler, where the kernel tells. */
static __always_inline void switch_tasks(bool preempt, struct task_struct *prev,
					 struct task_struct *next, unsigned int state)
{
	/* A signal may have called the sleep off since then, or a waker may be at work. */
	unsigned int now = preempt ? TASK_RUNNING : ptmod_task_state(prev);
	struct ptmod_switch left = ptmod_span_switch(next, now == TASK_RUNNING ? now : now | state);

	if (left.next)
		ptmod_waits_switch(left.next, left.state);
}

#ifdef HAVE_SWITCH_PREV_STATE
static void probe_switch(void *unused, bool preempt, struct task_struct *prev,
			 struct task_struct *next, unsigned int prev_state)
{
	switch_tasks(preempt, prev, next, prev_state);
}
#else
static void probe_switch(void *unused, bool preempt, struct task_struct *prev,
			 struct task_struct *next)
{
	switch_tasks(preempt, prev, next, 0);
}
#endif

static void probe_fault(void *unused, unsigned long address, struct pt_regs *regs,
			unsigned long error_code)
{
	ptmod_waits_fault(regs);
}

#ifdef HAVE_HRTIMER_NOW_POINTER
static void probe_hrtimer(void *unused, struct hrtimer *timer, ktime_t *now)
#else
static void probe_hrtimer(void *unused, struct hrtimer *timer, ktime_t now)
#endif
{
	ptmod_waits_timer(true);
}

static void probe_hrtimer_exit(void *unused, struct hrtimer *timer)
{
	ptmod_waits_timer(false);
}

static void probe_timer(void *unused, struct timer_list *timer, unsigned long clock)
{
	ptmod_waits_timer(true);
}

static void probe_timer_exit(void *unused, struct timer_list *timer)
{
	ptmod_waits_timer(false);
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
	struct ptmod_task *task;

	/* For the table: in newer kernels this probe can be preempted. */
	rcu_read_lock();
	ptmod_for_each_entry(task, current) {
		if (task->trace->config.flags & PTMOD_F_SYSCALLS)
			ptmod_syscall_enter(task, regs, number);
	}
	rcu_read_unlock();
	ptmod_mappings_enter(regs, number);
}

static void probe_syscall_exit(void *unused, struct pt_regs *regs, long result)
{
	struct ptmod_task *task;

	/* For the table: in newer kernels this probe can be preempted. */
	rcu_read_lock();
	ptmod_for_each_entry(task, current) {
		if (task->trace->config.flags & PTMOD_F_SYSCALLS)
			ptmod_syscall_exit(task, regs, result);
		if (READ_ONCE(task->trace->watches_mappings) &&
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
	[PROBE_HRTIMER_EXIT] = { "hrtimer_expire_exit", probe_hrtimer_exit, true },
	[PROBE_HRTIMER] = { "hrtimer_expire_entry", probe_hrtimer, true },
	[PROBE_TIMER_EXIT] = { "timer_expire_exit", probe_timer_exit, true },
	[PROBE_TIMER] = { "timer_expire_entry", probe_timer, true },
	[PROBE_FAULT] = { "page_fault_user", probe_fault, true },
	[PROBE_WAKING] = { "sched_waking", ptmod_waits_wake_task, true },
	[PROBE_WAKING_ON_CPU] = { "sched_waking", ptmod_waits_wake_on_cpu, true },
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
	check_trace_callback_type_hrtimer_expire_exit(probe_hrtimer_exit);
	check_trace_callback_type_hrtimer_expire_entry(probe_hrtimer);
	check_trace_callback_type_timer_expire_exit(probe_timer_exit);
	check_trace_callback_type_timer_expire_entry(probe_timer);
	check_trace_callback_type_page_fault_user(probe_fault);
	check_trace_callback_type_sched_waking(ptmod_waits_wake_task);
	check_trace_callback_type_sched_waking(ptmod_waits_wake_on_cpu);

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
	if (i == PROBE_HRTIMER_EXIT && !users[i])
		ptmod_waits_reset();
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

static int probes_attach_range(struct ptmod_trace *trace, unsigned int first, unsigned int last)
{
	int err = 0;

	for (unsigned int i = first; i <= last && !err; i++)
		err = probes_attach_one(trace, i);
	return err;
}

int ptmod_probes_attach(struct ptmod_trace *trace)
{
	int err = probes_attach_range(trace, PROBE_SWITCH,
				      ptmod_follows_tasks(trace) ? PROBE_FORK : PROBE_SIGNAL);

	if (!err && trace->config.flags & PTMOD_F_SYSCALLS)
		err = probes_attach_range(trace, PROBE_SYSCALL, PROBE_SYSCALL_ENTER);
	if (!err && trace->config.flags & PTMOD_F_WAITS)
		err = probes_attach_range(trace, PROBE_HRTIMER_EXIT, PROBE_FAULT) ?:
			      probes_attach_one(trace, ptmod_follows_tasks(trace) ?
							       PROBE_WAKING :
							       PROBE_WAKING_ON_CPU);
	return err;
}

/* This one slows every system call of the machine a little, so it is attached on demand. */
int ptmod_probes_watch_mappings(struct ptmod_trace *trace)
{
	WRITE_ONCE(trace->watches_mappings, true);
	return probes_attach_one(trace, PROBE_SYSCALL);
}

/* Likewise, for notices. */
int ptmod_probes_watch_calls(struct ptmod_trace *trace)
{
	return probes_attach_one(trace, PROBE_SYSCALL_ENTER);
}

void ptmod_probes_detach(struct ptmod_trace *trace)
{
	for (unsigned int i = NR_PROBES; i--;)
		probes_detach_one(trace, i);
}
