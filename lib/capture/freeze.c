// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Runs on the monitor. The rings are read only while every CPU is stopped, since a flight recorder
 * would overwrite them.
 */
#include <stdio.h>
#include <unistd.h>

#include "capture/freeze.h"
#include "capture/notes.h"
#include "capture/ring.h"
#include "sideband/arguments.h"
#include "util/signal_name.h"

#define DEFAULT_MAX_SNAPSHOTS 100
#define REASON_MAX 512
#define OOPS_POLL_US 10000
#define OOPS_MAX_POLLS 3000

static void describe(const struct ptmod_capture *capture, const struct ptmod_status *status,
		     char *reason)
{
	const char *name = capture->filters.names[status->trigger_index % PTMOD_MAX_TRIGGERS];
	struct signal_name signal = signal_name((int)status->trigger_value);

	switch (status->trigger_kind) {
	case PTMOD_TRIGGER_ENTER:
		snprintf(reason, REASON_MAX, "enter %s", name);
		break;
	case PTMOD_TRIGGER_SLOW_CALL:
	case PTMOD_TRIGGER_SLOW_GO_CALL:
		snprintf(reason, REASON_MAX, "slow %s (%.3f ms)", name,
			 (double)status->trigger_value / 1e6);
		break;
	case PTMOD_TRIGGER_CRASH:
		snprintf(reason, REASON_MAX, "crash (SIG%s)", signal.text);
		break;
	case PTMOD_TRIGGER_SIGNAL:
		snprintf(reason, REASON_MAX, "signal SIG%s", signal.text);
		break;
	case PTMOD_TRIGGER_OOPS:
		snprintf(reason, REASON_MAX, "oops");
		break;
	case PTMOD_TRIGGER_EXIT:
		snprintf(reason, REASON_MAX, "exit");
		break;
	case PTMOD_TRIGGER_TRACE_STOP:
		snprintf(reason, REASON_MAX, "stop range");
		break;
	default:
		snprintf(reason, REASON_MAX, "signal or request");
	}
}

/* @values, in the order of argument_register(), become the bytes of @snapshot. */
static void add_arguments(const struct ptmod_capture *capture, const struct ptmod_status *status,
			  struct sideband *snapshot, uint64_t values[MAX_ARGUMENTS])
{
	const struct ptmod_call_registers *r = &status->trigger_registers;
	const uint64_t c[] = { r->rdi, r->rsi, r->rdx, r->rcx, r->r8, r->r9 };
	const uint64_t go[] = {
		r->rax, r->rbx, r->rcx, r->rdi, r->rsi, r->r8, r->r9, r->r10, r->r11
	};
	bool is_go = capture->filters.is_go[status->trigger_index % PTMOD_MAX_TRIGGERS];

	if (!r->valid)
		return;
	snapshot->flags = is_go ? SIDEBAND_GO_ARGUMENTS : 0;
	snapshot->nr_bytes = is_go ? sizeof(go) : sizeof(c);
	snapshot->bytes = memcpy(values, is_go ? go : c, snapshot->nr_bytes);
}

static void tell_arguments(const struct ptmod_capture *capture, const struct sideband *snapshot,
			   const uint64_t *values)
{
	char text[MAX_ARGUMENTS * sizeof(" r10=0x1122334455667788")];
	size_t length = 0;

	for (size_t i = 0; argument_register(snapshot, i); i++)
		length += snprintf(text + length, sizeof(text) - length, " %s=0x%llx",
				   argument_register(snapshot, i), (unsigned long long)values[i]);
	if (length)
		capture_notify(capture, "it was called with%s", text);
}

static int save(struct ptmod_capture *capture, const struct ptmod_status *status,
		const char *reason, struct ptmod_error *err)
{
	bool by_task = status->trigger_kind != PTMOD_TRIGGER_SNAPSHOT && status->trigger_pid;
	struct sideband record = {
		.type = SIDEBAND_SNAPSHOT,
		.cpu = by_task ? (int32_t)status->trigger_cpu : -1,
		.pid = by_task ? (int32_t)status->trigger_pid : -1,
		.tid = by_task ? (int32_t)status->trigger_tid : -1,
		.tsc = status->trigger_tsc,
		.name = reason,
	};
	int result = process_filter_drain(&capture->processes, err);
	uint64_t values[MAX_ARGUMENTS] = { 0 };

	add_arguments(capture, status, &record, values);
	if (!result)
		result = rings_save_snapshot(capture, err);
	if (!result)
		result = consumers_call(&capture->consumers, sideband, &record, err);
	if (result)
		return result;
	__atomic_store_n(&capture->snapshots, capture->snapshots + 1, __ATOMIC_RELAXED);
	capture_notify(capture, "snapshot %llu: %s", (unsigned long long)capture->snapshots,
		       reason);
	tell_arguments(capture, &record, values);
	return 0;
}

/* Freezes the trace if no trigger has, and waits until every CPU has stopped. */
static struct ptmod_status freeze(const struct ptmod_capture *capture)
{
	device_call(&capture->device, PTMOD_IOC_SNAPSHOT, NULL);
	return capture_driver_status(capture);
}

int freeze_pass_oops(struct ptmod_capture *capture, struct ptmod_error *err)
{
	struct ptmod_status status = capture_driver_status(capture);
	struct sideband record = { .type = SIDEBAND_KERNEL_STOP,
				   .flags = SIDEBAND_HAS_IP,
				   .cpu = (int32_t)status.oops_cpu,
				   .pid = (int32_t)status.oops_pid,
				   .tid = (int32_t)status.oops_tid,
				   .tsc = status.oops_tsc,
				   .stop = { status.oops_ip, PTMOD_STOP_OOPS } };

	if (status.oops_tsc <= capture->oops_tsc)
		return 0;
	capture->oops_tsc = status.oops_tsc;
	return consumers_call(&capture->consumers, sideband, &record, err);
}

/* The trigger fires before the kernel prints an oops, and the driver learns its address after. */
static void await_oops(const struct ptmod_capture *capture)
{
	for (int i = 0;
	     i < OOPS_MAX_POLLS && capture_driver_status(capture).oops_tsc <= capture->oops_tsc;
	     i++)
		usleep(OOPS_POLL_US);
}

static int save_trigger(struct ptmod_capture *capture, const struct ptmod_status *status,
			struct ptmod_error *err)
{
	char reason[REASON_MAX];

	if (status->trigger_kind == PTMOD_TRIGGER_OOPS)
		await_oops(capture);
	if (status->trigger_kind == PTMOD_TRIGGER_CRASH ||
	    status->trigger_kind == PTMOD_TRIGGER_OOPS)
		capture->crashed_pid = (int32_t)status->trigger_pid;
	/* The snapshot of its crash already holds all that the process did. */
	if (status->trigger_kind == PTMOD_TRIGGER_EXIT &&
	    (int32_t)status->trigger_pid == capture->crashed_pid)
		return 0;
	describe(capture, status, reason);
	return freeze_pass_oops(capture, err) ?: save(capture, status, reason, err);
}

int freeze_handle(struct ptmod_capture *capture, struct ptmod_error *err)
{
	uint64_t limit = capture->opts.max_snapshots;
	struct ptmod_status status = freeze(capture);
	int result = capture_is_flight(capture) ? save_trigger(capture, &status, err) : 0;

	if (result)
		return result;
	if (status.trigger_kind == PTMOD_TRIGGER_TRACE_STOP)
		capture_notify(capture, "a stop range was entered, which ends the recording");
	if (status.trigger_kind == PTMOD_TRIGGER_TRACE_STOP ||
	    status.trigger_kind == PTMOD_TRIGGER_EXIT || (limit && capture->snapshots >= limit))
		return 1;
	if (!limit && capture->snapshots >= DEFAULT_MAX_SNAPSHOTS) {
		capture_warn(capture,
			     "the recording ended after %d snapshots; --snapshots allows more",
			     DEFAULT_MAX_SNAPSHOTS);
		return 1;
	}
	device_call(&capture->device, PTMOD_IOC_RESUME, NULL);
	return 0;
}

int freeze_at_end(struct ptmod_capture *capture, struct ptmod_error *err)
{
	struct ptmod_status status = capture_driver_status(capture);
	bool exited = status.state & PTMOD_STATE_FINISHED || capture->command.reaped;

	if (status.state & PTMOD_STATE_FROZEN) {
		int result = freeze_handle(capture, err);

		/* Unless that was the last one, tracing has gone on. */
		if (result)
			return result < 0 ? result : 0;
	}
	if (!capture->filters.at_end ||
	    (exited && capture->crashed_pid == capture->driver.config.pid && capture->crashed_pid))
		return 0;
	status = freeze(capture);
	if (status.trigger_kind != PTMOD_TRIGGER_SNAPSHOT)
		return status.state & PTMOD_STATE_FROZEN ? save_trigger(capture, &status, err) : 0;
	return save(capture, &status, exited ? "exit" : "end of the recording", err);
}
