// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * GCC gives a static C++ function no linkage name, and a DIE does not know its parent. So each unit
 * is walked once, forwards only, to note the scope of the functions that it declares.
 */
#include <dwarf.h>

#include "image/dwarf_scopes.h"

#define MAX_NESTING 32
#define MAX_SCOPE 4096

enum {
	KEY_WALKED = 1,
	KEY_SCOPE,
	KEY_NAME
};

struct walk {
	struct map *known;
	struct pool *pool;
	const void *furthest;
};

static const char *scope_name(Dwarf_Die *die)
{
	switch (dwarf_tag(die)) {
	case DW_TAG_namespace:
		return dwarf_diename(die) ?: "(anonymous namespace)";
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
		return dwarf_diename(die);
	default:
		return NULL;
	}
}

static void note_scopes(struct walk *walk, Dwarf_Die *parent, const char *scope, int depth)
{
	Dwarf_Die die;

	for (int end = dwarf_child(parent, &die); !end && die.addr > walk->furthest;
	     end = dwarf_siblingof(&die, &die)) {
		const char *name = scope_name(&die);

		walk->furthest = die.addr;
		if (*scope && dwarf_tag(&die) == DW_TAG_subprogram) {
			uint64_t *slot = map_insert(walk->known, (uintptr_t)die.addr, KEY_SCOPE);

			if (slot)
				*slot = (uintptr_t)scope;
		} else if (name && depth < MAX_NESTING && dwarf_haschildren(&die) > 0 &&
			   strlen(scope) + strlen(name) < MAX_SCOPE) {
			name = pool_format(walk->pool, "%s%s::", scope, name);
			if (name)
				note_scopes(walk, &die, name, depth + 1);
		}
	}
}

bool follow_origin(Dwarf_Die *die)
{
	Dwarf_Attribute link;

	if (!dwarf_attr(die, DW_AT_abstract_origin, &link) &&
	    !dwarf_attr(die, DW_AT_specification, &link))
		return false;
	/* libdw 0.188 looks for DWARF 5's form in the wrong file; GNU's has the same bytes. */
	if (link.form == DW_FORM_ref_sup4)
		link.form = DW_FORM_GNU_ref_alt;
	return dwarf_formref_die(&link, die);
}

static Dwarf_Die declaration_of(Dwarf_Die die)
{
	Dwarf_Die next = die;

	for (int i = 0; i < MAX_NESTING && follow_origin(&next); i++)
		die = next;
	return die;
}

static bool is_c(int language)
{
	return language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11;
}

const char *scoped_name(struct map *known, struct pool *pool, Dwarf_Die *function, const char *name)
{
	Dwarf_Die die = declaration_of(*function), unit;
	const char *scope;
	uint64_t *slot;

	/* An external function without a linkage name is extern "C". */
	if (!name || dwarf_hasattr(&die, DW_AT_external) || !dwarf_diecu(&die, &unit, NULL, NULL) ||
	    is_c(dwarf_srclang(&unit)))
		return name;
	slot = map_insert(known, (uintptr_t)unit.addr, KEY_WALKED);
	if (slot && !*slot) {
		*slot = true;
		note_scopes(&(struct walk){ known, pool, unit.addr }, &unit, "", 0);
	}
	slot = map_find(known, (uintptr_t)die.addr, KEY_SCOPE);
	if (!slot)
		return name;
	scope = (const char *)(uintptr_t)*slot;
	slot = map_insert(known, (uintptr_t)die.addr, KEY_NAME);
	if (slot && !*slot)
		*slot = (uintptr_t)pool_format(pool, "%s%s", scope, name);
	return slot && *slot ? (const char *)(uintptr_t)*slot : name;
}
