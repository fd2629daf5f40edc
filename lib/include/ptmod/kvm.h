/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Statistics of KVM's exits, from its tracepoints. They come from a recording, from a file of
 * "perf kvm stat record", or live. None of this needs Intel PT, apart from guests' names.
 */
#ifndef PTMOD_KVM_H
#define PTMOD_KVM_H

#include <ptmod/decode.h>

/* What is counted, and from when to when each lasts. An entry is the same thread's next. */
enum ptmod_kvm_event {
	PTMOD_KVM_VMEXIT, /* from the exit to the entry */
	PTMOD_KVM_MMIO, /* a read from the exit to the access, a write from there to the entry */
	PTMOD_KVM_IOPORT, /* from the access to the entry */
	PTMOD_KVM_MSR, /* the same */
	PTMOD_KVM_TRAP, /* arm64: from kvm_trap_enter to kvm_trap_exit, or else as an exit */
};

enum ptmod_kvm_grouping {
	PTMOD_KVM_BY_REASON, /* or address, port, MSR or exception class */
	PTMOD_KVM_BY_FUNCTION, /* of the guest; the trace must hold its flow */
	PTMOD_KVM_BY_IP, /* of the guest */
	PTMOD_KVM_BY_VCPU,
	PTMOD_KVM_BY_PROCESS, /* of a Linux guest; the trace must hold its tasks */
	PTMOD_KVM_BY_THREAD, /* the same */
};

/* Numbers are sorted from the largest down. */
enum ptmod_kvm_order {
	PTMOD_KVM_SORT_SAMPLES,
	PTMOD_KVM_SORT_TOTAL,
	PTMOD_KVM_SORT_MAX,
	PTMOD_KVM_SORT_MIN,
	PTMOD_KVM_SORT_MEAN,
	PTMOD_KVM_SORT_NAME,
	PTMOD_KVM_SORT_MEDIAN,
	PTMOD_KVM_SORT_P99,
};

/* Further rows are counted together, as "(others)". */
#define PTMOD_KVM_MAX_ROWS 65536
/* Up to this many samples, a row's percentiles are exact. Past it they are within 0.4%. */
#define PTMOD_KVM_EXACT_SAMPLES 8192

/* One event that was counted. Times are nanoseconds on perf's clock. */
struct ptmod_kvm_exit {
	uint64_t number; /* from 1, in the order in which they ended */
	const char *reason; /* from the file: escape it when printing */
	int32_t pid, tid, vcpu;
	uint64_t guest_ip;
	uint64_t entry_ns; /* when the guest had last been entered, or 0 */
	uint64_t exit_ns; /* when it was last left, or 0 */
	uint64_t begin_ns, end_ns;
};

struct ptmod_kvm_opts {
	size_t size;
	uint32_t event; /* enum ptmod_kvm_event */
	uint32_t grouping; /* enum ptmod_kvm_grouping */

	/* Count only what matches all of these. */
	const int32_t *pids; /* any of these VMMs */
	size_t nr_pids;
	int32_t tid;
	/* Where the tracepoints name no vCPU, a VM's threads count from 0 in order of their ids. */
	int32_t vcpu_plus_one;
	const char *reason; /* in any case of letters */

	const struct ptmod_decode_opts *decode; /* for PTMOD_KVM_BY_FUNCTION, and guests' tasks */
	void (*each)(void *arg, const struct ptmod_kvm_exit *exit);
	void *arg;
};

struct ptmod_kvm_row {
	const char *name; /* from the file: escape it when printing */
	uint64_t samples;
	uint64_t total_ns, min_ns, max_ns;
	uint64_t median_ns, p99_ns; /* by nearest rank */
	double mean_ns;
	double mean_error; /* the standard error, as a share of the mean */
};

struct ptmod_kvm_report {
	const struct ptmod_kvm_row *const *rows;
	size_t nr_rows;
	uint64_t samples, total_ns;
	uint64_t unfinished; /* began but did not end, as a vCPU's last exit; not among @samples */
	uint64_t lost; /* tracepoint records that were dropped, are damaged or came too late */
	const char *arch; /* "x86" or "arm64" */
	const struct ptmod_totals *decoded; /* with PTMOD_KVM_BY_FUNCTION, else NULL */
	uint64_t without_task; /* left out by a filter on guests' tasks, as theirs is unknown */
};

struct ptmod_kvm_stat;

/* All that @opts points to must outlive @stat. */
PTMOD_API int ptmod_kvm_stat_open(struct ptmod_kvm_stat **stat, const struct ptmod_kvm_opts *opts,
				  struct ptmod_error *err);

/* Counts the events of one file. Open it with ptmod_trace_opts.without_pt; it must outlive @stat. */
PTMOD_API int ptmod_kvm_stat_read(struct ptmod_kvm_stat *stat, struct ptmod_trace *trace,
				  struct ptmod_error *err);

/* The report lasts until the next call on @stat. */
PTMOD_API int ptmod_kvm_stat_report(struct ptmod_kvm_stat *stat, enum ptmod_kvm_order order,
				    const struct ptmod_kvm_report **report,
				    struct ptmod_error *err);

/* Zeroes the counts. Events that have begun go on. */
PTMOD_API void ptmod_kvm_stat_reset(struct ptmod_kvm_stat *stat);

PTMOD_API void ptmod_kvm_stat_close(struct ptmod_kvm_stat *stat);

struct ptmod_kvm_watch_opts {
	size_t size;
	/* Whom to watch: these VMMs, or else all, or else the command and its children. */
	const int32_t *pids;
	size_t nr_pids;
	bool all;
	char *const *argv; /* a command to run; the watch ends with it */
	uint64_t ring_size; /* for each CPU; the default is 4 MiB */

	/* Where the events go: one of these. An existing recording is kept as PATH.old. */
	const char *path;
	struct ptmod_kvm_stat *stat;
	uint32_t owner_uid, owner_gid; /* of a new recording, unless the uid is 0 */
};

struct ptmod_kvm_watch_status {
	const char *name; /* of the recording */
	uint64_t records, lost; /* of the tracepoints */
	uint64_t file_bytes; /* after ptmod_kvm_watch_finish() */
	int32_t command_pid; /* or 0, once it has ended */
	int32_t command_status; /* as from wait() */
};

/* Collects KVM's tracepoints on this machine. It needs root, but not ptmod.ko. */
struct ptmod_kvm_watch;

PTMOD_API int ptmod_kvm_watch_open(struct ptmod_kvm_watch **watch,
				   const struct ptmod_kvm_watch_opts *opts,
				   struct ptmod_error *err);

/*
 * Waits up to @timeout_ms or for a signal, and passes on what has come. Returns 1 once the command
 * or all the VMMs have ended, and else 0.
 */
PTMOD_API int ptmod_kvm_watch_poll(struct ptmod_kvm_watch *watch, int timeout_ms,
				   struct ptmod_error *err);

/* Passes on the rest, and completes the recording. */
PTMOD_API int ptmod_kvm_watch_finish(struct ptmod_kvm_watch *watch, struct ptmod_error *err);

PTMOD_API const struct ptmod_kvm_watch_status *ptmod_kvm_watch_status(
	struct ptmod_kvm_watch *watch);

/* A command that is still running is left to run. */
PTMOD_API void ptmod_kvm_watch_close(struct ptmod_kvm_watch *watch);

#endif
