/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Instructions as text, with their functions and source lines. */
#ifndef PTMOD_LISTING_H
#define PTMOD_LISTING_H

#include <ptmod/flow.h>
#include <ptmod/symbols.h>

struct ptmod_listing_opts {
	size_t size;
	bool att; /* AT&T syntax, not Intel's */
	bool source; /* look up source lines */
};

struct ptmod_listed {
	const char *text; /* such as "call 0x401126"; plain ASCII */
	const struct ptmod_function *function; /* or NULL */
	uint64_t offset; /* into @function */
	const struct ptmod_function *target; /* that a direct branch enters, or NULL */
	struct ptmod_source source; /* its file is NULL if unknown */
};

/* Remembers what it has listed. For one thread at a time. */
struct ptmod_listing;

PTMOD_API int ptmod_listing_open(struct ptmod_listing **listing, struct ptmod_trace *trace,
				 const struct ptmod_listing_opts *opts, struct ptmod_error *err);

/* The instruction of @length bytes at @offset into @block. It lasts until the next call. */
PTMOD_API const struct ptmod_listed *ptmod_listing_insn(struct ptmod_listing *listing,
							const struct ptmod_block *block,
							size_t offset, size_t length);

/*
 * The text of a source line, without its end, from the file on this machine. Returns NULL if
 * there is none. It lasts as long as @listing, has no NUL, and needs escaping.
 */
PTMOD_API const char *ptmod_listing_line(struct ptmod_listing *listing,
					 const struct ptmod_source *source, size_t *size);

PTMOD_API void ptmod_listing_close(struct ptmod_listing *listing);

#endif
