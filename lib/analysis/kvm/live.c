// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * KVM's tracepoints on this machine, into a recording or into statistics. The caller's polls drain
 * the rings; a command is released only once its events are open.
 */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "analysis/kvm/stat.h"
#include "capture/command.h"
#include "capture/host.h"
#include "capture/kvm_events.h"
#include "capture/output_file.h"

#define PROC_STATUS_ROOM 1024

struct ptmod_kvm_watch {
	struct ptmod_kvm_watch_opts opts;
	struct ptmod_kvm_watch_status status;
	VEC(int32_t) pids;
	struct command command;
	struct output_file output;
	struct kvm_store store;
	struct kvm_events *events;
	bool finished;
};

/* The process that @tid belongs to; 0 if it is gone, or dead and not yet reaped. */
static int32_t living_process(int32_t tid)
{
	char text[PROC_STATUS_ROOM];
	const char *group;

	if (!host_read(text, sizeof(text), "/proc/%d/status", tid))
		return 0;
	if (strstr(text, "\nState:\tZ") && strstr(text, "\nThreads:\t1\n"))
		return 0;
	group = strstr(text, "\nTgid:");
	return group ? (int32_t)strtol(group + strlen("\nTgid:"), NULL, 10) : 0;
}

static int find_processes(struct ptmod_kvm_watch *watch, struct ptmod_error *err)
{
	for (size_t i = 0; i < watch->opts.nr_pids; i++) {
		int32_t pid = living_process(watch->opts.pids[i]);

		if (!pid)
			return error_set(err, -ESRCH, "there is no process %d; give the VMM's pid",
					 watch->opts.pids[i]);
		if (vec_push(&watch->pids, pid))
			return error_nomem(err);
	}
	return 0;
}

static int add_fact(struct ptmod_kvm_watch *watch, const char *key, const char *text,
		    struct ptmod_error *err)
{
	struct sideband fact = sideband_fact(key, text);

	return writer_add(watch->store.writer, &fact, err);
}

static int begin_recording(struct ptmod_kvm_watch *watch, struct ptmod_error *err)
{
	struct writer_opts opts;
	struct utsname host;
	int status = output_file_check(&watch->output, watch->opts.path, err);

	watch->output.uid = watch->opts.owner_uid;
	watch->output.gid = watch->opts.owner_gid;
	status = status ?: output_file_create(&watch->output, err);
	if (status)
		return status;
	watch->status.name = watch->output.name;
	watch->command.stdout_taken = !watch->output.path[0];
	opts = (struct writer_opts){ .fd = watch->output.fd, .name = watch->output.name };
	uname(&host);
	status = writer_open(&watch->store.writer, &opts, err);
	status = status ?: add_fact(watch, "host", host.nodename, err);
	return status ?: add_fact(watch, "kernel", host.release, err);
}

static int begin_events(struct ptmod_kvm_watch *watch, struct ptmod_error *err)
{
	struct ptmod_kvm_stat *stat = watch->opts.stat;
	struct kvm_events_opts opts = {
		.child = watch->opts.all || watch->pids.len ? 0 : watch->command.pid,
		.pids = watch->pids.at,
		.nr_pids = watch->pids.len,
		.ring_size = watch->opts.ring_size,
		.sink = stat ? kvm_stat_sink(stat) : kvm_store_sink(&watch->store),
	};
	int status = kvm_events_open(&watch->events, &opts, err);

	if (status || !stat)
		return status;
	stat->source = "this machine's trace";
	return kvm_stat_check(stat, err);
}

static int begin(struct ptmod_kvm_watch *watch, struct ptmod_error *err)
{
	const struct ptmod_kvm_watch_opts *opts = &watch->opts;
	int status = find_processes(watch, err);

	if (!status && opts->argv)
		status = command_find(&watch->command, opts->argv, err);
	if (!status && opts->path)
		status = begin_recording(watch, err);
	if (!status && opts->argv)
		status = command_fork(&watch->command, err);
	status = status ?: begin_events(watch, err);
	if (!status && opts->argv)
		status = command_release(&watch->command, err);
	if (!status && opts->path)
		status = output_file_commit(&watch->output, err);
	return status;
}

int ptmod_kvm_watch_open(struct ptmod_kvm_watch **watch, const struct ptmod_kvm_watch_opts *opts,
			 struct ptmod_error *err)
{
	struct ptmod_kvm_watch_opts options;
	struct ptmod_kvm_watch *opened;
	int status = sized_import(&options, sizeof(options), opts, err);

	if (status)
		return status;
	if (!options.path == !options.stat)
		return error_set(err, -EINVAL,
				 "events need one place to go; set either path or stat");
	if (options.stat && (options.stat->opts.grouping == PTMOD_KVM_BY_FUNCTION ||
			     options.stat->opts.grouping >= PTMOD_KVM_BY_PROCESS))
		return error_set(
			err, -EINVAL,
			"a guest's functions and tasks are known only from its trace; use ptdump record --vm, or try --by guest-ip");
	opened = calloc(1, sizeof(*opened));
	if (!opened)
		return error_nomem(err);
	opened->opts = options;
	opened->command = (struct command){ .control_fd = -1, .pidfd = -1, .channel = -1 };
	opened->output.fd = -1;
	status = begin(opened, err);
	if (status)
		ptmod_kvm_watch_close(opened);
	else
		*watch = opened;
	return status;
}

static bool has_ended(struct ptmod_kvm_watch *watch)
{
	if (watch->command.pid)
		return command_reap(&watch->command);
	vec_for_each(pid, &watch->pids) {
		if (living_process(*pid))
			return false;
	}
	return watch->pids.len;
}

int ptmod_kvm_watch_poll(struct ptmod_kvm_watch *watch, int timeout_ms, struct ptmod_error *err)
{
	struct pollfd fds[] = {
		{ .fd = kvm_events_fd(watch->events), .events = POLLIN },
		{ .fd = watch->command.pidfd, .events = POLLIN },
	};
	int status;

	if (watch->finished)
		return 1;
	poll(fds, ARRAY_SIZE(fds), timeout_ms);
	status = kvm_events_drain(watch->events, err);
	return status ?: has_ended(watch);
}

static int end_recording(struct ptmod_kvm_watch *watch, struct ptmod_error *err)
{
	struct writer_totals totals = { 0 };
	int status = watch->store.writer ? writer_close(watch->store.writer, &totals, err) : 0;
	int closed = output_file_close(&watch->output, status ? NULL : err);

	watch->store.writer = NULL;
	watch->status.file_bytes = totals.file_bytes;
	return status ?: closed;
}

int ptmod_kvm_watch_finish(struct ptmod_kvm_watch *watch, struct ptmod_error *err)
{
	int status, ended;

	if (watch->finished)
		return 0;
	watch->finished = true;
	status = watch->events ? kvm_events_finish(watch->events, err) : 0;
	if (watch->opts.stat)
		return status ?: order_flush(&watch->opts.stat->order, err);
	ended = end_recording(watch, status ? NULL : err);
	return status ?: ended;
}

const struct ptmod_kvm_watch_status *ptmod_kvm_watch_status(struct ptmod_kvm_watch *watch)
{
	struct kvm_events_totals totals = kvm_events_totals(watch->events);

	watch->status.records = totals.records;
	watch->status.lost = totals.lost;
	watch->status.command_pid = watch->command.reaped ? 0 : watch->command.pid;
	watch->status.command_status = watch->command.status;
	return &watch->status;
}

void ptmod_kvm_watch_close(struct ptmod_kvm_watch *watch)
{
	if (!watch)
		return;
	ptmod_kvm_watch_finish(watch, NULL);
	kvm_events_close(watch->events);
	kvm_store_free(&watch->store);
	command_close(&watch->command);
	vec_free(&watch->pids);
	free(watch);
}
