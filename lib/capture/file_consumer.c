// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Runs on the threads that call the consumers. The writer has its own locks. */
#include "capture/collect/writer_hooks.h"
#include "capture/file_consumer.h"

static uint64_t hash_setup(const struct ptmod_cpu *setup)
{
	uint64_t hash = setup->model;

	for (size_t i = 0; i < setup->nr_filters; i++)
		hash = hash * 0x9e3779b97f4a7c15 + setup->filters[i].first;
	return hash;
}

/* Under ASLR each process has its own filter addresses, so there can be many. */
static int find_setup(struct file_consumer *consumer, const struct ptmod_cpu *setup,
		      struct ptmod_error *err)
{
	uint64_t hash = hash_setup(setup), attempt = 0, *slot;
	int index;

	while ((slot = map_insert(&consumer->by_hash, hash, attempt++)) && *slot) {
		if (!memcmp(&consumer->setups.at[*slot - 1], setup, sizeof(*setup)))
			return (int)*slot - 1;
	}
	if (!slot || vec_reserve(&consumer->setups, 1))
		return error_nomem(err);
	index = writer_add_setup(consumer->writer, setup, err);
	if (index < 0)
		return index;
	consumer->setups.at[consumer->setups.len++] = *setup;
	*slot = consumer->setups.len;
	return index;
}

static int add_stream(void *state, int32_t cpu, struct ptmod_error *err)
{
	struct file_consumer *consumer = state;
	int index = writer_add_stream(consumer->writer, cpu, err);

	if (index < 0)
		return index;
	return vec_push(&consumer->latest, (struct stream_setup){ .index = -1 }) ?
		       error_nomem(err) :
		       0;
}

static int add_kernel(void *state, struct ptmod_error *err)
{
	struct file_consumer *consumer = state;

	return writer_add_kernel(consumer->writer, err);
}

static int begin_span(void *state, uint32_t stream, const struct trace_span *span,
		      const struct ptmod_cpu *setup, struct ptmod_error *err)
{
	struct trace_span numbered = *span;
	struct file_consumer *consumer = state;
	struct stream_setup *latest = &consumer->latest.at[stream];

	if (latest->index < 0 || memcmp(&latest->setup, setup, sizeof(*setup)) != 0) {
		pthread_mutex_lock(&consumer->lock);
		*latest = (struct stream_setup){ *setup, find_setup(consumer, setup, err) };
		pthread_mutex_unlock(&consumer->lock);
	}
	if (latest->index < 0)
		return latest->index;
	numbered.setup = latest->index;
	return writer_begin_span(consumer->writer, stream, &numbered, err);
}

static int add_bytes(void *state, uint32_t stream, const uint8_t *bytes, size_t size,
		     struct ptmod_error *err)
{
	struct file_consumer *consumer = state;

	return writer_trace(consumer->writer, stream, bytes, size, err);
}

static int end_span(void *state, uint32_t stream, uint64_t tsc, struct ptmod_error *err)
{
	struct file_consumer *consumer = state;

	(void)err;
	writer_end_span(consumer->writer, stream, tsc);
	return 0;
}

static int add_switch(void *state, uint32_t stream, const struct sideband *record,
		      struct ptmod_error *err)
{
	struct file_consumer *consumer = state;

	return writer_add_switch(consumer->writer, stream, record, err);
}

static int add_sideband(void *state, const struct sideband *record, struct ptmod_error *err)
{
	struct file_consumer *consumer = state;

	return writer_add(consumer->writer, record, err);
}

static int copy_code(void *state, const struct code_event *event, struct ptmod_error *err)
{
	struct file_consumer *consumer = state;

	(void)err;
	collector_code_event(writer_collector(consumer->writer), event);
	return 0;
}

const struct consumer_ops file_consumer_ops = {
	.add_stream = add_stream,
	.add_kernel = add_kernel,
	.begin = begin_span,
	.bytes = add_bytes,
	.end = end_span,
	.switched = add_switch,
	.sideband = add_sideband,
	.code_event = copy_code,
};

int file_consumer_open(struct file_consumer *consumer, const struct writer_opts *opts,
		       struct ptmod_error *err)
{
	*consumer = (struct file_consumer){ .lock = PTHREAD_MUTEX_INITIALIZER };
	return writer_open_collecting(&consumer->writer, opts, &collector_ops, err);
}

int file_consumer_close(struct file_consumer *consumer, struct writer_totals *totals,
			struct ptmod_error *err)
{
	int status = consumer->writer ? writer_close(consumer->writer, totals, err) : 0;

	consumer->writer = NULL;
	vec_free(&consumer->latest);
	vec_free(&consumer->setups);
	map_free(&consumer->by_hash);
	return status;
}
