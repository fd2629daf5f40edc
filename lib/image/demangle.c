// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * C++ and Rust names, through libiberty. Its callback interface is used, as only that lets a name
 * be given up when it grows too long. Old Rust symbols are valid C++ ones too, so Rust goes first.
 */
#include <setjmp.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#undef ARRAY_SIZE

#include "image/names.h"

/* A short symbol can expand exponentially. One that passes this stays mangled. */
#define MAX_NAME 65536

/* libiberty works on the stack, and so takes no longer symbols than this by itself. */
#define SHORT_SYMBOL (DEMANGLE_RECURSION_LIMIT / 2)
#define MAX_SYMBOL 16384
#define MAX_SCOPE_COPIES 32768

struct name_buffer {
	char text[MAX_NAME];
	size_t length;
	jmp_buf too_long;
};

static void append(const char *text, size_t length, void *arg)
{
	struct name_buffer *buffer = arg;

	if (length >= sizeof(buffer->text) - buffer->length)
		longjmp(buffer->too_long, 1);
	memcpy(buffer->text + buffer->length, text, length);
	buffer->length += length;
}

/* The stack also holds a copy of each template for each reference to a template's parameter. */
static bool fits_stack(const char *mangled)
{
	size_t templates = 0, references = 0;

	for (const char *c = mangled; *c; c++) {
		templates += *c == 'I';
		references += (*c == 'R' || *c == 'O') && (c[1] == 'T' || c[1] == 'S');
	}
	return templates * references <= MAX_SCOPE_COPIES;
}

static bool expand(const char *symbol, size_t length, enum name_form form,
		   struct name_buffer *buffer)
{
	static const int options[] = {
		[NAME_PLAIN] = DMGL_ANSI,
		[NAME_PARAMETERS] = DMGL_ANSI | DMGL_PARAMS | DMGL_RET_DROP,
		[NAME_FULL] = DMGL_ANSI | DMGL_PARAMS,
	};
	char mangled[MAX_SYMBOL];

	if (length >= sizeof(mangled))
		return false;
	memcpy(mangled, symbol, length);
	mangled[length] = '\0';
	if (setjmp(buffer->too_long))
		return false;
	buffer->length = 0;
	if (rust_demangle_callback(mangled, form == NAME_FULL ? DMGL_VERBOSE : DMGL_NO_OPTS, append,
				   buffer))
		return true;
	buffer->length = 0;
	return (length <= SHORT_SYMBOL || fits_stack(mangled)) &&
	       cplus_demangle_v3_callback(mangled, options[form] | DMGL_NO_RECURSE_LIMIT, append,
					  buffer);
}

/* Where a compiler's suffix such as ".cold" starts. Old Rust symbols have dots of their own. */
static size_t suffix_start(const char *symbol, size_t length)
{
	const char *hash = memmem(symbol, length, "17h", 3);
	size_t from = 0;

	for (; hash; hash = memmem(hash + 1, symbol + length - hash - 1, "17h", 3)) {
		if (strspn(hash + 3, "0123456789abcdef") == 16 && hash[19] == 'E')
			from = hash - symbol;
	}
	return from + strcspn(symbol + from, ".@");
}

uint64_t demangled_hash(const char *symbol, enum name_form form)
{
	struct name_buffer buffer;

	if (!expand(symbol, suffix_start(symbol, strlen(symbol)), form, &buffer))
		return 0;
	return hash_bytes(buffer.text, buffer.length, 0);
}

const char *demangle(struct pool *pool, const char *symbol, enum name_form form)
{
	const char *at = strchr(symbol, '@');
	bool versioned = at && at > symbol && strcmp(at, "@plt") != 0 && !strpbrk(symbol, " :/") &&
			 strpbrk(at, "_.");
	size_t length = versioned ? (size_t)(at - symbol) : strlen(symbol);
	const char *name = NULL;
	struct name_buffer buffer;

	if (symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R')) {
		size_t stem = min_u64(suffix_start(symbol, length), length);

		if (!strncmp(symbol + stem, ".llvm.", strlen(".llvm.")))
			length = stem;
		if (expand(symbol, stem, form, &buffer))
			name = pool_format(pool, "%.*s%.*s", (int)buffer.length, buffer.text,
					   (int)(length - stem), symbol + stem);
	}
	if (!name && versioned)
		name = pool_copy(pool, symbol, length);
	return name ? name : symbol;
}
