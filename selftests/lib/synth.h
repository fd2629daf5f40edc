/* SPDX-License-Identifier: GPL-2.0 */
/* Random programs, and a CPU that runs them and writes their trace with libipt's encoder. */
#ifndef SELFTESTS_SYNTH_H
#define SELFTESTS_SYNTH_H

#include <ptmod/trace.h>

#include "util/vec.h"

#define SYNTH_FUNCTIONS 192
#define SYNTH_FUNCTION_SIZE 256
#define SYNTH_CODE_SIZE (SYNTH_FUNCTIONS * SYNTH_FUNCTION_SIZE)
#define SYNTH_USER_BASE 0x400000ull
#define SYNTH_KERNEL_BASE 0xffffffff81000000ull

/* Function 0 calls itself. In the kernel, these two are the ways in. */
#define SYNTH_RECURSIVE 0
#define SYNTH_ENTRY 1
#define SYNTH_SWITCH 2

/* The user programs all lie at one address. The last of them is 32-bit code. */
#define SYNTH_USER_PROGRAMS 3
#define SYNTH_KERNEL SYNTH_USER_PROGRAMS

enum synth_op {
	SYNTH_PLAIN,
	SYNTH_COND,
	SYNTH_RECURSE_UNLESS,
	SYNTH_JUMP,
	SYNTH_CALL,
	SYNTH_CALL_NEXT,
	SYNTH_INDIRECT_JUMP,
	SYNTH_INDIRECT_CALL,
	SYNTH_RETURN,
	SYNTH_SYSCALL,
	SYNTH_PTWRITE,
	SYNTH_MOV_CR3,
	SYNTH_IRET,
};

struct synth_insn {
	uint8_t op; /* enum synth_op */
	uint8_t length;
	uint8_t bias; /* of 256: how often a conditional branch is taken */
	uint16_t target; /* an offset into the code */
};

struct synth_program {
	uint64_t base, cr3;
	uint8_t mode;
	uint8_t code[SYNTH_CODE_SIZE];
	struct synth_insn insns[SYNTH_CODE_SIZE]; /* by offset */
};

enum synth_feature {
	SYNTH_COMPRESS_RETURNS = 1 << 0,
	SYNTH_DEFER_TIPS = 1 << 1,
	SYNTH_LONG_TNTS = 1 << 2,
	SYNTH_PADDING = 1 << 3,
	SYNTH_MTC = 1 << 4,
	SYNTH_CYC = 1 << 5,
	SYNTH_INTERRUPTS = 1 << 6,
	SYNTH_OVERFLOWS = 1 << 7,
	SYNTH_TSX = 1 << 8,
	SYNTH_STRAY_RETURNS = 1 << 9, /* as from longjmp or a retpoline */
	SYNTH_TRACE_KERNEL = 1 << 10, /* which switches programs by CR3 */
	SYNTH_REPLACE_CODE = 1 << 11, /* over time; only without the kernel */
	SYNTH_ALL_FEATURES = (1 << 12) - 1,
};

/* An instruction that ran. */
struct synth_step {
	uint16_t offset;
	uint8_t program;
	uint8_t flags;
};

#define SYNTH_STEP_TAKEN 1
#define SYNTH_STEP_SPECULATIVE 2

struct synth_replacement {
	uint64_t tsc;
	uint8_t program;
};

struct synth_psb {
	uint64_t offset;
	size_t steps_before;
};

struct synth {
	unsigned int features; /* enum synth_feature */
	struct ptmod_cpu cpu;
	struct synth_program programs[SYNTH_USER_PROGRAMS + 1];
	uint8_t *bytes;
	size_t size;

	/* The truth: all that ran, but for what an overflow hid. */
	VEC(struct synth_step) steps;
	VEC(struct synth_replacement) replacements;
	VEC(struct synth_psb) psbs;
	uint64_t last_ip; /* where tracing stopped */
	uint64_t overflows, deferred_tips, deepest_stack;
};

/* A little over @size bytes of trace. These calls end the program if they fail. */
struct synth *synth_new(uint64_t seed, unsigned int features, size_t size);
void synth_free(struct synth *synth);

/* The trace with its code. It reads @synth->bytes, so changes to those show. */
struct ptmod_trace *synth_open(const struct synth *synth);

void synth_write_program(struct synth_program *program, uint64_t *seed);

static inline uint64_t synth_ip(const struct synth *synth, struct synth_step step)
{
	return synth->programs[step.program].base + step.offset;
}

/* A number below @limit. */
static inline uint32_t synth_random(uint64_t *seed, uint32_t limit)
{
	*seed = *seed * 6364136223846793005ull + 1442695040888963407ull;
	return (*seed >> 32) * limit >> 32;
}

#endif
