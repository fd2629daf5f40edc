/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What a listing says of an instruction each time that it runs, kept for whole blocks. */
#ifndef PTDUMP_BLOCK_TEXT_H
#define PTDUMP_BLOCK_TEXT_H

#include "report/report.h"

struct insn_text {
	const char *file; /* or NULL */
	uint32_t line;
	uint32_t size;
};

struct block_text {
	const char *text; /* of one instruction after another */
	uint32_t size;
	const struct insn_text *insns;
};

/* A line, or members of a JSON object, for the instruction at @offset into @block. */
void print_insn_text(const struct insn_style *style, const struct ptmod_block *block, size_t offset,
		     size_t length, bool speculative);

/* It lasts until the next call, and is NULL if too long to keep. @style must never change. */
const struct block_text *block_text_of(const struct insn_style *style,
				       const struct ptmod_block *block, bool speculative);

#endif
