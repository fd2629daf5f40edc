// SPDX-License-Identifier: GPL-2.0
/*
 * Guests. QEMU emulates SVM and not VMX, so VMRUN stands for VM entry, #VMEXIT for VM exit, and
 * the VMCB for the VMCS. QEMU reports no exit: it shows when the host runs again.
 */
#include "model.h"

#define VMRUN_BYTES 3

enum vmcb_field {
	VMCB_TSC_OFFSET = 0x050,
	VMCB_EXIT_CODE = 0x070,
	VMCB_CLEAN_BITS = 0x0c0,
	VMCB_CS = 0x410, /* selector, attributes, limit */
	VMCB_CS_BASE = 0x418,
	VMCB_CPL_WORD = 0x4c8,
	VMCB_EFER = 0x4d0,
	VMCB_CR3 = 0x550,
	VMCB_RIP = 0x578,
	VMCB_RAX = 0x5f8,
};

#define CS_LONG BIT(16 + 9)
#define CS_DEFAULT_32 BIT(16 + 10)
#define EFER_LMA BIT(10)
/* Interrupt, NMI, SMI, INIT and virtual interrupt come between instructions. */
#define FIRST_EVENT_EXIT 0x60
#define LAST_EVENT_EXIT 0x64

static uint64_t vmcb_read(struct cpu *cpu, enum vmcb_field field)
{
	return physical_word(cpu, cpu->svm.vmcb + field);
}

static struct context saved_context(struct cpu *cpu)
{
	uint64_t cs = vmcb_read(cpu, VMCB_CS);
	struct context context = {
		.cr3 = vmcb_read(cpu, VMCB_CR3),
		.cpl = vmcb_read(cpu, VMCB_CPL_WORD) >> 24 & 3,
		.mode = cs & CS_DEFAULT_32 ? MODE_32 : MODE_16,
		.cs_base = vmcb_read(cpu, VMCB_CS_BASE),
		.guest = true,
	};

	if (cs & CS_LONG && vmcb_read(cpu, VMCB_EFER) & EFER_LMA)
		context.mode = MODE_64;
	return context;
}

/*
 * VMX needs a VMPTRLD for another VMCS, and also for one that is new at an old address or that
 * comes back from another CPU. In those two cases KVM leaves no part of a VMCB marked as clean.
 */
static void load_vmcb(struct cpu *cpu, uint64_t vmcb)
{
	if (vmcb == cpu->svm.vmcb && (uint32_t)vmcb_read(cpu, VMCB_CLEAN_BITS))
		return;
	cpu->svm.vmcb = vmcb;
	cpu->trace.vmcs_due = true;
}

/* The VMCB is read now, since an exit overwrites it before the model is called again. */
void svm_before_vmrun(struct cpu *cpu, uint16_t page_offset)
{
	struct svm *svm = &cpu->svm;

	if (svm->in_guest || reg_read(cpu, CS) & 3)
		return;
	load_vmcb(cpu, reg_read(cpu, RAX));
	svm->host_ip = guest_instruction_address(cpu, page_offset) + VMRUN_BYTES;
	svm->host_cr3 = reg_read(cpu, CR3);
	svm->tsc_offset = vmcb_read(cpu, VMCB_TSC_OFFSET);
	svm->entry_ip = vmcb_read(cpu, VMCB_RIP);
	svm->entry_context = saved_context(cpu);
	svm->descriptor_mode = svm->entry_context.mode;
	svm->entering = true;
	cpu->gate->open = true;
}

uint64_t svm_enter(struct cpu *cpu, struct context *context)
{
	cpu->svm.entering = false;
	cpu->svm.in_guest = true;
	*context = cpu->svm.entry_context;
	return cpu->svm.entry_ip;
}

bool svm_has_exited(struct cpu *cpu, uint64_t ip)
{
	return ip == cpu->svm.host_ip && reg_read(cpu, CR3) == cpu->svm.host_cr3;
}

/* Returns the address of the first instruction that the guest did not retire. */
uint64_t svm_exit(struct cpu *cpu, struct context *context, bool *by_instruction)
{
	uint64_t code = vmcb_read(cpu, VMCB_EXIT_CODE);

	cpu->svm.in_guest = false;
	cpu->svm.descriptor_mode = MODE_32;
	*context = saved_context(cpu);
	*by_instruction = code < FIRST_EVENT_EXIT || code > LAST_EVENT_EXIT;
	return vmcb_read(cpu, VMCB_RIP);
}

void svm_set_saved_rax(struct cpu *cpu, uint64_t value)
{
	physical_write(cpu, cpu->svm.vmcb + VMCB_RAX, &value, sizeof(value));
}
