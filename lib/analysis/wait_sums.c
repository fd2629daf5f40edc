// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A system call is first counted whole as time on a CPU. Each wait in it then takes its share. */
#include "analysis/wait_sums.h"

static struct wait_sum *sum_of(struct wait_sums *sums, bool in_syscall,
			       const struct ptmod_wait *wait)
{
	uint64_t *index = map_insert(&sums->index, in_syscall ? (uintptr_t)sums->brief : 0,
				     (uint64_t)wait->tid << 16 | wait->reason << 8 | wait->waker);
	struct wait_sum sum = { .public.syscall = in_syscall ? sums->syscall : NULL,
				.wait = *wait,
				.order = sums->all.len };

	sum.wait.ready_ticks = 0;
	if (index && !*index && !vec_push(&sums->all, sum))
		*index = sums->all.len;
	return index && *index ? &sums->all.at[*index - 1] : NULL;
}

static int add_syscall(struct wait_sums *sums, const struct ptmod_call *call)
{
	char text[PTMOD_WAIT_TEXT_MAX];
	struct wait_sum *sum;

	sums->syscall = call->syscall;
	if (!call->syscall)
		return 0;
	ptmod_syscall_brief(call->syscall, text);
	sums->brief = pool_intern(&sums->briefs, text, strlen(text));
	sum = sums->brief ? sum_of(sums, true, &(struct ptmod_wait){ 0 }) : NULL;
	if (!sum)
		return -ENOMEM;
	sum->public.ticks += call->ticks;
	sum->public.count++;
	sums->on_cpu = sum - sums->all.at;
	return 0;
}

static int add_wait(struct wait_sums *sums, const struct ptmod_call *call)
{
	uint64_t start = call->tsc - call->wait_ticks - call->ticks;
	bool in_syscall = sums->syscall && start < sums->syscall->end_tsc;
	struct wait_sum *sum;

	if (in_syscall) {
		uint64_t *on_cpu = &sums->all.at[sums->on_cpu].public.ticks;

		*on_cpu -= min_u64(*on_cpu, call->ticks);
	}
	if (!call->wait)
		return 0;
	sum = sum_of(sums, in_syscall, call->wait);
	if (!sum)
		return -ENOMEM;
	sum->public.ticks += call->ticks;
	sum->public.count++;
	sum->wait.ready_ticks += call->wait->ready_ticks;
	return 0;
}

int wait_sums_add(struct wait_sums *sums, const struct ptmod_call *call)
{
	if (call->type == PTMOD_CALL_SYSCALL)
		return add_syscall(sums, call);
	return call->type == PTMOD_CALL_ON_CPU ? add_wait(sums, call) : 0;
}

static int by_ticks_backwards(const void *left, const void *right)
{
	const struct wait_sum *a = left, *b = right;

	return compare_u64(b->public.ticks, a->public.ticks) ?: compare_u64(a->order, b->order);
}

void wait_sums_finish(struct wait_sums *sums, uint64_t least_ticks)
{
	vec_sort(&sums->all, by_ticks_backwards);
	while (sums->all.len && sums->all.at[sums->all.len - 1].public.ticks <= least_ticks)
		sums->all.len--;
	vec_for_each(sum, &sums->all)
		sum->public.wait = sum->wait.reason ? &sum->wait : NULL;
}

void wait_sums_free(struct wait_sums *sums)
{
	vec_free(&sums->all);
	map_free(&sums->index);
	pool_free(&sums->briefs);
}
