/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The words in which the decoders tell what ran: blocks, events and gaps. */
#ifndef PTMOD_FLOW_H
#define PTMOD_FLOW_H

#include <ptmod/base.h>

/* What an instruction does to the flow. */
enum ptmod_class {
	PTMOD_CLASS_OTHER,
	PTMOD_CLASS_COND, /* Jcc, JRCXZ, LOOP */
	PTMOD_CLASS_JUMP,
	PTMOD_CLASS_CALL,
	PTMOD_CLASS_RETURN,
	PTMOD_CLASS_FAR_CALL, /* SYSCALL, SYSENTER, INT, VMCALL, far CALL */
	PTMOD_CLASS_FAR_RETURN, /* SYSRET, SYSEXIT, IRET, far RET */
	PTMOD_CLASS_FAR_JUMP, /* VMLAUNCH, VMRESUME, VMRUN, far JMP */
	PTMOD_CLASS_PTWRITE,
};

#define PTMOD_BLOCK_INDIRECT 0x01 /* the last instruction's target came from the trace */
#define PTMOD_BLOCK_TAKEN 0x02 /* it is a conditional branch, known to be taken */
#define PTMOD_BLOCK_NOT_TAKEN 0x04 /* or known not to be; with neither the trace does not say */

/*
 * Instructions that ran one after another; only the last can be a branch. Where blocks are split
 * differs between engines, and a block's address in memory is no lasting name for it.
 */
struct ptmod_block {
	uint64_t ip;
	uint64_t target; /* of a direct branch at its end, taken or not; else 0 */
	const uint8_t *code; /* its @nr_bytes bytes */
	const uint8_t *lengths; /* of each of its @nr_insns instructions */
	uint32_t mapping; /* the key to its symbols, with the address */
	uint16_t nr_bytes;
	uint8_t nr_insns;
	uint8_t last_class; /* enum ptmod_class */
	uint8_t flags; /* PTMOD_BLOCK_* */
	uint8_t mode; /* 16, 32 or 64 */
};

static inline uint64_t ptmod_block_last_ip(const struct ptmod_block *block)
{
	return block->ip + block->nr_bytes - block->lengths[block->nr_insns - 1];
}

/* Who ran. What is unknown is -1, or 0 for CR3 and VMCS. */
struct ptmod_context {
	int32_t pid, tid, cpu;
	int32_t vm, vcpu; /* in a guest: the VMM's pid and the vCPU's number */
	uint32_t stream;
	uint64_t cr3, vmcs;
	bool guest;
	bool speculative; /* inside a transaction */
	uint32_t guest_task; /* for ptmod_trace_guest_task(); 0 if unknown */
	int32_t guest_pid, guest_tid; /* that task's, if there is one */
	uint64_t guest_space; /* if not, the CR3 of the guest's process; 0 if it has no processes */
};

enum ptmod_gap_cause {
	PTMOD_GAP_OVERFLOW, /* the CPU dropped packets */
	PTMOD_GAP_RING_FULL,
	PTMOD_GAP_HARDWARE, /* the CPU reported an error */
	PTMOD_GAP_OFFLINE, /* CPU hotplug or suspend */
	PTMOD_GAP_FILE, /* the file is damaged or cut */
	PTMOD_GAP_SIDEBAND, /* the records of who ran were lost */
	PTMOD_GAP_NO_CODE,
	PTMOD_GAP_MISMATCH, /* the trace does not fit the code: it changed, or is the wrong one */
	PTMOD_GAP_BAD_PACKET,
	PTMOD_GAP_NO_SYNC, /* bytes before the first PSB */
	PTMOD_GAP_PAUSED, /* by an aux-action of perf's */
	PTMOD_GAP_OTHER_CPU, /* the thread ran on a CPU that was not traced */
	PTMOD_GAP_GUEST_TASK, /* only with a filter on a guest's tasks: it is unknown which ran */
	PTMOD_GAP_VMX, /* the CPU cannot trace while VMX is on, or KVM has taken PT */
	PTMOD_GAP_NO_MEMORY, /* the CPU's ring could not be allocated */
	PTMOD_GAP_NO_OWNER, /* timing packets are missing around a context switch */
	PTMOD_GAP_LENT, /* the black box stood aside for another trace, or for its reader */
	PTMOD_GAP_OVERWRITTEN, /* the thread ran on a CPU whose ring of the black box has moved on */
	PTMOD_GAP_CAUSES_MAX = 32,
};

/* Unless noted, @ip is where the event took effect, or 0 if the trace does not say. */
enum ptmod_event_type {
	PTMOD_EVENT_GAP, /* @gap; @ip is where the flow was lost */
	PTMOD_EVENT_ENABLED, /* @resumed: at the place where tracing was disabled */
	PTMOD_EVENT_DISABLED, /* by the last instruction; @ip is its target */
	PTMOD_EVENT_ASYNC_DISABLED, /* @ip did not run; @to is the target */
	PTMOD_EVENT_INTERRUPT, /* also faults and VM exits: @ip did not run; @to is next */
	PTMOD_EVENT_PAGING, /* @value is CR3; @guest */
	PTMOD_EVENT_VMCS, /* @value */
	PTMOD_EVENT_MODE, /* @value is 16, 32 or 64 */
	PTMOD_EVENT_TSX_BEGIN,
	PTMOD_EVENT_TSX_COMMIT,
	PTMOD_EVENT_TSX_ABORT,
	PTMOD_EVENT_STOP, /* TraceStop */
	PTMOD_EVENT_PTWRITE, /* @value, of @width bytes; follows the block of its instruction */
	PTMOD_EVENT_CBR, /* @value is the core-bus ratio */
	PTMOD_EVENT_EXSTOP,
	PTMOD_EVENT_MWAIT, /* @value is hints | extensions << 32 */
	PTMOD_EVENT_PWRE, /* @value is state | sub-state << 8 | by hardware << 16 */
	PTMOD_EVENT_PWRX, /* @value is last | deepest << 8 | wake reason bits << 16 */
	PTMOD_EVENT_MNT, /* @value */
	PTMOD_EVENT_CFE, /* Event Trace: @value is type | vector << 8 */
	PTMOD_EVENT_TRIG, /* @value is the trigger bits */
	/* A stretch of trace begins. The thread has just waited @value ticks for the recorder. */
	PTMOD_EVENT_SWITCH_IN,
	PTMOD_EVENT_SWITCH_OUT, /* and ends */
	/* Under PTMOD_CAPTURE_MEM: before @ip, register @to of <ptmod/instrument.h> is @value. */
	PTMOD_EVENT_REGISTER,
};

struct ptmod_gap {
	uint32_t cause; /* enum ptmod_gap_cause */
	uint32_t mapping; /* at the event's @ip, or 0 */
	uint64_t bytes; /* of trace that was lost or could not be used, where they can be counted */
};

/* Skip events of a type that you do not know. */
struct ptmod_event {
	uint32_t type; /* enum ptmod_event_type */
	uint8_t width;
	bool resumed;
	bool guest;
	uint64_t offset; /* in the stream */
	uint64_t ip, to;
	uint64_t value;
	struct ptmod_gap gap;
};

/* A few words for a cause, such as "ring full". */
PTMOD_API const char *ptmod_gap_name(enum ptmod_gap_cause cause);

#endif
