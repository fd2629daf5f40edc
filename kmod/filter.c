// SPDX-License-Identifier: GPL-2.0
/*
 * Checks and installs the address ranges of a trace. locate.c finds them in each task, and span.c
 * loads them.
 *
 * Process context, under the control file's lock or at its close. A request replaces all ranges or
 * none. Each span records its ranges, because the decoder needs them: TIP.PGD can lack its IP when
 * a direct branch leaves a range (erratum SKL014).
 */
#include "code.h"
#include "cpu.h"
#include "filter.h"
#include "locate.h"
#include "refusal.h"
#include "trace.h"
#include "trace_call.h"

static int ranges_check_count(struct ptmod_trace *trace, struct ptmod_ranges *request)
{
	struct ptmod_caps caps;
	unsigned int cpu;

	for_each_cpu(cpu, trace->cpus) {
		ptmod_cpu_get_caps(cpu, &caps);
		/* A CPU that has never been online is unknown. span_obstacle() checks it later. */
		if (caps.family && request->count > caps.nr_ranges)
			return ptmod_refuse(&request->refusal, -EOPNOTSUPP, PTMOD_REASON_NR_RANGES,
					    cpu, caps.nr_ranges);
	}
	return 0;
}

static int range_get(struct ptmod_trace *trace, const struct ptmod_ip_range *range,
		     struct ptmod_code *code)
{
	if (range->reserved ||
	    (range->kind != PTMOD_RANGE_FILTER && range->kind != PTMOD_RANGE_STOP))
		return -EINVAL;
	return ptmod_code_get(trace, &range->place, range->length, code);
}

/* @codes gets the old ranges in exchange. */
static void ranges_install(struct ptmod_trace *trace, const struct ptmod_ranges *request,
			   struct ptmod_code *codes)
{
	struct ptmod_filter filter = { .count = request->count };

	for (u32 i = 0; i < request->count; i++) {
		filter.kinds[i] = request->ranges[i].kind;
		if (!codes[i].file.dentry) {
			filter.ranges[i].first = codes[i].start;
			filter.ranges[i].last = codes[i].start + codes[i].length - 1;
		}
	}
	mutex_lock(&trace->places_lock);
	for (u32 i = 0; i < PTMOD_MAX_RANGES; i++)
		swap(trace->ranges[i], codes[i]);
	WRITE_ONCE(trace->nr_ranges, request->count);

	/* Pairs with span_choose_filter(), and orders has_places with scope_add(). */
	raw_spin_lock_irq(&trace->tasks_lock);
	write_seqcount_begin(&trace->filter_seq);
	trace->filter = filter;
	WRITE_ONCE(trace->has_places, true);
	write_seqcount_end(&trace->filter_seq);
	raw_spin_unlock_irq(&trace->tasks_lock);

	ptmod_locate_all(trace);
	mutex_unlock(&trace->places_lock);
	ptmod_trace_update(trace, PTMOD_CAUSE_RANGES);
}

int ptmod_filter_set(struct ptmod_trace *trace, struct ptmod_ranges *request)
{
	struct ptmod_code codes[PTMOD_MAX_RANGES] = {};
	int err;

	if (request->count > PTMOD_MAX_RANGES)
		return ptmod_refuse(&request->refusal, -EINVAL, PTMOD_REASON_FIELD, -1, 0);
	err = ranges_check_count(trace, request);
	for (u32 i = 0; i < request->count && !err; i++) {
		err = range_get(trace, &request->ranges[i], &codes[i]);
		if (err)
			ptmod_refuse(&request->refusal, err, PTMOD_REASON_PLACE, -1, i);
	}
	if (!err)
		ranges_install(trace, request, codes);
	for (u32 i = 0; i < PTMOD_MAX_RANGES; i++)
		ptmod_code_put(&codes[i]);
	return err;
}

void ptmod_filter_release(struct ptmod_trace *trace)
{
	mutex_lock(&trace->places_lock);
	WRITE_ONCE(trace->nr_ranges, 0);
	for (u32 i = 0; i < PTMOD_MAX_RANGES; i++)
		ptmod_code_put(&trace->ranges[i]);
	mutex_unlock(&trace->places_lock);
}
