// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <pthread.h>

#include "analysis/ptwrite/mem/handler_pool.h"
#include "util/vec.h"
#include "util/thread.h"

#define LOAD_REFERENCES 16384
#define WORKER_STACK (1 << 20)

struct batch {
	struct ptmod_context context;
	uint64_t tsc;
	size_t len;
	struct ptmod_event gap; /* if @len is 0 */
};

struct load {
	VEC(struct batch) batches;
	VEC(struct ptmod_reference) references;
};

struct worker {
	const struct ptmod_mem_opts *opts;
	uint32_t index;
	pthread_t thread;
	struct load filling; /* the caller's */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct load working; /* the worker's while it is busy */
	bool busy, stopping;
	int status;
};

struct crew {
	uint32_t len;
	struct worker workers[];
};

static int work(const struct worker *worker)
{
	struct ptmod_references references = {
		.at = worker->working.references.at,
		.worker = worker->index,
	};

	vec_for_each(batch, &worker->working.batches) {
		int status;

		references.context = &batch->context;
		references.tsc = batch->tsc;
		references.len = batch->len;
		references.gap = batch->len ? NULL : &batch->gap;
		status = worker->opts->handle(worker->opts->arg, &references);
		if (status)
			return status;
		references.at += batch->len;
	}
	return 0;
}

static void *worker_main(void *arg)
{
	struct worker *worker = arg;

	pthread_mutex_lock(&worker->lock);
	while (!worker->stopping) {
		int status;

		if (!worker->busy) {
			pthread_cond_wait(&worker->changed, &worker->lock);
			continue;
		}
		pthread_mutex_unlock(&worker->lock);
		status = work(worker);
		pthread_mutex_lock(&worker->lock);
		worker->status = status;
		worker->busy = false;
		pthread_cond_signal(&worker->changed);
	}
	pthread_mutex_unlock(&worker->lock);
	return NULL;
}

/* Waits for the worker, and gives it what has been filled. */
static int hand_over(struct worker *worker)
{
	struct load done;
	int status;

	pthread_mutex_lock(&worker->lock);
	while (worker->busy)
		pthread_cond_wait(&worker->changed, &worker->lock);
	status = worker->status;
	done = worker->working;
	worker->working = worker->filling;
	worker->busy = !status && worker->working.batches.len;
	pthread_cond_signal(&worker->changed);
	pthread_mutex_unlock(&worker->lock);

	done.batches.len = 0;
	done.references.len = 0;
	worker->filling = done;
	return status;
}

int crew_give(struct crew *crew, const struct ptmod_references *references)
{
	struct worker *worker = &crew->workers[references->worker];
	struct batch batch = {
		.context = *references->context,
		.tsc = references->tsc,
		.len = references->len,
	};
	struct load *load = &worker->filling;

	if (references->gap)
		batch.gap = *references->gap;
	if (vec_reserve(&load->references, references->len + 1) || vec_push(&load->batches, batch))
		return -ENOMEM;
	memcpy(load->references.at + load->references.len, references->at,
	       references->len * sizeof(references->at[0]));
	load->references.len += references->len;
	return load->references.len + load->batches.len < LOAD_REFERENCES ? 0 : hand_over(worker);
}

int crew_drain(struct crew *crew)
{
	int status = 0;

	/* The second round hands over nothing, and so only waits. */
	for (uint32_t i = 0; i < 2 * crew->len; i++) {
		int result = hand_over(&crew->workers[i % crew->len]);

		status = status ?: result;
	}
	return status;
}

int crew_start(struct crew **result, const struct ptmod_mem_opts *opts)
{
	struct crew *crew = calloc(1, sizeof(*crew) + opts->workers * sizeof(crew->workers[0]));
	int status = 0;

	if (!crew)
		return -ENOMEM;
	while (crew->len < opts->workers && !status) {
		struct worker *worker = &crew->workers[crew->len];

		*worker = (struct worker){
			.opts = opts,
			.index = crew->len,
			.lock = PTHREAD_MUTEX_INITIALIZER,
			.changed = PTHREAD_COND_INITIALIZER,
		};
		status = thread_start_sized(&worker->thread, WORKER_STACK, worker_main, worker);
		crew->len += !status;
	}
	if (status)
		crew_stop(crew);
	else
		*result = crew;
	return status;
}

static void load_free(struct load *load)
{
	vec_free(&load->batches);
	vec_free(&load->references);
}

void crew_stop(struct crew *crew)
{
	for (uint32_t i = 0; crew && i < crew->len; i++) {
		struct worker *worker = &crew->workers[i];

		pthread_mutex_lock(&worker->lock);
		worker->stopping = true;
		pthread_cond_signal(&worker->changed);
		pthread_mutex_unlock(&worker->lock);
		pthread_join(worker->thread, NULL);
		load_free(&worker->filling);
		load_free(&worker->working);
	}
	free(crew);
}
