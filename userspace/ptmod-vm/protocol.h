/* SPDX-License-Identifier: GPL-2.0 */
/* What the model shares with the programs that talk to it: host calls and the log's format. */
#ifndef MACHINE_PROTOCOL_H
#define MACHINE_PROTOCOL_H

#ifdef __KERNEL__
#include <linux/types.h>
#else
#include <stddef.h>
#include <stdint.h>
#endif

/*
 * A host call is CPUID with this leaf, the call in ECX, a buffer in RSI and a number in RDI. The
 * result is in RAX. The buffer's pages must be present and private.
 */
#define HOST_LEAF 0x4f505456

enum host_call {
	HOST_READ, /* standard input; -1 if there is none yet */
	HOST_STDOUT,
	HOST_STDERR,
	HOST_EXIT, /* end the machine with this status */
	HOST_TIME, /* nanoseconds since 1970; 0 while the machine waits to be saved */
	HOST_IDENTIFY, /* struct host_identity; answers 1 once the model has found the caller */
	HOST_CONTROL, /* a line of text, replaced by the answer; -1 if that is an error */
	HOST_BOOTED, /* a kernel has started, perhaps through kexec */
	HOST_POWER_LOSS, /* suspend; the other CPUs are offline */
};

#define HOST_CONTROL_SIZE 2048
#define TASK_NAME_SIZE 16

/* Lets the model find these fields of a task without knowing the kernel's version. */
struct host_identity {
	uint64_t current_task; /* the per-CPU variable's address */
	uint32_t tid;
	uint32_t pid;
	char name[TASK_NAME_SIZE];
};

static inline long host_call(enum host_call call, void *buffer, size_t number)
{
	unsigned long code = call;
	long result = HOST_LEAF;

	asm volatile("cpuid"
		     : "+a"(result), "+c"(code)
		     : "S"(buffer), "D"(number)
		     : "rbx", "rdx", "memory");
	return result;
}

/* The log is the magic, then chunks. A thread's chunks, and a CPU's, are in the order they ran. */
#define LOG_MAGIC "ptlog 1\n"
#define LOG_CHUNK_MAX 65536

enum log_flag {
	LOG_TRACED = 1,
	LOG_KERNEL = 2,
	LOG_GUEST = 4,
};

struct log_context {
	uint64_t cr3;
	uint64_t vmcb;
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	uint32_t flags;
	char name[TASK_NAME_SIZE];
};

struct log_chunk {
	struct log_context context;
	uint64_t size; /* of the records that follow */
};

/* Instructions that follow each other in memory. The length of each comes next, a byte each. */
struct log_run {
	uint16_t count;
	uint64_t ip;
} __attribute__((packed));

/* One load or store. It comes before the run in which its instruction retires. */
struct log_access {
	uint16_t zero;
	uint64_t ip;
	uint64_t address;
	uint8_t size;
	uint8_t is_write;
} __attribute__((packed));

#endif
