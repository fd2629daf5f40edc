// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The tracefile format of geninfo(1). */
#include <inttypes.h>

#include <ptmod/cover.h>

#include "export/encode.h"

struct hit_count {
	uint64_t found, hit;
};

static void write_branch(struct outbuf *out, const struct ptmod_cover_item *item, uint32_t block,
			 struct hit_count *sum)
{
	/* As in gcov, falling through comes first. */
	const uint64_t ways[] = { item->count - item->taken, item->taken };

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		outbuf_printf(out, "BRDA:%u,0,%zu,", item->line, 2 * (size_t)block + i);
		if (item->count)
			outbuf_printf(out, "%" PRIu64 "\n", ways[i]);
		else
			outbuf_printf(out, "-\n");
		sum->found++;
		sum->hit += !!ways[i];
	}
}

static void write_function(struct outbuf *out, const char *key, uint64_t number, const char *symbol)
{
	outbuf_printf(out, "%s:%" PRIu64 ",", key, number);
	write_escaped(out, symbol, ",");
	outbuf_printf(out, "\n");
}

/* Writes the items of @file and @type from @index on, and returns the index after them. */
static size_t write_part(struct outbuf *out, const struct ptmod_cover *cover, size_t index,
			 const char *file, uint32_t type)
{
	static const char *const keys[] = { "FN", "BR", "L" };
	const struct ptmod_cover_item *item;
	struct hit_count sum = { 0 };
	uint32_t line = 0, block = 0;

	for (; (item = ptmod_cover_item(cover, index)) && item->file == file && item->type == type;
	     index++) {
		block = item->line == line ? block + 1 : 0;
		line = item->line;
		if (type == PTMOD_COVER_BRANCH) {
			write_branch(out, item, block, &sum);
			continue;
		}
		if (type == PTMOD_COVER_FUNCTION)
			write_function(out, "FNDA", item->count, item->symbol);
		else
			outbuf_printf(out, "DA:%u,%" PRIu64 "\n", line, item->count);
		sum.found++;
		sum.hit += !!item->count;
	}
	outbuf_printf(out, "%sF:%" PRIu64 "\n%sH:%" PRIu64 "\n", keys[type], sum.found, keys[type],
		      sum.hit);
	return index;
}

/* genhtml --show-details lists a file's counts by this name. */
static void write_test_name(struct outbuf *out, const struct ptmod_cover_origin *origin)
{
	outbuf_printf(out, "TN:");
	if (origin->guest)
		outbuf_printf(out, "%sguest", origin->host ? "host_and_" : "");
	if (origin->vm >= 0)
		outbuf_printf(out, "_VM_%d", origin->vm);
	if (origin->cr3)
		outbuf_printf(out, "_CR3_0x%" PRIx64, origin->cr3);
}

static size_t write_file(struct outbuf *out, const struct ptmod_cover *cover, size_t index)
{
	const char *file = ptmod_cover_item(cover, index)->file;
	const struct ptmod_cover_item *item;

	write_test_name(out, &ptmod_cover_item(cover, index)->origin);
	outbuf_printf(out, "\nSF:");
	write_escaped(out, file, "");
	outbuf_printf(out, "\n");
	for (size_t i = index; (item = ptmod_cover_item(cover, i)) && item->file == file &&
			       item->type == PTMOD_COVER_FUNCTION;
	     i++)
		write_function(out, "FN", item->line, item->symbol);
	for (uint32_t type = PTMOD_COVER_FUNCTION; type <= PTMOD_COVER_LINE; type++)
		index = write_part(out, cover, index, file, type);
	outbuf_printf(out, "end_of_record\n");
	return index;
}

int ptmod_cover_write_lcov(const struct ptmod_cover *cover, int fd, struct ptmod_error *err)
{
	struct outbuf out = { .fd = fd };

	for (size_t index = 0; ptmod_cover_item(cover, index) && !out.error;)
		index = write_file(&out, cover, index);
	return outbuf_finish(&out, 0, err);
}
