// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* check --selftest. The order of the calls comes from a hash, so the check can recompute it. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ptmod/capture.h>
#include <ptmod/decode.h>

#include "check/selftest.h"
#include "cli/cli.h"

#define NR_STEPS 4
#define MAX_TRIES 3
#define FEW_ROUNDS 5000
#define MANY_ROUNDS 40000 /* enough to go round a small ring several times */
#define SMALL_RING (32 << 10)
#define LARGE_RING (1 << 20)

#define __step __attribute__((__noinline__, __section__("selftest_steps")))

struct mode {
	const char *name;
	uint32_t flags, features;
	enum ptmod_capture_trigger_kind trigger; /* on end_marker(), or 0 */
	bool small_ring, in_child, filter, stop;
};

static const struct mode modes[] = {
	{ .name = "own thread" },
	{ .name = "another process", .in_child = true },
	{ .name = "whole system", .flags = PTMOD_CAPTURE_SYSTEM },
	{ .name = "kernel mode", .flags = PTMOD_CAPTURE_KERNEL },
	{ .name = "lossless", .flags = PTMOD_CAPTURE_LOSSLESS, .small_ring = true },
	{ .name = "flight recorder", .flags = PTMOD_CAPTURE_FLIGHT, .small_ring = true },
	{ .name = "function trigger", .trigger = PTMOD_ON_ENTER },
	{ .name = "timed call", .trigger = PTMOD_ON_SLOW_CALL },
	{ .name = "stop range", .stop = true },
	{ .name = "address filter", .filter = true },
	{ .name = "cycle counts", .features = PTMOD_FEATURE_CYC },
	{ .name = "full returns", .features = PTMOD_FEATURE_NO_RETCOMP },
};

/* The linker makes these for the section. */
extern const char steps_start[] __asm__("__start_selftest_steps");
extern const char steps_end[] __asm__("__stop_selftest_steps");

static volatile uint64_t scratch;

static __step void step_add(void)
{
	scratch += 1;
}

static __step void step_xor(void)
{
	scratch ^= 2;
}

static __step void step_loop(void)
{
	for (uint64_t left = scratch % 5; left; left--)
		scratch += left;
}

static __step void step_shift(void)
{
	scratch >>= 1;
}

static __step void end_marker(void)
{
	scratch = 0;
}

static void (*volatile const steps[NR_STEPS])(void) = { step_add, step_xor, step_loop, step_shift };

static unsigned int step_of(uint64_t round)
{
	uint64_t mixed = (round + 1) * 0x9e3779b97f4a7c15;

	return ((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 >> 32) % NR_STEPS;
}

static uint64_t rounds_of(const struct mode *mode)
{
	return mode->small_ring ? MANY_ROUNDS : FEW_ROUNDS;
}

static void workload(const struct mode *mode)
{
	for (uint64_t round = 0; round < rounds_of(mode); round++)
		steps[step_of(round)]();
	end_marker();
	/* The trace must have ended by now. */
	if (mode->trigger || mode->stop)
		steps[0]();
}

static __printf(2, 3) int say(struct ptmod_error *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(err->message, sizeof(err->message), format, args);
	va_end(args);
	return -EPROTO;
}

struct tracee {
	int32_t tid;
	int channel; /* to a child, which runs the workload once this is closed; or -1 */
};

static int fork_tracee(const struct mode *mode, struct tracee *tracee, struct ptmod_error *err)
{
	int ends[2];
	char byte;

	if (pipe(ends))
		return say(err, "cannot make a pipe");
	*tracee = (struct tracee){ fork(), ends[1] };
	if (!tracee->tid) {
		close(ends[1]);
		if (!read(ends[0], &byte, 1))
			workload(mode);
		_exit(0);
	}
	close(ends[0]);
	return tracee->tid < 0 ? say(err, "cannot fork") : 0;
}

static void run_tracee(const struct mode *mode, struct tracee *tracee)
{
	if (tracee->channel < 0) {
		workload(mode);
		return;
	}
	close(tracee->channel);
	tracee->channel = -1;
	waitpid(tracee->tid, NULL, 0);
}

static int record(const struct mode *mode, struct tracee *tracee, const char *path,
		  struct ptmod_error *err)
{
	char range[48], entry[24], stop_range[48];
	const char *filter = range, *stop = stop_range;
	struct ptmod_capture_trigger trigger = { mode->trigger, entry, 1 };
	struct ptmod_capture_opts opts = {
		.size = sizeof(opts),
		.flags = mode->flags | PTMOD_CAPTURE_NO_COMPRESSION,
		.output = path,
		.pids = &tracee->tid,
		.nr_pids = mode->in_child,
		.features = mode->features,
		.ring_size = mode->small_ring ? SMALL_RING : LARGE_RING,
		.filters = &filter,
		.nr_filters = mode->filter,
		.triggers = &trigger,
		.nr_triggers = !!mode->trigger,
		.stops = &stop,
		.nr_stops = mode->stop,
	};
	struct ptmod_capture *capture;
	int status;

	if (mode->flags & PTMOD_CAPTURE_SYSTEM)
		opts.ring_size = 0;
	snprintf(range, sizeof(range), "%p-%p", steps_start, (void *)((uintptr_t)steps_end - 1));
	snprintf(entry, sizeof(entry), "%p", end_marker);
	snprintf(stop_range, sizeof(stop_range), "%s-%s", entry, entry);
	status = ptmod_capture_open(&capture, &opts, err);
	if (!status)
		status = ptmod_capture_start(capture, err);
	run_tracee(mode, tracee);
	if (!status)
		status = ptmod_capture_stop(capture, err);
	if (!status)
		status = ptmod_capture_finish(capture, err);
	ptmod_capture_close(capture);
	return status;
}

struct findings {
	uint8_t steps[MANY_ROUNDS + 1];
	uint64_t nr_steps, instructions, outside_filter, in_kernel, gaps;
	uint32_t gap_cause;
};

static void note_step(struct findings *found, const struct ptmod_step *step)
{
	if (step->event && step->event->type == PTMOD_EVENT_GAP && !found->gaps++)
		found->gap_cause = step->event->gap.cause;
	for (size_t i = 0; i < step->nr_blocks; i++) {
		uint64_t ip = step->blocks[i]->ip;

		found->instructions += step->blocks[i]->nr_insns;
		found->outside_filter += ip < (uintptr_t)steps_start || ip >= (uintptr_t)steps_end;
		found->in_kernel += is_kernel_address(ip);
		for (size_t n = 0; n < NR_STEPS && found->nr_steps <= MANY_ROUNDS; n++) {
			if (ip == (uintptr_t)steps[n])
				found->steps[found->nr_steps++] = n;
		}
	}
}

static int decode(struct ptmod_trace *trace, enum ptmod_engine engine, int32_t tid,
		  struct findings *found, struct ptmod_error *err)
{
	struct ptmod_decode_opts opts = { .size = sizeof(opts), .engine = engine, .tid = tid };
	const struct ptmod_step *step;
	struct ptmod_flow *flow;
	int status = ptmod_flow_open(&flow, trace, &opts, err);

	if (status)
		return status;
	while ((status = ptmod_flow_next(flow, &step, err)) > 0)
		note_step(found, step);
	ptmod_flow_close(flow);
	return status;
}

static int compare_flow(const struct mode *mode, const struct findings *found,
			struct ptmod_error *err)
{
	bool suffix = mode->flags & PTMOD_CAPTURE_FLIGHT;
	uint64_t rounds = rounds_of(mode);

	if (found->gaps && found->gap_cause == PTMOD_GAP_OVERFLOW) {
		say(err, "the CPU dropped packets (overflow) in each of %d tries", MAX_TRIES);
		return -EOVERFLOW;
	}
	if (found->gaps)
		return say(err, "%" PRIu64 " gaps; the first: %s", found->gaps,
			   ptmod_gap_name(found->gap_cause));
	if (found->nr_steps > rounds || found->nr_steps < (suffix ? 100 : rounds))
		return say(err, "decoded %" PRIu64 " of %" PRIu64 " calls", found->nr_steps,
			   rounds);
	for (uint64_t i = 0; i < found->nr_steps; i++) {
		if (found->steps[i] != step_of(rounds - found->nr_steps + i))
			return say(err, "call %" PRIu64 " of %" PRIu64 " is not the one that ran",
				   i, found->nr_steps);
	}
	if (mode->filter && found->outside_filter)
		return say(err, "%" PRIu64 " blocks lie outside the filter", found->outside_filter);
	if (!found->in_kernel != !(mode->flags & PTMOD_CAPTURE_KERNEL))
		return say(err, "%" PRIu64 " blocks lie in the kernel", found->in_kernel);
	say(err, "%" PRIu64 " calls in order, %" PRIu64 " instructions", found->nr_steps,
	    found->instructions);
	return 0;
}

static int verify(const struct mode *mode, const char *path, int32_t tid, struct ptmod_error *err)
{
	struct findings *found = cli_need(calloc(2, sizeof(*found)));
	struct ptmod_trace *trace = NULL;
	int status = ptmod_trace_open(&trace, path, NULL, err);

	if (!status)
		status = decode(trace, PTMOD_ENGINE_FAST, tid, &found[0], err);
	if (!status)
		status = decode(trace, PTMOD_ENGINE_LIBIPT, tid, &found[1], err);
	if (!status && found[0].instructions != found[1].instructions)
		status = say(err, "the fast engine finds %" PRIu64 " instructions, libipt %" PRIu64,
			     found[0].instructions, found[1].instructions);
	if (!status)
		status = compare_flow(mode, &found[0], err);
	if (trace)
		ptmod_trace_close(trace);
	free(found);
	return status;
}

static int run_mode(const struct mode *mode, struct ptmod_error *err)
{
	struct tracee tracee = { gettid(), -1 };
	int fd = memfd_create("selftest", MFD_CLOEXEC);
	int status = fd < 0 ? say(err, "cannot create a file in memory") : 0;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (!status && mode->in_child)
		status = fork_tracee(mode, &tracee, err);
	if (!status)
		status = record(mode, &tracee, path, err);
	if (!status)
		status = verify(mode, path, tracee.tid, err);
	if (fd >= 0)
		close(fd);
	return status;
}

bool selftest_run(size_t index, struct selftest_result *result)
{
	const struct mode *mode = &modes[index];
	int status = -EOVERFLOW;

	if (index >= ARRAY_SIZE(modes))
		return false;
	*result = (struct selftest_result){ mode->name, SELFTEST_SKIPPED, { 0 } };
	if (mode->flags & PTMOD_CAPTURE_KERNEL && ptmod_capture_check(mode->flags, &result->detail))
		return true;
	/* Any CPU may overflow under load, which says nothing about the driver. */
	for (int tries = 0; tries < MAX_TRIES && status == -EOVERFLOW; tries++)
		status = run_mode(mode, &result->detail);
	if (status != -EOPNOTSUPP && status != -EOVERFLOW)
		result->outcome = status ? SELFTEST_FAILED : SELFTEST_PASSED;
	return true;
}
