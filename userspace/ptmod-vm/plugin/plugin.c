// SPDX-License-Identifier: GPL-2.0
/* The plugin's entry: its options, and the hooks that it puts into translated code. */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

#define MAX_INSN_BYTES 15
#define MAX_BLOCK_INSNS 512
#define RESET_VECTOR 0xfffffff0

QEMU_PLUGIN_EXPORT int qemu_plugin_version = QEMU_PLUGIN_VERSION;

struct cpu cpus[MAX_CPUS];
unsigned int cpu_count;

static qemu_plugin_id_t plugin_id;
static struct qemu_plugin_scoreboard *gates;

#define GATE(member) qemu_plugin_scoreboard_u64_in_struct(gates, struct gate, member)

/* What a hook knows of its instruction. The rest of the address differs between mappings. */
union site {
	struct {
		uint16_t page_offset;
		uint16_t block_offset;
		uint8_t kind;
		uint8_t length;
		uint8_t operand;
		bool is_last : 1;
		bool is_iretq : 1;
	};
	void *pointer;
};

static void on_block(unsigned int index, void *block)
{
	flow_block(&cpus[index], block);
}

/* QEMU reports an exception twice: when raised, with a stale address, and then as an interrupt. */
static void on_event(unsigned int index, enum qemu_plugin_discon_type type, uint64_t from,
		     uint64_t to, void *unused G_GNUC_UNUSED)
{
	struct cpu *cpu = &cpus[index];
	bool was_raised = cpu->flow.raised;

	cpu->flow.raised = type == QEMU_PLUGIN_DISCON_EXCEPTION;
	if (!cpu->flow.raised)
		flow_event(cpu, was_raised, from, to);
}

/* An event may have come between the SHL and the JC of an emulated PTWRITE. */
static void note_restored_carry(struct cpu *cpu)
{
	uint64_t flags;

	if (virtual_read(cpu, reg_read(cpu, RSP) + 2 * sizeof(flags), &flags, sizeof(flags)))
		cpu->flow.carry = flags & 1;
}

static void on_instruction(unsigned int index, void *pointer)
{
	union site site = { .pointer = pointer };
	struct cpu *cpu = &cpus[index];

	switch (site.kind) {
	case INSN_FAR:
		if (site.is_iretq && tracing(cpu))
			note_restored_carry(cpu);
		flow_wake(cpu);
		break;
	case INSN_SET_CR3:
		flow_wake(cpu);
		break;
	case INSN_HALT:
		flow_halt(cpu);
		break;
	case INSN_VMRUN:
		svm_before_vmrun(cpu, site.page_offset);
		break;
	case INSN_SHIFT_RAX:
		cpu->flow.carry = reg_read(cpu, RAX) >> 63;
		break;
	case INSN_PTWRITE:
		ptwrite_before(cpu, site.page_offset);
		break;
	case INSN_RDPMC:
		emulate_rdpmc(cpu, site.page_offset);
		break;
	default:
		emulate_before(cpu, (struct emulation){ .kind = site.kind,
							.length = site.length,
							.operand = site.operand,
							.page_offset = site.page_offset });
		if (site.is_last && cpu->emulation.kind)
			cpu->gate->open = true;
		break;
	}
}

static void after_instruction(unsigned int index, void *unused G_GNUC_UNUSED)
{
	emulate_after(&cpus[index], 0);
}

static void on_access(unsigned int index, qemu_plugin_meminfo_t info, uint64_t address,
		      void *pointer)
{
	union site site = { .pointer = pointer };
	struct cpu *cpu = &cpus[index];

	/* The CPU's own accesses in a fault or a far transfer go to the kernel's half. */
	if (cpu->flow.block && (int64_t)address >= 0)
		log_access(cpu, cpu->flow.ip + site.block_offset, address,
			   1 << qemu_plugin_mem_size_shift(info), qemu_plugin_mem_is_store(info));
}

/* QEMU does not show CS.D, but a far transfer's load of the descriptor's upper half does. */
static void on_far_load(unsigned int index, qemu_plugin_meminfo_t info, uint64_t address,
			void *unused G_GNUC_UNUSED)
{
	const uint32_t present_code = BIT(15) | BIT(12) | BIT(11);
	qemu_plugin_mem_value value = qemu_plugin_mem_get_value(info);

	if (cpus[index].svm.in_guest && value.type == QEMU_PLUGIN_MEM_VALUE_U32 &&
	    address % 4 == 0 && (value.data.u32 & present_code) == present_code &&
	    (value.data.u32 & 0xffff) != 0xffff)
		cpus[index].svm.descriptor_mode = value.data.u32 & BITS(22, 21) ? MODE_32 : MODE_16;
}

static void on_pause(unsigned int index, void *unused G_GNUC_UNUSED)
{
	spin_pause(&cpus[index]);
}

static void on_reset(unsigned int index, void *unused G_GNUC_UNUSED)
{
	if (!cpus[index].svm.in_guest && !cpus[index].svm.entering)
		msr_power_loss();
}

static void hook_instruction(struct qemu_plugin_tb *tb, size_t i, union site site)
{
	struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(tb, i);

	switch (site.kind) {
	case INSN_CPUID:
	case INSN_RDMSR:
	case INSN_WRMSR:
	case INSN_RDTSC:
	case INSN_GET_CR4:
		if (!site.is_last)
			qemu_plugin_register_vcpu_insn_exec_cb(qemu_plugin_tb_get_insn(tb, i + 1),
							       after_instruction,
							       QEMU_PLUGIN_CB_RW_REGS, NULL);
		break;
	case INSN_SHIFT_RAX:
		qemu_plugin_register_vcpu_insn_exec_cond_cb(
			insn, on_instruction, QEMU_PLUGIN_CB_R_REGS, QEMU_PLUGIN_COND_NE,
			GATE(open), 0, site.pointer);
		return;
	case INSN_FAR:
		if (qemu_plugin_insn_vaddr(insn) <= UINT32_MAX)
			qemu_plugin_register_vcpu_mem_cb(insn, on_far_load, QEMU_PLUGIN_CB_NO_REGS,
							 QEMU_PLUGIN_MEM_R, NULL);
		break;
	case INSN_SET_CR3:
	case INSN_HALT:
	case INSN_VMRUN:
	case INSN_PTWRITE:
	case INSN_RDPMC:
		break;
	default:
		return;
	}
	qemu_plugin_register_vcpu_insn_exec_cb(insn, on_instruction, QEMU_PLUGIN_CB_RW_REGS_PC,
					       site.pointer);
}

static void on_translation(struct qemu_plugin_tb *tb, void *unused G_GNUC_UNUSED)
{
	union {
		struct block block;
		uint8_t room[sizeof(struct block) + MAX_BLOCK_INSNS];
	} space = { .room = { 0 } };
	bool log_memory = watch.memory && (int64_t)qemu_plugin_tb_vaddr(tb) >= 0;
	struct block *block = &space.block;

	block->count = qemu_plugin_tb_n_insns(tb);
	qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(
		qemu_plugin_tb_get_insn(tb, block->count - 1), QEMU_PLUGIN_INLINE_STORE_U64,
		GATE(reached_last), true);
	for (size_t i = 0; i < block->count; i++) {
		struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(tb, i);
		uint8_t bytes[MAX_INSN_BYTES + 4] = { 0 };
		union site site = { .pointer = NULL };

		site.length = qemu_plugin_insn_data(insn, bytes, MAX_INSN_BYTES);
		site.kind = insn_classify(bytes, site.length);
		site.operand = insn_register(bytes, site.length);
		site.page_offset = qemu_plugin_insn_vaddr(insn) % PAGE_BYTES;
		site.block_offset = block->size;
		site.is_last = i + 1 == block->count;
		site.is_iretq = bytes[0] == 0x48 && bytes[1] == 0xcf;
		hook_instruction(tb, i, site);
		if (bytes[0] == 0xf3 && bytes[1] == 0x90 && cpu_count > 1)
			qemu_plugin_register_vcpu_insn_exec_cb(insn, on_pause,
							       QEMU_PLUGIN_CB_NO_REGS, NULL);
		if (log_memory)
			qemu_plugin_register_vcpu_mem_cb(insn, on_access, QEMU_PLUGIN_CB_NO_REGS,
							 QEMU_PLUGIN_MEM_RW, site.pointer);
		block->lengths[i] = site.length;
		block->size += site.length;
		block->kind = site.kind;
		block->may_switch_task |= site.kind == INSN_STORE_PERCPU;
	}
	if (qemu_plugin_tb_vaddr(tb) == RESET_VECTOR)
		qemu_plugin_register_vcpu_tb_exec_cb(tb, on_reset, QEMU_PLUGIN_CB_R_REGS, NULL);
	qemu_plugin_register_vcpu_tb_exec_cond_cb(tb, on_block, QEMU_PLUGIN_CB_RW_REGS_PC,
						  QEMU_PLUGIN_COND_NE, GATE(open), 0,
						  (void *)block_intern(block));
}

/* QEMU moves the scoreboard when it grows, as it does past 16 CPUs. No CPU has run by then. */
static void find_gates(unsigned int index)
{
	static GMutex lock;

	g_mutex_lock(&lock);
	for (unsigned int i = 0; i < cpu_count; i++) {
		if (i == index || cpus[i].gate)
			cpus[i].gate = qemu_plugin_scoreboard_find(gates, i);
	}
	g_mutex_unlock(&lock);
}

static void on_cpu_start(unsigned int index, void *unused G_GNUC_UNUSED)
{
	struct cpu *cpu = &cpus[index];

	guest_find_registers();
	cpu->index = index;
	cpu->can = profile_capabilities(index);
	find_gates(index);
	cpu->scratch = g_byte_array_sized_new(PAGE_BYTES);
	cpu->output.held = g_byte_array_new();
	cpu->svm.descriptor_mode = MODE_32;
}

/* QEMU ends by itself when the snapshot has been saved, or the guest resets or powers off. */
static void on_end(void *unused G_GNUC_UNUSED)
{
	if (session.booting)
		write_number("clock", clock_tsc());
	msr_power_loss();
	log_stop(NULL);
}

static void register_hooks(void *unused G_GNUC_UNUSED)
{
	qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, on_translation, NULL);
	qemu_plugin_register_vcpu_discon_cb(
		plugin_id, QEMU_PLUGIN_DISCON_INTERRUPT | QEMU_PLUGIN_DISCON_EXCEPTION, on_event,
		NULL);
	qemu_plugin_register_atexit_cb(plugin_id, on_end, NULL);
}

/* Drops all translated code, as soon as the calling CPU ends its block. */
void plugin_retranslate(void)
{
	qemu_plugin_reset(plugin_id, register_hooks, NULL);
}

static bool set_option(const char *name, const char *value, GString *error)
{
	if (!strcmp(name, "profile"))
		return profile_choose(value);
	if (!strcmp(name, "switches"))
		return switches_set(value, error);
	if (!strcmp(name, "booting"))
		return qemu_plugin_bool_parse(name, value, &session.booting);
	if (!strcmp(name, "stdin"))
		return qemu_plugin_bool_parse(name, value, &session.has_input);
	if (strcmp(name, "clock") != 0)
		return false;
	clock_start(strtoull(value, NULL, 10));
	return true;
}

QEMU_PLUGIN_EXPORT int qemu_plugin_install(qemu_plugin_id_t id, const qemu_info_t *info, int argc,
					   char **argv)
{
	g_autoptr(GString) error = g_string_new(NULL);

	clock_start(0);
	switches_reset();
	for (int i = 0; i < argc; i++) {
		g_auto(GStrv) words = g_strsplit(argv[i], "=", 2);

		if (!words[0] || !words[1] || !set_option(words[0], words[1], error)) {
			fprintf(stderr, "%s\n", error->len ? error->str : argv[i]);
			return -1;
		}
	}
	cpu_count = info->system.max_vcpus;
	if (cpu_count > MAX_CPUS)
		return -1;
	plugin_id = id;
	gates = qemu_plugin_scoreboard_new(sizeof(struct gate));
	qemu_plugin_register_vcpu_init_cb(id, on_cpu_start, NULL);
	register_hooks(NULL);
	return 0;
}
