// SPDX-License-Identifier: GPL-2.0
/*
 * The instructions whose results come from the model. QEMU runs them; the model notes their
 * inputs before, and replaces their results before the next instruction or event.
 */
#include "model.h"

/* QEMU raises #GP for an x2APIC register, since the machine's APIC is not in that mode. */
#define FAULTING_MSR 0x802
#define LEAF1_ECX_VMX BIT(5)
#define CR4_VMXE BIT(13)

static void write_edx_eax(struct cpu *cpu, uint64_t value)
{
	reg_write(cpu, RAX, (uint32_t)value);
	reg_write(cpu, RDX, value >> 32);
}

static uint64_t edx_eax(const struct emulation *insn)
{
	return insn->rdx << 32 | (uint32_t)insn->rax;
}

static void check_msr_access(struct cpu *cpu, struct emulation *insn)
{
	bool is_write = insn->kind == INSN_WRMSR;

	cpu->counts[is_write ? COUNT_WRMSR : COUNT_RDMSR]++;
	if (!msr_is_pt(insn->rcx))
		return;
	cpu->counts[is_write ? COUNT_PT_WRMSR : COUNT_PT_RDMSR]++;
	insn->faults = is_write ? msr_write_faults(cpu, insn->rcx, edx_eax(insn)) :
				  msr_read_faults(cpu, insn->rcx);
	if (insn->faults)
		reg_write(cpu, RCX, FAULTING_MSR);
}

void emulate_before(struct cpu *cpu, struct emulation insn)
{
	/* The hook that follows the previous instruction may be registered after this one. */
	if (cpu->emulation.kind)
		emulate_after(cpu, 0);
	if (insn.kind != INSN_RDTSC) {
		/* These belong to the hypervisor. */
		if (cpu->svm.in_guest || (insn.kind != INSN_CPUID && reg_read(cpu, CS) & 3))
			return;
		insn.rax = reg_read(cpu, RAX);
		insn.rcx = reg_read(cpu, RCX);
		insn.rdx = reg_read(cpu, RDX);
	} else if (!cpu->task.slot && !cpu->svm.in_guest) {
		task_in_kernel(cpu);
	}
	if (insn.kind == INSN_RDMSR || insn.kind == INSN_WRMSR)
		check_msr_access(cpu, &insn);
	insn.in_guest = cpu->svm.in_guest;
	cpu->emulation = insn;
}

/* An exit may have come first. That moves the guest's RAX into the VMCB, and leaves RDX. */
static void finish_rdtsc(struct cpu *cpu, const struct emulation *insn)
{
	uint64_t tsc = clock_tsc() + (insn->in_guest ? cpu->svm.tsc_offset : 0);

	cpu->timing.was_read = true;
	if (insn->in_guest && !cpu->svm.in_guest) {
		svm_set_saved_rax(cpu, (uint32_t)tsc);
		reg_write(cpu, RDX, tsc >> 32);
	} else {
		write_edx_eax(cpu, tsc);
	}
	if (cpu->pmu.timed && !insn->in_guest)
		pmu_pass_time(cpu, tsc);
}

static void finish_cpuid(struct cpu *cpu, const struct emulation *insn)
{
	static const enum reg results[] = { RAX, RBX, RCX, RDX };
	uint32_t values[ARRAY_SIZE(results)];

	if ((uint32_t)insn->rax == HOST_LEAF) {
		reg_write(cpu, RAX, hostcall(cpu, insn->rcx));
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(results); i++)
		values[i] = reg_read(cpu, results[i]);
	cpuid_patch(cpu, insn->rax, insn->rcx, values);
	/* Not while it boots: the kernel would try to use VMX, which QEMU lacks. */
	if ((uint32_t)insn->rax == 1 && !profile->traces_in_vmx && !session.booting)
		values[2] |= LEAF1_ECX_VMX;
	for (size_t i = 0; i < ARRAY_SIZE(results); i++)
		reg_write(cpu, results[i], values[i]);
}

/* Only WRMSR needs the next address; it always ends its block, so that is known. */
void emulate_after(struct cpu *cpu, uint64_t next_ip)
{
	struct emulation insn = cpu->emulation;
	uint64_t value;

	cpu->emulation.kind = INSN_PLAIN;
	switch (insn.kind) {
	case INSN_CPUID:
		finish_cpuid(cpu, &insn);
		break;
	case INSN_GET_CR4:
		if (switches[SW_VMXON])
			reg_write(cpu, insn.operand, reg_read(cpu, insn.operand) | CR4_VMXE);
		break;
	case INSN_RDTSC:
		finish_rdtsc(cpu, &insn);
		break;
	case INSN_RDMSR:
		if (msr_read(cpu, insn.rcx, &value))
			write_edx_eax(cpu, value);
		break;
	case INSN_WRMSR:
		msr_write(cpu, insn.rcx, edx_eax(&insn), next_ip - insn.length, next_ip);
		break;
	default:
		break;
	}
}

/* The instruction faulted. */
void emulate_abandon(struct cpu *cpu)
{
	if (cpu->emulation.faults)
		reg_write(cpu, RCX, cpu->emulation.rcx);
	cpu->emulation.kind = INSN_PLAIN;
}

/* QEMU would raise #UD. Skipping it spoils the flags, which no compiler keeps across it. */
void emulate_rdpmc(struct cpu *cpu, uint16_t page_offset)
{
	if (cpu->svm.in_guest)
		return;
	write_edx_eax(cpu, pmu_rdpmc(cpu, reg_read(cpu, RCX)));
	qemu_plugin_set_pc(guest_instruction_address(cpu, page_offset) + 2);
}
