/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The collector as a writer calls it. It is handed in, since recording stands below capture. */
#ifndef PTMOD_CAPTURE_COLLECT_WRITER_HOOKS_H
#define PTMOD_CAPTURE_COLLECT_WRITER_HOOKS_H

#include "capture/collect/collect.h"

static const struct collector_ops collector_ops = {
	.open = collector_open,
	.add = collector_add,
	.add_kernel = collector_add_kernel,
	.note_run = collector_note_run,
	.has_jit = collector_has_jit,
	.close = collector_close,
};

#endif
