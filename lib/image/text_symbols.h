/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Lists of symbols in text: kallsyms and perf maps. Lines that make no sense are passed over. */
#ifndef PTMOD_IMAGE_TEXT_SYMBOLS_H
#define PTMOD_IMAGE_TEXT_SYMBOLS_H

#include <ptmod/base.h>

/* How far a kernel symbol reaches if nothing follows it sooner. */
#define KALLSYMS_MAX_FUNCTION (256 << 10)

/* Not terminated. */
struct text {
	const char *start;
	size_t length;
};

struct text_symbol {
	uint64_t address;
	uint64_t size; /* only in a perf map */
	char type; /* only in kallsyms, as is the module, which has its brackets */
	struct text name, module;
	struct text line;
};

/* These take the next symbol off the front of @text: false at its end. */
bool kallsyms_next(struct text *text, struct text_symbol *symbol);
bool perf_map_next(struct text *text, struct text_symbol *symbol);

bool kallsyms_is_code(const struct text_symbol *symbol);
bool text_equals(struct text text, const char *string);

#endif
