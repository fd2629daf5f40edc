/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Sentences for the user, each kept once. Threads may add and read at once. Zeroed is empty. */
#ifndef PTMOD_UTIL_WARNINGS_H
#define PTMOD_UTIL_WARNINGS_H

#include <pthread.h>

#include "util/base.h"

#define MAX_WARNINGS 100

struct warnings {
	pthread_mutex_t lock; /* guards @len and @texts; a text never changes once it is listed */
	char *texts[MAX_WARNINGS];
	size_t len;
};

/* Repeats, and those past the limit, are dropped. */
__printf(2, 3) void warnings_add(struct warnings *warnings, const char *format, ...);

/* NULL past the last. */
const char *warnings_get(struct warnings *warnings, size_t index);

void warnings_free(struct warnings *warnings);

#endif
