/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What the machine says of itself, and why it cannot trace. */
#ifndef PTMOD_CAPTURE_HOST_H
#define PTMOD_CAPTURE_HOST_H

#include <pthread.h>

#include "util/base.h"

/* Reads the start of a small file as a string, without its last newline. False if it cannot. */
__printf(3, 4) bool host_read(char *text, size_t size, const char *path_format, ...);

/* Closes *@fd unless it is -1, which it is afterwards. */
void close_fd(int *fd);

uint64_t host_tsc(void);

/* Puts the calling thread ahead of the tasks that it has to keep up with, if that is allowed. */
#define HURRY_NICENESS (-10)
void host_raise_priority(void);

/* Starts a thread that has a small stack and takes no signals. */
int host_thread(pthread_t *thread, const char *name, void *(*run)(void *arg), void *arg,
		struct ptmod_error *err);

/* Each explains a failure with errno @error, and returns the code to pass on. */
int host_explain_device(int error, struct ptmod_error *err);
int host_explain_perf(int error, struct ptmod_error *err);

/* Fails if the kernel's code and symbols cannot be read. */
int host_check_kernel_text(struct ptmod_error *err);

#endif
