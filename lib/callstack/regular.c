// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The sites of one worker. Its routines are its own: the reader finds them again by address. */
#include "callstack/idioms.h"
#include "callstack/regular.h"

int sites_init(struct sites *sites, struct ptmod_trace *trace, struct cache *cache,
	       const char *unfolded)
{
	*sites = (struct sites){ .cache = cache,
				 .routines = routines_new(trace),
				 .unfolded = { .trace = trace, .name = unfolded },
				 .store = block_store_new() };
	return sites->routines && sites->store ? 0 : -ENOMEM;
}

void sites_fini(struct sites *sites)
{
	routines_free(sites->routines);
	matcher_free(&sites->unfolded);
	arena_free(&sites->sites);
	arena_free(&sites->blocks);
	block_store_put(sites->store);
	map_free(&sites->place_numbers);
	*sites = (struct sites){ 0 };
}

int sites_reserve(struct sites *sites)
{
	size_t count = sites->cache->nr_nodes;

	return arena_reserve(&sites->sites, count * sizeof(struct site)) ?:
		       arena_reserve(&sites->blocks, count * sizeof(struct ptmod_block *));
}

/* Sets sites->place. The next node mostly lies in the same one. */
static void find_place(struct sites *sites, const struct node *node)
{
	struct place *place = &sites->place;
	uint64_t *number;

	if (likely(node->ip - place->first < place->size && node->mapping == place->mapping))
		return;
	sites->place_number = NO_PLACE;
	if (routines_find_place(sites->routines, node->mapping, node->ip, place)) {
		sites->failed = true;
		return;
	}
	if ((!place->routine && place->size == 1) || place->size > UINT32_MAX)
		return;
	number = map_insert(&sites->place_numbers, place->first, place->mapping);
	if (number && !*number)
		*number = sites->place_numbers.len;
	if (number && *number < NO_PLACE - 1)
		sites->place_number = *number;
}

static enum exit exit_of(const struct sites *sites, const struct node *node)
{
	uint32_t traits = sites->place.routine ? sites->place.routine->traits : 0;
	size_t last = node_length(node, node->nr_insns - 1);

	if (node->kind == INSN_INDIRECT_JUMP && !(traits & ~TRAIT_STUB) &&
	    idiom_jumps_through_table(node->code + node->nr_bytes - last, last))
		return EXIT_TABLE_JUMP;
	/* The rules look at every block of such a routine. */
	if ((traits & ~TRAIT_COLD) || (traits && node->kind == INSN_INDIRECT_JUMP))
		return EXIT_IRREGULAR;
	if (idiom_jumps_through_register(node->code, node->nr_bytes))
		return EXIT_MAYBE_THUNK;
	switch (insn_class(node->kind)) {
	case PTMOD_CLASS_OTHER:
	case PTMOD_CLASS_COND:
	case PTMOD_CLASS_JUMP:
		return EXIT_JUMP;
	case PTMOD_CLASS_CALL:
		return EXIT_CALL;
	case PTMOD_CLASS_RETURN:
		return EXIT_RETURN;
	default:
		return EXIT_IRREGULAR;
	}
}

void site_fill(struct sites *sites, uint32_t number)
{
	const struct node *node = site_node(sites, number);
	struct site *site = site_at(sites, number);

	*site = (struct site){ .place = NO_PLACE,
			       .ip = node->ip,
			       .nr_bytes = node->nr_bytes,
			       .nr_insns = node->nr_insns,
			       .exit = EXIT_IRREGULAR,
			       .entry = ENTRY_IRREGULAR };
	if (!node->nr_insns)
		return;
	sites->has_ptwrite_bits |= node->kind == INSN_COND && !node->displacement;
	find_place(sites, node);
	if (sites->place_number == NO_PLACE ||
	    node_end(node) - sites->place.first > sites->place.size)
		return;
	site->place = sites->place_number;
	site->exit = exit_of(sites, node);
	site->entry = ENTRY_UNKNOWN;
	site->has_any_target = node->kind == INSN_INDIRECT_JUMP && site->exit != EXIT_TABLE_JUMP;
}

static enum entry entry_of(const struct place *place, const struct node *node, enum exit exit)
{
	const struct routine *routine = place->routine;
	size_t size = node->nr_bytes;

	if ((routine && place->first != node->ip) || idiom_calls_ahead(node->code, size))
		return ENTRY_IRREGULAR;
	if (exit == EXIT_TABLE_JUMP && idiom_jumps_through_table(node->code, size) &&
	    (!routine || routine->traits == TRAIT_STUB))
		return ENTRY_STUB;
	/* After a stub, such a routine would be taken for the way to the dynamic linker. */
	if (idiom_binds_lazily(node->code, size))
		return ENTRY_IRREGULAR;
	if (routine)
		return routine->traits ? ENTRY_IRREGULAR : ENTRY_FUNCTION;
	if (idiom_replaces_return(node->code, size) || idiom_drops_return(node->code, size) ||
	    idiom_jumps_through_table(node->code, size) ||
	    idiom_jumps_through_register(node->code, size))
		return ENTRY_IRREGULAR;
	return ENTRY_UNNAMED;
}

void site_find_entry(struct sites *sites, uint32_t number)
{
	const struct node *node = site_node(sites, number);
	struct site *site = site_at(sites, number);
	const struct routine *routine;

	find_place(sites, node);
	site->entry = entry_of(&sites->place, node, site->exit);
	if (site->entry == ENTRY_IRREGULAR)
		return;
	routine =
		sites->place.routine ?: routines_unnamed(sites->routines, node->mapping, node->ip);
	if (!routine || (sites->unfolded.name && matcher_test(&sites->unfolded, &routine->public)))
		site->entry = ENTRY_IRREGULAR;
	else
		site->routine = routine->public.index;
}

const struct ptmod_block *site_make_block(struct sites *sites, uint32_t number)
{
	const struct ptmod_block *block = block_store_make(sites->store, site_node(sites, number));

	((const struct ptmod_block **)sites->blocks.at)[number] = block;
	sites->failed |= !block;
	return block;
}
