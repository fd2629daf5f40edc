// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <linux/netlink.h>
#include <sys/socket.h>
#include <unistd.h>

#include "capture/host.h"
#include "capture/proc.h"
#include "capture/process_filter.h"

#define KERNEL_UEVENTS 1
#define CPU_ONLINE_UEVENT "online@/devices/system/cpu/"

struct scan {
	struct watch *watch;
	uint64_t tsc;
	bool adopted;
	struct ptmod_error *err;
};

void watch_init(struct watch *watch, const struct sinks *sinks)
{
	*watch = (struct watch){
		.sinks = sinks,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.hotplug_fd = -1,
	};
}

static int open_uevents(void)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = KERNEL_UEVENTS };
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
			NETLINK_KOBJECT_UEVENT);

	if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address))) {
		close(fd);
		return -1;
	}
	return fd;
}

int watch_open(struct watch *watch, size_t nr_cpus, uint32_t tsc_khz, bool kernel,
	       struct ptmod_error *err)
{
	watch->hotplug_fd = open_uevents();
	return events_open(&watch->events, nr_cpus, tsc_khz, kernel, err);
}

void watch_close(struct watch *watch)
{
	if (watch->hotplug_fd >= 0)
		close(watch->hotplug_fd);
	watch->hotplug_fd = -1;
	events_close(&watch->events);
	map_free(&watch->followed);
}

static bool is_followed(const struct watch *watch, int32_t pid)
{
	const uint64_t *followed = map_find(&watch->followed, pid, 0);

	/* perf gives 0 for a process outside our pid namespace. */
	return pid > 0 && (watch->everyone || (followed && *followed));
}

int watch_follow(struct watch *watch, int32_t pid, struct ptmod_error *err)
{
	uint64_t *followed = map_insert(&watch->followed, pid, 0);

	if (!followed)
		return error_nomem(err);
	*followed = 1;
	return 0;
}

static int pass_existing(void *arg, struct sideband *record)
{
	const struct scan *scan = arg;

	record->tsc = scan->tsc;
	if (record->type == SIDEBAND_MAP)
		record->flags = SIDEBAND_EXISTING;
	return sinks_call(scan->watch->sinks, sideband, record, scan->err);
}

static int scan_process(void *arg, int32_t pid)
{
	const struct scan *scan = arg;
	int status;

	if (!is_followed(scan->watch, pid))
		return 0;
	status = proc_each_name(pid, pass_existing, arg);
	return status ? status : proc_each_map(pid, pass_existing, arg);
}

static int adopt_child(void *arg, int32_t pid)
{
	struct scan *scan = arg;

	if (is_followed(scan->watch, pid) || !is_followed(scan->watch, proc_status(pid, "PPid")))
		return 0;
	scan->adopted = true;
	return watch_follow(scan->watch, pid, scan->err);
}

/* Records were missed, so take what /proc says now. */
static int catch_up(struct watch *watch, uint64_t since_tsc, struct ptmod_error *err)
{
	struct scan scan = { watch, since_tsc, watch->children && !watch->everyone, err };
	int status = 0;

	while (!status && scan.adopted) {
		scan.adopted = false;
		status = proc_each_process(adopt_child, &scan);
	}
	return status ? status : proc_each_process(scan_process, &scan);
}

int watch_begin(struct watch *watch, bool from_exec, struct ptmod_error *err)
{
	int status = sinks_call(watch->sinks, sideband, &watch->events.clock, err);

	if (!status && !from_exec)
		status = proc_each_process(scan_process, &(struct scan){ watch, .err = err });
	watch->begun = !status;
	return status;
}

void watch_end(struct watch *watch)
{
	pthread_mutex_lock(&watch->lock);
	watch->begun = false;
	pthread_mutex_unlock(&watch->lock);
}

static int note_fork(struct watch *watch, const struct sideband *record, struct ptmod_error *err)
{
	uint64_t *followed;

	if (watch->everyone || record->pid == record->parent.pid)
		return 0;
	if (watch->children && is_followed(watch, record->parent.pid))
		return watch_follow(watch, record->pid, err);
	followed = map_find(&watch->followed, record->pid, 0);
	if (followed)
		*followed = 0;
	return 0;
}

static int drain(struct watch *watch, struct ptmod_error *err)
{
	int status = events_collect(&watch->events, err);
	uint64_t lost_tsc = 0;

	for (size_t i = 0; !status && i < watch->events.entries.len; i++) {
		struct sideband record;

		if (!events_get(&watch->events, i, &record))
			continue;
		if (record.type == SIDEBAND_FORK)
			status = note_fork(watch, &record, err);
		if (record.type == SIDEBAND_LOST)
			lost_tsc = record.tsc;
		if (!status &&
		    (record.type == SIDEBAND_LOST || record.type == SIDEBAND_KSYMBOL ||
		     record.type == SIDEBAND_TEXT_POKE || is_followed(watch, record.pid)))
			status = sinks_call(watch->sinks, sideband, &record, err);
	}
	events_forget(&watch->events);
	return status || !lost_tsc ? status : catch_up(watch, host_tsc(), err);
}

int watch_drain(struct watch *watch, struct ptmod_error *err)
{
	int status;

	pthread_mutex_lock(&watch->lock);
	status = watch->begun ? drain(watch, err) : 0;
	pthread_mutex_unlock(&watch->lock);
	return status;
}

bool watch_saw_new_cpu(const struct watch *watch)
{
	char head[sizeof(CPU_ONLINE_UEVENT) - 1];
	bool seen = false;
	ssize_t got;

	while ((got = recv(watch->hotplug_fd, head, sizeof(head), 0)) > 0)
		seen |= got == sizeof(head) && !memcmp(head, CPU_ONLINE_UEVENT, sizeof(head));
	return seen || (got < 0 && errno == ENOBUFS);
}

int watch_renew(struct watch *watch, struct ptmod_error *err)
{
	int status;

	pthread_mutex_lock(&watch->lock);
	status = drain(watch, err);
	if (!status)
		status = events_reopen(&watch->events, err);
	if (!status)
		status = drain(watch, err);
	if (!status)
		status = catch_up(watch, host_tsc(), err);
	pthread_mutex_unlock(&watch->lock);
	return status;
}
