// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Once tracing has begun, only this thread halts it, saves snapshots and reaps the command, so
 * those need no lock. It never reads a ring that has a reader.
 */
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include "capture/freeze.h"
#include "capture/host.h"
#include "capture/monitor.h"
#include "capture/notes.h"
#include "capture/notices.h"
#include "capture/ring.h"
#include "util/system.h"

#define TICK_MS 250

enum {
	SLOT_WAKE,
	SLOT_COMMAND,
	SLOT_CONTROL,
	SLOT_HOTPLUG,
	SLOT_EXITS,
	SLOT_EVENTS
};

struct monitor {
	struct ptmod_capture *capture;
	struct pollfd *fds;
	uint64_t next_tick_ms;
	uint64_t suspends;
	struct ptmod_error err;
};

static int check(struct monitor *monitor, int status)
{
	if (status < 0)
		capture_fail(monitor->capture, &monitor->err);
	return status;
}

static void report_leftovers(const struct ptmod_capture *capture)
{
	struct ptmod_status status = capture_driver_status(capture);

	if (status.lost_tasks)
		capture_warn(capture, "%u tasks were not traced, as the kernel was short of memory",
			     status.lost_tasks);
	if (status.unarmed_tasks)
		capture_warn(
			capture,
			"triggers may have been missed: %u times, a task had no debug register left; detach debuggers",
			status.unarmed_tasks);
}

static uint64_t count_suspends(void)
{
	char good[32], bad[32];

	host_read(good, sizeof(good), "/sys/power/suspend_stats/success");
	host_read(bad, sizeof(bad), "/sys/power/suspend_stats/fail");
	return strtoull(good, NULL, 10) + strtoull(bad, NULL, 10);
}

/* Suspend takes CPUs offline without a uevent. */
static void check_cpus(struct monitor *monitor)
{
	uint64_t before = monitor->suspends;

	monitor->suspends = count_suspends();
	check(monitor, process_filter_check_cpus(&monitor->capture->processes,
						 monitor->suspends != before, &monitor->err));
}

static void halt(struct monitor *monitor, bool last_snapshot)
{
	struct ptmod_capture *capture = monitor->capture;

	if (capture->halted)
		return;
	check_cpus(monitor);
	if (last_snapshot && capture_is_flight(capture) && !capture_has_failed(capture))
		check(monitor, freeze_at_end(capture, &monitor->err));
	/* Pairs with is_over(): whoever sees this also sees the count of the last snapshot. */
	__atomic_store_n(&capture->halted, true, __ATOMIC_RELEASE);
	device_call(&capture->device, PTMOD_IOC_STOP, NULL);
	device_call(&capture->device, PTMOD_IOC_RESUME, NULL);
	notices_stop(capture);
	relocator_stop(&capture->relocator);
	check(monitor, process_filter_drain(&capture->processes, &monitor->err));
	check(monitor, text_watch_stop(capture->text, &monitor->err));
	check(monitor, freeze_pass_oops(capture, &monitor->err));
	rings_stop_readers(capture);
	report_leftovers(capture);
}

/*
 * Of a process that is not our child, only a crash is known. One that made the command fail, as
 * under a shell or make, tells more than the command's own status.
 */
static int pass_end(struct ptmod_capture *capture, struct ptmod_error *err)
{
	struct ptmod_status status = capture_driver_status(capture);
	const struct command *command = &capture->command;
	bool known = command->reaped && capture->driver.target != TARGET_TASKS;
	bool ours =
		known && (!status.crash_signal || !command->status || WIFSIGNALED(command->status));
	struct sideband record = {
		.type = SIDEBAND_END,
		.cpu = -1,
		.pid = ours ? command->pid : (int32_t)status.crash_pid,
		.tid = -1,
		.tsc = host_tsc(),
		.status = ours ? command->status : (int32_t)status.crash_signal,
	};

	if (!ours && !status.crash_signal)
		return 0;
	if (status.crash_signal && (int32_t)status.crash_pid == record.pid) {
		record.tid = (int32_t)status.crash_tid;
		record.tsc = status.crash_tsc;
	}
	return consumers_call(&capture->consumers, sideband, &record, err);
}

static void end_with_command(struct monitor *monitor)
{
	struct ptmod_capture *capture = monitor->capture;
	uint32_t left = capture->halted ? 0 : capture_driver_status(capture).nr_tasks;

	if (capture->opts.flags & PTMOD_CAPTURE_WAIT_ALL) {
		if (left)
			capture_notify(
				capture,
				"the command has ended; recording the tasks that it left behind");
		return;
	}
	halt(monitor, true);
	if (left && capture->driver.target == TARGET_COMMAND)
		capture_warn(
			capture,
			"the recording ended with the command, while %u of its tasks ran on; --wait-all waits for them",
			left);
}

static bool tick_is_due(struct monitor *monitor)
{
	uint64_t ms = monotonic_ns() / 1000000;

	if (ms < monitor->next_tick_ms)
		return false;
	monitor->next_tick_ms = ms + TICK_MS - 1;
	return true;
}

static void wait_for_events(struct monitor *monitor)
{
	const struct ptmod_capture *capture = monitor->capture;
	const struct command *command = &capture->command;
	struct pollfd *fds = monitor->fds;
	size_t count = SLOT_EVENTS;
	eventfd_t ignored;

	fds[SLOT_WAKE] = (struct pollfd){ capture->wake_fd, POLLIN, 0 };
	fds[SLOT_COMMAND] = (struct pollfd){ command->pid && !command->reaped ? command->pidfd : -1,
					     POLLIN, 0 };
	fds[SLOT_CONTROL] = (struct pollfd){ capture->device.fd, POLLPRI, 0 };
	fds[SLOT_HOTPLUG] = (struct pollfd){ capture->processes.hotplug_fd, POLLIN, 0 };
	fds[SLOT_EXITS] = (struct pollfd){ kvm_events_fd(capture->exits.events), POLLIN, 0 };
	vec_for_each(ring, &capture->processes.events.rings)
		fds[count++] = (struct pollfd){ ring->fd, POLLIN, 0 };
	poll(fds, capture->halted ? SLOT_CONTROL : count, TICK_MS);
	if (fds[SLOT_WAKE].revents)
		eventfd_read(capture->wake_fd, &ignored);
}

static void serve_trace(struct monitor *monitor, bool tick)
{
	struct ptmod_capture *capture = monitor->capture;
	const struct pollfd *fds = monitor->fds;

	if (tick || fds[SLOT_HOTPLUG].revents)
		check_cpus(monitor);
	check(monitor, process_filter_drain(&capture->processes, &monitor->err));
	if (capture->exits.events && (tick || fds[SLOT_EXITS].revents))
		check(monitor, kvm_events_drain(capture->exits.events, &monitor->err));
	if (fds[SLOT_CONTROL].revents & POLLPRI) {
		if (check(monitor, freeze_handle(capture, &monitor->err)))
			halt(monitor, false);
	} else if (fds[SLOT_CONTROL].revents & POLLHUP) {
		halt(monitor, true);
	}
}

static void *run_monitor(void *arg)
{
	struct monitor *monitor = arg;
	struct ptmod_capture *capture = monitor->capture;
	uint32_t requests = 0;

	host_raise_priority();
	while (!(requests & REQUEST_QUIT)) {
		bool tick;

		wait_for_events(monitor);
		/* Pairs with capture_request(). */
		requests = __atomic_load_n(&capture->requests, __ATOMIC_ACQUIRE);
		tick = tick_is_due(monitor);
		if (!capture->halted)
			serve_trace(monitor, tick);
		if (monitor->fds[SLOT_COMMAND].revents && command_reap(&capture->command))
			end_with_command(monitor);
		if (requests)
			halt(monitor, true);
		if (capture->halted && (!capture->command.pid || capture->command.reaped))
			eventfd_write(capture->ended_fd, 1);
		if (tick && capture->file.writer && !capture_has_failed(capture))
			check(monitor, writer_flush(capture->file.writer, &monitor->err));
	}
	check(monitor, pass_end(capture, &monitor->err));
	free(monitor->fds);
	free(monitor);
	return NULL;
}

int monitor_start(struct ptmod_capture *capture, struct ptmod_error *err)
{
	struct pollfd *fds =
		calloc(SLOT_EVENTS + capture->processes.events.rings.len, sizeof(*fds));
	struct monitor *monitor = fds ? malloc(sizeof(*monitor)) : NULL;
	int status;

	if (monitor) {
		*monitor = (struct monitor){ capture, fds, .suspends = count_suspends() };
		status = host_thread(&capture->monitor, "ptmod-monitor", run_monitor, monitor, err);
	} else {
		status = error_nomem(err);
	}
	if (status) {
		free(fds);
		free(monitor);
	}
	capture->monitoring = !status;
	return status;
}

void monitor_stop(struct ptmod_capture *capture)
{
	if (!capture->monitoring)
		return;
	capture_request(capture, REQUEST_QUIT);
	pthread_join(capture->monitor, NULL);
	capture->monitoring = false;
}
