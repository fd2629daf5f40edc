// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A trace that is set up once for many runs. The CPU is asked for branches alone, with no time and
 * no compressed returns: that is the form which decodes fastest.
 */
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "capture/device.h"
#include "capture/fuzz/drain.h"
#include "capture/host.h"
#include "capture/proc.h"
#include "util/system.h"

#define KNOWN_FLAGS (2 * PTMOD_FUZZ_LOSSLESS - 1)
#define LONGEST_PSB_PERIOD 3
#define WAKES_AT_ONCE 16

struct ptmod_fuzz {
	struct device device;
	struct ptmod_config config;
	VEC(struct fuzz_ring) rings;
	int wakes; /* an epoll of the rings */
	struct fuzz_run run;
};

static int check_opts(const struct ptmod_fuzz_opts *opts, struct ptmod_error *err)
{
	if (opts->flags & ~KNOWN_FLAGS)
		return error_set(err, -EINVAL,
				 "a flag is newer than this libptmod; upgrade the library");
	if (opts->flags & PTMOD_FUZZ_LOSSLESS && (!opts->pid || opts->pid == getpid()))
		return error_set(
			err, -EINVAL,
			"the caller cannot wait for itself; give another process's pid, or leave out PTMOD_FUZZ_LOSSLESS");
	if (opts->ring_size > PTMOD_MAX_RING_SIZE ||
	    (opts->ring_size && opts->ring_size < PTMOD_MIN_RING_SIZE))
		return error_set(err, -EINVAL, "the ring size must be from 16K to 1G");
	if (opts->pid && proc_status(opts->pid, "Tgid") <= 0)
		return error_set(err, -ESRCH, "there is no process %d; 'ps -e' lists them",
				 opts->pid);
	return 0;
}

/* What every CPU that has been online can do. */
static struct ptmod_caps common_caps(const struct device *device)
{
	struct ptmod_caps common = device->caps.at[0];

	vec_for_each(caps, &device->caps) {
		if (!caps->family)
			continue;
		common.psb_periods &= caps->psb_periods;
		common.nr_ranges = min_u64(common.nr_ranges, caps->nr_ranges);
	}
	common.nr_ranges = min_u64(common.nr_ranges, PTMOD_MAX_RANGES);
	return common;
}

static struct ptmod_config choose_config(const struct ptmod_fuzz_opts *opts,
					 const struct ptmod_caps *caps)
{
	struct ptmod_config config = {
		.size = sizeof(config),
		.flags = PTMOD_F_CHILDREN | (opts->pid ? 0 : PTMOD_F_THREADS_OFF),
		.scope = opts->pid ? PTMOD_SCOPE_PROCESS : PTMOD_SCOPE_THREAD,
		.mode = opts->flags & PTMOD_FUZZ_LOSSLESS ? PTMOD_MODE_LOSSLESS : PTMOD_MODE_STREAM,
		.pid = opts->pid,
		.options = PTMOD_OPT_NO_TSC | PTMOD_OPT_NO_RETCOMP,
		.psb_period = LONGEST_PSB_PERIOD,
		.ring_size = PTMOD_MIN_RING_SIZE,
	};

	if (!(opts->flags & PTMOD_FUZZ_NO_USER))
		config.flags |= PTMOD_F_USER;
	if (opts->flags & (PTMOD_FUZZ_KERNEL | PTMOD_FUZZ_NO_USER))
		config.flags |= PTMOD_F_KERNEL;
	while (config.ring_size < (opts->ring_size ?: PTMOD_DEFAULT_RING_SIZE))
		config.ring_size *= 2;
	/* Room is given back only up to a PSB, so a small ring needs them more often. */
	while (config.psb_period && (2048u << config.psb_period > config.ring_size / 32 ||
				     !(caps->psb_periods >> config.psb_period & 1)))
		config.psb_period--;
	return config;
}

static int open_rings(struct ptmod_fuzz *fuzz, struct ptmod_error *err)
{
	int status = 0;

	fuzz->wakes = epoll_create1(EPOLL_CLOEXEC);
	if (vec_reserve(&fuzz->rings, fuzz->device.caps.len))
		return error_nomem(err);
	for (size_t cpu = 0; !status && cpu < fuzz->device.caps.len; cpu++) {
		/* A ring stays readable while it holds a part of a segment, so only news may wake. */
		struct epoll_event event = { EPOLLIN | EPOLLET, { .u64 = fuzz->rings.len } };
		struct fuzz_ring *ring = &fuzz->rings.at[fuzz->rings.len];

		if (!fuzz->device.caps.at[cpu].size)
			continue;
		fuzz->rings.len++;
		status = fuzz_ring_open(ring, &fuzz->device, cpu, &fuzz->config, err);
		if (!status && epoll_ctl(fuzz->wakes, EPOLL_CTL_ADD, ring->fd, &event))
			status = error_set(err, -errno,
					   "cannot watch the rings: %s; raise 'ulimit -n'",
					   strerror(errno));
	}
	return status;
}

static int request(struct ptmod_fuzz *fuzz, unsigned long number, void *arg,
		   const struct ptmod_refusal *refusal, struct ptmod_error *err)
{
	int status = device_call(&fuzz->device, number, arg);

	if (likely(status >= 0))
		return 0;
	if (!refusal && status == -ESRCH)
		return error_set(
			err, status,
			"this thread is not traced; start and stop on the one that opened the handle");
	return device_explain(&fuzz->config, refusal ?: &(struct ptmod_refusal){ .cpu = -1 },
			      -status, err);
}

static int set_up(struct ptmod_fuzz *fuzz, const struct ptmod_fuzz_opts *opts,
		  struct ptmod_error *err)
{
	struct fuzz_code *code = &fuzz->run.code;
	int32_t pid = opts->pid ?: getpid();
	struct ptmod_caps caps;
	int status;

	status = fuzz_code_find(code, opts, pid, err) ?: device_open(&fuzz->device, err);
	if (status)
		return status;
	caps = common_caps(&fuzz->device);
	code->cpu = (struct ptmod_cpu){ .family = caps.family,
					.model = caps.model,
					.stepping = caps.stepping };
	fuzz->config = choose_config(opts, &caps);

	/* Setting up a trace patches the kernel's text, so that is copied last. */
	status = request(fuzz, PTMOD_IOC_CONFIGURE, &fuzz->config, &fuzz->config.refusal, err);
	status = status ?: fuzz_code_choose_ranges(code, pid, caps.nr_ranges, err);
	if (!status && code->ranges.count)
		status = request(fuzz, PTMOD_IOC_SET_RANGES, &code->ranges, &code->ranges.refusal,
				 err);
	status = status ?: open_rings(fuzz, err);
	if (!status && !opts->pid)
		status = request(fuzz, PTMOD_IOC_START, NULL, NULL, err);
	return status ?: fuzz_code_copy(code, pid, err);
}

int ptmod_fuzz_open(struct ptmod_fuzz **out, const struct ptmod_fuzz_opts *theirs,
		    struct ptmod_error *err)
{
	struct ptmod_fuzz_opts opts;
	struct ptmod_fuzz *fuzz;
	int status = sized_import(&opts, sizeof(opts), theirs, err) ?: check_opts(&opts, err);

	*out = NULL;
	if (status)
		return status;
	fuzz = calloc(1, sizeof(*fuzz));
	if (!fuzz)
		return error_nomem(err);
	fuzz->device.fd = -1;
	fuzz->wakes = -1;
	status = set_up(fuzz, &opts, err);
	if (status)
		ptmod_fuzz_close(fuzz);
	else
		*out = fuzz;
	return status;
}

void ptmod_fuzz_close(struct ptmod_fuzz *fuzz)
{
	if (!fuzz)
		return;
	close_fd(&fuzz->wakes);
	vec_for_each(ring, &fuzz->rings)
		fuzz_ring_close(ring, &fuzz->config);
	vec_free(&fuzz->rings);
	device_close(&fuzz->device);
	fuzz_code_free(&fuzz->run.code);
	arena_free(&fuzz->run.relocated);
	free(fuzz);
}

int ptmod_fuzz_start(struct ptmod_fuzz *fuzz, struct ptmod_error *err)
{
	return request(fuzz, fuzz->config.pid ? PTMOD_IOC_START : PTMOD_IOC_THREAD_ON, NULL, NULL,
		       err);
}

int ptmod_fuzz_stop(struct ptmod_fuzz *fuzz, struct ptmod_error *err)
{
	return request(fuzz, fuzz->config.pid ? PTMOD_IOC_STOP : PTMOD_IOC_THREAD_OFF, NULL, NULL,
		       err);
}

static int drain_woken(struct ptmod_fuzz *fuzz, struct ptmod_error *err)
{
	struct epoll_event events[WAKES_AT_ONCE];
	int count = epoll_wait(fuzz->wakes, events, WAKES_AT_ONCE, 0), status = 0;

	for (int i = 0; !status && i < count; i++) {
		struct fuzz_ring *ring = &fuzz->rings.at[events[i].data.u64];

		status = fuzz_ring_drain(ring, &fuzz->config, &fuzz->run, true, err);
		/* This tells the driver that the tails have moved. */
		poll(&(struct pollfd){ .fd = ring->fd }, 1, 0);
	}
	return status;
}

static int use_map(struct ptmod_fuzz *fuzz, uint8_t *map, size_t map_size, struct ptmod_error *err)
{
	fuzz->run.map = map;
	fuzz->run.map_size = map_size;
	return edges_check_size(map_size, err);
}

int ptmod_fuzz_wait(struct ptmod_fuzz *fuzz, int fd, int timeout_ms, uint8_t *map, size_t map_size,
		    struct ptmod_error *err)
{
	struct pollfd fds[] = { { .fd = fd, .events = POLLIN },
				{ .fd = fuzz->wakes, .events = POLLIN } };
	uint64_t deadline = timeout_ms > 0 ? monotonic_ns() / 1000000 + timeout_ms : 0;
	int status = use_map(fuzz, map, map_size, err);

	while (!status && poll(fds, ARRAY_SIZE(fds), timeout_ms) > 0) {
		if (fds[0].revents & POLLNVAL)
			return error_set(err, -EBADF, "descriptor %d is not open", fd);
		if (fds[0].revents)
			return 1;
		status = drain_woken(fuzz, err);
		if (timeout_ms > 0)
			timeout_ms = deadline - min_u64(monotonic_ns() / 1000000, deadline);
		if (!timeout_ms)
			break;
	}
	return status;
}

static int explain_loss(const struct ptmod_fuzz *fuzz, enum fuzz_loss loss, struct ptmod_error *err)
{
	switch (loss) {
	case FUZZ_RING_FULL:
		return error_set(
			err, -ENOSPC,
			"the run's trace filled the ring of %llu KiB; make the ring larger",
			fuzz->config.ring_size >> 10);
	case FUZZ_OVERFLOW:
		return error_set(
			err, -EOVERFLOW,
			"the CPU dropped a part of the run's trace (overflow); run it again");
	case FUZZ_DRIVER_GAP:
		return error_set(err, -EOVERFLOW,
				 "the driver lost a part of the run's trace; run it again");
	case FUZZ_OTHER_PROGRAM:
		return error_set(
			err, -EILSEQ,
			"the run called exec, which objects that share an address range cannot follow; trace fewer objects");
	default:
		return error_set(
			err, -EILSEQ,
			"the run's trace does not fit the code, which has changed since it was copied; trace only code that stays the same");
	}
}

int ptmod_fuzz_collect(struct ptmod_fuzz *fuzz, uint8_t *map, size_t map_size,
		       struct ptmod_error *err)
{
	int status = use_map(fuzz, map, map_size, err);

	if (status)
		return status;
	vec_for_each(ring, &fuzz->rings) {
		if (!fuzz_ring_has_news(ring))
			continue;
		status = fuzz_ring_drain(ring, &fuzz->config, &fuzz->run, false, err) ?: status;
	}
	if (likely(!status && !fuzz->run.loss))
		return 0;
	memset(map, 0, map_size);
	status = status ?: explain_loss(fuzz, fuzz->run.loss, err);
	fuzz->run.loss = FUZZ_WHOLE;
	return status;
}
