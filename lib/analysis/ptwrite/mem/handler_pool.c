// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Runs the handler of references on several threads.
 *
 * Each worker has two queues: the caller fills one while the worker empties the other, and they
 * are swapped only while the worker is idle. So a worker sees its batches in order, and the caller
 * is never more than two queues ahead of it.
 */
#include "analysis/ptwrite/mem/handler_pool.h"
#include "util/thread_pool.h"

/* So many are handed over at once, which makes the cost of the lock and the wake-up small. */
#define QUEUE_REFERENCES 16384

struct batch {
	struct ptmod_context context;
	uint64_t tsc;
	size_t len;
	struct ptmod_event gap; /* if @len is 0 */
};

struct queue {
	VEC(struct batch) batches;
	VEC(struct ptmod_reference) references;
};

struct worker {
	struct queue filling; /* the caller's alone */
	struct queue working; /* the worker's while it is busy, and else the caller's */
	bool busy;
	int status; /* the handler's first error; no work is handed over after it */
};

struct handler_pool {
	struct thread_pool threads; /* its lock protects each worker's @busy and @status */
	const struct ptmod_mem_opts *opts;
	struct worker workers[];
};

static int run_handler(const struct ptmod_mem_opts *opts, const struct queue *queue, uint32_t index)
{
	struct ptmod_references references = { .at = queue->references.at, .worker = index };

	vec_for_each(batch, &queue->batches) {
		int status;

		references.context = &batch->context;
		references.tsc = batch->tsc;
		references.len = batch->len;
		references.gap = batch->len ? NULL : &batch->gap;
		status = opts->handle(opts->arg, &references);
		if (status)
			return status;
		references.at += batch->len;
	}
	return 0;
}

static bool work(void *arg, unsigned int index)
{
	struct handler_pool *pool = arg;
	struct worker *worker = &pool->workers[index];
	int status;

	if (!worker->busy)
		return false;
	thread_pool_unlock(&pool->threads);
	status = run_handler(pool->opts, &worker->working, index);
	thread_pool_lock(&pool->threads);
	worker->status = status;
	worker->busy = false;
	return true;
}

/* Waits for the worker, and gives it what has been filled. */
static int hand_over(struct handler_pool *pool, struct worker *worker)
{
	struct queue done;
	int status;

	thread_pool_lock(&pool->threads);
	while (worker->busy)
		thread_pool_wait(&pool->threads);
	status = worker->status;
	done = worker->working;
	worker->working = worker->filling;
	worker->busy = !status && worker->working.batches.len;
	thread_pool_wake_all(&pool->threads);
	thread_pool_unlock(&pool->threads);

	done.batches.len = 0;
	done.references.len = 0;
	worker->filling = done;
	return status;
}

int handler_pool_submit(struct handler_pool *pool, const struct ptmod_references *references)
{
	struct worker *worker = &pool->workers[references->worker];
	struct batch batch = {
		.context = *references->context,
		.tsc = references->tsc,
		.len = references->len,
	};
	struct queue *queue = &worker->filling;

	if (references->gap)
		batch.gap = *references->gap;
	if (vec_reserve(&queue->references, references->len + 1) ||
	    vec_push(&queue->batches, batch))
		return -ENOMEM;
	memcpy(queue->references.at + queue->references.len, references->at,
	       references->len * sizeof(references->at[0]));
	queue->references.len += references->len;
	return queue->references.len + queue->batches.len < QUEUE_REFERENCES ?
		       0 :
		       hand_over(pool, worker);
}

int handler_pool_drain(struct handler_pool *pool)
{
	int status = 0;

	/* The second round hands over nothing, and so only waits. */
	for (uint32_t i = 0; i < 2 * pool->opts->workers; i++) {
		int result = hand_over(pool, &pool->workers[i % pool->opts->workers]);

		status = status ?: result;
	}
	return status;
}

int handler_pool_start(struct handler_pool **result, const struct ptmod_mem_opts *opts)
{
	struct handler_pool *pool =
		calloc(1, sizeof(*pool) + opts->workers * sizeof(pool->workers[0]));
	int status;

	if (!pool)
		return -ENOMEM;
	pool->opts = opts;
	thread_pool_init(&pool->threads, work, pool);
	status = thread_pool_start(&pool->threads, opts->workers);
	if (status)
		handler_pool_stop(pool);
	else
		*result = pool;
	return status;
}

static void queue_free(struct queue *queue)
{
	vec_free(&queue->batches);
	vec_free(&queue->references);
}

void handler_pool_stop(struct handler_pool *pool)
{
	if (!pool)
		return;
	thread_pool_stop(&pool->threads);
	for (uint32_t i = 0; i < pool->opts->workers; i++) {
		queue_free(&pool->workers[i].filling);
		queue_free(&pool->workers[i].working);
	}
	free(pool);
}
