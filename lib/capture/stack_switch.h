/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The breakpoints that tell which stack a program switches to, and the marks that they leave. */
#ifndef PTMOD_CAPTURE_STACK_SWITCH_H
#define PTMOD_CAPTURE_STACK_SWITCH_H

#include "capture/state.h"

/* Whether opts.stack_switch names a function. */
bool stack_switch_is_named(const struct ptmod_capture_opts *opts);

/* Adds the triggers for that function, or else for Go's runtime, after all others. */
int stack_switch_resolve(struct ptmod_capture *capture, const struct symbol_scope *scope,
			 struct ptmod_error *err);

/* Passes on the hits of breakpoints in the ring's view. */
int stack_switch_pass_marks(struct ring *ring, struct ptmod_error *err);

#endif
