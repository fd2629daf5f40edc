// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Makes routines, and finds the one at an address.
 *
 * - Each is made once and never moves, so routines are compared by their pointers.
 * - A function is one routine in all processes that map its file.
 * - Indices follow the order of first use, and have no holes: users keep arrays by them.
 */
#include <inttypes.h>
#include <stdio.h>

#include "image/eh_frame.h"
#include "callstack/routines.h"
#include "callstack/traits.h"

#define UNNAMED_MAX 160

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
	vec_for_each(routine, &routines->all) {
		free((*routine)->use);
		free(*routine);
	}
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
	*slot = routines->all.len;
	return like->function && traits_of_function(routine) ? NULL : routine;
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
	struct routine *routine;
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
	routine = add(routines, slot, &like, ip || number ? name : "[untraced]");
	return routine && in_file && traits_of_address(routine, ip - mapping->bias) ? NULL :
										      routine;
}

const struct routine *routines_ambiguous(struct routines *routines)
{
	uint64_t *slot = map_insert(&routines->by_inline, 0, 0);

	if (!slot)
		return NULL;
	return *slot ? routines->all.at[*slot - 1] :
		       add(routines, slot, &(struct ptmod_routine){ 0 }, AMBIGUOUS_NAME);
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
