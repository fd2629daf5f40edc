// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A thread sleeps only after it has found no work under the lock, so no wake-up is lost. */
#include "util/thread.h"
#include "util/thread_pool.h"

struct pool_thread {
	struct thread_pool *pool;
	pthread_t id;
};

struct job_range {
	struct thread_pool pool;
	void (*job)(void *arg, unsigned int index);
	void *arg;
	unsigned int next, count;
};

static void *run_thread(void *arg)
{
	struct pool_thread *thread = arg;
	struct thread_pool *pool = thread->pool;

	thread_pool_lock(pool);
	for (;;) {
		if (pool->work(pool->arg, thread - pool->threads))
			pthread_cond_broadcast(&pool->has_result);
		else if (!pool->stopping)
			pthread_cond_wait(&pool->has_work, &pool->lock);
		else
			break;
	}
	thread_pool_unlock(pool);
	return NULL;
}

void thread_pool_init(struct thread_pool *pool, thread_pool_work work, void *arg)
{
	*pool = (struct thread_pool){ .lock = PTHREAD_MUTEX_INITIALIZER,
				      .has_work = PTHREAD_COND_INITIALIZER,
				      .has_result = PTHREAD_COND_INITIALIZER,
				      .work = work,
				      .arg = arg };
}

int thread_pool_start(struct thread_pool *pool, unsigned int count)
{
	pool->threads = calloc(count + 1, sizeof(*pool->threads));
	if (!pool->threads)
		return -ENOMEM;
	for (; pool->nr_threads < count; pool->nr_threads++) {
		struct pool_thread *thread = &pool->threads[pool->nr_threads];
		int ret;

		thread->pool = pool;
		ret = thread_start(&thread->id, run_thread, thread);
		if (ret)
			return ret;
	}
	return 0;
}

void thread_pool_stop(struct thread_pool *pool)
{
	if (!pool->threads)
		return;
	thread_pool_lock(pool);
	pool->stopping = true;
	thread_pool_wake_all(pool);
	thread_pool_unlock(pool);
	for (unsigned int i = 0; i < pool->nr_threads; i++)
		pthread_join(pool->threads[i].id, NULL);
	free(pool->threads);
	pool->threads = NULL;
	pool->nr_threads = 0;
}

static bool run_next_job(void *arg, unsigned int worker)
{
	struct job_range *range = arg;
	unsigned int index = range->next;

	(void)worker;
	if (index == range->count)
		return false;
	range->next++;
	thread_pool_unlock(&range->pool);
	range->job(range->arg, index);
	thread_pool_lock(&range->pool);
	return true;
}

void thread_pool_run(unsigned int count, void (*job)(void *arg, unsigned int index), void *arg)
{
	struct job_range range = { .job = job, .arg = arg, .count = count };

	thread_pool_init(&range.pool, run_next_job, &range);
	/* If threads cannot be had, this one does their jobs. */
	if (count > 1)
		thread_pool_start(&range.pool, count - 1);
	thread_pool_lock(&range.pool);
	while (run_next_job(&range, 0))
		;
	thread_pool_unlock(&range.pool);
	thread_pool_stop(&range.pool);
}
