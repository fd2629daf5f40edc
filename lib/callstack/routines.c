// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Makes routines, and finds the one at an address.
 *
 * - Each is made once and never moves, so routines are compared by their pointers.
 * - A function is one routine in all processes that map its file.
 * - Indices follow the order of first use, and have no holes: users keep arrays by them.
 */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "image/eh_frame.h"
#include "callstack/routines.h"

#define UNNAMED_MAX 160
#define MAX_FINGERPRINTED 1024

/* Symbols are matched without their leading underscores, which differ between C libraries. */
static const struct {
	const char *pattern;
	uint32_t traits;
} known[] = {
	{ "x86_indirect_*thunk*", TRAIT_STUB },
	{ "x86_return_thunk", TRAIT_STUB },
	{ "llvm_retpoline_*", TRAIT_STUB },
	{ "srso_*ret*", TRAIT_STUB },
	{ "retbleed_return_thunk", TRAIT_STUB },
	{ "its_return_thunk", TRAIT_STUB },
	{ "SCT__*", TRAIT_STUB },
	{ "setjmp", TRAIT_SETJMP },
	{ "sigsetjmp", TRAIT_SETJMP },
	{ "getcontext", TRAIT_SETJMP },
	{ "longjmp*", TRAIT_UNWINDS },
	{ "siglongjmp", TRAIT_UNWINDS },
	{ "libc_*longjmp", TRAIT_UNWINDS },
	{ "Unwind_RaiseException", TRAIT_UNWINDS | TRAIT_THROWS },
	{ "Unwind_Resume*", TRAIT_UNWINDS | TRAIT_THROWS },
	{ "Unwind_ForcedUnwind", TRAIT_UNWINDS | TRAIT_THROWS },
	{ "swapcontext", TRAIT_SWITCHES },
	{ "setcontext", TRAIT_SWITCHES | TRAIT_ABANDONS },
	{ "jump_fcontext", TRAIT_SWITCHES },
	{ "switch_to", TRAIT_SWITCHES },
	{ "execve", TRAIT_EXECS },
	{ "execveat", TRAIT_EXECS },
	{ "fexecve", TRAIT_EXECS },
	{ "start", TRAIT_ROOT },
};

/* What gives glibc's functions away in a stripped static program. The first that matches counts. */
static const struct {
	const char *code;
	uint32_t traits;
} fingerprints[] = {
	/* ror $17,%r8; xor %fs:0x30,%r8 */
	{ "\x49\xc1\xc8\x11\x64\x4c\x33\x04\x25\x30", TRAIT_UNWINDS },
	/* lea 8(%rsp),%rdx; xor %fs:0x30,%rdx */
	{ "\x48\x8d\x54\x24\x08\x64\x48\x33\x14\x25\x30", TRAIT_SETJMP },
	/* ldmxcsr 0x1c0(%rdx): the state of a ucontext_t is loaded */
	{ "\x0f\xae\x92\xc0\x01", TRAIT_SWITCHES },
};

static uint32_t traits_by_code(const struct ptmod_function *function)
{
	struct ptmod_bytes bytes;

	if (function->size > MAX_FINGERPRINTED ||
	    ptmod_object_bytes(function->object, function->address, &bytes))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(fingerprints); i++) {
		if (memmem(bytes.bytes, min_u64(bytes.size, function->size), fingerprints[i].code,
			   strlen(fingerprints[i].code)))
			return fingerprints[i].traits;
	}
	return 0;
}

static uint32_t traits_of(const struct ptmod_function *function)
{
	const char *symbol = function->symbol + strspn(function->symbol, "_");

	if (function->flags & PTMOD_FUNCTION_PLT)
		return TRAIT_STUB;
	if (function->flags & PTMOD_FUNCTION_COLD)
		return TRAIT_COLD;
	if (function->flags & PTMOD_FUNCTION_UNNAMED)
		return traits_by_code(function);
	/* glibc calls its own functions by aliases such as __GI__setjmp. */
	if (!strncmp(symbol, "GI_", 3))
		symbol += 2 + strspn(symbol + 2, "_");
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (*symbol == *known[i].pattern && !fnmatch(known[i].pattern, symbol, 0))
			return known[i].traits;
	}
	return 0;
}

struct routines *routines_new(struct ptmod_trace *trace)
{
	struct routines *routines = calloc(1, sizeof(*routines));

	if (routines)
		routines->trace = trace;
	return routines;
}

void routines_free(struct routines *routines)
{
	if (!routines)
		return;
	vec_for_each(routine, &routines->all)
		free(*routine);
	vec_free(&routines->all);
	map_free(&routines->by_function);
	map_free(&routines->by_address);
	map_free(&routines->by_inline);
	map_free(&routines->landing_pads);
	free(routines);
}

/* Makes a routine like @like, and notes it in @slot. @name is copied, if @like has none. */
static struct routine *add(struct routines *routines, uint64_t *slot,
			   const struct ptmod_routine *like, const char *name)
{
	struct routine *routine = calloc(1, sizeof(*routine) + strlen(name) + 1);

	if (!routine || vec_push(&routines->all, routine)) {
		free(routine);
		return NULL;
	}
	routine->public = *like;
	routine->public.index = routines->all.len - 1;
	if (!like->name)
		routine->public.name = memcpy(routine->name, name, strlen(name) + 1);
	if (like->function)
		routine->traits = traits_of(like->function);
	*slot = routines->all.len;
	return routine;
}

/* Guests that share a file of symbols still have their own routines. */
static uint64_t owner_of(const struct ptmod_mapping *mapping)
{
	return mapping->vm >= 0 ? (uint64_t)mapping->vm : mapping->vmcs;
}

int routines_find_place(struct routines *routines, uint32_t number, uint64_t ip,
			struct place *place)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(routines->trace, number);
	const struct ptmod_function *function = NULL;
	struct ptmod_routine like;
	uint64_t *slot;

	*place = (struct place){ .ip = ip, .first = ip, .size = 1, .mapping = number };
	if (mapping)
		function = ptmod_function_at(routines->trace, number, ip);
	if (!function) {
		/*
		 * Bare code without any symbol is one place, or each of its jumps would be looked
		 * up.
		 */
		if (mapping && mapping->object->kind == PTMOD_OBJECT_FLAT &&
		    !ptmod_object_function(mapping->object, 0)) {
			place->first = mapping->first;
			place->size = mapping->last - mapping->first + 1;
		}
		return 0;
	}
	like = (struct ptmod_routine){
		.name = function->name,
		.function = function,
		.object = function->object,
		.ip = function->address + mapping->bias,
		.mapping = number,
	};
	slot = map_insert(&routines->by_function, (uintptr_t)function, owner_of(mapping));
	if (!slot || (!*slot && !add(routines, slot, &like, ""))) {
		place->size = 0;
		return -ENOMEM;
	}
	place->routine = routines->all.at[*slot - 1];
	place->first = like.ip;
	place->size = max_u64(function->size, ip - like.ip + 1);
	return 0;
}

const struct routine *routines_unnamed(struct routines *routines, uint32_t number, uint64_t ip)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(routines->trace, number);
	struct ptmod_routine like = { .ip = ip, .mapping = number };
	bool in_file = mapping && mapping->object->kind == PTMOD_OBJECT_FILE;
	char name[UNNAMED_MAX];
	uint64_t *slot;

	/* By the file's own address, so that it is the same routine wherever the file is mapped. */
	if (in_file)
		slot = map_insert(&routines->by_address, (uintptr_t)mapping->object,
				  ip - mapping->bias);
	else if (mapping && mapping->object->kind == PTMOD_OBJECT_GUEST)
		slot = map_insert(&routines->by_address, owner_of(mapping) | 1ull << 63, ip);
	else
		slot = map_insert(&routines->by_address, number, ip);
	if (!slot)
		return NULL;
	if (*slot)
		return routines->all.at[*slot - 1];
	if (in_file)
		snprintf(name, sizeof(name), "%.128s+0x%" PRIx64, mapping->object->name,
			 ip - mapping->bias);
	else
		snprintf(name, sizeof(name), "0x%" PRIx64, ip);
	like.object = mapping ? mapping->object : NULL;
	return add(routines, slot, &like, ip || number ? name : "[untraced]");
}

const struct routine *routines_inlined(struct routines *routines, uint32_t number, uint64_t ip,
				       const char *name)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(routines->trace, number);
	struct ptmod_routine like = {
		.name = name, .object = mapping->object, .ip = ip, .mapping = number
	};
	uint64_t hash = 0xcbf29ce484222325ull;

	/* Each compilation unit may have its own copy of the name. */
	for (const char *c = name; *c; c++)
		hash = (hash ^ (uint8_t)*c) * 0x100000001b3ull;
	for (;; hash++) {
		uint64_t *slot = map_insert(&routines->by_inline, (uintptr_t)mapping->object, hash);

		if (!slot)
			return NULL;
		if (!*slot)
			return add(routines, slot, &like, "");
		if (!strcmp(routines->all.at[*slot - 1]->public.name, name))
			return routines->all.at[*slot - 1];
	}
}

/* Each throw asks about every frame, so answers are kept. Without memory, they are just not. */
uint64_t routines_landing_pad(struct routines *routines, uint32_t number, uint64_t site)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(routines->trace, number);
	uint64_t *slot = map_insert(&routines->landing_pads, number, site), pad;

	if (slot && *slot)
		return *slot - 1;
	pad = mapping ? landing_pad(mapping->object, site - mapping->bias) : 0;
	pad = pad ? pad + mapping->bias : 0;
	if (slot)
		*slot = pad + 1;
	return pad;
}
