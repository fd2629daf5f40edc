/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Turns the names in filters and triggers into places that the driver can follow. */
#ifndef PTMOD_CAPTURE_FILTER_SYMBOLS_H
#define PTMOD_CAPTURE_FILTER_SYMBOLS_H

#include "capture/mapped_files.h"
#include "uapi/ptmod.h"

struct place_scope {
	struct objects objects;
	bool user, kernel; /* what is traced */
	bool by_address; /* whole CPUs: the driver follows no files */
};

struct place {
	struct ptmod_place where; /* places_free() closes its file */
	uint64_t length;
};

struct places {
	VEC(struct place) list;
};

/*
 * Appends what @text names; functions of one name in one file are all taken. With @entry, only a
 * function or an address will do.
 */
int places_add(struct places *places, const struct place_scope *scope, const char *text, bool entry,
	       struct ptmod_error *err);

void places_free(struct places *places);

#endif
