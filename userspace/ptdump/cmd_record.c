// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* ptdump record: runs a capture, and deals with the command, scripts and the user. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/input.h"
#include "cli/out.h"
#include "cli/recorder.h"
#include "cli/format.h"
#include "commands.h"
#include "record/live.h"
#include "record/signals.h"

#define LOOK_EVERY_MS 100
#define GRACE_MS 1000 /* for a command to act on a signal */
#define NS_PER_MS 1000000

static const struct record_request *request;
static struct ptmod_live *live; /* or NULL */

static void on_notice(void *arg, const char *message)
{
	(void)arg;
	cli_warn("%s", message);
}

static void announce(void)
{
	int fd = request->ready_fd;

	if (fd >= 0 && dprintf(fd, "%d\n", getpid()) < 0)
		cli_warn("cannot write to --ready-fd %d: %s", fd, strerror(errno));
	if (fd > STDERR_FILENO)
		close(fd);
	if (request->ready_file) {
		fd = open(request->ready_file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
		if (fd < 0 || dprintf(fd, "%d\n", getpid()) < 0)
			cli_warn("cannot write %s: %s", request->ready_file, strerror(errno));
		if (fd >= 0)
			close(fd);
	}
	if (!request->quiet && !request->capture.command && !request->duration_ns)
		cli_warn("recording; Ctrl-C ends it");
}

static struct ptmod_capture_status status_of(struct ptmod_capture *capture)
{
	struct ptmod_capture_status status = { .size = sizeof(status) };

	ptmod_capture_get_status(capture, &status);
	return status;
}

enum wait_mode {
	UNTIL_TRACE_ENDS, /* until a signal or the end of the trace, with live reports */
	UNTIL_SIGNAL,
	UNTIL_EXIT,
};

/* Waits for the end, or for @limit_ns if that is not 0. Tells whether the end came. */
static bool wait_for(struct ptmod_capture *capture, uint64_t limit_ns, enum wait_mode until)
{
	uint64_t start = monotonic_ns();

	while (until == UNTIL_EXIT || !signals_interruption()) {
		uint64_t spent = monotonic_ns() - start, ms = LOOK_EVERY_MS;

		if (limit_ns && spent >= limit_ns)
			break;
		if (limit_ns && (limit_ns - spent) / NS_PER_MS < ms)
			ms = (limit_ns - spent) / NS_PER_MS + 1;
		if (live && until == UNTIL_TRACE_ENDS)
			live_tick(live, request, start + spent);
		if (ptmod_capture_wait(capture, (int)ms))
			return true;
		if (until == UNTIL_TRACE_ENDS && status_of(capture).ended)
			break;
	}
	return false;
}

/* A command outlives a recording that ended by itself, but not one that was interrupted. */
static int await_command(struct ptmod_capture *capture)
{
	if (!request->quiet && !signals_interruption() && !ptmod_capture_wait(capture, 0))
		cli_warn("the command runs on untraced");
	if (!wait_for(capture, 0, UNTIL_SIGNAL)) {
		ptmod_capture_kill(capture, SIGTERM);
		if (!wait_for(capture, 2ULL * GRACE_MS * NS_PER_MS, UNTIL_EXIT)) {
			cli_warn("process %d ignores SIGTERM, and runs on untraced",
				 status_of(capture).command_pid);
			return 128 + signals_interruption();
		}
	}
	return recorder_exit_status(status_of(capture).command_status);
}

static bool is_lossless(const struct ptmod_capture_opts *opts)
{
	const uint32_t others = PTMOD_CAPTURE_LOSSY | PTMOD_CAPTURE_SYSTEM | PTMOD_CAPTURE_FLIGHT;

	return opts->flags & PTMOD_CAPTURE_LOSSLESS ||
	       !(opts->flags & others || opts->cpus || opts->nr_triggers || opts->nr_pids ||
		 opts->nr_tids || opts->nr_vms);
}

static void tell_of_gaps(const struct ptmod_capture_status *status)
{
	const char *advice = "'ptdump stat' gives the causes";

	if (status->full_gaps && is_lossless(&request->capture))
		advice = "the ring's interrupt came too late; raise --ring-size or --skid";
	else if (status->full_gaps && request->capture.flags & PTMOD_CAPTURE_LOSSY)
		advice = "a ring was full; raise --ring-size, leave out --lossy, or --filter more";
	else if (status->full_gaps)
		advice = "a ring was full; raise --ring-size, use --lossless, or --filter more";
	cli_warn("trace was lost in %s gap%s: %s", label_count(status->gaps).text,
		 status->gaps == 1 ? "" : "s", advice);
}

static void tell_of_death(const struct ptmod_capture_status *status)
{
	static const char hint[] = "; 'ptdump crash' shows how it got there";
	bool kept = !(request->capture.flags & PTMOD_CAPTURE_NO_OUTPUT);
	bool fine = status->command_ended && !status->command_status;

	if (status->command_ended && WIFSIGNALED(status->command_status))
		cli_warn("%s died: %s%s", request->capture.command[0],
			 strsignal(WTERMSIG(status->command_status)),
			 kept && status->crash_pid == status->command_pid ? hint : "");
	else if (status->crash_signal)
		cli_warn("process %d died: %s%s", status->crash_pid,
			 strsignal(status->crash_signal), kept && !fine ? hint : "");
}

static const char *output_name(void)
{
	const char *name = request->capture.output ?: DEFAULT_TRACE;

	return strcmp(name, "-") ? name : "standard output";
}

static void tell_result(const struct ptmod_capture_status *status)
{
	const struct ptmod_capture_opts *opts = &request->capture;
	bool flight = opts->flags & PTMOD_CAPTURE_FLIGHT || opts->nr_triggers;

	if (!signals_interruption())
		tell_of_death(status);
	if (flight && !status->snapshots)
		cli_warn(
			"no trigger fired, so nothing was kept; add --trigger exit to keep the end");
	else if (!status->trace_bytes && !status->gaps)
		cli_warn("nothing was traced: %s",
			 opts->flags & PTMOD_CAPTURE_START_OFF ?
				 "the command never called ptmod_switch_on()" :
				 "the tasks did not run meanwhile");
	if (status->holds)
		cli_warn("tasks waited for the reader %s times", label_count(status->holds).text);
	if (!(opts->flags & PTMOD_CAPTURE_NO_OUTPUT))
		cli_warn("wrote %s: %s of trace, %s with its code", output_name(),
			 label_bytes(status->trace_bytes).text,
			 label_bytes(status->file_bytes).text);
}

/* Completes the file and the report. Returns the exit status that they call for. */
static int finish(struct ptmod_capture *capture)
{
	struct ptmod_capture_status status;
	struct ptmod_error err;

	if (live ? ptmod_live_finish(live, &err) : ptmod_capture_finish(capture, &err)) {
		out_abandon();
		cli_warn("%s", err.message);
		return EXIT_FAILED;
	}
	status = status_of(capture);
	if (!request->quiet)
		tell_result(&status);
	if (live)
		return live_report(live, request);
	if (status.gaps)
		tell_of_gaps(&status);
	return request->strict && status.gaps ? EXIT_GAPS : EXIT_DONE;
}

static int record(struct ptmod_capture *capture)
{
	int own_status, command_status;
	struct ptmod_capture_status status;
	struct ptmod_error err;

	if (ptmod_capture_start(capture, &err)) {
		out_abandon();
		if (signals_interruption())
			return 128 + signals_interruption();
		cli_warn("%s", err.message);
		return EXIT_FAILED;
	}
	announce();
	wait_for(capture, request->duration_ns, UNTIL_TRACE_ENDS);
	status = status_of(capture);
	/* A command that is about to end has its end in the recording. */
	if (status.command_pid && !status.command_ended && (status.ended || signals_interruption()))
		wait_for(capture, (uint64_t)GRACE_MS * NS_PER_MS, UNTIL_EXIT);
	own_status = finish(capture);
	command_status = await_command(capture);
	return own_status == EXIT_FAILED || !command_status ? own_status : command_status;
}

int cmd_record(int argc, char **argv)
{
	struct ptmod_capture *capture = NULL;
	struct ptmod_capture_opts opts;
	struct ptmod_error err;
	int status;

	request = record_parse(argc, argv);
	opts = request->capture;
	opts.notify = request->quiet ? NULL : on_notice;
	recorder_choose_owner(&opts.owner_uid, &opts.owner_gid);
	recorder_raise_file_limit();
	if (request->live == LIVE_NONE)
		status = ptmod_capture_open(&capture, &opts, &err);
	else
		status = live_open(&live, request, &opts, &err);
	if (status == -EINVAL)
		cli_usage_error("%s", err.message);
	cli_check(status, &err);
	if (live)
		capture = ptmod_live_capture(live);
	recorder_pass_file_limit(status_of(capture).command_pid);
	signals_take(capture);
	status = record(capture);
	signals_release();
	if (live)
		ptmod_live_close(live);
	else
		ptmod_capture_close(capture);
	/* Only so does a shell end the loop or the script that we are in. */
	if (status == 128 + SIGINT && signals_interruption() == SIGINT)
		signals_die(SIGINT);
	return status;
}
