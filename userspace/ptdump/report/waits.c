// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Several threads print calls at once, so nothing here keeps state. */
#include "cli/clock.h"
#include "cli/json.h"
#include "cli/out.h"
#include "report/waits.h"

void print_syscall(const struct ptmod_syscall *syscall)
{
	char text[PTMOD_WAIT_TEXT_MAX];

	ptmod_syscall_text(syscall, text);
	out_str(text);
	if (!syscall)
		out_str("  [unknown]");
	else if (syscall->flags & PTMOD_SYSCALL_I386)
		out_str("  [32-bit]");
}

static void print_time_for_cpu(const struct ptmod_wait *wait)
{
	if (wait->waker)
		out_printf("; %s of it for a CPU", label_span(wait->ready_ticks).text);
}

void print_off_cpu(const struct ptmod_wait *wait)
{
	char text[PTMOD_WAIT_TEXT_MAX];

	out_str("[off CPU]");
	if (!wait)
		return;
	ptmod_wait_text(wait, text);
	out_str("  ");
	out_text(text);
	print_time_for_cpu(wait);
}

static void json_name_and_arguments(const struct ptmod_syscall *syscall)
{
	json_string("syscall", syscall ? ptmod_syscall_name(syscall) : NULL);
	if (!syscall)
		return;
	json_u64("number", syscall->number);
	if (syscall->flags & PTMOD_SYSCALL_I386)
		json_bool("i386", true);
	json_array("args");
	for (size_t i = 0; i < syscall->nr_args; i++)
		json_address(NULL, syscall->args[i]);
	json_end();
}

void json_syscall(const struct ptmod_syscall *syscall)
{
	char text[PTMOD_WAIT_TEXT_MAX];

	json_name_and_arguments(syscall);
	if (syscall && syscall->flags & PTMOD_SYSCALL_RETURNED)
		json_i64("result", syscall->result);
	if (syscall && ptmod_syscall_error(syscall))
		json_string("error", ptmod_syscall_error(syscall));
	ptmod_syscall_text(syscall, text);
	json_string("text", text);
}

static void json_reason(const struct ptmod_wait *wait)
{
	json_string("reason", ptmod_wait_reason_name(wait->reason));
	if (wait->waker)
		json_string("waker", ptmod_waker_name(wait->waker));
	if (wait->tid > 0) {
		json_i64(wait->waker ? "waker_pid" : "next_pid", wait->pid);
		json_i64(wait->waker ? "waker_tid" : "next_tid", wait->tid);
		json_string(wait->waker ? "waker_name" : "next_name",
			    *wait->name ? wait->name : NULL);
	}
	if (wait->waker || wait->ready_ticks)
		json_span("for_cpu", wait->ready_ticks);
}

void json_wait(const struct ptmod_wait *wait)
{
	json_reason(wait ?: &(struct ptmod_wait){ 0 });
	if (wait && wait->waker)
		json_time("woken", wait->woken_tsc);
}

/* "read(3) for 2.7s, woken by supplier 90". A plain sleep in a system call needs no more words. */
static void print_slow_wait(const struct ptmod_slow_wait *slow)
{
	const struct ptmod_wait *wait = slow->wait;
	char text[PTMOD_WAIT_TEXT_MAX] = "off the CPU";

	if (slow->syscall)
		ptmod_syscall_brief(slow->syscall, text);
	out_printf("%s: %s for %s", wait ? "waited" : "in the kernel", text,
		   label_span(slow->ticks).text);
	if (slow->count > 1)
		out_printf(" in %s %s", label_count(slow->count).text, wait ? "waits" : "calls");
	if (wait) {
		bool plain = slow->syscall && wait->reason == PTMOD_WAIT_ASLEEP && wait->waker;

		(plain ? ptmod_waker_text : ptmod_wait_text)(wait, text);
		out_str(plain ? ", woken by " : ", ");
		out_text(text);
		print_time_for_cpu(wait);
	}
	out_char('\n');
}

void print_slow_waits(const struct ptmod_slow_call *call)
{
	const struct ptmod_slow_wait *slow;

	for (size_t i = 0; (slow = ptmod_slow_call_wait(call, i)); i++)
		print_slow_wait(slow);
}

void json_slow_waits(const struct ptmod_slow_call *call)
{
	const struct ptmod_slow_wait *slow;

	json_array("waits");
	for (size_t i = 0; (slow = ptmod_slow_call_wait(call, i)); i++) {
		json_object(NULL);
		json_span("duration", slow->ticks);
		json_u64("count", slow->count);
		if (slow->syscall)
			json_name_and_arguments(slow->syscall);
		if (slow->wait)
			json_reason(slow->wait);
		else
			json_string("reason", "in the kernel");
		json_end();
	}
	json_end();
}
