// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * C++ and Rust names, through libiberty. Its callback interface is used, as only that lets a name
 * be given up when it grows too long. Old Rust symbols are valid C++ ones too, so Rust goes first.
 */
#include <setjmp.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#undef ARRAY_SIZE

#include "image/functions.h"

/* A short symbol can expand exponentially. One that passes this stays mangled. */
#define MAX_NAME 8192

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

static bool expand(const char *mangled, struct name_buffer *buffer)
{
	if (setjmp(buffer->too_long))
		return false;
	buffer->length = 0;
	if (rust_demangle_callback(mangled, DMGL_NO_OPTS, append, buffer))
		return true;
	buffer->length = 0;
	return cplus_demangle_v3_callback(mangled, DMGL_ANSI, append, buffer);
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

const char *demangle(struct pool *pool, const char *symbol)
{
	const char *at = strchr(symbol, '@');
	bool versioned = at && at > symbol && strcmp(at, "@plt") != 0 && !strpbrk(symbol, " :/") &&
			 strpbrk(at, "_.");
	size_t length = versioned ? (size_t)(at - symbol) : strlen(symbol);
	const char *name = NULL;
	char mangled[MAX_NAME];
	struct name_buffer buffer;

	if (symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R') && length < MAX_NAME) {
		size_t stem = min_u64(suffix_start(symbol, length), length);

		memcpy(mangled, symbol, stem);
		mangled[stem] = '\0';
		if (!strncmp(symbol + stem, ".llvm.", strlen(".llvm.")))
			length = stem;
		if (expand(mangled, &buffer))
			name = pool_format(pool, "%.*s%.*s", (int)buffer.length, buffer.text,
					   (int)(length - stem), symbol + stem);
	}
	if (!name && versioned)
		name = pool_copy(pool, symbol, length);
	return name ? name : symbol;
}
