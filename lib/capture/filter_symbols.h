/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Turns the names in filters and triggers into places that the driver can follow. */
#ifndef PTMOD_CAPTURE_FILTER_SYMBOLS_H
#define PTMOD_CAPTURE_FILTER_SYMBOLS_H

#include "capture/mapped_files.h"
#include "uapi/ptmod.h"

struct symbol_scope {
	struct mapped_files objects;
	bool user, kernel; /* what is traced */
	bool by_address; /* whole CPUs: the driver follows no files */
};

struct filter_symbol {
	struct ptmod_place where; /* filter_symbols_free() closes its file */
	uint64_t length;
};

struct filter_symbols {
	VEC(struct filter_symbol) list;
	/* Of the look-up that is under way: */
	bool entry;
	char similar[384]; /* names to suggest if it fails */
};

/*
 * Appends what @text names; the functions that it fits in one file are all taken. With @entry,
 * only a function or an address will do.
 */
int filter_symbols_add(struct filter_symbols *symbols, const struct symbol_scope *scope,
		       const char *text, bool entry, struct ptmod_error *err);

void filter_symbols_free(struct filter_symbols *symbols);

#endif
