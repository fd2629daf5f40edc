// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The larger the stacks, the further apart the checkpoints: so they take at most a fixed part of
 * the trace's size and of the time to decode it, however many threads and goroutines there are.
 */
#include <zstd.h>

#include "callstack/checkpoints.h"
#include "recording/trace.h"
#include "util/search.h"

/* Bytes of trace between two checkpoints: at least, and for each byte that one takes. */
#define MIN_DISTANCE ((uint64_t)128 << 10)
#define DISTANCE_PER_PACKED_BYTE 128
#define DISTANCE_PER_UNPACKED_BYTE 16

/* However long the trace, they take about this much memory at most. */
#define MAX_PACKED_BYTES ((uint64_t)64 << 20)
#define MAX_UNPACKED_SIZE ((uint32_t)256 << 20)

static int pack(struct checkpoints *checkpoints, const void *bytes, size_t size,
		struct packed *packed)
{
	size_t room = ZSTD_compressBound(size), done;

	if (vec_reserve(&checkpoints->packed, room))
		return -ENOMEM;
	done = ZSTD_compressCCtx(checkpoints->packer,
				 checkpoints->packed.at + checkpoints->packed.len, room, bytes,
				 size, 1);
	if (ZSTD_isError(done))
		return -ENOMEM;
	*packed = (struct packed){ checkpoints->packed.len, done, size };
	checkpoints->packed.len += done;
	return 0;
}

/* Replaces what @into holds. */
static int unpack(const struct checkpoints *checkpoints, ZSTD_DCtx *unpacker,
		  const struct packed *packed, struct byte_writer *into)
{
	size_t size = packed->unpacked_size;

	into->bytes.len = 0;
	if (packed->offset > checkpoints->packed.len || size > MAX_UNPACKED_SIZE ||
	    packed->size > checkpoints->packed.len - packed->offset)
		return -EBADMSG;
	if (!unpacker || vec_reserve(&into->bytes, size + 1))
		return -ENOMEM;
	if (ZSTD_decompressDCtx(unpacker, into->bytes.at, size,
				checkpoints->packed.at + packed->offset, packed->size) != size)
		return -EBADMSG;
	into->bytes.len = size;
	return 0;
}

int checkpoints_begin(struct checkpoints *checkpoints)
{
	checkpoints_free(checkpoints);
	checkpoints->due_at = MIN_DISTANCE;
	checkpoints->packer = ZSTD_createCCtx();
	return checkpoints->packer ? vec_push(&checkpoints->all, (struct checkpoint){ 0 }) :
				     -ENOMEM;
}

int checkpoints_note_routine(struct checkpoints *checkpoints, const struct ptmod_routine *routine)
{
	uint64_t *bits = vec_slot(&checkpoints->active, routine->index / 64);

	if (!bits)
		return -ENOMEM;
	*bits |= 1ull << routine->index % 64;
	return 0;
}

static int end_interval(struct checkpoints *checkpoints)
{
	size_t size = checkpoints->active.len * sizeof(uint64_t);

	checkpoints->active.len = 0;
	if (!checkpoints->knows_routines)
		return 0;
	return pack(checkpoints, checkpoints->active.at, size,
		    &checkpoints->all.at[checkpoints->all.len - 1].routines);
}

static int note_open_frames(struct checkpoints *checkpoints, const struct callstack *cs)
{
	vec_for_each(lane, &cs->lanes) {
		vec_for_each(frame, &(*lane)->stack.frames) {
			if (checkpoints_note_routine(checkpoints, frame->public.routine))
				return -ENOMEM;
		}
	}
	return 0;
}

static int write_state(struct byte_writer *out, const struct callstack *cs,
		       const struct ptmod_flow *flow)
{
	size_t size = cs->routines->trace->streams.len * sizeof(struct stream_position);

	if (vec_reserve(&out->bytes, size))
		return -ENOMEM;
	flow_tell(flow, (struct stream_position *)out->bytes.at);
	out->bytes.len = size;
	stacks_save(cs, out);
	return out->failed ? -ENOMEM : 0;
}

int checkpoints_offer(struct checkpoints *checkpoints, const struct callstack *cs,
		      struct ptmod_flow *flow, uint64_t tsc)
{
	uint64_t all = ptmod_trace_info(cs->routines->trace)->trace_bytes;
	uint64_t done = ptmod_flow_totals(flow)->trace_bytes, cost = checkpoints->packed.len;
	struct checkpoint checkpoint = { .tsc = tsc, .nr_frames = cs->nr_frames };
	struct byte_writer *out = &checkpoints->scratch;
	int status;

	if (done < checkpoints->due_at)
		return 0;
	out->bytes.len = 0;
	status = write_state(out, cs, flow);
	if (!status && out->bytes.len <= MAX_UNPACKED_SIZE) {
		status =
			end_interval(checkpoints) ?:
				pack(checkpoints, out->bytes.at, out->bytes.len, &checkpoint.state);
		status = status ?: vec_push(&checkpoints->all, checkpoint);
		if (!status && checkpoints->knows_routines)
			status = note_open_frames(checkpoints, cs);
	}
	cost = checkpoints->packed.len - cost + sizeof(checkpoint);
	checkpoints->due_at =
		done + max_u64(max_u64(MIN_DISTANCE, out->bytes.len * DISTANCE_PER_UNPACKED_BYTE),
			       cost * max_u64(DISTANCE_PER_PACKED_BYTE, all / MAX_PACKED_BYTES));
	return status;
}

static void free_scratch(struct checkpoints *checkpoints)
{
	vec_free(&checkpoints->active);
	vec_free(&checkpoints->scratch.bytes);
	ZSTD_freeCCtx(checkpoints->packer);
	checkpoints->packer = NULL;
}

int checkpoints_end(struct checkpoints *checkpoints, const struct ptmod_totals *totals)
{
	int status = end_interval(checkpoints);

	checkpoints->totals = *totals;
	checkpoints->complete = !status;
	free_scratch(checkpoints);
	return status;
}

int checkpoints_restore(const struct checkpoints *checkpoints, size_t index, struct callstack *cs,
			struct stream_position *positions)
{
	ZSTD_DCtx *unpacker = ZSTD_createDCtx();
	struct byte_writer state = { 0 };
	int status = unpack(checkpoints, unpacker, &checkpoints->all.at[index].state, &state);

	if (!status) {
		struct byte_reader in = { .at = state.bytes.at,
					  .end = state.bytes.at + state.bytes.len };

		bytes_get(&in, positions, cs->routines->trace->streams.len * sizeof(*positions));
		status = stacks_restore(cs, &in);
	}
	vec_free(&state.bytes);
	ZSTD_freeDCtx(unpacker);
	return status;
}

size_t checkpoints_before_time(const struct checkpoints *checkpoints, uint64_t tsc)
{
	return partition_point(i, 1, checkpoints->all.len, checkpoints->all.at[i].tsc < tsc) - 1;
}

size_t checkpoints_before_frame(const struct checkpoints *checkpoints, uint64_t id)
{
	return partition_point(i, 1, checkpoints->all.len, checkpoints->all.at[i].nr_frames < id) -
	       1;
}

bool checkpoints_have_gaps(const struct checkpoints *checkpoints)
{
	vec_for_each(checkpoint, &checkpoints->all) {
		if (checkpoint->nr_gaps)
			return true;
	}
	return false;
}

static bool has_any(const struct byte_writer *bits, const uint32_t *indices, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (indices[i] / 8 < bits->bytes.len &&
		    bits->bytes.at[indices[i] / 8] >> indices[i] % 8 & 1)
			return true;
	}
	return false;
}

int checkpoints_select(const struct checkpoints *checkpoints, const struct routines *routines,
		       struct matcher *matcher, bool gaps, interval_set *intervals)
{
	ZSTD_DCtx *unpacker = ZSTD_createDCtx();
	struct byte_writer bits = { 0 };
	VEC(uint32_t) wanted = { 0 };
	int status = checkpoints_select_range(checkpoints, checkpoints->all.len, 0, intervals);

	for (size_t i = 0; i < routines->all.len && !status; i++) {
		status = matcher_test(matcher, &routines->all.at[i]->public);
		if (status > 0)
			status = vec_push(&wanted, i);
	}
	for (size_t i = 0; i < checkpoints->all.len && !status; i++) {
		const struct checkpoint *checkpoint = &checkpoints->all.at[i];

		status = unpack(checkpoints, unpacker, &checkpoint->routines, &bits);
		intervals->at[i] |=
			(gaps && checkpoint->nr_gaps) || has_any(&bits, wanted.at, wanted.len);
	}
	vec_free(&wanted);
	vec_free(&bits.bytes);
	ZSTD_freeDCtx(unpacker);
	return status;
}

int checkpoints_select_range(const struct checkpoints *checkpoints, size_t first, uint64_t last_tsc,
			     interval_set *intervals)
{
	const bool *last = vec_slot(intervals, checkpoints->all.len - 1);

	if (!last)
		return -ENOMEM;
	for (size_t i = first; i < intervals->len && checkpoints->all.at[i].tsc <= last_tsc; i++)
		intervals->at[i] = true;
	return 0;
}

void checkpoints_free(struct checkpoints *checkpoints)
{
	free_scratch(checkpoints);
	vec_free(&checkpoints->all);
	vec_free(&checkpoints->packed);
	*checkpoints = (struct checkpoints){ 0 };
}
