// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* What a fault was about, and what a trigger's call was given. */
#include <inttypes.h>
#include <signal.h>

#include "cli/json.h"
#include "cli/out.h"
#include "report/report.h"

static const char *access_name(const struct ptmod_signal *signal)
{
	if (signal->flags & PTMOD_SIGNAL_WRITE)
		return "write";
	if (signal->flags & PTMOD_SIGNAL_FETCH)
		return "execute";
	return signal->flags & PTMOD_SIGNAL_READ ? "read" : NULL;
}

static const char *fault_cause(const struct ptmod_signal *signal)
{
	static const struct {
		int number, code;
		const char *cause;
	} causes[] = {
		{ SIGSEGV, SEGV_MAPERR, "nothing is mapped there" },
		{ SIGSEGV, SEGV_ACCERR, "the mapping does not allow that" },
		{ SIGSEGV, SEGV_PKUERR, "a protection key forbids that" },
		{ SIGSEGV, SI_KERNEL,
		  "a general protection fault, as for a pointer that is not canonical or not aligned, or no room for a signal frame" },
		{ SIGBUS, SI_KERNEL, "a stack or frame pointer that is not canonical" },
		{ SIGBUS, BUS_ADRERR, "the mapped file ends before that, or could not be read" },
		{ SIGBUS, BUS_ADRALN, "an access that is not aligned" },
		{ SIGBUS, BUS_MCEERR_AR, "the memory has a hardware error" },
		{ SIGFPE, FPE_INTDIV, "a division by zero, or a quotient that does not fit" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(causes); i++) {
		if (causes[i].number == signal->number && causes[i].code == signal->code)
			return causes[i].cause;
	}
	return NULL;
}

void print_fault(const struct ptmod_signal *signal)
{
	const char *access = access_name(signal), *cause = fault_cause(signal);

	if (access)
		out_printf("It tried to %s address 0x%" PRIx64 "%s%s.\n", access, signal->address,
			   cause ? ": " : "", cause ?: "");
	else if (cause)
		out_printf("The cause is %s.%s\n", cause,
			   signal->number == SIGFPE ? "" : " The CPU gives no address for that.");
}

void json_fault(const struct ptmod_signal *signal)
{
	json_i64("fault_signal", signal->number);
	json_i64("fault_code", signal->code);
	json_string("fault_access", access_name(signal));
	if (access_name(signal))
		json_address("fault_address", signal->address);
	else
		json_string("fault_address", NULL);
}

void print_arguments(const struct ptmod_snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->nr_arguments; i++) {
		const struct ptmod_argument *argument = &snapshot->arguments[i];

		out_printf(" %s=0x%" PRIx64, argument->name, argument->value);
		if (argument->value > 9 && argument->value <= INT32_MAX)
			out_printf(" (%" PRIu64 ")", argument->value);
	}
}

void json_arguments(const struct ptmod_snapshot *snapshot)
{
	if (!snapshot->nr_arguments)
		return;
	json_object("arguments");
	for (size_t i = 0; i < snapshot->nr_arguments; i++)
		json_address(snapshot->arguments[i].name, snapshot->arguments[i].value);
	json_end();
}
