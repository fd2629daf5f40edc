/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The one thread pool. It owns the threads, their sleep and their end. The queue of work stays
 * with the user, under the pool's lock, since each user orders its work in its own way.
 */
#ifndef PTMOD_UTIL_THREAD_POOL_H
#define PTMOD_UTIL_THREAD_POOL_H

#include <pthread.h>

#include "util/vec.h"

/*
 * Does one unit of work on thread number @worker, or returns false if there is none now. It is
 * called with the lock held, and drops it while it works.
 */
typedef bool (*thread_pool_work)(void *arg, unsigned int worker);

struct pool_thread;

struct thread_pool {
	pthread_mutex_t lock; /* guards @stopping, and the user's queue */
	pthread_cond_t has_work, has_result;
	thread_pool_work work;
	void *arg;
	bool stopping;
	unsigned int nr_threads;
	struct pool_thread *threads;
};

/* The lock can be used from here on, with or without threads. */
void thread_pool_init(struct thread_pool *pool, thread_pool_work work, void *arg);

/* Starts threads 0 to @count - 1. After an error, the first @nr_threads of them run. */
int thread_pool_start(struct thread_pool *pool, unsigned int count);

/* Lets the threads finish the work that there is, and joins them. A zeroed pool has none. */
void thread_pool_stop(struct thread_pool *pool);

static inline void thread_pool_lock(struct thread_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
}

static inline void thread_pool_unlock(struct thread_pool *pool)
{
	pthread_mutex_unlock(&pool->lock);
}

/* With the lock held: there is new work for any one thread, or for a particular one. */
static inline void thread_pool_wake(struct thread_pool *pool)
{
	pthread_cond_signal(&pool->has_work);
}

static inline void thread_pool_wake_all(struct thread_pool *pool)
{
	pthread_cond_broadcast(&pool->has_work);
}

/* With the lock held: sleeps until a thread has done a unit of work. It may wake early. */
static inline void thread_pool_wait(struct thread_pool *pool)
{
	pthread_cond_wait(&pool->has_result, &pool->lock);
}

/* Calls @job for each index below @count, in parallel and on this thread too, and waits. */
void thread_pool_run(unsigned int count, void (*job)(void *arg, unsigned int index), void *arg);

#endif
