/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * All that is known of a trace besides its packets, as records. A recorder hands them to
 * writer_add(), and a reader to trace_add(). Both copy what they keep, and take any order:
 * records are sorted by time, and those of equal time stay in the order given.
 *
 * The numbers and the layout of the union are part of the file format.
 */
#ifndef PTMOD_SIDEBAND_SIDEBAND_H
#define PTMOD_SIDEBAND_SIDEBAND_H

#include <string.h>

#include <ptmod/trace.h>

#define SIDEBAND_KERNEL_PID (-1)
#define TRACE_TID_BY_TIME (-2) /* as a span's tid: SIDEBAND_SWITCH says who ran; -1 is unknown */
#define TRACE_PID_TIMED (-2) /* beside it, as the pid: the switches are PTMOD_RECORD_SWITCH's */
#define TRACE_PID_MARKED \
	(-3) /* the same with the kernel traced: each takes effect at its @turn.mark */
#define SIDEBAND_MAX_NAME 8192
#define SIDEBAND_MAX_BYTES (256 << 10)

enum sideband_type {
	/*
	 * Executable memory of @pid, or of SIDEBAND_KERNEL_PID: @map; @name is the path as perf
	 * gives it ("[vdso]" and "//anon" too); @bytes is the build ID, if known.
	 */
	SIDEBAND_MAP = 1,
	SIDEBAND_COMM = 2, /* @tid is now called @name */
	SIDEBAND_EXEC = 3, /* the same, and @pid has a new, empty address space */
	SIDEBAND_FORK = 4, /* @pid and @tid are new; a thread if @pid is @parent.pid */
	SIDEBAND_EXIT = 5,
	SIDEBAND_SWITCH = 6, /* @tid, or -1, runs on @cpu from now; for TRACE_TID_BY_TIME */
	SIDEBAND_KSYMBOL = 7, /* new kernel code called @name at @map; @bytes if they are known */
	SIDEBAND_TEXT_POKE = 8, /* @poke; @bytes are the old bytes and then the new */
	SIDEBAND_LOST = 9, /* records of any process were lost: @lost */
	SIDEBAND_BUILD_ID = 10, /* @bytes is that of @name, for maps that carry none */
	SIDEBAND_CLOCK = 11, /* @clock; the first one counts */
	SIDEBAND_INFO = 12, /* a fact for people: @name is the key, @bytes the text */
	SIDEBAND_WARNING = 13, /* @name */
	SIDEBAND_SNAPSHOT = 14, /* one ends now; @name says why; @bytes: see arguments.h */
	SIDEBAND_END = 15, /* the command, @pid, ended with @status; @tid took the signal, or -1 */
	SIDEBAND_VM_ENTRY = 16, /* thread @tid of the VMM @pid enters @vcpu on @cpu */

	/* The writer makes these itself. */
	SIDEBAND_SETUP = 18, /* @bytes is the struct ptmod_cpu of set-up number @count */
	SIDEBAND_MONOTONIC = 19, /* CLOCK_MONOTONIC was @count ns */
	SIDEBAND_CODE = 20, /* the function @name of @pid is at @map; @bytes in version 1 */
	SIDEBAND_FILE = 21, /* @file is stored in the recording, unless @name says why not */
	SIDEBAND_GUEST_PAGE = 22, /* version 1: @page of the VMM @pid's guest, and its @bytes */
	SIDEBAND_STREAM = 23, /* stream number @count is that of @cpu */

	/*
	 * What lay at @copy in @pid, or SIDEBAND_KERNEL_PID, is unknown from @copy.since on. From
	 * @tsc on it is @bytes, if there are any, whatever is mapped there, until the next such record.
	 */
	SIDEBAND_COPY = 24,
	SIDEBAND_CHECKED = 25, /* the @count SIDEBAND_WATCHED copies so far are all, up to @tsc */

	/*
	 * Of the VMM @pid's guest. A page is @guest_code from @tsc on, in the times that a check covers.
	 * @bytes are its content the first time, and then two masks if any bytes are unknown.
	 */
	SIDEBAND_GUEST_CODE = 26,
	SIDEBAND_GUEST_CHECK = 27, /* the pages of @guest_check were as recorded until @tsc */
	SIDEBAND_GUEST_TASK =
		28, /* @guest_task, called @name, runs as @tid enters; or, at -1, exists */
	SIDEBAND_GUEST_FILE = 29, /* @bytes are part of @guest_file; the first part has its @name */

	/*
	 * The file whose maps have @change.inode is unknown from @change.since on. From @tsc on it is
	 * stored file @change.object, unless that is 0. @name and @bytes are as in a map.
	 */
	SIDEBAND_FILE_CHANGE = 30,
	SIDEBAND_WAIT = 31, /* @tid has waited for the recorder for @count ticks, until now */
	SIDEBAND_MARKS = 33, /* @bytes are an array of struct sideband_mark */
	SIDEBAND_KERNEL_STOP = 40, /* a crash of the kernel found @tid on @cpu: @stop */
	SIDEBAND_SIGNAL = 34, /* @tid takes @signal */

	/*
	 * Copies of @pid's code are at @relocated in an arena: see sideband/relocated.h. @bytes are the
	 * code, and then a struct copy_note for each of its instructions.
	 */
	SIDEBAND_RELOCATED = 44,
	SIDEBAND_INJECTED = 45, /* until now, @pid ran the SYSCALL at @relocated.address for us */
	SIDEBAND_TASK_EVENTS = 35, /* @bytes and @flags are as task_events.h has them */

	/*
	 * In a trace of some CPUs, @tid gets one of them, and so has got any CPU @count times. A
	 * SIDEBAND_SWITCH with a @count stands for this too.
	 */
	SIDEBAND_TURN = 50,
	SIDEBAND_SLICE = 48, /* this is a @slice of a recording, of @pid and @tid unless 0 */
	SIDEBAND_SLICE_START = 49, /* @bytes from offset @count on: see callstack/slice_start.h */
};

enum sideband_mark_kind {
	MARK_NONE,
	MARK_TRIGGER, /* it says nothing of the stack */
	MARK_STACK_OUT, /* @value is the stack pointer on the way into a switch */
	MARK_STACK_IN, /* and on the way out of it */
	MARK_GOROUTINE, /* @value names the goroutine that is being switched to */
};

/* A thread hit one of the driver's breakpoints, which the trace shows as an interruption at @ip. */
struct sideband_mark {
	uint64_t tsc, ip, value;
	int32_t tid;
	uint32_t kind; /* enum sideband_mark_kind */
};

/* What a stored file is to its owner. */
enum sideband_role {
	SIDEBAND_ROLE_CODE, /* it is its own owner */
	SIDEBAND_ROLE_DEBUG, /* the separate debug file; for kernel code, its lines of kallsyms */
	SIDEBAND_ROLE_SHARED_DEBUG, /* DWARF that dwz moved out of it */
	SIDEBAND_ROLE_PERF_MAP, /* the owner is a pid */
};

/* How a vCPU translates addresses. */
enum sideband_paging {
	SIDEBAND_PAGING_NONE,
	SIDEBAND_PAGING_32,
	SIDEBAND_PAGING_32_PSE, /* with 4 MiB pages */
	SIDEBAND_PAGING_PAE,
	SIDEBAND_PAGING_4_LEVEL,
	SIDEBAND_PAGING_5_LEVEL,
	SIDEBAND_PAGING_NESTED, /* it runs a guest of its own, whose memory cannot be found */
};

/* guest TSC = (host TSC * tsc_ratio >> 48) + tsc_offset */
struct sideband_vcpu {
	uint64_t id, tsc_offset, tsc_ratio;
	uint64_t vm; /* tells the VMs of one trace apart */
	uint64_t paging; /* enum sideband_paging */
};

/*
 * A map that was read from /proc. Its file is stored only if the process turns out to run. Or an
 * exec that never was: all maps of the process follow, as they were read after a loss.
 */
#define SIDEBAND_EXISTING 0x1
/* A switch to a thread whose flow is followed but not shown, as a later turn was overwritten. */
#define SIDEBAND_LEFT_OUT 0x1
/* A map of constants, not of code. */
#define SIDEBAND_DATA 0x2
/* A guest's file that lists symbols as /proc/kallsyms does. */
#define SIDEBAND_KALLSYMS 0x1
/* A guest's page that ring 3 may run. */
#define SIDEBAND_USER_PAGE 0x1
/* A map that can be written while it is executable, directly or through another mapping. */
#define SIDEBAND_WRITABLE 0x4
/* A copy without bytes: from its time on, those of the mapping hold again. */
#define SIDEBAND_AS_MAPPED 0x8
/* A copy that holds only as far as a SIDEBAND_CHECKED says, since the file may be cut off. */
#define SIDEBAND_WATCHED 0x10
/* A stop of the kernel whose address is known. */
#define SIDEBAND_HAS_IP 0x1

struct sideband {
	uint16_t type; /* enum sideband_type */
	uint16_t flags;
	int32_t cpu, pid, tid;
	uint64_t tsc; /* 0 for what held before the trace began, and in a trace without time */
	union {
		struct {
			uint64_t address, size;
			uint64_t offset; /* in the file */
			uint64_t inode; /* if known; tells files without a build ID apart */
			uint64_t object; /* leave 0: the writer's number for the stored file */
		} map;
		struct {
			int32_t pid, tid;
		} parent;
		struct {
			uint64_t count; /* the same as @count */
			uint64_t mark; /* the address to which the driver jumped, or 0 */
		} turn;
		struct {
			uint64_t address, old_size;
		} poke;
		/* With @since equal to @tsc, the bytes changed just then and are never unknown. */
		struct {
			uint64_t address, size, since;
		} copy;
		struct {
			uint64_t inode, since, object;
		} change;
		struct {
			uint64_t address, size, base, arena;
		} relocated;
		struct {
			uint64_t count, since, until; /* @until is 0 if the times are not known */
		} lost;
		/* ns = zero + (tsc * mult >> shift), as in perf's control page */
		struct {
			uint64_t zero, mult, shift;
		} clock;
		struct sideband_vcpu vcpu;
		struct {
			uint64_t address, cr3;
			uint32_t vm, paging;
			uint32_t content; /* a number for its bytes; 0 if they are unknown */
			uint32_t file, file_page; /* that names it, or 0 */
		} guest_code;
		struct {
			uint64_t since, cr3;
			uint32_t vm, paging;
			uint32_t is_upper; /* the upper half of all address spaces */
		} guest_check;
		struct {
			uint32_t vm;
			int32_t pid, tid;
			uint32_t switches, space;
		} guest_task;
		struct {
			uint64_t offset, size;
			uint64_t switch_address; /* of a kernel: where it switches tasks, or 0 */
			uint32_t vm, number;
		} guest_file;
		struct {
			uint64_t address, cr3, paging, vm;
			uint64_t content; /* a number for its bytes; 0 if it could not be read */
		} page;
		struct {
			uint64_t number, size, owner;
			uint64_t role; /* enum sideband_role */
		} file;
		struct {
			uint64_t ip, address;
			int32_t number, code;
			uint32_t flags; /* PTMOD_SIGNAL_* */
		} signal;
		struct {
			uint64_t ip;
			uint64_t kind; /* enum ptmod_stop_kind */
		} stop;
		struct {
			uint64_t from_tsc, to_tsc, first_tsc, snapshot;
		} slice;
		uint64_t count;
		int32_t status; /* as from wait() */
		uint64_t words[5];
	};
	const char *name; /* or NULL */
	const void *bytes;
	size_t nr_bytes;
	/* What else tells a map's file from others, where it is known. It is not stored. */
	struct {
		uint64_t device, wall_ns;
		uint32_t generation;
	} origin;
};

static inline struct sideband sideband_fact(const char *key, const char *text)
{
	return (struct sideband){
		.type = SIDEBAND_INFO, .name = key, .bytes = text, .nr_bytes = strlen(text)
	};
}

static inline uint64_t clock_to_ns(const struct sideband *record, uint64_t tsc)
{
	return record->clock.zero +
	       (uint64_t)((unsigned __int128)tsc * record->clock.mult >> record->clock.shift);
}

/* The first TSC at which the clock reads @ns or more. */
static inline uint64_t clock_to_tsc(const struct sideband *record, uint64_t ns)
{
	unsigned __int128 scaled = (unsigned __int128)(ns - record->clock.zero)
				   << record->clock.shift;

	return (scaled + record->clock.mult - 1) / record->clock.mult;
}

#endif
