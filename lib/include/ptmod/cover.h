/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Which lines, functions and branches ran, from execution counts and DWARF. */
#ifndef PTMOD_COVER_H
#define PTMOD_COVER_H

#include <ptmod/decode.h>

struct ptmod_cover_opts {
	size_t size;
	const char *object; /* only objects whose name or path matches this shell pattern */
	const char *source; /* only source files whose path or last part does */
	/* If only some source files are on this machine, the others are left out unless this is set. */
	bool absent_sources;
	uint8_t padding[7]; /* older callers may have left anything here */
	bool no_end_lines; /* for lcov 1, which takes a function's end line for its name */
};

/* In the order in which a file's items come; those of one type are in order of line. */
enum ptmod_cover_type {
	PTMOD_COVER_FUNCTION,
	PTMOD_COVER_BRANCH, /* one conditional jump */
	PTMOD_COVER_LINE,
};

/* Where the code of a source file ran. This struct never grows. */
struct ptmod_cover_origin {
	uint64_t cr3; /* of a guest's address space, if there was just one; else 0 */
	int32_t vm; /* the VMM's pid, if there was just one guest; else -1 */
	bool host, guest;
};

struct ptmod_cover_item {
	const char *file; /* equal paths are equal pointers */
	const char *symbol; /* of a function */
	uint32_t line;
	uint32_t type; /* enum ptmod_cover_type */
	uint64_t count; /* for a line, that of its instruction that ran most, in each copy of it */
	uint64_t taken; /* of a branch */
	struct ptmod_cover_origin origin; /* the same for all of a file's items */
	uint32_t end_line; /* of a function, or 0 */
};

struct ptmod_cover_summary {
	uint64_t found[PTMOD_COVER_LINE + 1], hit[PTMOD_COVER_LINE + 1]; /* a branch has two ways */
	uint64_t files;
	uint64_t absent_files; /* that were left out */
};

struct ptmod_cover;

/* Covers each object that ran. The counts are as from ptmod_counter_counts(). */
PTMOD_API int ptmod_cover_from_counts(struct ptmod_cover **cover, struct ptmod_trace *trace,
				      const struct ptmod_count *counts, size_t nr_counts,
				      const struct ptmod_cover_opts *opts, struct ptmod_error *err);

/* In order of file; NULL past the last. */
PTMOD_API const struct ptmod_cover_item *ptmod_cover_item(const struct ptmod_cover *cover,
							  size_t index);

PTMOD_API const struct ptmod_cover_summary *ptmod_cover_summary(const struct ptmod_cover *cover);

/* Writes lcov's tracefile format. */
PTMOD_API int ptmod_cover_write_lcov(const struct ptmod_cover *cover, int fd,
				     struct ptmod_error *err);

PTMOD_API void ptmod_cover_free(struct ptmod_cover *cover);

/* Writes the blocks that ran as drcov version 2, for disassemblers. It needs no DWARF. */
PTMOD_API int ptmod_counts_write_drcov(struct ptmod_trace *trace, const struct ptmod_count *counts,
				       size_t nr_counts, const struct ptmod_cover_opts *opts,
				       int fd, struct ptmod_error *err);

#endif
