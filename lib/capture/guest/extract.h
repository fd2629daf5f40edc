/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
#ifndef PTMOD_CAPTURE_GUEST_EXTRACT_H
#define PTMOD_CAPTURE_GUEST_EXTRACT_H

#include "recording/trace.h"

/*
 * Rewrites trace as if tracing had been off whenever the host ran, so that it decodes without the
 * host's code. Returns 1 if a guest ran in it, 0 if none did, or -ENOMEM.
 */
int guest_extract(const uint8_t *bytes, size_t size, struct trace_buffer *out);

#endif
