// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Profiles with totals, calls and times, from call stacks.
 *
 * - Each instruction and tick goes to the self cost of one row at most: the one that is running.
 *   That is the row of the symbol that holds the address, as in a profile from counts. Only code
 *   without a symbol, or an inlined function, goes by its frame.
 * - A row's total is added when its outermost open call on a lane ends, so that recursion counts
 *   nothing twice. A row that runs without an open call has its own cost in its total.
 * - By line or address, a call belongs to the row of its call site. Among callers, a call of the
 *   function belongs to the row of the frame below it, and other calls to none.
 */
#include "analysis/profile.h"
#include "callstack/calls.h"

/* What a lane has used up so far. */
struct usage {
	uint64_t instructions, cpu_ticks, off_cpu_ticks;
};

struct open_call {
	const struct ptmod_routine *routine;
	uint32_t row;
	bool inlined;
	struct usage start;
};

struct lane_account {
	VEC(struct open_call) stack;
	struct usage usage;
	uint32_t row; /* that is running */
	uint32_t thread_row;
	/* The place that the lane was last seen in, and its row; NO_ROW if it has no symbol. */
	uint64_t first;
	uint32_t mapping, place_row;
	bool in_place; /* and no frame of its own has been entered or left since */
};

/* How many calls of a row are open. Most are open on one lane only, which spares the map. */
struct openings {
	uint32_t lane, count;
	bool placed; /* the row has the address at which this run first met its routine */
	uint64_t on_other_lanes;
};

/* The row of the routine that starts at an address. Most sums are of a few routines. */
struct entry_row {
	uint64_t ip;
	uint32_t mapping;
	uint32_t row; /* plus one */
};

#define ENTRY_ROW_BITS 13

struct accounting {
	struct ptmod_profile *profile;
	struct routines *routines;
	const uint64_t *tsc; /* of the stacks */
	struct matcher callee; /* if the rows are its callers */
	VEC(struct lane_account) lanes;
	VEC(uint32_t) by_routine; /* the row, plus one */
	struct map by_ip; /* the same */
	VEC(struct entry_row) by_entry; /* a cache */
	VEC(struct openings) openings; /* by row */
	struct map open; /* from lane and row to their count, for the other lanes */
};

static bool is_by(const struct accounting *acct, enum ptmod_profile_by by)
{
	return acct->profile->opts.by == by;
}

static bool is_by_site(const struct accounting *acct)
{
	return is_by(acct, PTMOD_PROFILE_BY_LINE) || is_by(acct, PTMOD_PROFILE_BY_IP);
}

static uint32_t row_of_ip(struct accounting *acct, uint32_t mapping, uint64_t ip)
{
	uint64_t *slot = map_insert(&acct->by_ip, mapping, ip);

	if (slot && !*slot)
		*slot = (uint32_t)(profile_row_at(acct->profile, mapping, ip) + 1);
	return slot ? *slot - 1 : NO_ROW;
}

static noinline uint32_t add_row_of_routine(struct accounting *acct,
					    const struct ptmod_routine *routine)
{
	struct ptmod_profile_row row = { .function = routine->name,
					 .mapping = routine->mapping,
					 .ip = routine->ip };

	if (routine->function || is_by(acct, PTMOD_PROFILE_BY_OBJECT))
		return profile_row_at(acct->profile, routine->mapping, routine->ip);
	return vec_push(&acct->profile->rows, row) ? NO_ROW : acct->profile->rows.len - 1;
}

static uint32_t row_of_routine(struct accounting *acct, const struct ptmod_routine *routine)
{
	uint32_t *slot = vec_slot(&acct->by_routine, routine->index);

	if (unlikely(slot && !*slot))
		*slot = add_row_of_routine(acct, routine) + 1;
	return slot ? *slot - 1 : NO_ROW;
}

/* A routine has the address of whichever process showed it first, perhaps before a time window. */
static void place_row(struct accounting *acct, uint32_t index, uint32_t number)
{
	struct openings *openings = vec_slot(&acct->openings, index);
	struct ptmod_profile_row *row = &acct->profile->rows.at[index];
	const struct ptmod_mapping *old, *new;

	if (!openings || likely(openings->placed))
		return;
	old = ptmod_mapping_get(acct->profile->trace, row->mapping);
	new = ptmod_mapping_get(acct->profile->trace, number);
	if (!old || !new || old->object != new->object)
		return;
	openings->placed = true;
	row->ip =
		is_by(acct, PTMOD_PROFILE_BY_OBJECT) ? new->first : row->ip - old->bias + new->bias;
	row->mapping = number;
}

static bool is_open(const struct accounting *acct, uint32_t lane, uint32_t row)
{
	const struct openings *openings;
	const uint64_t *count;

	if (row >= acct->openings.len)
		return false;
	openings = &acct->openings.at[row];
	if (openings->count && openings->lane == lane)
		return true;
	count = openings->on_other_lanes ? map_find(&acct->open, lane, row) : NULL;
	return count && *count;
}

static int open_row(struct accounting *acct, uint32_t lane, uint32_t row)
{
	struct openings *openings = vec_slot(&acct->openings, row);
	uint64_t *count;

	if (!openings)
		return -ENOMEM;
	if (likely(!openings->count || openings->lane == lane)) {
		openings->lane = lane;
		openings->count++;
		return 0;
	}
	count = map_insert(&acct->open, lane, row);
	if (!count)
		return -ENOMEM;
	++*count;
	openings->on_other_lanes++;
	return 0;
}

static void close_row(struct accounting *acct, uint32_t lane, uint32_t row)
{
	struct openings *openings = &acct->openings.at[row];

	if (likely(openings->count && openings->lane == lane)) {
		openings->count--;
	} else {
		--*map_find(&acct->open, lane, row);
		openings->on_other_lanes--;
	}
}

static void add_total(struct ptmod_profile_row *row, const struct usage *from,
		      const struct usage *to)
{
	row->total += to->instructions - from->instructions;
	row->total_ticks += to->cpu_ticks - from->cpu_ticks;
	row->off_cpu_ticks += to->off_cpu_ticks - from->off_cpu_ticks;
}

static struct lane_account *account_of(struct accounting *acct, const struct ptmod_lane *lane)
{
	while (unlikely(acct->lanes.len <= lane->index)) {
		struct lane_account idle = { .row = NO_ROW, .thread_row = NO_ROW };

		if (vec_push(&acct->lanes, idle))
			return NULL;
	}
	return &acct->lanes.at[lane->index];
}

/* Charges what @lane has used up to @tsc to the row that was running. */
static void charge(struct accounting *acct, struct lane_account *account,
		   const struct ptmod_lane *lane, uint64_t tsc)
{
	/* A cut frame is dated back, and a lane's clock must not follow it. */
	struct usage now = { lane->instructions,
			     max_u64(account->usage.cpu_ticks, lane_cpu_ticks(lane, tsc)),
			     lane->off_cpu_ticks };

	if (account->row != NO_ROW) {
		struct ptmod_profile_row *row = &acct->profile->rows.at[account->row];

		row->self += now.instructions - account->usage.instructions;
		row->self_ticks += now.cpu_ticks - account->usage.cpu_ticks;
		if (!is_open(acct, lane->index, account->row))
			add_total(row, &account->usage, &now);
	}
	account->usage = now;
}

static struct open_call *innermost(const struct lane_account *account)
{
	return account->stack.len ? &account->stack.at[account->stack.len - 1] : NULL;
}

static uint32_t row_of_caller(struct accounting *acct, const struct lane_account *account)
{
	struct ptmod_profile_row nobody = { .function = "[no caller]" };
	uint64_t *slot;

	if (innermost(account))
		return row_of_routine(acct, innermost(account)->routine);
	slot = map_insert(&acct->by_ip, 0, 0);
	if (slot && !*slot && !vec_push(&acct->profile->rows, nobody))
		*slot = acct->profile->rows.len;
	return slot ? *slot - 1 : NO_ROW;
}

/* Stores the row that a call belongs to, which may be none. */
static int row_of_call(struct accounting *acct, struct lane_account *account,
		       const struct ptmod_call *call, uint32_t *row)
{
	const struct ptmod_frame *frame = call->frame;

	if (acct->callee.name) {
		int matches = matcher_test(&acct->callee, frame->routine);

		if (matches <= 0)
			return matches;
		*row = row_of_caller(acct, account);
		if (*row != NO_ROW)
			place_row(acct, *row, frame->site_mapping);
	} else if (is_by(acct, PTMOD_PROFILE_BY_THREAD)) {
		if (account->thread_row == NO_ROW)
			account->thread_row =
				profile_row_of_thread(acct->profile, call->lane->context);
		*row = account->thread_row;
	} else if (!is_by_site(acct)) {
		if (unlikely(frame->flags & PTMOD_CALL_INFERRED) && innermost(account))
			place_row(acct, innermost(account)->row, frame->site_mapping);
		*row = row_of_routine(acct, frame->routine);
	} else if (frame->site) {
		*row = row_of_ip(acct, frame->site_mapping, frame->site);
	} else {
		return 0;
	}
	return *row == NO_ROW ? -ENOMEM : 0;
}

/* An inferred frame was not seen to be called, and one that is resumed has been counted. */
static bool is_new_call(const struct ptmod_frame *frame)
{
	return !(frame->flags & (PTMOD_CALL_INFERRED | PTMOD_CALL_RESUMED)) &&
	       !(((const struct routine *)frame->routine)->traits & TRAIT_THUNK);
}

static int account_enter(struct accounting *acct, struct lane_account *account,
			 const struct ptmod_call *call)
{
	struct open_call entered = { call->frame->routine, NO_ROW,
				     call->frame->kind == PTMOD_FRAME_INLINE, account->usage };
	int status = row_of_call(acct, account, call, &entered.row);

	if (!status && entered.row != NO_ROW) {
		status = open_row(acct, call->lane->index, entered.row);
		acct->profile->rows.at[entered.row].calls += is_new_call(call->frame);
	}
	return status ?: vec_push(&account->stack, entered);
}

static void account_leave(struct accounting *acct, struct lane_account *account, uint32_t lane)
{
	const struct open_call *left = &account->stack.at[--account->stack.len];

	if (left->row == NO_ROW)
		return;
	close_row(acct, lane, left->row);
	if (!is_open(acct, lane, left->row))
		add_total(&acct->profile->rows.at[left->row], &left->start, &account->usage);
}

static uint32_t running_row(const struct lane_account *account)
{
	const struct open_call *top = innermost(account);

	if (account->in_place && account->place_row != NO_ROW && !(top && top->inlined))
		return account->place_row;
	return top ? top->row : NO_ROW;
}

static int account_call(void *arg, const struct ptmod_call *call)
{
	struct accounting *acct = arg;
	struct lane_account *account;
	int status = 0;

	if (call->type != PTMOD_CALL_ENTER && call->type != PTMOD_CALL_LEAVE)
		return 0;
	account = account_of(acct, call->lane);
	if (!account)
		return -ENOMEM;
	charge(acct, account, call->lane, call_tsc(call));
	if (call->type == PTMOD_CALL_ENTER)
		status = account_enter(acct, account, call);
	else
		account_leave(acct, account, call->lane->index);
	account->in_place &= call->frame->kind == PTMOD_FRAME_INLINE;
	if (!is_by_site(acct) || !account->stack.len)
		account->row = running_row(account);
	return status;
}

/* Code without a symbol is told apart by the address at which it was called, if there is one. */
static int find_place_row(struct accounting *acct, struct lane_account *account,
			  const struct lane *lane)
{
	const struct open_call *top = innermost(account);
	const struct place *place;

	if (top && top->routine->function && top->routine->ip == lane->first &&
	    top->routine->mapping == lane->mapping) {
		account->place_row = top->row;
		return 0;
	}
	place = routines_place(acct->routines, lane->mapping, lane->first);
	if (!place)
		return -ENOMEM;
	account->place_row = NO_ROW;
	if (place->routine)
		account->place_row = row_of_routine(acct, &place->routine->public);
	else if (!top || top->routine->function || is_by(acct, PTMOD_PROFILE_BY_OBJECT))
		account->place_row = row_of_ip(acct, lane->mapping, lane->first);
	else
		return 0;
	return account->place_row == NO_ROW ? -ENOMEM : 0;
}

/* Code without a symbol has no known end, so the stacks do not see it run on into a function. */
static int credit_overrun(struct accounting *acct, const struct lane_account *account,
			  const struct lane *lane, const struct ptmod_block *block)
{
	const struct place *place =
		routines_place(acct->routines, block->mapping, ptmod_block_last_ip(block));
	uint64_t ip = block->ip, count = 0;
	struct ptmod_profile_row *rows;
	uint32_t row;

	if (!place || !place->routine || place->first <= block->ip || account->row == NO_ROW)
		return place ? 0 : -ENOMEM;
	for (size_t i = 0; i < block->nr_insns; ip += block->lengths[i++])
		count += ip >= place->first;
	row = row_of_routine(acct, &place->routine->public);
	if (row == NO_ROW)
		return -ENOMEM;
	rows = acct->profile->rows.at;
	rows[account->row].self -= count;
	rows[row].self += count;
	rows[row].total += is_open(acct, lane->public.index, row) ? 0 : count;
	return 0;
}

static int account_place(void *arg, const struct lane *lane, const struct ptmod_block *block)
{
	struct accounting *acct = arg;
	struct lane_account *account = account_of(acct, &lane->public);
	int status = 0;

	if (!account)
		return -ENOMEM;
	if (!account->in_place || account->first != lane->first ||
	    account->mapping != lane->mapping) {
		status = find_place_row(acct, account, lane);
		account->first = lane->first;
		account->mapping = lane->mapping;
		account->in_place = true;
		if (running_row(account) != NO_ROW)
			place_row(acct, running_row(account), lane->mapping);
		if (running_row(account) != account->row) {
			charge(acct, account, &lane->public, *acct->tsc);
			account->row = running_row(account);
		}
	}
	if (unlikely(lane->size == 1 && lane->first == block->ip && block->nr_insns > 1) && !status)
		status = credit_overrun(acct, account, lane, block);
	return status;
}

static uint32_t row_of_sum(struct accounting *acct, const struct call_sum *sum)
{
	struct entry_row *known =
		vec_slot(&acct->by_entry, sum->ip * 0x9e3779b97f4a7c15ull >> (64 - ENTRY_ROW_BITS));
	const struct routine *routine;
	uint32_t index;

	if (likely(known && known->ip == sum->ip && known->mapping == sum->mapping && known->row))
		return known->row - 1;
	routine = call_sum_routine(acct->routines, sum);
	index = known && routine ? row_of_routine(acct, &routine->public) : NO_ROW;
	if (index == NO_ROW)
		return NO_ROW;
	place_row(acct, index, sum->mapping);
	*known = (struct entry_row){ sum->ip, sum->mapping, index + 1 };
	return index;
}

static int add_sum(struct accounting *acct, uint32_t lane, const struct call_sum *sum)
{
	uint32_t index = row_of_sum(acct, sum);
	struct ptmod_profile_row *row;

	if (index == NO_ROW)
		return -ENOMEM;
	row = &acct->profile->rows.at[index];
	row->calls += sum->calls;
	row->self += sum->self;
	row->total += is_open(acct, lane, index) ? 0 : sum->total;
	return 0;
}

static int account_folded(void *arg, const struct lane *lane, const struct stretch *stretch,
			  const struct call_sum *sums)
{
	struct accounting *acct = arg;
	struct lane_account *account = account_of(acct, &lane->public);
	int status = 0;

	if (!account)
		return -ENOMEM;
	if (is_by(acct, PTMOD_PROFILE_BY_THREAD)) {
		acct->profile->rows.at[account->thread_row].calls += stretch->folded_frames;
		return 0;
	}
	/* They are not the running row's. */
	account->usage.instructions += stretch->folded_instructions;
	for (size_t i = 0; i < stretch->nr_sums && !status; i++)
		status = add_sum(acct, lane->public.index, &sums[stretch->first_sum + i]);
	return status;
}

static int account_instruction(void *arg, const struct lane *lane, uint32_t mapping, uint64_t ip,
			       uint64_t tsc)
{
	struct accounting *acct = arg;
	struct lane_account *account = account_of(acct, &lane->public);

	if (!account)
		return -ENOMEM;
	charge(acct, account, &lane->public, tsc);
	account->row = row_of_ip(acct, mapping, ip);
	return account->row != NO_ROW ? 0 : -ENOMEM;
}

static void accounting_free(struct accounting *acct)
{
	vec_for_each(account, &acct->lanes)
		vec_free(&account->stack);
	vec_free(&acct->lanes);
	vec_free(&acct->by_routine);
	vec_free(&acct->by_entry);
	vec_free(&acct->openings);
	map_free(&acct->by_ip);
	map_free(&acct->open);
	matcher_free(&acct->callee);
}

static void start_over(void *arg)
{
	struct accounting *acct = arg;

	accounting_free(acct);
	profile_clear(acct->profile);
}

/* A sum knows of recursion by routine only, so it cannot give the total of an object. */
static struct calls_request request_for(struct accounting *acct)
{
	const struct ptmod_profile_opts *opts = &acct->profile->opts;
	struct calls_request request = { .handlers = { .arg = acct, .call = account_call },
					 .start_over = start_over };

	if (is_by_site(acct)) {
		request.instruction = account_instruction;
		return request;
	}
	request.view.stubs = !opts->callers;
	request.view.inlines = opts->inlines;
	request.folded = account_folded;
	request.unfolded = opts->callers;
	if (opts->callers || is_by(acct, PTMOD_PROFILE_BY_THREAD)) {
		request.folding = FOLD_COUNT;
	} else {
		request.folding = is_by(acct, PTMOD_PROFILE_BY_FUNCTION) ? FOLD_SUM : FOLD_NONE;
		request.runs = account_place;
	}
	return request;
}

int ptmod_profile_from_calls(struct ptmod_profile **result, struct ptmod_calls *calls,
			     const struct ptmod_profile_opts *opts, struct ptmod_error *err)
{
	int status = profile_new(result, calls->trace, opts, err);
	struct accounting acct = { .profile = *result,
				   .routines = calls->routines,
				   .tsc = &calls->callstack.tsc };
	struct calls_request request;

	if (status)
		return status;
	acct.callee = (struct matcher){ .trace = calls->trace, .name = acct.profile->opts.callers };
	request = request_for(&acct);
	status = calls_run(calls, &request, err);
	accounting_free(&acct);
	return profile_finish(result, status);
}
