// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Profiles by function, line or address, from counts or from call stacks.
 *
 * - Each instruction and tick goes to the self cost of one row at most: the one that is running.
 * - A row's total is added when its outermost open call on a lane ends, so that recursion counts
 *   nothing twice.
 * - By line or address, a call belongs to the row of its call site.
 */
#include <ptmod/profile.h>

#include "callstack/calls.h"

#define NO_ROW UINT32_MAX

struct ptmod_profile {
	struct ptmod_trace *trace;
	struct ptmod_profile_opts opts;
	VEC(struct ptmod_profile_row) rows;
	struct map by_key, by_ip; /* to the row, plus one */
};

/* What a lane has used up so far. */
struct usage {
	uint64_t instructions, cpu_ticks, off_cpu_ticks;
};

struct open_call {
	uint32_t row;
	struct usage start;
};

struct lane_account {
	VEC(struct open_call) stack;
	struct usage usage;
	uint32_t row; /* that is running */
};

struct accounting {
	struct ptmod_profile *profile;
	VEC(struct lane_account) lanes;
	VEC(uint32_t) by_routine; /* the row, plus one */
	struct map open; /* from lane and row to how many calls are on the stack */
};

/* Mappings that differ only in their process share their rows. */
static uint64_t code_key(const struct ptmod_mapping *mapping)
{
	uint64_t owner;

	if (!mapping)
		return 0;
	owner = (mapping->vmcs + (uint32_t)mapping->vm) * 0x9e3779b97f4a7c15ull + mapping->cr3;
	return owner * 0xd6e8feb86659fd93ull + mapping->object->index;
}

static uint32_t add_row(struct ptmod_profile *profile, uint64_t key1, uint64_t key2,
			const struct ptmod_profile_row *row)
{
	uint64_t *slot = map_insert(&profile->by_key, key1, key2);

	if (slot && !*slot && !vec_push(&profile->rows, *row))
		*slot = profile->rows.len;
	return slot ? *slot - 1 : NO_ROW;
}

/* NO_ROW means no memory. */
static uint32_t find_row(struct ptmod_profile *profile, uint32_t number, uint64_t ip)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(profile->trace, number);
	struct ptmod_profile_row row = { .mapping = number, .ip = ip };
	const struct ptmod_function *function;
	struct ptmod_source source;

	if (profile->opts.by == PTMOD_PROFILE_BY_IP)
		return add_row(profile, code_key(mapping), ip, &row);
	function = ptmod_function_at(profile->trace, number, ip);
	row.function = function ? function->name : NULL;
	if (profile->opts.by == PTMOD_PROFILE_BY_LINE &&
	    !ptmod_source_at(profile->trace, number, ip, &source)) {
		row.file = source.file;
		row.line = source.line;
		return add_row(profile, code_key(mapping) + ((uint64_t)source.line << 32),
			       (uintptr_t)source.file, &row);
	}
	if (function)
		row.ip = function->address + mapping->bias;
	return add_row(profile, code_key(mapping), (uintptr_t)function, &row);
}

static uint64_t order_value(const struct ptmod_profile_row *row, uint32_t order)
{
	const uint64_t values[] = { row->self, row->total, row->calls, row->self_ticks,
				    row->total_ticks };

	return values[order];
}

/* Ties go by address, so that the order does not depend on which row was made first. */
static int compare_rows(const void *left, const void *right, void *arg)
{
	const struct ptmod_profile_row *a = left, *b = right;
	uint32_t order = *(uint32_t *)arg;

	return compare_u64(order_value(b, order), order_value(a, order)) ?:
		       compare_u64(a->ip, b->ip)			 ?:
		       compare_u64(a->mapping, b->mapping);
}

static int profile_new(struct ptmod_profile **result, struct ptmod_trace *trace,
		       const struct ptmod_profile_opts *theirs, struct ptmod_error *err)
{
	struct ptmod_profile_opts opts;
	int status = sized_import(&opts, sizeof(opts), theirs, err);

	*result = NULL;
	if (status)
		return status;
	if (opts.by > PTMOD_PROFILE_BY_IP || opts.order > PTMOD_ORDER_TOTAL_TIME) {
		error_set(err, -EINVAL, "unknown kind or order of profile; see ptmod/profile.h");
		return -EINVAL;
	}
	*result = calloc(1, sizeof(**result));
	if (!*result)
		return error_nomem(err);
	(*result)->trace = trace;
	(*result)->opts = opts;
	return 0;
}

static int profile_finish(struct ptmod_profile **result, int status)
{
	struct ptmod_profile *profile = *result;

	if (status) {
		ptmod_profile_free(profile);
		*result = NULL;
		return status;
	}
	if (profile->rows.len)
		qsort_r(profile->rows.at, profile->rows.len, sizeof(*profile->rows.at),
			compare_rows, &profile->opts.order);
	if (profile->opts.limit)
		profile->rows.len = min_u64(profile->rows.len, profile->opts.limit);
	/* Only now, so that symbols are loaded just for the rows that are kept. */
	vec_for_each(row, &profile->rows) {
		const struct ptmod_function *function;

		if (profile->opts.by != PTMOD_PROFILE_BY_IP)
			break;
		function = ptmod_function_at(profile->trace, row->mapping, row->ip);
		row->function = function ? function->name : NULL;
	}
	return 0;
}

/* A count that at least @limit distinct addresses reach, so that the rest need no rows. */
static uint64_t least_kept(const struct ptmod_count *counts, size_t nr_counts, uint64_t limit)
{
	size_t by_magnitude[64] = { 0 }, reached = 0;

	for (size_t i = 0; limit && i < nr_counts; i++) {
		if (!i || counts[i].ip != counts[i - 1].ip)
			by_magnitude[63 - __builtin_clzll(counts[i].count | 1)]++;
	}
	for (int bit = 63; limit && bit; bit--) {
		reached += by_magnitude[bit];
		if (reached >= limit)
			return 1ull << bit;
	}
	return 0;
}

int ptmod_profile_from_counts(struct ptmod_profile **result, struct ptmod_trace *trace,
			      const struct ptmod_count *counts, size_t nr_counts,
			      const struct ptmod_profile_opts *opts, struct ptmod_error *err)
{
	int status = profile_new(result, trace, opts, err);
	struct ptmod_profile *profile = *result;
	uint64_t least = 0;

	if (status)
		return status;
	if (profile->opts.by == PTMOD_PROFILE_BY_IP)
		least = least_kept(counts, nr_counts, profile->opts.limit);
	for (size_t i = 0, end; i < nr_counts; i = end) {
		uint64_t sum = 0;

		for (end = i; end < nr_counts && counts[end].ip == counts[i].ip; end++)
			sum += counts[end].count;
		for (; sum >= least && i < end; i++) {
			uint32_t row = find_row(profile, counts[i].mapping, counts[i].ip);

			if (row == NO_ROW)
				return profile_finish(result, error_nomem(err));
			profile->rows.at[row].self += counts[i].count;
		}
	}
	return profile_finish(result, 0);
}

static uint32_t row_of_ip(struct ptmod_profile *profile, uint32_t mapping, uint64_t ip)
{
	uint64_t *slot = map_insert(&profile->by_ip, mapping, ip);

	if (slot && !*slot)
		*slot = (uint32_t)(find_row(profile, mapping, ip) + 1);
	return slot ? *slot - 1 : NO_ROW;
}

static uint32_t row_of_routine(struct accounting *acct, const struct ptmod_routine *routine)
{
	struct ptmod_profile_row row = { .function = routine->name,
					 .mapping = routine->mapping,
					 .ip = routine->ip };
	uint32_t *slot = vec_slot(&acct->by_routine, routine->index);

	if (slot && !*slot && !vec_push(&acct->profile->rows, row))
		*slot = acct->profile->rows.len;
	return slot ? *slot - 1 : NO_ROW;
}

static void add_total(struct ptmod_profile_row *row, const struct usage *from,
		      const struct usage *to)
{
	row->total += to->instructions - from->instructions;
	row->total_ticks += to->cpu_ticks - from->cpu_ticks;
	row->off_cpu_ticks += to->off_cpu_ticks - from->off_cpu_ticks;
}

/* Charges what @lane has used up to @tsc to the row that was running. */
static struct lane_account *charge(struct accounting *acct, const struct ptmod_lane *lane,
				   uint64_t tsc)
{
	struct usage now = { lane->instructions, 0, lane->off_cpu_ticks };
	struct lane_account *account;

	while (unlikely(acct->lanes.len <= lane->index)) {
		struct lane_account idle = { .row = NO_ROW };

		if (vec_push(&acct->lanes, idle))
			return NULL;
	}
	account = &acct->lanes.at[lane->index];
	/* A cut frame is dated back, and a lane's clock must not follow it. */
	now.cpu_ticks = max_u64(account->usage.cpu_ticks, lane_cpu_ticks(lane, tsc));
	if (account->row != NO_ROW) {
		struct ptmod_profile_row *row = &acct->profile->rows.at[account->row];

		row->self += now.instructions - account->usage.instructions;
		row->self_ticks += now.cpu_ticks - account->usage.cpu_ticks;
		/*
		 * A line's own cost is part of its total, unless an open call from it counts that.
		 */
		if (acct->profile->opts.by != PTMOD_PROFILE_BY_FUNCTION) {
			const uint64_t *open = map_find(&acct->open, lane->index, account->row);

			if (!open || !*open)
				add_total(row, &account->usage, &now);
		}
	}
	account->usage = now;
	return account;
}

static int account_enter(struct accounting *acct, struct lane_account *account,
			 const struct ptmod_call *call)
{
	const struct ptmod_frame *frame = call->frame;
	struct open_call entered = { NO_ROW, account->usage };
	uint64_t *open;

	if (acct->profile->opts.by == PTMOD_PROFILE_BY_FUNCTION)
		entered.row = account->row = row_of_routine(acct, frame->routine);
	else if (frame->site)
		entered.row = row_of_ip(acct->profile, frame->site_mapping, frame->site);
	else
		return vec_push(&account->stack, entered);
	open = map_insert(&acct->open, call->lane->index, entered.row);
	if (!open || entered.row == NO_ROW)
		return -ENOMEM;
	++*open;
	/* The one was not seen to be called, and the other has been counted. */
	if (!(frame->flags & (PTMOD_CALL_INFERRED | PTMOD_CALL_RESUMED)))
		acct->profile->rows.at[entered.row].calls++;
	return vec_push(&account->stack, entered);
}

static void account_leave(struct accounting *acct, struct lane_account *account,
			  const struct ptmod_call *call)
{
	const struct open_call *left = &account->stack.at[--account->stack.len];

	if (left->row != NO_ROW && !--*map_find(&acct->open, call->lane->index, left->row))
		add_total(&acct->profile->rows.at[left->row], &left->start, &account->usage);
	if (!account->stack.len)
		account->row = NO_ROW;
	else if (acct->profile->opts.by == PTMOD_PROFILE_BY_FUNCTION)
		account->row = left[-1].row;
}

static int account_call(void *arg, const struct ptmod_call *call)
{
	struct lane_account *account;

	if (call->type != PTMOD_CALL_ENTER && call->type != PTMOD_CALL_LEAVE)
		return 0;
	account = charge(arg, call->lane, call_tsc(call));
	if (!account)
		return -ENOMEM;
	if (call->type == PTMOD_CALL_ENTER)
		return account_enter(arg, account, call);
	account_leave(arg, account, call);
	return 0;
}

static int account_instruction(void *arg, const struct lane *lane, uint32_t mapping, uint64_t ip,
			       uint64_t tsc)
{
	struct accounting *acct = arg;
	struct lane_account *account = charge(acct, &lane->public, tsc);

	if (account)
		account->row = row_of_ip(acct->profile, mapping, ip);
	return account && account->row != NO_ROW ? 0 : -ENOMEM;
}

int ptmod_profile_from_calls(struct ptmod_profile **result, struct ptmod_calls *calls,
			     const struct ptmod_profile_opts *opts, struct ptmod_error *err)
{
	int status = profile_new(result, calls->trace, opts, err);
	struct accounting acct = { .profile = *result };
	struct ptmod_calls_handlers handlers = { .size = sizeof(handlers),
						 .arg = &acct,
						 .call = account_call };
	struct ptmod_view_opts view = { .size = sizeof(view) };

	if (status)
		return status;
	if (acct.profile->opts.by == PTMOD_PROFILE_BY_FUNCTION) {
		view.stubs = true;
		view.inlines = acct.profile->opts.inlines;
	} else {
		calls->instruction = account_instruction;
	}
	status = ptmod_calls_run(calls, &view, &handlers, err);
	calls->instruction = NULL;
	vec_for_each(account, &acct.lanes)
		vec_free(&account->stack);
	vec_free(&acct.lanes);
	vec_free(&acct.by_routine);
	map_free(&acct.open);
	return profile_finish(result, status);
}

const struct ptmod_profile_row *ptmod_profile_row(const struct ptmod_profile *profile, size_t index)
{
	return index < profile->rows.len ? &profile->rows.at[index] : NULL;
}

void ptmod_profile_free(struct ptmod_profile *profile)
{
	if (!profile)
		return;
	vec_free(&profile->rows);
	map_free(&profile->by_key);
	map_free(&profile->by_ip);
	free(profile);
}
