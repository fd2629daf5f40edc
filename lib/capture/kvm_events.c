// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Takes no lock: one thread at a time may call, which in a recording is the monitor. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <linux/mount.h>

#include "capture/host.h"
#include "capture/kvm_events.h"
#include "sideband/perf_ring.h"
#include "sideband/tracepoint.h"

#define DEFAULT_RING_SIZE (4 << 20)
#define MAX_RING_SIZE (1 << 30)

static const char *const tracepoints[] = { "kvm_entry", "kvm_exit",	 "kvm_mmio",	  "kvm_pio",
					   "kvm_msr",	"kvm_trap_exit", "kvm_trap_enter" };

/* Every KVM has the first two. */
#define NR_NEEDED 2

static const struct perf_event tracepoint_event = {
	.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW,
};

struct kvm_events {
	struct kvm_events_opts opts;
	struct kvm_events_totals totals;
	int epoll_fd;
	VEC(uint64_t) ids;
	VEC(int) fds; /* by CPU, then as @ids */
	VEC(struct perf_ring) rings;
};

/* Where tracefs is not mounted, a mount that is attached nowhere does as well. */
static int open_tracefs(void)
{
	int fd = open("/sys/kernel/tracing/events", O_PATH | O_CLOEXEC), context, mount = -1;

	if (fd >= 0 || errno != ENOENT)
		return fd;
	context = syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
	if (context < 0)
		return -1;
	if (!syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		mount = syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
	if (mount >= 0) {
		fd = openat(mount, "events", O_PATH | O_CLOEXEC);
		close(mount);
	}
	close(context);
	return fd;
}

static int read_format(int tracefs, const char *name, char *format)
{
	size_t size = 0;
	char path[64];
	ssize_t got;
	int fd;

	snprintf(path, sizeof(path), "kvm/%s/format", name);
	fd = openat(tracefs, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	while ((got = read(fd, format + size, TRACEPOINT_MAX_FORMAT - size)) > 0)
		size += got;
	format[size] = '\0';
	close(fd);
	return got < 0 ? -EIO : 0;
}

static int explain(int error, const char *verb, struct ptmod_error *err)
{
	const char *fix = "the kernel needs CONFIG_PERF_EVENTS and CONFIG_EVENT_TRACING";

	if (error == EACCES || error == EPERM)
		fix = "run as root, outside any container";
	else if (error == EMFILE)
		fix = "raise ulimit -n";
	return error_set(err, -error, "cannot %s KVM's tracepoints: %s; %s", verb, strerror(error),
			 fix);
}

static int add_formats(struct kvm_events *events, int tracefs, char *format,
		       struct ptmod_error *err)
{
	const struct kvm_sink *sink = &events->opts.sink;

	for (size_t i = 0; i < ARRAY_SIZE(tracepoints); i++) {
		int status = read_format(tracefs, tracepoints[i], format);
		uint64_t id;

		if (status == -ENOENT && i < NR_NEEDED)
			return error_set(err, -ENODEV,
					 "this kernel has no KVM tracepoints; "
					 "load KVM with modprobe kvm_intel or kvm_amd");
		if (status && status != -ENOENT)
			return explain(-status, "read", err);
		if (status || !tracepoint_id(format, &id))
			continue;
		if (vec_push(&events->ids, id))
			return error_nomem(err);
		status = sink->format(sink->arg, format, err);
		if (status)
			return status;
	}
	return 0;
}

static int find_tracepoints(struct kvm_events *events, struct ptmod_error *err)
{
	int tracefs = open_tracefs(), status;
	char *format;

	if (tracefs < 0)
		return explain(errno, "read", err);
	format = malloc(TRACEPOINT_MAX_FORMAT + 1);
	status = format ? add_formats(events, tracefs, format, err) : error_nomem(err);
	free(format);
	close(tracefs);
	return status;
}

/* Returns the descriptor or a negative errno. */
static int open_event(struct kvm_events *events, uint64_t id, int cpu)
{
	const struct kvm_events_opts *opts = &events->opts;
	struct perf_event_attr attr = {
		.size = PERF_ATTR_SIZE_VER6,
		.type = PERF_TYPE_TRACEPOINT,
		.config = id,
		.sample_period = 1,
		.sample_type = tracepoint_event.sample_type,
		.read_format = PERF_READ_LOST,
		.disabled = 1,
		.inherit = opts->child != 0,
		.enable_on_exec = opts->child != 0,
		.use_clockid = opts->raw_clock,
		.clockid = opts->raw_clock ? CLOCK_MONOTONIC_RAW : 0,
		.watermark = 1,
		.wakeup_watermark = opts->ring_size / 4,
	};
	int pid = opts->child ?: -1, fd;

	if (vec_reserve(&events->fds, 1))
		return -ENOMEM;
	fd = perf_event_open(&attr, pid, cpu);
	if (fd == -EINVAL) { /* the kernel is too old to count losses */
		attr.read_format = 0;
		fd = perf_event_open(&attr, pid, cpu);
	}
	if (fd >= 0)
		events->fds.at[events->fds.len++] = fd;
	return fd;
}

static int map_ring(struct kvm_events *events, int fd, struct ptmod_error *err)
{
	struct epoll_event wanted = { .events = EPOLLIN | EPOLLET };
	int status;

	if (vec_reserve(&events->rings, 1))
		return error_nomem(err);
	status = perf_ring_map(&events->rings.at[events->rings.len], fd, events->opts.ring_size);
	if (status)
		return error_set(err, status,
				 "cannot map a ring for KVM's tracepoints: %s; use a smaller one",
				 strerror(-status));
	events->rings.len++;
	if (epoll_ctl(events->epoll_fd, EPOLL_CTL_ADD, fd, &wanted))
		return explain(errno, "wait for", err);
	return 0;
}

static int open_cpu(struct kvm_events *events, int cpu, struct ptmod_error *err)
{
	int leader = -1, status = 0;

	for (size_t i = 0; !status && i < events->ids.len; i++) {
		int fd = open_event(events, events->ids.at[i], cpu);

		if (fd == -ENODEV && !i) /* the CPU is offline */
			break;
		if (fd < 0)
			return explain(-fd, "collect", err);
		if (!i) {
			leader = fd;
			status = map_ring(events, fd, err);
		} else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, leader)) {
			status = explain(errno, "collect", err);
		}
	}
	return status;
}

static int start(struct kvm_events *events, struct ptmod_error *err)
{
	long nr_cpus = sysconf(_SC_NPROCESSORS_CONF);
	int status;

	if (events->epoll_fd < 0)
		return explain(errno, "wait for", err);
	status = find_tracepoints(events, err);
	for (int cpu = 0; !status && cpu < nr_cpus; cpu++)
		status = open_cpu(events, cpu, err);
	/* Entries first: an exit whose entry was missed would seem to last until the next. */
	for (size_t kind = 0; !status && !events->opts.child && kind < events->ids.len; kind++) {
		for (size_t i = kind; i < events->fds.len; i += events->ids.len)
			ioctl(events->fds.at[i], PERF_EVENT_IOC_ENABLE, 0);
	}
	return status;
}

int kvm_events_open(struct kvm_events **result, const struct kvm_events_opts *opts,
		    struct ptmod_error *err)
{
	uint64_t wanted = opts->ring_size ?: DEFAULT_RING_SIZE;
	struct kvm_events *events;
	int status;

	*result = NULL;
	if (wanted > MAX_RING_SIZE)
		return error_set(err, -EINVAL, "a ring can have 1 GiB at most; use a smaller one");
	events = calloc(1, sizeof(*events));
	if (!events)
		return error_nomem(err);
	events->opts = *opts;
	for (events->opts.ring_size = getpagesize(); events->opts.ring_size < wanted;)
		events->opts.ring_size *= 2;
	events->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	status = start(events, err);
	if (status)
		kvm_events_close(events);
	else
		*result = events;
	return status;
}

int kvm_events_fd(const struct kvm_events *events)
{
	return events ? events->epoll_fd : -1;
}

static bool is_wanted(const struct kvm_events_opts *opts, int32_t pid)
{
	for (size_t i = 0; i < opts->nr_pids; i++) {
		if (opts->pids[i] == pid)
			return true;
	}
	return !opts->nr_pids;
}

static int pass_on(void *arg, struct perf_record *record, struct ptmod_error *err)
{
	struct kvm_events *events = arg;
	const struct kvm_sink *sink = &events->opts.sink;
	struct perf_sample sample;

	events->totals.lost += perf_record_lost(record);
	if (record->type != PERF_RECORD_SAMPLE ||
	    !perf_sample_parse(&tracepoint_event, record, &sample) ||
	    !is_wanted(&events->opts, sample.pid))
		return 0;
	events->totals.records++;
	/* The events share a ring, but each one's fields start with its tracepoint's id. */
	return sink->sample(sink->arg,
			    &(struct kvm_sample){ sample.time, sample.pid, sample.tid,
						  load_le(sample.raw, sizeof(uint16_t)), sample.raw,
						  sample.raw_size },
			    err);
}

static int drain(struct kvm_events *events, uint64_t lost_in_all, struct ptmod_error *err)
{
	const struct kvm_sink *sink = &events->opts.sink;
	uint64_t lost_before = events->totals.lost;
	struct epoll_event ready[64];
	int status = 0;

	epoll_wait(events->epoll_fd, ready, ARRAY_SIZE(ready), 0);
	for (size_t i = 0; !status && i < events->rings.len; i++)
		status = perf_ring_read(&events->rings.at[i], pass_on, events, err);
	events->totals.lost = max_u64(events->totals.lost, lost_in_all);
	return status ?: sink->round(sink->arg, events->totals.lost - lost_before, err);
}

int kvm_events_drain(struct kvm_events *events, struct ptmod_error *err)
{
	return drain(events, 0, err);
}

/* A ring tells of a loss only with its next record, so the last one has to be asked for. */
int kvm_events_finish(struct kvm_events *events, struct ptmod_error *err)
{
	uint64_t lost = 0, count_and_lost[2];

	for (size_t i = events->fds.len; i--;) {
		int fd = events->fds.at[i];

		ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
		if (read(fd, count_and_lost, sizeof(count_and_lost)) == sizeof(count_and_lost))
			lost += count_and_lost[1];
	}
	return drain(events, lost, err);
}

struct kvm_events_totals kvm_events_totals(const struct kvm_events *events)
{
	return events->totals;
}

void kvm_events_close(struct kvm_events *events)
{
	if (!events)
		return;
	vec_for_each(ring, &events->rings)
		perf_ring_unmap(ring);
	vec_for_each(fd, &events->fds)
		close(*fd);
	close_fd(&events->epoll_fd);
	vec_free(&events->rings);
	vec_free(&events->fds);
	vec_free(&events->ids);
	free(events);
}
