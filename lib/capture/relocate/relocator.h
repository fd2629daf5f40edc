/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * record --mem: a thread that is the command's tracer, and has it run copies of its code with
 * PTWRITEs in them. Documentation/mem-internals.md has the design.
 */
#ifndef PTMOD_CAPTURE_RELOCATE_RELOCATOR_H
#define PTMOD_CAPTURE_RELOCATE_RELOCATOR_H

#include "capture/command.h"
#include "capture/consumer.h"

struct relocator;

/* The functions are called on the relocator's thread. */
struct relocator_opts {
	struct command *command; /* it has been forked, and not released */
	const struct consumers *consumers;
	bool children; /* new processes are recorded too */
	void (*warn)(void *arg, int32_t pid, const char *problem); /* it runs as it is from now */
	void (*fail)(void *arg, const struct ptmod_error *err);
	void *arg;
};

#ifdef __x86_64__
int relocator_start(struct relocator **result, const struct relocator_opts *opts,
		    struct ptmod_error *err);

/* Every task goes on in its original code. None may be waiting for the recorder. Takes NULL. */
void relocator_stop(struct relocator **relocator);
#else
static inline int relocator_start(struct relocator **relocator, const struct relocator_opts *opts,
				  struct ptmod_error *err)
{
	(void)relocator;
	(void)opts;
	return error_set(err, -ENOTSUP, "recording needs an x86-64 machine");
}

static inline void relocator_stop(struct relocator **relocator)
{
	(void)relocator;
}
#endif

#endif
