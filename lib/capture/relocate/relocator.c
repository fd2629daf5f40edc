// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Handles one stop at a time. Each begins by taking the thread out of the copies, so that whatever
 * the kernel does next, such as to build a signal frame or to fork, it does with the program's own
 * registers. A thread that is out of the copies can be detached at any time.
 */
#include <linux/audit.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "capture/host.h"
#include "capture/relocate/relocator.h"
#include "capture/relocate/sleeper.h"
#include "capture/relocate/syscalls.h"

/* Without its tracer, a task would stop for ever at its next trap. */
#define OPTIONS                                                                                   \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | \
	 PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL)

#define MAX_WARNINGS 8
#define STRAY_NS 5000000
#define RETRY_NS 5000000

struct relocator {
	struct relocator_opts opts;
	pthread_t thread;
	sem_t started;
	int start_error;
	struct sleeper waker; /* it is killed to make the thread quit */
	struct sleeper tick;
	int waker_fd, tick_fd;
	struct waiter waiter;
	struct records records;
	struct effect_cache effects;
	VEC(struct task *) tasks;
	struct map by_tid;
	size_t nr_held, nr_warnings;
	bool quitting;
};

static struct task *find_task(const struct relocator *relocator, int32_t tid)
{
	const uint64_t *slot = map_find(&relocator->by_tid, tid, 0);

	return slot ? (struct task *)(uintptr_t)*slot : NULL;
}

static struct task *add_task(struct relocator *relocator, int32_t tid)
{
	uint64_t *slot = map_insert(&relocator->by_tid, tid, 0);
	struct task *task = slot ? calloc(1, sizeof(*task)) : NULL;

	if (!task || vec_push(&relocator->tasks, task)) {
		free(task);
		error_nomem(&relocator->records.err);
		return NULL;
	}
	*slot = (uintptr_t)task;
	task->tracee = (struct tracee){ &relocator->waiter, tid, tid };
	task->releasing = relocator->quitting;
	return task;
}

static void drop_space(struct task *task)
{
	if (task->space)
		address_space_part(task->space, task->tracee.pid, task->area);
	task->space = NULL;
}

static void remove_task(struct relocator *relocator, struct task *task)
{
	size_t index = relocator->tasks.len - 1;

	while (relocator->tasks.at[index] != task)
		index--;
	vec_remove(&relocator->tasks, index);
	*map_find(&relocator->by_tid, task->tracee.tid, 0) = 0;
	relocator->nr_held -= task->held;
	drop_space(task);
	free(task);
}

static void interrupt(const struct task *task)
{
	ptrace(PTRACE_INTERRUPT, task->tracee.tid, 0, 0);
}

/* Makes sure that a tick is coming. */
static bool want_tick(struct relocator *relocator, uint64_t ns)
{
	return relocator->tick.pid || !sleeper_start(&relocator->tick, ns, &relocator->tick_fd);
}

static void on_tick(struct relocator *relocator)
{
	relocator->tick.pid = 0;
	close_fd(&relocator->tick_fd);
	vec_for_each(task, &relocator->tasks) {
		if (relocator->quitting || !((*task)->strayed || (*task)->timers.blocked))
			continue;
		interrupt(*task);
		/* Any other stop that comes first takes the place of that one. */
		want_tick(relocator, RETRY_NS);
	}
}

/* For a stop after which the thread runs the program, and not the kernel's signal code. */
static void make_progress(struct relocator *relocator, struct task *task,
			  const struct user_regs_struct *regs)
{
	uint64_t ns = task->releasing || is_interrupted_call(regs) ?
			      0 :
			      timers_block(&task->timers, task->tracee.tid);

	if (ns && !want_tick(relocator, ns))
		timers_unblock(&task->timers, task->tracee.tid);
}

/* May free @task. A request fails only for a task that is being killed, and that is reported. */
static void resume(struct relocator *relocator, struct task *task, long signal)
{
	int32_t tid = task->tracee.tid;
	bool watched = !task->in_copies && (task->space || task->after_exec);

	if (task->releasing)
		timers_unblock(&task->timers, tid);
	if (!task->releasing || task->owes_stop)
		ptrace(watched || task->timers.blocked ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0,
		       signal);
	else if (!ptrace(PTRACE_DETACH, tid, 0, signal))
		remove_task(relocator, task);
}

static void release(struct relocator *relocator, struct task *task, const char *problem,
		    bool only_thread)
{
	if (problem && !task->releasing && relocator->nr_warnings++ < MAX_WARNINGS)
		relocator->opts.warn(relocator->opts.arg, task->tracee.pid, problem);
	task->releasing = true;
	vec_for_each(other, &relocator->tasks) {
		if (!only_thread && task->space && (*other)->space == task->space &&
		    *other != task) {
			(*other)->releasing = true;
			interrupt(*other);
		}
	}
}

static void release_for_error(struct relocator *relocator, struct task *task, int status)
{
	if (status != -ESRCH)
		release(relocator, task, relocator->records.err.code ? NULL : strerror(-status),
			false);
}

static void take_space(struct relocator *relocator, struct task *task, struct address_space *space)
{
	task->area = address_space_join(space, task->tracee.pid);
	if (task->area)
		task->space = space;
	else
		release(relocator, task, "it has too many threads", true);
}

static void hold(struct relocator *relocator, struct task *task, int32_t awaited)
{
	task->held = true;
	task->awaited = awaited;
	relocator->nr_held++;
}

static bool has_to_wait(const struct relocator *relocator, const struct task *task)
{
	vec_for_each(each, &relocator->tasks) {
		const struct task *other = *each;

		if (other->releasing && !other->held &&
		    (other->in_copies || other->tracee.tid == task->awaited))
			return true;
	}
	return false;
}

static void resume_held(struct relocator *relocator)
{
	for (size_t i = relocator->tasks.len; relocator->nr_held && i--;) {
		struct task *task = relocator->tasks.at[i];

		if (!task->held || has_to_wait(relocator, task))
			continue;
		task->held = false;
		relocator->nr_held--;
		resume(relocator, task, 0);
	}
}

static void on_syscall_entry(struct relocator *relocator, struct task *task,
			     const struct user_regs_struct *regs, uint32_t arch)
{
	struct syscall_needs needs = { .problem = "it makes 32-bit system calls" };
	struct task *debugged;

	if (arch == AUDIT_ARCH_X86_64)
		needs = syscall_begins(task, regs);
	debugged = needs.debugged ? find_task(relocator, needs.debugged) : NULL;
	if (debugged && debugged != task) {
		release(relocator, debugged, "it is being debugged", true);
		interrupt(debugged);
	}
	if (needs.problem)
		release(relocator, task, needs.problem, needs.only_thread);
	if (needs.problem || debugged)
		hold(relocator, task, needs.debugged);
	else
		resume(relocator, task, 0);
}

/* Writes through that file would change code unseen. In a PID namespace the id may be the opener's. */
static bool gives_way_to_writer(struct relocator *relocator, struct task *task,
				const struct user_regs_struct *regs)
{
	int32_t id = syscall_opened_memory(task, regs);
	struct task *written = id ? find_task(relocator, id) : NULL;

	if (!id)
		return false;
	release(relocator, task, "it can change code through /proc/PID/mem", false);
	if (written && written->space != task->space) {
		release(relocator, written, "its code can be changed through /proc/PID/mem", false);
		interrupt(written);
	}
	hold(relocator, task, 0);
	return true;
}

static void start_program(struct relocator *relocator, struct task *task,
			  const struct user_regs_struct *regs)
{
	struct address_space *space;
	int status;

	task->after_exec = false;
	if (task->releasing)
		return;
	if (regs->cs != USER_CS) {
		release(relocator, task, "it is a 32-bit program", true);
		return;
	}
	status = address_space_create(&space, &task->tracee, &relocator->records,
				      &relocator->effects, watched_syscalls, NR_SYSCALLS);
	if (status)
		release_for_error(relocator, task, status);
	else
		take_space(relocator, task, space);
}

static void on_syscall(struct relocator *relocator, struct task *task,
		       struct user_regs_struct *regs)
{
	struct __ptrace_syscall_info info;

	if (ptrace(PTRACE_GET_SYSCALL_INFO, task->tracee.tid, sizeof(info), &info) <= 0)
		return;
	/* The thread stops in the copies only while its timers are blocked. */
	if (!task->in_copies || !runtime_holds(regs->rip))
		timers_unblock(&task->timers, task->tracee.tid);
	if (task->in_copies) {
		if (task->releasing)
			interrupt(task);
		ptrace(task->timers.blocked ? PTRACE_SYSCALL : PTRACE_CONT, task->tracee.tid, 0, 0);
		return;
	}
	task->owes_stop = false;
	task->strayed = false;
	if (info.op == PTRACE_SYSCALL_INFO_ENTRY && task->space) {
		on_syscall_entry(relocator, task, regs, info.arch);
		return;
	}
	if (task->after_exec) {
		start_program(relocator, task, regs);
	} else if (task->space && gives_way_to_writer(relocator, task, regs)) {
		return;
	} else if (task->space && syscall_ends(task, regs)) {
		vec_for_each(other, &relocator->tasks) {
			if ((*other)->space == task->space && (*other)->in_copies)
				interrupt(*other);
		}
	}
	/* Whether it is to fail so is decided in the kernel's signal code, at the next stop. */
	if ((int64_t)regs->orig_rax >= 0 && (int64_t)regs->rax == -EINTR) {
		interrupt(task);
		ptrace(PTRACE_SYSCALL, task->tracee.tid, 0, 0);
		return;
	}
	make_progress(relocator, task, regs);
	task_enter_copies(task, regs, false);
	ptrace(PTRACE_SETREGS, task->tracee.tid, 0, regs);
	resume(relocator, task, 0);
}

/* A thread's first stop, one that we asked for, or job control. */
static void on_event_stop(struct relocator *relocator, struct task *task,
			  struct user_regs_struct *regs, int signal)
{
	bool was_in_copies = task->in_copies;

	task->owes_stop |= task_leave_copies(task, regs) != TRAP_NONE;
	if (was_in_copies || task->strayed)
		task->left_at = regs->rip;
	task->strayed = false;
	timers_unblock(&task->timers, task->tracee.tid);
	if (signal == SIGTRAP) {
		syscall_hide_wakeup(regs);
		make_progress(relocator, task, regs);
		task_enter_copies(task, regs, false);
	}
	ptrace(PTRACE_SETREGS, task->tracee.tid, 0, regs);
	if (signal == SIGTRAP || task->releasing)
		resume(relocator, task, 0);
	else
		ptrace(PTRACE_LISTEN, task->tracee.tid, 0, 0);
}

static bool is_at_syscall(const struct task *task, const struct user_regs_struct *regs)
{
	uint16_t code;

	return pread(task->space->memory_fd, &code, sizeof(code), (off_t)regs->rip) ==
		       sizeof(code) &&
	       code == 0x050f;
}

static void on_trap(struct relocator *relocator, struct task *task, struct user_regs_struct *regs,
		    enum trap trap)
{
	int status = trap == TRAP_MISS && !task->releasing ?
			     address_space_resolve(task->space, &task->tracee, regs->rip) :
			     0;

	if (status == -ESRCH)
		return;
	if (status < 0)
		release_for_error(relocator, task, status);
	if (status > 0)
		task_enter_copies(task, regs, true);
	/* From a system call it comes back by itself. */
	task->strayed = trap && !status && !task->releasing && !is_at_syscall(task, regs) &&
			want_tick(relocator, STRAY_NS);
	task->left_at = regs->rip;
	ptrace(PTRACE_SETREGS, task->tracee.tid, 0, regs);
	resume(relocator, task, 0);
}

static bool names_instruction(const siginfo_t *info)
{
	return info->si_code > 0 &&
	       (info->si_signo == SIGILL || info->si_signo == SIGFPE || info->si_signo == SIGTRAP);
}

static void on_signal(struct relocator *relocator, struct task *task, struct user_regs_struct *regs)
{
	int32_t tid = task->tracee.tid;
	uint64_t ip = regs->rip;
	siginfo_t info;
	enum trap trap;
	bool ours;

	if (ptrace(PTRACE_GETSIGINFO, tid, 0, &info))
		return;
	/* At RLIMIT_SIGPENDING, a signal comes without its sender. */
	ours = info.si_signo == SIGSTOP &&
	       (info.si_code == SI_TKILL || (info.si_code == SI_USER && !info.si_pid));
	if (ours && task->owes_stop && !task->releasing) {
		task->owes_stop = false;
		if (ip != runtime_address(runtime_miss_trapped) &&
		    ip != runtime_address(runtime_leave_trapped)) {
			resume(relocator, task, 0);
			return;
		}
	}
	trap = task_leave_copies(task, regs);
	if (ours && (trap || task->owes_stop)) {
		task->owes_stop = false;
		on_trap(relocator, task, regs, trap);
		return;
	}
	timers_unblock(&task->timers, tid);
	timers_note_signal(&task->timers, &info, !runtime_holds(ip) && ip != task->left_at);
	task->strayed = false;
	task->owes_stop |= trap != TRAP_NONE;
	task->left_at = regs->rip;
	if (names_instruction(&info) && (uintptr_t)info.si_addr == ip) {
		info.si_addr = (void *)(uintptr_t)regs->rip;
		ptrace(PTRACE_SETSIGINFO, tid, 0, &info);
	}
	syscall_hide_wakeup(regs);
	ptrace(PTRACE_SETREGS, tid, 0, regs);
	/* That stop comes at the handler's first instruction, or where the program goes on. */
	if (task->space && !task->releasing)
		interrupt(task);
	resume(relocator, task, info.si_signo);
}

static void on_clone(struct relocator *relocator, struct task *parent, int32_t tid)
{
	struct task *task = find_task(relocator, tid) ?: add_task(relocator, tid);
	bool is_thread = parent->clone_flags & CLONE_THREAD;
	struct address_space *space = parent->space;
	int status = 0;

	parent->cloning = false;
	if (!task)
		return;
	if (is_thread)
		task->tracee.pid = parent->tracee.pid;
	task->releasing |= parent->releasing || !space || (!is_thread && !relocator->opts.children);
	if (!task->releasing && !(parent->clone_flags & CLONE_VM))
		status = address_space_fork(&space, &task->tracee, space, parent->clone_generation);
	if (status)
		release_for_error(relocator, task, status);
	else if (!task->releasing)
		take_space(relocator, task, space);
	/* It stops again before it runs anything. */
	if (task->unclaimed) {
		task->unclaimed = false;
		interrupt(task);
		ptrace(PTRACE_CONT, tid, 0, 0);
	}
}

/* The thread that called exec has taken the leader's id. */
static void on_exec(struct relocator *relocator, int32_t tid, int32_t former)
{
	struct task *task = find_task(relocator, former);
	bool releasing = task && task->releasing;

	if (task)
		remove_task(relocator, task);
	task = find_task(relocator, tid);
	if (task)
		remove_task(relocator, task);
	task = add_task(relocator, tid);
	if (!task) {
		ptrace(PTRACE_DETACH, tid, 0, 0);
		return;
	}
	task->releasing |= releasing;
	task->after_exec = true;
	resume(relocator, task, 0);
}

/* A parent that is killed in a fork never tells of its child. */
static void on_gone(struct relocator *relocator, struct task *task)
{
	bool cloning = task->cloning;

	remove_task(relocator, task);
	for (size_t i = relocator->tasks.len; cloning && i--;) {
		struct task *orphan = relocator->tasks.at[i];

		if (orphan->unclaimed) {
			orphan->releasing = true;
			resume(relocator, orphan, 0);
		}
	}
}

static void quit(struct relocator *relocator)
{
	relocator->quitting = true;
	if (relocator->tick.pid)
		syscall(SYS_pidfd_send_signal, relocator->tick_fd, SIGKILL, NULL, 0);
	for (size_t i = relocator->tasks.len; i--;) {
		struct task *task = relocator->tasks.at[i];

		task->releasing = true;
		if (task->unclaimed)
			resume(relocator, task, 0);
		else
			interrupt(task);
	}
}

static void on_stop(struct relocator *relocator, const struct stop *stop)
{
	struct task *task = find_task(relocator, stop->tid);
	struct user_regs_struct regs;
	unsigned long other;

	if (stop->gone) {
		if (task)
			on_gone(relocator, task);
	} else if (stop->event == PTRACE_EVENT_EXEC) {
		if (!ptrace(PTRACE_GETEVENTMSG, stop->tid, 0, &other))
			on_exec(relocator, stop->tid, (int32_t)other);
	} else if (!task) {
		task = relocator->quitting ? NULL : add_task(relocator, stop->tid);
		if (task)
			task->unclaimed = true;
		else
			ptrace(PTRACE_DETACH, stop->tid, 0, 0);
	} else if (stop->event && stop->event != PTRACE_EVENT_STOP) {
		if (!ptrace(PTRACE_GETEVENTMSG, stop->tid, 0, &other))
			on_clone(relocator, task, (int32_t)other);
		resume(relocator, task, 0);
	} else if (ptrace(PTRACE_GETREGS, stop->tid, 0, &regs)) {
		return;
	} else if (stop->event) {
		on_event_stop(relocator, task, &regs, stop->signal);
	} else if (stop->signal == SYSCALL_STOP) {
		on_syscall(relocator, task, &regs);
	} else {
		on_signal(relocator, task, &regs);
	}
}

static int attach(struct relocator *relocator)
{
	int32_t pid = relocator->opts.command->pid;
	int error = sleeper_start(&relocator->waker, INT64_MAX, &relocator->waker_fd);

	if (error || (add_task(relocator, pid) && !ptrace(PTRACE_SEIZE, pid, 0, OPTIONS)))
		return error;
	error = errno;
	kill(relocator->waker.pid, SIGKILL);
	waitpid(relocator->waker.pid, NULL, __WALL);
	return error;
}

/* Blocked here, each SIGCHLD would wake another thread only to be ignored. */
static void ignore_stops(void)
{
	struct sigaction action;
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	if (!sigaction(SIGCHLD, NULL, &action) && action.sa_handler == SIG_DFL)
		pthread_sigmask(SIG_UNBLOCK, &child, NULL);
}

static void *run_relocator(void *arg)
{
	struct relocator *relocator = arg;
	int error = attach(relocator);
	struct stop stop;

	relocator->start_error = error;
	sem_post(&relocator->started);
	if (error)
		return NULL;
	ignore_stops();
	records_add_runtime(&relocator->records);
	while (waiter_next(&relocator->waiter, &stop)) {
		if (stop.tid == relocator->waker.pid) {
			relocator->waker.pid = 0;
			quit(relocator);
		} else if (stop.tid == relocator->tick.pid) {
			on_tick(relocator);
		} else {
			on_stop(relocator, &stop);
		}
		if (relocator->records.err.code && !relocator->quitting) {
			relocator->opts.fail(relocator->opts.arg, &relocator->records.err);
			quit(relocator);
		}
		resume_held(relocator);
	}
	return NULL;
}

static void destroy(struct relocator *relocator)
{
	while (relocator->tasks.len)
		remove_task(relocator, relocator->tasks.at[relocator->tasks.len - 1]);
	vec_free(&relocator->tasks);
	vec_free(&relocator->waiter.deferred);
	map_free(&relocator->by_tid);
	effect_cache_free(&relocator->effects);
	close_fd(&relocator->waker_fd);
	sem_destroy(&relocator->started);
	free(relocator);
}

int relocator_start(struct relocator **result, const struct relocator_opts *opts,
		    struct ptmod_error *err)
{
	struct relocator *relocator = calloc(1, sizeof(*relocator));
	int status;

	if (!relocator)
		return error_nomem(err);
	relocator->opts = *opts;
	relocator->waker_fd = -1;
	relocator->tick_fd = -1;
	relocator->waiter.command = opts->command;
	relocator->records.consumers = opts->consumers;
	sem_init(&relocator->started, 0, 0);
	status = host_thread(&relocator->thread, "ptmod-mem", run_relocator, relocator, err);
	while (!status && sem_wait(&relocator->started))
		continue;
	if (!status && relocator->start_error) {
		pthread_join(relocator->thread, NULL);
		status = error_set(
			err, -relocator->start_error,
			"--mem cannot take control of the command with ptrace: %s; see kernel.yama.ptrace_scope, and run ptdump outside any debugger",
			strerror(relocator->start_error));
	}
	if (status)
		destroy(relocator);
	else
		*result = relocator;
	return status;
}

void relocator_stop(struct relocator **relocator)
{
	if (!*relocator)
		return;
	syscall(SYS_pidfd_send_signal, (*relocator)->waker_fd, SIGKILL, NULL, 0);
	pthread_join((*relocator)->thread, NULL);
	destroy(*relocator);
	*relocator = NULL;
}
