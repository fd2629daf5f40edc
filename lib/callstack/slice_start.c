// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Routines and mappings are known by numbers, and a slice has fewer of both. So the routines are
 * made anew in order of use, and each mapping's number is stored with what tells it from others.
 */
#include "callstack/parking.h"
#include "callstack/slice_start.h"
#include "image/object.h"
#include "recording/reader.h"

/* Visits the numbers of mappings, and if @routines is set, moves the frames' routines to that. */
struct walk {
	struct ptmod_trace *trace;
	struct map numbers; /* writing: to its key; reading: to its number in the slice */
	const struct slice_start_user *user; /* NULL when reading */
	struct routines *routines;
	int status;
};

static uint64_t key_of(const struct ptmod_mapping *mapping)
{
	const struct object *object = object_of(mapping->object);
	const uint64_t words[] = {
		mapping->first,	 mapping->last,
		mapping->offset, mapping->cr3,
		mapping->vmcs,	 mapping->vm,
		object->stored,	 object->public.kind == PTMOD_OBJECT_ANONYMOUS ? object->pid : 0,
	};

	return hash_bytes(object->public.path, strlen(object->public.path),
			  hash_bytes(words, sizeof(words), 0));
}

/* Slices must open in later versions: a change to the saved structs needs a reader of the old. */
static uint64_t layout(void)
{
	static const char first_version[] = "0.1.0";

	return hash_bytes(first_version, strlen(first_version), saved_stacks_layout());
}

static void visit(struct walk *walk, uint32_t *number, uint64_t ip)
{
	const struct ptmod_mapping *mapping;
	uint64_t *slot;

	if (!walk->user) {
		slot = map_find(&walk->numbers, *number, 0);
		*number = slot ? *slot : 0;
		return;
	}
	mapping = ptmod_mapping_get(walk->trace, *number);
	if (!mapping)
		return;
	slot = map_insert(&walk->numbers, *number, 0);
	if (!slot || walk->user->needs(walk->user->arg, *number, ip))
		walk->status = -ENOMEM;
	else
		*slot = *slot ?: key_of(mapping);
}

static const struct ptmod_routine *move_routine(struct walk *walk, const struct routine *routine)
{
	struct saved_routine saved = routine_save(routine);
	int place = routines_remake(walk->routines, &saved);

	visit(walk, &saved.mapping, saved.ip);
	if (place > 0)
		return &walk->routines->all.at[place - 1]->public;
	walk->status = -ENOMEM;
	return &routine->public;
}

static void walk_stack(struct walk *walk, const struct callstack *cs, const struct stack *stack)
{
	vec_for_each(frame, &stack->frames) {
		visit(walk, &frame->public.site_mapping, frame->public.site);
		visit(walk, &frame->interrupted.mapping, frame->interrupted.ip);
		if (!walk->routines)
			continue;
		frame->public.routine = move_routine(walk, frame_routine(frame));
		if (frame->masked)
			frame->masked =
				move_routine(walk, cs->routines->all.at[frame->masked - 1])->index +
				1;
	}
}

static void walk_stacks(struct walk *walk, struct callstack *cs)
{
	vec_for_each(each, &cs->lanes) {
		struct lane *lane = *each;

		if (walk->user && !walk->user->wants(walk->user->arg, &lane->context)) {
			lane->stack.frames.len = 0;
			lane->branch = (struct branch){ 0 };
			lane->size = lane->mapping = 0;
		}
		visit(walk, &lane->mapping, lane->first);
		visit(walk, &lane->branch.mapping, lane->branch.ip);
		walk_stack(walk, cs, &lane->stack);
	}
	parking_for_each(parked, &cs->parking) walk_stack(walk, cs, &parked->stack);
}

/* Both kinds of list lead to earlier entries. These copy one, and return its new head. */
static uint32_t copy_callers(struct walk *walk, struct inferred_callers *to,
			     const struct inferred_callers *from, uint32_t head)
{
	size_t count = 0, end;

	for (uint32_t i = head; i; i = from->callers.at[i - 1].inner)
		count++;
	end = to->callers.len + count;
	if (vec_reserve(&to->callers, count)) {
		walk->status = -ENOMEM;
		return 0;
	}
	to->callers.len = end;
	for (size_t at = end; head; head = from->callers.at[head - 1].inner) {
		struct inferred_caller *caller = &to->callers.at[--at];

		*caller = from->callers.at[head - 1];
		caller->inner = caller->inner ? at : 0;
		visit(walk, &caller->mapping, caller->ip);
	}
	return count ? end : 0;
}

static uint32_t copy_returns(struct walk *walk, struct inferred_callers *to,
			     const struct inferred_callers *from, uint32_t head)
{
	uint64_t ips[DOUBT_RETURNS], *slot;
	size_t count = 0;
	uint32_t last = 0;

	for (; head && count < DOUBT_RETURNS; head = from->returns.at[head - 1].before)
		ips[count++] = from->returns.at[head - 1].ip;
	while (count--) {
		slot = map_insert(&to->return_index, last, ips[count]);
		if (!slot ||
		    (!*slot && vec_push(&to->returns, (struct later_return){ ips[count], last }))) {
			walk->status = -ENOMEM;
			return 0;
		}
		last = *slot = *slot ?: to->returns.len;
	}
	return last;
}

/* A key does not tell when it was, so all stay. The upper half of a value holds flags. */
static void copy_inferred(struct walk *walk, struct inferred_callers *to,
			  const struct inferred_callers *from)
{
	for (int doubts = 0; doubts < 2; doubts++) {
		const struct map *heads = doubts ? &from->doubts : &from->outermost;

		for (const struct map_slot *old = heads->slots;
		     old && old < heads->slots + heads->cap; old++) {
			uint64_t *slot;

			if (!old->used)
				continue;
			slot = map_insert(doubts ? &to->doubts : &to->outermost, old->key1, 0);
			if (slot)
				*slot = (old->value & ~0xffffffffull) |
					(doubts ? copy_returns : copy_callers)(walk, to, from,
									       old->value);
			else
				walk->status = -ENOMEM;
		}
	}
}

static int write_start(struct walk *walk, const struct ptmod_calls *calls, struct callstack *cs,
		       struct byte_writer *out)
{
	struct inferred_callers inferred = { 0 };

	walk_stacks(walk, cs);
	copy_inferred(walk, &inferred, &calls->inferred);
	bytes_put_u64(out, layout());
	bytes_put_map(out, &walk->numbers);
	bytes_put_u64(out, walk->routines->all.len);
	vec_for_each(routine, &walk->routines->all) {
		struct saved_routine saved = routine_save(*routine);

		bytes_put(out, &saved, sizeof(saved));
	}
	inferred_callers_save(&inferred, out);
	stacks_save(cs, out);
	inferred_callers_free(&inferred);
	return out->failed ? -ENOMEM : walk->status;
}

int slice_start_write(struct ptmod_calls *calls, const struct slice_start_user *user,
		      struct byte_writer *out, struct ptmod_error *err)
{
	struct calls_request request = { .folding = FOLD_COUNT };
	struct walk walk = { calls->trace, .user = user, .routines = routines_new(calls->trace) };
	struct callstack *cs = calloc(1, sizeof(*cs));
	struct byte_writer saved = { 0 };
	int status;

	calls->stacks_at_window = &saved;
	status = cs && walk.routines ? calls_run(calls, &request, err) : error_nomem(err);
	calls->stacks_at_window = NULL;
	if (!status) {
		cs->routines = calls->routines;
		if (stacks_restore_from(cs, &saved) || write_start(&walk, calls, cs, out))
			status = error_nomem(err);
	}
	if (cs)
		callstack_free(cs);
	free(cs);
	routines_free(walk.routines);
	map_free(&walk.numbers);
	vec_free(&saved.bytes);
	return status;
}

/* Turns each key into the number that the mapping has here. */
static int read_numbers(struct walk *walk, struct byte_reader *in)
{
	const struct ptmod_mapping *mapping;
	struct map by_key = { 0 };
	int status = 0;

	for (uint32_t i = 1; !status && (mapping = ptmod_mapping_get(walk->trace, i)); i++) {
		uint64_t *slot = map_insert(&by_key, key_of(mapping), 0);

		if (slot)
			*slot = i;
		else
			status = -ENOMEM;
	}
	bytes_get_map(in, &walk->numbers);
	for (size_t i = 0; i < walk->numbers.cap; i++) {
		const uint64_t *number = map_find(&by_key, walk->numbers.slots[i].value, 0);

		walk->numbers.slots[i].value = number ? *number : 0;
	}
	map_free(&by_key);
	return status;
}

static int read_routines(struct walk *walk, struct routines *routines, struct byte_reader *in)
{
	struct saved_routine saved;
	size_t count = bytes_get_count(in, sizeof(saved));

	for (size_t i = 0; i < count; i++) {
		bytes_get(in, &saved, sizeof(saved));
		visit(walk, &saved.mapping, saved.ip);
		routines_remake(routines, &saved);
		if (routines->all.len != i + 1)
			return -EBADMSG;
	}
	return 0;
}

/* What was inferred is known by counts of instructions, which other filters may shift. */
static bool has_same_filters(const struct ptmod_calls *calls)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(calls->trace);
	const struct ptmod_decode_opts *opts = &calls->decode;

	return (!opts->pid || opts->pid == info->slice_pid) &&
	       (!opts->tid || opts->tid == info->slice_tid) && !opts->vm && !opts->vcpu_plus_one &&
	       !opts->cr3 && !opts->side && !opts->guest_pid && !opts->guest_tid &&
	       !opts->guest_name;
}

static int read_start(struct walk *walk, struct ptmod_calls *calls, struct callstack *cs,
		      struct byte_reader *in)
{
	int status = bytes_get_u64(in) == layout() ? read_numbers(walk, in) : -EBADMSG;

	cs->routines = calls->routines;
	status = status ?: read_routines(walk, calls->routines, in);
	status = status ?: inferred_callers_restore(&calls->inferred, in);
	status = status ?: stacks_restore(cs, in);
	calls->has_inferred = !status && has_same_filters(calls);
	if (!calls->has_inferred)
		inferred_callers_free(&calls->inferred);
	if (status)
		return status;
	vec_for_each(caller, &calls->inferred.callers)
		visit(walk, &caller->mapping, caller->ip);
	walk_stacks(walk, cs);
	if (calls->trace->from_tsc)
		stacks_save(cs, &calls->stacks_at_start);
	return calls->stacks_at_start.failed ? -ENOMEM : 0;
}

int slice_start_read(struct ptmod_calls *calls)
{
	struct walk walk = { .trace = calls->trace };
	struct callstack *cs;
	struct byte_reader in;
	int status;

	if (!calls->trace->slice_start.bytes.len)
		return 0;
	cs = calloc(1, sizeof(*cs));
	if (!cs)
		return -ENOMEM;
	in = bytes_reader(&calls->trace->slice_start);
	status = read_start(&walk, calls, cs, &in);
	if (status == -EBADMSG)
		trace_warn(
			calls->trace,
			"the stacks at this slice's start are damaged or from a newer version of "
			"ptmod, so only callers that it returns to are shown");
	callstack_free(cs);
	free(cs);
	map_free(&walk.numbers);
	return status == -EBADMSG ? 0 : status;
}
