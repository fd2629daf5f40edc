/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The consumer that writes a recording. */
#ifndef PTMOD_CAPTURE_FILE_CONSUMER_H
#define PTMOD_CAPTURE_FILE_CONSUMER_H

#include <pthread.h>

#include "capture/consumer.h"
#include "recording/writer.h"
#include "util/map.h"

struct stream_setup {
	struct ptmod_cpu setup;
	int index; /* negative until there is one */
};

struct file_consumer {
	struct writer *writer;
	VEC(struct stream_setup) latest; /* of each stream; it spares most spans the lock */
	pthread_mutex_t lock; /* guards the set-ups, which all readers add to */
	VEC(struct ptmod_cpu) setups; /* as the writer numbers them */
	struct map by_hash; /* (hash, attempt) to the number plus one */
};

extern const struct consumer_ops file_consumer_ops;

int file_consumer_open(struct file_consumer *consumer, const struct writer_opts *opts,
		       struct ptmod_error *err);
int file_consumer_close(struct file_consumer *consumer, struct writer_totals *totals,
			struct ptmod_error *err);

#endif
