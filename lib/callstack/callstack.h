/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Rebuilds call stacks from the flow. The trace holds no stack pointer, so a frame is known by its
 * return address and its function. Each file calls only those below it:
 *
 *   callstack.c  steps and events, sorted onto lanes; the fast path for calls and returns
 *   kernel_time.c  system calls, and why a lane was off the CPU
 *   branches.c   what each kind of branch does to a stack
 *   nonlocal.c   longjmp, exceptions, and other jumps out of a frame
 *   switches.c   which stack a lane goes on with
 *   parking.c    the stacks that are switched out
 *   doubts.c     the returns after a jump that several frames fit
 *   stack.c      pushing and popping, and reporting to the observer
 *   routines.c   which routine holds an address
 *   traits.c     what a routine's code does to the stack
 *
 * A lane is what has a call stack: a thread, a guest's task or vCPU, or else a stream. A routine is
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
 * - @moment orders the instructions of all lanes. lane_moment() names one in every pass, whichever
 *   other threads that decodes.
 * - After the first error the observer is called no more.
 *
 * All of it runs on the caller's thread, so nothing is locked.
 */
#ifndef PTMOD_CALLSTACK_CALLSTACK_H
#define PTMOD_CALLSTACK_CALLSTACK_H

#include "callstack/routines.h"
#include "recording/marks.h"

#define NO_FRAME SIZE_MAX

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
	uint16_t kind; /* enum branch_kind */
	uint16_t after_pop; /* an indirect jump that may stand for a return */
};

/* The flow was taken away, by a system call or an interrupt, and should come back to @resume. */
struct interruption {
	uint64_t resume;
	uint64_t to; /* where an interrupt went, or 0 */
	bool active, far_call, execs;
	bool trap; /* Linux's handler of INT3 has run */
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
	bool trap; /* that handler, or one that came right after it */
	bool maybe_gone; /* it stays masked until it is the innermost */
	bool loaded_sp; /* it has loaded another stack pointer */
	uint32_t masked; /* the index of its routine plus one, while it shows as ambiguous */
	uint64_t entry_ip; /* where its routine starts; only with traits */
};

/* The outermost frame is at index 0. */
struct stack {
	VEC(struct frame) frames;
	uint64_t began; /* from lane_moment() */
	uint64_t parked; /* callstack.moment */
	uint64_t parked_instructions; /* the lane's count at that moment */
	int64_t owner; /* the process or guest */
	uint64_t goroutine; /* its name from the driver, or 0 */
	uint64_t pointer; /* the stack pointer with which it entered a switch, or 0 */
	uint64_t noted; /* the id up to which its frames are in callstack.awaited */
	/* While it is parked: */
	uint64_t awaits; /* where it goes on, or 0 */
	size_t resumes_in; /* and in which frame */
	bool in_doubt; /* it may have run since */
};

struct parking {
	struct parked *oldest, *newest;
	VEC(struct group) groups;
	struct map by_key; /* from an owner and a key to a group, plus one */
	struct map owners; /* what is known of each; by VM and CR3, when an unknown task last ran */
	size_t nr_members, nr_frames;
};

#define DOUBT_RETURNS 64

/* A jump that several frames fit, while the returns after it are being noted. */
struct doubt {
	uint64_t moment;
	size_t depth; /* the innermost frame that was there at the jump and still is */
	uint32_t last; /* the latest return, plus one */
	uint32_t steps;
};

struct later_return {
	uint64_t ip;
	uint32_t before; /* plus one */
};

/* Where the frames that a jump went on in will return to, the innermost first. */
struct later_returns {
	size_t len;
	uint64_t ips[DOUBT_RETURNS];
	bool overtaken; /* another jump comes before the last of them */
};

enum lane_state {
	LANE_NEW,
	LANE_RUNNING,
	LANE_UNTRACED,
	LANE_IN_RECORDER,
	LANE_OTHER_SIDE,
	LANE_OFF_CPU,
	LANE_LOST,
};

/* For kernel_time.c. */
struct kernel_state {
	uint64_t next_tsc; /* no record from before this is of the lane's next system call */
	uint64_t far_return_tsc;
	uint64_t psb_offset;
	uint64_t int80_ip, int80_at; /* its last INT 0x80, and the lane's instructions then */
	uint64_t on_cpu_tsc; /* when its last absence ended */
	bool in_step;
	bool lags; /* its time may be behind, up to @psb_offset in its stream */
	bool overflowed; /* and that offset is yet to be found */
	bool unpaired; /* its last system call found no record */
};

/* @public comes first, as ptmod_lane_frame() casts back from it. */
struct lane {
	struct ptmod_lane public;
	uint64_t first, size; /* code in which a jump needs no look */
	uint32_t mapping;
	struct branch branch;
	struct interruption interruption;
	struct stack stack;
	struct sideband_mark mark; /* the latest; MARK_NONE unless a switch is yet to use it */
	VEC(struct doubt) doubts; /* only in a pass that runs ahead */
	uint64_t hash; /* of what the lane is known by */
	uint64_t last_unwound; /* from lane_moment() */
	struct ptmod_context context;
	enum lane_state state;
	uint64_t state_tsc; /* when that began */
	uint64_t last_tsc; /* when it last ran */
	struct kernel_state kernel;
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
	VEC(struct later_return) returns;
	struct map return_index; /* from the one before and an address to a return, plus one */
	struct map doubts; /* from a jump's moment to the last return after it, plus one */
};

struct callstack;
struct call_sum;
struct outline;
struct stretch;

/* Each handler returns 0, or a negative errno that ends the pass. */
struct observer {
	void *arg;
	/* The depth is not filled in. */
	int (*call)(void *arg, struct ptmod_call *call);
	/* These may be NULL. This one comes before each instruction, and makes tracking slow. */
	int (*instruction)(void *arg, const struct lane *lane, uint32_t mapping, uint64_t ip,
			   uint64_t tsc);
	int (*step)(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *step);
	/* Before the instructions from @block on, whenever they may lie in another place than the last. */
	int (*runs)(void *arg, const struct lane *lane, const struct ptmod_block *block);
	/* After that, for a stretch with folded calls or with sums of them: see outline.h. */
	int (*folded)(void *arg, const struct lane *lane, const struct stretch *stretch,
		      const struct call_sum *sums);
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
	bool misses_threads; /* others of the process are left out, and may run its parked stacks */

	VEC(struct lane *) lanes;
	struct map lane_index;
	VEC(struct lane *) by_stream; /* the lane that last ran on each */
	struct parking parking;
	struct map awaited; /* addresses at which frames of deep stacks can go on, or once could */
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

static inline uint64_t lane_moment(const struct lane *lane)
{
	return lane->hash + lane->public.instructions;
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

/* Moves *@index to the frame that it returns to, and gives the address; 0 if that is unknown. */
static inline uint64_t stack_next_return(const struct stack *stack, size_t *index)
{
	size_t called = stack_called(stack, *index);

	if (!called)
		return 0;
	*index = called - 1;
	return stack->frames.at[called].return_ip;
}

/* The thread's next mark, or one of MARK_NONE. */
static inline struct sideband_mark lane_next_mark(const struct callstack *cs,
						  const struct lane *lane)
{
	return trace_next_mark(cs->routines->trace, lane->context.guest ? -1 : lane->context.tid,
			       max_u64(cs->tsc, lane->mark.tsc + 1));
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
	frame->trap = false;
	frame->maybe_gone = false;
	frame->loaded_sp = false;
	frame->masked = 0;
	frame->entry_ip = 0;
	return frame;
}

/* callstack.c */
int callstack_step(struct callstack *cs, const struct ptmod_step *step);
/* The same for a step whose blocks stand for the stretches of @outline from @first on. */
int callstack_outlined_step(struct callstack *cs, const struct ptmod_step *step,
			    const struct outline *outline, size_t first);
/* Blocks that follow the last step's in the same context. The observer is told of no step. */
void callstack_next_step(struct callstack *cs, const struct ptmod_step *step);
/* Quiet steps after @step, the last at @tsc and ending with @last, all at once. */
void callstack_go_on(struct callstack *cs, const struct ptmod_step *step, uint64_t tsc,
		     uint64_t instructions, const struct ptmod_block *last);
/* The lane that a step in @context would run on. NULL means no memory. */
struct lane *callstack_lane(struct callstack *cs, const struct ptmod_context *context);
/* Any lane may have run in trace that was not kept. */
void callstack_cut_all(struct callstack *cs);
int callstack_finish(struct callstack *cs);
void callstack_free(struct callstack *cs);

/* branches.c: each applies the lane's branch and interruption. */
void branch_arrive(struct callstack *cs, struct lane *lane, const struct arrival *at);
void branch_interrupt(struct callstack *cs, struct lane *lane, uint64_t ip, uint64_t to);
/* Returns whether the interruption at @ip is one of the driver's breakpoints. */
bool branch_take_mark(struct callstack *cs, struct lane *lane, uint64_t ip);
/* Nothing follows: shows the call at whose first instruction a trigger ended the trace. */
void branch_finish(struct callstack *cs, struct lane *lane);
void branch_disable(struct callstack *cs, struct lane *lane, uint64_t target);

/* nonlocal.c: these return whether they found the frame in which the flow goes on. */
bool nonlocal_jump(struct callstack *cs, struct lane *lane, const struct place *place);
bool nonlocal_unwind(struct callstack *cs, struct lane *lane, const struct place *place);
void nonlocal_switch(struct callstack *cs, struct lane *lane, const struct place *place);
void nonlocal_return(struct callstack *cs, struct lane *lane, const struct place *place);
void nonlocal_refute(struct callstack *cs, struct lane *lane, const struct place *place);

/* switches.c: these return whether they found a stack that goes on at @place or @ip. */
bool switches_by_mark(struct callstack *cs, struct lane *lane, const struct place *place);
bool switches_by_returns(struct callstack *cs, struct lane *lane, const struct place *place);
bool switches_by_held_address(struct callstack *cs, struct lane *lane, uint64_t ip);

/* These go on with a new stack: one that may have callers, and one that was just called. */
void switches_begin(struct callstack *cs, struct lane *lane, const struct place *place);
void switches_hand_over(struct callstack *cs, struct lane *lane, const struct place *place);

/* The lane is back in traced code: takes up the switches of goroutines that it made meanwhile. */
void switches_outside(struct callstack *cs, struct lane *lane);

/* Whether the lane's stack has saved a place at which it could go on. */
bool switches_can_resume(struct lane *lane);

/* Whether the trace has the lane's process from its start, without a gap. */
bool switches_all_seen(const struct callstack *cs, const struct lane *lane);
void switches_note_start(struct callstack *cs, const struct lane *lane);
void switches_note_gap(struct callstack *cs, const struct lane *lane);

/* doubts.c. The flow has just gone on in the innermost frame, but others fitted too. */
void doubts_open(struct callstack *cs, struct lane *lane);

/* The frames above @depth are gone. */
void doubts_lower(struct lane *lane, size_t depth);

/* Frame @called returns to @ip. Returns whether it was in doubt. */
bool doubts_note_return(struct callstack *cs, struct lane *lane, size_t called, uint64_t ip);

/* For the jump at this moment. */
void doubts_look_ahead(struct callstack *cs, const struct lane *lane, struct later_returns *later);

/* How many of them frame @index and its callers await, and whether they await another next. */
size_t doubts_fit(const struct later_returns *later, const struct stack *stack, size_t index,
		  bool *refuted);

/* stack.c. These search the frames [@floor, @end) from the innermost, or give NO_FRAME. */
size_t stack_find_address(const struct stack *stack, size_t floor, size_t end, uint64_t ip);
size_t stack_find_routine(const struct stack *stack, size_t floor, size_t end,
			  const struct routine *routine);

void stack_mark_ambiguous(struct stack *stack, size_t first, size_t end);

/* Shows suspended frames under no name, but never the innermost; and undoes that. */
void stack_mask(struct callstack *cs, struct stack *stack, size_t first, size_t end);
void stack_unmask(struct callstack *cs, struct stack *stack, size_t first);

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

/* Report the frames from @first up at once, when a stack is switched or they change names. */
void stack_suspend(struct callstack *cs, struct lane *lane, size_t first);
void stack_resume(struct callstack *cs, struct lane *lane, size_t first);

const struct inferred_callers *stack_inferred_callers(struct callstack *cs);
void inferred_callers_free(struct inferred_callers *inferred);

/* If so, the pass that filled it in went just as the next would. */
static inline bool inferred_callers_are_empty(const struct inferred_callers *inferred)
{
	return !inferred->outermost.len && !inferred->doubts.len;
}

#endif
