// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The tracefile format of geninfo(1). */
#include <inttypes.h>

#include <ptmod/cover.h>

#include "export/sink.h"

struct tally {
	uint64_t found, hit;
};

static void write_branch(struct sink *sink, const struct ptmod_cover_item *item, uint32_t block,
			 struct tally *tally)
{
	/* As in gcov, falling through comes first. */
	const uint64_t ways[] = { item->count - item->taken, item->taken };

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		sink_printf(sink, "BRDA:%u,0,%zu,", item->line, 2 * (size_t)block + i);
		if (item->count)
			sink_printf(sink, "%" PRIu64 "\n", ways[i]);
		else
			sink_printf(sink, "-\n");
		tally->found++;
		tally->hit += !!ways[i];
	}
}

static void write_function(struct sink *sink, const char *key, uint64_t number, const char *symbol)
{
	sink_printf(sink, "%s:%" PRIu64 ",", key, number);
	sink_text(sink, symbol, ",");
	sink_printf(sink, "\n");
}

/* Writes the items of @file and @type from @index on, and returns the index after them. */
static size_t write_part(struct sink *sink, const struct ptmod_cover *cover, size_t index,
			 const char *file, uint32_t type)
{
	static const char *const keys[] = { "FN", "BR", "L" };
	const struct ptmod_cover_item *item;
	struct tally tally = { 0 };
	uint32_t line = 0, block = 0;

	for (; (item = ptmod_cover_item(cover, index)) && item->file == file && item->type == type;
	     index++) {
		block = item->line == line ? block + 1 : 0;
		line = item->line;
		if (type == PTMOD_COVER_BRANCH) {
			write_branch(sink, item, block, &tally);
			continue;
		}
		if (type == PTMOD_COVER_FUNCTION)
			write_function(sink, "FNDA", item->count, item->symbol);
		else
			sink_printf(sink, "DA:%u,%" PRIu64 "\n", line, item->count);
		tally.found++;
		tally.hit += !!item->count;
	}
	sink_printf(sink, "%sF:%" PRIu64 "\n%sH:%" PRIu64 "\n", keys[type], tally.found, keys[type],
		    tally.hit);
	return index;
}

/* genhtml --show-details lists a file's counts by this name. */
static void write_test_name(struct sink *sink, const struct ptmod_cover_origin *origin)
{
	sink_printf(sink, "TN:");
	if (origin->guest)
		sink_printf(sink, "%sguest", origin->host ? "host_and_" : "");
	if (origin->vm >= 0)
		sink_printf(sink, "_VM_%d", origin->vm);
	if (origin->cr3)
		sink_printf(sink, "_CR3_0x%" PRIx64, origin->cr3);
}

static size_t write_file(struct sink *sink, const struct ptmod_cover *cover, size_t index)
{
	const char *file = ptmod_cover_item(cover, index)->file;
	const struct ptmod_cover_item *item;

	write_test_name(sink, &ptmod_cover_item(cover, index)->origin);
	sink_printf(sink, "\nSF:");
	sink_text(sink, file, "");
	sink_printf(sink, "\n");
	for (size_t i = index; (item = ptmod_cover_item(cover, i)) && item->file == file &&
			       item->type == PTMOD_COVER_FUNCTION;
	     i++)
		write_function(sink, "FN", item->line, item->symbol);
	for (uint32_t type = PTMOD_COVER_FUNCTION; type <= PTMOD_COVER_LINE; type++)
		index = write_part(sink, cover, index, file, type);
	sink_printf(sink, "end_of_record\n");
	return index;
}

int ptmod_cover_write_lcov(const struct ptmod_cover *cover, int fd, struct ptmod_error *err)
{
	struct sink *sink = sink_open(fd);

	if (!sink)
		return error_nomem(err);
	for (size_t index = 0; ptmod_cover_item(cover, index) && !sink->error;)
		index = write_file(sink, cover, index);
	return sink_close(sink, 0, err);
}
