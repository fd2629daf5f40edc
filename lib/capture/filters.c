// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Runs on the caller's thread. Names are resolved before the device is opened, so that a wrong one
 * is reported on any machine.
 */
#include <unistd.h>

#include "capture/filters.h"
#include "capture/notes.h"
#include "capture/stack_switch.h"
#include "util/signal_name.h"

static int find_objects(const struct ptmod_capture *capture, struct mapped_files *objects)
{
	int status = 0;

	switch (capture->driver.target) {
	case TARGET_COMMAND:
		return mapped_files_of_program(objects, capture->command.path);
	case TARGET_SELF:
		return mapped_files_of_process(objects, getpid());
	default:
		vec_for_each(task, &capture->driver.tasks)
			status = status ?: mapped_files_of_process(objects, *task);
		return status;
	}
}

static int add_range(struct filters *filters, const struct symbol_scope *scope, const char *text,
		     enum ptmod_range_kind kind, struct ptmod_error *err)
{
	size_t next = filters->symbols.list.len;
	int status = filter_symbols_add(&filters->symbols, scope, text, false, err);

	for (; !status && next < filters->symbols.list.len; next++) {
		if (filters->ranges.count == PTMOD_MAX_RANGES)
			return error_set(
				err, -E2BIG,
				"'%s' makes more than %d address ranges, which no CPU has; filter by a whole object instead",
				text, PTMOD_MAX_RANGES);
		filters->ranges.ranges[filters->ranges.count++] = (struct ptmod_ip_range){
			.place = filters->symbols.list.at[next].where,
			.length = filters->symbols.list.at[next].length,
			.kind = kind,
		};
	}
	return status;
}

static int add_trigger(struct filters *filters, struct ptmod_trigger trigger, const char *name,
		       struct ptmod_error *err)
{
	if (filters->triggers.count == PTMOD_MAX_TRIGGERS)
		return error_set(err, -E2BIG, "'%s' makes more than %d triggers; use fewer", name,
				 PTMOD_MAX_TRIGGERS);
	filters->names[filters->triggers.count] = name;
	filters->triggers.triggers[filters->triggers.count++] = trigger;
	return 0;
}

static int add_breakpoints(struct filters *filters, const struct symbol_scope *scope,
			   const struct ptmod_capture_trigger *wanted, struct ptmod_error *err)
{
	const char *name = wanted->function ?: "";
	bool slow = wanted->kind == PTMOD_ON_SLOW_CALL;
	size_t next = filters->symbols.list.len;
	int status;

	if (slow && scope->by_address)
		return error_set(
			err, -EINVAL,
			"calls can be timed only in a command or with -p, not on whole CPUs");
	status = filter_symbols_add(&filters->symbols, scope, name, true, err);
	for (; !status && next < filters->symbols.list.len; next++) {
		struct ptmod_trigger trigger = {
			.kind = slow ? PTMOD_TRIGGER_SLOW_CALL : PTMOD_TRIGGER_ENTER,
			.place = filters->symbols.list.at[next].where,
			.min_ns = slow ? wanted->min_ns : 0,
		};

		if (slow && (int64_t)trigger.place.start < 0)
			return error_set(err, -EINVAL,
					 "'%s' is in the kernel; only user functions can be timed",
					 name);
		status = add_trigger(filters, trigger, name, err);
	}
	return status;
}

static int add_signals(struct filters *filters, const char *list, struct ptmod_error *err)
{
	struct ptmod_trigger trigger = { .kind = PTMOD_TRIGGER_SIGNAL };

	for (const char *name = list; *(name += strspn(name, ", "));) {
		size_t length = strcspn(name, ", ");
		int number = signal_number(name, length);

		if (!number)
			return error_set(err, -EINVAL,
					 "there is no signal '%.*s'; 'kill -l' lists them",
					 (int)length, name);
		trigger.signals |= 1ull << (number - 1);
		name += length;
	}
	if (!trigger.signals)
		return error_set(err, -EINVAL, "the trigger names no signal; write signal:SEGV");
	/* One of the driver's few triggers serves for all. */
	for (uint32_t i = 0; i < filters->triggers.count; i++) {
		if (filters->triggers.triggers[i].kind == PTMOD_TRIGGER_SIGNAL) {
			filters->triggers.triggers[i].signals |= trigger.signals;
			return 0;
		}
	}
	return add_trigger(filters, trigger, "signal", err);
}

static int add_wanted(struct filters *filters, const struct symbol_scope *scope,
		      const struct ptmod_capture_trigger *wanted, struct ptmod_error *err)
{
	switch (wanted->kind) {
	case PTMOD_ON_REQUEST:
		return 0;
	case PTMOD_ON_EXIT:
		filters->at_end = true;
		return 0;
	case PTMOD_ON_CRASH:
		return add_trigger(filters, (struct ptmod_trigger){ .kind = PTMOD_TRIGGER_CRASH },
				   "crash", err);
	case PTMOD_ON_SIGNAL:
		return add_signals(filters, wanted->function ?: "", err);
	case PTMOD_ON_ENTER:
	case PTMOD_ON_SLOW_CALL:
		return add_breakpoints(filters, scope, wanted, err);
	default:
		return error_set(err, -EINVAL, "a trigger is newer than this libptmod; upgrade it");
	}
}

static int add_triggers(struct ptmod_capture *capture, const struct symbol_scope *scope,
			struct ptmod_error *err)
{
	static const struct ptmod_capture_trigger defaults[] = {
		{ .kind = PTMOD_ON_EXIT },
		{ .kind = PTMOD_ON_CRASH },
	};
	const struct ptmod_capture_opts *opts = &capture->opts;
	const struct ptmod_capture_trigger *wanted = opts->nr_triggers ? opts->triggers : defaults;
	size_t count = opts->nr_triggers ?: ARRAY_SIZE(defaults);
	struct filters *filters = &capture->filters;
	int status = 0;

	for (size_t i = 0; !status && i < count; i++)
		status = add_wanted(filters, scope, &wanted[i], err);
	/* Others may run on after the command, and must not overwrite its last moments. */
	if (!status && filters->at_end && opts->command && capture->driver.target != TARGET_TASKS &&
	    !(opts->flags & PTMOD_CAPTURE_WAIT_ALL) && filters->triggers.count < PTMOD_MAX_TRIGGERS)
		status = add_trigger(filters, (struct ptmod_trigger){ .kind = PTMOD_TRIGGER_EXIT },
				     "exit", err);
	return status;
}

int filters_resolve(struct ptmod_capture *capture, struct ptmod_error *err)
{
	const struct ptmod_capture_opts *opts = &capture->opts;
	struct symbol_scope scope = {
		.user = capture->driver.config.flags & PTMOD_F_USER,
		.kernel = capture_has_kernel(capture),
		.by_address = capture->driver.target == TARGET_CPUS,
	};
	int status = 0;

	if (scope.user &&
	    (opts->nr_filters + opts->nr_stops + opts->nr_triggers ||
	     stack_switch_is_named(opts)) &&
	    find_objects(capture, &scope.objects))
		status = error_nomem(err);
	for (size_t i = 0; !status && i < opts->nr_filters; i++)
		status = add_range(&capture->filters, &scope, opts->filters[i], PTMOD_RANGE_FILTER,
				   err);
	for (size_t i = 0; !status && i < opts->nr_stops; i++)
		status =
			add_range(&capture->filters, &scope, opts->stops[i], PTMOD_RANGE_STOP, err);
	if (!status && capture_is_flight(capture))
		status = add_triggers(capture, &scope, err);
	if (!status)
		status = stack_switch_resolve(capture, &scope, err);
	for (uint32_t i = 0; i < capture->filters.triggers.count; i++)
		capture->driver.stack_switches |= capture->filters.marks[i] != MARK_NONE;
	mapped_files_free(&scope.objects);
	return status;
}

static int explain(const struct ptmod_capture *capture, const struct ptmod_refusal *refusal,
		   const char *what, int status, struct ptmod_error *err)
{
	if (refusal->reason == PTMOD_REASON_PLACE)
		return error_set(err, status,
				 "the driver refused %s %u: it is not code that can be traced",
				 what, (unsigned int)refusal->detail + 1);
	return device_explain(&capture->driver.config, refusal, -status, err);
}

static int set_triggers(struct ptmod_capture *capture)
{
	struct filters *filters = &capture->filters;
	int status = 0;

	if (filters->triggers.count)
		status = device_call(&capture->device, PTMOD_IOC_SET_TRIGGERS, &filters->triggers);
	if (!status || !filters->nr_optional)
		return status;
	filters->triggers.count -= filters->nr_optional;
	capture_notify(capture,
		       "no breakpoint is free for Go's switch, so goroutines may be ambiguous");
	return filters->triggers.count ?
		       device_call(&capture->device, PTMOD_IOC_SET_TRIGGERS, &filters->triggers) :
		       0;
}

int filters_set(struct ptmod_capture *capture, struct ptmod_error *err)
{
	struct filters *filters = &capture->filters;
	int status = 0;

	filters->ranges.size = sizeof(filters->ranges);
	filters->triggers.size = sizeof(filters->triggers);
	if (filters->ranges.count)
		status = device_call(&capture->device, PTMOD_IOC_SET_RANGES, &filters->ranges);
	if (status)
		return explain(capture, &filters->ranges.refusal, "address range", status, err);
	status = set_triggers(capture);
	if (status)
		return explain(capture, &filters->triggers.refusal, "trigger", status, err);
	filter_symbols_free(&filters->symbols);
	return 0;
}
