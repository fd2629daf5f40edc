// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * gdb rebuilds stacks from the addresses, by these rules:
 *
 * - After a call, or a jump to a function's start, there is a new frame.
 * - After a return it is in the nearest caller with the name of the function that it has come to.
 *   If there is none, the stack begins anew, and learns its callers from later returns.
 * - Any other change of function replaces the innermost frame.
 *
 * Wherever that would give another stack than ours, markers are put in; see markers.h. A stack that
 * cannot be had is begun anew, so that it lacks frames rather than has wrong ones.
 */
#include "export/gdb/btrace.h"
#include "x86/insn.h"

#define MAX_CALLERS 100000

struct builder {
	struct btrace *btrace;
	struct thread_history *history; /* its stack is kept up to date */
	struct gdb_memory *memory;
	VEC(struct kept_frame) left; /* since the last instruction, the innermost first */
	uint16_t left_flags;
	enum ptmod_class last; /* of the last instruction */
	bool gap; /* since then */
	bool failed;
};

static void emit(struct builder *builder, uint64_t first, uint64_t last, enum ptmod_class class)
{
	builder->failed |= vec_push(&builder->btrace->blocks, (struct ptmod_range){ first, last });
	builder->last = class;
}

static void emit_marker(struct builder *builder, int slot, enum marker_insn insn)
{
	uint64_t ip = markers_address(&builder->memory->markers, slot) + insn;

	builder->failed |= slot < 0;
	emit(builder, ip, ip,
	     insn == MARKER_CALL   ? PTMOD_CLASS_CALL :
	     insn == MARKER_RETURN ? PTMOD_CLASS_RETURN :
				     PTMOD_CLASS_OTHER);
}

static void emit_as(struct builder *builder, const struct kept_frame *frame, enum marker_insn insn)
{
	emit_marker(builder, markers_slot_for(&builder->memory->markers, frame->function), insn);
}

static const struct kept_frame *top_frame(const struct builder *builder)
{
	const struct thread_history *history = builder->history;

	return history->stack.len ? &history->stack.at[history->stack.len - 1] : NULL;
}

static void emit_signal(struct builder *builder, const struct kept_frame *interrupted)
{
	if (interrupted)
		emit_as(builder, interrupted, MARKER_CALL);
	emit_marker(builder, MARKER_SIGNAL, MARKER_START);
	emit_marker(builder, MARKER_SIGNAL, MARKER_CALL);
}

static struct insn insn_at(struct builder *builder, uint64_t ip)
{
	uint8_t code[INSN_READ_AHEAD] = { 0 };
	size_t size = memory_read(builder->memory, ip, code, INSN_MAX_LENGTH);
	struct insn insn = insn_decode(code, builder->history->mode);

	return insn.length <= size ? insn : (struct insn){ .kind = INSN_NO_CODE };
}

static bool is_call_between(struct builder *builder, uint64_t ip, uint64_t return_ip)
{
	struct insn insn = insn_at(builder, ip);

	return insn_class(insn.kind) == PTMOD_CLASS_CALL && ip + insn.length == return_ip;
}

/* gdb leaves a function backwards by running to its start. The history goes on at @next in it. */
static void emit_entry(struct builder *builder, const struct kept_frame *frame, uint64_t next)
{
	if (frame->function && next > frame->entry && next - frame->entry < frame->function->size &&
	    insn_at(builder, frame->entry).kind == INSN_PLAIN)
		emit(builder, frame->entry, frame->entry, PTMOD_CLASS_OTHER);
}

/* Of a caller that was inferred, only the return address is known. A direct call comes first. */
static uint64_t find_call(struct builder *builder, const struct kept_frame *frame)
{
	static const uint8_t lengths[] = { 5, 6, 7, 4, 3, 2 };

	if (is_call_between(builder, frame->site, frame->return_ip))
		return frame->site;
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		if (is_call_between(builder, frame->return_ip - lengths[i], frame->return_ip))
			return frame->return_ip - lengths[i];
	}
	return 0;
}

/* The history begins with the calls that are open at the window's start, and their entries. */
static void emit_callers(struct builder *builder)
{
	const struct thread_history *history = builder->history;
	size_t depth = history->stack.len;

	if (!history->has_earlier && depth < 2)
		return;
	emit_marker(builder, MARKER_NOT_LOADED, MARKER_START);
	for (size_t i = depth > MAX_CALLERS ? depth - MAX_CALLERS : 1; i < depth; i++) {
		struct kept_frame *frame = &history->stack.at[i];
		uint64_t site = frame->kind == PTMOD_FRAME_CALL ? find_call(builder, frame) : 0;

		frame->keeps_caller = frame->kind != PTMOD_FRAME_TAIL;
		emit_entry(builder, frame - 1, site);
		if (site)
			emit(builder, site, site, PTMOD_CLASS_CALL);
		else if (frame->kind == PTMOD_FRAME_SIGNAL)
			emit_signal(builder, frame - 1);
		else if (frame->keeps_caller)
			emit_as(builder, frame - 1, MARKER_CALL);
	}
	if (depth && history->items.at->type == HISTORY_BLOCK)
		emit_entry(builder, top_frame(builder), history->items.at->block.ip);
}

static bool have_one_name(const struct kept_frame *a, const struct kept_frame *b)
{
	const char *first = markers_name_of(a->function), *second = markers_name_of(b->function);

	return first && second ? !strcmp(first, second) : first == second;
}

/* Returns once for each frame that gdb would take for the one that goes on. */
static void unwind(struct builder *builder)
{
	const struct kept_frame *left = builder->left.at, *target = top_frame(builder);
	size_t count = builder->left.len;
	bool jumped = builder->last == PTMOD_CLASS_JUMP; /* the marker is then a tail call */

	if (builder->last != PTMOD_CLASS_RETURN)
		emit_marker(builder, MARKER_UNWIND, MARKER_RETURN);
	for (size_t i = !jumped; i < count; i++) {
		if ((!i || left[i - 1].keeps_caller) && have_one_name(&left[i], target))
			emit_as(builder, target, MARKER_RETURN);
	}
	/* gdb may know the interrupted function by an alias, and then its frame is the marker's. */
	if (left[count - 1].kind == PTMOD_FRAME_SIGNAL)
		emit_as(builder, target, MARKER_NOP);
}

/* A return to no caller would cost the returning function its own. */
static void begin_other_stack(struct builder *builder)
{
	const struct kept_frame *left = builder->left.at;

	if (builder->last != PTMOD_CLASS_RETURN)
		emit_marker(builder, MARKER_UNWIND, MARKER_RETURN);
	else if (builder->left.len > 1 && left->keeps_caller)
		emit_as(builder, &left[1], MARKER_RETURN);
	emit_marker(builder, MARKER_OTHER_STACK, MARKER_START);
}

/* The marker keeps gdb from joining the stacks on the two sides, which would be a guess. */
static void emit_gap(struct builder *builder)
{
	uint64_t ip = markers_address(&builder->memory->markers, MARKER_GAP);

	if (builder->btrace->blocks.len)
		emit(builder, ip, ip - 1, PTMOD_CLASS_OTHER);
	emit_marker(builder, MARKER_GAP, MARKER_START);
	builder->btrace->gaps++;
}

static void forget_callers(struct builder *builder)
{
	for (size_t i = builder->history->stack.len; i--;) {
		struct kept_frame *frame = &builder->history->stack.at[i];

		if (frame->flags & PTMOD_CALL_CUT)
			break;
		frame->flags |= PTMOD_CALL_CUT;
		frame->keeps_caller = false;
	}
}

/* Acts on the frames that were left, before a block or before @entered. */
static void settle(struct builder *builder, const struct kept_frame *entered)
{
	bool unwound = builder->left_flags & PTMOD_CALL_UNWOUND;

	if (builder->gap || builder->left_flags & PTMOD_CALL_CUT) {
		/* Frames come and go in code that is not served, too. One gap is for all of that. */
		builder->gap = true;
		forget_callers(builder);
		if (!entered)
			emit_gap(builder);
		builder->gap = entered;
	} else if (!builder->left.len) {
		return;
	} else if (builder->left_flags & PTMOD_CALL_SUSPENDED || (unwound && !top_frame(builder))) {
		begin_other_stack(builder);
		forget_callers(builder);
	} else if (top_frame(builder) &&
		   (unwound || !entered || builder->last == PTMOD_CLASS_RETURN ||
		    builder->left.at[builder->left.len - 1].kind == PTMOD_FRAME_SIGNAL)) {
		unwind(builder);
	}
	builder->left.len = 0;
	builder->left_flags = 0;
}

/* After a signal's handler comes the function that calls sigreturn, in its place. */
static bool is_restorer(const struct builder *builder, const struct kept_frame *frame)
{
	return frame->kind == PTMOD_FRAME_SIGNAL && builder->last == PTMOD_CLASS_RETURN &&
	       !builder->gap && builder->left.len &&
	       builder->left.at[builder->left.len - 1].kind == PTMOD_FRAME_SIGNAL &&
	       !(builder->left_flags & (PTMOD_CALL_CUT | PTMOD_CALL_SUSPENDED));
}

static void enter(struct builder *builder, struct kept_frame frame)
{
	const struct kept_frame *caller = top_frame(builder);
	bool is_new = !(frame.flags & (PTMOD_CALL_INFERRED | PTMOD_CALL_RESUMED));
	bool by_return = builder->last == PTMOD_CLASS_RETURN && !builder->left.len;

	if (is_restorer(builder, &frame)) {
		emit_marker(builder, MARKER_SIGNAL, MARKER_NOP);
		builder->left.len = 0;
		builder->left_flags = 0;
	} else {
		settle(builder, &frame);
		is_new &= !builder->gap;
		if (is_new && frame.kind == PTMOD_FRAME_SIGNAL)
			emit_signal(builder, caller);
		else if (is_new && by_return && caller && frame.kind == PTMOD_FRAME_CALL)
			emit_as(builder, caller, MARKER_CALL); /* a retpoline */
	}
	frame.keeps_caller = is_new && caller;
	if (frame.keeps_caller && frame.kind == PTMOD_FRAME_TAIL)
		frame.keeps_caller =
			builder->last == PTMOD_CLASS_JUMP &&
			(markers_name_of(frame.function) || markers_name_of(caller->function));
	builder->failed |= vec_push(&builder->history->stack, frame);
}

/* A marker takes the place of the jump out of a stub, and so its target that of the stub's frame. */
static void emit_block(struct builder *builder, const struct kept_block *block)
{
	uint64_t last = block->ip + block->nr_bytes - block->last_length;

	builder->btrace->instructions += block->nr_insns;
	if (!block->leaves_stub) {
		emit(builder, block->ip, last, block->last_class);
		return;
	}
	if (block->nr_insns > 1)
		emit(builder, block->ip, last - block->length_before, PTMOD_CLASS_OTHER);
	emit_marker(builder, MARKER_PLT, MARKER_START);
}

static void take_item(struct builder *builder, const struct history_item *item)
{
	switch (item->type) {
	case HISTORY_BLOCK:
		settle(builder, NULL);
		emit_block(builder, &item->block);
		break;
	case HISTORY_ENTER:
		enter(builder, item->frame);
		break;
	case HISTORY_LEAVE:
		if (!top_frame(builder))
			break;
		builder->failed |= vec_push(&builder->left, *top_frame(builder));
		builder->history->stack.len--;
		builder->left_flags |= item->frame.flags;
		break;
	case HISTORY_GAP:
		builder->gap = true;
		break;
	}
}

/* gdb has one memory for all time, so code that has been replaced since is a gap. */
static int drop_replaced_code(struct thread_history *history, struct gdb_memory *memory)
{
	for (size_t i = history->items.len; i--;) {
		struct history_item *item = &history->items.at[i];
		int status;

		if (item->type != HISTORY_BLOCK)
			continue;
		status =
			memory_offer(memory, item->block.ip, item->block.nr_bytes, item->block.tsc);
		if (status < 0)
			return status;
		if (!status)
			item->type = HISTORY_GAP;
	}
	return 0;
}

/* Where the next instruction is unknown, the last one that ran takes its place. */
static void emit_end(struct builder *builder, bool killed)
{
	const struct thread_history *history = builder->history;

	if (builder->gap || builder->left_flags & PTMOD_CALL_CUT) {
		settle(builder, NULL);
		emit_marker(builder, MARKER_GAP, MARKER_NOP);
		return;
	}
	for (int i = 0; history->has_next && i <= (killed && history->interrupted); i++)
		emit(builder, history->next_ip, history->next_ip, PTMOD_CLASS_OTHER);
}

int btrace_make(struct btrace *btrace, struct thread_history *history, struct gdb_memory *memory,
		bool killed)
{
	struct builder builder = { btrace, history, .memory = memory };

	btrace->tid = history->window->tid;
	if (drop_replaced_code(history, memory))
		return -ENOMEM;
	emit_callers(&builder);
	vec_for_each(item, &history->items)
		take_item(&builder, item);
	emit_end(&builder, killed);
	vec_free(&builder.left);
	return builder.failed ? -ENOMEM : 0;
}
