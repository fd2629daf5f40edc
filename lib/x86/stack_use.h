/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What a function's code does with the stack pointer, beyond making and leaving its own frame. */
#ifndef PTMOD_X86_STACK_USE_H
#define PTMOD_X86_STACK_USE_H

#include "util/base.h"

/* Code that switches stacks is short, and each function that runs is scanned. */
#define STACK_USE_MAX_CODE 2048
#define STACK_USE_MAX_PLACES 16

struct code_offsets {
	size_t len;
	struct {
		int32_t at, to;
	} list[STACK_USE_MAX_PLACES];
};

/* Offsets count from the first byte scanned. */
struct stack_use {
	struct code_offsets loads; /* of another stack pointer, or back; @to comes next */
	struct code_offsets push_calls; /* jumps after a push of the return address @to */
	struct code_offsets returns;
	int32_t last_jump; /* the target of a direct jump that ends the code, or 0 */
	bool saves; /* it gives its stack pointer away, so that it can be resumed */
	bool escapes; /* it has an ordinary frame, and its @loads are of a way out that never returns */
	bool reads_return; /* it copies its return address */
	bool names_itself; /* it takes an address inside its own code */
};

struct function_code {
	const uint8_t *bytes;
	size_t size; /* at most STACK_USE_MAX_CODE */
	uint64_t address;
	unsigned int mode; /* 32 or 64 */
	bool unbounded; /* the function ends at the first jump or return that no branch passes */
};

void stack_use_scan(const struct function_code *code, struct stack_use *use);

#endif
