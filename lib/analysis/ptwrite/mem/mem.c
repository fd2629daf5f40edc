// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Follows each thread's registers through the flow. Whatever takes a thread away (an interrupt, a
 * signal, a system call) sets them aside until it comes back to that very instruction.
 */
#include <fnmatch.h>

#include <ptmod/symbols.h>

#include "analysis/ptwrite/thread_state.h"
#include "analysis/ptwrite/mem/handler_pool.h"
#include "analysis/ptwrite/mem/registers.h"

#define MAX_SUSPENDED 8
#define BATCH_REFERENCES 1024
/* Room past a full batch, so that the sink need not check for each reference. */
#define MOST_FROM_A_BLOCK (UINT8_MAX * MEM_MAX_OPS + 2 * (MAX_SUSPENDED + 1))

/* Linux changes the first three, and arch_prctl() the last. */
#define SYSCALL_CHANGES (MEM_BIT(MEM_RAX) | MEM_BIT(MEM_RCX) | MEM_BIT(MEM_R11) | MEM_BIT(MEM_FS))

struct suspended {
	uint64_t ip;
	struct registers registers;
};

struct mem_thread {
	struct data_thread thread;
	struct registers registers;
	VEC(struct suspended) suspended;
	bool away; /* its next block may resume one of @suspended */
};

struct ptmod_mem {
	struct ptmod_trace *trace;
	struct ptmod_mem_opts opts;
	struct ptmod_totals flow_totals;
	struct data_threads threads;
	struct handler_pool *pool;
	struct reference_sink sink;
	struct reference_sink discard; /* for code that does not count; it writes past the batch */
	struct script_cache scripts;
	uint32_t mapping; /* the last that was held against opts.object */
	bool mapping_counts;

	/* The batch that the sink fills. */
	struct mem_thread *state;
	struct ptmod_context context;
	uint64_t tsc;
	struct ptmod_reference references[BATCH_REFERENCES + MOST_FROM_A_BLOCK];
};

static size_t keep_range(struct ptmod_reference *all, size_t len, const struct ptmod_range *range)
{
	size_t kept = 0;

	for (size_t i = 0; i < len; i++) {
		if (!all[i].size || range->first - all[i].address < all[i].size ||
		    (all[i].address >= range->first && all[i].address <= range->last))
			all[kept++] = all[i];
	}
	return kept;
}

static int hand_over(struct ptmod_mem *mem, size_t len, const struct ptmod_event *gap)
{
	struct ptmod_references references = {
		.context = &mem->context,
		.tsc = mem->tsc,
		.at = mem->references,
		.len = len,
		.gap = gap,
	};

	if (!mem->pool)
		return mem->opts.handle(mem->opts.arg, &references);
	references.worker = mem->state->thread.index % mem->opts.workers;
	return handler_pool_submit(mem->pool, &references);
}

static int deliver(struct ptmod_mem *mem)
{
	size_t len = mem->sink.next - mem->references;

	mem->sink.next = mem->references;
	if (mem->opts.range.last)
		len = keep_range(mem->references, len, &mem->opts.range);
	return len ? hand_over(mem, len, NULL) : 0;
}

static int deliver_if_full(struct ptmod_mem *mem)
{
	return mem->sink.next < mem->references + BATCH_REFERENCES ? 0 : deliver(mem);
}

/* All references of a batch share one context and one time. */
static int start_batch(struct ptmod_mem *mem, struct mem_thread *state,
		       const struct ptmod_step *step)
{
	const struct ptmod_context *context = step->context;
	int status;

	if (state == mem->state && step->tsc == mem->tsc &&
	    context->stream == mem->context.stream && context->cr3 == mem->context.cr3 &&
	    context->speculative == mem->context.speculative)
		return deliver_if_full(mem);
	status = deliver(mem);
	mem->state = state;
	mem->context = *context;
	mem->tsc = step->tsc;
	return status;
}

/* Code that is not seen may change any register. */
static void leave(struct ptmod_mem *mem, struct mem_thread *state)
{
	registers_reset(&state->registers, &mem->sink);
	state->away = true;
}

static void drop_suspended(struct ptmod_mem *mem, struct mem_thread *state, size_t keep)
{
	while (state->suspended.len > keep)
		registers_reset(&state->suspended.at[--state->suspended.len].registers, &mem->sink);
}

/* Those that were suspended later than the one that resumes were left by a longjmp. */
static void arrive(struct ptmod_mem *mem, struct mem_thread *state, uint64_t ip)
{
	state->away = false;
	for (size_t i = state->suspended.len; i--;) {
		if (state->suspended.at[i].ip != ip)
			continue;
		drop_suspended(mem, state, i + 1);
		state->registers = state->suspended.at[--state->suspended.len].registers;
		return;
	}
}

static int suspend(struct ptmod_mem *mem, struct mem_thread *state, uint64_t ip)
{
	const struct ptmod_context *context = &state->thread.context;

	if (state->away)
		arrive(mem, state, ip);
	/* Where threads cannot be told apart, another could come to this instruction first. */
	if (ip && context->tid >= 0 && !context->guest) {
		if (state->suspended.len == MAX_SUSPENDED) {
			registers_reset(&state->suspended.at[0].registers, &mem->sink);
			vec_remove(&state->suspended, 0);
		}
		if (vec_push(&state->suspended, (struct suspended){ ip, state->registers }))
			return -ENOMEM;
		state->registers.scan.len = 0;
	}
	leave(mem, state);
	return 0;
}

static struct reference_sink *sink_for(struct ptmod_mem *mem, uint32_t number)
{
	if (!mem->opts.object)
		return &mem->sink;
	if (number != mem->mapping) {
		const struct ptmod_mapping *mapping = ptmod_mapping_get(mem->trace, number);

		mem->mapping = number;
		mem->mapping_counts =
			mapping && !fnmatch(mem->opts.object, mapping->object->name, 0);
	}
	mem->discard.next = mem->sink.next;
	return mem->mapping_counts ? &mem->sink : &mem->discard;
}

static int take_block(struct ptmod_mem *mem, struct mem_thread *state,
		      const struct ptmod_block *block)
{
	const struct script *script = script_of(&mem->scripts, block);

	if (!script)
		return -ENOMEM;
	if (state->away)
		arrive(mem, state, block->ip);
	registers_run(&state->registers, script, block->mapping, sink_for(mem, block->mapping));
	if (state->registers.direction == MEM_UP_AT_CALL &&
	    (block->last_class == PTMOD_CLASS_CALL || block->last_class == PTMOD_CLASS_RETURN))
		state->registers.direction = MEM_UP;
	if (script->ends_in_syscall) {
		state->registers.known &= ~SYSCALL_CHANGES;
		if (suspend(mem, state, block->ip + block->nr_bytes))
			return -ENOMEM;
	} else if (block->last_class >= PTMOD_CLASS_FAR_CALL &&
		   block->last_class <= PTMOD_CLASS_FAR_JUMP) {
		leave(mem, state);
	}
	return deliver_if_full(mem);
}

static int take_event(struct ptmod_mem *mem, struct mem_thread *state,
		      const struct ptmod_event *event)
{
	switch (event->type) {
	case PTMOD_EVENT_PTWRITE:
		registers_learn(&state->registers, event, sink_for(mem, state->registers.mapping));
		break;
	case PTMOD_EVENT_REGISTER:
		if (state->away)
			arrive(mem, state, event->ip);
		if (event->to <= MEM_FS && event->width == 8)
			registers_set(&state->registers, event->to, event,
				      sink_for(mem, state->registers.mapping));
		break;
	case PTMOD_EVENT_GAP:
		return deliver(mem) ?: hand_over(mem, 0, event);
	case PTMOD_EVENT_ASYNC_DISABLED:
	case PTMOD_EVENT_INTERRUPT:
		return suspend(mem, state, event->ip);
	case PTMOD_EVENT_TSX_ABORT:
	case PTMOD_EVENT_STOP:
	case PTMOD_EVENT_DISABLED:
	case PTMOD_EVENT_SWITCH_IN:
	case PTMOD_EVENT_SWITCH_OUT:
		leave(mem, state);
		break;
	default:
		break;
	}
	return 0;
}

int ptmod_mem_step(struct ptmod_mem *mem, const struct ptmod_step *step, struct ptmod_error *err)
{
	struct data_thread *thread;
	int missing = data_threads_step(&mem->threads, step, &thread, err), status;
	struct mem_thread *state;

	if (missing < 0)
		return missing;
	state = (struct mem_thread *)thread;
	status = start_batch(mem, state, step);
	if (missing) {
		drop_suspended(mem, state, 0);
		leave(mem, state);
	}
	if (!status && step->event)
		status = take_event(mem, state, step->event);
	for (size_t i = 0; i < step->nr_blocks && !status; i++)
		status = take_block(mem, state, step->blocks[i]);
	return data_handler_error(status, "references", err);
}

int ptmod_mem_flush(struct ptmod_mem *mem, struct ptmod_error *err)
{
	int status = deliver(mem);

	return data_handler_error(status	    ?:
					  mem->pool ? handler_pool_drain(mem->pool) :
						      0,
				  "references", err);
}

int ptmod_mem_run(struct ptmod_mem *mem, const struct ptmod_decode_opts *opts,
		  const struct ptmod_totals **flow_totals, struct ptmod_error *err)
{
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	int status = ptmod_flow_open(&flow, mem->trace, opts, err);

	if (status)
		return status;
	while (!status && (status = ptmod_flow_next(flow, &step, err)) > 0)
		status = ptmod_mem_step(mem, step, err);
	mem->flow_totals = *ptmod_flow_totals(flow);
	*flow_totals = &mem->flow_totals;
	ptmod_flow_close(flow);
	return status ?: ptmod_mem_flush(mem, err);
}

const struct ptmod_mem_totals *ptmod_mem_totals(const struct ptmod_mem *mem)
{
	return &mem->sink.totals;
}

int ptmod_mem_open(struct ptmod_mem **result, struct ptmod_trace *trace,
		   const struct ptmod_mem_opts *opts, struct ptmod_error *err)
{
	struct ptmod_mem_opts ours;
	struct ptmod_mem *mem;
	int status = sized_import(&ours, sizeof(ours), opts, err);

	if (status)
		return status;
	if (!ours.handle)
		return error_set(err, -EINVAL, "references need a handler: set opts->handle");
	if (ours.workers > PTMOD_MAX_JOBS)
		return error_set(err, -EINVAL, "there can be at most %d workers", PTMOD_MAX_JOBS);
	mem = calloc(1, sizeof(*mem));
	if (!mem)
		return error_nomem(err);
	mem->trace = trace;
	mem->opts = ours;
	mem->sink.next = mem->references;
	mem->sink.keep_unknown = ours.unknown;
	data_threads_init(&mem->threads, trace, sizeof(struct mem_thread));
	status = ours.workers ? handler_pool_start(&mem->pool, &mem->opts) : 0;
	if (status) {
		free(mem);
		return error_set(err, status, "cannot start %u workers; ask for fewer",
				 ours.workers);
	}
	*result = mem;
	return 0;
}

void ptmod_mem_close(struct ptmod_mem *mem)
{
	if (!mem)
		return;
	handler_pool_stop(mem->pool);
	vec_for_each(thread, &mem->threads.all)
		vec_free(&((struct mem_thread *)*thread)->suspended);
	data_threads_free(&mem->threads);
	script_cache_free(&mem->scripts);
	free(mem);
}
