/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Intel PT packets, as the CPU writes them. */
#ifndef PTMOD_PACKET_H
#define PTMOD_PACKET_H

#include <ptmod/trace.h>

/* Each line says what the fields of struct ptmod_packet hold. Those not named are zero. */
enum ptmod_packet_type {
	PTMOD_PACKET_PAD,
	PTMOD_PACKET_TNT_8, /* value: the results, the oldest highest, 1 if taken; code: how many */
	PTMOD_PACKET_TNT_64, /* the same */
	PTMOD_PACKET_TIP, /* value: the address bits sent; code: enum ptmod_ip_form */
	PTMOD_PACKET_TIP_PGE, /* the same */
	PTMOD_PACKET_TIP_PGD, /* the same */
	PTMOD_PACKET_FUP, /* the same */
	PTMOD_PACKET_MODE_EXEC, /* value: PTMOD_EXEC_* */
	PTMOD_PACKET_MODE_TSX, /* value: PTMOD_TSX_* */
	PTMOD_PACKET_PIP, /* value: CR3; flags: NON_ROOT */
	PTMOD_PACKET_VMCS, /* value: the physical address */
	PTMOD_PACKET_PSB,
	PTMOD_PACKET_PSBEND,
	PTMOD_PACKET_OVF,
	PTMOD_PACKET_STOP,
	PTMOD_PACKET_TSC, /* value: the low 56 bits */
	PTMOD_PACKET_TMA, /* value: the crystal count; extra: the fast counter */
	PTMOD_PACKET_MTC, /* value: 8 bits of the crystal count */
	PTMOD_PACKET_CYC, /* value: core cycles */
	PTMOD_PACKET_CBR, /* value: the core:bus ratio */
	PTMOD_PACKET_PTW, /* value: the operand; code: 0 for 4 bytes, 1 for 8; flags: FUP */
	PTMOD_PACKET_MNT, /* value */
	PTMOD_PACKET_EXSTOP, /* flags: FUP */
	PTMOD_PACKET_MWAIT, /* value: the hints; extra: the extensions */
	PTMOD_PACKET_PWRE, /* value: the C-state field; extra: the sub-state; flags: HARDWARE */
	PTMOD_PACKET_PWRX, /* value, extra: the last and deepest C-state; code: PTMOD_WAKE_* */
	PTMOD_PACKET_CFE, /* code: enum ptmod_cfe_type; value: the vector; flags: FUP */
	PTMOD_PACKET_EVD, /* code: enum ptmod_evd_type; value */
	PTMOD_PACKET_TRIG, /* value: the triggers; extra: the count; flags: FUP, COUNT, MULTIPLE */
	PTMOD_PACKET_BBP, /* code: the block's type; value: the size of its items, 4 or 8 */
	PTMOD_PACKET_BIP, /* code: the item's id; value */
	PTMOD_PACKET_BEP, /* flags: FUP */
	PTMOD_PACKET_INVALID, /* bytes that an erratum spoilt, to be skipped */
};

enum ptmod_packet_flag {
	PTMOD_PACKET_F_FUP = 1 << 0, /* a FUP that belongs to this packet follows */
	PTMOD_PACKET_F_NON_ROOT = 1 << 1,
	PTMOD_PACKET_F_HARDWARE = 1 << 2,
	PTMOD_PACKET_F_COUNT = 1 << 3,
	PTMOD_PACKET_F_MULTIPLE = 1 << 4,
};

/* The IPBytes field: which bits of an address are sent. The rest are those of the last one. */
enum ptmod_ip_form {
	PTMOD_IP_NONE = 0,
	PTMOD_IP_LOW_16 = 1,
	PTMOD_IP_LOW_32 = 2,
	PTMOD_IP_SIGNED_48 = 3,
	PTMOD_IP_LOW_48 = 4,
	PTMOD_IP_FULL = 6,
};

enum {
	PTMOD_EXEC_CS_L = 1 << 0,
	PTMOD_EXEC_CS_D = 1 << 1,
	PTMOD_EXEC_IF = 1 << 2,
};

enum {
	PTMOD_TSX_IN = 1 << 0,
	PTMOD_TSX_ABORT = 1 << 1,
};

enum {
	PTMOD_WAKE_INTERRUPT = 1 << 0,
	PTMOD_WAKE_STORE = 1 << 2,
	PTMOD_WAKE_HARDWARE = 1 << 3,
};

enum ptmod_cfe_type {
	PTMOD_CFE_INTR = 0x1,
	PTMOD_CFE_IRET = 0x2,
	PTMOD_CFE_SMI = 0x3,
	PTMOD_CFE_RSM = 0x4,
	PTMOD_CFE_SIPI = 0x5,
	PTMOD_CFE_INIT = 0x6,
	PTMOD_CFE_VMENTRY = 0x7,
	PTMOD_CFE_VMEXIT = 0x8,
	PTMOD_CFE_VMEXIT_INTR = 0x9,
	PTMOD_CFE_SHUTDOWN = 0xa,
	PTMOD_CFE_UINTR = 0xc,
	PTMOD_CFE_UIRET = 0xd,
	PTMOD_CFE_SWINTR = 0xe,
	PTMOD_CFE_SYSCALL = 0xf,
};

enum ptmod_evd_type {
	PTMOD_EVD_CR2 = 0,
	PTMOD_EVD_EXIT_QUALIFICATION = 1,
	PTMOD_EVD_EXIT_REASON = 2,
};

/* This struct never grows: a new kind of packet gets a new type. */
struct ptmod_packet {
	uint8_t type; /* enum ptmod_packet_type */
	uint8_t size; /* in bytes */
	uint8_t code;
	uint8_t flags; /* enum ptmod_packet_flag */
	uint32_t extra;
	uint64_t value;
};

/* What was wrong with a timing packet. Time goes on, but less exactly until the next TSC. */
enum ptmod_timing_fault {
	PTMOD_TIMING_NO_RATIO = 1 << 0, /* an MTC, but CPUID leaf 0x15 is not known */
	PTMOD_TIMING_NO_RATE = 1 << 1, /* a CYC, but the length of a cycle is not known */
	PTMOD_TIMING_BAD_PAYLOAD = 1 << 2, /* a CBR of zero */
	PTMOD_TIMING_BAD_CONTEXT = 1 << 3, /* a TMA that follows no TSC */
	PTMOD_TIMING_CALIBRATION = 1 << 4, /* a rate could not be worked out from this packet */
};

enum ptmod_packet_item_kind {
	PTMOD_ITEM_PACKET,
	/* After these two the reader goes on at the next PSB, and forgets time and address. */
	PTMOD_ITEM_BAD_OPCODE,
	PTMOD_ITEM_BAD_PAYLOAD,
	PTMOD_ITEM_CUT_OFF, /* the bytes end inside a packet */
	PTMOD_ITEM_SPAN, /* an unbroken stretch of a recording begins: @pid, @tid */
	PTMOD_ITEM_GAP, /* trace is missing here: @cause, @lost_bytes */
};

/* What the reader found next. Skip items of a kind that you do not know. */
struct ptmod_packet_item {
	uint32_t kind; /* enum ptmod_packet_item_kind */
	uint32_t faults; /* enum ptmod_timing_fault */
	uint64_t offset;
	struct ptmod_packet packet;
	const uint8_t *bytes; /* the packet's */
	uint64_t ip; /* the last address sent, in full */

	/* With track_time, as they are after the packet. */
	uint64_t tsc; /* relative, unless @has_tsc */
	double ticks_per_cycle; /* if @has_rate */
	bool has_tsc, has_rate;

	int32_t pid, tid; /* -1 if the stretch is not one thread's */
	uint32_t cause; /* enum ptmod_gap_cause */
	uint64_t lost_bytes;
};

struct ptmod_packet_opts {
	size_t size;

	/* Either a stream of a trace, or the part [from, to) of it; to == 0 is the end. */
	const struct ptmod_trace *trace;
	uint32_t stream;
	uint64_t from, to;

	/* Or raw bytes as they come. Returns how many it stored, 0 at the end, or an error. */
	int64_t (*read)(void *arg, void *to, size_t size, struct ptmod_error *err);
	void *read_arg;

	const struct ptmod_cpu *cpu; /* its fields that are not zero overrule the trace's */
	bool no_sync; /* start at the first byte, not at the first PSB */
	bool track_time;
	bool ignore_cyc;
	bool no_calibration; /* do not work out the length of a cycle */
	bool keep_rate_on_ovf;
	uint64_t snapshot; /* only this one of the trace's, counting from 1 */
};

/* Reads packets one by one, in constant memory. */
struct ptmod_packets;

PTMOD_API int ptmod_packets_open(struct ptmod_packets **packets,
				 const struct ptmod_packet_opts *opts, struct ptmod_error *err);

/* Returns 1 and an item that lasts until the next call, or 0 at the end. */
PTMOD_API int ptmod_packets_next(struct ptmod_packets *packets,
				 const struct ptmod_packet_item **item, struct ptmod_error *err);

PTMOD_API void ptmod_packets_close(struct ptmod_packets *packets);

/* As Intel writes it, such as "tip.pge". */
PTMOD_API const char *ptmod_packet_name(enum ptmod_packet_type type);

/* Whether the errata of this family and model are known. */
PTMOD_API bool ptmod_cpu_is_known(const struct ptmod_cpu *cpu);

#endif
