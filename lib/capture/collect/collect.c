// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Callers only open a mapped file, while it is still there. The collector's thread copies it, and
 * polls for the code that nothing announces.
 */
#include <time.h>
#include <unistd.h>

#include "capture/collect/collect.h"
#include "capture/collect/parts.h"
#include "util/thread.h"
#include "util/system.h"

#define MAX_JOBS 256 /* each holds a descriptor */
#define MAX_JIT_PROCESSES 256
#define NR_RUNNING 4096
#define POLL_NS 50000000

/* A process that was there before the trace. Its maps wait until it runs. */
struct existing_process {
	VEC(struct sideband) maps;
	uint64_t exec_tsc; /* after which those maps are of no use; 0 if it has not happened */
	bool has_run;
};

struct collector {
	struct output *output;
	pthread_t thread;
	bool eager;
	/* Pids with @has_run, which is never cleared, by their low bits. Read without the lock. */
	int32_t running[NR_RUNNING];

	/* Guards what follows, but for @has_jitdump, a flag that publishes nothing else. */
	pthread_mutex_t lock;
	pthread_cond_t changed; /* the thread waits here for work, and callers for room in @jobs */
	struct pool pool;
	struct map existing; /* by pid */
	struct files files;
	VEC(struct tracked_file *) jobs; /* files to copy */
	bool copying; /* the thread has taken a job, and not finished it */
	VEC(struct jit_process *) jits;
	struct kernel_text *kernel;
	bool has_jitdump, too_many_jits, closing;
};

static void out_of_memory(struct collector *collector)
{
	queue_push(collector->output->queue, NULL);
}

/* Works on a copy, so that the lock is free meanwhile. */
static void poll_jit(struct collector *collector, size_t index)
{
	struct jit_process *process = collector->jits.at[index], copy = *process;

	pthread_mutex_unlock(&collector->lock);
	jit_poll(&copy);
	pthread_mutex_lock(&collector->lock);
	copy.dump_fd = process->dump_fd;
	copy.dump_number = process->dump_number;
	*process = copy;
	if (!copy.gone)
		return;
	collector->jits.at[index] = collector->jits.at[--collector->jits.len];
	pthread_mutex_unlock(&collector->lock);
	jit_finish(collector->output, &copy);
	pthread_mutex_lock(&collector->lock);
}

/* Nothing wakes us for the kernel's new code, or for a process's end. */
static void poll_all(struct collector *collector)
{
	struct kernel_text *kernel = collector->kernel;
	bool last;

	for (size_t i = collector->jits.len; i--;)
		poll_jit(collector, i);
	last = collector->closing;
	pthread_mutex_unlock(&collector->lock);
	file_versions_check(collector->files.versions, false);
	if (kernel)
		kernel_text_poll(kernel, last);
	pthread_mutex_lock(&collector->lock);
}

static void run_job(struct collector *collector)
{
	struct tracked_file *job = collector->jobs.at[0];

	vec_remove(&collector->jobs, 0);
	collector->copying = true;
	pthread_mutex_unlock(&collector->lock);
	file_versions_copy(collector->files.versions, job);
	pthread_mutex_lock(&collector->lock);
	collector->copying = false;
	pthread_cond_broadcast(&collector->changed);
}

static void *run_collector(void *arg)
{
	struct collector *collector = arg;
	uint64_t due = 0;

	pthread_mutex_lock(&collector->lock);
	while (collector->jobs.len || !collector->closing) {
		struct timespec until = { (time_t)(due / 1000000000), (long)(due % 1000000000) };

		if (monotonic_ns() >= due) {
			poll_all(collector);
			due = monotonic_ns() + POLL_NS;
		} else if (collector->jobs.len) {
			run_job(collector);
		} else {
			pthread_cond_clockwait(&collector->changed, &collector->lock,
					       CLOCK_MONOTONIC, &until);
		}
	}
	poll_all(collector);
	pthread_mutex_unlock(&collector->lock);
	return NULL;
}

int collector_open(struct collector **opened, struct output *output, bool eager)
{
	struct collector *collector = calloc(1, sizeof(*collector));
	int ret;

	if (!collector || files_init(&collector->files, output)) {
		free(collector);
		return -ENOMEM;
	}
	collector->output = output;
	collector->eager = eager;
	pthread_mutex_init(&collector->lock, NULL);
	pthread_cond_init(&collector->changed, NULL);
	ret = thread_start(&collector->thread, run_collector, collector);
	if (ret) {
		files_free(&collector->files);
		free(collector);
		return ret;
	}
	*opened = collector;
	return 0;
}

static struct jit_process *jit_process_of(struct collector *collector, const struct sideband *map)
{
	struct jit_process *process;

	vec_for_each(known, &collector->jits) {
		if ((*known)->pid == map->pid)
			return *known;
	}
	if (collector->jits.len == MAX_JIT_PROCESSES) {
		if (!collector->too_many_jits)
			output_warning(
				collector->output,
				"over %d processes wrote jitdump files at once, so some are missing; "
				"trace fewer",
				MAX_JIT_PROCESSES);
		collector->too_many_jits = true;
		return NULL;
	}
	process = pool_alloc(&collector->pool, sizeof(*process));
	if (!process || vec_push(&collector->jits, process))
		return NULL;
	*process = (struct jit_process){ .pid = map->pid, .dump_fd = -1 };
	pthread_cond_broadcast(&collector->changed);
	return process;
}

/* The file grows while the process runs, so it is stored only afterwards. */
static void add_jitdump(struct collector *collector, const struct sideband *map)
{
	struct jit_process *process = jit_process_of(collector, map);
	struct sideband record = *map;

	if (process && process->dump_fd >= 0)
		return;
	record.map.object = output_new_file(collector->output);
	output_record(collector->output, &record);
	if (process) {
		process->dump_fd = files_open_mapped(&collector->files, map);
		process->dump_number = record.map.object;
	}
	if (!process || process->dump_fd < 0)
		output_no_file(collector->output, record.map.object,
			       "%s could not be opened while recording, so its code is missing",
			       map->name);
	__atomic_store_n(&collector->has_jitdump, true, __ATOMIC_RELAXED);
}

static void add_map(struct collector *collector, const struct sideband *map)
{
	struct tracked_file *job;

	if (is_jitdump(map->name)) {
		add_jitdump(collector, map);
	} else if (is_anonymous(map->name)) {
		output_record(collector->output, map);
	} else {
		job = files_add_map(&collector->files, map);
		if (!job)
			return;
		if (vec_push(&collector->jobs, job))
			file_versions_copy(collector->files.versions, job);
		pthread_cond_broadcast(&collector->changed);
		while (collector->jobs.len >= MAX_JOBS)
			pthread_cond_wait(&collector->changed, &collector->lock);
	}
}

static struct existing_process *existing_process_of(struct collector *collector, int32_t pid)
{
	uint64_t *slot = map_insert(&collector->existing, (uint32_t)pid, 0);

	if (slot && !*slot)
		*slot = (uintptr_t)pool_alloc(&collector->pool, sizeof(struct existing_process));
	if (!slot || !*slot)
		out_of_memory(collector);
	return slot ? (struct existing_process *)(uintptr_t)*slot : NULL;
}

static void add_existing_maps(struct collector *collector, int32_t pid, uint64_t tsc)
{
	struct existing_process *process = existing_process_of(collector, pid);

	if (!process || (process->maps.len && process->exec_tsc && tsc >= process->exec_tsc))
		return;
	if (!process->has_run) {
		process->has_run = true;
		vec_for_each(map, &process->maps)
			add_map(collector, map);
		vec_free(&process->maps);
	}
	/* Pairs with collector_note_run(): its caller's trace must follow these maps. */
	__atomic_store_n(&collector->running[(uint32_t)pid % NR_RUNNING], pid, __ATOMIC_RELEASE);
}

static void offer_map(struct collector *collector, const struct sideband *map)
{
	struct existing_process *process = NULL;
	struct sideband kept = *map;

	if (map->flags & SIDEBAND_EXISTING && !collector->eager)
		process = existing_process_of(collector, map->pid);
	if (!process || process->has_run) {
		add_map(collector, map);
		return;
	}
	kept.name = pool_intern(&collector->pool, map->name, strlen(map->name));
	kept.bytes = pool_intern(&collector->pool, map->bytes, map->nr_bytes);
	if (!kept.name || !kept.bytes || vec_push(&process->maps, kept))
		out_of_memory(collector);
}

static bool add_locked(struct collector *collector, const struct sideband *record)
{
	struct existing_process *process;

	switch (record->type) {
	case SIDEBAND_MAP:
		if (!record->name || record->pid == SIDEBAND_KERNEL_PID)
			return false;
		offer_map(collector, record);
		return true;
	case SIDEBAND_FORK:
		if (record->pid != record->parent.pid)
			add_existing_maps(collector, record->parent.pid, record->tsc);
		return false;
	case SIDEBAND_EXEC:
		process = existing_process_of(collector, record->pid);
		if (process && record->flags & SIDEBAND_EXISTING)
			process->exec_tsc = 0;
		else if (process && (!process->exec_tsc || record->tsc < process->exec_tsc))
			process->exec_tsc = record->tsc;
		return false;
	case SIDEBAND_CLOCK:
		file_versions_set_clock(collector->files.versions, record);
		return false;
	case SIDEBAND_SWITCH:
		add_existing_maps(collector, record->pid, record->tsc);
		return false;
	case SIDEBAND_KSYMBOL:
		if (!collector->kernel || record->nr_bytes)
			return false;
		kernel_text_add(collector->kernel, record);
		return true;
	case SIDEBAND_TEXT_POKE:
	case SIDEBAND_LOST:
		if (collector->kernel)
			kernel_text_add(collector->kernel, record);
		return false;
	default:
		return false;
	}
}

bool collector_add(struct collector *collector, const struct sideband *record)
{
	bool taken;

	pthread_mutex_lock(&collector->lock);
	taken = add_locked(collector, record);
	pthread_mutex_unlock(&collector->lock);
	return taken;
}

void collector_code_event(struct collector *collector, const struct code_event *event)
{
	if (code_event_has(event, PTMOD_VMA_FILE_WRITABLE, PTMOD_VMA_SHARED))
		file_versions_check(collector->files.versions, true);
	if (event->kind != CODE_EXEC && event->kind != CODE_MAPPED)
		return;
	pthread_mutex_lock(&collector->lock);
	while (collector->jobs.len || collector->copying)
		pthread_cond_wait(&collector->changed, &collector->lock);
	pthread_mutex_unlock(&collector->lock);
}

int collector_add_kernel(struct collector *collector, struct ptmod_error *err)
{
	struct kernel_text *kernel;
	int ret = kernel_text_open(&kernel, collector->output, err);

	if (ret)
		return ret;
	pthread_mutex_lock(&collector->lock);
	if (collector->kernel)
		kernel_text_close(kernel);
	else
		collector->kernel = kernel;
	pthread_cond_broadcast(&collector->changed);
	pthread_mutex_unlock(&collector->lock);
	return 0;
}

void collector_note_run(struct collector *collector, int32_t pid, uint64_t tsc)
{
	if (pid <= 0 || collector->eager ||
	    __atomic_load_n(&collector->running[pid % NR_RUNNING], __ATOMIC_ACQUIRE) == pid)
		return;
	pthread_mutex_lock(&collector->lock);
	add_existing_maps(collector, pid, tsc);
	pthread_mutex_unlock(&collector->lock);
}

bool collector_has_jit(struct collector *collector)
{
	return __atomic_load_n(&collector->has_jitdump, __ATOMIC_RELAXED);
}

void collector_close(struct collector *collector)
{
	pthread_mutex_lock(&collector->lock);
	collector->closing = true;
	pthread_cond_broadcast(&collector->changed);
	pthread_mutex_unlock(&collector->lock);
	pthread_join(collector->thread, NULL);

	vec_for_each(process, &collector->jits)
		jit_finish(collector->output, *process);
	for (size_t i = 0; i < collector->existing.cap; i++) {
		struct existing_process *process =
			(void *)(uintptr_t)collector->existing.slots[i].value;

		if (process)
			vec_free(&process->maps);
	}
	kernel_text_close(collector->kernel);
	files_free(&collector->files);
	map_free(&collector->existing);
	vec_free(&collector->jobs);
	vec_free(&collector->jits);
	pool_free(&collector->pool);
	free(collector);
}
