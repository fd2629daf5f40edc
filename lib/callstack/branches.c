// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * What each kind of branch does to a stack, now that its target is known.
 *
 * - branch_arrive() starts an empty stack itself, so the rules that it calls have a top frame.
 * - A tail call lies on top of the frame that jumped and shares its return address, so one return
 *   pops the whole chain.
 * - A stub (a PLT entry or a thunk) is replaced by its target, which takes over its call site.
 * - A handler's frame holds the branch that was pending when the interruption came. That branch is
 *   applied only after the handler has been left.
 */
#include "callstack/callstack.h"
#include "callstack/idioms.h"
#include "image/peek.h"
#include "x86/insn.h"

/* A longer chain of tail calls is a state machine, whose states replace each other. */
#define MAX_TAIL_CALLS 16
#define SYSCALL_SIZE 2
#define CALL_SIZE 5
#define OP_CALL 0xe8

static size_t depth_of(const struct lane *lane)
{
	return lane->stack.frames.len;
}

/* The frame that the innermost is a tail call of, or else the innermost itself. */
static struct frame *called_frame(const struct lane *lane)
{
	return &lane->stack.frames.at[stack_called(&lane->stack, depth_of(lane) - 1)];
}

static void pop_call(struct callstack *cs, struct lane *lane)
{
	stack_pop_to(cs, lane, stack_called(&lane->stack, depth_of(lane) - 1), 0);
}

/* A stripped binary has no names for its thunks and PLT, so the code is looked at too. */
static bool is_stub(const struct arrival *at)
{
	const struct routine *routine = at->place.routine;

	if (routine && (routine->traits & TRAIT_STUB))
		return true;
	if (routine && !place_is_start(&at->place) && idiom_enters_interpreter(at->code, at->size))
		return true;
	return idiom_calls_ahead(at->code, at->size) ||
	       (!place_is_start(&at->place) && (idiom_jumps_through_table(at->code, at->size) ||
						idiom_jumps_through_register(at->code, at->size)));
}

/* Like stack_enter(), but keeps quiet about a stub. @stub is the one that led here, or NULL. */
static void enter(struct callstack *cs, struct lane *lane, const struct arrival *at,
		  enum ptmod_frame_kind kind, uint64_t return_ip, const struct frame *stub)
{
	struct frame *frame = stack_push(cs, lane, &at->place, kind, return_ip);

	if (!frame)
		return;
	if (stub) {
		frame->public.site = stub->public.site;
		frame->public.site_mapping = stub->public.site_mapping;
		frame->interrupted = stub->interrupted;
		frame->resolver = stub->lazy;
	}
	frame->stub = is_stub(at);
	if (!frame->stub || cs->show_stubs)
		stack_reveal(cs, lane);
}

/* Goes back to a function in the innermost chain of tail calls, if @routine is one. */
static bool rejoin_chain(struct callstack *cs, struct lane *lane, const struct routine *routine)
{
	size_t called = stack_called(&lane->stack, depth_of(lane) - 1);

	for (size_t i = depth_of(lane); i-- > called;) {
		if (frame_routine(&lane->stack.frames.at[i]) == routine) {
			stack_pop_to(cs, lane, i + 1, 0);
			return true;
		}
	}
	return false;
}

/* The new frame keeps the kind, the return address and the call site of the old. */
static void replace_top(struct callstack *cs, struct lane *lane, const struct arrival *at)
{
	struct frame old = *lane_top(lane);

	stack_pop_to(cs, lane, depth_of(lane) - 1, 0);
	enter(cs, lane, at, old.public.kind, old.return_ip, &old);
}

/* Functions that jump to each other in a loop must not grow the stack without end. */
static void tail_call(struct callstack *cs, struct lane *lane, const struct arrival *at)
{
	if (at->place.routine && rejoin_chain(cs, lane, at->place.routine)) {
		if (place_is_start(&at->place))
			replace_top(cs, lane, at);
		return;
	}
	if (lane_top(lane) - called_frame(lane) >= MAX_TAIL_CALLS)
		stack_pop_to(cs, lane, depth_of(lane) - 1, 0);
	enter(cs, lane, at, PTMOD_FRAME_TAIL, lane_top(lane)->return_ip, NULL);
}

/* Returns whether that settles the jump: if not, the frame below the stub is taken to make it. */
static bool jump_from_stub(struct callstack *cs, struct lane *lane, const struct arrival *at,
			   bool indirect)
{
	struct frame *top = lane_top(lane);

	if (!place_is_start(&at->place) || at->place.mapping == lane->mapping) {
		bool lazy = idiom_binds_lazily(at->code, at->size) &&
			    at->place.mapping == lane->mapping;

		top->lazy |= lazy;
		if (lazy || (!indirect && !at->place.routine))
			return true;
	}
	if (!indirect && (top->return_jumps || frame_routine(top) == at->place.routine))
		return true;
	if (top->public.kind != PTMOD_FRAME_TAIL || top->lazy || depth_of(lane) == 1) {
		replace_top(cs, lane, at);
		return true;
	}
	stack_pop_to(cs, lane, depth_of(lane) - 1, 0);
	return false;
}

/*
 * A jump out of the code of the innermost frame, or any indirect one. The first rule that fits
 * counts.
 */
static void jump(struct callstack *cs, struct lane *lane, const struct arrival *at, bool indirect)
{
	const struct place *place = &at->place;
	struct frame *top = lane_top(lane);

	if (top->stub) {
		if (jump_from_stub(cs, lane, at, indirect))
			return;
		top = lane_top(lane);
	}
	if (indirect && top->loaded_sp && !top->resolver) {
		nonlocal_switch(cs, lane, place);
		return;
	}
	if (frame_routine(top) == place->routine ||
	    (place->routine && place->routine->traits & TRAIT_RETURN_THUNK && !cs->show_stubs))
		return;
	if (indirect && place_is_start(place) && (place->routine->traits & TRAIT_ROOT) &&
	    called_frame(lane) == lane->stack.frames.at) {
		/* The dynamic linker hands over to the program. */
		stack_pop_to(cs, lane, 0, 0);
		stack_begin(cs, lane, place, false);
	} else if (indirect && top->resolver) {
		replace_top(cs, lane, at);
	} else if (indirect && nonlocal_jump(cs, lane, place)) {
		return;
	} else if (place->routine) {
		if (!(place->routine->traits & TRAIT_COLD))
			tail_call(cs, lane, at);
	} else if (top->public.routine->function || place->mapping != lane->mapping) {
		/* Within code without symbols, a tail call looks like any other jump. */
		tail_call(cs, lane, at);
	}
}

/* Some calls only push an address: for retpolines, the return predictor, or to learn the IP. */
static bool is_real_call(struct lane *lane, const struct arrival *at)
{
	uint64_t ahead = at->place.ip - lane->branch.next;

	if (likely(ahead > IDIOM_NEAR && place_is_start(&at->place) &&
		   !(at->place.routine->traits & TRAIT_STUB)))
		return true;
	if (idiom_replaces_return(at->code, at->size)) {
		lane_top(lane)->return_jumps = true;
		return false;
	}
	if (idiom_drops_return(at->code, at->size))
		return false;
	return ahead > 1 || place_is_start(&at->place);
}

/* Pops the innermost call if it returns to @ip in the usual way. */
static bool plain_return(struct callstack *cs, struct lane *lane, uint64_t ip)
{
	struct frame *top = lane_top(lane);
	uint16_t traits = top->traits;

	if (top->return_ip != ip || top->return_jumps || top->loaded_sp ||
	    frame_is_handler(called_frame(lane)) || called_frame(lane) == lane->stack.frames.at)
		return false;
	if (unlikely(lane->doubts.len))
		doubts_note_return(cs, lane, called_frame(lane) - lane->stack.frames.at, ip);
	if (top->public.kind != PTMOD_FRAME_TAIL)
		stack_reveal(cs, lane);
	pop_call(cs, lane);
	if (traits & TRAIT_SETJMP) {
		lane_top(lane)->setjmp_ip = ip;
		lane->stack.noted = min_u64(lane->stack.noted, lane_top(lane)->public.id - 1);
	}
	return true;
}

/*
 * A signal handler returns to a few instructions that call sigreturn. A call that a handler put in,
 * as Go does to preempt, returns to the function that was interrupted.
 */
static void return_from_handler(struct callstack *cs, struct lane *lane, const struct place *place)
{
	struct frame handler = *called_frame(lane);
	struct frame *frame;

	pop_call(cs, lane);
	if (depth_of(lane) &&
	    (handler.return_ip == place->ip ||
	     (place->routine && place->routine == frame_routine(lane_top(lane))))) {
		lane->branch = handler.interrupted;
		lane->interruption = (struct interruption){ .resume = place->ip, .active = true };
		lane->size = 0;
		return;
	}
	frame = stack_enter(cs, lane, place, handler.public.kind, handler.return_ip);
	if (frame) {
		frame->interrupted = handler.interrupted;
		frame->restorer = handler.public.kind == PTMOD_FRAME_SIGNAL;
	}
}

/* Whatever plain_return() refuses is a retpoline, a switch, a handler's end or an unwinding. */
static void near_return(struct callstack *cs, struct lane *lane, const struct arrival *at)
{
	struct frame *top = lane_top(lane);
	size_t called = called_frame(lane) - lane->stack.frames.at;

	if (likely(plain_return(cs, lane, at->place.ip)))
		return;
	if (top->return_jumps) {
		top->return_jumps = false;
		jump(cs, lane, at, true);
	} else if (top->loaded_sp) {
		nonlocal_switch(cs, lane, &at->place);
	} else if (doubts_note_return(cs, lane, called, at->place.ip) &&
		   !frame_is_handler(called_frame(lane))) {
		nonlocal_refute(cs, lane, &at->place);
	} else if (frame_is_handler(called_frame(lane))) {
		return_from_handler(cs, lane, &at->place);
	} else {
		nonlocal_return(cs, lane, &at->place);
	}
}

/* Pops the innermost handler, and expects the flow where that took it away. */
static bool leave_handler(struct callstack *cs, struct lane *lane)
{
	for (size_t i = depth_of(lane); i--;) {
		const struct frame *frame = &lane->stack.frames.at[i];

		if (frame_is_handler(frame)) {
			lane->interruption = (struct interruption){ .resume = frame->return_ip,
								    .active = true,
								    .trap = frame->trap };
			lane->branch = frame->interrupted;
			stack_pop_to(cs, lane, i, 0);
			return true;
		}
	}
	return false;
}

/* Without a handler's frame to leave, the trace began inside that handler. */
static void far_return(struct callstack *cs, struct lane *lane, const struct arrival *at)
{
	uint64_t ahead = at->place.ip - lane->branch.next;

	lane->branch.kind = BRANCH_NONE;
	/* An IRET to the next instruction serialises, and a far return there loads CS. */
	if (ahead <= IDIOM_NEAR && !place_is_start(&at->place))
		return;
	if (leave_handler(cs, lane))
		return;
	stack_pop_to(cs, lane, 0, 0);
	stack_underflow(cs, lane, &at->place, PTMOD_FRAME_SYSCALL);
}

/* A system call that is restarted resumes at its own SYSCALL, and not after it. */
static bool resumes(const struct lane *lane, const struct place *place)
{
	uint64_t resume = lane->interruption.resume;

	if (place->ip == resume || place->ip == resume - SYSCALL_SIZE)
		return true;
	/* The kernel or the hypervisor emulated the instruction. */
	return place->ip - resume <= INSN_MAX_LENGTH && place->mapping == lane->mapping &&
	       place->ip != lane->interruption.to && !place_is_start(place);
}

static bool is_linux_code(const struct place *place, const char *symbol)
{
	return is_kernel_address(place->ip) && place->routine &&
	       !strcmp(place->routine->public.function->symbol, symbol);
}

static void enter_handler(struct callstack *cs, struct lane *lane, const struct place *place,
			  enum ptmod_frame_kind kind)
{
	struct branch interrupted = lane->branch;
	struct frame *frame;

	if (!lane->interruption.far_call)
		lane->branch.ip = lane->interruption.resume;
	frame = stack_enter(cs, lane, place, kind, lane->interruption.resume);
	if (frame) {
		frame->interrupted = interrupted;
		frame->trap = lane->interruption.trap || is_linux_code(place, "asm_exc_int3");
	}
}

/* Whether the file has a call of @place at @ip, where the flow was interrupted. */
static bool hides_call(const struct callstack *cs, const struct lane *lane, uint64_t ip,
		       const struct place *place)
{
	const struct ptmod_mapping *mapping =
		ptmod_mapping_get(cs->routines->trace, lane->branch.mapping);
	struct function_code code;

	return mapping && object_peek(mapping->object, ip - mapping->bias, CALL_SIZE, &code) &&
	       code.size == CALL_SIZE && *code.bytes == OP_CALL &&
	       ip + CALL_SIZE + (int32_t)load_le(code.bytes + 1, 4) == place->ip;
}

/*
 * A probe's handler deals with the instruction that its INT3 hides: it makes the call, or sends the
 * flow to a copy, which jumps or traps back. Returns whether that is what happened.
 */
static bool leave_probe(struct callstack *cs, struct lane *lane, const struct arrival *at)
{
	const struct place *place = &at->place;
	uint64_t site = lane->interruption.resume - lane->interruption.far_call;

	if (place->ip == lane->interruption.to ||
	    !(is_kernel_address(place->ip) ?
		      lane->interruption.trap && is_kernel_address(site) :
		      !is_kernel_address(site) && hides_call(cs, lane, site, place)))
		return false;
	lane->branch.ip = site;
	if (!is_kernel_address(site) ||
	    (place_is_start(place) && !is_linux_code(place, "kprobe_insn_page")))
		enter(cs, lane, at, PTMOD_FRAME_CALL, site + CALL_SIZE, NULL);
	else
		tail_call(cs, lane, at);
	return true;
}

/* Returns whether the flow is back where it was taken away, with its branch still to apply. */
static bool end_interruption(struct callstack *cs, struct lane *lane, const struct arrival *at)
{
	const struct place *place = &at->place;
	struct interruption *interruption = &lane->interruption;
	bool traced = lane->state == LANE_RUNNING;

	if (!resumes(lane, place) && lane_top(lane)->restorer && !is_kernel_address(place->ip) &&
	    depth_of(lane) > 1)
		leave_handler(cs, lane);
	interruption->active = false;
	if (resumes(lane, place))
		return true;
	if (leave_probe(cs, lane, at))
		return false;
	if (interruption->far_call && (traced || is_kernel_address(place->ip))) {
		enter_handler(cs, lane, place, PTMOD_FRAME_SYSCALL);
	} else if (interruption->execs) {
		stack_pop_to(cs, lane, 0, PTMOD_CALL_UNWOUND);
		switches_note_start(cs, lane);
		stack_begin(cs, lane, place, false);
	} else if (place->ip == interruption->to) {
		enter_handler(cs, lane, place, PTMOD_FRAME_INTERRUPT);
	} else if (place_is_start(place) || !place->routine) {
		enter_handler(cs, lane, place,
			      is_kernel_address(place->ip) || lane->context.guest ?
				      PTMOD_FRAME_INTERRUPT :
				      PTMOD_FRAME_SIGNAL);
	} else if (!nonlocal_unwind(cs, lane, place)) {
		stack_underflow(cs, lane, place, PTMOD_FRAME_CALL);
	}
	return false;
}

/* The flow comes back into the address filters: by a return, or by a call from outside. */
static void come_inside(struct callstack *cs, struct lane *lane, const struct arrival *at)
{
	if (plain_return(cs, lane, at->place.ip))
		return;
	lane->branch = (struct branch){ 0 };
	if (!place_is_start(&at->place) && nonlocal_unwind(cs, lane, &at->place))
		return;
	if (place_is_start(&at->place) || !at->place.routine)
		enter(cs, lane, at, PTMOD_FRAME_CALL, 0, NULL);
	else
		stack_underflow(cs, lane, &at->place, PTMOD_FRAME_CALL);
}

/* A process's entry point has no callers, so no pass ahead is spent on finding them. */
static bool is_root(const struct arrival *at)
{
	return idiom_starts_process(at->code, at->size) ||
	       (place_is_start(&at->place) && (at->place.routine->traits & TRAIT_ROOT));
}

static void begin(struct callstack *cs, struct lane *lane, const struct arrival *at)
{
	bool called = lane->started && (place_is_start(&at->place) || !at->place.routine);

	lane->interruption.active = false;
	if (is_root(at))
		switches_note_start(cs, lane);
	stack_begin(cs, lane, &at->place, !called && !is_root(at));
}

/* The kernel returns to user mode. With @execs, perhaps into a new program. */
static void return_far(struct callstack *cs, struct lane *lane, const struct arrival *at)
{
	far_return(cs, lane, at);
	lane->kernel.far_return_tsc = cs->tsc;
	if (lane->interruption.active && depth_of(lane))
		lane->interruption.execs = (lane_top(lane)->traits & TRAIT_EXECS) || is_root(at);
}

static void call(struct callstack *cs, struct lane *lane, const struct arrival *at)
{
	if (lane_top(lane)->loaded_sp && lane_top(lane)->traits & TRAIT_HANDS_OVER)
		switches_hand_over(cs, lane, &at->place);
	else if (is_real_call(lane, at))
		enter(cs, lane, at, PTMOD_FRAME_CALL, lane->branch.next, NULL);
}

static void apply(struct callstack *cs, struct lane *lane, const struct arrival *at)
{
	/* Leaving one handler may take up a far return that an interrupt came after. */
	while (unlikely(lane->interruption.active || lane->branch.kind == BRANCH_FAR_RETURN) &&
	       depth_of(lane)) {
		if (lane->interruption.active && !end_interruption(cs, lane, at))
			return;
		if (lane->branch.kind == BRANCH_FAR_RETURN)
			return_far(cs, lane, at);
	}
	if (unlikely(!depth_of(lane))) {
		begin(cs, lane, at);
		return;
	}
	switch (lane->branch.kind) {
	case BRANCH_CALL:
		call(cs, lane, at);
		break;
	case BRANCH_RETURN:
		near_return(cs, lane, at);
		break;
	case BRANCH_OUTSIDE:
		come_inside(cs, lane, at);
		break;
	default:
		if (lane->branch.kind == BRANCH_INDIRECT || at->place.mapping != lane->mapping ||
		    at->place.ip - lane->first >= lane->size)
			jump(cs, lane, at, lane->branch.kind == BRANCH_INDIRECT);
	}
}

void branch_arrive(struct callstack *cs, struct lane *lane, const struct arrival *at)
{
	if (unlikely(lane->state != LANE_RUNNING))
		switches_outside(cs, lane);
	/* A return from a handler takes up the branch that was interrupted. */
	do
		apply(cs, lane, at);
	while (unlikely(lane->interruption.active) && !cs->error);
	/* The flow has got into a frame that had no name, which settles what it is. */
	if (unlikely(lane_top(lane) && lane_top(lane)->masked)) {
		stack_suspend(cs, lane, depth_of(lane) - 1);
		stack_unmask(cs, &lane->stack, depth_of(lane) - 1);
		stack_resume(cs, lane, depth_of(lane) - 1);
	}
}

/* An event names no mapping, so its address can be placed only in that of the last block. */
static const struct place *place_nearby(struct callstack *cs, struct lane *lane, uint64_t ip)
{
	const struct ptmod_mapping *mapping =
		ptmod_mapping_get(cs->routines->trace, lane->branch.mapping);

	if (!mapping || ip < mapping->first || ip > mapping->last)
		return NULL;
	return routines_place(cs->routines, lane->branch.mapping, ip);
}

/* Applies the last branch, which got to @ip, if that can be done without seeing the code there. */
static void apply_branch_early(struct callstack *cs, struct lane *lane, uint64_t ip)
{
	const struct place *place;

	if (lane_top(lane)->loaded_sp)
		return;
	if (lane->branch.kind == BRANCH_CALL) {
		place = place_nearby(cs, lane, ip);
		if (!place || !place_is_start(place) || (place->routine->traits & TRAIT_STUB))
			return;
		stack_enter(cs, lane, place, PTMOD_FRAME_CALL, lane->branch.next);
	} else if (lane->branch.kind != BRANCH_RETURN || !plain_return(cs, lane, ip)) {
		return;
	}
	lane->branch.kind = BRANCH_NONE;
	lane->size = 0;
}

bool branch_take_mark(struct callstack *cs, struct lane *lane, uint64_t ip)
{
	struct frame *top = lane_top(lane);
	struct sideband_mark mark;

	/* An interrupt came before or after the breakpoint. */
	if (lane->mark.ip == ip && (lane->interruption.active || lane->mark.kind != MARK_NONE))
		return false;
	mark = lane_next_mark(cs, lane);
	if (mark.kind == MARK_NONE || mark.ip != ip)
		return false;
	lane->mark = mark;
	if (mark.kind == MARK_STACK_OUT)
		lane->stack.pointer = mark.value;
	if (top && mark.kind == MARK_GOROUTINE)
		top->loaded_sp = true;
	if (top && top->loaded_sp && (mark.kind == MARK_GOROUTINE || mark.kind == MARK_STACK_IN))
		return true;
	if (mark.kind == MARK_STACK_IN)
		lane->stack.pointer = 0;
	lane->mark.kind = MARK_NONE;
	return true;
}

void branch_interrupt(struct callstack *cs, struct lane *lane, uint64_t ip, uint64_t to)
{
	if (!depth_of(lane))
		return;
	if (lane->branch.kind == BRANCH_FAR_RETURN && !lane->interruption.active) {
		/* One interrupt follows another: the first is over. */
		if (!is_kernel_address(ip) || !is_kernel_address(lane->branch.ip) ||
		    ip != lane->branch.next)
			leave_handler(cs, lane);
	}
	if (lane->interruption.active) {
		/* Keep the first place to come back to; nothing has run since. */
		lane->interruption.to = to;
		lane->interruption.far_call &= ip != lane->interruption.resume;
		return;
	}
	/* The time in a breakpoint on its first instruction is not the function's. */
	if (lane->branch.kind != BRANCH_CALL || lane->mark.ip != ip)
		apply_branch_early(cs, lane, ip);
	lane->interruption = (struct interruption){ .resume = ip, .to = to, .active = true };
}

void branch_finish(struct callstack *cs, struct lane *lane)
{
	if (depth_of(lane) && lane->interruption.active && lane->branch.kind == BRANCH_CALL &&
	    lane->mark.ip == lane->interruption.resume)
		apply_branch_early(cs, lane, lane->mark.ip);
}

/* The callee is not traced, but gets a frame, so that its return is recognised. */
static void call_outside(struct callstack *cs, struct lane *lane, uint64_t target)
{
	static const struct place untraced;

	stack_push(cs, lane, place_nearby(cs, lane, target) ?: &untraced, PTMOD_FRAME_CALL,
		   lane->branch.next);
}

/* Tracing stops at a branch, so no next block will tell what the branch did. */
void branch_disable(struct callstack *cs, struct lane *lane, uint64_t target)
{
	uint32_t kind = lane->branch.kind;

	if (!depth_of(lane) || lane->interruption.active)
		return;
	if (kind == BRANCH_CALL)
		call_outside(cs, lane, target);
	if (cs->error)
		return;
	stack_reveal(cs, lane);
	lane->branch.kind = BRANCH_OUTSIDE;
	if (kind == BRANCH_FAR_RETURN) {
		if (!leave_handler(cs, lane))
			stack_pop_to(cs, lane, 0, 0);
	} else if (kind == BRANCH_RETURN && frame_is_handler(called_frame(lane))) {
		leave_handler(cs, lane);
	} else if (kind == BRANCH_RETURN || (kind != BRANCH_CALL && !lane_top(lane)->return_ip)) {
		/* After a tail call outside, no return to an unknown caller could be recognised. */
		pop_call(cs, lane);
	}
}
