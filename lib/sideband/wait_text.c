// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* System calls and waits in words. Calls look as in strace, but all arguments are numbers. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include <ptmod/waits.h>

#include "sideband/syscall_table.h"

static const struct syscall_info *info_of(const struct ptmod_syscall *syscall)
{
	return syscall_info(syscall->number, syscall->flags & PTMOD_SYSCALL_I386);
}

const char *ptmod_syscall_name(const struct ptmod_syscall *syscall)
{
	return info_of(syscall)->name;
}

static int errno_of(const struct ptmod_syscall *syscall)
{
	return syscall->result < 0 && syscall->result >= -MAX_ERRNO ? (int)-syscall->result : 0;
}

const char *ptmod_syscall_error(const struct ptmod_syscall *syscall)
{
	static const char *const restarts[] = { "ERESTARTSYS", "ERESTARTNOINTR", "ERESTARTNOHAND",
						"ENOIOCTLCMD", "ERESTART_RESTARTBLOCK" };
	int error = errno_of(syscall);

	if (error >= FIRST_RESTART && error <= LAST_RESTART)
		return restarts[error - FIRST_RESTART];
	return !error ? NULL : error == NOT_SUPPORTED ? "ENOTSUPP" : strerrorname_np(error);
}

static char *put_name(char *to, const struct ptmod_syscall *syscall)
{
	const char *name = ptmod_syscall_name(syscall);

	return name ? stpcpy(to, name) : to + sprintf(to, "syscall_%" PRIu32, syscall->number);
}

static char *put_argument(char *to, const struct ptmod_syscall *syscall, size_t index)
{
	const char *kinds = info_of(syscall)->args;
	int kind = index < strlen(kinds) ? kinds[index] : 'p';
	uint64_t value = syscall->args[index];

	if (kind == 'd' && (int32_t)value == AT_FDCWD)
		return stpcpy(to, "AT_FDCWD");
	if (kind == 'd' || kind == 'i' || (kind == 'l' && syscall->flags & PTMOD_SYSCALL_I386))
		return to + sprintf(to, "%" PRId32, (int32_t)value);
	if (kind == 'l')
		return to + sprintf(to, "%" PRId64, (int64_t)value);
	if (kind == 'u' || kind == 'z')
		return to + sprintf(to, "%" PRIu64, kind == 'u' ? (uint32_t)value : value);
	if (kind == 'o')
		return to + sprintf(to, "%#o", (uint16_t)value);
	return to + sprintf(to, "%#" PRIx64, kind == 'x' ? (uint32_t)value : value);
}

static bool is_called(const struct ptmod_syscall *syscall, const char *prefix)
{
	const char *name = ptmod_syscall_name(syscall);

	return name && !strncmp(name, prefix, strlen(prefix));
}

static void put_result(char *to, const struct ptmod_syscall *syscall)
{
	const char *name = ptmod_syscall_error(syscall);
	int error = errno_of(syscall);

	if (!(syscall->flags & PTMOD_SYSCALL_RETURNED))
		stpcpy(to, "?");
	else if (syscall_is_restarted(syscall))
		sprintf(to, "? %s", name);
	else if (name)
		sprintf(to, "-1 %s", name);
	else if (error)
		sprintf(to, "-1 errno %d", error);
	else if (is_called(syscall, "mmap") || is_called(syscall, "mremap") ||
		 is_called(syscall, "brk") || is_called(syscall, "shmat"))
		sprintf(to, "%#" PRIx64, (uint64_t)syscall->result);
	else
		sprintf(to, "%" PRId64, syscall->result);
}

void ptmod_syscall_text(const struct ptmod_syscall *syscall, char *text)
{
	if (!syscall) {
		stpcpy(text, "syscall(?) = ?");
		return;
	}
	text = stpcpy(put_name(text, syscall), "(");
	for (size_t i = 0; i < syscall->nr_args; i++)
		text = put_argument(stpcpy(text, i ? ", " : ""), syscall, i);
	put_result(stpcpy(text, ") = "), syscall);
}

void ptmod_syscall_brief(const struct ptmod_syscall *syscall, char *text)
{
	text = stpcpy(put_name(text, syscall), "(");
	if (syscall->nr_args && (*info_of(syscall)->args == 'd' || is_called(syscall, "futex")))
		text = put_argument(text, syscall, 0);
	stpcpy(text, ")");
}

const char *ptmod_wait_reason_name(enum ptmod_wait_reason reason)
{
	static const char *const names[] = { "unknown", "preempted",  "yielded", "asleep",
					     "on I/O",	"page fault", "stopped", "blocked" };

	return names[reason < ARRAY_SIZE(names) ? reason : 0];
}

const char *ptmod_waker_name(enum ptmod_waker waker)
{
	static const char *const names[] = { "unknown", "task", "timer", "interrupt", "softirq" };

	return names[waker < ARRAY_SIZE(names) ? waker : 0];
}

static char *put_other(char *to, const char *before, const struct ptmod_wait *wait)
{
	*to = 0;
	if (wait->tid < 0)
		return to + sprintf(to, "%sanother process", before);
	if (wait->tid)
		to += sprintf(to, "%s%.15s %" PRId32, before, *wait->name ? wait->name : "thread",
			      wait->tid);
	return to;
}

void ptmod_waker_text(const struct ptmod_wait *wait, char *text)
{
	if (wait->waker == PTMOD_WAKER_TASK)
		put_other(text, "", wait);
	else if (wait->waker == PTMOD_WAKER_SOFTIRQ)
		put_other(stpcpy(text, "a softirq"), " during ", wait);
	else
		stpcpy(text, wait->waker == PTMOD_WAKER_TIMER	  ? "a timer" :
			     wait->waker == PTMOD_WAKER_INTERRUPT ? "an interrupt" :
								    "");
}

void ptmod_wait_text(const struct ptmod_wait *wait, char *text)
{
	text = stpcpy(text, ptmod_wait_reason_name(wait->reason));
	if (wait->waker)
		ptmod_waker_text(wait, stpcpy(text, ", woken by "));
	else
		put_other(text, wait->reason == PTMOD_WAIT_YIELDED ? " to " : " by ", wait);
}
