// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Finds the tracepoints' formats in the section of perf.data that copies tracefs. */
#include "recording/perf/file.h"

#define TRACING_MAGIC "\027\010Dtracing"
#define MAX_STRING 256

/* Once a read has failed, all that follow give zeros. */
struct tracing_data {
	const struct trace_file *file;
	struct perf_section rest;
	bool failed;
	size_t nr_items;
};

static void skip(struct tracing_data *data, uint64_t size)
{
	data->failed |= size > data->rest.size;
	size = min_u64(size, data->rest.size);
	data->rest.offset += size;
	data->rest.size -= size;
}

static void peek(struct tracing_data *data, void *to, size_t size)
{
	data->failed = data->failed || size > data->rest.size ||
		       trace_file_read(data->file, data->rest.offset, to, size, NULL);
	if (data->failed)
		memset(to, 0, size);
}

static uint64_t take_number(struct tracing_data *data, size_t size)
{
	uint64_t value = 0;

	peek(data, &value, size);
	skip(data, size);
	return value;
}

static void skip_string(struct tracing_data *data)
{
	size_t size = min_u64(MAX_STRING, data->rest.size);
	char text[MAX_STRING];

	peek(data, text, size);
	skip(data, strnlen(text, size) + 1);
}

static bool has_next(struct tracing_data *data, uint64_t *count)
{
	return !data->failed && (*count)-- && data->nr_items++ < TRACEPOINT_MAX_FORMATS;
}

static void skip_preamble(struct tracing_data *data)
{
	char magic[sizeof(TRACING_MAGIC) - 1];

	peek(data, magic, sizeof(magic));
	data->failed |= memcmp(magic, TRACING_MAGIC, sizeof(magic)) != 0;
	skip(data, sizeof(magic));
	skip_string(data); /* the version */
	skip(data, 2 + sizeof(uint32_t)); /* byte order, size of a long, size of a page */
	for (int header = 0; header < 2; header++) {
		skip_string(data);
		skip(data, take_number(data, sizeof(uint64_t)));
	}
	for (uint64_t ftrace = take_number(data, sizeof(uint32_t)); has_next(data, &ftrace);)
		skip(data, take_number(data, sizeof(uint64_t)));
}

int perf_file_formats(const struct perf_file *perf, tracepoint_visitor *visit, void *arg,
		      struct ptmod_error *err)
{
	struct tracing_data data = { .file = perf->file,
				     .rest = perf->features[PERF_FEATURE_TRACING_DATA] };
	char *format = malloc(TRACEPOINT_MAX_FORMAT + 1);
	uint64_t systems;
	int status = 0;

	if (!format)
		return error_nomem(err);
	skip_preamble(&data);
	for (systems = take_number(&data, sizeof(uint32_t));
	     !status && has_next(&data, &systems);) {
		uint64_t count;

		skip_string(&data);
		for (count = take_number(&data, sizeof(uint32_t));
		     !status && has_next(&data, &count);) {
			uint64_t size = take_number(&data, sizeof(uint64_t));

			if (size <= TRACEPOINT_MAX_FORMAT) {
				peek(&data, format, size);
				format[size] = '\0';
				status = visit(arg, format, err);
			}
			skip(&data, size);
		}
	}
	free(format);
	return status;
}
