// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * perf reports every process, so this follows forks as the driver does, to know which are traced.
 * After a loss it says so, and starts each process anew from /proc. The monitor drains it, and so do live workers.
 */
#include <linux/netlink.h>
#include <sys/socket.h>
#include <unistd.h>

#include "capture/host.h"
#include "capture/proc.h"
#include "capture/process_filter.h"
#include "util/pool.h"

#define MAX_READINGS 4
#define KERNEL_UEVENTS 1
#define CPU_ONLINE_UEVENT "online@/devices/system/cpu/"
#define CPU_OFFLINE_UEVENT "offline@/devices/system/cpu/"

struct scan {
	struct process_filter *filter;
	uint64_t tsc;
	bool adopted;
	struct ptmod_error *err;
	uint64_t start, end; /* of the maps that are wanted */
};

void process_filter_init(struct process_filter *filter, const struct consumers *consumers)
{
	*filter = (struct process_filter){
		.consumers = consumers,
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

/* Whether the set differs from that at the last call. */
static bool online_cpus_changed(struct process_filter *filter)
{
	uint64_t before = filter->online_hash;
	char list[4096];

	host_read(list, sizeof(list), "/sys/devices/system/cpu/online");
	filter->online_hash = hash_bytes(list, strlen(list), 0);
	return filter->online_hash != before;
}

int process_filter_open(struct process_filter *filter, size_t nr_cpus, uint32_t tsc_khz,
			bool kernel, struct ptmod_error *err)
{
	filter->hotplug_fd = open_uevents();
	filter->cpus_checked[0] = filter->cpus_checked[1] = host_tsc();
	online_cpus_changed(filter);
	return perf_sideband_open(&filter->events, nr_cpus, tsc_khz, kernel, err);
}

void process_filter_close(struct process_filter *filter)
{
	close_fd(&filter->hotplug_fd);
	perf_sideband_close(&filter->events);
	map_free(&filter->followed);
}

static bool is_followed(const struct process_filter *filter, int32_t pid)
{
	const uint64_t *followed = map_find(&filter->followed, pid, 0);

	/* perf gives 0 for a process outside our pid namespace. */
	return pid > 0 && (filter->everyone || (followed && *followed));
}

int process_filter_follow(struct process_filter *filter, int32_t pid, struct ptmod_error *err)
{
	uint64_t *followed = map_insert(&filter->followed, pid, 0);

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
	return consumers_call(scan->filter->consumers, sideband, record, scan->err);
}

static int scan_process(void *arg, int32_t pid)
{
	const struct scan *scan = arg;
	int status;

	if (!is_followed(scan->filter, pid))
		return 0;
	status = proc_each_name(pid, pass_existing, arg);
	return status ?: proc_each_map(pid, pass_existing, arg);
}

static int adopt_child(void *arg, int32_t pid)
{
	struct scan *scan = arg;

	if (is_followed(scan->filter, pid) || !is_followed(scan->filter, proc_status(pid, "PPid")))
		return 0;
	scan->adopted = true;
	return process_filter_follow(scan->filter, pid, scan->err);
}

/* The maps of one process, as one reading found them. */
struct map_list {
	VEC(struct sideband) maps;
	struct pool names;
	uint64_t hash;
};

static int list_map(void *arg, struct sideband *map)
{
	struct map_list *list = arg;

	list->hash = hash_bytes(&map->map, sizeof(map->map), list->hash);
	map->name = pool_intern(&list->names, map->name, strlen(map->name));
	return map->name ? vec_push(&list->maps, *map) : -ENOMEM;
}

/* Two readings that agree show the maps at a moment between them. Gives that, or 0. */
static uint64_t read_steady_maps(int32_t pid, struct map_list *list)
{
	for (int i = 0; i < MAX_READINGS; i++) {
		uint64_t before = list->hash, tsc = host_tsc();

		list->hash = list->maps.len = 0;
		if (proc_each_map(pid, list_map, list) || !list->maps.len)
			break;
		if (i && list->hash == before)
			return tsc;
	}
	return 0;
}

/* A process that is left out stays a gap until its next exec. */
static int restart_process(void *arg, int32_t pid)
{
	struct scan scan = *(const struct scan *)arg;
	struct map_list list = { 0 };
	char name[64];
	struct sideband start = { SIDEBAND_EXEC, SIDEBAND_EXISTING, -1, pid, pid, .name = name };
	int status = 0;

	if (!is_followed(scan.filter, pid) || !host_read(name, sizeof(name), "/proc/%d/comm", pid))
		return 0;
	start.tsc = scan.tsc = read_steady_maps(pid, &list);
	if (scan.tsc) {
		status = consumers_call(scan.filter->consumers, sideband, &start, scan.err) ?:
				 proc_each_name(pid, pass_existing, &scan);
		vec_for_each(map, &list.maps)
			status = status ?: pass_existing(&scan, map);
	}
	vec_free(&list.maps);
	pool_free(&list.names);
	return status;
}

/* Records were missed, so @visit takes what /proc says now. */
static int catch_up(struct process_filter *filter, proc_id_visitor *visit, struct ptmod_error *err)
{
	struct scan scan = { filter, host_tsc(), filter->children && !filter->everyone,
			     .err = err };
	int status = 0;

	while (!status && scan.adopted) {
		scan.adopted = false;
		status = proc_each_process(adopt_child, &scan);
	}
	return status ?: proc_each_process(visit, &scan);
}

int process_filter_begin(struct process_filter *filter, bool from_exec, struct ptmod_error *err)
{
	int status = consumers_call(filter->consumers, sideband, &filter->events.clock, err);

	if (!status && !from_exec)
		status = proc_each_process(scan_process, &(struct scan){ filter, .err = err });
	filter->begun = !status;
	return status;
}

void process_filter_end(struct process_filter *filter)
{
	pthread_mutex_lock(&filter->lock);
	filter->begun = false;
	pthread_mutex_unlock(&filter->lock);
}

static int note_fork(struct process_filter *filter, const struct sideband *record,
		     struct ptmod_error *err)
{
	uint64_t *followed;

	if (filter->everyone || record->pid == record->parent.pid)
		return 0;
	if (filter->children && is_followed(filter, record->parent.pid))
		return process_filter_follow(filter, record->pid, err);
	followed = map_find(&filter->followed, record->pid, 0);
	if (followed)
		*followed = 0;
	return 0;
}

static int drain(struct process_filter *filter, struct ptmod_error *err)
{
	int status = perf_sideband_collect(&filter->events, err);
	struct sideband loss = filter->events.loss;

	for (size_t i = 0; !status && i < filter->events.entries.len; i++) {
		struct sideband record;

		if (!perf_sideband_get(&filter->events, i, &record))
			continue;
		if (record.type == SIDEBAND_FORK)
			status = note_fork(filter, &record, err);
		if (!status &&
		    (record.type == SIDEBAND_KSYMBOL || record.type == SIDEBAND_TEXT_POKE ||
		     is_followed(filter, record.pid)))
			status = consumers_call(filter->consumers, sideband, &record, err);
	}
	perf_sideband_forget(&filter->events);
	if (status || !loss.lost.count)
		return status;
	return consumers_call(filter->consumers, sideband, &loss, err) ?:
		       catch_up(filter, restart_process, err);
}

int process_filter_drain(struct process_filter *filter, struct ptmod_error *err)
{
	int status;

	pthread_mutex_lock(&filter->lock);
	status = filter->begun ? drain(filter, err) : 0;
	pthread_mutex_unlock(&filter->lock);
	return status;
}

static int lose(struct process_filter *filter, uint64_t since, struct ptmod_error *err)
{
	uint64_t now = host_tsc();
	struct sideband loss = { SIDEBAND_LOST, 0, -1, -1, -1, now, .lost = { 1, since, now } };

	return drain(filter, err)					       ?:
		       consumers_call(filter->consumers, sideband, &loss, err) ?:
		       catch_up(filter, restart_process, err);
}

int process_filter_lose(struct process_filter *filter, uint64_t since, struct ptmod_error *err)
{
	int status;

	pthread_mutex_lock(&filter->lock);
	status = filter->begun ? lose(filter, since, err) : 0;
	pthread_mutex_unlock(&filter->lock);
	return status;
}

static int pass_if_within(void *arg, struct sideband *map)
{
	const struct scan *scan = arg;

	if (map->map.address >= scan->end || map->map.address + map->map.size <= scan->start)
		return 0;
	map->tsc = scan->tsc;
	return consumers_call(scan->filter->consumers, sideband, map, scan->err);
}

int process_filter_reread(struct process_filter *filter, int32_t pid, uint64_t start, uint64_t end,
			  struct ptmod_error *err)
{
	struct scan scan = { filter, host_tsc(), .err = err, .start = start, .end = end };
	int status;

	pthread_mutex_lock(&filter->lock);
	status = filter->begun ? proc_each_map(pid, pass_if_within, &scan) : 0;
	pthread_mutex_unlock(&filter->lock);
	return status;
}

/* A CPU that has gone offline may be back already, ahead of the uevent that says so. */
static bool saw_hotplug(const struct process_filter *filter)
{
	char head[sizeof(CPU_OFFLINE_UEVENT)] = "";
	bool seen = false;
	ssize_t got;

	while ((got = recv(filter->hotplug_fd, head, sizeof(head) - 1, 0)) > 0) {
		head[got] = '\0';
		seen |= strstr(head, CPU_ONLINE_UEVENT) || strstr(head, CPU_OFFLINE_UEVENT);
	}
	return seen || (got < 0 && errno == ENOBUFS);
}

int process_filter_check_cpus(struct process_filter *filter, bool suspended,
			      struct ptmod_error *err)
{
	/* A suspend is counted only after tasks run again, so the last check may have missed it. */
	uint64_t now = host_tsc(), since = min_u64(filter->cpus_checked[suspended], now);
	bool changed = online_cpus_changed(filter);
	int status;

	filter->cpus_checked[1] = filter->cpus_checked[0];
	filter->cpus_checked[0] = now;
	if (!saw_hotplug(filter) && !changed && !suspended)
		return 0;
	pthread_mutex_lock(&filter->lock);
	status = drain(filter, err)				    ?:
			 perf_sideband_reopen(&filter->events, err) ?:
								      lose(filter, since, err);
	pthread_mutex_unlock(&filter->lock);
	return status;
}
