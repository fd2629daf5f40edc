/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A child that only sleeps and ends: the one way to wake a thread that is waiting for tracees. */
#ifndef PTMOD_CAPTURE_RELOCATE_SLEEPER_H
#define PTMOD_CAPTURE_RELOCATE_SLEEPER_H

#include <time.h>

#include "util/base.h"

struct sleeper {
	int32_t pid; /* the owner makes it 0 on hearing of the end */
	struct timespec time;
	char stack[16 << 10];
};

/* The caller blocks every signal that has a handler. 0 or an errno. */
int sleeper_start(struct sleeper *sleeper, uint64_t ns, int *pidfd);

#endif
