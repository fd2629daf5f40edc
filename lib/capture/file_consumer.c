// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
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
static int find_setup(struct file_sink *sink, const struct ptmod_cpu *setup,
		      struct ptmod_error *err)
{
	uint64_t hash = hash_setup(setup), attempt = 0, *slot;
	int index;

	while ((slot = map_insert(&sink->by_hash, hash, attempt++)) && *slot) {
		if (!memcmp(&sink->setups.at[*slot - 1], setup, sizeof(*setup)))
			return (int)*slot - 1;
	}
	if (!slot || vec_reserve(&sink->setups, 1))
		return error_nomem(err);
	index = writer_add_setup(sink->writer, setup, err);
	if (index < 0)
		return index;
	sink->setups.at[sink->setups.len++] = *setup;
	*slot = sink->setups.len;
	return index;
}

static int add_stream(void *state, int32_t cpu, struct ptmod_error *err)
{
	struct file_sink *sink = state;
	int index = writer_add_stream(sink->writer, cpu, err);

	return index < 0 ? index : 0;
}

static int add_kernel(void *state, struct ptmod_error *err)
{
	struct file_sink *sink = state;

	return writer_add_kernel(sink->writer, err);
}

static int begin_span(void *state, uint32_t stream, const struct trace_span *span,
		      const struct ptmod_cpu *setup, struct ptmod_error *err)
{
	struct trace_span numbered = *span;
	struct file_sink *sink = state;
	int index;

	pthread_mutex_lock(&sink->lock);
	index = find_setup(sink, setup, err);
	pthread_mutex_unlock(&sink->lock);
	if (index < 0)
		return index;
	numbered.setup = index;
	return writer_begin_span(sink->writer, stream, &numbered, err);
}

static int add_bytes(void *state, uint32_t stream, const uint8_t *bytes, size_t size,
		     struct ptmod_error *err)
{
	struct file_sink *sink = state;

	return writer_trace(sink->writer, stream, bytes, size, err);
}

static int end_span(void *state, uint32_t stream, uint64_t tsc, struct ptmod_error *err)
{
	struct file_sink *sink = state;

	(void)err;
	writer_end_span(sink->writer, stream, tsc);
	return 0;
}

static int add_sideband(void *state, const struct sideband *record, struct ptmod_error *err)
{
	struct file_sink *sink = state;

	return writer_add(sink->writer, record, err);
}

const struct sink_ops file_sink_ops = {
	.add_stream = add_stream,
	.add_kernel = add_kernel,
	.begin = begin_span,
	.bytes = add_bytes,
	.end = end_span,
	.sideband = add_sideband,
};

int file_sink_open(struct file_sink *sink, const struct writer_opts *opts, struct ptmod_error *err)
{
	*sink = (struct file_sink){ .lock = PTHREAD_MUTEX_INITIALIZER };
	return writer_open_collecting(&sink->writer, opts, &collector_ops, err);
}

int file_sink_close(struct file_sink *sink, struct writer_totals *totals, struct ptmod_error *err)
{
	int status = sink->writer ? writer_close(sink->writer, totals, err) : 0;

	sink->writer = NULL;
	vec_free(&sink->setups);
	map_free(&sink->by_hash);
	return status;
}
