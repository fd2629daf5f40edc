// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The life of a recording, from its options to the closed file, on the caller's thread. The command
 * is released last, so that a failure to start leaves it unrun and older recordings untouched.
 */
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/capture.h"
#include "capture/exits.h"
#include "capture/filters.h"
#include "capture/host.h"
#include "capture/monitor.h"
#include "capture/mtc_period.h"
#include "capture/notes.h"
#include "capture/notices.h"
#include "capture/proc.h"
#include "capture/ring.h"
#include "capture/vcpus.h"

#define DEFAULT_OUTPUT "trace.ptm"

static bool has_output(const struct ptmod_capture *capture)
{
	return !(capture->opts.flags & PTMOD_CAPTURE_NO_OUTPUT);
}

/* What the user may have got wrong is checked first, and without side effects. */
static int check_request(struct ptmod_capture *capture, struct ptmod_error *err)
{
	const struct ptmod_capture_opts *opts = &capture->opts;
	int status = driver_config_init(&capture->driver, opts, err);

	if (!status && opts->command)
		status = command_find(&capture->command, opts->command, err);
	if (!status && has_output(capture))
		status = output_file_check(&capture->output, opts->output ?: DEFAULT_OUTPUT, err);
	capture->output.uid = opts->owner_uid;
	capture->output.gid = opts->owner_gid;
	return status ?: filters_resolve(capture, err);
}

static int fork_command(struct ptmod_capture *capture, struct ptmod_error *err)
{
	struct command *command = &capture->command;
	int status;

	command->control_fd =
		capture->opts.flags & PTMOD_CAPTURE_START_OFF ? capture->device.fd : -1;
	command->stdout_taken = capture->output.is_stdout;
	status = command_fork(command, err);
	if (capture->driver.target != TARGET_TASKS)
		capture->driver.config.pid = command->pid;
	return status;
}

/* This comes before the driver follows anything, so that no traced fork goes unseen. */
static int open_process_filter(struct ptmod_capture *capture, struct ptmod_error *err)
{
	const struct driver_config *driver = &capture->driver;
	struct process_filter *filter = &capture->processes;
	int status = process_filter_open(filter, capture->device.caps.len,
					 capture->device.caps.at[0].tsc_khz,
					 capture_has_kernel(capture), err);

	filter->everyone = driver->target == TARGET_CPUS;
	filter->children = driver->config.flags & PTMOD_F_CHILDREN;
	if (!status && driver->target != TARGET_TASKS)
		status = process_filter_follow(filter, driver->config.pid ?: getpid(), err);
	vec_for_each(task, &driver->tasks)
		status = status ?: process_filter_follow(filter, proc_status(*task, "Tgid"), err);
	return status;
}

/* Waiting that nobody asked for is no reason to refuse the recording. */
static bool give_up_waiting(struct ptmod_capture *capture)
{
	struct ptmod_config *config = &capture->driver.config;

	if (config->refusal.reason != PTMOD_REASON_MAY_NOT_HOLD ||
	    capture->opts.flags & PTMOD_CAPTURE_LOSSLESS || config->flags & PTMOD_F_HOLD_FROZEN)
		return false;
	driver_config_never_wait(&capture->driver);
	capture_notify(
		capture,
		"making another user's process wait needs CAP_KILL, so this recording is as with --lossy");
	return true;
}

static int configure(struct ptmod_capture *capture, struct ptmod_error *err)
{
	struct driver_config *driver = &capture->driver;
	int status = driver_config_apply(driver, &capture->opts, &capture->device);

	if (status && give_up_waiting(capture))
		status = driver_config_apply(driver, &capture->opts, &capture->device);
	if (status)
		return device_explain(&driver->config, &driver->config.refusal, -status, err);
	for (size_t i = 1; i < driver->tasks.len; i++) {
		struct ptmod_add_task task = { sizeof(task), driver->tasks.at[i] };

		status = device_call(&capture->device, PTMOD_IOC_ADD_TASK, &task);
		if (status)
			return error_set(err, status, "cannot trace task %d: %s", task.pid,
					 status == -EBUSY ? "it is in another trace already" :
							    strerror(-status));
	}
	return 0;
}

static int claim_hardware(struct ptmod_capture *capture, struct ptmod_error *err)
{
	int status = device_open(&capture->device, err);

	if (!status)
		status = driver_config_fit(&capture->driver, &capture->opts, &capture->device, err);
	if (!status && capture_has_kernel(capture))
		status = host_check_kernel_text(err);
	if (!status && capture->opts.command)
		status = fork_command(capture, err);
	if (!status)
		status = open_process_filter(capture, err);
	if (!status)
		status = configure(capture, err);
	if (!status)
		status = filters_set(capture, err);
	return status ?: rings_open(capture, err);
}

static int open_file(struct ptmod_capture *capture, struct ptmod_error *err)
{
	int status = output_file_create(&capture->output, err);
	struct writer_opts opts = {
		.fd = capture->output.fd,
		.name = capture->output.name,
		.no_compression = capture->driver.target == TARGET_CPUS ||
				  capture->opts.flags & PTMOD_CAPTURE_NO_COMPRESSION,
		/* Or a ring's reader would open the files, while its ring fills. */
		.eager = capture->driver.target != TARGET_CPUS,
		.niceness = HURRY_NICENESS,
	};

	if (!status)
		status = file_consumer_open(&capture->file, &opts, err);
	if (!status)
		capture->consumers.at[capture->consumers.len++] =
			(struct consumer){ &file_consumer_ops, &capture->file };
	return status || !capture_has_kernel(capture) ? status : vcpus_open_consumer(capture, err);
}

/* Those between two MTC packets, or 0 unless that is less than two mprotect() calls take. */
static uint64_t fine_clock_ticks(const struct ptmod_capture *capture)
{
	const struct ptmod_config *config = &capture->driver.config;
	const struct ptmod_caps *caps = &capture->device.caps.at[0];
	uint64_t ticks;

	if (!(config->options & PTMOD_OPT_MTC) || config->options & PTMOD_OPT_NO_TSC ||
	    !caps->cpuid_15[0])
		return 0;
	ticks = ((uint64_t)caps->cpuid_15[1] << config->mtc_period) / caps->cpuid_15[0];
	return ticks <= (uint64_t)caps->tsc_khz * MTC_MAX_FINE_NS / 1000000 ? ticks : 0;
}

static void fail_capture(void *capture, const struct ptmod_error *err)
{
	capture_fail(capture, err);
}

/* This patches kernel text, and so comes before that is copied. */
static int open_text_watch(struct ptmod_capture *capture, struct ptmod_error *err)
{
	struct text_watch_opts opts = { .clock_ticks = fine_clock_ticks(capture),
					.processes = &capture->processes,
					.fail = fail_capture,
					.arg = capture };
	int status;

	opts.log_fd = device_call(&capture->device, PTMOD_IOC_OPEN_TEXT, NULL);
	if (opts.log_fd < 0)
		return error_set(
			err, opts.log_fd,
			"cannot watch for changes to code: %s; load this release's ptmod.ko",
			strerror(-opts.log_fd));
	status = text_watch_open(&capture->text, &opts, err);
	if (!status)
		capture->consumers.at[capture->consumers.len++] =
			(struct consumer){ &text_watch_consumer_ops, capture->text };
	return status;
}

static int describe_system(struct ptmod_capture *capture, struct ptmod_error *err)
{
	int status = capture_add_facts(capture, err);

	vec_for_each(ring, &capture->rings) {
		if (!status)
			status = consumers_call(&capture->consumers, add_stream, ring->spans.cpu,
						err);
	}
	if (!status && capture_has_kernel(capture))
		status = consumers_call(&capture->consumers, add_kernel, err);
	if (!status)
		status = process_filter_begin(&capture->processes,
					      capture->driver.target == TARGET_COMMAND, err);
	if (!status && capture->driver.branches_kept)
		capture_notify(
			capture,
			"without PTWRITE, messages are spelled in branches, so --log-only keeps those too");
	return status;
}

/* The readers come before the trace, or a ring could be full by the time that it has one. */
static int start_readers(struct ptmod_capture *capture, struct ptmod_error *err)
{
	capture->wake_fd = eventfd(0, EFD_CLOEXEC);
	capture->drain_fd = eventfd(0, EFD_CLOEXEC);
	capture->ended_fd = eventfd(0, EFD_CLOEXEC);
	if (capture->wake_fd < 0 || capture->drain_fd < 0 || capture->ended_fd < 0)
		return error_set(err, -errno, "cannot make an eventfd: %s; raise 'ulimit -n'",
				 strerror(errno));
	return capture_is_flight(capture) ? 0 : rings_start_readers(capture, err);
}

static void warn_unrelocated(void *capture, int32_t pid, const char *problem)
{
	capture_warn(capture,
		     "process %d runs without --mem from now on, so its addresses are unknown: %s",
		     pid, problem);
}

static int start_relocator(struct ptmod_capture *capture, struct ptmod_error *err)
{
	struct relocator_opts opts = {
		.command = &capture->command,
		.consumers = &capture->consumers,
		.children = capture->driver.config.flags & PTMOD_F_CHILDREN,
		.warn = warn_unrelocated,
		.fail = fail_capture,
		.arg = capture,
	};

	return relocator_start(&capture->relocator, &opts, err);
}

static int control(struct ptmod_capture *capture, unsigned long request, const char *verb,
		   struct ptmod_error *err)
{
	int status = device_call(&capture->device, request, NULL);

	if (status == -EBUSY)
		return error_set(
			err, status,
			"cannot %s: VMX has come on, and this CPU cannot trace then; stop all virtual machines",
			verb);
	if (status == -ESRCH)
		return error_set(err, status, "cannot %s: this task is not being followed", verb);
	if (status)
		return error_set(err, status, "cannot %s: %s; see dmesg", verb, strerror(-status));
	return 0;
}

static int begin(struct ptmod_capture *capture, struct ptmod_error *err)
{
	int status = has_output(capture) ? open_file(capture, err) : 0;

	if (!status)
		status = exits_open(capture, err);
	if (!status && !(capture->opts.flags & PTMOD_CAPTURE_NO_USER))
		status = open_text_watch(capture, err);
	if (!status)
		status = describe_system(capture, err);
	if (!status && capture->text)
		status = text_watch_start(capture->text, err);
	if (!status)
		status = start_readers(capture, err);
	if (!status)
		status = control(capture, PTMOD_IOC_START, "start tracing", err);
	if (!status)
		status = notices_start(capture, err);
	if (!status && capture->opts.flags & PTMOD_CAPTURE_MEM)
		status = start_relocator(capture, err);
	if (!status)
		status = monitor_start(capture, err);
	if (!status && capture->command.pid)
		status = command_release(&capture->command, err);
	if (status) {
		ptmod_capture_finish(capture, NULL);
		return status;
	}
	capture->begun = true;
	/* The command is running, so the recording goes on even if it cannot have its name. */
	output_file_commit(&capture->output, &capture->misnamed);
	return 0;
}

int capture_open(struct ptmod_capture **result, const struct ptmod_capture_opts *opts,
		 const struct consumer *extra, struct ptmod_error *err)
{
	struct ptmod_capture *capture = malloc(sizeof(*capture));
	int status;

	*result = NULL;
	if (!capture)
		return error_nomem(err);
	*capture = (struct ptmod_capture){
		.device.fd = -1,
		.output.fd = -1,
		.wake_fd = -1,
		.drain_fd = -1,
		.ended_fd = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	process_filter_init(&capture->processes, &capture->consumers);
	capture->driver.live = extra;
	capture->driver.span_for_each_turn = extra && !extra->ops->switched;
	if (extra)
		capture->consumers.at[capture->consumers.len++] = *extra;
	status = sized_import(&capture->opts, sizeof(capture->opts), opts, err);
	if (!status)
		status = check_request(capture, err);
	if (!status)
		status = claim_hardware(capture, err);
	if (status)
		ptmod_capture_close(capture);
	else
		*result = capture;
	return status;
}

int capture_prepare(struct ptmod_capture *capture, struct ptmod_error *err)
{
	return capture->driver.target == TARGET_SELF ? begin(capture, err) : 0;
}

int ptmod_capture_open(struct ptmod_capture **capture, const struct ptmod_capture_opts *opts,
		       struct ptmod_error *err)
{
	int status = capture_open(capture, opts, NULL, err);

	if (!status)
		status = capture_prepare(*capture, err);
	if (status) {
		ptmod_capture_close(*capture);
		*capture = NULL;
	}
	return status;
}

/* Pairs with the store in the monitor's halt(). */
static bool is_over(const struct ptmod_capture *capture)
{
	return capture->finished || __atomic_load_n(&capture->halted, __ATOMIC_ACQUIRE);
}

int ptmod_capture_start(struct ptmod_capture *capture, struct ptmod_error *err)
{
	if (is_over(capture))
		return error_set(err, -ESHUTDOWN, "the recording has ended; open a new one");
	if (capture->driver.target == TARGET_SELF)
		return control(capture, PTMOD_IOC_THREAD_ON, "start tracing", err);
	if (capture->begun)
		return control(capture, PTMOD_IOC_START, "start tracing", err);
	return begin(capture, err);
}

int ptmod_capture_stop(struct ptmod_capture *capture, struct ptmod_error *err)
{
	bool self = capture->driver.target == TARGET_SELF;

	if (capture->finished)
		return 0;
	return control(capture, self ? PTMOD_IOC_THREAD_OFF : PTMOD_IOC_STOP, "stop tracing", err);
}

int ptmod_capture_wait(struct ptmod_capture *capture, int timeout_ms)
{
	struct pollfd ended = { .fd = capture->ended_fd, .events = POLLIN };
	struct command *command = &capture->command;

	if (capture->monitoring)
		return poll(&ended, 1, timeout_ms) > 0;
	if (!capture->begun || !command->pid || command->reaped)
		return 1;
	ended.fd = command->pidfd;
	return poll(&ended, 1, timeout_ms) > 0 && command_reap(command);
}

int ptmod_capture_snapshot(struct ptmod_capture *capture, struct ptmod_error *err)
{
	int status;

	if (!capture_is_flight(capture) || is_over(capture))
		return error_set(err, -EINVAL, "only a running flight recorder takes snapshots");
	status = device_call(&capture->device, PTMOD_IOC_SNAPSHOT, NULL);
	return status ? error_set(err, status, "the driver took no snapshot; start it first") : 0;
}

int ptmod_capture_kill(struct ptmod_capture *capture, int signal)
{
	if (!capture->command.pid)
		return -ESRCH;
	return syscall(SYS_pidfd_send_signal, capture->command.pidfd, signal, NULL, 0) ? -errno : 0;
}

void capture_stop_threads(struct ptmod_capture *capture)
{
	monitor_stop(capture);
	notices_stop(capture);
	relocator_stop(&capture->relocator);
	text_watch_stop(capture->text, NULL);
	rings_stop_readers(capture);
}

static void complete_file(struct ptmod_capture *capture)
{
	struct writer_totals totals = { 0 };
	struct ptmod_error problem;

	if (exits_close(capture, &problem))
		capture_fail(capture, &problem);
	if (guest_consumer_close(capture->guests, &problem))
		capture_fail(capture, &problem);
	if (file_consumer_close(&capture->file, &totals, &problem))
		capture_fail(capture, &problem);
	if (output_file_close(&capture->output, &problem))
		capture_fail(capture, &problem);
	if (capture->misnamed.code)
		capture_fail(capture, &capture->misnamed);
	capture->file_bytes = totals.file_bytes;
}

/* The command may run on for hours, and others may want the CPUs meanwhile. */
static void release_hardware(struct ptmod_capture *capture)
{
	capture->last_status = capture_driver_status(capture);
	rings_close(capture);
	device_close(&capture->device);
	process_filter_close(&capture->processes);
}

int ptmod_capture_finish(struct ptmod_capture *capture, struct ptmod_error *err)
{
	if (!capture->finished) {
		capture->finished = true;
		capture_stop_threads(capture);
		/* A live decoder's workers still run if the recording has failed to begin. */
		process_filter_end(&capture->processes);
		complete_file(capture);
		release_hardware(capture);
	}
	if (err && capture->failure.code)
		*err = capture->failure;
	return capture->failure.code;
}

void ptmod_capture_get_status(struct ptmod_capture *capture, struct ptmod_capture_status *to)
{
	struct ptmod_status driver =
		capture->finished ? capture->last_status : capture_driver_status(capture);
	struct ptmod_capture_status status = {
		.file_bytes = capture->file_bytes,
		.ring_size = capture->driver.config.ring_size,
		.holds = driver.holds,
		.snapshots = __atomic_load_n(&capture->snapshots, __ATOMIC_RELAXED),
		.features = capture->driver.config.options,
		.nr_cpus = capture->rings.len,
		.command_pid = capture->command.pid,
		.command_ended = __atomic_load_n(&capture->command.reaped, __ATOMIC_ACQUIRE),
		.crash_pid = driver.crash_signal ? (int32_t)driver.crash_pid : 0,
		.crash_signal = (int32_t)driver.crash_signal,
		.ended = is_over(capture),
	};

	/* The acquire above pairs with command_reap(), so the status is there. */
	if (status.command_ended)
		status.command_status = capture->command.status;
	vec_for_each(ring, &capture->rings) {
		status.trace_bytes += __atomic_load_n(&ring->spans.bytes, __ATOMIC_RELAXED);
		status.gaps += __atomic_load_n(&ring->spans.gaps, __ATOMIC_RELAXED);
		status.full_gaps += __atomic_load_n(&ring->spans.full_gaps, __ATOMIC_RELAXED);
	}
	sized_export(to, &status, sizeof(status));
}

void ptmod_capture_close(struct ptmod_capture *capture)
{
	if (!capture)
		return;
	ptmod_capture_finish(capture, NULL);
	text_watch_close(capture->text);
	command_close(&capture->command);
	vec_free(&capture->rings);
	filter_symbols_free(&capture->filters.symbols);
	vec_free(&capture->driver.tasks);
	close_fd(&capture->wake_fd);
	close_fd(&capture->drain_fd);
	close_fd(&capture->ended_fd);
	free(capture);
}

int ptmod_capture_check(uint32_t flags, struct ptmod_error *err)
{
	struct ptmod_capture_opts opts = {
		.size = sizeof(opts),
		.flags = flags | PTMOD_CAPTURE_NO_OUTPUT,
		.ring_size = PTMOD_MIN_RING_SIZE,
	};
	struct ptmod_capture *capture;
	int status = capture_open(&capture, &opts, NULL, err);

	ptmod_capture_close(capture);
	return status;
}
