// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <signal.h>

#include "util/thread.h"

int thread_start_sized(pthread_t *thread, size_t stack_size, void *(*run)(void *), void *arg)
{
	pthread_attr_t attributes;
	sigset_t blocked, old;
	int ret;

	pthread_attr_init(&attributes);
	if (stack_size)
		pthread_attr_setstacksize(&attributes, stack_size);
	sigfillset(&blocked);
	/* A blocked fault would kill the program past any handler that it has. */
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &old);
	ret = pthread_create(thread, &attributes, run, arg);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	pthread_attr_destroy(&attributes);
	return -ret;
}

int thread_start(pthread_t *thread, void *(*run)(void *), void *arg)
{
	return thread_start_sized(thread, 0, run, arg);
}
