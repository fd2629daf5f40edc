// SPDX-License-Identifier: GPL-2.0
/* Random x86 code. No loop in it runs without a branch that the trace shows. */
#include "lib/synth.h"

#define MAX_INSNS 80
#define MAX_LENGTH 11

struct encoding {
	uint8_t length;
	uint8_t bytes[MAX_LENGTH];
};

/* These mean the same in 32-bit and 64-bit code. */
static const struct encoding plain[] = {
	{ 1, { 0x90 } },
	{ 1, { 0x50 } },
	{ 2, { 0x31, 0xc0 } },
	{ 3, { 0x83, 0xc0, 0xc3 } },
	{ 4, { 0x8b, 0x44, 0x24, 0xe8 } },
	{ 5, { 0xb8, 0x0f, 0x05, 0x74, 0xe9 } },
	{ 4, { 0xc5, 0xf9, 0xef, 0xc0 } },
	{ 11, { 0xc7, 0x84, 0x24, 1, 2, 3, 4, 0xc3, 0xc3, 0xc3, 0xc3 } },
};

/* The last four bytes of a direct branch are filled in later. */
static const struct encoding special[] = {
	[SYNTH_COND] = { 6, { 0x0f, 0x85 } },
	[SYNTH_RECURSE_UNLESS] = { 6, { 0x0f, 0x84 } },
	[SYNTH_JUMP] = { 5, { 0xe9 } },
	[SYNTH_CALL] = { 5, { 0xe8 } },
	[SYNTH_CALL_NEXT] = { 5, { 0xe8 } },
	[SYNTH_INDIRECT_JUMP] = { 2, { 0xff, 0xe0 } },
	[SYNTH_INDIRECT_CALL] = { 2, { 0xff, 0xd0 } },
	[SYNTH_RETURN] = { 1, { 0xc3 } },
	[SYNTH_SYSCALL] = { 2, { 0xcd, 0x80 } },
	[SYNTH_PTWRITE] = { 4, { 0xf3, 0x0f, 0xae, 0xe0 } },
	[SYNTH_MOV_CR3] = { 3, { 0x0f, 0x22, 0xd8 } },
	[SYNTH_IRET] = { 2, { 0x48, 0xcf } },
};

struct function {
	struct synth_program *program;
	uint64_t *seed;
	unsigned int number, nr_insns;
	uint16_t offsets[MAX_INSNS + 1];
};

static struct synth_insn *append(struct function *function, enum synth_op op)
{
	const struct encoding *encoding =
		op ? &special[op] : &plain[synth_random(function->seed, ARRAY_SIZE(plain))];
	uint16_t offset = function->offsets[function->nr_insns];

	memcpy(function->program->code + offset, encoding->bytes, encoding->length);
	function->program->insns[offset] = (struct synth_insn){ op, encoding->length, 0, 0 };
	function->offsets[++function->nr_insns] = offset + encoding->length;
	return &function->program->insns[offset];
}

static enum synth_op choose_op(struct function *function)
{
	uint32_t dice = synth_random(function->seed, 400);

	if (dice < 100)
		return SYNTH_COND;
	if (dice < 110)
		return SYNTH_JUMP;
	if (dice < 128 && function->number + 1 < SYNTH_FUNCTIONS)
		return SYNTH_CALL;
	if (dice < 134)
		return SYNTH_INDIRECT_JUMP;
	if (dice < 140)
		return SYNTH_INDIRECT_CALL;
	if (dice < 142)
		return SYNTH_CALL_NEXT;
	if (dice < 143)
		return SYNTH_PTWRITE;
	if (dice < 144 && function->program->base == SYNTH_USER_BASE)
		return SYNTH_SYSCALL;
	return SYNTH_PLAIN;
}

static void aim(struct function *function, unsigned int index)
{
	static const uint8_t biases[] = { 0, 8, 128, 128, 200, 248 };
	struct synth_insn *insn = &function->program->insns[function->offsets[index]];
	unsigned int later_functions = SYNTH_FUNCTIONS - function->number - 1;
	unsigned int later_insns = function->nr_insns - index - 1;
	uint64_t *seed = function->seed;

	if (insn->op == SYNTH_CALL) {
		insn->target = (function->number + 1 + synth_random(seed, later_functions)) *
			       SYNTH_FUNCTION_SIZE;
	} else if (insn->op == SYNTH_COND && !synth_random(seed, 12)) {
		insn->target = function->offsets[index - synth_random(seed, min_u64(index, 3) + 1)];
	} else if (later_insns) {
		unsigned int skipped = insn->op == SYNTH_CALL_NEXT ? 0 : min_u64(later_insns, 6);

		insn->target = function->offsets[index + 1 + synth_random(seed, skipped)];
	}
	insn->bias = biases[synth_random(seed, ARRAY_SIZE(biases))];
}

static void write_random(struct function *function)
{
	unsigned int end = (function->number + 1) * SYNTH_FUNCTION_SIZE - 2 * MAX_LENGTH;
	unsigned int wanted = synth_random(function->seed, MAX_INSNS / 2);
	bool straight = !synth_random(function->seed, 16);

	while (function->nr_insns < wanted && function->offsets[function->nr_insns] < end)
		append(function, straight ? SYNTH_PLAIN : choose_op(function));
	append(function, SYNTH_RETURN);
	for (unsigned int i = 0; i < function->nr_insns; i++)
		aim(function, i);
}

static void write_recursive(struct function *function)
{
	struct synth_insn *test = append(function, SYNTH_RECURSE_UNLESS);

	append(function, SYNTH_CALL)->target = function->offsets[0];
	test->target = function->offsets[function->nr_insns];
	append(function, SYNTH_RETURN);
}

static void write_kernel_entry(struct function *function)
{
	append(function, SYNTH_PLAIN);
	append(function, SYNTH_INDIRECT_CALL);
	if (function->number == SYNTH_SWITCH)
		append(function, SYNTH_MOV_CR3);
	append(function, SYNTH_PLAIN);
	append(function, SYNTH_IRET);
}

static void write_displacements(const struct function *function)
{
	for (unsigned int i = 0; i < function->nr_insns; i++) {
		const struct synth_insn *insn = &function->program->insns[function->offsets[i]];
		int32_t displacement = insn->target - function->offsets[i + 1];

		if (insn->op >= SYNTH_COND && insn->op <= SYNTH_CALL_NEXT)
			memcpy(function->program->code + function->offsets[i + 1] - 4,
			       &displacement, 4);
	}
}

void synth_write_program(struct synth_program *program, uint64_t *seed)
{
	for (unsigned int number = 0; number < SYNTH_FUNCTIONS; number++) {
		struct function function = { program, seed, number, 0, { 0 } };

		function.offsets[0] = number * SYNTH_FUNCTION_SIZE;
		if (number == SYNTH_RECURSIVE)
			write_recursive(&function);
		else if (number <= SYNTH_SWITCH && program->base == SYNTH_KERNEL_BASE)
			write_kernel_entry(&function);
		else
			write_random(&function);
		write_displacements(&function);
	}
}
