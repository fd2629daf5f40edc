// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Finds the code that a slice needs. Its trace begins at a PSB before its time, and the decoder must
 * get from there to that time, so what ran on the way counts too.
 */
#include <ptmod/index.h>

#include "analysis/thread_code.h"
#include "callstack/idioms.h"
#include "callstack/slice_start.h"
#include "export/slice/slice.h"
#include "image/object.h"

#define SEEN_BITS 10

struct finder {
	struct slice *slice;
	struct thread_code code;
	uint64_t seen[1 << SEEN_BITS]; /* of pages that have been noted */
	bool before_exec;
	bool matched; /* something lies in the slice's time */
};

/* An instruction, or the start of its function, may lie in the next page or the one before. */
static int note_code(struct slice *slice, uint32_t number, uint64_t ip, unsigned int use)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(slice->trace, number);
	uint64_t file = mapping ? object_of(mapping->object)->stored : 0;
	struct usage *usage = &slice->usage;
	uint64_t *uses = file ? map_insert(&usage->files, file, 0) : NULL;

	if (file && !uses)
		return -ENOMEM;
	if (uses)
		*uses |= use;
	for (int64_t near = -1; near <= 1; near++) {
		uint64_t offset = file ? mapping->offset + (ip - mapping->first) : 0;

		if (!map_insert(&usage->pages, (ip >> SLICE_PAGE_SHIFT) + near, 0) ||
		    (file &&
		     !map_insert(&usage->file_pages, file, (offset >> SLICE_PAGE_SHIFT) + near)))
			return -ENOMEM;
	}
	return 0;
}

static always_inline int note_place(struct finder *finder, uint32_t mapping, uint64_t ip)
{
	uint64_t key = (ip >> SLICE_PAGE_SHIFT) ^ (uint64_t)mapping << 36 ^ 1ull << 63;
	uint64_t *seen = &finder->seen[key * 0x9e3779b97f4a7c15ull >> (64 - SEEN_BITS)];

	if (likely(*seen == key))
		return 0;
	*seen = key;
	return note_code(finder->slice, mapping, ip,
			 finder->before_exec ? USED_BEFORE_EXEC : USED_AS_OWN);
}

/* A fault names an instruction that never ran, and a gap names code that is missing. */
static int note_event(struct finder *finder, const struct ptmod_step *step)
{
	const struct ptmod_event *event = step->event;
	uint32_t mapping;

	finder->slice->usage.has_ptwrite |= event->type == PTMOD_EVENT_PTWRITE;
	if (!event->ip || !slice_keeps_thread(finder->slice, step->context->tid))
		return 0;
	thread_code_set(&finder->code, step);
	thread_code_bytes(&finder->code, event->ip, 1, &mapping);
	return note_place(finder, event->gap.mapping ?: mapping, event->ip);
}

static int note_step(struct finder *finder, const struct ptmod_step *step)
{
	struct slice *slice = finder->slice;
	const struct ptmod_context *who = step->context;
	bool before_exec = step->tsc < slice->exec_tsc;
	int status = 0;

	if (step->tsc < slice->stream_starts[who->stream])
		return 0;
	if (before_exec != finder->before_exec)
		memset(finder->seen, 0, sizeof(finder->seen));
	finder->before_exec = before_exec;
	finder->matched |= step->tsc >= slice->decode.from_tsc &&
			   (step->nr_blocks || step->event->type == PTMOD_EVENT_GAP);
	if (step->event)
		return note_event(finder, step);
	if (!map_insert(&slice->usage.lanes, (uint32_t)(who->guest ? who->vm : who->tid),
			who->guest))
		return -ENOMEM;
	for (size_t i = 0; i < step->nr_blocks && !status; i++) {
		slice->usage.has_ptwrite |= idiom_is_ptwrite_bit(step->blocks[i]);
		status = note_place(finder, step->blocks[i]->mapping, step->blocks[i]->ip);
	}
	return status;
}

int slice_find_usage(struct slice *slice)
{
	struct finder finder = { slice, .code.trace = slice->trace };
	struct ptmod_decode_opts opts = slice->decode;
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	int status;

	opts.from_tsc = min_u64(opts.from_tsc, slice->first_tsc);
	status = ptmod_flow_open(&flow, slice->trace, &opts, slice->err);
	if (status)
		return status;
	while ((status = ptmod_flow_next(flow, &step, slice->err)) > 0) {
		if (note_step(&finder, step)) {
			status = error_nomem(slice->err);
			break;
		}
	}
	ptmod_flow_close(flow);
	if (!status && !finder.matched)
		return error_set(slice->err, -ENODATA,
				 "nothing that ran in %s matches; 'ptdump info' lists the threads "
				 "and the time",
				 ptmod_trace_info(slice->trace)->name);
	return status;
}

static bool wants_lane(void *arg, const struct ptmod_context *who)
{
	const struct slice *slice = arg;

	return map_find(&slice->usage.lanes, (uint32_t)(who->guest ? who->vm : who->tid),
			who->guest);
}

static int needs_code(void *arg, uint32_t mapping, uint64_t ip)
{
	struct slice *slice = arg;

	return note_code(slice, mapping, ip,
			 slice->decode.from_tsc < slice->exec_tsc ? USED_BEFORE_EXEC : USED_AS_OWN);
}

/* All of a thread's time needs nothing: it has the same stacks as before. */
int slice_find_start(struct slice *slice, struct byte_writer *start)
{
	struct slice_start_user user = { slice, wants_lane, needs_code };
	struct ptmod_decode_opts opts = slice->decode;
	struct ptmod_calls *calls;
	int status;

	if (opts.to_tsc == UINT64_MAX)
		opts.to_tsc = 0;
	if (!opts.from_tsc && !opts.to_tsc)
		return 0;
	status = ptmod_calls_open(&calls, slice->trace, &opts, slice->err);
	if (status)
		return status;
	ptmod_index_load(calls, NULL);
	status = slice_start_write(calls, &user, start, slice->err);
	ptmod_calls_close(calls);
	return status;
}

bool usage_has_range(const struct usage *usage, uint64_t address, uint64_t size)
{
	uint64_t first = address >> SLICE_PAGE_SHIFT;
	uint64_t count = (address % (1 << SLICE_PAGE_SHIFT) + size) >> SLICE_PAGE_SHIFT;

	/* Only a record without bytes is larger, and costs nothing. */
	if (size > SIDEBAND_MAX_BYTES)
		return true;
	for (uint64_t page = first; page <= first + count; page++) {
		if (map_find(&usage->pages, page, 0))
			return true;
	}
	return false;
}

void usage_free(struct usage *usage)
{
	map_free(&usage->files);
	map_free(&usage->file_pages);
	map_free(&usage->pages);
	map_free(&usage->lanes);
}
