/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The interface of ptmod.ko, the Intel Processor Trace driver.
 *
 * /dev/ptrace is the control node, and one open file is one trace:
 *
 *	CONFIGURE, [SET_RANGES], [SET_TRIGGERS], open the rings, START, ..., STOP, close
 *
 * A trace has a ring for each of its CPUs, which carries the bytes that the CPU wrote and the
 * records that say whose they are. Documentation/abi.md is the full reference.
 *
 * Every ioctl struct starts with its size, which the caller sets to sizeof(). A struct may grow:
 * fields that the caller lacks count as zero, and fields that the driver lacks must be zero
 * (E2BIG). Unknown flags and non-zero reserved fields are refused (EINVAL). Layouts are the same
 * for 32-bit callers. Process ids are those of the pid namespace of the caller of CONFIGURE.
 */
#ifndef _UAPI_PTMOD_H
#define _UAPI_PTMOD_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define PTMOD_ABI_VERSION 1

#define PTMOD_CONTROL_PATH "/dev/ptrace"
#define PTMOD_RING_PATH "/dev/ptrace%u"

#define PTMOD_MIN_RING_SIZE (16U << 10)
#define PTMOD_MAX_RING_SIZE (1U << 30)
#define PTMOD_DEFAULT_RING_SIZE (4U << 20)
#define PTMOD_MIN_RECORDS 256U
#define PTMOD_MAX_RECORDS (1U << 20)
#define PTMOD_MAX_RANGES 4
#define PTMOD_MAX_TRIGGERS 4
#define PTMOD_MAX_VMS 1024
#define PTMOD_MAX_VM_SLOTS 512
#define PTMOD_MAX_SWITCH_NS 500
#define PTMOD_MAX_KCODE_QUEUED (256U << 20)
#define PTMOD_MAX_VCPUS 4096
#define PTMOD_MAX_FILE_WATCHES (1U << 20)

/* Capabilities */

/* Trace options. With none, the CPU reports branches and TSC, and compresses returns. */
#define PTMOD_OPT_MTC (1U << 0) /* MTC packets, see mtc_period */
#define PTMOD_OPT_CYC (1U << 1) /* CYC packets, see cyc_threshold */
#define PTMOD_OPT_NO_TSC (1U << 2)
#define PTMOD_OPT_NO_RETCOMP (1U << 3) /* a TIP for every return */
#define PTMOD_OPT_NO_BRANCH (1U << 4) /* no control flow packets */
#define PTMOD_OPT_PTWRITE (1U << 5)
#define PTMOD_OPT_PTWRITE_FUP (1U << 6) /* the address of each PTWRITE; needs PTMOD_OPT_PTWRITE */
#define PTMOD_OPT_POWER (1U << 7) /* power events */
#define PTMOD_OPT_EVENTS (1U << 8) /* Event Trace: CFE and EVD packets */
#define PTMOD_OPT_NO_TNT (1U << 9)
#define PTMOD_OPT_CR3 (1U << 10) /* trace only while CR3 matches, see cr3 */

#define PTMOD_CPU_ONLINE (1U << 0) /* if clear, the rest is as last seen, or zero */
#define PTMOD_CPU_BUSY (1U << 1) /* a ptmod trace uses this CPU */
#define PTMOD_CPU_MULTI_TOPA (1U << 2) /* if clear, a late interrupt loses trace */
#define PTMOD_CPU_NO_TRACE_IN_VMX (1U << 3) /* it cannot trace while VMX is on */
#define PTMOD_CPU_VMX_ON (1U << 4)

/* PTMOD_IOC_GET_CAPS. EINVAL if there is no such CPU. CPUs of one machine can differ. */
struct ptmod_caps {
	__u32 size;
	__u32 cpu; /* in; all that follows is out */
	__u32 abi_version;
	__u32 nr_cpus; /* CPU numbers are below this */
	__u32 flags; /* PTMOD_CPU_* */
	__u32 options; /* the PTMOD_OPT_* that this CPU takes */
	__u16 mtc_periods; /* bit n is set if the field may be n */
	__u16 cyc_thresholds;
	__u16 psb_periods;
	__u16 nr_ranges;
	__u16 family;
	__u8 model;
	__u8 stepping;
	__u32 max_nonturbo_ratio; /* PLATFORM_INFO[15:8] */
	__u32 tsc_khz;
	__u32 cpuid_15[3]; /* EAX, EBX, ECX: TSC / crystal = EBX / EAX */
	__u32 cpuid_14[2][4]; /* EAX to EDX of subleaves 0 and 1 */
	__u64 memory_limit; /* bytes that all rings together may take */
	__u64 memory_used;
};

/* Configuration */

/* Why a request was refused, and the errno that goes with it. */
enum ptmod_reason {
	PTMOD_REASON_NONE,
	PTMOD_REASON_FIELD, /* EINVAL: an unknown flag, or fields that contradict each other */
	PTMOD_REASON_RING_SIZE, /* EINVAL: ring_size, nr_records, watermark or skid */
	PTMOD_REASON_NO_CPU, /* ENODEV: the CPU is absent, or none of the set is online */
	PTMOD_REASON_OPTION, /* EOPNOTSUPP: detail is the PTMOD_OPT_* that the CPU lacks */
	PTMOD_REASON_MTC_PERIOD, /* EOPNOTSUPP: detail is the bitmap of good values */
	PTMOD_REASON_CYC_THRESHOLD, /* likewise */
	PTMOD_REASON_PSB_PERIOD, /* likewise */
	PTMOD_REASON_NR_RANGES, /* EOPNOTSUPP: detail is the number that the CPU has */
	PTMOD_REASON_PLACE, /* EINVAL, EBADF: detail is the index of the bad range or trigger */
	PTMOD_REASON_BUSY_PTMOD, /* EBUSY: CPU scope shares a CPU with no other trace */
	PTMOD_REASON_BUSY_PERF, /* EBUSY: perf is using PT, or LBR or BTS where they exclude it */
	PTMOD_REASON_BUSY_OTHER, /* EBUSY: an unknown agent has set TraceEn */
	PTMOD_REASON_VMX, /* EBUSY: VMX is on, and this CPU cannot trace then */
	PTMOD_REASON_MEMORY_LIMIT, /* ENOMEM: over the module's max_memory_mb */
	PTMOD_REASON_MEMLOCK, /* ENOMEM: over RLIMIT_MEMLOCK, without CAP_IPC_LOCK */
	PTMOD_REASON_NO_TASK, /* ESRCH */
	PTMOD_REASON_LOCKDOWN, /* EPERM: kernel lockdown forbids tracing the kernel */
	PTMOD_REASON_BREAKPOINT, /* any: no debug register is free, or the address is forbidden */
	PTMOD_REASON_MAY_NOT_HOLD, /* EPERM: making a task wait takes the right to signal it */
	PTMOD_REASON_BUSY_TASK, /* EBUSY: another trace follows the task on one of the CPUs */
	PTMOD_REASON_KVM_PT_MODE, /* EBUSY: kvm_intel.pt_mode=1 gives the hardware to guests */
	PTMOD_REASON_SECURITY, /* EACCES, EPERM: a security module forbids perf to trace this */
};

/* Out: written whether or not the request succeeds. */
struct ptmod_refusal {
	__u32 reason; /* enum ptmod_reason */
	__s32 cpu; /* the CPU concerned, or -1 */
	__u64 detail;
};

enum ptmod_scope {
	PTMOD_SCOPE_PROCESS, /* every thread of process pid, present and future */
	PTMOD_SCOPE_THREAD, /* thread pid alone */
	PTMOD_SCOPE_CPU, /* whatever runs on the CPUs; with no CPU set, the whole system */
};

enum ptmod_mode {
	PTMOD_MODE_STREAM, /* unread bytes are never overwritten; a full ring gives a gap */
	PTMOD_MODE_LOSSLESS, /* as stream, but traced tasks wait for room; not for CPU scope */
	PTMOD_MODE_FLIGHT, /* the ring overwrites; read it while it is frozen or stopped */
};

#define PTMOD_F_USER (1U << 0) /* trace user mode; at least one of these two */
#define PTMOD_F_KERNEL (1U << 1)
#define PTMOD_F_GUESTS (1U << 2) /* write PTMOD_RECORD_VM; needs PTMOD_F_KERNEL */
/*
 * A context switch leaves the hardware alone, and writes PTMOD_RECORD_SWITCH. For CPU scope,
 * with TSC packets. With user mode alone it needs an MTC at least every PTMOD_MAX_SWITCH_NS; with
 * the kernel, branches and no CR3 filter.
 */
#define PTMOD_F_TIMED_SWITCHES (1U << 7)
#define PTMOD_F_NOT_SELF (1U << 10) /* for CPU scope: leave out the process that configures it */
#define PTMOD_F_WAITS (1U << 12) /* say why tasks leave their CPUs, and who wakes them */
/* A ring gets its memory when it is first needed or mapped, and not at CONFIGURE. */
#define PTMOD_F_ON_DEMAND (1U << 8)
#define PTMOD_F_SIGNALS (1U << 15) /* write PTMOD_RECORD_SIGNAL */
/* The rest are not for CPU scope. */
#define PTMOD_F_CHILDREN (1U << 3) /* follow every task that a followed task creates */
#define PTMOD_F_ON_EXEC (1U << 4) /* trace a task only from its next exec */
#define PTMOD_F_THREADS_OFF (1U << 5) /* tasks begin as after PTMOD_IOC_THREAD_OFF */
#define PTMOD_F_HOLD_FROZEN (1U << 6) /* tasks wait while frozen, so no trigger is missed */
#define PTMOD_F_NOTICES (1U << 9) /* allows PTMOD_IOC_OPEN_NOTICES */
#define PTMOD_F_SYSCALLS (1U << 13) /* write PTMOD_RECORD_SYSCALL and its like */

/*
 * PTMOD_IOC_CONFIGURE claims the CPUs and allocates their rings. It succeeds once for each open
 * file (then EALREADY). It patches kernel text, so copy that afterwards. Zero asks for the
 * default of each size; the values in force are written back.
 */
struct ptmod_config {
	__u32 size;
	__u32 flags; /* PTMOD_F_* */
	__u32 scope; /* enum ptmod_scope */
	__u32 mode; /* enum ptmod_mode */
	__s32 pid; /* 0 is the caller. In CPU scope: only for PTMOD_TRIGGER_EXIT, 0 for none */
	__u32 options; /* PTMOD_OPT_* */
	__u8 mtc_period; /* an MTC every 2^n crystal ticks */
	__u8 cyc_threshold; /* at least 2^(n-1) cycles between CYCs; 0 for no least gap */
	__u8 psb_period; /* a PSB about every 2^(n+11) bytes */
	__u8 reserved;
	__u32 cpus_size; /* in bytes; 0 for every present CPU, offline ones too */
	__u64 cpus; /* pointer to a bitmap, such as a cpu_set_t */
	__u64 cr3; /* with PTMOD_OPT_CR3; bits 4:0 are zero */
	__u64 ring_size; /* bytes for each CPU, a power of two */
	__u32 nr_records; /* for each CPU, a power of two */
	__u32 watermark; /* wake the reader after this many bytes; default 3/8 of the ring */
	__u32 skid; /* bytes that may follow an interrupt without loss; default 1/4, at most 1/2 */
	__u32 flush_ms; /* publish a quiet CPU's bytes this often; 10 to 60000, default 250 */
	struct ptmod_refusal refusal;
};

/* PTMOD_IOC_ADD_TASK follows one more process or thread, by the trace's scope and flags. */
struct ptmod_add_task {
	__u32 size;
	__s32 pid;
};

/*
 * PTMOD_IOC_OPEN_RING returns a new close-on-exec descriptor for the trace's ring on a CPU.
 * ENODEV if the CPU is not one of the trace's.
 */
struct ptmod_open_ring {
	__u32 size;
	__u32 cpu;
};

/*
 * Some code. With fd -1, start is a virtual address, the same in every task. Otherwise it is an
 * offset in that file, and the driver finds where each followed task has it mapped executable,
 * now and after every exec, fork, mmap and munmap (not for CPU scope). The file may be closed
 * after the call.
 */
struct ptmod_place {
	__s32 fd;
	__u32 reserved;
	__u64 start;
};

enum ptmod_range_kind {
	PTMOD_RANGE_FILTER = 1, /* trace only inside the filter ranges */
	PTMOD_RANGE_STOP = 2, /* TraceStop: entering it freezes the trace */
};

struct ptmod_ip_range {
	struct ptmod_place place;
	__u64 length; /* in bytes, not 0 */
	__u32 kind; /* enum ptmod_range_kind */
	__u32 reserved;
};

/* PTMOD_IOC_SET_RANGES replaces all ranges, at any time after CONFIGURE. */
struct ptmod_ranges {
	__u32 size;
	__u32 count;
	struct ptmod_ip_range ranges[PTMOD_MAX_RANGES];
	struct ptmod_refusal refusal;
};

/*
 * A trigger freezes the trace: its CPU stops there and then, the others an interrupt later, and
 * poll() on the control file gives POLLPRI until PTMOD_IOC_RESUME. ENTER and SLOW_CALL use one
 * and two debug registers; they change no code, and the trace shows them as interrupts.
 */
enum ptmod_trigger_kind {
	PTMOD_TRIGGER_NONE,
	PTMOD_TRIGGER_ENTER, /* the instruction at place is about to run */
	PTMOD_TRIGGER_SLOW_CALL, /* the user function at place returned after over min_ns */
	PTMOD_TRIGGER_EXIT, /* the last thread of process ptmod_config.pid exits */
	PTMOD_TRIGGER_CRASH, /* a traced task dies of a signal that dumps core */
	/* These two need no setting up. */
	PTMOD_TRIGGER_SNAPSHOT, /* PTMOD_IOC_SNAPSHOT */
	PTMOD_TRIGGER_TRACE_STOP, /* PTMOD_RANGE_STOP; noticed at the next switch or flush */
	/* These two freeze nothing. They take one debug register, and are for user code of tasks. */
	PTMOD_TRIGGER_MARK, /* only writes PTMOD_RECORD_BREAKPOINT */
	PTMOD_TRIGGER_GOROUTINE, /* likewise, where Go has put the next goroutine into R14 */
	PTMOD_TRIGGER_SLOW_GO_CALL, /* SLOW_CALL for each goroutine; it needs a GOROUTINE too */
	PTMOD_TRIGGER_SIGNAL, /* one of signals is delivered, before any handler runs */
	PTMOD_TRIGGER_OOPS, /* only reported: a CRASH has fired as the kernel oopsed in a task */
};

struct ptmod_trigger {
	struct ptmod_place place; /* all zero for EXIT, CRASH and SIGNAL */
	union {
		__u64 min_ns;
		__u64 signals; /* bit n - 1 for signal n */
	};
	__u32 kind; /* enum ptmod_trigger_kind */
	__u32 reserved;
};

/* PTMOD_IOC_SET_TRIGGERS succeeds once (then EALREADY), at any time after CONFIGURE. */
struct ptmod_triggers {
	__u32 size;
	__u32 count;
	struct ptmod_trigger triggers[PTMOD_MAX_TRIGGERS];
	struct ptmod_refusal refusal;
};

/* Status */

#define PTMOD_STATE_CONFIGURED (1U << 0)
#define PTMOD_STATE_STARTED (1U << 1)
#define PTMOD_STATE_FROZEN (1U << 2)
#define PTMOD_STATE_FINISHED (1U << 3) /* every followed task has exited; poll() gives POLLHUP */

/* Those in which C and Go pass integers to a function. */
struct ptmod_call_registers {
	__u64 rdi;
	__u64 rsi;
	__u64 rdx;
	__u64 rcx;
	__u64 r8;
	__u64 r9;
	__u64 rax;
	__u64 rbx;
	__u64 r10;
	__u64 r11;
	__u64 valid; /* 0 in 32-bit code, which passes them in memory */
};

/* PTMOD_IOC_GET_STATUS. All out. */
struct ptmod_status {
	__u32 size;
	__u32 state; /* PTMOD_STATE_* */
	__u32 nr_tasks; /* followed now */
	__u32 lost_tasks; /* not followed for lack of memory: their trace is missing */
	__u64 bytes; /* this and the next three are sums over the rings */
	__u64 gaps;
	__u64 lost_records;
	__u64 holds;
	__u64 nr_triggers; /* times frozen; the rest describes the latest */
	__u64 trigger_tsc;
	__u64 trigger_value; /* ENTER: address; SLOW_CALL: ns; EXIT: wait status; else signal */
	__u32 trigger_kind; /* enum ptmod_trigger_kind */
	__u32 trigger_index; /* in struct ptmod_triggers */
	__u32 trigger_cpu;
	__u32 trigger_pid;
	__u32 trigger_tid;
	/* The latest traced thread to die of a signal that dumps core, with or without a trigger. */
	__u32 crash_signal; /* 0 if there was none */
	__u32 crash_pid;
	__u32 crash_tid;
	__u64 crash_tsc;
	__u32 unarmed_tasks; /* times that a task had no debug register left for a trigger */
	__u32 reserved;
	struct ptmod_call_registers trigger_registers; /* ENTER, SLOW_CALL: as the call began */
	/* The latest oops in a traced task, once the kernel has printed it; with or without a trigger. */
	__u64 oops_tsc; /* 0 if there was none */
	__u64 oops_ip;
	__u32 oops_cpu;
	__u32 oops_pid;
	__u32 oops_tid;
	__u32 reserved2;
};

/* Guest memory [guest_address, +length) is the VMM's memory at host_address. */
struct ptmod_vm_slot {
	__u64 guest_address;
	__u64 length;
	__u64 host_address;
};

#define PTMOD_VM_STATE_WAITS (1U << 0) /* for PTMOD_IOC_RELEASE_VM */
#define PTMOD_VM_STATE_LEFT (1U << 1) /* the VMM has exited or run exec: pid names other memory */

/*
 * PTMOD_IOC_GET_VM gives the memory of a VM named by a PTMOD_RECORD_VM, as it was at the VM's
 * latest traced entry. It still answers after the VM is gone. ENOENT for an unknown id.
 */
struct ptmod_vm {
	__u32 size;
	__u32 vm; /* in */
	__u64 slots; /* in: pointer to an array of struct ptmod_vm_slot */
	__u32 nr_slots; /* in: room in the array; out: slots there are, perhaps more */
	__u32 pid; /* out: the VMM */
	__u64 generation; /* out: changes whenever the slots do */
	__u32 state; /* out: PTMOD_VM_STATE_* */
	__u32 request; /* out: counts its waits. The next two are of the vCPU that caused the last */
	__u64 cr3; /* out: as KVM last read it, which may be long ago */
	__u32 flags; /* out: PTMOD_VM_* */
	__u32 reserved;
};

/* PTMOD_IOC_RELEASE_VM ends a VM's wait, unless there has been a later request. */
struct ptmod_vm_release {
	__u32 size;
	__u32 vm;
	__u32 request;
	__u32 reserved;
};

/* Guest-physical addresses of the variables of one CPU of a 64-bit Linux guest; 0 if unknown. */
struct ptmod_guest_cpu {
	__u64 running; /* current_task */
	__u64 chosen; /* rq.curr */
	__u64 switches; /* rq.nr_switches */
};

/* PTMOD_IOC_SET_VM_TASKS asks for PTMOD_RECORD_GUEST_TASK. It takes CAP_SYS_PTRACE. */
struct ptmod_vm_tasks {
	__u32 size;
	__u32 vm;
	__u64 cpus; /* pointer to an array of struct ptmod_guest_cpu, by vCPU number */
	__u64 direct_map; /* the guest's address of its physical address 0 */
	__u64 image; /* its addresses from here on lie in its kernel's image, */
	__u64 image_base; /* which starts at this physical address */
	__u32 nr_cpus; /* 0 to stop */
	__u32 pid; /* this and the next three are offsets in task_struct */
	__u32 tid;
	__u32 name;
	__u32 mm;
	__u32 space; /* the offset of context.ctx_id in mm_struct */
};

/* The numbers hold the size of the size field, so they stay the same as the structs grow. */
#define PTMOD_IOC_MAGIC 0xE7
#define PTMOD_IOC_GET_CAPS _IOWR(PTMOD_IOC_MAGIC, 0, __u32)
#define PTMOD_IOC_CONFIGURE _IOWR(PTMOD_IOC_MAGIC, 1, __u32)
/* From here on: ENXIO before CONFIGURE (but for GET_STATUS). Those with no struct take 0. */
#define PTMOD_IOC_START _IO(PTMOD_IOC_MAGIC, 2) /* on return, every CPU is tracing */
#define PTMOD_IOC_STOP _IO(PTMOD_IOC_MAGIC, 3) /* on return, all is published; may START again */
#define PTMOD_IOC_FLUSH _IO(PTMOD_IOC_MAGIC, 4) /* publish all bytes so far, and go on */
#define PTMOD_IOC_SNAPSHOT _IO(PTMOD_IOC_MAGIC, 5) /* freeze if need be; wait for every CPU */
#define PTMOD_IOC_RESUME _IO(PTMOD_IOC_MAGIC, 6) /* end a freeze; the rings keep their bytes */
#define PTMOD_IOC_GET_STATUS _IOWR(PTMOD_IOC_MAGIC, 7, __u32)
#define PTMOD_IOC_ADD_TASK _IOW(PTMOD_IOC_MAGIC, 8, __u32)
#define PTMOD_IOC_SET_RANGES _IOWR(PTMOD_IOC_MAGIC, 9, __u32)
#define PTMOD_IOC_SET_TRIGGERS _IOWR(PTMOD_IOC_MAGIC, 10, __u32)
#define PTMOD_IOC_GET_VM _IOWR(PTMOD_IOC_MAGIC, 11, __u32)
/*
 * Returns a new close-on-exec descriptor. While that is open, a VM waits at its first traced entry
 * and at the first in each paging mode, and poll() gives POLLIN. It takes CAP_SYS_PTRACE.
 */
#define PTMOD_IOC_HOLD_VMS _IO(PTMOD_IOC_MAGIC, 27)
#define PTMOD_IOC_RELEASE_VM _IOW(PTMOD_IOC_MAGIC, 28, __u32)
#define PTMOD_IOC_SET_VM_TASKS _IOW(PTMOD_IOC_MAGIC, 29, __u32)
/*
 * Switch tracing of the calling thread on or off, with no lock and no call to another CPU. New
 * tasks inherit the setting. ESRCH if the trace does not follow the caller.
 */
#define PTMOD_IOC_THREAD_ON _IO(PTMOD_IOC_MAGIC, 12)
#define PTMOD_IOC_THREAD_OFF _IO(PTMOD_IOC_MAGIC, 13)
/*
 * Returns a new close-on-exec descriptor that takes THREAD_ON and THREAD_OFF only and does not
 * keep the trace running. It is safe to hand to an unprivileged program under trace.
 */
#define PTMOD_IOC_OPEN_SWITCH _IO(PTMOD_IOC_MAGIC, 14)
#define PTMOD_IOC_OPEN_RING _IOW(PTMOD_IOC_MAGIC, 15, __u32)

/*
 * Notices
 *
 * PTMOD_IOC_OPEN_NOTICES returns a close-on-exec descriptor, once (then EALREADY). While it is
 * open, a followed task waits whenever it gets code from a file that is new to the reader, and
 * whenever code that can change comes or goes. poll() gives POLLIN when the reader should ask.
 */
enum ptmod_notice_kind {
	PTMOD_NOTICE_NONE,
	PTMOD_NOTICE_EXEC, /* the new image is mapped, and none of it has run */
	PTMOD_NOTICE_MAPPED, /* after mmap, shmat or mprotect */
	PTMOD_NOTICE_MOVED, /* after mremap */
	PTMOD_NOTICE_PROTECTED, /* after an mprotect that may have taken PROT_EXEC away */
	PTMOD_NOTICE_UNMAPPING, /* before munmap, shmdt, mremap, MAP_FIXED, or madvise drops pages */
	PTMOD_NOTICE_FORKING, /* in the parent, after the fork */
	PTMOD_NOTICE_FORKED, /* in the child, before it has run */
	/* After an exec or exit. The old memory is still there for files in /proc that are open. */
	PTMOD_NOTICE_LEAVING,
};

#define PTMOD_VMA_EXEC (1U << 0)
#define PTMOD_VMA_WRITE (1U << 1)
#define PTMOD_VMA_SHARED (1U << 2)
#define PTMOD_VMA_FILE (1U << 3)
#define PTMOD_VMA_PRIVATE_PAGES (1U << 4) /* it may have pages of its own: it has been written */
#define PTMOD_VMA_FILE_WRITABLE (1U << 5) /* as PTMOD_FILE_WRITABLE */

/* The part of a mapping that a notice concerns. */
struct ptmod_vma {
	__u64 start;
	__u64 end; /* exclusive */
	__u64 offset; /* of start, in the file */
	__u64 inode;
	__u32 flags; /* PTMOD_VMA_* */
	__u32 reserved;
};

/* PTMOD_IOC_GET_NOTICE gives the oldest, again and again until it is answered; or EAGAIN. */
struct ptmod_notice {
	__u32 size;
	__u32 nr_vmas; /* in: room in the array; out: how many there are, perhaps more */
	__u64 vmas; /* in: pointer to an array of struct ptmod_vma; all that follows is out */
	__u64 tsc; /* when the task began to wait */
	__u32 kind; /* enum ptmod_notice_kind */
	__u32 pid;
	__u32 tid;
	__u32 parent_pid;
};

#define PTMOD_IOC_OPEN_NOTICES _IO(PTMOD_IOC_MAGIC, 16)
/* On that descriptor. ANSWER lets the task of the notice in hand run on; ENOENT without one. */
#define PTMOD_IOC_GET_NOTICE _IOWR(PTMOD_IOC_MAGIC, 17, __u32)
#define PTMOD_IOC_ANSWER_NOTICE _IO(PTMOD_IOC_MAGIC, 18)

/*
 * File watches
 *
 * PTMOD_IOC_OPEN_WATCHES returns a close-on-exec descriptor, and needs no CONFIGURE. A watch fires
 * once, when its file is opened for writing or truncated. poll() then gives POLLIN.
 */
#define PTMOD_FILE_WRITABLE (1U << 0) /* it is open for writing, or a memfd: it may change unseen */
#define PTMOD_FILE_MAPPED (1U << 1) /* by some process */

/* PTMOD_IOC_WATCH_FILE replaces the watch of that number. EEXIST if the file has another. */
struct ptmod_file_watch {
	__u32 size;
	__s32 fd; /* of a regular file; it may be closed after the call */
	__u32 number; /* below PTMOD_MAX_FILE_WATCHES (ENOSPC) */
	__u32 flags; /* out: PTMOD_FILE_*, as of just after the watch was set */
};

/* PTMOD_IOC_GET_FILE_CHANGE takes one watch that has fired; or EAGAIN. All out. */
struct ptmod_file_change {
	__u32 size;
	__u32 number;
	__u64 tsc; /* before the first new byte */
};

#define PTMOD_IOC_OPEN_WATCHES _IO(PTMOD_IOC_MAGIC, 19)
/* On that descriptor. */
#define PTMOD_IOC_WATCH_FILE _IOWR(PTMOD_IOC_MAGIC, 20, __u32)
#define PTMOD_IOC_GET_FILE_CHANGE _IOWR(PTMOD_IOC_MAGIC, 21, __u32)

/*
 * Text: user code that changes in memory
 *
 * PTMOD_IOC_OPEN_TEXT returns a close-on-exec descriptor. From then on, read() on it gives whole
 * struct ptmod_text_event in order of time, or EAGAIN; poll() gives POLLIN. Nobody waits for it.
 */
enum ptmod_text_type {
	PTMOD_TEXT_BEGIN = 1, /* a call may change the range, until its caller's next event */
	PTMOD_TEXT_MAPPED, /* mmap, mremap or mprotect made it executable, or madvise dropped it */
	PTMOD_TEXT_WRITTEN, /* by ptrace, /proc/PID/mem or process_vm_writev; length may be 0 */
	PTMOD_TEXT_BREAKPOINT, /* INT3 has run at address, in a process that has uprobes */
	PTMOD_TEXT_STEPPED, /* the kernel's code for a uprobe has run; bytes are those at address */
	PTMOD_TEXT_LOST, /* events did not fit, from tsc on */
};

#define PTMOD_TEXT_FILE (1U << 0) /* MAPPED: a new private, read-only mapping of a file */
#define PTMOD_TEXT_BYTES (1U << 1) /* bytes has all of the range */
#define PTMOD_TEXT_ALONE (1U << 2) /* WRITTEN: by the process's only thread */

struct ptmod_text_event {
	__u64 tsc;
	__u64 address;
	__u64 length;
	__u32 pid; /* whose memory it is */
	__u32 caller; /* a number for the thread that acts */
	__u32 type; /* enum ptmod_text_type */
	__u32 flags; /* PTMOD_TEXT_* */
	__u8 bytes[32];
};

/*
 * PTMOD_IOC_OPEN_PAGES, on that descriptor, returns one for the address space that a traced process
 * has now. It does not keep the memory alive.
 */
struct ptmod_open_pages {
	__u32 size;
	__s32 pid;
};

/* An executable mapping. Its pages follow it. */
#define PTMOD_SCAN_MAPPING (1U << 0)
#define PTMOD_SCAN_WRITABLE (1U << 1) /* here, or through another mapping */
#define PTMOD_SCAN_FILE (1U << 2)
#define PTMOD_SCAN_OPAQUE (1U << 3) /* it cannot be read, and no pages are listed */
#define PTMOD_SCAN_UPROBES (1U << 4) /* the process has some */
/* A page that may not be its file's. */
#define PTMOD_SCAN_WRITTEN (1U << 5) /* stored to since the last scan */
#define PTMOD_SCAN_UNTRACKED (1U << 6) /* that cannot be told */

struct ptmod_scan_entry {
	__u64 address;
	__u64 value; /* a mapping's end; for a page, a number that changes if it is replaced */
	__u32 flags; /* PTMOD_SCAN_* */
	__u32 reserved;
};

#define PTMOD_MIN_SCAN_ENTRIES 1024

/* PTMOD_IOC_SCAN, on the latter descriptor. ESRCH once the address space is gone. */
struct ptmod_scan {
	__u32 size;
	__u32 nr_entries; /* in: room, at least PTMOD_MIN_SCAN_ENTRIES; out: those filled */
	__u64 entries; /* pointer to an array of struct ptmod_scan_entry */
	__u64 address; /* in: where to begin; out: where to go on, or 0 at the end */
};

#define PTMOD_IOC_OPEN_TEXT _IO(PTMOD_IOC_MAGIC, 22)
#define PTMOD_IOC_OPEN_PAGES _IOW(PTMOD_IOC_MAGIC, 23, __u32)
#define PTMOD_IOC_SCAN _IOWR(PTMOD_IOC_MAGIC, 24, __u32)

/*
 * The kernel's code
 *
 * PTMOD_IOC_OPEN_KCODE returns a close-on-exec descriptor, and needs no CONFIGURE. While it is open,
 * each new module and BPF program is copied before it can run. read() gives a struct ptmod_kcode and
 * then its bytes, never parts of two records at once, and EAGAIN when there is none.
 */
enum ptmod_kcode_type {
	PTMOD_KCODE_NONE,
	/* A module comes: these four, each as often as needed, and SYMBOLS once and last. */
	PTMOD_KCODE_THUNKS, /* a page of its ITS thunks */
	PTMOD_KCODE_TEXT,
	PTMOD_KCODE_CONSTANTS,
	PTMOD_KCODE_SYMBOLS, /* the bytes are lines as in /proc/kallsyms */
	PTMOD_KCODE_BPF, /* called bpf_filter (classic), bpf_prog or bpf_trampoline */
	PTMOD_KCODE_GONE, /* a module's code that will not run again */
	PTMOD_KCODE_EXECUTABLE, /* an answer to LIST_EXECUTABLE */
	PTMOD_KCODE_LOST, /* records are missing from tsc on */
};

struct ptmod_kcode {
	__u32 type; /* enum ptmod_kcode_type */
	__u32 entry; /* of BPF: the offset of its first instruction */
	__u64 tsc;
	__u64 address;
	__u64 length;
	__u64 nr_bytes;
	char name[56]; /* of the module, or the kind of BPF */
};

#define PTMOD_IOC_OPEN_KCODE _IO(PTMOD_IOC_MAGIC, 25)
/*
 * On that descriptor. Adds a record for each executable, read-only range of the modules' area, in
 * order. Returns 1, or 0 if this kernel lacks the kretprobes with which BPF is reported.
 */
#define PTMOD_IOC_LIST_EXECUTABLE _IO(PTMOD_IOC_MAGIC, 26)

/*
 * PTMOD_IOC_PAUSE_BLACKBOX returns a close-on-exec descriptor, and needs no CONFIGURE. While it is
 * open, the black box of <blackbox.h> stands still, to be read from /proc/kcore.
 */
#define PTMOD_IOC_PAUSE_BLACKBOX _IO(PTMOD_IOC_MAGIC, 40)

/*
 * Rings
 *
 * After CONFIGURE, get a ring with PTMOD_IOC_OPEN_RING, or open /dev/ptraceN while you hold the
 * control file. A ring has one open file at a time (EBUSY). Map with MAP_SHARED at these offsets.
 * Records and data are read-only, and either may be mapped at twice its size to see it twice in a
 * row, so that nothing wraps.
 *
 * poll() gives POLLIN when the reader should drain the ring, and POLLHUP when no more can come.
 * It is also what tells the driver that the tails have moved: call it after draining.
 *
 * read() gives the bytes alone, and moves data_tail. If the caller has no trace on the CPU, it
 * starts a user-mode trace of that CPU, which lasts until the file is closed.
 */
#define PTMOD_MMAP_CONTROL 0x00000000ULL /* one page */
#define PTMOD_MMAP_RECORDS 0x10000000ULL /* nr_records * sizeof(struct ptmod_record) */
#define PTMOD_MMAP_DATA 0x40000000ULL /* data_size */

/*
 * Heads and tails only grow. Byte n is data[n % data_size]; record n is records[n % nr_records].
 *
 *	d = load_acquire(&data_head);		first, so that every byte has its records
 *	r = load_acquire(&record_head);
 *	use records [record_tail, r) and bytes [data_tail, d);
 *	store_release(&record_tail, r);
 *	store_release(&data_tail, d);
 *
 * A record's offset may lie beyond d; those bytes come in the next round. In flight mode the
 * tails are ignored: the last data_size bytes and nr_records records below the heads are valid.
 */
struct ptmod_ring_control {
	__u32 abi_version;
	__u32 cpu;
	__u64 data_size;
	__u32 nr_records;
	__u32 record_size;
	__u64 reserved0[5];

	/* Written by the driver. */
	__u64 data_head;
	__u64 record_head;
	__u64 gaps; /* stretches of trace lost, whether or not their record fitted */
	__u64 lost_records;
	__u64 holds; /* times that a task was made to wait */
	__u64 lost_cause; /* enum ptmod_cause, of the latest GAP record that did not fit */
	__u64 reserved1[2];

	/* Written by the reader. A tail that moves back or passes its head is ignored. */
	__u64 data_tail;
	__u64 record_tail;
	__u64 reserved2[6];
};

/*
 * A span is the bytes from a BEGIN record to the next END or GAP. It belongs to one thread and
 * one program image, and starts with a PSB. Bytes outside spans are padding. Skip records of
 * unknown type; they never begin or end a span.
 */
enum ptmod_record_type {
	PTMOD_RECORD_BEGIN = 1,
	PTMOD_RECORD_END, /* the span is whole, and nothing that was asked for is missing */
	/*
	 * The thread's trace is missing from here to its next BEGIN. If a span is open, this ends
	 * it, perhaps in the middle of a packet.
	 */
	PTMOD_RECORD_GAP,
	PTMOD_RECORD_LOST, /* GAP records did not fit: any thread may have run here untraced */
	PTMOD_RECORD_RANGE, /* follows each BEGIN, once for each range in force in that span */
	PTMOD_RECORD_VM, /* follows a BEGIN: every VM entry in that span is into this vCPU */
	PTMOD_RECORD_TRIGGER, /* follows the END of the span in which a trigger fired */
	PTMOD_RECORD_BREAKPOINT, /* in a span: a task hit one; offset may lag behind the hit */
	PTMOD_RECORD_GUEST_TASK, /* follows a VM: the guest's task at the span's first entry */
	/*
	 * The span is this thread's from tsc on, or nobody's if the ids are 0. The thread runs no
	 * user code before the next MTC is due. With PTMOD_F_KERNEL, it is the thread's from the
	 * TIP to begin.mark on instead. offset is no more than a lower bound.
	 */
	PTMOD_RECORD_SWITCH,
	/* In a span: the task takes one; offset may lag. A fault's handler runs in a new span. */
	PTMOD_RECORD_SIGNAL,
	/*
	 * Those from here to MISSED may lie outside spans. Their tsc is that of the event, which may
	 * be earlier than that of the record before, and offset is no more than a lower bound.
	 */
	PTMOD_RECORD_OFF_CPU, /* the thread leaves its CPU, and no END says why */
	PTMOD_RECORD_WAKEUP, /* it is woken; with no cause, it is only back on a CPU */
	PTMOD_RECORD_ARGUMENTS, /* the last three of this ring's SYSCALL records from here on */
	PTMOD_RECORD_SYSCALL,
	PTMOD_RECORD_COMPAT_SYSCALL, /* the same by the numbers of i386 */
	PTMOD_RECORD_RESULT, /* the call returns. With PTMOD_CAUSE_HOLD, the driver has put it off */
	PTMOD_RECORD_MISSED, /* the thread lacks some of these from missed.since_tsc to tsc */
};

enum ptmod_cause {
	PTMOD_CAUSE_NONE,
	/* Of BEGIN and END */
	PTMOD_CAUSE_SWITCH, /* context switch */
	PTMOD_CAUSE_REQUEST, /* START, STOP, ADD_TASK, close */
	PTMOD_CAUSE_THREAD, /* THREAD_ON, THREAD_OFF */
	PTMOD_CAUSE_EXEC, /* the new image is mapped, and none of it has run; tid may change */
	PTMOD_CAUSE_EXIT,
	PTMOD_CAUSE_RANGES, /* the ranges changed */
	PTMOD_CAUSE_VM, /* the vCPU, its clock, paging mode or memory map differs at this entry */
	PTMOD_CAUSE_FREEZE, /* a trigger; RESUME */
	PTMOD_CAUSE_HOLD, /* the task waits for the reader; it goes on */
	PTMOD_CAUSE_RECOVERED, /* BEGIN after a GAP */
	PTMOD_CAUSE_HOTPLUG,
	/* Of GAP too */
	PTMOD_CAUSE_SUSPEND, /* the TSC may have been reset */
	PTMOD_CAUSE_SHUTDOWN, /* reboot or kexec */
	/* Of GAP only */
	PTMOD_CAUSE_RING_FULL,
	PTMOD_CAUSE_LATE_PMI, /* there was room, but the interrupt came late or never */
	PTMOD_CAUSE_HW_ERROR, /* the CPU reported an operational error */
	PTMOD_CAUSE_VMX, /* VMX is on and this CPU cannot trace then, or KVM has taken PT */
	PTMOD_CAUSE_UNAVAILABLE, /* the CPU came online busy, or without an option in use */
	PTMOD_CAUSE_NO_MEMORY, /* PTMOD_F_ON_DEMAND: the ring could not be allocated */
	PTMOD_CAUSE_OTHER_CPU, /* since its last span, the task has run on a CPU outside the trace */
	PTMOD_CAUSE_LENT, /* in the black box: another trace has taken the CPU */
	/* For off.reason */
	PTMOD_CAUSE_PREEMPTED = 64,
	PTMOD_CAUSE_YIELD,
	PTMOD_CAUSE_SLEEP, /* for none of the next three reasons */
	PTMOD_CAUSE_IO,
	PTMOD_CAUSE_PAGE_FAULT, /* of user code */
	PTMOD_CAUSE_STOPPED, /* by a signal, a debugger or a freezer */
	/* Of WAKEUP */
	PTMOD_CAUSE_BY_TASK = 72, /* wakeup.waker */
	PTMOD_CAUSE_BY_TIMER,
	PTMOD_CAUSE_BY_INTERRUPT,
	PTMOD_CAUSE_BY_SOFTIRQ, /* while wakeup.waker had the CPU */
};

/* The pid and tid of a task outside the trace's pid namespace. The idle task has 0. */
#define PTMOD_PID_UNKNOWN 0xffffffffU

#define PTMOD_VM_NESTED (1U << 0) /* the vCPU runs a guest of its own, whose clock this is */
/* The vCPU's paging mode. */
#define PTMOD_VM_PAGING (1U << 1) /* CR0.PG */
#define PTMOD_VM_PSE (1U << 2) /* CR4.PSE */
#define PTMOD_VM_PAE (1U << 3) /* CR4.PAE */
#define PTMOD_VM_LA57 (1U << 4) /* CR4.LA57 */
#define PTMOD_VM_LONG (1U << 5) /* EFER.LMA */

/* All zero for none. A task outside the trace's pid namespace has no name. */
struct ptmod_other_task {
	__u32 pid;
	__u32 tid;
	__u8 name[16];
};

#define PTMOD_MISSED_WAITS (1U << 0)
#define PTMOD_MISSED_SYSCALLS (1U << 1)

struct ptmod_guest_task_record {
	__u32 pid;
	__u32 tid;
	__u32 switches; /* of tasks on this vCPU so far */
	__u32 space; /* the low half of the id of its address space; 0 in a kernel thread */
	__u8 name[16];
};

#define PTMOD_SIG_FAULT (1U << 0) /* the instruction at ip raised it */
#define PTMOD_SIG_CAUGHT (1U << 1) /* a handler runs next */
#define PTMOD_SIG_OWN (1U << 2) /* the process sent it to itself */
/* Each thread but the one that ends a process takes this. The number is what killed it, or 0. */
#define PTMOD_SIG_GROUP_EXIT (1U << 3)
/* In a page fault, one of these says what was done at address. */
#define PTMOD_SIG_READ (1U << 4)
#define PTMOD_SIG_WRITE (1U << 5)
#define PTMOD_SIG_FETCH (1U << 6)

struct ptmod_signal_record {
	__u64 ip; /* where the thread stands in user mode */
	__u64 address; /* of a page fault, or 0 */
	__u32 number;
	__s32 code; /* si_code */
	__u32 flags; /* PTMOD_SIG_* */
	__u32 reserved;
};

struct ptmod_breakpoint_record {
	__u64 ip;
	__u64 value; /* R14 for PTMOD_TRIGGER_GOROUTINE, else the stack pointer */
	__u32 index; /* of the trigger */
	__u32 reserved;
};

struct ptmod_record {
	__u16 type; /* enum ptmod_record_type */
	__u16 cause; /* enum ptmod_cause */
	__u32 reserved;
	__u64 offset; /* exact place in this CPU's byte stream */
	__u64 tsc; /* before the span's first packet (BEGIN), or after its last */
	__u32 pid;
	__u32 tid;
	union {
		struct {
			union {
				/* Since when the task has waited for the reader, or 0. */
				__u64 wait_tsc;
				__u64 mark; /* of a SWITCH; any four in a row differ */
			};
			/* In CPU scope, and of a SWITCH too: how often it has been given a CPU. */
			__u64 turn;
			__u8 name[16]; /* in the black box: the task's */
		} begin;
		struct {
			__u64 count;
			__u64 since_tsc;
		} lost;
		struct {
			__u64 first; /* both 0 while the file is not mapped */
			__u64 last; /* inclusive */
			__u32 index;
			__u32 kind; /* enum ptmod_range_kind */
		} range;
		struct {
			/* guest TSC = (host TSC * tsc_ratio >> tsc_shift) + tsc_offset */
			__u64 tsc_offset;
			__u64 tsc_ratio;
			__u32 vm; /* from 1, never reused in a trace; 0 past PTMOD_MAX_VMS */
			__u32 vcpu;
			__u32 generation; /* low half of ptmod_vm.generation */
			__u16 flags; /* PTMOD_VM_* */
			__u16 tsc_shift;
		} vm;
		struct {
			__u64 value; /* as in struct ptmod_status */
			__u32 kind;
			__u32 index;
		} trigger;
		struct ptmod_breakpoint_record breakpoint;
		struct ptmod_signal_record signal;
		struct ptmod_guest_task_record guest_task;
		/* Of OFF_CPU, and with PTMOD_F_WAITS of a followed task's END at a switch. */
		struct {
			struct ptmod_other_task next; /* if the thread could have run on */
			__u32 reason; /* enum ptmod_cause */
			__u32 reserved;
		} off;
		struct {
			struct ptmod_other_task waker;
			__u64 on_cpu_tsc; /* when it got a CPU; 0 if a BEGIN or SWITCH tells */
		} wakeup;
		struct {
			__u64 args[3];
		} arguments;
		struct {
			__u64 args[3];
			__u32 number;
			__u32 ip; /* the low half of the address to which it returns */
		} syscall;
		struct {
			__u64 value; /* a negative errno may be one of those that restart the call */
			__u64 syscall_tsc; /* of its SYSCALL record */
		} result;
		struct {
			__u64 since_tsc;
			__u32 what; /* PTMOD_MISSED_* */
			__u32 reserved;
		} missed;
		__u64 payload[4];
	};
};

#endif /* _UAPI_PTMOD_H */
