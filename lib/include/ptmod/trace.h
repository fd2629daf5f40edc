/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Opening a trace: a ptmod recording, a perf.data file, raw PT bytes or a kernel's black box. */
#ifndef PTMOD_TRACE_H
#define PTMOD_TRACE_H

#include <ptmod/base.h>

/* An open trace. Any number of threads may decode it at once. */
struct ptmod_trace;

/* An address range, both ends inside it. */
struct ptmod_range {
	uint64_t first, last;
};

#define PTMOD_MAX_FILTERS 4

/* Selects process and thread 0 in a filter, where 0 itself means all. */
#define PTMOD_IDLE_TASK 0x7fffffff

/* What a decoder must know of the CPU and its set-up. Zero means unknown. */
struct ptmod_cpu {
	uint16_t family;
	uint8_t model, stepping;
	uint8_t mtc_freq; /* RTIT_CTL.MTCFreq */
	uint8_t nom_freq; /* the maximum non-turbo ratio */
	uint8_t nr_filters;
	uint8_t reserved;
	uint32_t cpuid_15_eax, cpuid_15_ebx;
	struct ptmod_range filters[PTMOD_MAX_FILTERS]; /* the address filters in force */
};

struct ptmod_trace_opts {
	size_t size;
	const char *sysroot; /* where to look for code that the file does not hold */
	struct ptmod_cpu cpu; /* for raw traces */
	uint64_t from, to; /* raw traces: use these bytes only; to == 0 is the end */
	bool without_psb; /* take a file as a raw trace even if it has no PSB */
	bool without_pt; /* take a file even if it holds no Intel PT, as one of KVM's exits */
};

/* The ELF file only gives names and lines to code that the trace has; if to none, it is refused. */
#define PTMOD_CODE_SAME_BUILD 1

/* Code for a raw trace. */
struct ptmod_code_opts {
	size_t size;
	const char *path; /* a file, or NULL with @bytes */
	const void *bytes; /* must outlive the trace */
	size_t nr_bytes;
	uint64_t address; /* where flat code lies, or the base of an ELF file */
	uint64_t vmcs, cr3; /* bind the code to these; 0 matches any */
	bool elf;
	uint64_t flags; /* PTMOD_CODE_* */
};

/* Opens @path, "-" being standard input. The kind of file is told from its content. */
PTMOD_API int ptmod_trace_open(struct ptmod_trace **trace, const char *path,
			       const struct ptmod_trace_opts *opts, struct ptmod_error *err);

/* Opens raw PT bytes, which must outlive the trace. With none, it serves to hold code. */
PTMOD_API int ptmod_trace_open_raw(struct ptmod_trace **trace, const void *bytes, size_t size,
				   const struct ptmod_trace_opts *opts, struct ptmod_error *err);

/*
 * Adds code, before decoding starts. Where two overlap, the more tightly bound wins, or the later.
 * In a trace with mappings it fills only what those leave empty; there, an ELF file with no address
 * gives its names to the objects of the same build, and -ENOENT means that there are none.
 */
PTMOD_API int ptmod_trace_add_code(struct ptmod_trace *trace, const struct ptmod_code_opts *opts,
				   struct ptmod_error *err);

PTMOD_API void ptmod_trace_close(struct ptmod_trace *trace);

/*
 * What a trace holds. All that these calls return lasts until the trace is closed, and those with
 * an index return NULL past the last. Strings come from the file: escape them when printing.
 */

enum ptmod_trace_kind {
	PTMOD_TRACE_RAW,
	PTMOD_TRACE_RECORDING,
	PTMOD_TRACE_PERF,
	PTMOD_TRACE_VMCORE, /* or /proc/kcore. Once open, its black box is a recording */
};

/* The kind of the file that starts with @bytes. Eight of them are enough, or 18 for a vmcore. */
PTMOD_API enum ptmod_trace_kind ptmod_trace_kind_of(const void *bytes, size_t size);

struct ptmod_trace_info {
	const char *name; /* the path, or "standard input" */
	uint32_t kind; /* enum ptmod_trace_kind */
	uint32_t version; /* of a recording's format */
	uint64_t file_bytes, trace_bytes;
	uint64_t lost_bytes, losses; /* known without decoding */
	uint64_t first_tsc, last_tsc; /* of the streams; 0 if only decoding can tell */
	uint64_t tsc_hz; /* 0 if unknown: times are then in ticks */
	uint32_t nr_streams, nr_threads, nr_objects, nr_snapshots;
	/* How the recorded command ended. */
	bool ended;
	int32_t exit_code; /* if @signal is 0 */
	int32_t signal; /* that killed it */
	int32_t end_pid, end_tid; /* @end_tid took the signal; -1 if unknown */
	uint64_t end_tsc;
	bool cut_off; /* a recording lacks its end */
	uint64_t waits, wait_ticks; /* of all threads, for the recorder */
	/* What a slice was made of, or 0. Its @first_tsc is the original's, so that times stay. */
	bool is_slice;
	uint32_t slice_snapshot;
	int32_t slice_pid, slice_tid;
	uint64_t slice_from_tsc, slice_to_tsc;
};

/* The output of one CPU, or of one thread. */
struct ptmod_stream {
	int32_t cpu; /* or -1 */
	uint64_t offset, size; /* its bytes are [offset, offset + size) */
	uint64_t nr_spans; /* unbroken stretches */
	uint64_t lost_bytes, losses;
	const struct ptmod_cpu *setup; /* at its start */
};

struct ptmod_thread {
	int32_t pid, tid;
	const char *name; /* its last; "" if unknown */
	uint64_t trace_bytes; /* where that is known without decoding */
	int32_t vcpu; /* that it runs for the VMM @pid, or -1 */
};

/* A task of a Linux guest, under one of its names. The names come from the guest: escape them. */
struct ptmod_guest_task {
	int32_t vm; /* the VMM's pid */
	int32_t pid, tid; /* in the guest's first pid namespace; 0 for the idle tasks */
	const char *name;
	const char *process_name; /* of its first thread, or else its own */
	uint64_t first_tsc;
	const struct ptmod_guest_task *last; /* the same thread under its last name */
};

/* This struct never grows. */
struct ptmod_argument {
	const char *name; /* of its register */
	uint64_t value;
};

struct ptmod_snapshot {
	uint64_t from_tsc, to_tsc; /* from the end of the one before, up to its trigger */
	const char *trigger;
	int32_t pid, tid; /* that set it off, or -1 */
	/* If a call did: the registers for integer arguments as it began, in the order of its ABI. */
	const struct ptmod_argument *arguments;
	size_t nr_arguments;
};

#define PTMOD_SIGNAL_FAULT 0x01 /* the instruction at @ip raised it */
#define PTMOD_SIGNAL_CAUGHT 0x02 /* a handler ran next */
#define PTMOD_SIGNAL_OWN 0x04 /* the process sent it to itself */
/* The thread only ends with its process. @number killed that, or is 0 if another thread ended it. */
#define PTMOD_SIGNAL_GROUP_EXIT 0x08
/* In a page fault, one of these says what was done at @address. Without, that is unknown. */
#define PTMOD_SIGNAL_READ 0x10
#define PTMOD_SIGNAL_WRITE 0x20
#define PTMOD_SIGNAL_FETCH 0x40

/* A signal that a thread took. */
struct ptmod_signal {
	uint64_t tsc;
	uint64_t ip; /* where the thread stood in user mode */
	uint64_t address;
	int32_t pid, tid;
	int32_t number, code; /* as si_signo and si_code */
	uint32_t flags; /* PTMOD_SIGNAL_* */
};

enum ptmod_stop_kind {
	PTMOD_STOP_BYSTANDER, /* another CPU crashed, and this one was interrupted at @ip */
	PTMOD_STOP_OOPS, /* the instruction at @ip faulted */
	PTMOD_STOP_PANIC, /* @ip begins panic() */
};

/* What a CPU was doing as the kernel crashed. */
struct ptmod_kernel_stop {
	uint64_t tsc; /* at or after that */
	uint64_t ip;
	int32_t cpu, pid, tid;
	uint32_t kind; /* enum ptmod_stop_kind */
	bool has_ip;
};

/* Such as "command", "host" and "kernel". */
struct ptmod_fact {
	const char *key, *value;
};

PTMOD_API const struct ptmod_trace_info *ptmod_trace_info(const struct ptmod_trace *trace);
PTMOD_API const struct ptmod_stream *ptmod_trace_stream(const struct ptmod_trace *trace,
							size_t index);
PTMOD_API const struct ptmod_thread *ptmod_trace_thread(const struct ptmod_trace *trace,
							size_t index);
PTMOD_API const struct ptmod_snapshot *ptmod_trace_snapshot(const struct ptmod_trace *trace,
							    size_t index);
/* In order of time. Only recordings of format 2 and later have them. */
PTMOD_API const struct ptmod_signal *ptmod_trace_signal(const struct ptmod_trace *trace,
							size_t index);
/* A black box has one for each CPU, and a recording one for each oops. */
PTMOD_API const struct ptmod_kernel_stop *ptmod_trace_kernel_stop(const struct ptmod_trace *trace,
								  size_t index);
/* These count from 1, as in struct ptmod_context. */
PTMOD_API const struct ptmod_guest_task *ptmod_trace_guest_task(const struct ptmod_trace *trace,
								uint32_t number);
PTMOD_API const struct ptmod_fact *ptmod_trace_fact(const struct ptmod_trace *trace, size_t index);

/* Sentences for the user, such as that the file is cut off. Decoding may add more. */
PTMOD_API const char *ptmod_trace_warning(const struct ptmod_trace *trace, size_t index);

/* Checks all of a recording's checksums. Returns how many chunks are damaged, and warns of each. */
PTMOD_API int ptmod_trace_verify(const struct ptmod_trace *trace, struct ptmod_error *err);

/* What thread @tid was called at @tsc, UINT64_MAX being the end; NULL if unknown. */
PTMOD_API const char *ptmod_trace_thread_name(const struct ptmod_trace *trace, int32_t tid,
					      uint64_t tsc);

/*
 * Copies up to @size bytes of a stream, and returns how many: 0 at its end. -EBADMSG means that
 * the file is damaged at @offset; ptmod_trace_skip() gives the offset at which to go on.
 */
PTMOD_API int64_t ptmod_trace_read(const struct ptmod_trace *trace, uint32_t stream,
				   uint64_t offset, void *to, size_t size, struct ptmod_error *err);
PTMOD_API uint64_t ptmod_trace_skip(const struct ptmod_trace *trace, uint32_t stream,
				    uint64_t offset);

/* To and from nanoseconds on perf's clock. Where tsc_hz is 0, both return what they are given. */
PTMOD_API uint64_t ptmod_trace_tsc_to_ns(const struct ptmod_trace *trace, uint64_t tsc);
PTMOD_API uint64_t ptmod_trace_ns_to_tsc(const struct ptmod_trace *trace, uint64_t ns);

#endif
