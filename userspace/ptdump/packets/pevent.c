// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* One perf_event record, in the words of Intel's ptdump. */
#include <inttypes.h>
#include <string.h>

#include "cli/out.h"
#include "packets/sideband.h"

#define WORD sizeof(uint64_t)
#define MAX_FIELDS 12
#define TEXT 0xff

struct field {
	const char *name;
	uint8_t size; /* or TEXT, for a string that ends the record */
};

struct layout {
	const char *name;
	const char *compact; /* a letter stands for a field: 'a' for the first */
	struct field fields[MAX_FIELDS];
};

#define TASK             \
	{ "pid", 4 },    \
	{                \
		"tid", 4 \
	}
#define MAP                                \
	TASK, { "addr", 8 }, { "len", 8 }, \
	{                                  \
		"pgoff", 8                 \
	}
#define FAMILY                                                    \
	{ "pid", 4 }, { "ppid", 4 }, { "tid", 4 }, { "ptid", 4 }, \
	{                                                         \
		"time", 8                                         \
	}
#define THROTTLE                    \
	{ "time", 8 }, { "id", 8 }, \
	{                           \
		"stream_id", 8      \
	}

static const struct layout layouts[] = {
	[PERF_RECORD_MMAP] = { "MMAP", "a/b, c, d, e, f", { MAP, { "filename", TEXT } } },
	[PERF_RECORD_LOST] = { "LOST", "a, b", { { "id", 8 }, { "lost", 8 } } },
	[PERF_RECORD_COMM] = { "COMM", "a/b, c", { TASK, { "comm", TEXT } } },
	[PERF_RECORD_EXIT] = { "EXIT", "a/c, b/d, e", { FAMILY } },
	[PERF_RECORD_THROTTLE] = { "THROTTLE", "a, b, c", { THROTTLE } },
	[PERF_RECORD_UNTHROTTLE] = { "UNTHROTTLE", "a, b, c", { THROTTLE } },
	[PERF_RECORD_FORK] = { "FORK", "a/c, b/d, e", { FAMILY } },
	[PERF_RECORD_MMAP2] = { "MMAP2",
				"a/b, c, d, e, f, g, h, i, j, k, l",
				{ MAP,
				  { "maj", 4 },
				  { "min", 4 },
				  { "ino", 8 },
				  { "ino_generation", 8 },
				  { "prot", 4 },
				  { "flags", 4 },
				  { "filename", TEXT } } },
	[PERF_RECORD_AUX] = { "AUX",
			      "a, b, c",
			      { { "aux offset", 8 }, { "aux size", 8 }, { "flags", 8 } } },
	[PERF_RECORD_ITRACE_START] = { "ITRACE_START", "a/b", { TASK } },
	[PERF_RECORD_LOST_SAMPLES] = { "LOST_SAMPLES", "a", { { "lost", 8 } } },
	[PERF_RECORD_SWITCH] = { .name = "SWITCH", .compact = "" },
	[PERF_RECORD_SWITCH_CPU_WIDE] = { "SWITCH_CPU_WIDE", "a/b", { TASK } },
};

/* The parts of a sample id, in the order in which they lie there. */
static const uint64_t sample_parts[] = { PERF_SAMPLE_TID, PERF_SAMPLE_TIME,
					 PERF_SAMPLE_ID,  PERF_SAMPLE_STREAM_ID,
					 PERF_SAMPLE_CPU, PERF_SAMPLE_IDENTIFIER };

static const struct layout *layout_of(const struct pevent *record)
{
	uint32_t type = record->header.type;

	return type < ARRAY_SIZE(layouts) && layouts[type].name ? &layouts[type] : NULL;
}

static uint64_t number_at(const uint8_t *at, size_t size)
{
	uint64_t number = 0;

	memcpy(&number, at, size);
	return number;
}

/* Where @part lies in a sample id; for 0, its size. */
static size_t sample_offset(uint64_t sample_type, uint64_t part)
{
	size_t offset = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sample_parts) && sample_parts[i] != part; i++)
		offset += sample_type & sample_parts[i] ? WORD : 0;
	return offset;
}

const char *pevent_parse(struct pevent *record, uint64_t sample_type)
{
	size_t size = record->header.size - sizeof(record->header), used = 0;
	const struct layout *layout = layout_of(record);

	record->sample_type = layout ? sample_type : 0;
	if (!layout)
		return NULL;
	for (size_t i = 0; i < MAX_FIELDS; i++) {
		if (layout->fields[i].size != TEXT)
			used += layout->fields[i].size;
		else if (used < size && memchr(record->body + used, 0, size - used))
			used += (strlen((const char *)record->body + used) / WORD + 1) * WORD;
		else
			return "unknown packet";
	}
	if (used + sample_offset(sample_type, 0) != size)
		return "decoder out of sync";
	record->sample_id = record->body + used;
	return NULL;
}

static const uint8_t *sample_part(const struct pevent *record, uint64_t part)
{
	return record->sample_id + sample_offset(record->sample_type, part);
}

bool pevent_time(const struct pevent *record, uint64_t *time)
{
	if (!(record->sample_type & PERF_SAMPLE_TIME))
		return false;
	*time = number_at(sample_part(record, PERF_SAMPLE_TIME), WORD);
	return true;
}

static void print_field(const struct pevent *record, const struct field *fields, size_t index)
{
	const uint8_t *at = record->body;

	for (size_t i = 0; i < index; i++)
		at += fields[i].size;
	if (fields[index].size == TEXT)
		out_text((const char *)at);
	else
		out_printf("%" PRIx64, number_at(at, fields[index].size));
}

static const char *suffix_of(const struct pevent *record)
{
	uint16_t misc = record->header.misc;

	switch (record->header.type) {
	case PERF_RECORD_COMM:
		return misc & PERF_RECORD_MISC_COMM_EXEC ? ".EXEC" : "";
	case PERF_RECORD_AUX:
		return record->body[2 * WORD] & PERF_AUX_FLAG_TRUNCATED ? ".TRUNCATED" : "";
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return misc & PERF_RECORD_MISC_SWITCH_OUT ? ".OUT" : ".IN";
	}
	return "";
}

static void print_compact(const struct pevent *record, const struct layout *layout)
{
	out_str(*layout->compact ? "  " : "");
	for (const char *at = layout->compact; *at; at++) {
		if (*at >= 'a')
			print_field(record, layout->fields, *at - 'a');
		else
			out_printf("%c", *at);
	}
}

static void print_verbose(const struct pevent *record, const struct layout *layout)
{
	const char *whose = "";

	if (record->header.type == PERF_RECORD_SWITCH_CPU_WIDE)
		whose = record->header.misc & PERF_RECORD_MISC_SWITCH_OUT ? "next " : "prev ";
	for (size_t i = 0; i < MAX_FIELDS && layout->fields[i].name; i++) {
		out_printf("\n  %s%s: ", whose, layout->fields[i].name);
		print_field(record, layout->fields, i);
	}
}

static void print_sample_id(const struct pevent *record, bool verbose)
{
	static const struct {
		uint64_t part;
		uint8_t offset, size;
		const char *compact, *name;
	} shown[] = {
		{ PERF_SAMPLE_TID, 0, 4, " ", "pid" },
		{ PERF_SAMPLE_TID, 4, 4, "/", "tid" },
		{ PERF_SAMPLE_TIME, 0, 8, " ", "time" },
		{ PERF_SAMPLE_ID, 0, 8, " ", "id" },
		{ PERF_SAMPLE_CPU, 0, 4, " cpu-", "cpu" },
		{ PERF_SAMPLE_STREAM_ID, 0, 8, " ", "stream id" },
		{ PERF_SAMPLE_IDENTIFIER, 0, 8, " ", "identifier" },
	};

	out_str(verbose ? "" : "  {");
	for (size_t i = 0; i < ARRAY_SIZE(shown); i++) {
		uint64_t value;

		if (!(record->sample_type & shown[i].part))
			continue;
		value = number_at(sample_part(record, shown[i].part) + shown[i].offset,
				  shown[i].size);
		if (verbose)
			out_printf("\n  %s: %" PRIx64, shown[i].name, value);
		else
			out_printf("%s%" PRIx64, shown[i].compact, value);
	}
	out_str(verbose ? "" : " }");
}

void pevent_print(const struct pevent *record, bool verbose)
{
	const struct layout *layout = layout_of(record);

	if (layout) {
		out_printf("PERF_RECORD_%s%s", layout->name, suffix_of(record));
		(verbose ? print_verbose : print_compact)(record, layout);
	} else {
		out_printf(verbose ? "UNKNOWN\n  type: %x\n  misc: %x" : "UNKNOWN (%x, %x)",
			   record->header.type, record->header.misc);
	}
	print_sample_id(record, verbose);
}
