// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "decode/sched/unit_decoder.h"
#include "decode/sched/flow_pool.h"
#include "util/thread.h"

/* A work unit makes dozens of batches, and the reader takes a long time over each. */
#define BATCHES_PER_THREAD 64
#define MAX_BATCHES_AHEAD 512
#define TASKS_PER_THREAD 4

/* The work unit that is being read may have this many, whatever the budget says. */
#define URGENT_BATCHES 4

/* Sleeping threads are woken when this many batches have been read: not for each. */
#define BATCHES_PER_WAKE 2

struct task {
	struct unit_decoder decoder;
	struct flow_batch *first, **last; /* those not yet read */
	unsigned int nr_batches;
	bool running, done;
	struct task *next;
};

struct lane {
	struct split split;
	bool exhausted; /* to its end */
	struct task *first, **last;
};

struct pool_worker {
	struct flow_pool *pool;
	struct code_cache code;
	bool has_code;
	pthread_t thread;
	uint64_t cache_bytes, flushes; /* for the reader, under the lock */
};

struct flow_pool {
	const struct ptmod_trace *trace;
	const struct ptmod_decode_opts *opts;
	struct pool_worker *workers; /* the first is the reader's */
	uint32_t nr_started;

	pthread_mutex_t lock; /* for all below, and for tasks apart from a running decoder */
	pthread_cond_t has_batch, has_work;
	struct lane *lanes;
	uint32_t last_read; /* the lane that is likely to be needed next */
	size_t nr_batches, nr_tasks_ahead, batches_read;
	uint64_t nr_units;
	struct flow_batch *spare;
	bool closing;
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

static int fill_batch(struct pool_worker *worker, struct unit_decoder *decoder,
		      struct flow_batch *batch, struct ptmod_error *err)
{
	const struct flow_pool *pool = worker->pool;
	struct code_cache *code = &worker->code;

	if (!worker->has_code)
		worker->has_code =
			!code_cache_init(code, pool->trace->image, pool->opts->cache_bytes, true);
	if (!batch || !worker->has_code || (code_cache_needs_flush(code) && code_cache_flush(code)))
		return error_nomem(err);
	batch->worker = worker - pool->workers;
	return unit_decoder_run(decoder, code, batch, &batch->subtotals, err);
}

/* Makes the next batch of @task. It lets go of the lock meanwhile. */
static void run_task(struct pool_worker *worker, struct task *task)
{
	struct flow_pool *pool = worker->pool;
	struct flow_batch *batch = pool->spare;
	struct ptmod_error err;
	int ret;

	if (batch)
		pool->spare = batch->next;
	task->running = true;
	pthread_mutex_unlock(&pool->lock);

	if (batch)
		flow_batch_clear(batch);
	else
		batch = calloc(1, sizeof(*batch));
	ret = fill_batch(worker, &task->decoder, batch, &err);

	pthread_mutex_lock(&pool->lock);
	task->running = false;
	if (ret) {
		free_batches(batch);
		pool->ret = ret;
		pool->err = err;
		return;
	}
	task->done = unit_decoder_is_done(&task->decoder);
	*task->last = batch;
	task->last = &batch->next;
	task->nr_batches++;
	pool->nr_batches++;
	worker->cache_bytes = code_cache_bytes(&worker->code);
	worker->flushes = worker->code.flushes;
}

static bool can_run(const struct task *task)
{
	return task && !task->running && !task->done;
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
	if (pool->nr_tasks_ahead < TASKS_PER_THREAD * (size_t)pool->opts->jobs)
		return add_task(pool, lane);
	return NULL;
}

static struct task *pick(struct flow_pool *pool)
{
	size_t budget = min_u64(BATCHES_PER_THREAD * (pool->opts->jobs - 1ul), MAX_BATCHES_AHEAD);
	size_t nr_lanes = pool->trace->streams.len;
	struct task *task = pick_urgent(pool, &pool->lanes[pool->last_read]);

	for (size_t i = 1; !task && pool->nr_batches < 2 * budget && i < nr_lanes; i++)
		task = pick_urgent(pool, &pool->lanes[(pool->last_read + i) % nr_lanes]);
	for (size_t i = 0; !task && pool->nr_batches < budget && i < nr_lanes; i++)
		task = pick_ahead(pool, &pool->lanes[(pool->last_read + i) % nr_lanes]);
	return task;
}

static void *decode_ahead(void *arg)
{
	struct pool_worker *worker = arg;
	struct flow_pool *pool = worker->pool;

	pthread_mutex_lock(&pool->lock);
	while (!pool->closing && !pool->ret) {
		struct task *task = pick(pool);

		if (task) {
			run_task(worker, task);
			pthread_cond_signal(&pool->has_batch);
		} else {
			pthread_cond_wait(&pool->has_work, &pool->lock);
		}
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

struct flow_pool *flow_pool_open(const struct ptmod_trace *trace,
				 const struct ptmod_decode_opts *opts)
{
	uint64_t useful =
		trace->streams.len ? split_total_bytes(trace, opts) / (WORK_UNIT_SIZE / 4) : 0;
	struct flow_pool *pool = calloc(1, sizeof(*pool));

	if (!pool)
		return NULL;
	*pool = (struct flow_pool){ .trace = trace,
				    .opts = opts,
				    .workers = calloc(opts->jobs, sizeof(struct pool_worker)),
				    .lanes = calloc(trace->streams.len + 1, sizeof(struct lane)),
				    .lock = PTHREAD_MUTEX_INITIALIZER,
				    .has_batch = PTHREAD_COND_INITIALIZER,
				    .has_work = PTHREAD_COND_INITIALIZER };
	if (!pool->workers || !pool->lanes) {
		flow_pool_close(pool);
		return NULL;
	}
	for (size_t i = 0; i < trace->streams.len; i++) {
		split_init(&pool->lanes[i].split, trace, i, opts);
		pool->lanes[i].last = &pool->lanes[i].first;
	}

	pool->workers[0].pool = pool;
	for (pool->nr_started = 1; pool->nr_started < min_u64(opts->jobs, useful + 1);
	     pool->nr_started++) {
		struct pool_worker *worker = &pool->workers[pool->nr_started];

		worker->pool = pool;
		if (thread_start(&worker->thread, decode_ahead, worker))
			break;
	}
	return pool;
}

void flow_pool_close(struct flow_pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	pool->closing = true;
	pthread_cond_broadcast(&pool->has_work);
	pthread_mutex_unlock(&pool->lock);

	for (uint32_t i = 0; i < pool->nr_started; i++) {
		if (i)
			pthread_join(pool->workers[i].thread, NULL);
		if (pool->workers[i].has_code)
			code_cache_fini(&pool->workers[i].code);
	}
	for (size_t i = 0; pool->lanes && i < pool->trace->streams.len; i++) {
		while (pool->lanes[i].first)
			drop_first_task(pool, &pool->lanes[i]);
	}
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
		pthread_cond_signal(&pool->has_work);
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
		if (task->done)
			drop_first_task(pool, lane);
		else if (task->running)
			pthread_cond_wait(&pool->has_batch, &pool->lock);
		else
			run_task(&pool->workers[0], task);
	}
	return NULL;
}

int flow_pool_next(struct flow_pool *pool, uint32_t stream, struct flow_batch **batch,
		   struct ptmod_error *err)
{
	int ret;

	pthread_mutex_lock(&pool->lock);
	if (*batch) {
		(*batch)->next = pool->spare;
		pool->spare = *batch;
	}
	pool->last_read = stream;
	*batch = await_batch(pool, &pool->lanes[stream]);
	ret = pool->ret;
	if (ret && err)
		*err = pool->err;
	pthread_mutex_unlock(&pool->lock);
	return ret;
}

void flow_pool_describe(struct flow_pool *pool, struct ptmod_totals *totals)
{
	pthread_mutex_lock(&pool->lock);
	totals->jobs = pool->opts->jobs;
	totals->pieces = pool->nr_units;
	totals->cache_bytes = 0;
	totals->cache_flushes = 0;
	for (uint32_t i = 0; i < pool->nr_started; i++) {
		totals->cache_bytes += pool->workers[i].cache_bytes;
		totals->cache_flushes += pool->workers[i].flushes;
	}
	pthread_mutex_unlock(&pool->lock);
}
