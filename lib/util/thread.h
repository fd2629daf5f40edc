/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
#ifndef PTMOD_UTIL_THREAD_H
#define PTMOD_UTIL_THREAD_H

#include <pthread.h>

/* Starts a thread that takes none of the program's signals. Returns 0 or a negative errno. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *arg);

/* The same with a stack of that size; 0 is the default. */
int thread_start_sized(pthread_t *thread, size_t stack_size, void *(*run)(void *), void *arg);

#endif
