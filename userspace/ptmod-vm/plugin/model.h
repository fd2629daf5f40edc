/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A model of Intel PT, as a QEMU plugin. Control runs from left to right:
 *
 *   plugin -> flow -> trace -> timing, packet -> output -> pmu
 *               \-> emulate (cpuid, msr, hostcall), ptwrite, svm, task, log, spin
 *
 * A struct cpu belongs to the thread that runs that CPU.
 */
#ifndef MACHINE_MODEL_H
#define MACHINE_MODEL_H

#include "cpu.h"

/* plugin.c */
void plugin_retranslate(void);

/* insn.c */
enum insn_kind insn_classify(const uint8_t *bytes, size_t size);
size_t insn_prefix_size(const uint8_t *bytes, size_t size);
unsigned int insn_register(const uint8_t *bytes, size_t size);
const struct block *block_intern(const struct block *block);

/* spin.c */
void spin_pause(struct cpu *cpu);

/* guest.c: the emulated CPU's registers and memory */

/* The general registers, as instructions number them, and then the others. */
enum reg {
	RAX,
	RCX,
	RDX,
	RBX,
	RSP,
	RBP,
	RSI,
	RDI,
	R8,
	RIP = 16,
	FLAGS,
	CS,
	SS,
	FS_BASE,
	GS_BASE,
	CR0,
	CR2,
	CR3,
	REGS
};

void guest_find_registers(void);
uint64_t reg_read(struct cpu *cpu, enum reg reg);
void reg_write(struct cpu *cpu, enum reg reg, uint64_t value);
bool virtual_read(struct cpu *cpu, uint64_t address, void *data, size_t size);
bool virtual_write(struct cpu *cpu, uint64_t address, const void *data, size_t size);
bool physical_read(struct cpu *cpu, uint64_t address, void *data, size_t size);
bool physical_write(struct cpu *cpu, uint64_t address, const void *data, size_t size);
uint64_t physical_word(struct cpu *cpu, uint64_t address);
struct context guest_context(struct cpu *cpu, uint64_t ip);
struct context guest_interrupted_context(struct cpu *cpu, uint64_t ip);
uint64_t guest_instruction_address(struct cpu *cpu, uint16_t page_offset);

/* flow.c: from QEMU's blocks and events to retired instructions and branches */
void flow_block(struct cpu *cpu, const struct block *block);
void flow_event(struct cpu *cpu, bool exception, uint64_t from, uint64_t to);
void flow_wake(struct cpu *cpu);
void flow_halt(struct cpu *cpu);
void flow_open_gates(void);

/* trace.c: the enables, and which packets each change of flow sends */
void trace_start(struct cpu *cpu, uint64_t wrmsr_ip, uint64_t next_ip);
void trace_stop(struct cpu *cpu, uint64_t ip);
void trace_branch(struct cpu *cpu, enum insn_kind kind, uint64_t next_ip, uint64_t target);
void trace_condition(struct cpu *cpu, bool taken, uint64_t target);
void trace_far(struct cpu *cpu, uint64_t target, struct context context);
void trace_event(struct cpu *cpu, uint64_t from, uint64_t to, struct context context);
void trace_set_cr3(struct cpu *cpu, uint64_t next_ip, uint64_t cr3);
void trace_ptwrite(struct cpu *cpu, uint64_t ip, uint64_t value, unsigned int size);
void trace_sleep(struct cpu *cpu, uint64_t ip);
void trace_wake(struct cpu *cpu);
void trace_between_blocks(struct cpu *cpu, uint64_t ip);

/* timing.c */
void clock_start(uint64_t tsc);
uint64_t clock_tsc(void);
void timing_start(struct cpu *cpu);
void timing_report(struct cpu *cpu);
void timing_tick(struct cpu *cpu);
void timing_cyc(struct cpu *cpu, uint64_t time);

/* packet.c */
void packet_bytes(struct cpu *cpu, uint64_t header, unsigned int header_size, uint64_t payload,
		  unsigned int payload_size);
void packet_cyc(struct cpu *cpu, uint64_t cycles);
void packet_flush(struct cpu *cpu);
void packet_tnt(struct cpu *cpu, bool taken);
void packet_tip(struct cpu *cpu, uint64_t ip, bool may_defer);
void packet_ip(struct cpu *cpu, enum packet opcode, uint64_t ip);
void packet_put(struct cpu *cpu, enum packet opcode, uint64_t payload, unsigned int size);
void packet_timed(struct cpu *cpu, enum packet opcode, uint64_t payload, unsigned int size);
void packet_psb(struct cpu *cpu);
void packet_overflow(struct cpu *cpu);

/* output.c: ToPA and single-range output */
void output_start(struct cpu *cpu);
void output_write(struct cpu *cpu, const uint8_t *bytes, size_t size);
void output_stop(struct cpu *cpu);

/* pmu.c: the PMI and the counters that share it */
bool pmu_read(struct cpu *cpu, uint32_t msr, uint64_t *value);
bool pmu_write(struct cpu *cpu, uint32_t msr, uint64_t value);
uint64_t pmu_rdpmc(struct cpu *cpu, uint32_t index);
void pmu_count(struct cpu *cpu, unsigned int instructions);
void pmu_pass_time(struct cpu *cpu, uint64_t tsc);
void pmi_raise(struct cpu *cpu);
void pmi_advance(struct cpu *cpu);
void pmi_deliver(struct cpu *cpu);
void pmi_trace_stopped(struct cpu *cpu);

/* msr.c */
bool msr_is_pt(uint32_t msr);
bool msr_read_faults(struct cpu *cpu, uint32_t msr);
bool msr_write_faults(struct cpu *cpu, uint32_t msr, uint64_t value);
bool msr_read(struct cpu *cpu, uint32_t msr, uint64_t *value);
void msr_write(struct cpu *cpu, uint32_t msr, uint64_t value, uint64_t ip, uint64_t next_ip);
void msr_expect_idle(const char *rule);
void msr_power_loss(void);

/* cpuid.c: changes EAX, EBX, ECX and EDX, in that order */
void cpuid_patch(const struct cpu *cpu, uint32_t leaf, uint32_t subleaf, uint32_t *out);

/* emulate.c: the instructions whose results come from the model */
void emulate_before(struct cpu *cpu, struct emulation insn);
void emulate_after(struct cpu *cpu, uint64_t next_ip);
void emulate_abandon(struct cpu *cpu);
void emulate_rdpmc(struct cpu *cpu, uint16_t page_offset);

/* ptwrite.c */
void ptwrite_before(struct cpu *cpu, uint16_t page_offset);
bool ptwrite_event(struct cpu *cpu, uint64_t *from);
void ptwrite_resume(struct cpu *cpu) __attribute__((noreturn));

/* svm.c: guests */
void svm_before_vmrun(struct cpu *cpu, uint16_t page_offset);
uint64_t svm_enter(struct cpu *cpu, struct context *context);
bool svm_has_exited(struct cpu *cpu, uint64_t ip);
uint64_t svm_exit(struct cpu *cpu, struct context *context, bool *by_instruction);
void svm_set_saved_rax(struct cpu *cpu, uint64_t value);

/* task.c: which Linux task is running */
void task_forget(void);
bool task_identify(struct cpu *cpu, const struct host_identity *identity);
void task_in_kernel(struct cpu *cpu);
void task_update(struct cpu *cpu);

/* log.c: retired instructions, memory accesses and violations */

struct watch {
	bool log, all_tasks, memory, count;
	char name[TASK_NAME_SIZE];
};

extern struct watch watch;

bool log_start(void);
bool log_stop(struct cpu *cpu);
void log_run(struct cpu *cpu, uint64_t ip, const uint8_t *lengths, unsigned int count, bool traced);
void log_access(struct cpu *cpu, uint64_t ip, uint64_t address, unsigned int size, bool is_write);
void log_flush(struct cpu *cpu);
void violation(const struct cpu *cpu, const char *rule, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* switches.c: what silicon may do */

enum switch_id {
	SW_SKID,
	SW_LATE_PMI,
	SW_DOUBLE_PMI,
	SW_HOLD,
	SW_TOPA_CACHE,
	SW_STOP_OFFSET,
	SW_LATE_ERROR,
	SW_PAD,
	SW_LONG_IP,
	SW_LONG_TNT,
	SW_SHORT_TNT,
	SW_DEFER_TIP,
	SW_PLAIN_RET,
	SW_EXTRA_PSB,
	SW_OVERFLOW_PSB,
	SW_DROP_MTC,
	SW_CBR,
	SW_SMI,
	SW_LOST_PMI,
	SW_STRAY_NMI,
	SW_OVERFLOW,
	SW_BDM70,
	SW_SKL014,
	SW_SKD007,
	SW_SKD010,
	SW_VMXON,
	SW_VMRUN_FUP,
	SW_EVERY_MTC,
	SWITCHES
};

extern unsigned int switches[SWITCHES];

void switches_reset(void);
bool switches_set(const char *list, GString *error);
void switches_show(GString *text);
uint32_t random_below(struct cpu *cpu, uint32_t limit);

/* A switch that stands at N acts once in N chances. */
static inline bool happens(struct cpu *cpu, enum switch_id id)
{
	return switches[id] && !random_below(cpu, switches[id]);
}

/* hostcall.c */

struct session {
	bool booting, has_input;
};

extern struct session session;

uint64_t hostcall(struct cpu *cpu, enum host_call call);
void write_number(const char *path, uint64_t number);

#endif
