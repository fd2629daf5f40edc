/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
#ifndef PTMOD_UTIL_THREAD_H
#define PTMOD_UTIL_THREAD_H

#include <pthread.h>

/* Starts a thread that takes none of the program's signals. Returns 0 or a negative errno. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *arg);

#endif
