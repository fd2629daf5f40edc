// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include <zstd.h>

#include "lib/perf_builder.h"

#define ATTR_SIZE PERF_ATTR_SIZE_VER6
#define MAX_BODY 4096
#define MAX_COMPRESSED 60000
/* So small that the records inside are split. */
#define COMPRESSED_PART 24

static size_t aligned(size_t size)
{
	return (size + 7) & ~(size_t)7;
}

static void put(struct perf_builder *builder, const void *bytes, size_t size)
{
	if (size && fwrite(bytes, size, 1, builder->file) != 1)
		err(1, "cannot write");
}

static void put_padded(struct perf_builder *builder, const void *bytes, size_t size)
{
	put(builder, bytes, size);
	put(builder, "\0\0\0\0\0\0\0", aligned(size) - size);
}

static void put_header(struct perf_builder *builder, uint32_t type, size_t size)
{
	struct perf_event_header header = { type, 0, sizeof(header) + size };

	put(builder, &header, sizeof(header));
}

void builder_feature(struct perf_builder *builder, enum perf_feature feature, const void *bytes,
		     size_t size)
{
	void *copy = malloc(size);

	if (!copy)
		err(1, "malloc");
	builder->features[feature].bytes = memcpy(copy, bytes, size);
	builder->features[feature].size = size;
	builder->header.features[0] |= 1ull << feature;
}

void builder_text_feature(struct perf_builder *builder, enum perf_feature feature, const char *text)
{
	struct {
		uint32_t size;
		char text[64];
	} string = { .size = sizeof(string.text) };

	snprintf(string.text, sizeof(string.text), "%s", text);
	builder_feature(builder, feature, &string, sizeof(string));
}

static void put_number(FILE *to, uint64_t value, size_t size)
{
	fwrite(&value, size, 1, to);
}

static void put_section(FILE *to, const char *name, const char *text)
{
	if (name)
		fwrite(name, strlen(name) + 1, 1, to);
	put_number(to, strlen(text), sizeof(uint64_t));
	fputs(text, to);
}

void builder_tracing_data(struct perf_builder *builder, const char *system,
			  const char *const *formats, size_t nr_formats)
{
	static const char start[] = "\027\010Dtracing0.6\0\0\010\0\020\0";
	size_t size;
	char *bytes;
	FILE *to = open_memstream(&bytes, &size);

	fwrite(start, sizeof(start), 1, to);
	put_section(to, "header_page",
		    "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
		    "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
		    "\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n");
	put_section(to, "header_event", "");
	put_number(to, 0, sizeof(uint32_t)); /* ftrace's own events */
	put_number(to, 1, sizeof(uint32_t));
	fwrite(system, strlen(system) + 1, 1, to);
	put_number(to, nr_formats, sizeof(uint32_t));
	for (size_t i = 0; i < nr_formats; i++)
		put_section(to, NULL, formats[i]);
	put_number(to, 0, sizeof(uint64_t)); /* kallsyms and printk formats */
	put_number(to, 0, sizeof(uint64_t)); /* command lines */
	fclose(to);
	builder_feature(builder, PERF_FEATURE_TRACING_DATA, bytes, size);
	free(bytes);
}

static void put_attr(struct perf_builder *builder, struct perf_event_attr attr)
{
	attr.size = ATTR_SIZE;
	attr.sample_type |= BUILDER_SAMPLE_TYPE;
	attr.sample_id_all = 1;
	attr.sample_period = 1;
	put(builder, &attr, ATTR_SIZE);
}

static void put_piped_feature(struct perf_builder *builder, uint64_t feature)
{
	size_t size = builder->features[feature].size;
	uint64_t padded = aligned(size);

	if (feature == PERF_FEATURE_TRACING_DATA) {
		put_header(builder, PERF_TOOL_TRACING_DATA, sizeof(padded));
		put(builder, &padded, sizeof(padded));
	} else {
		put_header(builder, PERF_TOOL_FEATURE, sizeof(feature) + padded);
		put(builder, &feature, sizeof(feature));
	}
	put_padded(builder, builder->features[feature].bytes, size);
}

static void begin_piped(struct perf_builder *builder, const struct perf_event_attr *events,
			size_t nr_events)
{
	builder->header.size = PERF_PIPE_HEADER_SIZE;
	put(builder, &builder->header, PERF_PIPE_HEADER_SIZE);
	for (uint64_t id = 1; id <= nr_events; id++) {
		put_header(builder, PERF_TOOL_ATTR, ATTR_SIZE + sizeof(id));
		put_attr(builder, events[id - 1]);
		put(builder, &id, sizeof(id));
	}
	for (uint64_t feature = 0; feature < PERF_NR_FEATURES; feature++) {
		if (builder->features[feature].size)
			put_piped_feature(builder, feature);
	}
}

void builder_begin(struct perf_builder *builder, const char *path,
		   const struct perf_event_attr *events, size_t nr_events)
{
	struct perf_header *header = &builder->header;

	builder->file = fopen(path, "we");
	if (!builder->file)
		err(1, "%s", path);
	memcpy(header->magic, PERF_MAGIC, PERF_MAGIC_SIZE);
	builder->zstd = builder->compression ? ZSTD_createCCtx() : NULL;
	if (builder->piped) {
		begin_piped(builder, events, nr_events);
		return;
	}
	header->size = sizeof(*header);
	header->attr_size = ATTR_SIZE + sizeof(struct perf_section);
	header->attrs.offset = sizeof(*header) + nr_events * sizeof(uint64_t);
	header->attrs.size = nr_events * header->attr_size;
	header->data.offset = header->attrs.offset + header->attrs.size;
	put(builder, header, sizeof(*header));
	for (uint64_t id = 1; id <= nr_events; id++)
		put(builder, &id, sizeof(id));
	for (size_t i = 0; i < nr_events; i++) {
		struct perf_section ids = { sizeof(*header) + i * sizeof(uint64_t),
					    sizeof(uint64_t) };

		put_attr(builder, events[i]);
		put(builder, &ids, sizeof(ids));
	}
}

static void pack(struct perf_builder *builder, const void *bytes, size_t size,
		 ZSTD_EndDirective end)
{
	static uint8_t packed[MAX_COMPRESSED];
	ZSTD_inBuffer in = { bytes, size, 0 };
	size_t left;

	do {
		ZSTD_outBuffer out = { packed, sizeof(packed), 0 };

		left = ZSTD_compressStream2(builder->zstd, &out, &in, end);
		if (ZSTD_isError(left))
			errx(1, "cannot compress");
		if (out.pos && builder->compression == PERF_TOOL_COMPRESSED) {
			put_header(builder, PERF_TOOL_COMPRESSED, out.pos);
			put(builder, packed, out.pos);
		} else if (out.pos) {
			put_header(builder, PERF_TOOL_COMPRESSED2,
				   sizeof(out.pos) + aligned(out.pos));
			put(builder, &out.pos, sizeof(out.pos));
			put_padded(builder, packed, out.pos);
		}
	} while (in.pos < size || (end == ZSTD_e_flush && left));
}

static void put_compressed(struct perf_builder *builder, const uint8_t *bytes, size_t size)
{
	if (builder->in_bulk) {
		pack(builder, bytes, size, ZSTD_e_continue);
		return;
	}
	for (size_t done = 0; done < size; done += COMPRESSED_PART)
		pack(builder, bytes + done,
		     size - done < COMPRESSED_PART ? size - done : COMPRESSED_PART, ZSTD_e_flush);
}

void builder_record(struct perf_builder *builder, uint32_t type, uint16_t misc, const void *body,
		    size_t size, const struct builder_origin *origin)
{
	struct perf_event_header header = { type, misc, sizeof(header) + aligned(size) };
	uint8_t bytes[MAX_BODY + 64];
	const uint64_t id = 1;

	if (size > MAX_BODY)
		errx(1, "a record of %zu bytes is too large", size);
	memset(mempcpy(bytes + sizeof(header), body, size), 0, sizeof(uint64_t));
	if (origin) {
		memcpy(mempcpy(bytes + header.size, origin, sizeof(*origin)), &id, sizeof(id));
		header.size += sizeof(*origin) + sizeof(id);
	}
	memcpy(bytes, &header, sizeof(header));
	if (builder->compression && type < PERF_TOOL_FIRST)
		put_compressed(builder, bytes, header.size);
	else
		put(builder, bytes, header.size);
}

void builder_sample(struct perf_builder *builder, uint64_t id, const struct builder_origin *origin,
		    const void *raw, uint32_t size)
{
	uint32_t padded = aligned(sizeof(size) + size) - sizeof(size);
	uint8_t body[MAX_BODY], *at = body;

	at = mempcpy(at, &id, sizeof(id));
	at = mempcpy(at, origin, sizeof(*origin));
	at = mempcpy(at, &padded, sizeof(padded));
	at = mempcpy(at, raw, size);
	builder_record(builder, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, body, at - body, NULL);
}

void builder_auxtrace(struct perf_builder *builder, struct perf_auxtrace record, const void *bytes)
{
	size_t size = record.size;

	record.size = aligned(size);
	builder_record(builder, PERF_TOOL_AUXTRACE, 0, &record, sizeof(record), NULL);
	put_padded(builder, bytes, size);
}

static void end_seekable(struct perf_builder *builder)
{
	uint64_t end = ftell(builder->file);
	struct perf_section section = {
		end + __builtin_popcountll(builder->header.features[0]) * sizeof(section), 0
	};

	builder->header.data.size = end - builder->header.data.offset;
	for (size_t i = 0; i < PERF_NR_FEATURES; i++) {
		section.offset += section.size;
		section.size = builder->features[i].size;
		put(builder, &section, section.size ? sizeof(section) : 0);
	}
	for (size_t i = 0; i < PERF_NR_FEATURES; i++)
		put(builder, builder->features[i].bytes, builder->features[i].size);
	if (fseek(builder->file, 0, SEEK_SET))
		err(1, "cannot seek");
	put(builder, &builder->header, sizeof(builder->header));
}

void builder_end(struct perf_builder *builder)
{
	if (builder->in_bulk)
		pack(builder, "", 0, ZSTD_e_flush);
	if (!builder->piped)
		end_seekable(builder);
	if (fclose(builder->file))
		err(1, "cannot write");
	for (size_t i = 0; i < PERF_NR_FEATURES; i++)
		free(builder->features[i].bytes);
	ZSTD_freeCCtx(builder->zstd);
}
