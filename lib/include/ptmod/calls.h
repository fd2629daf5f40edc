/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Calls and returns, rebuilt from the flow. On each lane they always nest: whatever abandons
 * frames (longjmp, an exception, a switch of stacks, a gap) leaves them one by one.
 */
#ifndef PTMOD_CALLS_H
#define PTMOD_CALLS_H

#include <ptmod/decode.h>
#include <ptmod/symbols.h>
#include <ptmod/waits.h>

/* A deeper stack is cut, as by a gap, and begins anew. */
#define PTMOD_MAX_DEPTH (1 << 24)

/* What can be called: a function, an inlined function, or an address that has no symbol. */
struct ptmod_routine {
	const char *name; /* never NULL; "gzip+0x4a20" or "0x401000" without a symbol */
	const struct ptmod_function *function; /* or NULL */
	const struct ptmod_object *object; /* or NULL */
	uint64_t ip; /* where it starts in @mapping, the first that it was seen in */
	uint32_t mapping;
	uint32_t index; /* counts from 0 without holes */
};

/*
 * What has a call stack: a thread of the host or of a guest, a vCPU in one address space of a guest
 * whose tasks are unknown, or else a stream.
 */
struct ptmod_lane {
	const struct ptmod_context *context; /* its latest */
	uint32_t index; /* counts from 0 without holes */
	uint64_t instructions; /* so far */
	/* The ticks so far in which none of its traced code ran. */
	uint64_t off_cpu_ticks;
	uint64_t untraced_ticks; /* in the kernel, or outside the filters */
	uint64_t other_side_ticks; /* the host's in the guest, and the guest's in the host */
	uint64_t recorder_ticks; /* in the driver's breakpoints, or waiting for the recorder */
	uint64_t wait_ticks; /* of those, the waiting */
};

enum ptmod_frame_kind {
	PTMOD_FRAME_CALL,
	PTMOD_FRAME_TAIL, /* reached by a jump; it lies inside the function that jumped */
	PTMOD_FRAME_INLINE,
	PTMOD_FRAME_SYSCALL, /* or another far call */
	PTMOD_FRAME_INTERRUPT, /* or fault */
	PTMOD_FRAME_SIGNAL,
};

#define PTMOD_CALL_INFERRED 0x01 /* it began where the trace does not show */
#define PTMOD_CALL_RESUMED 0x02 /* enter: it began earlier, and its stack is switched back in */
#define PTMOD_CALL_SUSPENDED 0x04 /* leave: its stack is switched out */
#define PTMOD_CALL_UNWOUND 0x08 /* leave: by longjmp, an exception or exec, not by returning */
#define PTMOD_CALL_CUT 0x10 /* leave: by a gap or the end of the trace */
/* The trace fits other frames as well: which call this is, or when it ended, cannot be told. */
#define PTMOD_CALL_AMBIGUOUS 0x20
#define PTMOD_CALL_EARLIER 0x40 /* with INFERRED: it began before the time that was asked for */

struct ptmod_frame {
	const struct ptmod_routine *routine;
	uint64_t id; /* no other frame has it; the same in each run with the same view */
	uint64_t start_tsc;
	uint64_t site; /* an address in the instruction that called or was interrupted, or 0 */
	uint32_t site_mapping;
	uint16_t kind; /* enum ptmod_frame_kind */
	uint16_t flags; /* PTMOD_CALL_* */
};

enum ptmod_call_type {
	PTMOD_CALL_ENTER,
	PTMOD_CALL_LEAVE,
	PTMOD_CALL_GAP,
	PTMOD_CALL_ON_CPU, /* the lane is back after @ticks off the CPU */
	PTMOD_CALL_WAITED, /* or after @ticks of waiting for the recorder */
	PTMOD_CALL_SYSCALL, /* the lane makes one, which will take @ticks; its waits follow */
};

/* Skip those of a type that you do not know. */
struct ptmod_call {
	uint32_t type; /* enum ptmod_call_type */
	uint32_t depth; /* how many reported frames lie around it */
	const struct ptmod_lane *lane;
	const struct ptmod_frame *frame; /* enter and leave */
	const struct ptmod_event *gap;
	uint64_t tsc; /* never runs backwards */
	/* Leave: since the call, with callees. A cut frame ends when its lane last ran. */
	uint64_t ticks, instructions;
	uint64_t wait_ticks; /* on CPU: this many lie between those @ticks and @tsc */
	/* Each is NULL where the recording does not tell. */
	union {
		const struct ptmod_wait *wait; /* on CPU */
		const struct ptmod_syscall *syscall; /* it lasts as long as the trace */
	};
};

/* Which calls to report. */
struct ptmod_view_opts {
	size_t size;
	const char *function; /* only its calls and what they call; a name or a shell pattern */
	uint64_t min_ns; /* only calls that took this long; none is reported before the end */
	uint32_t max_depth; /* only this many levels */
	bool inlines; /* also inlined functions */
	bool stubs; /* also PLT stubs and retpoline thunks, each before its target */
	/*
	 * Where the trace starts inside a function, or after a gap, its callers are learnt from
	 * the returns that come later, and those at the start of a time window from the trace before
	 * it. This saves those passes; each caller then appears once it is returned to.
	 */
	bool no_lookahead;
};

/* Any may be NULL. Each returns 0, or a negative errno that ends the run. */
struct ptmod_calls_handlers {
	size_t size;
	void *arg;
	int (*call)(void *arg, const struct ptmod_call *call);
	/* Every step, once @lane's stack and counts have taken it in. */
	int (*step)(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *step);
};

struct ptmod_calls;

/* @trace must outlive @calls. Routines last as long as @calls, and lanes until its next run. */
PTMOD_API int ptmod_calls_open(struct ptmod_calls **calls, struct ptmod_trace *trace,
			       const struct ptmod_decode_opts *opts, struct ptmod_error *err);

/* Decodes the whole trace, and calls @handlers in time order on the caller's thread. */
PTMOD_API int ptmod_calls_run(struct ptmod_calls *calls, const struct ptmod_view_opts *view,
			      const struct ptmod_calls_handlers *handlers, struct ptmod_error *err);

/* Sets the time window of the runs that follow, as in the options. <ptmod/index.h> makes it quick. */
PTMOD_API void ptmod_calls_set_time(struct ptmod_calls *calls, uint64_t from_tsc, uint64_t to_tsc);

/* Of the last run. */
PTMOD_API const struct ptmod_totals *ptmod_calls_totals(const struct ptmod_calls *calls);

/* How many frames it reported. */
PTMOD_API uint64_t ptmod_calls_reported(const struct ptmod_calls *calls);

PTMOD_API void ptmod_calls_close(struct ptmod_calls *calls);

/*
 * For the step handler: the whole stack, whatever the view, but without inlined functions. Frame
 * 0 is the innermost; NULL is past the outermost.
 */
PTMOD_API const struct ptmod_frame *ptmod_lane_frame(const struct ptmod_lane *lane, size_t index);

#define PTMOD_LABEL_MAX 128

/*
 * Says who ran, in at most PTMOD_LABEL_MAX bytes with the NUL: "gzip 812", "CPU 3" or
 * "guest VM 900 vCPU 1". A thread's name comes from the trace: escape it when printing.
 */
PTMOD_API void ptmod_context_label(const struct ptmod_trace *trace,
				   const struct ptmod_context *context, char *label);

/* Says whose code a mapping is, such as "guest VM 900 CR3 0x1000"; "" for the host's own. */
PTMOD_API void ptmod_mapping_label(struct ptmod_trace *trace, uint32_t mapping, char *label);

#endif
