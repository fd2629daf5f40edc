/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Rebuilds call stacks from the flow. The trace holds no stack pointer, so a frame is known by its
 * return address and its function. Each file calls only those below it:
 *
 *   callstack.c  steps and events, sorted onto lanes; the fast path for calls and returns
 *   branches.c   what each kind of branch does to a stack
 *   nonlocal.c   longjmp, exceptions and switches of stacks
 *   stack.c      pushing and popping, and reporting to the observer
 *   routines.c   which routine holds an address
 *
 * A lane is what has a call stack: a thread, a vCPU in its guest, or else a stream. A routine is
 * what can be called: a function, an inlined function, or an address without a symbol.
 *
 * Invariants:
 * - A branch is applied late, when the lane's next block shows where it went. Until then it waits
 *   in lane->branch, even across an interruption.
 * - On each lane, enters and leaves nest. Whatever abandons frames leaves them one by one, the
 *   innermost first.
 * - Only the innermost frame can be hidden, since a push reveals the frame below it. A hidden
 *   frame that is popped is never reported.
 * - A stack is in one place: on a lane, or parked.
 * - @tsc never runs backwards, although the times of different streams can.
 * - @moment depends on the flow alone, so it names the same instruction in every pass.
 * - After the first error the observer is called no more.
 *
 * All of it runs on the caller's thread, so nothing is locked.
 */
#ifndef PTMOD_CALLSTACK_CALLSTACK_H
#define PTMOD_CALLSTACK_CALLSTACK_H

#include "callstack/routines.h"

enum branch_kind {
	BRANCH_NONE, /* or a direct jump, which shows by where the flow goes on */
	BRANCH_INDIRECT,
	BRANCH_CALL,
	BRANCH_RETURN,
	BRANCH_FAR_RETURN,
	BRANCH_OUTSIDE, /* the flow has left the address filters */
};

/* The last instruction of a lane. What it did is known only from the next. */
struct branch {
	uint64_t ip, next;
	uint32_t mapping;
	uint32_t kind; /* enum branch_kind */
};

/* The flow was taken away, by a system call or an interrupt, and should come back to @resume. */
struct interruption {
	uint64_t resume;
	uint64_t to; /* where an interrupt went, or 0 */
	bool active, far_call, execs;
};

struct frame {
	struct ptmod_frame public;
	uint64_t return_ip; /* 0 if unknown; a tail call has that of the frame below */
	uint64_t start_instructions;
	uint64_t setjmp_ip; /* where its latest call of setjmp returned */
	uint64_t caller_first, caller_size; /* the lane's @first and @size at the call, or 0 */
	struct branch interrupted; /* a handler's: what to take up again after it */
	bool stub; /* it gives way to what it jumps to */
	bool hidden; /* a stub that the observer has not been told of */
	bool lazy; /* a stub that jumps to the dynamic linker */
	bool resolver; /* the dynamic linker, which also gives way */
	bool return_jumps; /* its return address has been replaced */
	bool restorer; /* it follows a signal handler, and calls sigreturn */
	uint16_t traits; /* of its routine, and of those that tail-called it */
};

/* The outermost frame is at index 0. */
struct stack {
	VEC(struct frame) frames;
	/* Moments are counted in instructions of all lanes, which is the same in every pass. */
	uint64_t began, parked;
	uint64_t parked_instructions; /* the lane's count at that moment */
	uint64_t cr3; /* when it last began to run */
	int64_t owner; /* the process or guest */
};

#define GUESS_FRAMES 8

/* Enough to park a stack again as it was, if it turns out not to be the one switched to. */
struct guess {
	uint64_t moment; /* 0 if there is none */
	uint64_t parked;
	size_t depth, nr_frames;
	struct frame frames[GUESS_FRAMES];
};

enum lane_state {
	LANE_NEW,
	LANE_RUNNING,
	LANE_UNTRACED,
	LANE_OTHER_SIDE,
	LANE_OFF_CPU,
	LANE_LOST,
};

/* @public comes first, as ptmod_lane_frame() casts back from it. */
struct lane {
	struct ptmod_lane public;
	uint64_t first, size; /* code in which a jump needs no look */
	uint32_t mapping;
	struct branch branch;
	struct interruption interruption;
	struct stack stack;
	struct guess *guess;
	struct ptmod_context context;
	enum lane_state state;
	uint64_t state_tsc; /* when that began */
	uint64_t last_tsc; /* when it last ran */
	bool started; /* it has had a frame since its start or the last gap */
};

/* A caller that only a return brought to light. */
struct inferred_caller {
	uint64_t ip;
	uint32_t mapping;
	uint32_t inner; /* the one found before it, plus one */
	uint16_t callee_kind; /* enum ptmod_frame_kind */
};

/* What one pass learns too late, for the next to know in time. */
struct inferred_callers {
	VEC(struct inferred_caller) callers;
	struct map outermost; /* from when a stack began to its outermost caller, plus one */
	struct map switches; /* from a switch's moment to when the right stack was parked */
};

struct callstack;

/* Each handler returns 0, or a negative errno that ends the pass. */
struct observer {
	void *arg;
	/* The depth is not filled in. */
	int (*call)(void *arg, struct ptmod_call *call);
	/* These may be NULL. This one comes before each instruction, and makes tracking slow. */
	int (*instruction)(void *arg, const struct lane *lane, uint32_t mapping, uint64_t ip,
			   uint64_t tsc);
	int (*step)(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *step);
	/* Asked only when a stack is in doubt. Stores NULL if there is none. */
	int (*inferred)(void *arg, const struct inferred_callers **inferred);
};

/* The start of a function that is called in the plain way. */
struct callee {
	uint64_t ip, size;
	const struct routine *routine;
	uint32_t mapping;
};

#define CALLEE_BITS 10

struct callstack {
	struct routines *routines;
	struct observer observer;
	struct inferred_callers *learnt; /* what a pass that runs ahead fills in, or NULL */
	bool show_stubs;

	VEC(struct lane *) lanes;
	struct map lane_index;
	VEC(struct lane *) by_stream; /* the lane that last ran on each */
	VEC(struct stack) parked; /* the oldest first */
	struct map parked_returns; /* from an address to how many of their inner frames await it */
	uint64_t moment, tsc, nr_frames;
	int error; /* the first */
	struct callee callees[1 << CALLEE_BITS]; /* few, so that they stay in the CPU's cache */
};

/* Where the flow has got to: a place, and the bytes there. */
struct arrival {
	struct place place;
	const uint8_t *code;
	size_t size;
};

/* Errors are kept, not returned, so that no caller stops halfway through a change of a stack. */
static inline void callstack_note_error(struct callstack *cs, int status)
{
	if (unlikely(status < 0) && !cs->error)
		cs->error = status;
}

static inline struct frame *lane_top(const struct lane *lane)
{
	return lane->stack.frames.len ? &lane->stack.frames.at[lane->stack.frames.len - 1] : NULL;
}

static inline const struct routine *frame_routine(const struct frame *frame)
{
	return (const struct routine *)frame->public.routine;
}

/* Whether the frame began by an interruption, not by a call. */
static inline bool frame_is_handler(const struct frame *frame)
{
	return frame->public.kind >= PTMOD_FRAME_SYSCALL;
}

/* The index of the frame that was really called, of which frame @index may be a tail call. */
static inline size_t stack_called(const struct stack *stack, size_t index)
{
	while (index && stack->frames.at[index].public.kind == PTMOD_FRAME_TAIL)
		index--;
	return index;
}

static inline void stack_report(struct callstack *cs, struct lane *lane, struct ptmod_call *call)
{
	call->lane = &lane->public;
	call->tsc = cs->tsc;
	if (cs->observer.call && !cs->error)
		callstack_note_error(cs, cs->observer.call(cs->observer.arg, call));
}

/* Needs room for the frame. It is set field by field: clearing it whole takes far longer. */
static inline struct frame *stack_add(struct callstack *cs, struct lane *lane,
				      const struct routine *routine, enum ptmod_frame_kind kind,
				      uint64_t return_ip)
{
	struct frame *frame = &lane->stack.frames.at[lane->stack.frames.len++];

	frame->public = (struct ptmod_frame){ .routine = &routine->public,
					      .id = ++cs->nr_frames,
					      .start_tsc = cs->tsc,
					      .site = lane->branch.ip,
					      .site_mapping = lane->branch.mapping,
					      .kind = kind };
	frame->return_ip = return_ip;
	frame->start_instructions = lane->public.instructions;
	frame->setjmp_ip = 0;
	frame->caller_first = 0;
	frame->caller_size = 0;
	frame->interrupted = (struct branch){ 0 };
	frame->stub = false;
	frame->hidden = false;
	frame->lazy = false;
	frame->resolver = false;
	frame->return_jumps = false;
	frame->restorer = false;
	frame->traits = 0;
	return frame;
}

/* callstack.c */
int callstack_step(struct callstack *cs, const struct ptmod_step *step);
int callstack_finish(struct callstack *cs);
void callstack_free(struct callstack *cs);

/* branches.c: each applies the lane's branch and interruption. */
void branch_arrive(struct callstack *cs, struct lane *lane, const struct arrival *at);
void branch_interrupt(struct callstack *cs, struct lane *lane, uint64_t ip, uint64_t to);
void branch_disable(struct callstack *cs, struct lane *lane, uint64_t target);

/* nonlocal.c: these return whether they found the frame in which the flow goes on. */
bool nonlocal_jump(struct callstack *cs, struct lane *lane, const struct place *place);
bool nonlocal_unwind(struct callstack *cs, struct lane *lane, const struct place *place);
void nonlocal_switch(struct callstack *cs, struct lane *lane, const struct place *place);
void nonlocal_return(struct callstack *cs, struct lane *lane, const struct place *place);

/* stack.c */
void stack_reveal(struct callstack *cs, struct lane *lane);

/*
 * Pushes a hidden frame for the routine at @place, called from the lane's last instruction.
 * Returns NULL if memory runs out.
 */
struct frame *stack_push(struct callstack *cs, struct lane *lane, const struct place *place,
			 enum ptmod_frame_kind kind, uint64_t return_ip);

/* The same, and reveals it. */
struct frame *stack_enter(struct callstack *cs, struct lane *lane, const struct place *place,
			  enum ptmod_frame_kind kind, uint64_t return_ip);

/* Leaves frames until @depth are left. @flags is for PTMOD_CALL_*. */
void stack_pop_to(struct callstack *cs, struct lane *lane, size_t depth, uint16_t flags);

/* Starts an empty stack at @place; if @has_callers, below those that were inferred. */
void stack_begin(struct callstack *cs, struct lane *lane, const struct place *place,
		 bool has_callers);

/* Goes on in a caller of what was the outermost frame. */
void stack_underflow(struct callstack *cs, struct lane *lane, const struct place *place,
		     enum ptmod_frame_kind callee_kind);

/* Report all frames at once, when a stack is switched. */
void stack_suspend(struct callstack *cs, struct lane *lane);
void stack_resume(struct callstack *cs, struct lane *lane);

const struct inferred_callers *stack_inferred_callers(struct callstack *cs);
void inferred_callers_free(struct inferred_callers *inferred);

#endif
