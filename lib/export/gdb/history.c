// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Runs the calls over the threads' windows; those that overlap share a run. A step's calls are
 * reported before the step, so they wait, with their place among its instructions.
 */
#include <ptmod/index.h>

#include "analysis/thread_code.h"
#include "callstack/callstack.h"
#include "export/gdb/history.h"
#include "export/gdb/memory.h"
#include "image/plt.h"
#include "recording/reader.h"

struct waiting {
	struct thread_history *history;
	uint64_t instructions; /* of its lane, before it */
	struct history_item item;
};

struct reader {
	struct map active; /* from a thread of this run to its history */
	VEC(struct waiting) waiting;
	struct thread_code code;
	uint64_t limit;
};

static struct thread_history *history_of(struct reader *reader, const struct ptmod_context *who)
{
	const uint64_t *slot = who->guest ? NULL : map_find(&reader->active, who->pid, who->tid);

	return slot ? (struct thread_history *)(uintptr_t)*slot : NULL;
}

/* Drops items until a block is first and at most @limit instructions are left, or that one block. */
static int trim(struct thread_history *history, uint64_t limit)
{
	size_t count = 0;

	for (; count < history->items.len; count++) {
		const struct history_item *item = &history->items.at[count];

		if (item->type == HISTORY_BLOCK) {
			if (history->instructions <= limit ||
			    (limit && history->instructions == item->block.nr_insns))
				break;
			history->instructions -= item->block.nr_insns;
			history->at_limit = true;
		}
		if (item->type == HISTORY_LEAVE)
			history->stack.len -= !!history->stack.len;
		if (item->type == HISTORY_ENTER && vec_push(&history->stack, item->frame))
			return -ENOMEM;
	}
	history->items.len -= count;
	if (count)
		memmove(history->items.at, history->items.at + count,
			history->items.len * sizeof(*history->items.at));
	return 0;
}

/* Frames from before the window are reported as copies, so the lane's own is looked up. */
static uint64_t return_ip_of(const struct ptmod_call *call)
{
	const struct stack *stack = &((const struct lane *)call->lane)->stack;

	if (call->depth < stack->frames.len &&
	    stack->frames.at[call->depth].public.id == call->frame->id)
		return stack->frames.at[call->depth].return_ip;
	return 0;
}

static int take_call(void *arg, const struct ptmod_call *call)
{
	struct reader *reader = arg;
	struct waiting waiting = { history_of(reader, call->lane->context),
				   call->lane->instructions, .item.type = HISTORY_GAP };
	const struct ptmod_frame *frame = call->frame;

	if (!waiting.history || (frame ? is_kernel_address(frame->routine->ip) : !call->gap))
		return 0;
	if (frame) {
		waiting.item.type = call->type == PTMOD_CALL_ENTER ? HISTORY_ENTER : HISTORY_LEAVE;
		waiting.item.frame = (struct kept_frame){
			frame->routine->function, frame->routine->ip, frame->site,
			return_ip_of(call),	  frame->kind,	      .flags = frame->flags
		};
	}
	return vec_push(&reader->waiting, waiting);
}

static bool is_in_plt(const struct ptmod_mapping *mapping, uint64_t ip)
{
	struct plts plts = plts_of(mapping->object);

	return plts_hold(&plts, ip - mapping->bias);
}

/*
 * gdb would keep a frame for a PLT stub, and "step" would wait in vain for a callee without lines to
 * return to it. The same goes for the dynamic linker, which jumps to what it has looked up.
 */
static void judge_jump(struct ptmod_trace *trace, struct thread_history *history,
		       const struct ptmod_block *target)
{
	struct history_item *item = history->items.at + history->items.len - 1;
	const struct ptmod_mapping *mapping;
	const struct ptmod_function *from;
	uint64_t ip;

	while (item->type != HISTORY_BLOCK)
		item--;
	mapping = item->block.last_class == PTMOD_CLASS_JUMP ?
			  ptmod_mapping_get(trace, history->mapping) :
			  NULL;
	if (!mapping)
		return;
	ip = item->block.ip + item->block.nr_bytes - item->block.last_length;
	from = ptmod_function_at(trace, history->mapping, ip);
	if (from && from->flags & PTMOD_FUNCTION_PLT)
		item->block.leaves_stub =
			from != ptmod_function_at(trace, target->mapping, target->ip);
	else if (history->mapping != target->mapping)
		item->block.leaves_stub = is_interpreter(mapping->object) || is_in_plt(mapping, ip);
}

static int add_block(struct reader *reader, struct thread_history *history,
		     const struct ptmod_block *block, uint64_t tsc)
{
	const uint8_t *last_length = &block->lengths[block->nr_insns - 1];
	struct history_item item = {
		HISTORY_BLOCK,
		.block = { block->ip, tsc, block->nr_bytes, block->nr_insns, *last_length,
			   block->last_class,
			   .length_before = block->nr_insns > 1 ? last_length[-1] : 0 }
	};
	uint32_t space = reader->code.context.spaces[0];

	if (history->instructions && space != history->space) {
		if (trim(history, 0))
			return -ENOMEM;
		history->at_limit = false;
		history->has_earlier = false;
	}
	if (history->instructions)
		judge_jump(reader->code.trace, history, block);
	history->space = space;
	history->mapping = block->mapping;
	history->mode = block->mode;
	history->last_tsc = tsc;
	history->instructions += block->nr_insns;
	history->interrupted = false;
	history->has_next = block->last_class == PTMOD_CLASS_FAR_CALL;
	history->next_ip = block->ip + block->nr_bytes;
	if (vec_push(&history->items, item))
		return -ENOMEM;
	return history->instructions / 2 > reader->limit ? trim(history, reader->limit) : 0;
}

/* Hands on those that came before the lane's instruction @place, or that are another lane's. */
static int add_waiting(struct reader *reader, size_t *next, const struct thread_history *running,
		       uint64_t place)
{
	for (; *next < reader->waiting.len; ++*next) {
		const struct waiting *waiting = &reader->waiting.at[*next];

		if (waiting->instructions > place && waiting->history == running)
			break;
		if (vec_push(&waiting->history->items, waiting->item))
			return -ENOMEM;
	}
	return 0;
}

static int take_step(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *step)
{
	struct reader *reader = arg;
	struct thread_history *history = history_of(reader, step->context);
	size_t count = history ? step->nr_blocks : 0, next = 0;
	uint64_t place = lane->instructions;
	int status = 0;

	if (history && is_interruption(step)) {
		history->next_ip = step->event->ip;
		history->has_next = history->interrupted = true;
		history->last_tsc = step->tsc;
	}
	if (count)
		thread_code_set(&reader->code, step);
	for (size_t i = 0; i < count; i++)
		place -= step->blocks[i]->nr_insns;
	for (size_t i = 0; i < count && !status; place += step->blocks[i++]->nr_insns) {
		status = add_waiting(reader, &next, history, place);
		if (!status && !is_kernel_address(step->blocks[i]->ip))
			status = add_block(reader, history, step->blocks[i], step->tsc);
	}
	status = status ?: add_waiting(reader, &next, history, UINT64_MAX);
	reader->waiting.len = 0;
	return status;
}

/* An index is of all processes. Without one, the others need not be decoded. */
static int open_calls(struct ptmod_calls **calls, struct ptmod_trace *trace,
		      struct ptmod_decode_opts opts, int32_t pid, struct ptmod_error *err)
{
	struct ptmod_error problem;
	int status;

	opts.from_tsc = opts.to_tsc = 0;
	opts.pid = opts.tid = 0;
	status = ptmod_calls_open(calls, trace, &opts, err);
	if (status || !ptmod_index_load(*calls, &problem))
		return status ?: 1;
	if (problem.code != -ENOENT && problem.code != -EINVAL)
		trace_warn(trace, "%s", problem.message);
	ptmod_calls_close(*calls);
	*calls = NULL;
	opts.pid = pid;
	return ptmod_calls_open(calls, trace, &opts, err);
}

static int compare_starts(const void *left, const void *right)
{
	const struct thread_history *const *a = left, *const *b = right;

	return compare_u64((*a)->window->from_tsc, (*b)->window->from_tsc);
}

static int read_all(struct reader *reader, struct ptmod_calls *calls, bool indexed,
		    struct thread_history **sorted, size_t count, struct ptmod_error *err)
{
	struct ptmod_calls_handlers handlers = { sizeof(handlers), reader, take_call, take_step };
	int status = 0;

	for (size_t first = 0, end; first < count && !status; first = end) {
		uint64_t to_tsc = sorted[first]->window->to_tsc;

		map_free(&reader->active);
		reader->waiting.len = 0;
		for (end = first; end < count && sorted[end]->window->from_tsc <= to_tsc; end++) {
			const struct thread_window *window = sorted[end]->window;
			uint64_t *slot = map_insert(&reader->active, window->pid, window->tid);

			if (!slot)
				return error_nomem(err);
			*slot = (uintptr_t)sorted[end];
			to_tsc = max_u64(to_tsc, window->to_tsc);
		}
		/* Or each run would begin at the trace's start, as it must where that is refused. */
		if (!indexed && !first && end < count)
			ptmod_index_build(calls, NULL);
		ptmod_calls_set_time(calls, sorted[first]->window->from_tsc, to_tsc);
		status = ptmod_calls_run(calls, NULL, &handlers, err);
	}
	return status;
}

int histories_read(struct thread_history *histories, const struct windows *windows,
		   struct ptmod_trace *trace, const struct ptmod_decode_opts *opts, uint64_t limit,
		   struct ptmod_error *err)
{
	struct reader reader = { .code.trace = trace, .limit = limit };
	struct thread_history *sorted[PTMOD_GDB_MAX_THREADS];
	size_t count = windows->threads.len;
	struct ptmod_calls *calls = NULL;
	int status = open_calls(&calls, trace, *opts, windows->threads.at->pid, err);

	for (size_t i = 0; i < count; i++) {
		histories[i].window = &windows->threads.at[i];
		histories[i].has_earlier = opts->from_tsc > histories[i].window->began;
		sorted[i] = &histories[i];
	}
	qsort((void *)sorted, count, sizeof(struct thread_history *), compare_starts);
	if (status >= 0)
		status = read_all(&reader, calls, status, sorted, count, err);
	for (size_t i = 0; !status && i < count; i++) {
		if (trim(&histories[i], limit))
			status = error_nomem(err);
		histories[i].has_earlier |= histories[i].at_limit;
	}
	ptmod_calls_close(calls);
	map_free(&reader.active);
	vec_free(&reader.waiting);
	return status;
}

void thread_history_free(struct thread_history *history)
{
	vec_free(&history->stack);
	vec_free(&history->items);
}
