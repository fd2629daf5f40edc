// SPDX-License-Identifier: GPL-2.0
/*
 * Records the system calls of followed tasks: registers, and never memory.
 *
 * A decoder pairs these records with the instructions in the trace by their order. So each call
 * has a SYSCALL record, or lies within a MISSED one.
 */
#include <linux/compat.h>
#include <linux/errno.h>
#include <asm/syscall.h>

#include "syscalls.h"
#include "task_log.h"

/* Most calls take three arguments at most, and a loop tends to leave the other registers alone. */
static __always_inline void syscall_write_arguments(struct ptmod_ring *ring,
						    struct ptmod_task *task,
						    enum ptmod_log_place place, const u64 *more,
						    u64 tsc)
{
	u64 span = place == PTMOD_LOG_RING && ring->open ? ring->span_record + 1 : 0;
	struct ptmod_record *record;

	if (span && ring->arguments_span == span && ring->arguments[0] == more[0] &&
	    ring->arguments[1] == more[1] && ring->arguments[2] == more[2])
		return;
	record = ptmod_log_add(ring, task, place, PTMOD_RECORD_ARGUMENTS, PTMOD_CAUSE_NONE, tsc);
	memcpy(record->arguments.args, more, sizeof(record->arguments.args));
	record->payload[3] = 0;
	memcpy(ring->arguments, more, sizeof(ring->arguments));
	ring->arguments_span = span;
}

static void syscall_write_entry(struct ptmod_task *task, struct pt_regs *regs, long number)
{
	struct ptmod_ring *ring = ptmod_this_ring(task->trace);
	enum ptmod_log_place place = ptmod_log_open(ring, task, PTMOD_MISSED_SYSCALLS);
	bool ia32 = in_ia32_syscall();
	struct ptmod_record *record;
	unsigned long args[6];
	u64 tsc;

	task->log.between_calls = false;
	task->log.syscall_tsc = 0;
	if (!place)
		return;
	tsc = rdtsc();
	task->log.syscall_tsc = tsc;
	syscall_get_arguments(current, regs, args);
	syscall_write_arguments(ring, task, place, (u64 *)&args[3], tsc);
	record = ptmod_log_add(ring, task, place,
			       ia32 ? PTMOD_RECORD_COMPAT_SYSCALL : PTMOD_RECORD_SYSCALL,
			       PTMOD_CAUSE_NONE, tsc);
	memcpy(record->syscall.args, args, sizeof(record->syscall.args));
	record->syscall.number = number;
	record->syscall.ip = regs->ip;
	ptmod_log_close(ring, place);
	if (unlikely(ptmod_span_is_too_long(ring)))
		ptmod_span_split(ring, PTMOD_CAUSE_REQUEST);
}

void ptmod_syscall_enter(struct ptmod_task *task, struct pt_regs *regs, long number)
{
	unsigned long flags;

	local_irq_save(flags);
	syscall_write_entry(task, regs, number);
	local_irq_restore(flags);
}

static void syscall_write_result(struct ptmod_task *task, long result)
{
	struct ptmod_ring *ring = ptmod_this_ring(task->trace);
	enum ptmod_log_place place = ptmod_log_open(ring, task, 0);
	bool put_off = result == -ERESTARTNOINTR && task->change.kind == PTMOD_NOTICE_UNMAPPING;
	struct ptmod_record *record;

	if (!place)
		return;
	record = ptmod_log_add(ring, task, place, PTMOD_RECORD_RESULT,
			       put_off ? PTMOD_CAUSE_HOLD : PTMOD_CAUSE_NONE, rdtsc());
	memset(record->payload, 0, sizeof(record->payload));
	record->result.value = result;
	record->result.syscall_tsc = task->log.syscall_tsc;
	ptmod_log_close(ring, place);
}

void ptmod_syscall_exit(struct ptmod_task *task, struct pt_regs *regs, long result)
{
	unsigned long flags;

	local_irq_save(flags);
	/* A call that seccomp or a debugger has refused does not pass sys_enter. */
	if (unlikely(task->log.between_calls))
		syscall_write_entry(task, regs, syscall_get_nr(current, regs));
	if (task->log.syscall_tsc)
		syscall_write_result(task, result);
	task->log.between_calls = true;
	local_irq_restore(flags);
}
