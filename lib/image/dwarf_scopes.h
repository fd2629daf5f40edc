/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Names with their namespaces, for functions to which DWARF gives no linkage name. */
#ifndef PTMOD_IMAGE_DWARF_SCOPES_H
#define PTMOD_IMAGE_DWARF_SCOPES_H

#include <elfutils/libdw.h>

#include "util/pool.h"

/* Moves @die to the entry that it is an instance or the definition of. */
bool follow_origin(Dwarf_Die *die);

/* @name, or a string in @pool. @known keeps answers, under the addresses of DIEs. */
const char *scoped_name(struct map *known, struct pool *pool, Dwarf_Die *function,
			const char *name);

#endif
