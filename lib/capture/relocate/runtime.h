/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * What every process that runs copies has, at one address: a little code, the table from original
 * addresses to copies, and an area for each thread, at which its GS points. It lies below 2 GiB, so
 * that no register is needed to address it, and far from all that Linux places by itself.
 *
 * To branch to an original address, a thread saves RAX and RCX in its area, puts the address in RAX
 * and jumps through the table by its low 16 bits. Each entry heads a chain of landings, which compare
 * the address and restore the two registers. The chain ends in runtime_miss. Nothing on the way
 * changes the flags or touches the stack.
 */
#ifndef PTMOD_CAPTURE_RELOCATE_RUNTIME_H
#define PTMOD_CAPTURE_RELOCATE_RUNTIME_H

#include "util/base.h"

#define RUNTIME_CODE 0x7fd00000
#define RUNTIME_DATA 0x7fd10000
#define RUNTIME_SYSCALLS RUNTIME_DATA /* a byte for each number: it is to run under our eyes */
#define RUNTIME_STORES 0x7fd20000 /* for runtime_store */
#define RUNTIME_LEAVE_CELL 0x7fd30000 /* holds the address of runtime_leave */
#define RUNTIME_TABLE 0x7fd80000
#define RUNTIME_THREADS 0x7fe00000
#define RUNTIME_END 0x7ff00000

#define RUNTIME_MAX_STORES 4096
#define RUNTIME_TABLE_ENTRIES 0x10000
#define RUNTIME_MAX_THREADS ((RUNTIME_END - RUNTIME_THREADS) / sizeof(struct thread_area))

/* The offsets in struct thread_area. */
#define AREA_RAX 0
#define AREA_RCX 8
#define AREA_FS_BASE 16
#define AREA_LEFT_AT 24
#define AREA_TARGET 32
#define AREA_RSI 40
#define AREA_RDI 48
#define AREA_R11 56

struct thread_area {
	uint64_t rax, rcx;
	uint64_t fs_base;
	uint64_t left_at; /* for NOTE_LEFT */
	uint64_t target, rsi, rdi, r11; /* during a trap */
};

struct store {
	uint64_t address, value;
};

/*
 * A trap stops the thread for the recorder by SIGSTOP, the one signal that a program can neither
 * block nor handle. A breakpoint would reset a SIGTRAP that the program has blocked or ignores.
 */
extern const uint8_t runtime_code[], runtime_code_end[];
extern const uint8_t runtime_enter[], runtime_entered[]; /* two PTWRITEs; goes on at RCX */
extern const uint8_t runtime_lookup[];
extern const uint8_t runtime_leave[]; /* the code at RAX is to run as it is */
extern const uint8_t runtime_miss[]; /* it has no copy yet */
/* From the first of each pair, all that a trap changes is in the area. It stops at the second. */
extern const uint8_t runtime_leave_saved[], runtime_leave_trapped[];
extern const uint8_t runtime_miss_saved[], runtime_miss_trapped[];
extern const uint8_t runtime_store[]; /* makes the RCX stores at RSI, each at once; and then: */
extern const uint8_t runtime_syscall[];

/* Where a label is in a process. */
static inline uint64_t runtime_address(const uint8_t *label)
{
	return RUNTIME_CODE + ((uintptr_t)label - (uintptr_t)runtime_code);
}

static inline bool runtime_holds(uint64_t ip)
{
	return ip >= RUNTIME_CODE && ip < runtime_address(runtime_code_end);
}

#endif
