// SPDX-License-Identifier: GPL-2.0
/*
 * Checks and arms the triggers of a trace. breakpoint.c and the probes fire them.
 *
 * Process context, under trace->places_lock. Triggers are set once, all or none, and then stay
 * until the close, so that those who fire them need no lock.
 */
#include <linux/bitops.h>
#include <linux/string.h>

#include "breakpoint.h"
#include "code.h"
#include "cpu.h"
#include "go_calls.h"
#include "locate.h"
#include "oops.h"
#include "refusal.h"
#include "trace.h"
#include "trigger.h"

#define NR_DEBUG_REGISTERS 4

static bool is_in_kernel(const struct ptmod_code *code)
{
	return !code->file.dentry && code->start >= TASK_SIZE_MAX;
}

static int trigger_get_place(struct ptmod_trace *trace, const struct ptmod_trigger *wanted,
			     struct ptmod_code *code)
{
	int err = ptmod_code_get(trace, &wanted->place, 1, code);

	if (err)
		return err;
	if (!code->file.dentry && !code->start)
		return -EINVAL;
	if (wanted->kind != PTMOD_TRIGGER_ENTER)
		return ptmod_follows_tasks(trace) && !is_in_kernel(code) ? 0 : -EINVAL;
	if (is_in_kernel(code) && !(trace->config.flags & PTMOD_F_KERNEL))
		return -EINVAL;
	return 0;
}

static int trigger_get(struct ptmod_trace *trace, const struct ptmod_trigger *wanted,
		       struct ptmod_trigger_state *trigger)
{
	bool has_place = memchr_inv(&wanted->place, 0, sizeof(wanted->place));

	trigger->trace = trace;
	trigger->kind = wanted->kind;
	trigger->min_ns = ptmod_trigger_times_calls(wanted->kind) ? wanted->min_ns : 0;
	trigger->signals = wanted->kind == PTMOD_TRIGGER_SIGNAL ? wanted->signals : 0;
	if (wanted->reserved || wanted->min_ns != (trigger->min_ns | trigger->signals))
		return -EINVAL;
	switch (wanted->kind) {
	case PTMOD_TRIGGER_ENTER:
	case PTMOD_TRIGGER_SLOW_CALL:
	case PTMOD_TRIGGER_SLOW_GO_CALL:
	case PTMOD_TRIGGER_MARK:
	case PTMOD_TRIGGER_GOROUTINE:
		return trigger_get_place(trace, wanted, &trigger->code);
	case PTMOD_TRIGGER_EXIT:
		return has_place || !trace->pid ? -EINVAL : 0;
	case PTMOD_TRIGGER_CRASH:
		return has_place ? -EINVAL : 0;
	case PTMOD_TRIGGER_SIGNAL:
		return has_place || !trigger->signals ? -EINVAL : 0;
	default:
		return -EINVAL;
	}
}

static unsigned long triggers_of_kind(const struct ptmod_trace *trace, u32 kind)
{
	unsigned long found = 0;

	for (u32 i = 0; i < trace->nr_triggers; i++) {
		if (trace->triggers[i].kind == kind)
			found |= BIT(i);
	}
	return found;
}

static int triggers_arm_cpus(struct ptmod_trace *trace, unsigned long triggers)
{
	unsigned int cpu;
	int err = 0;

	if (triggers == trace->cpu_triggers)
		return 0;
	/* A CPU that comes online arms itself from cpu_triggers, under the same lock. */
	ptmod_cpus_lock();
	trace->cpu_triggers = triggers;
	for_each_cpu(cpu, trace->cpus) {
		ptmod_breakpoints_disarm_cpu(trace->rings[cpu]);
		if (!err && cpu_online(cpu))
			err = ptmod_breakpoints_arm_cpu(trace->rings[cpu]);
	}
	ptmod_cpus_unlock();
	return err;
}

static int triggers_arm(struct ptmod_trace *trace)
{
	unsigned long enters = triggers_of_kind(trace, PTMOD_TRIGGER_ENTER);
	unsigned long go_calls = triggers_of_kind(trace, PTMOD_TRIGGER_SLOW_GO_CALL);
	unsigned long calls = triggers_of_kind(trace, PTMOD_TRIGGER_SLOW_CALL) | go_calls;
	unsigned long goroutines = triggers_of_kind(trace, PTMOD_TRIGGER_GOROUTINE);
	unsigned long marks = triggers_of_kind(trace, PTMOD_TRIGGER_MARK) | goroutines;
	unsigned long on_cpus = 0;
	unsigned int i;
	int err;

	/* A timed call takes one register for its entry and one for its return. */
	if (hweight_long(enters | marks) + 2 * hweight_long(calls) > NR_DEBUG_REGISTERS)
		return -ENOSPC;
	if (go_calls && !goroutines)
		return -EINVAL;
	if (go_calls) {
		trace->go_calls = ptmod_go_calls_alloc();
		if (!trace->go_calls)
			return -ENOMEM;
	}
	for_each_set_bit(i, &enters, PTMOD_MAX_TRIGGERS) {
		if (!ptmod_follows_tasks(trace) || is_in_kernel(&trace->triggers[i].code))
			on_cpus |= BIT(i);
	}
	if (calls || marks || enters != on_cpus)
		WRITE_ONCE(trace->has_places, true);
	err = triggers_arm_cpus(trace, on_cpus) ?: ptmod_locate_all(trace);
	if (err)
		return err;
	/* Without these probes an oops still fires the trigger, but only after it is printed. */
	if (triggers_of_kind(trace, PTMOD_TRIGGER_CRASH) && trace->config.flags & PTMOD_F_KERNEL)
		trace->probes_oopses = !ptmod_oops_probes_get();
	/* Last, when nothing can fail: the probes read these without a lock. */
	WRITE_ONCE(trace->exit_triggers, triggers_of_kind(trace, PTMOD_TRIGGER_EXIT));
	WRITE_ONCE(trace->crash_triggers, triggers_of_kind(trace, PTMOD_TRIGGER_CRASH));
	/* Pairs with the acquire in signal_find_trigger(), which reads their signals too. */
	smp_store_release(&trace->signal_triggers, triggers_of_kind(trace, PTMOD_TRIGGER_SIGNAL));
	return 0;
}

static void triggers_clear(struct ptmod_trace *trace)
{
	if (trace->nr_triggers) {
		trace->nr_triggers = 0;
		triggers_arm_cpus(trace, 0);
		ptmod_locate_disarm_all(trace);
	}
	if (trace->probes_oopses)
		ptmod_oops_probes_put();
	trace->probes_oopses = false;
	/* Only armed watches use it. */
	ptmod_go_calls_free(trace->go_calls);
	trace->go_calls = NULL;
	for (u32 i = 0; i < PTMOD_MAX_TRIGGERS; i++)
		ptmod_code_put(&trace->triggers[i].code);
}

static int triggers_install(struct ptmod_trace *trace, struct ptmod_triggers *request)
{
	int err;

	for (u32 i = 0; i < request->count; i++) {
		trace->triggers[i].index = i;
		err = trigger_get(trace, &request->triggers[i], &trace->triggers[i]);
		if (err)
			return ptmod_refuse(&request->refusal, err, PTMOD_REASON_PLACE, -1, i);
	}
	trace->nr_triggers = request->count;
	err = triggers_arm(trace);
	return err ? ptmod_refuse(&request->refusal, err, PTMOD_REASON_BREAKPOINT, -1, 0) : 0;
}

int ptmod_triggers_set(struct ptmod_trace *trace, struct ptmod_triggers *request)
{
	int err = -EALREADY;

	if (request->count > PTMOD_MAX_TRIGGERS)
		return ptmod_refuse(&request->refusal, -EINVAL, PTMOD_REASON_FIELD, -1, 0);
	mutex_lock(&trace->places_lock);
	if (!trace->nr_triggers) {
		err = triggers_install(trace, request);
		if (err)
			triggers_clear(trace);
	}
	mutex_unlock(&trace->places_lock);
	return err;
}

void ptmod_triggers_release(struct ptmod_trace *trace)
{
	mutex_lock(&trace->places_lock);
	triggers_clear(trace);
	mutex_unlock(&trace->places_lock);
}
