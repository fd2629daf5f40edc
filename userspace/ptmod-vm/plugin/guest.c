// SPDX-License-Identifier: GPL-2.0
/* The emulated CPU's registers and memory. Each call works on the CPU of the calling thread. */
#include "model.h"

#define CR0_PE BIT(0)
#define FLAGS_VM BIT(17)
#define LINUX_USER32_CS 0x23

static struct qemu_plugin_register *handles[REGS];

void guest_find_registers(void)
{
	static const char *const names[REGS] = {
		"rax", "rcx", "rdx",	 "rbx",	    "rsp", "rbp", "rsi", "rdi", "r8",
		"r9",  "r10", "r11",	 "r12",	    "r13", "r14", "r15", "rip", "eflags",
		"cs",  "ss",  "fs_base", "gs_base", "cr0", "cr2", "cr3",
	};
	g_autoptr(GArray) all = qemu_plugin_get_registers();

	for (guint i = 0; i < all->len; i++) {
		const qemu_plugin_reg_descriptor *reg =
			&g_array_index(all, qemu_plugin_reg_descriptor, i);

		for (int id = 0; id < REGS; id++) {
			if (!strcmp(reg->name, names[id]))
				handles[id] = reg->handle;
		}
	}
}

uint64_t reg_read(struct cpu *cpu, enum reg reg)
{
	uint64_t value = 0;

	cpu->scratch->len = 0;
	qemu_plugin_read_register(handles[reg], cpu->scratch);
	memcpy(&value, cpu->scratch->data, sizeof(value));
	return cpu->scratch->len == sizeof(value) ? value : (uint32_t)value;
}

static GByteArray *fill_scratch(struct cpu *cpu, const void *data, size_t size)
{
	cpu->scratch->len = 0;
	return g_byte_array_append(cpu->scratch, data, size);
}

void reg_write(struct cpu *cpu, enum reg reg, uint64_t value)
{
	qemu_plugin_write_register(handles[reg], fill_scratch(cpu, &value, sizeof(value)));
}

bool virtual_read(struct cpu *cpu, uint64_t address, void *data, size_t size)
{
	if (!qemu_plugin_read_memory_vaddr(address, cpu->scratch, size))
		return false;
	memcpy(data, cpu->scratch->data, size);
	return true;
}

bool virtual_write(struct cpu *cpu, uint64_t address, const void *data, size_t size)
{
	return qemu_plugin_write_memory_vaddr(address, fill_scratch(cpu, data, size));
}

bool physical_read(struct cpu *cpu, uint64_t address, void *data, size_t size)
{
	if (qemu_plugin_read_memory_hwaddr(address, cpu->scratch, size))
		return false;
	memcpy(data, cpu->scratch->data, size);
	return true;
}

bool physical_write(struct cpu *cpu, uint64_t address, const void *data, size_t size)
{
	return !qemu_plugin_write_memory_hwaddr(address, fill_scratch(cpu, data, size));
}

/* Memory that does not exist reads as ones. */
uint64_t physical_word(struct cpu *cpu, uint64_t address)
{
	uint64_t word = ~0ULL;

	physical_read(cpu, address, &word, sizeof(word));
	return word;
}

/* QEMU does not show CS.L, but it shows R8 only in 64-bit mode. */
static bool in_64_bit_mode(struct cpu *cpu)
{
	bool visible;

	if (reg_read(cpu, R8))
		return true;
	reg_write(cpu, R8, 1);
	visible = reg_read(cpu, R8);
	reg_write(cpu, R8, 0);
	return visible;
}

/* The context in which the instruction at this address is about to run. */
struct context guest_context(struct cpu *cpu, uint64_t ip)
{
	struct context context = {
		.cr3 = reg_read(cpu, CR3),
		.cpl = reg_read(cpu, CS) & 3,
		.mode = MODE_64,
		.guest = cpu->svm.in_guest,
	};

	if (ip > UINT32_MAX || in_64_bit_mode(cpu))
		return context;
	if (!(reg_read(cpu, CR0) & CR0_PE) || reg_read(cpu, FLAGS) & FLAGS_VM) {
		context.cpl = reg_read(cpu, CR0) & CR0_PE ? 3 : 0;
		context.cs_base = reg_read(cpu, CS) << 4;
		context.mode = MODE_16;
	} else {
		context.mode = cpu->svm.descriptor_mode == MODE_16 ? MODE_16 : MODE_32;
	}
	return context;
}

/*
 * The context that an event interrupted before its first instruction. The registers are already
 * the handler's, so it comes from the frame on the stack, which may start with an error code.
 */
struct context guest_interrupted_context(struct cpu *cpu, uint64_t ip)
{
	struct context context = guest_context(cpu, 0);
	uint64_t frame[3], cs;

	if (context.mode != MODE_64)
		return context;
	if (context.guest || !virtual_read(cpu, reg_read(cpu, RSP), frame, sizeof(frame))) {
		context.cpl = (int64_t)ip < 0 ? 0 : 3;
		return context;
	}
	cs = (frame[1] == ip ? frame[2] : frame[1]) & 0xffff;
	context.cpl = cs & 3;
	if (cs == LINUX_USER32_CS && ip <= UINT32_MAX)
		context.mode = MODE_32;
	return context;
}

/* Inside a block RIP lags behind, but stays in the page in which the block's instructions start. */
uint64_t guest_instruction_address(struct cpu *cpu, uint16_t page_offset)
{
	return (reg_read(cpu, RIP) & ~(PAGE_BYTES - 1)) | page_offset;
}
