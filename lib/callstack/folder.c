// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A stack of the regular calls since the last irregular hop. One that returns is folded into the
 * level below. At an irregular hop, each level that is still open becomes a stretch, so the reader
 * gets those calls too and its stack is right when it meets that hop.
 *
 * A stub stays as a level below its target, as both hops are needed if they are not folded.
 */
#include "callstack/folder.h"
#include "callstack/idioms.h"

/* Far fewer than make a state machine in branches.c. */
#define MAX_FOLDED_TAIL_CALLS 8

static void start_stretch(struct folder *folder, const struct hop *hop)
{
	folder->top = folder->levels;
	/* No place has the number 0, so no return matches. */
	*folder->top = (struct level){ .hop = *hop };
}

void folder_begin(struct folder *folder, uint32_t node)
{
	start_stretch(folder, &(struct hop){ .to = node });
}

static void write_sums(struct folder *folder, struct stretch *stretch)
{
	struct outline *outline = folder->outline;

	if (vec_reserve(&outline->sums, folder->tallied.len)) {
		folder->sites->failed = true;
		return;
	}
	stretch->first_sum = outline->sums.len;
	stretch->nr_sums = folder->tallied.len;
	vec_for_each(number, &folder->tallied) {
		struct tally *tally = &folder->tallies.at[site_at(folder->sites, *number)->routine];
		const struct node *node = site_node(folder->sites, *number);

		outline->sums.at[outline->sums.len++] =
			(struct call_sum){ node->ip, node->mapping, tally->calls, tally->self,
					   tally->total };
		*tally = (struct tally){ .nr_open = tally->nr_open };
	}
	folder->tallied.len = 0;
}

/* Makes a stretch of each level. The innermost ends with @hop. */
static void unfold(struct folder *folder, const struct hop *hop)
{
	size_t count = folder->top - folder->levels + 1;
	struct outline *outline = folder->outline;
	struct stretch *stretch;

	if (vec_reserve(&outline->stretches, count)) {
		folder->sites->failed = true;
		start_stretch(folder, hop);
		return;
	}
	stretch = outline->stretches.at + outline->stretches.len;
	outline->stretches.len += count;
	for (size_t i = 0; i < count; i++) {
		const struct level *level = &folder->levels[i];
		const struct hop *end = i + 1 < count ? &level[1].hop : hop;

		stretch[i] = (struct stretch){ .first = site_block(folder->sites, level->hop.to),
					       .last = site_block(folder->sites, end->from),
					       .instructions = end->position - level->hop.position,
					       .folded_instructions = level->folded_instructions,
					       .folded_frames = level->folded_frames };
		if (i)
			folder->tallies.at[level->routine].nr_open--;
	}
	if (folder->tallied.len)
		write_sums(folder, stretch);
	start_stretch(folder, hop);
}

void folder_end(struct folder *folder, uint32_t node, uint32_t position)
{
	unfold(folder, &(struct hop){ .from = node, .position = position });
}

static noinline void find_entry(struct folder *folder, uint32_t node)
{
	struct site *site = site_at(folder->sites, node);
	const struct tally *tally;

	site_find_entry(folder->sites, node);
	tally = vec_slot(&folder->tallies, site->routine);
	if (!tally || vec_reserve(&folder->tallied, folder->tallies.len + 1))
		site->entry = ENTRY_IRREGULAR;
}

static always_inline struct level *push(struct folder *folder, struct level *top,
					const struct hop *hop, const struct site *to)
{
	top++;
	top->hop = *hop;
	top->routine = to->routine;
	top->folded_instructions = 0;
	top->folded_frames = 0;
	top->is_stub = to->entry == ENTRY_STUB;
	folder->tallies.at[to->routine].nr_open++;
	return top;
}

/* Folds @top, which ends at @position, into the level below. */
static always_inline void pop(struct folder *folder, struct level *top, uint32_t position,
			      bool sums)
{
	struct tally *tally = &folder->tallies.at[top->routine];
	uint32_t total = position - top->hop.position;
	uint32_t self = total - top->folded_instructions;

	top[-1].folded_instructions += total;
	top[-1].folded_frames += top->folded_frames + 1;
	tally->nr_open--;
	if (!sums)
		return;
	folder->tallied.at[folder->tallied.len] = top->hop.to;
	folder->tallied.len += !tally->calls++;
	tally->self += self;
	/* A stub is left before its target is entered. */
	tally->total += top->is_stub ? self : tally->nr_open ? 0 : total;
}

/* Whether a jump out of @top's routine is a plain tail call, or the end of a stub. */
static bool is_regular_jump(const struct folder *folder, const struct level *top,
			    const struct site *from, const struct site *to)
{
	if (top == folder->levels || top->nr_tail_calls >= MAX_FOLDED_TAIL_CALLS)
		return false;
	if (top->is_stub && top->is_called)
		return to->entry >= ENTRY_UNNAMED;
	if (to->entry == ENTRY_UNNAMED)
		return !from->has_any_target && !top->is_stub;
	/* A routine that is running may be rejoined. */
	if (to->entry == ENTRY_FUNCTION)
		return !folder->tallies.at[to->routine].nr_open;
	return to->entry == ENTRY_STUB && !top->is_stub &&
	       folder->sites->routines->all.at[to->routine]->public.function;
}

/* Returns the new top, or NULL if @hop is irregular. */
static always_inline struct level *take_hop(struct folder *folder, struct level *top,
					    const struct hop *hop, bool sums)
{
	const struct site *from = site_at(folder->sites, hop->from);
	const struct site *to = site_at(folder->sites, hop->to);

	if (from->exit == EXIT_RETURN) {
		if (unlikely(to->ip != top->return_ip || to->place != top->return_place))
			return NULL;
		do
			pop(folder, top, hop->position, sums);
		while (unlikely(!top--->is_called));
		return top;
	}
	/* It is a thunk only if the frame began with it. Otherwise it is a jump like any other. */
	if (from->exit == EXIT_MAYBE_THUNK)
		return from->place == to->place && hop->position - top->hop.position > 1 ? top :
											   NULL;
	if (unlikely(to->entry == ENTRY_UNKNOWN))
		find_entry(folder, hop->to);
	if (unlikely(to->entry == ENTRY_IRREGULAR || top == folder->levels + FOLDER_MAX_DEPTH))
		return NULL;
	if (likely(from->exit == EXIT_CALL)) {
		uint32_t return_ip = from->ip + from->nr_bytes;

		if (unlikely(to->ip - return_ip <= IDIOM_NEAR))
			return NULL;
		top = push(folder, top, hop, to);
		top->return_ip = return_ip;
		top->return_place = from->place;
		top->nr_tail_calls = 0;
		top->is_called = true;
		return top;
	}
	if (from->exit == EXIT_IRREGULAR || (from->place == to->place && !top->is_stub) ||
	    !is_regular_jump(folder, top, from, to))
		return NULL;
	top = push(folder, top, hop, to);
	top->return_ip = top[-1].return_ip;
	top->return_place = top[-1].return_place;
	top->nr_tail_calls = top[-1].nr_tail_calls + 1;
	top->is_called = false;
	return top;
}

static always_inline void fold_hops(struct folder *folder, const struct hop *hops, size_t count,
				    bool sums)
{
	struct level *top = folder->top;

	for (const struct hop *hop = hops; hop < hops + count; hop++) {
		struct level *next = take_hop(folder, top, hop, sums);

		if (unlikely(!next)) {
			folder->top = top;
			unfold(folder, hop);
			next = folder->top;
		}
		top = next;
	}
	folder->top = top;
}

/* With nothing folded there is one level, so each hop ends one stretch. */
static void keep_hops(struct folder *folder, const struct hop *hops, size_t count)
{
	struct outline *outline = folder->outline;
	struct hop start = folder->top->hop;
	struct stretch *stretch;

	if (vec_reserve(&outline->stretches, count)) {
		folder->sites->failed = true;
		return;
	}
	stretch = outline->stretches.at + outline->stretches.len;
	outline->stretches.len += count;
	for (size_t i = 0; i < count; i++) {
		stretch[i] = (struct stretch){ .first = site_block(folder->sites, start.to),
					       .last = site_block(folder->sites, hops[i].from),
					       .instructions = hops[i].position - start.position };
		start = hops[i];
	}
	start_stretch(folder, &start);
}

void folder_take(struct folder *folder, const struct hop *hops, size_t count)
{
	if (folder->folding == FOLD_SUM)
		fold_hops(folder, hops, count, true);
	else if (folder->folding == FOLD_COUNT)
		fold_hops(folder, hops, count, false);
	else
		keep_hops(folder, hops, count);
}

void folder_free(struct folder *folder)
{
	vec_free(&folder->tallies);
	vec_free(&folder->tallied);
}
