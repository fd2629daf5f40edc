/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Recording through ptmod.ko:
 *
 *	open, start, [wait, snapshot, stop, start ...], finish, close
 *
 * Threads of the library's own, with all signals blocked, empty the rings and write the file.
 */
#ifndef PTMOD_CAPTURE_H
#define PTMOD_CAPTURE_H

#include <ptmod/base.h>

/* What the CPU reports. A CPU that lacks an option that was asked for is refused. */
#define PTMOD_FEATURE_MTC (1U << 0) /* fine time stamps; on by default */
#define PTMOD_FEATURE_CYC (1U << 1) /* cycle counts */
#define PTMOD_FEATURE_NO_TSC (1U << 2) /* no time at all */
#define PTMOD_FEATURE_NO_RETCOMP (1U << 3) /* the target of every return */
#define PTMOD_FEATURE_NO_BRANCH (1U << 4) /* no control flow */
#define PTMOD_FEATURE_PTWRITE (1U << 5) /* on by default */
#define PTMOD_FEATURE_PTWRITE_IP (1U << 6) /* the address of each PTWRITE */
#define PTMOD_FEATURE_POWER (1U << 7)
#define PTMOD_FEATURE_EVENTS (1U << 8) /* Event Trace */
#define PTMOD_FEATURE_NO_TNT (1U << 9) /* no conditional branches */
#define PTMOD_FEATURE_CR3 (1U << 10) /* only while CR3 is ptmod_capture_opts.cr3 */

#define PTMOD_CAPTURE_SYSTEM (1U << 0) /* whatever runs, on every CPU */
#define PTMOD_CAPTURE_KERNEL (1U << 1) /* kernel mode and KVM guests too */
#define PTMOD_CAPTURE_NO_USER (1U << 2) /* kernel mode alone */
#define PTMOD_CAPTURE_NO_CHILDREN (1U << 3) /* do not follow new processes */
#define PTMOD_CAPTURE_LOSSLESS (1U << 4) /* traced tasks wait when the reader falls behind */
#define PTMOD_CAPTURE_FLIGHT (1U << 5) /* the rings overwrite; only snapshots are kept */
#define PTMOD_CAPTURE_NO_HOLD (1U << 6) /* tasks run on, untraced, while a snapshot is saved */
#define PTMOD_CAPTURE_START_OFF (1U << 7) /* the command uses ptmod_switch_on() */
#define PTMOD_CAPTURE_LOG_ONLY (1U << 8) /* no control flow, if the CPU has PTWRITE */
#define PTMOD_CAPTURE_NO_OUTPUT (1U << 9) /* write no file */
#define PTMOD_CAPTURE_NO_COMPRESSION (1U << 10) /* a larger file for less CPU time */
#define PTMOD_CAPTURE_WAIT_ALL (1U << 11) /* go on until the command's descendants have ended */
/*
 * Tasks never wait. Without it, a command is traced as with PTMOD_CAPTURE_LOSSLESS, and its tasks
 * and those given by id wait while code that is new to the recording is copied.
 */
#define PTMOD_CAPTURE_LOSSY (1U << 12)
/*
 * The command runs copies of its code that give <ptmod/mem.h> every address, and is ptraced for
 * that. It needs PTWRITE. Should the caller die before it has finished, the command is killed.
 */
#define PTMOD_CAPTURE_MEM (1U << 20)
/* Without it, tasks' system calls are recorded where all their user code is traced. */
#define PTMOD_CAPTURE_NO_SYSCALLS (1U << 16)

enum ptmod_capture_trigger_kind {
	PTMOD_ON_REQUEST, /* ptmod_capture_snapshot(), which works with any triggers */
	PTMOD_ON_EXIT, /* the process ends, or the recording does */
	PTMOD_ON_CRASH, /* a traced task dies of a signal that dumps core */
	PTMOD_ON_ENTER, /* @function is about to run */
	PTMOD_ON_SLOW_CALL, /* @function returned after more than @min_ns */
	PTMOD_ON_SIGNAL, /* a traced task takes one that @function lists, as in "SEGV,SIGBUS,6" */
};

/* This struct never grows. */
struct ptmod_capture_trigger {
	uint32_t kind; /* enum ptmod_capture_trigger_kind */
	const char *function; /* written as a filter is */
	uint64_t min_ns;
};

/* All that this points to must last until the capture is closed. */
struct ptmod_capture_opts {
	size_t size;
	uint32_t flags; /* PTMOD_CAPTURE_* */
	/* "trace.ptm" by default; "-" is standard output. An existing file is kept as FILE.old. */
	const char *output;
	uint32_t owner_uid,
		owner_gid; /* of a new file, if the uid is not 0; only its owner reads it */

	/*
	 * What is traced: the tasks named here; else @cpus or the system; else @command; else the
	 * caller. A command that is not itself the subject still ends the recording when it ends.
	 */
	char *const *command; /* ends with NULL; looked up in PATH */
	const int32_t *pids, *tids, *vms; /* processes, single threads, and VMMs' processes */
	size_t nr_pids, nr_tids, nr_vms;
	const char *cpus; /* such as "0,2-3" */

	uint32_t features; /* PTMOD_FEATURE_* to insist on */
	uint32_t without; /* PTMOD_FEATURE_* that are on by default, to leave off */
	uint32_t mtc_period_plus_one; /* an MTC every 2^n crystal ticks */
	uint32_t cyc_threshold; /* at least 2^(n-1) cycles between two CYCs */
	uint32_t psb_period_plus_one; /* a PSB about every 2^(n+11) bytes */
	uint64_t cr3;
	uint64_t ring_size; /* of each CPU; rounded up to a power of two */
	uint64_t skid; /* bytes that may follow the ring's interrupt without loss */

	/*
	 * Trace only inside @filters, and end the recording on entering one of @stops. Each is
	 * FUNCTION, OBJECT, FUNCTION@OBJECT or 0xFIRST-0xLAST. An object is a path, the name of a
	 * library, or a kernel module as "[name]".
	 */
	const char *const *filters, *const *stops;
	size_t nr_filters, nr_stops;

	/* Any trigger implies PTMOD_CAPTURE_FLIGHT. With none, that has PTMOD_ON_EXIT. */
	const struct ptmod_capture_trigger *triggers;
	size_t nr_triggers;
	uint32_t max_snapshots; /* the recording ends after this many; 100 by default */

	/* Gets sentences for the user, such as that a snapshot was saved. Any thread may call it. */
	void (*notify)(void *arg, const char *message);
	void *notify_arg;

	/*
	 * The function that switches between the program's stacks, written as a filter is; breakpoints
	 * on it tell equal coroutines apart. NULL is Go's in a Go program, and "none" is none.
	 */
	const char *stack_switch;
};

struct ptmod_capture_status {
	size_t size;
	uint64_t trace_bytes; /* taken from the rings */
	uint64_t file_bytes; /* once finished */
	uint64_t ring_size;
	uint64_t gaps; /* stretches of trace that were lost */
	uint64_t full_gaps; /* those of them that a larger ring would have saved */
	uint64_t holds; /* times that a task waited for the reader */
	uint64_t snapshots;
	uint32_t features; /* PTMOD_FEATURE_* in force */
	uint32_t nr_cpus;
	int32_t command_pid; /* or 0 */
	int32_t command_status; /* as from wait(), if @command_ended */
	/* The latest traced process to die of a signal that dumps core; both 0 if none has. */
	int32_t crash_pid, crash_signal;
	bool command_ended;
	bool ended; /* tracing has stopped for good, though the command may run on */
};

struct ptmod_capture;

/* Claims the CPUs. Nothing is traced, and no command runs, until the first start. */
PTMOD_API int ptmod_capture_open(struct ptmod_capture **capture,
				 const struct ptmod_capture_opts *opts, struct ptmod_error *err);

/*
 * On return tracing has begun, and the command is running. After a stop, it goes on.
 *
 * Where the caller is the subject, these two switch the calling thread alone, at the price of one
 * system call. Any of its threads may call them, and a new thread inherits the setting. Its
 * threads do not wait for a snapshot. Under PTMOD_CAPTURE_LOSSLESS they wait wherever they are, so
 * the code that is traced must not use malloc(), whose locks the library's threads need.
 */
PTMOD_API int ptmod_capture_start(struct ptmod_capture *capture, struct ptmod_error *err);
PTMOD_API int ptmod_capture_stop(struct ptmod_capture *capture, struct ptmod_error *err);

/*
 * Returns 1 once there is nothing more to wait for: the recording has ended, and so has any
 * command. Returns 0 after @timeout_ms, -1 being for ever, or after a signal handler ran.
 */
PTMOD_API int ptmod_capture_wait(struct ptmod_capture *capture, int timeout_ms);

/* Keeps what a flight recorder's rings hold now. With a NULL @err, safe in a signal handler. */
PTMOD_API int ptmod_capture_snapshot(struct ptmod_capture *capture, struct ptmod_error *err);

/* Sends @signal to the command: 0, or -ESRCH if it has ended. */
PTMOD_API int ptmod_capture_kill(struct ptmod_capture *capture, int signal);

/*
 * Stops for good, completes the file and frees the CPUs for other traces. Reports any error that
 * the library's threads met. No other thread may be using @capture meanwhile.
 */
PTMOD_API int ptmod_capture_finish(struct ptmod_capture *capture, struct ptmod_error *err);

PTMOD_API void ptmod_capture_get_status(struct ptmod_capture *capture,
					struct ptmod_capture_status *status);

/* Finishes, if the caller has not. A command that is still running is left to run. */
PTMOD_API void ptmod_capture_close(struct ptmod_capture *capture);

/*
 * For a program under PTMOD_CAPTURE_START_OFF ("ptdump record --start-off"); it needs no
 * privilege. ptmod_switch_find() returns a handle, or -ENOENT if the program is not being
 * recorded so. The other two switch the calling thread, and do nothing with a negative handle.
 */
PTMOD_API int ptmod_switch_find(void);
PTMOD_API int ptmod_switch_on(int handle);
PTMOD_API int ptmod_switch_off(int handle);

enum ptmod_lockdown {
	PTMOD_LOCKDOWN_NONE,
	PTMOD_LOCKDOWN_INTEGRITY, /* modules must be signed */
	PTMOD_LOCKDOWN_CONFIDENTIALITY, /* and the kernel cannot be traced */
};

/* The usual obstacles. They can be told without the module, and without privilege. */
struct ptmod_capture_host {
	size_t size;
	uint32_t lockdown; /* enum ptmod_lockdown */
	bool intel, has_pt;
	bool hypervisor;
	bool secure_boot;
	bool module_loaded;
};

PTMOD_API void ptmod_capture_get_host(struct ptmod_capture_host *host);

/* What one CPU offers. CPUs of one machine can differ. */
struct ptmod_capture_cpu {
	size_t size;
	uint32_t features; /* PTMOD_FEATURE_* */
	uint32_t mtc_periods, cyc_thresholds, psb_periods; /* bit n is set if n is allowed */
	uint32_t nr_ranges; /* for filters and stops together */
	uint32_t family, model, stepping;
	uint32_t tsc_khz;
	bool online;
	bool multi_topa; /* if false, a late interrupt loses trace */
	bool traces_in_vmx;
};

/* Returns 1, or 0 if @cpu is past the last. */
PTMOD_API int ptmod_capture_get_cpu(uint32_t cpu, struct ptmod_capture_cpu *info,
				    struct ptmod_error *err);

/*
 * Returns 0 if the caller could record now with these PTMOD_CAPTURE_* flags, and else explains
 * what is in the way. It claims the CPUs for a moment.
 */
PTMOD_API int ptmod_capture_check(uint32_t flags, struct ptmod_error *err);

/* The name by which messages and ptdump's options know one PTMOD_FEATURE_*, or NULL. */
PTMOD_API const char *ptmod_feature_name(uint32_t feature);

#endif
