// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The caller's thread opens and closes the events, and the monitor drains them in between. The
 * trace is of use without them, so a failure to open them is no error.
 */
#include "capture/exits.h"
#include "capture/notes.h"
#include "capture/proc.h"

/* A flight recorder may run for days, and its file must not grow meanwhile. */
static bool wants_exits(const struct ptmod_capture *capture)
{
	return capture->file.writer && capture_has_kernel(capture) && !capture_is_flight(capture) &&
	       capture->driver.target != TARGET_SELF;
}

int exits_open(struct ptmod_capture *capture, struct ptmod_error *err)
{
	struct exits *exits = &capture->exits;
	struct kvm_events_opts opts = {
		.child = capture->driver.target == TARGET_COMMAND ? capture->command.pid : 0,
		.raw_clock = capture->processes.events.attr.use_clockid,
		.sink = kvm_store_sink(&exits->store),
	};
	struct ptmod_error problem;

	if (!wants_exits(capture))
		return 0;
	vec_for_each(task, &capture->driver.tasks) {
		if (vec_push(&exits->pids, proc_status(*task, "Tgid")))
			return error_nomem(err);
	}
	opts.pids = exits->pids.at;
	opts.nr_pids = exits->pids.len;
	exits->store.writer = capture->file.writer;
	if (kvm_events_open(&exits->events, &opts, &problem) && capture->opts.nr_vms)
		capture_warn(capture, "the guests' exits are not counted: %s", problem.message);
	return 0;
}

int exits_close(struct ptmod_capture *capture, struct ptmod_error *err)
{
	struct exits *exits = &capture->exits;
	int status = exits->events ? kvm_events_finish(exits->events, err) : 0;

	kvm_events_close(exits->events);
	exits->events = NULL;
	kvm_store_free(&exits->store);
	vec_free(&exits->pids);
	return status;
}
