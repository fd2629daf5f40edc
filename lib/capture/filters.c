// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Address filters, stop ranges and triggers. */
#include <unistd.h>

#include "capture/capture.h"

static int find_objects(const struct ptmod_capture *capture, struct objects *objects)
{
	int status = 0;

	switch (capture->plan.subject) {
	case SUBJECT_COMMAND:
		return objects_of_program(objects, capture->command.path);
	case SUBJECT_SELF:
		return objects_of_process(objects, getpid());
	default:
		vec_for_each(task, &capture->plan.tasks)
			status = status ? status : objects_of_process(objects, *task);
		return status;
	}
}

static int add_range(struct marks *marks, const struct place_scope *scope, const char *text,
		     enum ptmod_range_kind kind, struct ptmod_error *err)
{
	size_t next = marks->places.list.len;
	int status = places_add(&marks->places, scope, text, false, err);

	for (; !status && next < marks->places.list.len; next++) {
		if (marks->ranges.count == PTMOD_MAX_RANGES)
			return error_set(
				err, -E2BIG,
				"'%s' makes more than %d address ranges, which no CPU has; filter by a whole object instead",
				text, PTMOD_MAX_RANGES);
		marks->ranges.ranges[marks->ranges.count++] = (struct ptmod_ip_range){
			.place = marks->places.list.at[next].where,
			.length = marks->places.list.at[next].length,
			.kind = kind,
		};
	}
	return status;
}

static int add_trigger(struct marks *marks, struct ptmod_trigger trigger, const char *name,
		       struct ptmod_error *err)
{
	if (marks->triggers.count == PTMOD_MAX_TRIGGERS)
		return error_set(err, -E2BIG, "'%s' makes more than %d triggers; use fewer", name,
				 PTMOD_MAX_TRIGGERS);
	marks->names[marks->triggers.count] = name;
	marks->triggers.triggers[marks->triggers.count++] = trigger;
	return 0;
}

static int add_breakpoints(struct marks *marks, const struct place_scope *scope,
			   const struct ptmod_capture_trigger *wanted, struct ptmod_error *err)
{
	const char *name = wanted->function ? wanted->function : "";
	bool slow = wanted->kind == PTMOD_ON_SLOW_CALL;
	size_t next = marks->places.list.len;
	int status;

	if (slow && scope->by_address)
		return error_set(
			err, -EINVAL,
			"calls can be timed only in a command or with -p, not on whole CPUs");
	status = places_add(&marks->places, scope, name, true, err);
	for (; !status && next < marks->places.list.len; next++) {
		struct ptmod_trigger trigger = {
			.kind = slow ? PTMOD_TRIGGER_SLOW_CALL : PTMOD_TRIGGER_ENTER,
			.place = marks->places.list.at[next].where,
			.min_ns = slow ? wanted->min_ns : 0,
		};

		if (slow && (int64_t)trigger.place.start < 0)
			return error_set(err, -EINVAL,
					 "'%s' is in the kernel; only user functions can be timed",
					 name);
		status = add_trigger(marks, trigger, name, err);
	}
	return status;
}

static int add_wanted(struct marks *marks, const struct place_scope *scope,
		      const struct ptmod_capture_trigger *wanted, struct ptmod_error *err)
{
	switch (wanted->kind) {
	case PTMOD_ON_REQUEST:
		return 0;
	case PTMOD_ON_EXIT:
		marks->at_end = true;
		return 0;
	case PTMOD_ON_CRASH:
		return add_trigger(marks, (struct ptmod_trigger){ .kind = PTMOD_TRIGGER_CRASH },
				   "crash", err);
	case PTMOD_ON_ENTER:
	case PTMOD_ON_SLOW_CALL:
		return add_breakpoints(marks, scope, wanted, err);
	default:
		return error_set(err, -EINVAL, "a trigger is newer than this libptmod; upgrade it");
	}
}

static int add_triggers(struct ptmod_capture *capture, const struct place_scope *scope,
			struct ptmod_error *err)
{
	static const struct ptmod_capture_trigger defaults[] = {
		{ .kind = PTMOD_ON_EXIT },
		{ .kind = PTMOD_ON_CRASH },
	};
	const struct ptmod_capture_opts *opts = &capture->opts;
	const struct ptmod_capture_trigger *wanted = opts->nr_triggers ? opts->triggers : defaults;
	size_t count = opts->nr_triggers ? opts->nr_triggers : ARRAY_SIZE(defaults);
	struct marks *marks = &capture->marks;
	int status = 0;

	for (size_t i = 0; !status && i < count; i++)
		status = add_wanted(marks, scope, &wanted[i], err);
	/* Others may run on after the command, and must not overwrite its last moments. */
	if (!status && marks->at_end && opts->command && capture->plan.subject != SUBJECT_TASKS &&
	    !(opts->flags & PTMOD_CAPTURE_WAIT_ALL) && marks->triggers.count < PTMOD_MAX_TRIGGERS)
		status = add_trigger(marks, (struct ptmod_trigger){ .kind = PTMOD_TRIGGER_EXIT },
				     "exit", err);
	return status;
}

int marks_find(struct ptmod_capture *capture, struct ptmod_error *err)
{
	const struct ptmod_capture_opts *opts = &capture->opts;
	struct place_scope scope = {
		.user = capture->plan.config.flags & PTMOD_F_USER,
		.kernel = capture_has_kernel(capture),
		.by_address = capture->plan.subject == SUBJECT_CPUS,
	};
	int status = 0;

	if (scope.user && opts->nr_filters + opts->nr_stops + opts->nr_triggers &&
	    find_objects(capture, &scope.objects))
		status = error_nomem(err);
	for (size_t i = 0; !status && i < opts->nr_filters; i++)
		status = add_range(&capture->marks, &scope, opts->filters[i], PTMOD_RANGE_FILTER,
				   err);
	for (size_t i = 0; !status && i < opts->nr_stops; i++)
		status = add_range(&capture->marks, &scope, opts->stops[i], PTMOD_RANGE_STOP, err);
	if (!status && capture_is_flight(capture))
		status = add_triggers(capture, &scope, err);
	objects_free(&scope.objects);
	return status;
}

static int explain(const struct ptmod_capture *capture, const struct ptmod_refusal *refusal,
		   const char *what, int status, struct ptmod_error *err)
{
	if (refusal->reason == PTMOD_REASON_PLACE)
		return error_set(err, status,
				 "the driver refused %s %u: it is not code that can be traced",
				 what, (unsigned int)refusal->detail + 1);
	return device_explain(&capture->plan.config, refusal, -status, err);
}

int marks_set(struct ptmod_capture *capture, struct ptmod_error *err)
{
	struct marks *marks = &capture->marks;
	int status = 0;

	marks->ranges.size = sizeof(marks->ranges);
	marks->triggers.size = sizeof(marks->triggers);
	if (marks->ranges.count)
		status = device_call(&capture->device, PTMOD_IOC_SET_RANGES, &marks->ranges);
	if (status)
		return explain(capture, &marks->ranges.refusal, "address range", status, err);
	if (marks->triggers.count)
		status = device_call(&capture->device, PTMOD_IOC_SET_TRIGGERS, &marks->triggers);
	if (status)
		return explain(capture, &marks->triggers.refusal, "trigger", status, err);
	places_free(&marks->places);
	return 0;
}
