// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Lanes, stacks and frames are saved whole, so that a new field needs no line here unless it is a
 * pointer or an index. Those are replaced on the way out, and checked on the way in.
 */
#include "callstack/parking.h"
#include "callstack/saved_stacks.h"
#include "recording/trace.h"

struct saved_routine routine_save(const struct routine *routine)
{
	struct saved_routine saved = { routine->public.ip, routine->public.mapping,
				       ROUTINE_UNNAMED };

	if (routine->public.function)
		saved.kind = ROUTINE_FUNCTION;
	else if (routine->public.name != routine->name)
		saved.kind = ROUTINE_INLINED;
	else if (!strcmp(routine->name, AMBIGUOUS_NAME))
		saved.kind = ROUTINE_AMBIGUOUS;
	return saved;
}

int routines_remake(struct routines *routines, const struct saved_routine *saved)
{
	const struct routine *routine;
	struct place place;

	if (saved->kind == ROUTINE_FUNCTION)
		return routines_find_place(routines, saved->mapping, saved->ip, &place) ?:
			       place.routine ? (int)place.routine->public.index + 1 :
					       0;
	routine = saved->kind == ROUTINE_AMBIGUOUS ?
			  routines_ambiguous(routines) :
			  routines_unnamed(routines, saved->mapping, saved->ip);
	return routine ? (int)routine->public.index + 1 : -ENOMEM;
}

static void save_stack(const struct stack *stack, struct byte_writer *out)
{
	struct stack copy = *stack;

	memset(&copy.frames, 0, sizeof(copy.frames));
	bytes_put(out, &copy, sizeof(copy));
	bytes_put_u64(out, stack->frames.len);
	vec_for_each(frame, &stack->frames) {
		struct frame saved = *frame;

		saved.public.routine = NULL;
		bytes_put_u64(out, frame->public.routine->index);
		bytes_put(out, &saved, sizeof(saved));
	}
}

static void save_lane(const struct lane *lane, struct byte_writer *out)
{
	struct lane copy = *lane;

	copy.public.context = NULL;
	memset(&copy.stack, 0, sizeof(copy.stack));
	memset(&copy.doubts, 0, sizeof(copy.doubts));
	bytes_put(out, &copy, sizeof(copy));
	save_stack(&lane->stack, out);
}

/* Groups are made anew, so a stack takes the doubts of its own along. */
static void save_parking(const struct parking *parking, struct byte_writer *out)
{
	uint64_t count = 0;

	parking_for_each(parked, parking) count++;
	bytes_put_u64(out, count);
	parking_for_each(parked, parking)
	{
		struct stack stack = parked->stack;

		for (size_t i = 0; i < parked->nr_members; i++)
			stack.in_doubt |=
				parking->groups.at[parked->members[i].group].doubted > stack.parked;
		save_stack(&stack, out);
	}
	bytes_put_map(out, &parking->owners);
}

void stacks_save(const struct callstack *cs, struct byte_writer *out)
{
	bytes_put_u64(out, cs->moment);
	bytes_put_u64(out, cs->tsc);
	bytes_put_u64(out, cs->nr_frames);
	bytes_put_u64(out, cs->lanes.len);
	vec_for_each(lane, &cs->lanes)
		save_lane(*lane, out);
	bytes_put_map(out, &cs->lane_index);
	bytes_put_u64(out, cs->by_stream.len);
	vec_for_each(lane, &cs->by_stream)
		bytes_put_u64(out, *lane ? (*lane)->public.index + 1 : 0);
	save_parking(&cs->parking, out);
}

static bool is_sound(const struct frame *frame, size_t nr_routines)
{
	return frame->public.kind <= PTMOD_FRAME_SIGNAL && frame->masked <= nr_routines &&
	       frame->interrupted.kind <= BRANCH_OUTSIDE;
}

/* @stack has its frames even after a failure. */
static void restore_stack(const struct callstack *cs, struct stack *stack, struct byte_reader *in,
			  bool parked)
{
	size_t count, nr_routines = cs->routines->all.len;

	bytes_get(in, stack, sizeof(*stack));
	memset(&stack->frames, 0, sizeof(stack->frames));
	stack->noted = 0;
	count = bytes_get_count(in, sizeof(struct frame));
	in->no_memory |= !!vec_reserve(&stack->frames, count);
	in->failed |= in->no_memory || (parked && stack->resumes_in >= count);
	while (stack->frames.len < count && !in->failed) {
		struct frame *frame = &stack->frames.at[stack->frames.len++];
		uint64_t routine = bytes_get_u64(in);

		bytes_get(in, frame, sizeof(*frame));
		in->failed |= routine >= nr_routines || !is_sound(frame, nr_routines) ||
			      (frame->hidden && (parked || stack->frames.len < count));
		frame->public.routine = in->failed ? NULL : &cs->routines->all.at[routine]->public;
	}
}

static void restore_lane(struct callstack *cs, struct byte_reader *in)
{
	struct lane *lane = malloc(sizeof(*lane));

	if (!lane || vec_push(&cs->lanes, lane)) {
		free(lane);
		in->failed = in->no_memory = true;
		return;
	}
	bytes_get(in, lane, sizeof(*lane));
	memset(&lane->doubts, 0, sizeof(lane->doubts));
	lane->public.context = &lane->context;
	lane->public.index = cs->lanes.len - 1;
	restore_stack(cs, &lane->stack, in, false);
}

static void restore_lanes(struct callstack *cs, struct byte_reader *in)
{
	for (size_t count = bytes_get_count(in, sizeof(struct lane)); count && !in->failed; count--)
		restore_lane(cs, in);
	bytes_get_map(in, &cs->lane_index);
	for (size_t i = 0; i < cs->lane_index.cap; i++)
		in->failed |= cs->lane_index.slots[i].value > cs->lanes.len;
	for (size_t count = bytes_get_count(in, sizeof(uint64_t)); count && !in->failed; count--) {
		uint64_t lane = bytes_get_u64(in);

		in->failed |= lane > cs->lanes.len;
		if (vec_push(&cs->by_stream, lane && !in->failed ? cs->lanes.at[lane - 1] : NULL))
			in->failed = in->no_memory = true;
	}
}

int stacks_restore(struct callstack *cs, struct byte_reader *in)
{
	cs->moment = bytes_get_u64(in);
	cs->tsc = bytes_get_u64(in);
	cs->nr_frames = bytes_get_u64(in);
	restore_lanes(cs, in);
	for (size_t left = bytes_get_count(in, sizeof(struct stack)); left && !in->failed; left--) {
		struct stack stack;

		restore_stack(cs, &stack, in, true);
		if (!in->failed && parking_add(&cs->parking, &stack))
			in->failed = in->no_memory = true;
		vec_free(&stack.frames);
	}
	bytes_get_map(in, &cs->parking.owners);
	return bytes_status(in);
}

int stacks_restore_from(struct callstack *cs, const struct byte_writer *saved)
{
	struct byte_reader in;

	if (saved->failed || !saved->bytes.len)
		return saved->failed ? -ENOMEM : 0;
	in = bytes_reader(saved);
	return stacks_restore(cs, &in);
}

void inferred_callers_save(const struct inferred_callers *inferred, struct byte_writer *out)
{
	bytes_put_vec(out, &inferred->callers);
	bytes_put_map(out, &inferred->outermost);
	bytes_put_vec(out, &inferred->returns);
	bytes_put_map(out, &inferred->doubts);
}

static bool values_are_at_most(const struct map *map, size_t limit)
{
	for (size_t i = 0; i < map->cap; i++) {
		if ((uint32_t)map->slots[i].value > limit)
			return false;
	}
	return true;
}

/* Each list leads only to earlier entries, and so has an end. */
int inferred_callers_restore(struct inferred_callers *inferred, struct byte_reader *in)
{
	bytes_get_vec(in, &inferred->callers);
	bytes_get_map(in, &inferred->outermost);
	bytes_get_vec(in, &inferred->returns);
	bytes_get_map(in, &inferred->doubts);
	for (size_t i = 0; i < inferred->callers.len; i++)
		in->failed |= inferred->callers.at[i].inner > i ||
			      inferred->callers.at[i].callee_kind > PTMOD_FRAME_SIGNAL;
	for (size_t i = 0; i < inferred->returns.len; i++)
		in->failed |= inferred->returns.at[i].before > i;
	in->failed |= !values_are_at_most(&inferred->outermost, inferred->callers.len) ||
		      !values_are_at_most(&inferred->doubts, inferred->returns.len);
	return bytes_status(in);
}

uint64_t saved_stacks_layout(void)
{
	return sizeof(struct frame) | sizeof(struct stack) << 16 | sizeof(struct lane) << 32 |
	       sizeof(struct inferred_caller) << 48;
}
