/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The sink that writes a recording. */
#ifndef PTMOD_CAPTURE_FILE_CONSUMER_H
#define PTMOD_CAPTURE_FILE_CONSUMER_H

#include <pthread.h>

#include "capture/consumer.h"
#include "recording/writer.h"
#include "util/map.h"

struct file_sink {
	struct writer *writer;
	pthread_mutex_t lock; /* of the set-ups */
	VEC(struct ptmod_cpu) setups; /* as the writer numbers them */
	struct map by_hash; /* (hash, attempt) to the number plus one */
};

extern const struct sink_ops file_sink_ops;

int file_sink_open(struct file_sink *sink, const struct writer_opts *opts, struct ptmod_error *err);
int file_sink_close(struct file_sink *sink, struct writer_totals *totals, struct ptmod_error *err);

#endif
