// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Decoding ahead of one reader. Each stream has a queue of tasks, one for each work unit, and each
 * task a queue of batches.
 *
 * One thread at a time runs a task, but any may carry it on. The reader waits only for a task that
 * is running, so no budget and no lack of threads can stall it.
 */
#include "decode/sched/driver.h"
#include "decode/sched/flow_pool.h"
#include "decode/sched/log_worker.h"
#include "util/thread_pool.h"

/* A work unit makes dozens of batches, and the reader takes a long time over each. */
#define BATCHES_PER_THREAD 64
#define DIGESTS_PER_THREAD 192 /* they are smaller, and their reader decodes too */
#define MAX_BATCHES_AHEAD 512
#define TASKS_PER_THREAD 4

/* Logs are made for many tasks at once. A second set keeps a thread busy while the reader decodes. */
#define LANE_SETS_PER_THREAD 2ul
#define MAX_LANE_SETS 16

/* The work unit that is being read may have this many, whatever the budget says. */
#define URGENT_BATCHES 4

/* Sleeping threads are woken when this many batches have been read: not for each. */
#define BATCHES_PER_WAKE 2

struct task {
	struct unit_decoder decoder;
	struct flow_batch *first, **last; /* those not yet read */
	unsigned int nr_batches;
	bool started, running, done;
	struct task *next;
};

/* A stream's tasks, in order. All but the first count as ahead. */
struct lane {
	struct split split;
	bool exhausted; /* to its end */
	struct task *first, **last;
};

struct pool_worker {
	struct code_cache code; /* only its own thread touches these two */
	struct log_worker log;
	uint64_t cache_bytes, flushes; /* copies for the reader, under the lock */
};

struct flow_pool {
	const struct ptmod_trace *trace;
	const struct ptmod_decode_opts *opts;
	const struct flow_condenser *condenser; /* or NULL, for blocks */
	struct pool_worker *workers; /* the first is the reader's */

	/*
	 * Its lock guards all below, and every task but for the decoder of one that is running.
	 * Taking and dropping it is also what hands a decoder or a batch to another thread.
	 */
	struct thread_pool threads;
	struct lane *lanes;
	uint32_t last_read; /* the lane that is likely to be needed next */
	size_t nr_batches, nr_tasks_ahead, batches_read;
	uint64_t nr_units, expected_units;
	struct flow_batch *spare;
	unsigned int nr_running; /* tasks */
	bool halted;
	struct log_traffic traffic;

	int ret;
	struct ptmod_error err;
};

static struct task *add_task(struct flow_pool *pool, struct lane *lane)
{
	struct work_unit unit;
	struct task *task;

	lane->exhausted = lane->exhausted || !split_next(&lane->split, &unit);
	if (lane->exhausted)
		return NULL;
	task = calloc(1, sizeof(*task));
	if (!task) {
		pool->ret = error_nomem(&pool->err);
		return NULL;
	}
	unit_decoder_start(&task->decoder, &unit, pool->opts);
	task->last = &task->first;
	pool->nr_tasks_ahead += lane->first != NULL;
	pool->nr_units++;
	*lane->last = task;
	lane->last = &task->next;
	return task;
}

static void free_batches(struct flow_batch *batch)
{
	while (batch) {
		struct flow_batch *next = batch->next;

		flow_batch_fini(batch);
		free(batch);
		batch = next;
	}
}

static void drop_first_task(struct flow_pool *pool, struct lane *lane)
{
	struct task *task = lane->first;

	lane->first = task->next;
	if (lane->first)
		pool->nr_tasks_ahead--;
	else
		lane->last = &lane->first;
	free_batches(task->first);
	unit_decoder_fini(&task->decoder);
	free(task);
}

static bool can_run(const struct task *task)
{
	return task && !task->running && !task->done;
}

static bool uses_lanes(const struct flow_pool *pool)
{
	return pool->condenser && log_traffic_suits_lanes(&pool->traffic);
}

static size_t max_tasks_ahead(const struct flow_pool *pool)
{
	if (uses_lanes(pool))
		return BATCH_LANES *
		       min_u64(LANE_SETS_PER_THREAD * pool->opts->jobs, MAX_LANE_SETS);
	return TASKS_PER_THREAD * (size_t)pool->opts->jobs;
}

/* The last units are shared out, lest one thread decode them all while the others wait. */
static unsigned int fair_share(const struct flow_pool *pool)
{
	uint64_t left = pool->expected_units - min_u64(pool->nr_units, pool->expected_units);

	if (!pool->threads.nr_threads || !left)
		return BATCH_LANES;
	return min_u64(BATCH_LANES,
		       max_u64(left / (pool->threads.nr_threads + 1) + 1, GROUP_LANES));
}

/* Adds to the first of @tasks more that can run beside it, from each stream in turn. */
static unsigned int gather(struct flow_pool *pool, struct task **tasks)
{
	size_t nr_lanes = pool->trace->streams.len, at = tasks[0]->decoder.unit.stream;
	unsigned int count = 1, wanted = fair_share(pool);

	for (size_t misses = 0; count < wanted && misses < nr_lanes; at++) {
		struct lane *lane = &pool->lanes[at % nr_lanes];
		struct task *task = lane->first;

		while (task && (!can_run(task) || task->nr_batches >= URGENT_BATCHES))
			task = task->next;
		if (!task && pool->nr_tasks_ahead < 2 * max_tasks_ahead(pool))
			task = add_task(pool, lane);
		misses = task ? 0 : misses + 1;
		if (task) {
			task->running = true;
			tasks[count++] = task;
		}
	}
	return count;
}

static int fill(struct flow_pool *pool, struct pool_worker *worker, struct task **tasks,
		struct flow_batch **batches, unsigned int count, struct ptmod_error *err)
{
	struct unit_decoder *decoders[BATCH_LANES];

	for (unsigned int i = 0; i < count; i++) {
		batches[i] = batches[i] ?: calloc(1, sizeof(*batches[i]));
		if (!batches[i])
			return error_nomem(err);
		decoders[i] = &tasks[i]->decoder;
	}
	if (!pool->condenser)
		return driver_fill(decoders[0], &worker->code, batches[0], err);
	return log_worker_fill(&worker->log, &worker->code, pool->condenser, decoders, batches,
			       count, err);
}

static void queue_batch(struct flow_pool *pool, struct task *task, struct flow_batch *batch)
{
	const struct work_unit *unit = &task->decoder.unit;

	batch->span = unit->spans - pool->trace->streams.at[unit->stream].spans.at;
	batch->offset = unit->from;
	batch->starts_unit = !task->started;
	task->started = true;
	task->done = unit_decoder_is_done(&task->decoder);
	*task->last = batch;
	task->last = &batch->next;
	task->nr_batches++;
	pool->nr_batches++;
}

/* Makes the next batch of @task, and perhaps of others. It lets go of the lock meanwhile. */
static void run_task(struct flow_pool *pool, unsigned int index, struct task *task)
{
	struct pool_worker *worker = &pool->workers[index];
	struct task *tasks[BATCH_LANES] = { task };
	struct flow_batch *batches[BATCH_LANES];
	struct ptmod_error err;
	unsigned int count;
	int ret;

	task->running = true;
	count = uses_lanes(pool) ? gather(pool, tasks) : 1;
	for (unsigned int i = 0; i < count; i++) {
		batches[i] = pool->spare;
		if (batches[i]) {
			pool->spare = batches[i]->next;
			batches[i]->next = NULL;
		}
	}
	pool->nr_running += count;
	thread_pool_unlock(&pool->threads);

	ret = fill(pool, worker, tasks, batches, count, &err);

	thread_pool_lock(&pool->threads);
	pool->nr_running -= count;
	for (unsigned int i = 0; i < count; i++) {
		tasks[i]->running = false;
		if (ret) {
			free_batches(batches[i]);
			continue;
		}
		batches[i]->worker = index;
		queue_batch(pool, tasks[i], batches[i]);
	}
	if (ret) {
		pool->ret = ret;
		pool->err = err;
		return;
	}
	log_traffic_move(&pool->traffic, &worker->log.traffic);
	worker->cache_bytes = code_cache_bytes(&worker->code);
	worker->flushes = worker->code.flushes;
}

static struct task *pick_urgent(struct flow_pool *pool, struct lane *lane)
{
	struct task *task = lane->first ?: add_task(pool, lane);

	return can_run(task) && task->nr_batches < URGENT_BATCHES ? task : NULL;
}

static struct task *pick_ahead(struct flow_pool *pool, struct lane *lane)
{
	for (struct task *task = lane->first; task; task = task->next) {
		if (can_run(task))
			return task;
	}
	if (pool->nr_tasks_ahead < max_tasks_ahead(pool))
		return add_task(pool, lane);
	return NULL;
}

/* First what the reader needs next, then the heads of other streams, then work further on. */
static struct task *pick(struct flow_pool *pool)
{
	size_t share = uses_lanes(pool) ? DIGESTS_PER_THREAD : BATCHES_PER_THREAD;
	size_t budget = min_u64(share * (pool->opts->jobs - 1ul), MAX_BATCHES_AHEAD);
	size_t nr_lanes = pool->trace->streams.len;
	struct task *task = pick_urgent(pool, &pool->lanes[pool->last_read]);

	for (size_t i = 1; !task && pool->nr_batches < 2 * budget && i < nr_lanes; i++)
		task = pick_urgent(pool, &pool->lanes[(pool->last_read + i) % nr_lanes]);
	for (size_t i = 0; !task && pool->nr_batches < budget && i < nr_lanes; i++)
		task = pick_ahead(pool, &pool->lanes[(pool->last_read + i) % nr_lanes]);
	return task;
}

static bool decode_ahead(void *arg, unsigned int thread)
{
	struct flow_pool *pool = arg;
	struct task *task = pool->threads.stopping || pool->halted || pool->ret ? NULL : pick(pool);

	if (task)
		run_task(pool, thread + 1, task);
	return task;
}

struct flow_pool *flow_pool_open(const struct ptmod_trace *trace,
				 const struct ptmod_decode_opts *opts,
				 const struct flow_condenser *condenser)
{
	/* A small trace does not earn back the start of a thread. */
	uint64_t useful =
		trace->streams.len ? split_total_bytes(trace, opts) / (WORK_UNIT_SIZE / 4) : 0;
	struct flow_pool *pool = calloc(1, sizeof(*pool));

	if (!pool)
		return NULL;
	pool->trace = trace;
	pool->opts = opts;
	pool->condenser = condenser;
	pool->halted = true;
	pool->workers = calloc(opts->jobs, sizeof(*pool->workers));
	pool->lanes = calloc(trace->streams.len + 1, sizeof(*pool->lanes));
	thread_pool_init(&pool->threads, decode_ahead, pool);
	if (!pool->workers || !pool->lanes) {
		flow_pool_close(pool);
		return NULL;
	}

	/* If threads cannot be had, the reader does their work. */
	thread_pool_start(&pool->threads, min_u64(opts->jobs - 1, useful));
	return pool;
}

static void drop_all_tasks(struct flow_pool *pool)
{
	for (size_t i = 0; pool->lanes && i < pool->trace->streams.len; i++) {
		while (pool->lanes[i].first)
			drop_first_task(pool, &pool->lanes[i]);
	}
	pool->nr_batches = 0;
}

void flow_pool_halt(struct flow_pool *pool)
{
	thread_pool_lock(&pool->threads);
	pool->halted = true;
	while (pool->nr_running)
		thread_pool_wait(&pool->threads);
	drop_all_tasks(pool);
	thread_pool_unlock(&pool->threads);
}

void flow_pool_start(struct flow_pool *pool, const struct stream_position *positions)
{
	thread_pool_lock(&pool->threads);
	for (size_t i = 0; i < pool->trace->streams.len; i++) {
		struct lane *lane = &pool->lanes[i];

		*lane = (struct lane){ .last = &lane->first };
		split_init(&lane->split, pool->trace, i, pool->opts);
		if (positions)
			split_seek(&lane->split, positions[i].span, positions[i].offset);
	}
	pool->traffic = (struct log_traffic){ 0 };
	pool->nr_units = 0;
	pool->expected_units = split_total_bytes(pool->trace, pool->opts) / WORK_UNIT_SIZE;
	pool->halted = false;
	thread_pool_wake_all(&pool->threads);
	thread_pool_unlock(&pool->threads);
}

void flow_pool_close(struct flow_pool *pool)
{
	if (!pool)
		return;
	thread_pool_stop(&pool->threads);
	for (uint32_t i = 0; pool->workers && i < pool->opts->jobs; i++) {
		log_worker_fini(&pool->workers[i].log, pool->condenser);
		code_cache_fini(&pool->workers[i].code);
	}
	drop_all_tasks(pool);
	free_batches(pool->spare);
	free(pool->lanes);
	free(pool->workers);
	free(pool);
}

static struct flow_batch *take_batch(struct flow_pool *pool, struct task *task)
{
	struct flow_batch *batch = task->first;

	task->first = batch->next;
	if (!task->first)
		task->last = &task->first;
	batch->next = NULL;
	task->nr_batches--;
	pool->nr_batches--;
	if (!(++pool->batches_read % BATCHES_PER_WAKE) || !task->nr_batches)
		thread_pool_wake(&pool->threads);
	return batch;
}

static struct flow_batch *await_batch(struct flow_pool *pool, struct lane *lane)
{
	while (!pool->ret) {
		struct task *task = lane->first ?: add_task(pool, lane);

		if (!task)
			break;
		if (task->first)
			return take_batch(pool, task);
		if (task->done) {
			drop_first_task(pool, lane);
			continue;
		}
		/* Little is left to do with a digest, so its reader has time to work ahead. */
		if (task->running)
			task = pool->condenser ? pick(pool) : NULL;
		if (task)
			run_task(pool, 0, task);
		else if (!pool->ret)
			thread_pool_wait(&pool->threads);
	}
	return NULL;
}

int flow_pool_next(struct flow_pool *pool, uint32_t stream, struct flow_batch **batch,
		   struct ptmod_error *err)
{
	int ret;

	thread_pool_lock(&pool->threads);
	if (*batch) {
		(*batch)->next = pool->spare;
		pool->spare = *batch;
	}
	pool->last_read = stream;
	*batch = await_batch(pool, &pool->lanes[stream]);
	ret = pool->ret;
	if (ret && err)
		*err = pool->err;
	thread_pool_unlock(&pool->threads);
	return ret;
}

void flow_pool_describe(struct flow_pool *pool, struct ptmod_totals *totals)
{
	thread_pool_lock(&pool->threads);
	totals->jobs = pool->opts->jobs;
	totals->pieces = pool->nr_units;
	totals->cache_bytes = 0;
	totals->cache_flushes = 0;
	for (uint32_t i = 0; i < pool->opts->jobs; i++) {
		totals->cache_bytes += pool->workers[i].cache_bytes;
		totals->cache_flushes += pool->workers[i].flushes;
	}
	thread_pool_unlock(&pool->threads);
}
