/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The black box as it lies in the kernel's memory, for those who read a vmcore or /proc/kcore.
 *
 * struct ptmod_blackbox begins a writable page among the modules, and so can be found with the
 * page tables alone. All addresses are the kernel's virtual ones. Documentation/abi.md has the rules.
 */
#ifndef _UAPI_PTMOD_BLACKBOX_H
#define _UAPI_PTMOD_BLACKBOX_H

#include <linux/types.h>

#define PTMOD_BLACKBOX_MAGIC 0x584f42646f6d7470ULL /* "ptmodBOX" */
#define PTMOD_BLACKBOX_VERSION 1

#define PTMOD_BLACKBOX_CHANGES 65536U
#define PTMOD_MAX_POKE 8

enum ptmod_blackbox_state {
	PTMOD_BLACKBOX_OFF,
	PTMOD_BLACKBOX_RUNNING,
	PTMOD_BLACKBOX_FREEZING,
	/* Only in these are the CPUs described. */
	PTMOD_BLACKBOX_PAUSED,
	PTMOD_BLACKBOX_OOPS,
	PTMOD_BLACKBOX_PANIC,
};

enum ptmod_blackbox_cpu_state {
	PTMOD_BLACKBOX_CPU_UNUSED, /* it has never been online */
	PTMOD_BLACKBOX_CPU_STOPPED,
	PTMOD_BLACKBOX_CPU_STUCK, /* it did not stop, and may have overwritten any of its ring */
};

/* One CPU's ring, as in struct ptmod_ring_control, and what the CPU was doing. */
struct ptmod_blackbox_cpu {
	__u64 data;
	__u64 records;
	__u64 data_head;
	__u64 record_head;
	__u64 first_record; /* earlier ones are from before a suspend, on another clock */
	__u64 tsc; /* of the oops, the panic, or the NMI that stopped it; 0 if there was none */
	__u64 ip; /* that faulted, begins panic(), or was interrupted */
	__u32 pid;
	__u32 tid;
	__u32 state; /* enum ptmod_blackbox_cpu_state */
	__u32 has_ip;
	__u8 name[16]; /* of that task */
};

enum ptmod_change_type {
	PTMOD_CHANGE_POKE = 1, /* running code is patched, from before to after */
	/* The range has held anything until now; unless it is the tail of the POKE that follows. */
	PTMOD_CHANGE_WRITE,
};

/* A change to the kernel's code. */
struct ptmod_change {
	__u64 tsc;
	__u64 address;
	__u32 length;
	__u32 type; /* enum ptmod_change_type */
	__u8 before[PTMOD_MAX_POKE];
	__u8 after[PTMOD_MAX_POKE];
};

struct ptmod_blackbox {
	__u64 magic;
	__u64 address; /* its own, which tells it from a copy */
	__u32 version;
	__u32 state; /* enum ptmod_blackbox_state */

	__u64 cpus; /* an array of struct ptmod_blackbox_cpu, by CPU number */
	__u32 nr_cpus;
	__u32 nr_records;
	__u64 ring_size;

	__u64 changes; /* change n is changes[n % PTMOD_BLACKBOX_CHANGES] */
	__u64 change_head;
	__u64 lost_tsc; /* changes before this time may be missing */

	/* The moment at which it stopped. */
	__u64 tsc;
	__u64 log_ns; /* on the clock of the kernel's log */
	__u64 wall_ns;
	__u32 cpu; /* of the oops or the panic */

	/* As in struct ptmod_caps and struct ptmod_config. */
	__u32 tsc_khz;
	__u32 options;
	__u32 cpuid_15[2];
	__u32 max_nonturbo_ratio;
	__u16 family;
	__u8 model;
	__u8 stepping;
	__u32 mtc_period;
};

#endif /* _UAPI_PTMOD_BLACKBOX_H */
