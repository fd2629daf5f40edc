// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Gives each process whose code can change a mirror, feeds it events, and decides when to look.
 *
 * Events come from the driver's log and from the sideband. A round notes the time, fetches both,
 * and applies those up to that time in order. Rounds run on the watch's thread, for a task that
 * waits, and before a live decode. Lock order: @lock, the process filter's, @inbox_lock.
 */
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "capture/collect/code_event.h"
#include "capture/host.h"
#include "capture/text/look.h"
#include "capture/text/perf_map.h"
#include "capture/text/watch.h"
#include "image/builder.h"
#include "sideband/relocated.h"
#include "util/system.h"

#define NS_PER_MS 1000000ull
/* New code is a gap until the next look. The pause grows with the time since the last change. */
#define MIN_PAUSE_NS NS_PER_MS
#define MAX_PAUSE_NS (16 * NS_PER_MS)
#define QUIET_NS_PER_PAUSE_NS 512
#define TICK_NS (250 * NS_PER_MS)
/* Data in executable memory changes all the time. Past a first allowance, looks slow to a rate. */
#define FREE_BYTES (128ull << 20)
#define NS_PER_BYTE 30000

/* Events from the sideband, beside enum ptmod_text_type. */
enum {
	EVENT_START = 256, /* of an address space; the caller is its parent, or 0 after an exec */
	EVENT_WRITABLE,
	EVENT_EXISTING,
	EVENT_SLOTS,
	EVENT_JITDUMP,
	EVENT_ARENA,
};

#define EVENT_FOUND (1u << 16) /* a flag: it was read from /proc */

struct process {
	struct mirror mirror;
	struct perf_map names;
	bool has_jitdump; /* which has better names */
};

struct events {
	VEC(struct ptmod_text_event) all;
};

struct text_watch {
	struct text_watch_opts opts;
	pthread_t thread;
	int wake_fd;
	time_t started;

	pthread_mutex_t inbox_lock;
	struct events inbox;

	pthread_mutex_t lock; /* guards the rest */
	bool running;
	struct text_output output;
	struct looker looker;
	struct events ahead; /* fetched, and later than all that have been applied */
	size_t applied; /* of those, during a round */
	VEC(struct process *) processes;
	struct map by_pid;
	struct map starts; /* the TSC of each pid's last fork or exec */
	uint64_t began_ns, changed_ns, tick_ns;
	bool polling;
};

static void refresh(void *arg)
{
	struct text_watch *watch = arg;
	struct events *ahead = &watch->ahead;
	const size_t batch = 64, size = sizeof(*ahead->all.at);
	ssize_t got;

	do {
		if (vec_reserve(&ahead->all, batch)) {
			text_output_nomem(&watch->output);
			return;
		}
		got = read(watch->opts.log_fd, ahead->all.at + ahead->all.len, batch * size);
		ahead->all.len += got > 0 ? got / size : 0;
	} while (got == (ssize_t)(batch * size));
	if (!watch->output.err.code)
		process_filter_drain(watch->opts.processes, &watch->output.err);
	pthread_mutex_lock(&watch->inbox_lock);
	vec_for_each(event, &watch->inbox.all) {
		if (vec_push(&ahead->all, *event))
			text_output_nomem(&watch->output);
	}
	watch->inbox.all.len = 0;
	pthread_mutex_unlock(&watch->inbox_lock);
}

static bool is_ahead(void *arg, int32_t pid, struct text_range range)
{
	const struct text_watch *watch = arg;

	for (size_t i = watch->applied; i < watch->ahead.all.len; i++) {
		const struct ptmod_text_event *event = &watch->ahead.all.at[i];
		struct text_range changed = { event->address, event->address + event->length };

		if (event->type == PTMOD_TEXT_LOST && range.end)
			return true;
		if ((int32_t)event->pid != pid)
			continue;
		if (event->type == EVENT_START ?
			    !range.end :
			    event->type <= PTMOD_TEXT_WRITTEN && ranges_overlap(changed, range))
			return true;
	}
	return false;
}

static const struct look_ops look_ops = { refresh, is_ahead };

static struct process *find_process(const struct text_watch *watch, int32_t pid)
{
	const uint64_t *slot = map_find(&watch->by_pid, pid, 0);

	return slot ? (struct process *)(uintptr_t)*slot : NULL;
}

/* Nothing of it has changed before @tsc. */
static struct process *add_process(struct text_watch *watch, int32_t pid, uint64_t tsc)
{
	const uint64_t *start = map_find(&watch->starts, pid, 0);
	uint64_t *slot = map_insert(&watch->by_pid, pid, 0);
	struct process *process = slot ? calloc(1, sizeof(*process)) : NULL;

	if (!process || vec_push(&watch->processes, process)) {
		free(process);
		text_output_nomem(&watch->output);
		return NULL;
	}
	*slot = (uintptr_t)process;
	mirror_init(&process->mirror, pid, &watch->output, start ? *start : 0, tsc);
	process->names = (struct perf_map){ .pid = pid,
					    .fd = -1,
					    .folder_fd = -1,
					    .not_before = start ? watch->started - 1 : 0,
					    .read_tsc = process->mirror.checked_tsc };
	return process;
}

static void remove_process(struct text_watch *watch, struct process *process)
{
	size_t index = 0;

	while (watch->processes.at[index] != process)
		index++;
	vec_remove(&watch->processes, index);
	*map_find(&watch->by_pid, process->mirror.pid, 0) = 0;
	perf_map_close(&process->names);
	mirror_fini(&process->mirror);
	free(process);
}

/* Opening a file costs more than a look, so that is tried only if the code has changed. */
static void look(struct text_watch *watch, struct process *process, uint64_t tsc, bool thorough,
		 bool tick)
{
	struct mirror *mirror = &process->mirror;
	uint64_t copies = watch->output.nr_copies;
	bool changed;

	mirror_look(mirror, &watch->looker, tsc, thorough);
	changed = copies != watch->output.nr_copies;
	if (changed)
		watch->changed_ns = monotonic_ns();
	if (process->has_jitdump || !mirror->recorded)
		return;
	if (changed || thorough || tick || mirror->gone_tsc)
		perf_map_find(&process->names, mirror->gone_tsc);
	perf_map_read(&process->names, &watch->output, tsc);
}

static void start_process(struct text_watch *watch, const struct ptmod_text_event *event)
{
	struct process *process = find_process(watch, (int32_t)event->pid);
	struct process *parent = find_process(watch, (int32_t)event->caller);
	uint64_t *start = map_insert(&watch->starts, event->pid, 0);

	if (process) {
		look(watch, process, event->tsc - 1, false, true);
		remove_process(watch, process);
	}
	if (!start) {
		text_output_nomem(&watch->output);
		return;
	}
	*start = event->tsc;
	if (!parent || parent == process)
		return;
	/* So that its later records start after the fork, and leave the child alone. */
	look(watch, parent, event->tsc + 1, false, false);
	process = add_process(watch, (int32_t)event->pid, event->tsc);
	if (process)
		mirror_inherit(&process->mirror, &parent->mirror);
}

static void apply(struct text_watch *watch, const struct ptmod_text_event *event)
{
	struct region region = { { event->address, event->address + event->length },
				 PTMOD_SCAN_MAPPING | PTMOD_SCAN_WRITABLE };
	struct process *process = find_process(watch, (int32_t)event->pid);
	bool is_new = !process;

	if (event->type == PTMOD_TEXT_LOST) {
		if (!watch->output.err.code)
			process_filter_lose(watch->opts.processes, event->tsc, &watch->output.err);
		return;
	}
	if (event->type == EVENT_START) {
		start_process(watch, event);
		return;
	}
	if (is_new && !(event->flags & PTMOD_TEXT_FILE))
		process = add_process(watch, (int32_t)event->pid, event->tsc);
	if (!process)
		return;
	switch (event->type) {
	case EVENT_WRITABLE:
		/* It is lost, and not trusted, if the process is gone before the first look. */
		if (process->mirror.pages_fd < 0 && !process->mirror.regions.all.len &&
		    vec_push(&process->mirror.regions.all, region))
			text_output_nomem(&watch->output);
		fallthrough;
	case EVENT_EXISTING:
		process->mirror.unexplained |= is_new && event->flags & EVENT_FOUND;
		process->mirror.due = true;
		break;
	case EVENT_SLOTS:
		process->mirror.slots_page = event->address;
		break;
	case EVENT_JITDUMP:
		process->has_jitdump = true;
		break;
	case EVENT_ARENA:
		if (vec_push(&process->mirror.arenas.all, region))
			text_output_nomem(&watch->output);
		break;
	default:
		if (event->type == PTMOD_TEXT_MAPPED ||
		    !regions_hold(&process->mirror.arenas, event->address))
			mirror_apply(&process->mirror, event);
	}
}

static int by_time(const void *left, const void *right)
{
	const struct ptmod_text_event *a = left, *b = right;

	return compare_u64(a->tsc, b->tsc) ?: compare_u64(a->address, b->address);
}

/* Returns the time up to which all have been applied. */
static uint64_t apply_events(struct text_watch *watch)
{
	struct events *ahead = &watch->ahead;
	uint64_t tsc = host_tsc();
	size_t sorted;

	refresh(watch);
	vec_sort(&ahead->all, by_time);
	for (sorted = ahead->all.len; watch->applied < sorted;) {
		/* A copy, as a look can fetch more. */
		struct ptmod_text_event event = ahead->all.at[watch->applied];

		if (event.tsc > tsc)
			break;
		/* A fork or exec is still ahead of the address space that it ends. */
		apply(watch, &event);
		watch->applied++;
	}
	ahead->all.len -= watch->applied;
	if (watch->applied)
		memmove(ahead->all.at, ahead->all.at + watch->applied,
			ahead->all.len * sizeof(*ahead->all.at));
	watch->applied = 0;
	return tsc;
}

static bool is_needed(const struct process *process, uint64_t tsc)
{
	const struct mirror *mirror = &process->mirror;

	if (mirror->gone_tsc)
		return mirror->gone_tsc > tsc;
	return mirror->recorded || mirror->pages.len || mirror->calls.len || mirror->slots_page ||
	       mirror->arenas.all.len || mirror->pages_fd < 0 || process->has_jitdump ||
	       mirror_needs_polling(mirror);
}

static void write_check(struct text_watch *watch, uint64_t tsc)
{
	if (watch->output.nr_copies)
		text_output_record(&watch->output,
				   &(struct sideband){ .type = SIDEBAND_CHECKED,
						       .tsc = tsc,
						       .count = watch->output.nr_copies });
}

static void look_at_all(struct text_watch *watch, bool thorough)
{
	uint64_t tsc = apply_events(watch), now = monotonic_ns();
	bool tick = now >= watch->tick_ns && watch->processes.len;

	watch->polling = false;
	for (size_t i = watch->processes.len; i--;) {
		struct process *process = watch->processes.at[i];
		struct mirror *mirror = &process->mirror;

		if (tick || thorough || mirror->due || mirror_needs_polling(mirror))
			look(watch, process, tsc, thorough, tick);
		watch->polling |= mirror_needs_polling(mirror);
		if (!is_needed(process, tsc))
			remove_process(watch, process);
	}
	if (!tick)
		return;
	watch->tick_ns = now + TICK_NS;
	write_check(watch, tsc);
}

/* UINT64_MAX for until something happens. @cost is that of a look that found nothing. */
static uint64_t choose_pause(const struct text_watch *watch, uint64_t cost)
{
	uint64_t now = monotonic_ns(), bytes = watch->output.copied_bytes;
	uint64_t paid_ns = watch->began_ns + (bytes - min_u64(bytes, FREE_BYTES)) * NS_PER_BYTE;
	uint64_t pause = (now - watch->changed_ns) / QUIET_NS_PER_PAUSE_NS;

	if (watch->ahead.all.len)
		return 0;
	if (!watch->polling)
		return watch->processes.len ? TICK_NS : UINT64_MAX;
	if (paid_ns > now)
		return min_u64(paid_ns - now, 4 * TICK_NS);
	return max_u64(max_u64(min_u64(pause, MAX_PAUSE_NS), MIN_PAUSE_NS), 2 * cost);
}

static int unlock(struct text_watch *watch, struct ptmod_error *err)
{
	int status = watch->output.err.code;

	if (status && err)
		*err = watch->output.err;
	pthread_mutex_unlock(&watch->lock);
	return status;
}

static uint64_t thread_time_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void *run_watch(void *arg)
{
	struct text_watch *watch = arg;
	struct pollfd fds[] = { { watch->wake_fd, POLLIN, 0 }, { watch->opts.log_fd, POLLIN, 0 } };
	uint64_t cost = 0, spent = 0;
	struct ptmod_error err;

	host_raise_priority();
	for (;;) {
		uint64_t copies, pause, before = spent;
		eventfd_t ignored;

		pthread_mutex_lock(&watch->lock);
		if (!watch->running)
			break;
		copies = watch->output.nr_copies;
		look_at_all(watch, false);
		spent = thread_time_ns();
		/* It falls at once and rises slowly, as one slow look says little. */
		if (copies == watch->output.nr_copies)
			cost = min_u64(spent - before, cost + cost / 8 + 1000);
		pause = choose_pause(watch, cost);
		if (unlock(watch, &err)) {
			watch->opts.fail(watch->opts.arg, &err);
			return NULL;
		}
		ppoll(fds, ARRAY_SIZE(fds),
		      pause == UINT64_MAX ? NULL :
					    &(struct timespec){ (time_t)(pause / 1000000000),
								(long)(pause % 1000000000) },
		      NULL);
		if (fds[0].revents)
			eventfd_read(watch->wake_fd, &ignored);
	}
	pthread_mutex_unlock(&watch->lock);
	return NULL;
}

static uint32_t event_type_of(const struct sideband *record)
{
	if (record->type == SIDEBAND_EXEC ||
	    (record->type == SIDEBAND_FORK && record->pid != record->parent.pid))
		return EVENT_START;
	if (record->type != SIDEBAND_MAP || record->pid == SIDEBAND_KERNEL_PID || !record->name)
		return 0;
	if (!strcmp(record->name, "[uprobes]"))
		return EVENT_SLOTS;
	if (!strcmp(record->name, ARENA_NAME))
		return EVENT_ARENA;
	if (is_jitdump(record->name))
		return EVENT_JITDUMP;
	if (record->flags & SIDEBAND_WRITABLE)
		return EVENT_WRITABLE;
	return record->flags & SIDEBAND_EXISTING ? EVENT_EXISTING : 0;
}

static int add_sideband(void *state, const struct sideband *record, struct ptmod_error *err)
{
	struct ptmod_text_event event = { record->tsc, .pid = record->pid,
					  .type = event_type_of(record) };
	struct text_watch *watch = state;
	bool urgent;
	int status;

	if (!event.type)
		return 0;
	if (record->flags & SIDEBAND_EXISTING)
		event.flags = EVENT_FOUND;
	if (record->type == SIDEBAND_FORK) {
		event.caller = record->parent.pid;
	} else if (record->type == SIDEBAND_MAP) {
		event.address = record->map.address;
		event.length = record->map.size;
	}
	pthread_mutex_lock(&watch->inbox_lock);
	status = vec_push(&watch->inbox.all, event);
	urgent = watch->inbox.all.len == 1;
	pthread_mutex_unlock(&watch->inbox_lock);
	if (urgent)
		eventfd_write(watch->wake_fd, 1);
	return status ? error_nomem(err) : 0;
}

static bool may_change(const struct code_event *event)
{
	for (size_t i = 0; i < event->nr_mappings; i++) {
		if ((event->mappings[i].flags & ~PTMOD_VMA_EXEC) != PTMOD_VMA_FILE)
			return true;
	}
	return false;
}

/* Memory that is no longer executable keeps its copy, so there is nothing to do for that. */
static int on_code_event(void *state, const struct code_event *event, struct ptmod_error *err)
{
	struct text_watch *watch = state;
	struct process *process;
	uint64_t tsc;

	if (!may_change(event) || event->kind == CODE_PROTECTED)
		return 0;
	pthread_mutex_lock(&watch->lock);
	if (!watch->running)
		return unlock(watch, err);
	tsc = apply_events(watch);
	process = find_process(watch, event->pid);
	if (!process && event->kind != CODE_LEAVING)
		process = add_process(watch, event->pid, event->tsc);
	if (process)
		look(watch, process, tsc, event->kind == CODE_LEAVING, false);
	if (!watch->polling)
		eventfd_write(watch->wake_fd, 1);
	return unlock(watch, err);
}

const struct consumer_ops text_watch_consumer_ops = {
	.sideband = add_sideband,
	.code_event = on_code_event,
};

int text_watch_open(struct text_watch **opened, const struct text_watch_opts *opts,
		    struct ptmod_error *err)
{
	struct text_watch *watch = calloc(1, sizeof(*watch));

	if (!watch) {
		close(opts->log_fd);
		return error_nomem(err);
	}
	*opened = watch;
	watch->opts = *opts;
	watch->output.consumers = opts->processes->consumers;
	watch->output.clock_ticks = opts->clock_ticks;
	watch->looker.log_fd = opts->log_fd;
	watch->looker.ops = &look_ops;
	watch->looker.arg = watch;
	watch->started = time(NULL);
	watch->began_ns = monotonic_ns();
	pthread_mutex_init(&watch->lock, NULL);
	pthread_mutex_init(&watch->inbox_lock, NULL);
	watch->wake_fd = eventfd(0, EFD_CLOEXEC);
	if (watch->wake_fd < 0)
		return error_set(err, -errno, "cannot make an eventfd: %s; raise 'ulimit -n'",
				 strerror(errno));
	return 0;
}

int text_watch_start(struct text_watch *watch, struct ptmod_error *err)
{
	pthread_mutex_lock(&watch->lock);
	look_at_all(watch, false);
	watch->running =
		!watch->output.err.code &&
		!host_thread(&watch->thread, "ptmod-text", run_watch, watch, &watch->output.err);
	return unlock(watch, err);
}

int text_watch_sync(struct text_watch *watch, struct ptmod_error *err)
{
	if (!watch)
		return 0;
	pthread_mutex_lock(&watch->lock);
	if (watch->running)
		look_at_all(watch, false);
	return unlock(watch, err);
}

int text_watch_stop(struct text_watch *watch, struct ptmod_error *err)
{
	bool was_running;
	int status;

	if (!watch)
		return 0;
	pthread_mutex_lock(&watch->lock);
	was_running = watch->running;
	watch->running = false;
	if (was_running) {
		look_at_all(watch, true);
		write_check(watch, UINT64_MAX);
	}
	status = unlock(watch, err);
	if (was_running) {
		eventfd_write(watch->wake_fd, 1);
		pthread_join(watch->thread, NULL);
	}
	return status;
}

void text_watch_close(struct text_watch *watch)
{
	if (!watch)
		return;
	while (watch->processes.len)
		remove_process(watch, watch->processes.at[0]);
	vec_free(&watch->processes);
	vec_free(&watch->ahead.all);
	vec_free(&watch->inbox.all);
	map_free(&watch->by_pid);
	map_free(&watch->starts);
	close_fd(&watch->wake_fd);
	close_fd(&watch->opts.log_fd);
	free(watch);
}
