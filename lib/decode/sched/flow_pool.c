// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "decode/sched/unit_decoder.h"
#include "decode/sched/flow_pool.h"
#include "util/thread.h"

/* A piece makes dozens of chunks, and the reader takes a long time over each. */
#define CHUNKS_PER_THREAD 64
#define MAX_CHUNKS_AHEAD 512
#define TASKS_PER_THREAD 4

/* The piece that is being read may have this many, whatever the budget says. */
#define URGENT_CHUNKS 4

/* Sleeping threads are woken when this many chunks have been read: not for each. */
#define CHUNKS_PER_WAKE 2

struct task {
	struct job job;
	struct chunk *first, **last; /* those not yet read */
	unsigned int nr_chunks;
	bool running, done;
	struct task *next;
};

struct lane {
	struct plan plan;
	bool planned; /* to its end */
	struct task *first, **last;
};

struct decoder {
	struct supply *supply;
	struct worker worker;
	bool has_worker;
	pthread_t thread;
	uint64_t cache_bytes, flushes; /* for the reader, under the lock */
};

struct supply {
	const struct ptmod_trace *trace;
	const struct ptmod_decode_opts *opts;
	struct decoder *decoders; /* the first is the reader's */
	uint32_t nr_started;

	pthread_mutex_t lock; /* for all below, and for tasks apart from a running job */
	pthread_cond_t has_chunk, has_work;
	struct lane *lanes;
	uint32_t last_read; /* the lane that is likely to be needed next */
	size_t nr_chunks, nr_tasks_ahead, chunks_read;
	uint64_t nr_pieces;
	struct chunk *spare;
	bool closing;
	int ret;
	struct ptmod_error err;
};

static struct task *add_task(struct supply *supply, struct lane *lane)
{
	struct piece piece;
	struct task *task;

	lane->planned = lane->planned || !plan_next(&lane->plan, &piece);
	if (lane->planned)
		return NULL;
	task = calloc(1, sizeof(*task));
	if (!task) {
		supply->ret = error_nomem(&supply->err);
		return NULL;
	}
	job_start(&task->job, &piece, supply->opts);
	task->last = &task->first;
	supply->nr_tasks_ahead += lane->first != NULL;
	supply->nr_pieces++;
	*lane->last = task;
	lane->last = &task->next;
	return task;
}

static void free_chunks(struct chunk *chunk)
{
	while (chunk) {
		struct chunk *next = chunk->next;

		chunk_fini(chunk);
		free(chunk);
		chunk = next;
	}
}

static void drop_first_task(struct supply *supply, struct lane *lane)
{
	struct task *task = lane->first;

	lane->first = task->next;
	if (lane->first)
		supply->nr_tasks_ahead--;
	else
		lane->last = &lane->first;
	free_chunks(task->first);
	job_fini(&task->job);
	free(task);
}

static int fill_chunk(struct decoder *decoder, struct job *job, struct chunk *chunk,
		      struct ptmod_error *err)
{
	const struct supply *supply = decoder->supply;
	struct worker *worker = &decoder->worker;

	if (!decoder->has_worker)
		decoder->has_worker =
			!worker_init(worker, supply->trace->image, supply->opts->cache_bytes, true);
	if (!chunk || !decoder->has_worker || (worker_is_spent(worker) && worker_flush(worker)))
		return error_nomem(err);
	chunk->worker = decoder - supply->decoders;
	return job_run(job, worker, chunk, &chunk->subtotals, err);
}

/* Makes the next chunk of @task. It lets go of the lock meanwhile. */
static void run_task(struct decoder *decoder, struct task *task)
{
	struct supply *supply = decoder->supply;
	struct chunk *chunk = supply->spare;
	struct ptmod_error err;
	int ret;

	if (chunk)
		supply->spare = chunk->next;
	task->running = true;
	pthread_mutex_unlock(&supply->lock);

	if (chunk)
		chunk_clear(chunk);
	else
		chunk = calloc(1, sizeof(*chunk));
	ret = fill_chunk(decoder, &task->job, chunk, &err);

	pthread_mutex_lock(&supply->lock);
	task->running = false;
	if (ret) {
		free_chunks(chunk);
		supply->ret = ret;
		supply->err = err;
		return;
	}
	task->done = job_is_done(&task->job);
	*task->last = chunk;
	task->last = &chunk->next;
	task->nr_chunks++;
	supply->nr_chunks++;
	decoder->cache_bytes = worker_bytes(&decoder->worker);
	decoder->flushes = decoder->worker.flushes;
}

static bool can_run(const struct task *task)
{
	return task && !task->running && !task->done;
}

static struct task *pick_urgent(struct supply *supply, struct lane *lane)
{
	struct task *task = lane->first ?: add_task(supply, lane);

	return can_run(task) && task->nr_chunks < URGENT_CHUNKS ? task : NULL;
}

static struct task *pick_ahead(struct supply *supply, struct lane *lane)
{
	for (struct task *task = lane->first; task; task = task->next) {
		if (can_run(task))
			return task;
	}
	if (supply->nr_tasks_ahead < TASKS_PER_THREAD * (size_t)supply->opts->jobs)
		return add_task(supply, lane);
	return NULL;
}

static struct task *pick(struct supply *supply)
{
	size_t budget = min_u64(CHUNKS_PER_THREAD * (supply->opts->jobs - 1ul), MAX_CHUNKS_AHEAD);
	size_t nr_lanes = supply->trace->streams.len;
	struct task *task = pick_urgent(supply, &supply->lanes[supply->last_read]);

	for (size_t i = 1; !task && supply->nr_chunks < 2 * budget && i < nr_lanes; i++)
		task = pick_urgent(supply, &supply->lanes[(supply->last_read + i) % nr_lanes]);
	for (size_t i = 0; !task && supply->nr_chunks < budget && i < nr_lanes; i++)
		task = pick_ahead(supply, &supply->lanes[(supply->last_read + i) % nr_lanes]);
	return task;
}

static void *decode_ahead(void *arg)
{
	struct decoder *decoder = arg;
	struct supply *supply = decoder->supply;

	pthread_mutex_lock(&supply->lock);
	while (!supply->closing && !supply->ret) {
		struct task *task = pick(supply);

		if (task) {
			run_task(decoder, task);
			pthread_cond_signal(&supply->has_chunk);
		} else {
			pthread_cond_wait(&supply->has_work, &supply->lock);
		}
	}
	pthread_mutex_unlock(&supply->lock);
	return NULL;
}

struct supply *supply_open(const struct ptmod_trace *trace, const struct ptmod_decode_opts *opts)
{
	uint64_t useful = trace->streams.len ? plan_total_bytes(trace, opts) / (PIECE_SIZE / 4) : 0;
	struct supply *supply = calloc(1, sizeof(*supply));

	if (!supply)
		return NULL;
	*supply = (struct supply){ .trace = trace,
				   .opts = opts,
				   .decoders = calloc(opts->jobs, sizeof(struct decoder)),
				   .lanes = calloc(trace->streams.len + 1, sizeof(struct lane)),
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .has_chunk = PTHREAD_COND_INITIALIZER,
				   .has_work = PTHREAD_COND_INITIALIZER };
	if (!supply->decoders || !supply->lanes) {
		supply_close(supply);
		return NULL;
	}
	for (size_t i = 0; i < trace->streams.len; i++) {
		plan_init(&supply->lanes[i].plan, trace, i, opts);
		supply->lanes[i].last = &supply->lanes[i].first;
	}

	supply->decoders[0].supply = supply;
	for (supply->nr_started = 1; supply->nr_started < min_u64(opts->jobs, useful + 1);
	     supply->nr_started++) {
		struct decoder *decoder = &supply->decoders[supply->nr_started];

		decoder->supply = supply;
		if (thread_start(&decoder->thread, decode_ahead, decoder))
			break;
	}
	return supply;
}

void supply_close(struct supply *supply)
{
	if (!supply)
		return;
	pthread_mutex_lock(&supply->lock);
	supply->closing = true;
	pthread_cond_broadcast(&supply->has_work);
	pthread_mutex_unlock(&supply->lock);

	for (uint32_t i = 0; i < supply->nr_started; i++) {
		if (i)
			pthread_join(supply->decoders[i].thread, NULL);
		if (supply->decoders[i].has_worker)
			worker_fini(&supply->decoders[i].worker);
	}
	for (size_t i = 0; supply->lanes && i < supply->trace->streams.len; i++) {
		while (supply->lanes[i].first)
			drop_first_task(supply, &supply->lanes[i]);
	}
	free_chunks(supply->spare);
	free(supply->lanes);
	free(supply->decoders);
	free(supply);
}

static struct chunk *take_chunk(struct supply *supply, struct task *task)
{
	struct chunk *chunk = task->first;

	task->first = chunk->next;
	if (!task->first)
		task->last = &task->first;
	chunk->next = NULL;
	task->nr_chunks--;
	supply->nr_chunks--;
	if (!(++supply->chunks_read % CHUNKS_PER_WAKE) || !task->nr_chunks)
		pthread_cond_signal(&supply->has_work);
	return chunk;
}

static struct chunk *await_chunk(struct supply *supply, struct lane *lane)
{
	while (!supply->ret) {
		struct task *task = lane->first ?: add_task(supply, lane);

		if (!task)
			break;
		if (task->first)
			return take_chunk(supply, task);
		if (task->done)
			drop_first_task(supply, lane);
		else if (task->running)
			pthread_cond_wait(&supply->has_chunk, &supply->lock);
		else
			run_task(&supply->decoders[0], task);
	}
	return NULL;
}

int supply_next(struct supply *supply, uint32_t stream, struct chunk **chunk,
		struct ptmod_error *err)
{
	int ret;

	pthread_mutex_lock(&supply->lock);
	if (*chunk) {
		(*chunk)->next = supply->spare;
		supply->spare = *chunk;
	}
	supply->last_read = stream;
	*chunk = await_chunk(supply, &supply->lanes[stream]);
	ret = supply->ret;
	if (ret && err)
		*err = supply->err;
	pthread_mutex_unlock(&supply->lock);
	return ret;
}

void supply_describe(struct supply *supply, struct ptmod_totals *totals)
{
	pthread_mutex_lock(&supply->lock);
	totals->jobs = supply->opts->jobs;
	totals->pieces = supply->nr_pieces;
	totals->cache_bytes = 0;
	totals->cache_flushes = 0;
	for (uint32_t i = 0; i < supply->nr_started; i++) {
		totals->cache_bytes += supply->decoders[i].cache_bytes;
		totals->cache_flushes += supply->decoders[i].flushes;
	}
	pthread_mutex_unlock(&supply->lock);
}
