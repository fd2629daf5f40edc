// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Traits come from a routine's code, so they hold for any runtime and in stripped programs. A name
 * counts only if the language or the compiler reserves it.
 */
#include <fnmatch.h>

#include "image/peek.h"
#include "callstack/traits.h"

#define THUNK (TRAIT_STUB | TRAIT_THUNK)

static const struct {
	const char *pattern;
	uint32_t traits;
} reserved[] = {
	{ "__x86_indirect_*thunk*", THUNK },
	{ "__llvm_retpoline_*", THUNK },
	{ "__x86_return_thunk*", THUNK | TRAIT_RETURN_THUNK },
	{ "__sigsetjmp", TRAIT_SETJMP },
	{ "_setjmp", TRAIT_SETJMP },
	{ "setjmp", TRAIT_SETJMP },
	{ "_Unwind_RaiseException", TRAIT_UNWINDS | TRAIT_THROWS },
	{ "_Unwind_Resume*", TRAIT_UNWINDS | TRAIT_THROWS },
	{ "_Unwind_ForcedUnwind", TRAIT_UNWINDS | TRAIT_THROWS },
	{ "execve", TRAIT_EXECS },
	{ "execveat", TRAIT_EXECS },
	{ "fexecve", TRAIT_EXECS },
}, of_linux[] = {
	{ "__x86_indirect_*thunk*", THUNK },
	{ "__SCT__*", TRAIT_STUB },
	{ "*_return_thunk", THUNK | TRAIT_RETURN_THUNK },
	{ "srso_*safe_ret", THUNK | TRAIT_RETURN_THUNK },
	{ "__switch_to", TRAIT_SWITCHES | TRAIT_SAVES_SP },
};

static uint32_t traits_by_name(const char *symbol, bool kernel)
{
	const __typeof__(*reserved) *known = kernel ? of_linux : reserved;

	for (size_t i = 0; i < (kernel ? ARRAY_SIZE(of_linux) : ARRAY_SIZE(reserved)); i++) {
		if ((*symbol == *known[i].pattern || *known[i].pattern == '*') &&
		    !fnmatch(known[i].pattern, symbol, 0))
			return known[i].traits;
	}
	return 0;
}

bool traits_name_thunk(const struct ptmod_function *function, uint64_t ip)
{
	return traits_by_name(function->symbol, is_kernel_address(ip)) & TRAIT_THUNK;
}

static uint32_t traits_by_use(const struct stack_use *use)
{
	uint32_t traits = use->push_calls.len ? TRAIT_PUSH_CALLS : 0;

	if (!use->loads.len)
		return traits | (use->saves && use->reads_return ? TRAIT_SETJMP : 0);
	traits |= TRAIT_SWITCHES | (use->saves ? TRAIT_SAVES_SP : 0);
	if (!use->saves || use->loads.len > 1)
		return traits;
	return traits | TRAIT_SWAPS | (use->names_itself ? TRAIT_RESUMES_INSIDE : 0) |
	       (use->reads_return || !use->returns.len ? TRAIT_HANDS_OVER : 0);
}

static int take_use(struct routine *routine, const struct stack_use *use)
{
	routine->traits |= traits_by_use(use);
	if (!use->loads.len && !use->push_calls.len)
		return 0;
	routine->use = malloc(sizeof(*use));
	if (!routine->use)
		return -ENOMEM;
	*routine->use = *use;
	return 0;
}

/* The kernel's entry code loads stack pointers all the time, and threads say when it switches. */
int traits_of_function(struct routine *routine)
{
	const struct ptmod_function *function = routine->public.function;
	bool kernel = is_kernel_address(routine->public.ip);
	struct function_code code;
	struct stack_use use;

	if (function->flags & (PTMOD_FUNCTION_PLT | PTMOD_FUNCTION_COLD)) {
		routine->traits = function->flags & PTMOD_FUNCTION_PLT ? TRAIT_STUB : TRAIT_COLD;
		return 0;
	}
	routine->traits = traits_by_name(function->symbol, kernel);
	if (kernel || routine->traits & TRAIT_STUB)
		return 0;
	if (function->address && function->address == object_entry(function->object))
		routine->traits |= TRAIT_ROOT;
	if (function->size > STACK_USE_MAX_CODE ||
	    !object_peek(function->object, function->address, function->size, &code))
		return 0;
	stack_use_scan(&code, &use);
	return take_use(routine, &use);
}

static bool scan_at(const struct routine *routine, uint64_t address, struct stack_use *use)
{
	struct function_code code;

	if (!object_peek(routine->public.object, address, STACK_USE_MAX_CODE, &code))
		return false;
	code.unbounded = true;
	stack_use_scan(&code, use);
	return true;
}

/* Without symbols a tail call is not seen, so a switch that it leads to counts as this routine's. */
int traits_of_address(struct routine *routine, uint64_t address)
{
	struct stack_use use, tail;

	if (is_kernel_address(routine->public.ip) || !scan_at(routine, address, &use))
		return 0;
	if (use.loads.len || !use.last_jump || !scan_at(routine, address + use.last_jump, &tail))
		return take_use(routine, &use);
	for (size_t i = 0; i < tail.loads.len; i++)
		tail.loads.list[i].at += (uint32_t)use.last_jump;
	tail.push_calls = use.push_calls;
	return take_use(routine, &tail);
}
