// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <signal.h>

#include "util/thread.h"

int thread_start(pthread_t *thread, void *(*run)(void *), void *arg)
{
	sigset_t blocked, old;
	int ret;

	sigfillset(&blocked);
	/* A blocked fault would kill the program past any handler that it has. */
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &old);
	ret = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return -ret;
}
