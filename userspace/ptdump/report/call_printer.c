// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Calls are copied into a ring of chunks. Any thread turns a full chunk into text, and one at a
 * time writes the texts in order. A chunk never ends between a call and a return that shares its
 * line, so the output is that of one thread.
 */
#include "cli/clock.h"
#include "report/call_line.h"
#include "report/call_printer.h"

#define CHUNK_CALLS 4096
#define CHUNKS_PER_JOB 3
/* One thread finds the calls, and cannot keep more than these busy. */
#define MAX_JOBS 16

struct copied_call {
	union {
		struct ptmod_frame frame;
		struct ptmod_wait wait;
		const struct ptmod_syscall *syscall;
	};
	uint64_t tsc, ticks;
	uint64_t count; /* the instructions of a frame, or else wait_ticks */
	uint32_t depth;
	uint16_t speaker;
	uint8_t type, cause;
};

/* A lane in one context. */
struct speaker {
	struct ptmod_context context;
	uint32_t lane;
};

struct chunk {
	struct copied_call calls[CHUNK_CALLS + 1];
	size_t nr_calls;
	VEC(struct speaker) speakers;
	struct out_memory text;
	bool formatted;
};

struct call_printer {
	bool lines;
	struct chunk *chunks, *filling;
	size_t nr_chunks;
	struct line_parts *parts; /* for each thread of the pool */

	/* Its lock guards these counts of chunks, and hands a chunk from one thread to the next. */
	struct thread_pool pool;
	uint64_t nr_filled, nr_taken, nr_written;
	bool writing;
};

static void format_chunk(struct chunk *chunk, bool lines)
{
	/* print_call() tells lanes apart by their address, but only from one call to the next. */
	struct ptmod_lane lanes[2] = { 0 }, *lane = lanes;

	out_divert(&chunk->text);
	for (const struct copied_call *copy = chunk->calls; copy < chunk->calls + chunk->nr_calls;
	     copy++) {
		const struct speaker *speaker = &chunk->speakers.at[copy->speaker];
		struct ptmod_call call = { .type = copy->type,
					   .depth = copy->depth,
					   .tsc = copy->tsc,
					   .ticks = copy->ticks };
		struct ptmod_event gap;

		if (lane->index != speaker->lane)
			lane = &lanes[lane == lanes];
		lane->index = speaker->lane;
		lane->context = &speaker->context;
		call.lane = lane;
		if (likely(copy->type <= PTMOD_CALL_LEAVE)) {
			call.frame = &copy->frame;
			call.instructions = copy->count;
		} else if (copy->type == PTMOD_CALL_GAP) {
			gap = (struct ptmod_event){ .gap.cause = copy->cause };
			call.gap = &gap;
		} else if (copy->type == PTMOD_CALL_SYSCALL) {
			call.syscall = copy->syscall;
		} else {
			call.wait = copy->wait.reason ? &copy->wait : NULL;
			call.wait_ticks = copy->count;
		}
		print_call(&call, lines);
	}
	print_calls_end();
	out_divert(NULL);
}

static bool write_next(struct call_printer *printer)
{
	struct chunk *chunk = &printer->chunks[printer->nr_written % printer->nr_chunks];

	if (printer->writing || !chunk->formatted)
		return false;
	printer->writing = true;
	thread_pool_unlock(&printer->pool);
	out_write_memory(&chunk->text);
	thread_pool_lock(&printer->pool);
	printer->writing = false;
	chunk->formatted = false;
	printer->nr_written++;
	return true;
}

static bool format_next(struct call_printer *printer)
{
	struct chunk *chunk = &printer->chunks[printer->nr_taken % printer->nr_chunks];

	if (printer->nr_taken == printer->nr_filled)
		return false;
	printer->nr_taken++;
	thread_pool_unlock(&printer->pool);
	format_chunk(chunk, printer->lines);
	thread_pool_lock(&printer->pool);
	chunk->formatted = true;
	return true;
}

static bool work(void *arg, unsigned int thread)
{
	struct call_printer *printer = arg;

	line_parts = &printer->parts[thread];
	return write_next(printer) || format_next(printer);
}

/* Hands on the chunk that is being filled, and helps until at most @backlog are unwritten. */
static void submit(struct call_printer *printer, size_t backlog)
{
	thread_pool_lock(&printer->pool);
	printer->nr_filled++;
	thread_pool_wake(&printer->pool);
	while (printer->nr_filled - printer->nr_written > backlog) {
		if (!write_next(printer) && !format_next(printer))
			thread_pool_wait(&printer->pool);
	}
	printer->filling = &printer->chunks[printer->nr_filled % printer->nr_chunks];
	thread_pool_unlock(&printer->pool);
	printer->filling->nr_calls = 0;
	printer->filling->speakers.len = 0;
}

struct call_printer *call_printer_open(unsigned int jobs, bool lines)
{
	struct call_printer *printer = cli_need(calloc(1, sizeof(*printer)));

	jobs = min_u64(jobs, MAX_JOBS);
	printer->lines = lines;
	printer->nr_chunks = (size_t)CHUNKS_PER_JOB * jobs;
	printer->chunks = cli_need(calloc(printer->nr_chunks, sizeof(*printer->chunks)));
	printer->filling = printer->chunks;
	printer->parts = cli_need(
		aligned_alloc(_Alignof(struct line_parts), jobs * sizeof(*printer->parts)));
	memset(printer->parts, 0, jobs * sizeof(*printer->parts));
	/* It is worked out on first use, which must not be on two threads at once. */
	clock_origin_ns();
	thread_pool_init(&printer->pool, work, printer);
	/* If threads cannot be had, the caller's does their work. */
	thread_pool_start(&printer->pool, jobs - 1);
	return printer;
}

static bool is_last_speaker(const struct chunk *chunk, const struct ptmod_lane *lane)
{
	const struct speaker *last;

	if (!chunk->speakers.len)
		return false;
	last = &chunk->speakers.at[chunk->speakers.len - 1];
	/* Padding that differs costs only a copy. */
	return last->lane == lane->index &&
	       !memcmp((const char *)&last->context, (const char *)lane->context,
		       sizeof(last->context));
}

void call_printer_add(struct call_printer *printer, const struct ptmod_call *call)
{
	struct chunk *chunk = printer->filling;
	struct copied_call *copy;

	if (unlikely(chunk->nr_calls >= CHUNK_CALLS) &&
	    (call->type != PTMOD_CALL_LEAVE || chunk->nr_calls > CHUNK_CALLS ||
	     chunk->calls[CHUNK_CALLS - 1].type != PTMOD_CALL_ENTER)) {
		submit(printer, printer->nr_chunks - 1);
		chunk = printer->filling;
	}
	if (unlikely(!is_last_speaker(chunk, call->lane)))
		cli_push(&chunk->speakers,
			 (struct speaker){ *call->lane->context, call->lane->index });
	copy = &chunk->calls[chunk->nr_calls++];
	if (likely(call->frame))
		copy->frame = *call->frame;
	else if (call->type == PTMOD_CALL_SYSCALL)
		copy->syscall = call->syscall;
	else
		copy->wait = call->wait ? *call->wait : (struct ptmod_wait){ 0 };
	copy->tsc = call->tsc;
	copy->ticks = call->ticks;
	copy->count = call->frame ? call->instructions : call->wait_ticks;
	copy->depth = call->depth;
	copy->speaker = chunk->speakers.len - 1;
	copy->type = call->type;
	copy->cause = call->gap ? call->gap->gap.cause : 0;
}

void call_printer_close(struct call_printer *printer)
{
	submit(printer, 0);
	thread_pool_stop(&printer->pool);
	for (size_t i = 0; i < printer->nr_chunks; i++) {
		vec_free(&printer->chunks[i].speakers);
		vec_free(&printer->chunks[i].text.bytes);
	}
	free(printer->chunks);
	free(printer->parts);
	free(printer);
}
