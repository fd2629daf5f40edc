// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * pprof's profile.proto, gzipped: a sample for each distinct stack, labelled with its thread's name.
 * Every name is a string, a function and a location of one number, written before its first use.
 */
#include <zlib.h>

#include "export/protobuf.h"
#include "export/stack_tree.h"

#define MESSAGE_SIZE (PTMOD_TEXT_ESCAPED_MAX(PROTO_MAX_TEXT) + VARINT_MAX * STACK_TREE_MAX_DEPTH)
#define GZIP_WINDOW (MAX_WBITS + 16)

/* Field numbers. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_DEFAULT_TYPE = 14,

	VALUE_TYPE = 1,
	VALUE_UNIT = 2,
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES = 2,
	SAMPLE_LABEL = 3,
	LABEL_KEY = 1,
	LABEL_STRING = 2,
	ANY_ID = 1,
	MAPPING_FILE = 5,
	MAPPING_HAS_FUNCTIONS = 7,
	LOCATION_MAPPING = 2,
	LOCATION_LINE = 4,
	LINE_FUNCTION = 1,
	FUNCTION_NAME = 2,
};

/* The first strings. Those of the sample types are in the order of enum ptmod_weight. */
enum {
	STRING_INSTRUCTIONS = 1,
	STRING_TIME,
	STRING_CALLS,
	STRING_COUNT,
	STRING_NANOSECONDS,
	STRING_THREAD,
	STRING_TITLE,
	NR_FIXED_STRINGS,
};

#define THE_MAPPING 1

struct pprof {
	struct stack_tree stacks; /* first, for the functions of stack_tree.h */
	struct map ids; /* by a name's pointer */
	z_stream gzip;
	uint8_t *at;
	uint8_t message[MESSAGE_SIZE];
};

static void flush_message(struct pprof *out, int how)
{
	uint8_t packed[16 << 10];

	out->gzip.next_in = out->message;
	out->gzip.avail_in = out->at - out->message;
	do {
		out->gzip.next_out = packed;
		out->gzip.avail_out = sizeof(packed);
		deflate(&out->gzip, how);
		outbuf_write(out->stacks.job.file, packed, sizeof(packed) - out->gzip.avail_out);
	} while (!out->gzip.avail_out);
	out->at = out->message;
}

static void put_pair(struct pprof *out, unsigned int field, unsigned int key1, uint64_t value1,
		     unsigned int key2, uint64_t value2)
{
	uint8_t *content = proto_open(&out->at, field);

	proto_number(&out->at, key1, value1);
	proto_number(&out->at, key2, value2);
	proto_close(&out->at, content);
}

static void write_head(struct pprof *out)
{
	const struct timeline_job *job = &out->stacks.job;
	const char *const strings[NR_FIXED_STRINGS] = {
		"",	  "instructions", "time",
		"calls",  "count",	  job->timed ? "nanoseconds" : "ticks",
		"thread", job->title,
	};
	uint8_t *mapping;

	for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
		proto_text(&out->at, PROFILE_STRING, strings[i]);
	for (unsigned int type = STRING_INSTRUCTIONS; type <= STRING_CALLS; type++)
		put_pair(out, PROFILE_SAMPLE_TYPE, VALUE_TYPE, type, VALUE_UNIT,
			 type == STRING_TIME ? STRING_NANOSECONDS : STRING_COUNT);
	proto_number(&out->at, PROFILE_DEFAULT_TYPE, STRING_INSTRUCTIONS + job->opts->weight);
	/* Without this, pprof would look for a binary to name the locations by. */
	mapping = proto_open(&out->at, PROFILE_MAPPING);
	proto_number(&out->at, ANY_ID, THE_MAPPING);
	proto_number(&out->at, MAPPING_FILE, STRING_TITLE);
	proto_number(&out->at, MAPPING_HAS_FUNCTIONS, true);
	proto_close(&out->at, mapping);
	flush_message(out, Z_NO_FLUSH);
}

static int write_name(struct pprof *out, const char *name)
{
	uint64_t *id = map_insert(&out->ids, (uintptr_t)name, 0);
	uint8_t *location, *line;

	if (!id || *id)
		return id ? 0 : -ENOMEM;
	*id = NR_FIXED_STRINGS + out->ids.len - 1;
	proto_text(&out->at, PROFILE_STRING, name);
	put_pair(out, PROFILE_FUNCTION, ANY_ID, *id, FUNCTION_NAME, *id);
	location = proto_open(&out->at, PROFILE_LOCATION);
	proto_number(&out->at, ANY_ID, *id);
	proto_number(&out->at, LOCATION_MAPPING, THE_MAPPING);
	line = proto_open(&out->at, LOCATION_LINE);
	proto_number(&out->at, LINE_FUNCTION, *id);
	proto_close(&out->at, line);
	proto_close(&out->at, location);
	flush_message(out, Z_NO_FLUSH);
	return 0;
}

static uint64_t id_of(const struct pprof *out, const struct tree_node *node)
{
	return *map_find(&out->ids, (uintptr_t)node->name, 0);
}

static void write_sample(struct pprof *out, const struct tree_node *node)
{
	const uint64_t values[] = { node->instructions, node->ticks, node->calls };
	uint8_t *sample = proto_open(&out->at, PROFILE_SAMPLE);
	uint8_t *list = proto_open(&out->at, SAMPLE_LOCATIONS);

	for (; node->depth > 1; node = &out->stacks.tree.nodes.at[node->parent])
		out->at = put_varint(out->at, id_of(out, node));
	proto_close(&out->at, list);
	list = proto_open(&out->at, SAMPLE_VALUES);
	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		out->at = put_varint(out->at, values[i]);
	proto_close(&out->at, list);
	put_pair(out, SAMPLE_LABEL, LABEL_KEY, STRING_THREAD, LABEL_STRING, id_of(out, node));
	proto_close(&out->at, sample);
	flush_message(out, Z_NO_FLUSH);
}

static int pprof_finish(void *state, const struct ptmod_totals *totals)
{
	struct pprof *out = state;
	int status = 0;

	(void)totals;
	if (deflateInit2(&out->gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MAX_MEM_LEVEL,
			 Z_DEFAULT_STRATEGY))
		return -ENOMEM;
	out->at = out->message;
	write_head(out);
	for (size_t i = 1; !status && i < out->stacks.tree.nodes.len; i++) {
		const struct tree_node *node = &out->stacks.tree.nodes.at[i];

		status = write_name(out, node->name);
		if (!status && node->depth > 1)
			write_sample(out, node);
	}
	flush_message(out, Z_FINISH);
	deflateEnd(&out->gzip);
	map_free(&out->ids);
	return status;
}

const struct timeline_format pprof_format = STACK_TREE_FORMAT(struct pprof, pprof_finish);
