/* SPDX-License-Identifier: GPL-2.0 */
/* The model's state for one CPU. Each part belongs to the source file of its name. */
#ifndef MACHINE_CPU_H
#define MACHINE_CPU_H

#include <qemu-plugin.h>
#include <string.h>

#include "../protocol.h"
#include "hardware.h"

#define MAX_CPUS 64

enum insn_kind {
	INSN_PLAIN,
	INSN_CONDITIONAL,
	INSN_JUMP,
	INSN_CALL,
	INSN_CALL_NEXT, /* displacement 0: pushes no return address for compression */
	INSN_JUMP_INDIRECT,
	INSN_CALL_INDIRECT,
	INSN_RETURN,
	INSN_FAR,
	INSN_SET_CR3,
	INSN_VMRUN,
	INSN_HALT,
	INSN_CPUID,
	INSN_RDMSR,
	INSN_WRMSR,
	INSN_RDTSC,
	INSN_RDPMC,
	INSN_GET_CR4,
	INSN_PTWRITE,
	INSN_SHIFT_RAX, /* may feed the JC of an emulated PTWRITE */
	INSN_STORE_PERCPU, /* may change the kernel's current task */
	INSN_JC_NEXT, /* both ways lead to the same address */
};

/* A straight line of instructions, wherever it is mapped. Only the last can branch. */
struct block {
	uint16_t count;
	uint16_t size;
	uint8_t kind; /* of the last instruction */
	bool may_switch_task;
	uint8_t lengths[];
};

enum exec_mode {
	MODE_16,
	MODE_64,
	MODE_32,
	MODE_UNKNOWN
}; /* as in MODE.Exec */

struct context {
	uint64_t cr3;
	uint32_t cs_base; /* known in real mode only */
	uint8_t cpl;
	uint8_t mode;
	bool guest;
};

/* Read and written by translated code. */
struct gate {
	uint64_t open; /* call the model at each block */
	uint64_t reached_last; /* the block came to its last instruction */
};

struct flow {
	const struct block *block; /* running now; NULL while the gate is shut */
	uint64_t ip; /* its address */
	bool woken; /* by a far transfer whose target has not been seen yet */
	bool carry; /* what SHL RAX shifted out, or IRET restored */
	bool settled; /* an event or a VM entry has already led to the next block */
	bool raised; /* an exception that is about to be delivered */
	bool halted;
};

/* An instruction that QEMU is running and whose result the model will replace. */
struct emulation {
	uint8_t kind;
	uint8_t length;
	uint8_t operand; /* the number of MOV's register */
	uint16_t page_offset;
	bool faults;
	bool in_guest;
	uint64_t rax, rcx, rdx;
};

struct ptwrite {
	enum {
		PTWRITE_IDLE,
		PTWRITE_STARTED,
		PTWRITE_TRAPPED
	} stage;
	uint64_t ip, next_ip, value, fault_address;
	uint64_t rsp, flags, cs, ss;
	unsigned int size;
	bool faults;
};

struct msrs {
	uint64_t ctl, status, cr3_match, output_base, output_mask;
	uint64_t address[2 * MAX_RANGES];
};

#define RETURN_STACK 64

struct trace {
	bool context_en, filter_en, packet_en;
	uint8_t reported_mode;
	uint64_t reported_cr3; /* as in a PIP */
	uint64_t returns[RETURN_STACK];
	unsigned int return_top, return_count;
	bool psb_due, vmcs_due;
};

#define DEFERRED_TIPS 8

struct packets {
	uint64_t last_ip;
	bool last_ip_lost;
	uint64_t tnt, tnt_time;
	unsigned int tnt_count;
	uint64_t deferred[DEFERRED_TIPS];
	unsigned int deferred_count;
	uint64_t since_psb;
	unsigned int overflow; /* blocks until packets flow again */
};

struct timing {
	bool was_read; /* by RDTSC since the last tick, and no PSB+ may tell an earlier time */
	uint64_t now; /* the TSC when the clock was last read */
	uint64_t mtc; /* the period that was last reported */
	uint64_t cyc_time, cyc_rest;
	unsigned int ratio;
	unsigned int blocks;
};

#define CACHED_ENTRIES 64

struct topa_entry {
	uint64_t address, value;
};

struct output {
	uint64_t table, index, entry; /* ToPA only */
	uint64_t region, size, offset;
	bool interrupted; /* this region has raised its PMI */
	bool broken; /* by an error that may not have been reported yet */
	unsigned int error_delay;
	GByteArray *held; /* bytes that have not reached memory, as struct held_run and data */
	size_t held_run, held_limit;
	struct topa_entry cache[CACHED_ENTRIES];
	unsigned int cached;
};

#define PMU_COUNTERS 4
#define PMU_FIXED 3

struct pmu {
	uint64_t status, global_ctrl, fixed_ctrl;
	uint64_t select[PMU_COUNTERS], count[PMU_COUNTERS + PMU_FIXED];
	unsigned int running[2]; /* counters that count in kernel and in user mode */
	unsigned int timed; /* the counters that go by the clock */
	uint64_t timed_until;
	unsigned int pmi_blocks; /* until the ToPA PMI on its way arrives; 0 if there is none */
	uint64_t pmi_bytes; /* or until this many bytes have been written */
	bool repeated;
	bool stray; /* what is on its way is no PMI, but an NMI of another source */
};

struct svm {
	uint64_t vmcb, host_ip, host_cr3, tsc_offset, entry_ip;
	struct context entry_context;
	bool entering, in_guest;
	uint8_t descriptor_mode; /* of the code segment that was loaded last */
};

struct task {
	uint64_t slot; /* the physical address of this CPU's current_task */
	uint64_t address;
	uint32_t pid, tid;
	char name[TASK_NAME_SIZE];
	bool chosen; /* its user code is logged even when it is not traced */
};

struct log_buffer {
	struct log_chunk chunk;
	uint8_t records[LOG_CHUNK_MAX];
	unsigned int generation;
	bool stale; /* the task may have changed */
};

enum counter {
	COUNT_USER,
	COUNT_KERNEL,
	COUNT_GUEST,
	COUNT_TRACED,
	COUNT_RDMSR,
	COUNT_WRMSR,
	COUNT_PT_RDMSR,
	COUNT_PT_WRMSR,
	COUNT_SWITCHES,
	COUNT_EVENTS,
	COUNT_BYTES,
	COUNT_PMIS,
	COUNT_LOST_PMIS,
	COUNT_STRAY_NMIS,
	COUNT_STOPS,
	COUNT_OVERFLOWS,
	COUNT_PTWRITES,
	COUNTERS
};

struct spin {
	int64_t since_us, last_us; /* the first and latest PAUSE of a loop, on the host's clock */
};

struct cpu {
	unsigned int index;
	const struct capabilities *can;
	struct gate *gate;
	struct context context;
	struct flow flow;
	struct emulation emulation;
	struct ptwrite ptwrite;
	struct msrs msr;
	uint64_t status_at_enable;
	struct trace trace;
	struct packets packets;
	struct timing timing;
	struct output output;
	struct pmu pmu;
	struct svm svm;
	struct task task;
	struct spin spin;
	uint64_t counts[COUNTERS];
	uint64_t random;
	unsigned int random_generation;
	GByteArray *scratch;
	struct log_buffer log;
};

extern struct cpu cpus[MAX_CPUS];
extern unsigned int cpu_count;

static inline bool single_entry(const struct cpu *cpu)
{
	return !(cpu->can->outputs & CAN_MANY_ENTRIES);
}

static inline bool tracing(const struct cpu *cpu)
{
	return cpu->msr.ctl & CTL_TRACE_EN;
}

static inline bool trigger_en(const struct cpu *cpu)
{
	return tracing(cpu) && !(cpu->msr.status & (STATUS_STOPPED | STATUS_ERROR));
}

static inline bool packets_flow(const struct cpu *cpu)
{
	return cpu->trace.packet_en && trigger_en(cpu) && !cpu->packets.overflow;
}

#endif
