/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The steps of opening and finishing, for the live decoder, which works between them. */
#ifndef PTMOD_CAPTURE_CAPTURE_H
#define PTMOD_CAPTURE_CAPTURE_H

#include "capture/state.h"

/*
 * The two halves of ptmod_capture_open(). @extra, which may be NULL, is one more consumer; it is not
 * called before capture_prepare().
 */
int capture_open(struct ptmod_capture **result, const struct ptmod_capture_opts *opts,
		 const struct consumer *extra, struct ptmod_error *err);
int capture_prepare(struct ptmod_capture *capture, struct ptmod_error *err);

/* The first half of ptmod_capture_finish(): all trace has reached the consumers, which stay open. */
void capture_stop_threads(struct ptmod_capture *capture);

#endif
