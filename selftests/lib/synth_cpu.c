// SPDX-License-Identifier: GPL-2.0
/* Runs the random programs, by the rules of Intel's manual for what each instruction sends. */
#include <err.h>

#include "lib/synth_packets.h"

#define MAX_DEPTH 512
#define CALM_DEPTH 12
#define COMPRESSED_DEPTH 64
#define TICKS_TO_REPLACE_CODE 100000

/* More than an estimate from CYCs can be ahead, so that time does not step back at a PSB. */
#define TICKS_FOR_PSB 200

struct thread {
	uint16_t at;
	uint16_t stack[MAX_DEPTH];
	unsigned int depth, depth_wanted;
};

struct cpu {
	struct synth *synth;
	struct sender sender;
	uint64_t seed;
	struct thread threads[SYNTH_USER_PROGRAMS + 1];
	unsigned int running, user; /* programs */
	unsigned int mode;
	bool speculative;
	uint64_t calls[COMPRESSED_DEPTH];
	unsigned int top_call, nr_calls;
	size_t next_psb, psb_period;
};

static bool has(const struct cpu *cpu, enum synth_feature feature)
{
	return cpu->synth->features & feature;
}

static bool one_in(struct cpu *cpu, uint32_t count)
{
	return !synth_random(&cpu->seed, count);
}

static struct thread *thread_of(struct cpu *cpu)
{
	return &cpu->threads[cpu->running];
}

static uint64_t ip_of(struct cpu *cpu)
{
	return cpu->synth->programs[cpu->running].base + thread_of(cpu)->at;
}

static uint16_t any_function(struct cpu *cpu)
{
	if (one_in(cpu, 64))
		return SYNTH_RECURSIVE;
	return (SYNTH_FUNCTIONS - 1 -
		synth_random(&cpu->seed, SYNTH_FUNCTIONS - SYNTH_SWITCH - 1)) *
	       SYNTH_FUNCTION_SIZE;
}

static void send_mode(struct cpu *cpu, bool always)
{
	unsigned int mode = cpu->synth->programs[cpu->running].mode;
	struct pt_packet packet = { .type = ppt_mode, .payload.mode.leaf = pt_mol_exec };

	packet.payload.mode.bits.exec = pt_set_exec_mode(mode == 64 ? ptem_64bit : ptem_32bit);
	if (always || mode != cpu->mode)
		send_packet(&cpu->sender, packet);
	cpu->mode = mode;
}

static void send_tsx(struct cpu *cpu, bool aborted)
{
	struct pt_packet packet = { .type = ppt_mode, .payload.mode.leaf = pt_mol_tsx };

	packet.payload.mode.bits.tsx = (struct pt_packet_mode_tsx){ cpu->speculative, aborted };
	send_packet(&cpu->sender, packet);
}

static void send_cr3(struct cpu *cpu)
{
	struct pt_packet_pip pip = { .cr3 = cpu->synth->programs[cpu->user].cr3 };

	send_packet(&cpu->sender, (struct pt_packet){ .type = ppt_pip, .payload.pip = pip });
}

static void send_psb(struct cpu *cpu)
{
	struct synth *synth = cpu->synth;

	send_pending(&cpu->sender);
	pass_time(&cpu->sender, TICKS_FOR_PSB);
	send_packet(&cpu->sender, (struct pt_packet){ .type = ppt_psb });
	if (vec_push(&synth->psbs, (struct synth_psb){ synth->size - 16, synth->steps.len }))
		errx(1, "out of memory");
	send_tsc(&cpu->sender);
	send_packet(&cpu->sender,
		    (struct pt_packet){ .type = ppt_cbr, .payload.cbr = { SYNTH_BUS_RATIO } });
	if (has(cpu, SYNTH_TRACE_KERNEL))
		send_cr3(cpu);
	send_mode(cpu, true);
	if (has(cpu, SYNTH_TSX))
		send_tsx(cpu, false);
	send_ip(&cpu->sender, ppt_fup, ip_of(cpu));
	send_packet(&cpu->sender, (struct pt_packet){ .type = ppt_psbend });
	cpu->nr_calls = 0;
	cpu->next_psb = synth->size + cpu->psb_period;
}

static void transfer_far(struct cpu *cpu, enum pt_packet_type type, unsigned int program)
{
	cpu->running = program;
	send_mode(cpu, false);
	send_ip(&cpu->sender, type, ip_of(cpu));
}

static void choose_other_program(struct cpu *cpu)
{
	cpu->user += 1 + synth_random(&cpu->seed, SYNTH_USER_PROGRAMS - 1);
	cpu->user %= SYNTH_USER_PROGRAMS;
}

static void replace_code(struct cpu *cpu)
{
	choose_other_program(cpu);
	cpu->sender.tsc += TICKS_TO_REPLACE_CODE;
	if (vec_push(&cpu->synth->replacements,
		     (struct synth_replacement){ cpu->sender.tsc, cpu->user }))
		errx(1, "out of memory");
	cpu->sender.tsc += TICKS_TO_REPLACE_CODE;
	cpu->sender.tsc_at_cyc = cpu->sender.tsc;
	send_tsc(&cpu->sender);
}

static void enter_kernel(struct cpu *cpu)
{
	struct thread *kernel = &cpu->threads[SYNTH_KERNEL];

	if (has(cpu, SYNTH_TRACE_KERNEL)) {
		kernel->at = (one_in(cpu, 4) ? SYNTH_SWITCH : SYNTH_ENTRY) * SYNTH_FUNCTION_SIZE;
		kernel->depth = 0;
		transfer_far(cpu, ppt_tip, SYNTH_KERNEL);
		return;
	}
	send_ip(&cpu->sender, ppt_tip_pgd, 0);
	pass_time(&cpu->sender, 200);
	if (has(cpu, SYNTH_REPLACE_CODE) && one_in(cpu, cpu->synth->replacements.len + 1))
		replace_code(cpu);
	transfer_far(cpu, ppt_tip_pge, cpu->user);
}

static void call(struct cpu *cpu, uint16_t target)
{
	struct thread *thread = thread_of(cpu);

	cpu->calls[cpu->top_call++ % COMPRESSED_DEPTH] = ip_of(cpu);
	cpu->nr_calls += cpu->nr_calls < COMPRESSED_DEPTH;
	thread->stack[thread->depth++] = thread->at;
	thread->at = target;
	cpu->synth->deepest_stack = max_u64(cpu->synth->deepest_stack, thread->depth);
	thread->depth_wanted = target == SYNTH_RECURSIVE && thread->depth_wanted ?
				       thread->depth_wanted :
				       thread->depth + synth_random(&cpu->seed, 150);
}

static void leave(struct cpu *cpu)
{
	struct thread *thread = thread_of(cpu);
	uint64_t expected = 0;

	if (has(cpu, SYNTH_STRAY_RETURNS) && thread->depth > 1 && one_in(cpu, 32))
		thread->depth--;
	thread->at = thread->depth ? thread->stack[--thread->depth] : any_function(cpu);
	if (cpu->nr_calls) {
		cpu->nr_calls--;
		expected = cpu->calls[--cpu->top_call % COMPRESSED_DEPTH];
	}
	if (has(cpu, SYNTH_COMPRESS_RETURNS) && expected == ip_of(cpu))
		send_bit(&cpu->sender, true);
	else
		send_ip(&cpu->sender, ppt_tip, ip_of(cpu));
}

static bool branch(struct cpu *cpu, const struct synth_insn *insn)
{
	struct thread *thread = thread_of(cpu);
	bool taken = insn->op == SYNTH_COND ? synth_random(&cpu->seed, 256) < insn->bias :
					      thread->depth >= thread->depth_wanted;

	send_bit(&cpu->sender, taken);
	if (taken)
		thread->at = insn->target;
	return taken;
}

static void call_indirectly(struct cpu *cpu)
{
	/* The last function makes no direct call, so a deep stack drains. */
	bool deep = thread_of(cpu)->depth > CALM_DEPTH;
	uint16_t last = (SYNTH_FUNCTIONS - 1) * SYNTH_FUNCTION_SIZE;

	call(cpu, deep ? last : any_function(cpu));
	while (deep &&
	       cpu->synth->programs[cpu->running].insns[thread_of(cpu)->at].op != SYNTH_RETURN)
		thread_of(cpu)->at++;
	send_deferrable_tip(&cpu->sender, ip_of(cpu));
}

static void write_value(struct cpu *cpu, uint64_t ip)
{
	struct pt_packet_ptw ptw = { .payload = (uint32_t)cpu->seed, .ip = one_in(cpu, 2) };

	send_packet(&cpu->sender, (struct pt_packet){ .type = ppt_ptw, .payload.ptw = ptw });
	if (ptw.ip)
		send_ip(&cpu->sender, ppt_fup, ip);
}

/* Returns whether it is a conditional branch that was taken. */
static bool execute(struct cpu *cpu, const struct synth_insn *insn)
{
	struct thread *thread = thread_of(cpu);

	thread->at += insn->length;
	switch (insn->op) {
	case SYNTH_COND:
	case SYNTH_RECURSE_UNLESS:
		return branch(cpu, insn);
	case SYNTH_JUMP:
		thread->at = insn->target;
		break;
	case SYNTH_CALL:
		call(cpu, insn->target);
		break;
	case SYNTH_INDIRECT_JUMP:
		thread->at = one_in(cpu, 2) ? insn->target : thread->at;
		send_deferrable_tip(&cpu->sender, ip_of(cpu));
		break;
	case SYNTH_INDIRECT_CALL:
		call_indirectly(cpu);
		break;
	case SYNTH_RETURN:
		leave(cpu);
		break;
	case SYNTH_SYSCALL:
		if (!cpu->speculative)
			enter_kernel(cpu);
		else
			send_ip(&cpu->sender, ppt_tip, ip_of(cpu));
		break;
	case SYNTH_PTWRITE:
		write_value(cpu, ip_of(cpu) - insn->length);
		break;
	case SYNTH_MOV_CR3:
		choose_other_program(cpu);
		send_cr3(cpu);
		break;
	case SYNTH_IRET:
		transfer_far(cpu, ppt_tip, cpu->user);
		break;
	default:
		break;
	}
	return false;
}

static void change_transaction(struct cpu *cpu)
{
	bool aborted = cpu->speculative && one_in(cpu, 2);

	cpu->speculative = !cpu->speculative;
	send_tsx(cpu, aborted);
	send_ip(&cpu->sender, ppt_fup, ip_of(cpu));
	if (aborted) {
		thread_of(cpu)->at = any_function(cpu);
		send_ip(&cpu->sender, ppt_tip, ip_of(cpu));
	}
}

/* What ran meanwhile is no part of the truth, so the thread just turns up elsewhere. */
static void overflow(struct cpu *cpu)
{
	send_packet(&cpu->sender, (struct pt_packet){ .type = ppt_ovf });
	thread_of(cpu)->at = any_function(cpu);
	send_ip(&cpu->sender, ppt_fup, ip_of(cpu));
	cpu->nr_calls = 0;
	cpu->synth->overflows++;
}

static void maybe_interrupt(struct cpu *cpu, enum synth_op last_op)
{
	uint32_t dice = synth_random(&cpu->seed, 4096);

	if (dice > 64 || cpu->running == SYNTH_KERNEL)
		return;
	if (has(cpu, SYNTH_TSX) && (cpu->speculative || dice == 0)) {
		change_transaction(cpu);
	} else if (has(cpu, SYNTH_INTERRUPTS) && dice <= 2) {
		send_ip(&cpu->sender, ppt_fup, ip_of(cpu));
		enter_kernel(cpu);
	} else if (has(cpu, SYNTH_OVERFLOWS) && dice == 3 && last_op == SYNTH_COND) {
		overflow(cpu);
	}
}

static void run(struct cpu *cpu, size_t size)
{
	struct synth *synth = cpu->synth;

	while (synth->size < size) {
		struct synth_step step = { thread_of(cpu)->at, cpu->running,
					   cpu->speculative * SYNTH_STEP_SPECULATIVE };
		const struct synth_insn *insn = &synth->programs[step.program].insns[step.offset];

		if (synth->size >= cpu->next_psb)
			send_psb(cpu);
		step.flags |= execute(cpu, insn) * SYNTH_STEP_TAKEN;
		if (vec_push(&synth->steps, step))
			errx(1, "out of memory");
		pass_time(&cpu->sender, 1 + (insn->op == SYNTH_COND));
		maybe_interrupt(cpu, insn->op);
	}
	synth->last_ip = ip_of(cpu);
	send_ip(&cpu->sender, ppt_fup, ip_of(cpu));
	send_ip(&cpu->sender, ppt_tip_pgd, 0);
}

struct synth *synth_new(uint64_t seed, unsigned int features, size_t size)
{
	struct synth *synth = calloc(1, sizeof(*synth));
	struct cpu cpu = { .synth = synth, .seed = seed };

	if (!synth)
		errx(1, "out of memory");
	synth->features = features & ~(features & SYNTH_TRACE_KERNEL ? SYNTH_REPLACE_CODE : 0);
	synth->cpu = (struct ptmod_cpu){ .mtc_freq = SYNTH_MTC_FREQ,
					 .nom_freq = SYNTH_BUS_RATIO,
					 .cpuid_15_eax = 1,
					 .cpuid_15_ebx = SYNTH_TICKS_PER_CRYSTAL };
	for (unsigned int i = 0; i <= SYNTH_KERNEL; i++) {
		struct synth_program *program = &synth->programs[i];

		program->base = i == SYNTH_KERNEL ? SYNTH_KERNEL_BASE : SYNTH_USER_BASE;
		program->cr3 = i == SYNTH_KERNEL ? 0 : (i + 1ull) << 20;
		program->mode = i + 1 == SYNTH_USER_PROGRAMS ? 32 : 64;
		synth_write_program(program, &cpu.seed);
		cpu.threads[i].at = any_function(&cpu);
	}

	cpu.psb_period = 256 << synth_random(&cpu.seed, 6);
	sender_open(&cpu.sender, synth, ~seed, size);
	run(&cpu, size);
	sender_close(&cpu.sender);
	return synth;
}

void synth_free(struct synth *synth)
{
	vec_free(&synth->steps);
	vec_free(&synth->replacements);
	vec_free(&synth->psbs);
	free(synth->bytes);
	free(synth);
}
