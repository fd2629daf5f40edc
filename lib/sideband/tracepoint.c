// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <ctype.h>

#include "sideband/tracepoint.h"

#define TRACING_MAGIC "\027\010Dtracing"
#define MAX_STRING 256
#define SYMBOLIC "__print_symbolic("

static const char *after_prefix(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return text && !strncmp(text, prefix, length) ? text + length : NULL;
}

bool tracepoint_is(const char *format, const char *name)
{
	return after_prefix(after_prefix(after_prefix(format, "name: "), name), "\n");
}

bool tracepoint_id(const char *format, uint64_t *id)
{
	const char *line = strstr(format, "\nID: ");

	if (line)
		*id = strtoull(line + strlen("\nID: "), NULL, 10);
	return line;
}

static unsigned long number_after(const char *line, const char *end, const char *key)
{
	const char *at = memmem(line, end - line, key, strlen(key));

	return at ? strtoul(at + strlen(key), NULL, 10) : 0;
}

/* A line reads: field:unsigned int vcpu_id; offset:8; size:4; signed:0; */
struct tracepoint_field tracepoint_field(const char *format, const char *name)
{
	size_t length = strlen(name);

	for (const char *line = format, *end; (line = strstr(line, "field:")); line = end) {
		const char *semicolon = line + strcspn(line, ";\n");
		unsigned long offset, size;

		end = strchrnul(line, '\n');
		if ((size_t)(semicolon - line) <= length ||
		    semicolon[-(ptrdiff_t)length - 1] != ' ' ||
		    memcmp(semicolon - length, name, length))
			continue;
		offset = number_after(semicolon, end, "offset:");
		size = number_after(semicolon, end, "size:");
		if (offset <= UINT16_MAX && size <= sizeof(uint64_t))
			return (struct tracepoint_field){ offset, size };
	}
	return (struct tracepoint_field){ 0 };
}

/* The kernel leaves macros expanded but not worked out, as in "0x040 + 14" and "(0x16)". */
static const char *scan_sum(const char *at, uint32_t *sum)
{
	*sum = 0;
	for (;;) {
		char *end;

		at += strspn(at, " ()+");
		if (*at == ',')
			return at + 1;
		if (*at != '-' && !isdigit((unsigned char)*at))
			return NULL;
		*sum += strtoull(at, &end, 0);
		if (end == at)
			return NULL;
		at = end + strspn(end, "uUlL");
	}
}

const char *tracepoint_table(const char *format, const char *field, unsigned int table)
{
	for (const char *at = format; (at = strstr(at, SYMBOLIC));) {
		const char *rest;

		at += strlen(SYMBOLIC);
		rest = after_prefix(after_prefix(at + strspn(at, " ("), "REC->"), field);
		if (rest && !isalnum((unsigned char)*rest) && *rest != '_' && !table--)
			return strchr(rest, '{');
	}
	return NULL;
}

const char *tracepoint_next_symbol(const char **row, uint32_t *value)
{
	while (*row && **row == '{') {
		const char *end = strchr(*row, '}'), *text;

		if (!end)
			break;
		text = scan_sum(*row + 1, value);
		text = text ? after_prefix(text + strspn(text, " "), "\"") : NULL;
		*row = end + 1 + strspn(end + 1, ", ");
		if (text && *text != '"')
			return text;
	}
	return NULL;
}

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
