// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The last stack, calls and instructions of the lane that ran last.
 *
 * Which lane that is shows only at the end. So the first lane's history is kept in rings, and if
 * another ran later, that one's in a new pass. Rings have one slot more than was asked for, so
 * that none is empty. They hold copies, as blocks and frames do not outlive their step.
 *
 * Only the end of the trace is read block by block: from the last checkpoint, or as much further
 * back as it takes to fill the rings. If a caught fault is to blame, all is done again up to that.
 */
#include <ptmod/crash.h>

#include "analysis/faults.h"
#include "analysis/kernel_end.h"
#include "callstack/calls.h"
#include "x86/disassemble.h"

struct kept_call {
	struct ptmod_call call;
	struct ptmod_frame frame;
	struct ptmod_event gap;
};

struct kept_insn {
	uint64_t ip, target, tsc;
	uint32_t mapping;
	uint8_t mode, length;
	uint8_t code[INSN_MAX_LENGTH];
};

struct crash {
	struct ptmod_crash public;
	struct ptmod_crash_opts opts;
	const struct ptmod_calls *source;
	struct ptmod_context context;
	uint32_t lane, last_lane; /* the one that is kept, and the one that ran last */
	uint64_t until_tsc; /* all that is later is left out */
	struct frame_cut end; /* and so is all from this frame on */
	int32_t cpu; /* if not -1, the lane is the one that ran last there */
	uint64_t syscall_next_ip; /* if the last instruction is a system call; else 0 */

	VEC(struct ptmod_frame) stack;
	bool cut; /* the stack is kept, in case this is the end */
	size_t nr_uncut; /* of its frames */
	struct kept_call *calls;
	struct kept_insn *insns, last, faulting;
	uint64_t all_calls, all_insns;

	struct ptmod_block fault, block;
	const struct ptmod_block *blocks;
	struct ptmod_step step;
};

static bool is_left_out(const struct crash *crash, uint64_t ip)
{
	return crash->opts.user_only && is_kernel_address(ip);
}

static int keep_stack(struct crash *crash, const struct ptmod_call *call)
{
	if (call->type == PTMOD_CALL_LEAVE) {
		crash->stack.len -= !!crash->stack.len;
		return 0;
	}
	if (crash->cut)
		crash->stack.len = 0;
	crash->cut = false;
	return vec_push(&crash->stack, *call->frame);
}

static int keep_call(void *arg, const struct ptmod_call *call)
{
	struct crash *crash = arg;
	struct kept_call *kept;

	if (frame_cut_take_call(&crash->end, call))
		crash->last_lane = call->lane->index;
	if (call->lane->index != crash->lane || (!call->frame && !call->gap) ||
	    crash->end.reached || call->tsc > crash->until_tsc ||
	    (call->frame && is_left_out(crash, call->frame->routine->ip)))
		return 0;
	if (call->frame && crash->source->rejoining)
		return keep_stack(crash, call);
	/* The end of the trace cuts all frames, and that is the very stack to show. */
	if (call->frame && (call->frame->flags & PTMOD_CALL_CUT)) {
		crash->nr_uncut = crash->cut ? crash->nr_uncut : crash->stack.len;
		crash->cut = true;
		/* It may have become ambiguous since it was entered. */
		if (crash->nr_uncut)
			crash->stack.at[--crash->nr_uncut].flags =
				call->frame->flags & ~PTMOD_CALL_CUT;
		return 0;
	}
	kept = &crash->calls[crash->all_calls++ % (crash->opts.nr_calls + 1)];
	kept->call = *call;
	if (!call->frame) {
		kept->gap = *call->gap;
		kept->call.gap = &kept->gap;
		return 0;
	}
	kept->frame = *call->frame;
	kept->call.frame = &kept->frame;
	return keep_stack(crash, call);
}

static void keep_block(struct crash *crash, const struct ptmod_block *block, uint64_t tsc)
{
	size_t offset = 0;

	for (size_t i = 0; i < block->nr_insns; offset += block->lengths[i++]) {
		struct kept_insn *kept =
			&crash->insns[crash->all_insns++ % (crash->opts.nr_instructions + 1)];

		*kept = (struct kept_insn){ .ip = block->ip + offset,
					    .target = i + 1 == block->nr_insns ? block->target : 0,
					    .tsc = tsc,
					    .mapping = block->mapping,
					    .mode = block->mode,
					    .length = min_u64(block->lengths[i], INSN_MAX_LENGTH) };
		memcpy(kept->code, block->code + offset, kept->length);
		crash->last = *kept;
	}
	crash->syscall_next_ip = block->last_class == PTMOD_CLASS_FAR_CALL ? block->ip + offset : 0;
}

/* A faulting instruction does not retire: it shows only as the address of an interruption. */
static void keep_event(struct crash *crash, const struct ptmod_step *step)
{
	const struct ptmod_event *event = step->event;

	if ((event->type != PTMOD_EVENT_ASYNC_DISABLED && event->type != PTMOD_EVENT_INTERRUPT) ||
	    is_left_out(crash, event->ip))
		return;
	crash->public.interrupted = true;
	crash->public.ip = event->ip;
	crash->public.tsc = step->tsc;
}

static int keep_step(void *arg, const struct ptmod_lane *lane, const struct ptmod_step *whole)
{
	struct crash *crash = arg;
	struct ptmod_step trimmed = *whole, *step = &trimmed;
	size_t first, wanted = crash->opts.nr_instructions + 1;

	if (lane->index == crash->lane && !frame_cut_trim_step(&crash->end, lane, step))
		return 0;
	first = step->nr_blocks;
	if ((crash->opts.pid && step->context->pid != crash->opts.pid) ||
	    (crash->opts.tid && step->context->tid != crash->opts.tid) ||
	    step->tsc > crash->until_tsc)
		return 0;
	/* A block has at least one instruction, so earlier ones would only be overwritten. */
	while (first && wanted)
		wanted -= !is_left_out(crash, step->blocks[--first]->ip);
	if (wanted <= crash->opts.nr_instructions && !crash->end.armed &&
	    (crash->cpu < 0 || step->context->cpu == crash->cpu))
		crash->last_lane = lane->index;
	if (lane->index != crash->lane)
		return 0;
	if (step->event)
		keep_event(crash, step);
	for (size_t i = first; i < step->nr_blocks; i++) {
		if (is_left_out(crash, step->blocks[i]->ip))
			continue;
		keep_block(crash, step->blocks[i], step->tsc);
		crash->context = *step->context;
		crash->public.interrupted = false;
		crash->public.tsc = step->tsc;
	}
	return 0;
}

/* An event names no mapping: try that of the last instruction, and then the process's others. */
static uint32_t find_mapping(struct ptmod_trace *trace, const struct crash *crash)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(trace, crash->last.mapping);
	uint64_t ip = crash->public.ip;
	uint32_t found = 0;

	if (mapping && ip >= mapping->first && ip <= mapping->last)
		return crash->last.mapping;
	for (uint32_t i = 1; (mapping = ptmod_mapping_get(trace, i)); i++) {
		if (ip >= mapping->first && ip <= mapping->last &&
		    mapping->pid == crash->context.pid)
			found = i;
	}
	return found;
}

/* Of bytes that are no instruction, all that could be one are kept. */
static uint8_t insn_length(const struct ptmod_bytes *code, unsigned int mode)
{
	size_t size = min_u64(code->size, INSN_MAX_LENGTH);
	ZydisDecodedInstruction insn;

	return disassemble(code->bytes, size, mode, &insn, NULL) ? insn.length : size;
}

static struct ptmod_block block_of(const struct kept_insn *kept)
{
	return (struct ptmod_block){ .ip = kept->ip,
				     .target = kept->target,
				     .code = kept->code,
				     .lengths = &kept->length,
				     .mapping = kept->mapping,
				     .nr_bytes = kept->length,
				     .nr_insns = 1,
				     .mode = kept->mode };
}

static void locate(struct ptmod_trace *trace, struct crash *crash)
{
	struct ptmod_crash *found = &crash->public;
	const struct ptmod_mapping *mapping;
	struct ptmod_bytes bytes;

	found->context = &crash->context;
	found->last_ip = crash->last.ip;
	found->last_mapping = crash->last.mapping;
	found->nr_frames = crash->stack.len;
	found->nr_calls = min_u64(crash->all_calls, crash->opts.nr_calls);
	found->nr_instructions = min_u64(crash->all_insns, crash->opts.nr_instructions);
	if (!found->interrupted)
		found->ip = crash->last.ip;
	found->mapping = find_mapping(trace, crash);
	mapping = ptmod_mapping_get(trace, found->mapping);
	if (!found->interrupted || !mapping ||
	    ptmod_object_bytes(mapping->object, found->ip - mapping->bias, &bytes) || !bytes.size)
		return;
	crash->faulting = (struct kept_insn){ .ip = found->ip,
					      .mapping = found->mapping,
					      .mode = crash->last.mode,
					      .length = insn_length(&bytes, crash->last.mode) };
	memcpy(crash->faulting.code, bytes.bytes, crash->faulting.length);
	crash->fault = block_of(&crash->faulting);
	found->fault = &crash->fault;
}

static void forget(void *arg)
{
	struct crash *crash = arg;

	crash->all_calls = 0;
	crash->all_insns = 0;
	crash->stack.len = 0;
	crash->cut = false;
	crash->end.reached = false;
	crash->end.passed = false;
}

static int keep_history(struct crash *crash, struct ptmod_calls *calls,
			const interval_set *intervals, struct ptmod_error *err)
{
	struct calls_request request = {
		.handlers = { .arg = crash, .call = keep_call, .step = keep_step },
		.intervals = intervals,
	};
	int status;

	forget(crash);
	status = calls_run(calls, &request, err);
	if (status || crash->last_lane == crash->lane)
		return status;
	crash->lane = crash->last_lane;
	forget(crash);
	return calls_run(calls, &request, err);
}

static bool has_enough(const struct crash *crash)
{
	return crash->all_calls >= crash->opts.nr_calls &&
	       crash->all_insns > crash->opts.nr_instructions;
}

static int keep_end(struct crash *crash, struct ptmod_calls *calls, struct ptmod_error *err)
{
	struct calls_request survey = { .handlers.arg = crash,
					.folding = FOLD_COUNT,
					.start_over = forget,
					.takes_checkpoints = true };
	const struct checkpoints *checkpoints = &calls->checkpoints;
	interval_set intervals = { 0 };
	size_t first;
	int status;

	if (!calls_suit_checkpoints(calls, &survey.view))
		return keep_history(crash, calls, NULL, err);
	status = checkpoints->complete ? 0 : calls_run(calls, &survey, err);
	first = status ? 0 : checkpoints_before_time(checkpoints, crash->until_tsc) + 1;
	for (size_t more = 1; !status && first && !has_enough(crash); more *= 4) {
		first -= min_u64(first, more);
		if (checkpoints_select_range(checkpoints, first, crash->until_tsc, &intervals))
			status = error_nomem(err);
		else
			status = keep_history(crash, calls, &intervals, err);
	}
	vec_free(&intervals);
	return status;
}

static int keep_until(struct crash *crash, struct ptmod_calls *calls, uint64_t tsc,
		      struct ptmod_error *err)
{
	/* No lane has this number, so none is kept that the options leave out. */
	crash->lane = crash->opts.pid || crash->opts.tid || crash->cpu >= 0 ? UINT32_MAX : 0;
	crash->last_lane = crash->lane;
	crash->until_tsc = tsc;
	forget(crash);
	return keep_end(crash, calls, err);
}

static struct thread_end thread_end(const struct crash *crash)
{
	const struct ptmod_calls *calls = crash->source;

	return (struct thread_end){
		.trace = calls->trace,
		.tid = crash->context.guest ? 0 : crash->context.tid,
		.until_tsc = min_u64(crash->until_tsc, calls->decode.to_tsc - 1),
		.last_tsc = crash->public.tsc,
		.syscall_next_ip = crash->syscall_next_ip,
		.frames = crash->stack.at,
		.nr_frames = crash->stack.len,
	};
}

/* The evidence is all in user mode. */
static int keep_until_fault(struct crash *crash, struct ptmod_calls *calls, struct ptmod_error *err)
{
	bool user_only = crash->opts.user_only;
	const struct ptmod_signal *fault = NULL;
	struct thread_end end;
	int status;

	crash->opts.user_only = true;
	status = keep_until(crash, calls, UINT64_MAX, err);
	crash->opts.user_only = user_only;
	end = thread_end(crash);
	if (!status && crash->all_insns)
		fault = faults_blame(&end);
	if (!fault)
		return status || user_only ? status : keep_until(crash, calls, UINT64_MAX, err);
	crash->public.signal = fault;
	crash->public.end_tsc = max_u64(end.last_tsc, fault->tsc);
	crash->opts.tid = fault->tid;
	return keep_until(crash, calls, fault->tsc, err);
}

/* The thread that crashed may have moved since it was last traced. The idle tasks share one id. */
static int keep_until_stop(struct crash *crash, struct ptmod_calls *calls, struct ptmod_error *err)
{
	const struct ptmod_kernel_stop *stop = crash->opts.stop;

	if (stop->kind != PTMOD_STOP_BYSTANDER && stop->tid > 0)
		crash->opts.tid = stop->tid;
	else
		crash->cpu = stop->cpu;
	return keep_until(crash, calls, stop->tsc, err);
}

/* Does it all again, without the handling of the kernel's crash and without the driver. */
static int trim_kernel(struct crash *crash, struct ptmod_calls *calls, struct ptmod_error *err)
{
	const struct ptmod_frame *frame = NULL;

	if (crash->opts.stop)
		frame = kernel_end_at_stop(crash->opts.stop, crash->stack.at, crash->stack.len);
	crash->public.stop = frame ? crash->opts.stop : NULL;
	if (!frame && crash->opts.flags & PTMOD_CRASH_AT_FAULT)
		frame = kernel_end_at_driver(crash->stack.at, crash->stack.len);
	if (!frame)
		return 0;
	crash->end = (struct frame_cut){ .armed = true, .id = frame->id };
	forget(crash);
	return keep_end(crash, calls, err);
}

static int find(struct crash *crash, struct ptmod_calls *calls, struct ptmod_error *err)
{
	struct thread_end end;
	int status;

	if (max_u64(crash->opts.nr_calls, crash->opts.nr_instructions) > PTMOD_CRASH_MAX_HISTORY)
		return error_set(err, -EINVAL, "ask for at most %d calls and instructions",
				 PTMOD_CRASH_MAX_HISTORY);
	crash->calls = calloc(crash->opts.nr_calls + 1, sizeof(*crash->calls));
	crash->insns = calloc(crash->opts.nr_instructions + 1, sizeof(*crash->insns));
	if (!crash->calls || !crash->insns)
		return error_nomem(err);
	crash->source = calls;
	crash->cpu = -1;
	if (crash->opts.stop)
		status = keep_until_stop(crash, calls, err);
	else if (crash->opts.flags & PTMOD_CRASH_AT_FAULT && faults_any_caught(calls->trace))
		status = keep_until_fault(crash, calls, err);
	else
		status = keep_until(crash, calls, UINT64_MAX, err);
	status = status ?: trim_kernel(crash, calls, err);
	if (status)
		return status;
	if (!crash->all_insns)
		return error_set(
			err, -ENODATA,
			"no instruction of that thread was decoded; 'ptdump info' lists the threads, and 'ptdump stat' the gaps");
	end = thread_end(crash);
	if (!crash->public.signal)
		crash->public.signal = faults_last_signal(&end);
	locate(calls->trace, crash);
	return 0;
}

int ptmod_crash_find(struct ptmod_crash **result, struct ptmod_calls *calls,
		     const struct ptmod_crash_opts *opts, struct ptmod_error *err)
{
	struct crash *crash = calloc(1, sizeof(*crash));
	int status;

	if (!crash)
		return error_nomem(err);
	status = sized_import(&crash->opts, sizeof(crash->opts), opts, err);
	if (!status)
		status = find(crash, calls, err);
	if (status) {
		ptmod_crash_free(&crash->public);
		return status;
	}
	*result = &crash->public;
	return 0;
}

const struct ptmod_frame *ptmod_crash_frame(const struct ptmod_crash *found, size_t index)
{
	const struct crash *crash = (const struct crash *)found;

	return index < found->nr_frames ? &crash->stack.at[found->nr_frames - 1 - index] : NULL;
}

const struct ptmod_call *ptmod_crash_call(const struct ptmod_crash *found, size_t index)
{
	const struct crash *crash = (const struct crash *)found;

	if (index >= found->nr_calls)
		return NULL;
	index += crash->all_calls - found->nr_calls;
	return &crash->calls[index % (crash->opts.nr_calls + 1)].call;
}

const struct ptmod_step *ptmod_crash_instruction(struct ptmod_crash *found, size_t index)
{
	struct crash *crash = (struct crash *)found;
	const struct kept_insn *kept;

	if (index >= found->nr_instructions)
		return NULL;
	index += crash->all_insns - found->nr_instructions;
	kept = &crash->insns[index % (crash->opts.nr_instructions + 1)];
	crash->block = block_of(kept);
	crash->blocks = &crash->block;
	crash->step = (struct ptmod_step){ &crash->context, kept->tsc, &crash->blocks, 1, NULL };
	return &crash->step;
}

void ptmod_crash_free(struct ptmod_crash *found)
{
	struct crash *crash = (struct crash *)found;

	if (!crash)
		return;
	vec_free(&crash->stack);
	free(crash->calls);
	free(crash->insns);
	free(crash);
}
