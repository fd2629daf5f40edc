/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Where an object's PLTs are. They go by section, as the entry that binds has no name. */
#ifndef PTMOD_IMAGE_PLT_H
#define PTMOD_IMAGE_PLT_H

#include <ptmod/symbols.h>

#include "util/base.h"

struct plts {
	struct ptmod_bytes sections[3]; /* empty where there is none */
};

static inline struct plts plts_of(const struct ptmod_object *object)
{
	static const char *const names[] = { ".plt", ".plt.got", ".plt.sec" };
	struct plts plts;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (ptmod_object_section(object, names[i], &plts.sections[i]))
			plts.sections[i] = (struct ptmod_bytes){ 0 };
	}
	return plts;
}

/* @address is as in the file. */
static inline bool plts_hold(const struct plts *plts, uint64_t address)
{
	for (size_t i = 0; i < ARRAY_SIZE(plts->sections); i++) {
		if (address - plts->sections[i].address < plts->sections[i].size)
			return true;
	}
	return false;
}

#endif
