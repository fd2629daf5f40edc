// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The library's parser and layouts find the fields; the names and their order are Intel's. */
#include <inttypes.h>
#include <string.h>

#include "cli/out.h"
#include "packets/pevent.h"

#define WORD sizeof(uint64_t)
#define MAX_FIELDS 12

struct field {
	const char *name;
	uint8_t offset, size; /* a size of 0 is the string that ends the record */
};

struct layout {
	const char *name;
	size_t size; /* without the string */
	const char *compact; /* a letter stands for a field: 'a' for the first */
	struct field fields[MAX_FIELDS];
};

/* clang-format off */
#define FIELD(name, body, member) \
	{ name, offsetof(struct perf_##body, member), sizeof(((struct perf_##body *)0)->member) }
#define TEXT(name, body) { name, sizeof(struct perf_##body), 0 }
#define LAYOUT(type, body, compact, ...) \
	[PERF_RECORD_##type] = { #type, sizeof(struct perf_##body), compact, { __VA_ARGS__ } }
/* clang-format on */

#define TASK FIELD("pid", task_ids, pid), FIELD("tid", task_ids, tid)
#define MAP \
	TASK, FIELD("addr", mmap, address), FIELD("len", mmap, size), FIELD("pgoff", mmap, offset)
#define FAMILY                                                                             \
	FIELD("pid", fork, pid), FIELD("ppid", fork, parent_pid), FIELD("tid", fork, tid), \
		FIELD("ptid", fork, parent_tid), FIELD("time", fork, time)
#define THROTTLED                                                 \
	FIELD("time", throttle, time), FIELD("id", throttle, id), \
		FIELD("stream_id", throttle, stream_id)

static const struct layout layouts[] = {
	LAYOUT(MMAP, mmap, "a/b, c, d, e, f", MAP, TEXT("filename", mmap)),
	LAYOUT(LOST, lost, "a, b", FIELD("id", lost, id), FIELD("lost", lost, count)),
	LAYOUT(COMM, task_ids, "a/b, c", TASK, TEXT("comm", task_ids)),
	LAYOUT(EXIT, fork, "a/c, b/d, e", FAMILY),
	LAYOUT(THROTTLE, throttle, "a, b, c", THROTTLED),
	LAYOUT(UNTHROTTLE, throttle, "a, b, c", THROTTLED),
	LAYOUT(FORK, fork, "a/c, b/d, e", FAMILY),
	LAYOUT(MMAP2, mmap2, "a/b, c, d, e, f, g, h, i, j, k, l", MAP, FIELD("maj", mmap2, major),
	       FIELD("min", mmap2, minor), FIELD("ino", mmap2, inode),
	       FIELD("ino_generation", mmap2, generation), FIELD("prot", mmap2, prot),
	       FIELD("flags", mmap2, flags), TEXT("filename", mmap2)),
	LAYOUT(AUX, aux, "a, b, c", FIELD("aux offset", aux, offset), FIELD("aux size", aux, size),
	       FIELD("flags", aux, flags)),
	LAYOUT(ITRACE_START, task_ids, "a/b", TASK),
	LAYOUT(SWITCH_CPU_WIDE, task_ids, "a/b", TASK),
	[PERF_RECORD_LOST_SAMPLES] = { "LOST_SAMPLES", WORD, "a", { { "lost", 0, WORD } } },
	[PERF_RECORD_SWITCH] = { .name = "SWITCH", .compact = "" },
};

static const struct layout *layout_of(const struct perf_record *record)
{
	uint32_t type = record->type;

	return type < ARRAY_SIZE(layouts) && layouts[type].name ? &layouts[type] : NULL;
}

const char *pevent_parse(struct pevent *pevent, uint64_t sample_type)
{
	struct perf_record *record = &pevent->record;
	const struct layout *layout = layout_of(record);
	size_t size;

	pevent->event = (struct perf_event){ .sample_type = layout ? sample_type : 0,
					     .sample_id_all = true };
	pevent->sample = (struct perf_sample){ 0 };
	if (!layout)
		return NULL;
	size = layout->size;
	for (size_t i = 0; i < MAX_FIELDS && layout->fields[i].name; i++) {
		if (layout->fields[i].size)
			continue;
		if (!perf_record_name(record, size))
			return "unknown packet";
		size += (strlen((const char *)record->body + size) / WORD + 1) * WORD;
	}
	/* Only a size that does not add up can show that the user gave the wrong sample type. */
	if (!perf_sample_parse(&pevent->event, record, &pevent->sample) || record->size != size)
		return "decoder out of sync";
	return NULL;
}

static void print_field(const struct perf_record *record, const struct field *field)
{
	if (field->size)
		out_printf("%" PRIx64, load_le(record->body + field->offset, field->size));
	else
		out_text((const char *)record->body + field->offset);
}

static const char *suffix_of(const struct perf_record *record)
{
	uint16_t misc = record->misc;

	switch (record->type) {
	case PERF_RECORD_COMM:
		return misc & PERF_RECORD_MISC_COMM_EXEC ? ".EXEC" : "";
	case PERF_RECORD_AUX:
		return record->body[offsetof(struct perf_aux, flags)] & PERF_AUX_FLAG_TRUNCATED ?
			       ".TRUNCATED" :
			       "";
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return misc & PERF_RECORD_MISC_SWITCH_OUT ? ".OUT" : ".IN";
	}
	return "";
}

static void print_compact(const struct perf_record *record, const struct layout *layout)
{
	out_str(*layout->compact ? "  " : "");
	for (const char *at = layout->compact; *at; at++) {
		if (*at >= 'a')
			print_field(record, &layout->fields[*at - 'a']);
		else
			out_printf("%c", *at);
	}
}

static void print_verbose(const struct perf_record *record, const struct layout *layout)
{
	const char *whose = "";

	if (record->type == PERF_RECORD_SWITCH_CPU_WIDE)
		whose = record->misc & PERF_RECORD_MISC_SWITCH_OUT ? "next " : "prev ";
	for (size_t i = 0; i < MAX_FIELDS && layout->fields[i].name; i++) {
		out_printf("\n  %s%s: ", whose, layout->fields[i].name);
		print_field(record, &layout->fields[i]);
	}
}

static void print_sample_id(const struct pevent *pevent, bool verbose)
{
	const struct perf_sample *sample = &pevent->sample;
	const struct {
		uint64_t part, value;
		const char *compact, *name;
	} shown[] = {
		{ PERF_SAMPLE_TID, (uint32_t)sample->pid, " ", "pid" },
		{ PERF_SAMPLE_TID, (uint32_t)sample->tid, "/", "tid" },
		{ PERF_SAMPLE_TIME, sample->time, " ", "time" },
		{ PERF_SAMPLE_ID, sample->id, " ", "id" },
		{ PERF_SAMPLE_CPU, (uint32_t)sample->cpu, " cpu-", "cpu" },
		{ PERF_SAMPLE_STREAM_ID, sample->stream_id, " ", "stream id" },
		{ PERF_SAMPLE_IDENTIFIER, sample->identifier, " ", "identifier" },
	};

	out_str(verbose ? "" : "  {");
	for (size_t i = 0; i < ARRAY_SIZE(shown); i++) {
		if (!(pevent->event.sample_type & shown[i].part))
			continue;
		if (verbose)
			out_printf("\n  %s: %" PRIx64, shown[i].name, shown[i].value);
		else
			out_printf("%s%" PRIx64, shown[i].compact, shown[i].value);
	}
	out_str(verbose ? "" : " }");
}

void pevent_print(const struct pevent *pevent, bool verbose)
{
	const struct perf_record *record = &pevent->record;
	const struct layout *layout = layout_of(record);

	if (layout) {
		out_printf("PERF_RECORD_%s%s", layout->name, suffix_of(record));
		(verbose ? print_verbose : print_compact)(record, layout);
	} else {
		out_printf(verbose ? "UNKNOWN\n  type: %x\n  misc: %x" : "UNKNOWN (%x, %x)",
			   record->type, record->misc);
	}
	print_sample_id(pevent, verbose);
}
