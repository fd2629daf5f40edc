// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Takes a stopped thread into the copies and out of them, at any instruction. */
#include <stddef.h>
#include <unistd.h>

#include "capture/relocate/task.h"
#include "sideband/syscall_table.h"

#define TRAP_FLAG 0x100

_Static_assert(offsetof(struct thread_area, rcx) == AREA_RCX &&
		       offsetof(struct thread_area, left_at) == AREA_LEFT_AT &&
		       offsetof(struct thread_area, r11) == AREA_R11,
	       "the runtime's offsets");

static bool is_between(uint64_t ip, const uint8_t *first, const uint8_t *last)
{
	return ip >= runtime_address(first) && ip <= runtime_address(last);
}

enum trap task_leave_copies(struct task *task, struct user_regs_struct *regs)
{
	uint8_t flags = NOTE_LOOKUP | NOTE_SAVED;
	uint64_t ip = regs->rip, original = 0;
	struct thread_area area = { 0 };

	if (!task->in_copies)
		return TRAP_NONE;
	task->in_copies = false;
	regs->gs_base = 0;
	if (!runtime_holds(ip)) {
		const struct copy_note *note = address_space_note(task->space, ip, &original);

		if (!note)
			return TRAP_NONE;
		flags = note->flags;
	}
	/* This fails only if the process is being killed. */
	if (flags & NOTE_SAVED &&
	    pread(task->space->memory_fd, &area, sizeof(area), (off_t)task->area) != sizeof(area))
		return TRAP_NONE;
	if (is_between(ip, runtime_leave_saved, runtime_leave_trapped) ||
	    is_between(ip, runtime_miss_saved, runtime_miss_trapped)) {
		regs->rax = area.target;
		regs->rsi = area.rsi;
		regs->rdi = area.rdi;
		regs->r11 = area.r11;
	}
	regs->rip = flags & NOTE_LOOKUP ? regs->rax : original;
	if (flags & NOTE_SAVED) {
		regs->rax = area.rax;
		regs->rcx = area.rcx;
	}
	if (flags & NOTE_AFTER_SYSCALL)
		regs->rcx = original;
	else
		regs->orig_rax = -1;
	if (ip == runtime_address(runtime_leave_trapped))
		return TRAP_LEAVE;
	return ip == runtime_address(runtime_miss_trapped) ? TRAP_MISS : TRAP_NONE;
}

bool is_interrupted_call(const struct user_regs_struct *regs)
{
	uint64_t error = -regs->rax;

	return (int64_t)regs->orig_rax >= 0 && error >= FIRST_RESTART && error <= LAST_RESTART;
}

/* To restart a call, the kernel steps back to its SYSCALL, which only the original has there. */
void task_enter_copies(struct task *task, struct user_regs_struct *regs, bool after_trap)
{
	struct thread_area area = { regs->rax, regs->rcx, regs->fs_base, .left_at = task->left_at };

	if (!task->space || task->releasing || is_interrupted_call(regs) || regs->gs ||
	    regs->gs_base || regs->cs != USER_CS || regs->eflags & TRAP_FLAG ||
	    memory_write(task->space->memory_fd, task->area, &area, sizeof(area)))
		return;
	task->in_copies = true;
	regs->gs_base = task->area;
	regs->orig_rax = -1;
	regs->rax = regs->rip;
	/* Only in a trap can the table be brought up to date. */
	regs->rcx = runtime_address(task->space->stale ? runtime_miss : runtime_lookup);
	regs->rip = after_trap ? regs->rcx : runtime_address(runtime_enter);
}
