// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The tracefile format of geninfo(1). genhtml 2 refuses a file whose functions, lines and branches
 * seem to disagree, as they do where several copies or functions share a line. A record that would
 * is left out: none is given a count that it does not have.
 */
#include <inttypes.h>

#include <ptmod/cover.h>

#include "export/encode.h"
#include "util/search.h"

/* The items of one type are those from first[type] up to first[type + 1]. */
struct source_file {
	const struct ptmod_cover *cover;
	size_t first[PTMOD_COVER_LINE + 2];
};

struct hit_count {
	uint64_t found, hit;
};

static const struct ptmod_cover_item *item_at(const struct source_file *file, size_t index)
{
	return ptmod_cover_item(file->cover, index);
}

/* Of the items of @type on the lines from @first to @last: whether any ran, and their last line. */
static bool any_ran(const struct source_file *file, uint32_t type, uint32_t first, uint32_t last,
		    uint32_t *end_line)
{
	size_t end = file->first[type + 1];
	bool ran = false;

	for (size_t i = partition_point(j, file->first[type], end, item_at(file, j)->line < first);
	     i < end && item_at(file, i)->line <= last; i++) {
		ran |= item_at(file, i)->count != 0;
		if (end_line)
			*end_line = max_u64(*end_line, item_at(file, i)->end_line);
	}
	return ran;
}

/* To lcov, the functions that start on one line are one, with one end. Returns that, or 0. */
static uint32_t function_end(const struct source_file *file, uint32_t line)
{
	uint32_t end = line;
	bool called = any_ran(file, PTMOD_COVER_FUNCTION, line, line, &end);

	return called == any_ran(file, PTMOD_COVER_LINE, line, end, NULL) ? end : 0;
}

static void write_sums(struct outbuf *out, const char *key, struct hit_count sum)
{
	outbuf_printf(out, "%sF:%" PRIu64 "\n%sH:%" PRIu64 "\n", key, sum.found, key, sum.hit);
}

static void write_functions(struct outbuf *out, const struct source_file *file, bool counts)
{
	struct hit_count sum = { 0 };
	uint32_t line = 0, end = 0;

	for (size_t i = file->first[PTMOD_COVER_FUNCTION]; i < file->first[PTMOD_COVER_BRANCH];
	     i++) {
		const struct ptmod_cover_item *item = item_at(file, i);

		end = item->line == line ? end : function_end(file, item->line);
		line = item->line;
		if (!end && item->end_line)
			continue;
		if (counts)
			outbuf_printf(out, "FNDA:%" PRIu64 ",", item->count);
		else if (item->end_line)
			outbuf_printf(out, "FN:%u,%u,", line, end);
		else
			outbuf_printf(out, "FN:%u,", line);
		write_escaped(out, item->symbol, ",");
		outbuf_printf(out, "\n");
		sum.found++;
		sum.hit += !!item->count;
	}
	if (counts)
		write_sums(out, "FN", sum);
}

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

static void write_branches(struct outbuf *out, const struct source_file *file)
{
	struct hit_count sum = { 0 };
	uint32_t line = 0, block = 0;
	bool agrees = false;

	for (size_t i = file->first[PTMOD_COVER_BRANCH]; i < file->first[PTMOD_COVER_LINE]; i++) {
		const struct ptmod_cover_item *item = item_at(file, i);

		block = item->line == line ? block + 1 : 0;
		line = item->line;
		if (!block)
			agrees = any_ran(file, PTMOD_COVER_BRANCH, line, line, NULL) ==
				 any_ran(file, PTMOD_COVER_LINE, line, line, NULL);
		if (agrees)
			write_branch(out, item, block, &sum);
	}
	write_sums(out, "BR", sum);
}

static void write_lines(struct outbuf *out, const struct source_file *file)
{
	struct hit_count sum = { 0 };

	for (size_t i = file->first[PTMOD_COVER_LINE]; i < file->first[PTMOD_COVER_LINE + 1]; i++) {
		const struct ptmod_cover_item *item = item_at(file, i);

		outbuf_printf(out, "DA:%u,%" PRIu64 "\n", item->line, item->count);
		sum.found++;
		sum.hit += !!item->count;
	}
	write_sums(out, "L", sum);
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
	const struct ptmod_cover_item *head = ptmod_cover_item(cover, index), *item;
	struct source_file file = { cover, { index } };

	for (uint32_t type = PTMOD_COVER_FUNCTION; type <= PTMOD_COVER_LINE; type++) {
		while ((item = item_at(&file, index)) && item->file == head->file &&
		       item->type == type)
			index++;
		file.first[type + 1] = index;
	}
	write_test_name(out, &head->origin);
	outbuf_printf(out, "\nSF:");
	write_escaped(out, head->file, "");
	outbuf_printf(out, "\n");
	write_functions(out, &file, false);
	write_functions(out, &file, true);
	write_branches(out, &file);
	write_lines(out, &file);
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
