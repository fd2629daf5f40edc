// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Line, branch and function coverage: execution counts, laid over each object's line table.
 *
 * Items are gathered for each copy of the code (inlined, or in another object), then sorted and
 * merged. The counts of a line's copies add up; each branch stays an item of its own.
 */
#include <unistd.h>

#include <ptmod/cover.h>

#include "analysis/hits.h"
#include "image/lines.h"
#include "util/map.h"
#include "x86/insn.h"

enum file_state {
	FILE_UNWANTED = 1,
	FILE_ABSENT,
	FILE_PRESENT,
};

struct item {
	struct ptmod_cover_item public;
	uint64_t copy; /* the function that holds it, or for a branch its own address */
	uint32_t object;
	bool statement;
};

struct ptmod_cover {
	struct ptmod_cover_summary summary;
	struct ptmod_cover_opts opts;
	VEC(struct item) items;
	struct map files; /* from a path's pointer to its state */
};

/* One object's part of the work. */
struct walk {
	struct ptmod_cover *cover;
	const struct object_hits *hits;
	const struct ptmod_object *object;
	const struct ptmod_function *function; /* the last that starts before the line's end */
	size_t next_function;
	size_t function_item; /* the index of its item, plus one; 0 if it has none */
};

/* A library's debug file names the compiler's headers, which are here without its own sources. */
static bool is_system_header(const char *path)
{
	return !strncmp(path, "/usr/include/", 13) || !strncmp(path, "/usr/lib/", 9);
}

/* Returns whether any of the object's own sources is here, or -ENOMEM. */
static int note_files(struct ptmod_cover *cover, const struct ptmod_object *object)
{
	bool any_present = false;
	const struct ptmod_line *lines;
	size_t count = ptmod_object_lines(object, &lines);

	for (size_t i = 0; i < count; i++) {
		uint64_t *state = map_insert(&cover->files, (uintptr_t)lines[i].file, 0);

		if (!state)
			return -ENOMEM;
		if (*state)
			continue;
		*state = FILE_UNWANTED;
		if (!lines[i].file || !path_matches(lines[i].file, cover->opts.source))
			continue;
		*state = access(lines[i].file, R_OK) ? FILE_ABSENT : FILE_PRESENT;
		any_present |= *state == FILE_PRESENT && !is_system_header(lines[i].file);
		cover->summary.absent_files += *state == FILE_ABSENT;
	}
	return any_present;
}

static bool is_kept(const struct ptmod_cover *cover, const struct ptmod_line *line)
{
	uint64_t state = *map_find(&cover->files, (uintptr_t)line->file, 0);

	return line->line &&
	       (state == FILE_PRESENT || (state == FILE_ABSENT && !cover->summary.absent_files));
}

static struct item item_at(const struct walk *walk, const struct ptmod_line *line, uint32_t type,
			   uint64_t address)
{
	size_t index = hits_find(walk->hits, address);
	struct item item = { .public = { .file = line->file, .line = line->line, .type = type },
			     .copy = address,
			     .object = walk->object->index,
			     .statement = line->statement };

	item.public.origin = walk->hits->origin;
	if (index < walk->hits->counts.len && walk->hits->counts.at[index].ip == address) {
		item.public.count = walk->hits->counts.at[index].count;
		item.public.taken = walk->hits->counts.at[index].taken;
	}
	return item;
}

/*
 * Branches that never ran are in no count, so the code itself is read, as the decoder reads it.
 * Behind bytes that are no instruction, it goes on at the next one that ran.
 */
static int add_branches(struct walk *walk, const struct ptmod_line *line)
{
	const struct object_hits *hits = walk->hits;
	struct ptmod_bytes code;

	if (ptmod_object_bytes(walk->object, line->address, &code))
		return 0;
	for (uint64_t at = 0; at < min_u64(line->size, code.size);) {
		size_t next = hits_find(hits, line->address + at + 1);
		uint64_t next_ran = next < hits->counts.len ?
					    hits->counts.at[next].ip - line->address :
					    line->size;
		uint8_t bytes[INSN_READ_AHEAD] = { 0 };
		struct insn insn;

		memcpy(bytes, code.bytes + at, min_u64(code.size - at, sizeof(bytes)));
		insn = insn_decode(bytes, hits->counts.at[0].mode);
		if (insn.kind == INSN_COND && at + insn.length <= next_ran &&
		    vec_push(&walk->cover->items,
			     item_at(walk, line, PTMOD_COVER_BRANCH, line->address + at)))
			return -ENOMEM;
		at = insn_is_missing(insn.kind) ? next_ran : min_u64(at + insn.length, next_ran);
	}
	return 0;
}

/* A function ends at the last of its own lines: those of inlined code may lie anywhere. */
static void extend_function(const struct walk *walk, const struct ptmod_line *line)
{
	const struct ptmod_mapping *mapping = walk->hits->mapping;
	struct ptmod_cover_item *item;
	struct ptmod_source frames[2];

	if (!walk->function_item || line->address - walk->function->address >= walk->function->size)
		return;
	item = &walk->cover->items.at[walk->function_item - 1].public;
	if (item->end_line && line->file == item->file && line->line > item->end_line &&
	    object_inlines_at(object_of(mapping->object), line->address, frames,
			      ARRAY_SIZE(frames)) < 2)
		item->end_line = line->line;
}

static int add_functions(struct walk *walk, const struct ptmod_line *line)
{
	const struct ptmod_function *function;

	while ((function = ptmod_object_function(walk->object, walk->next_function)) &&
	       function->address < line->address + line->size) {
		struct item item = item_at(walk, line, PTMOD_COVER_FUNCTION, function->address);

		walk->next_function++;
		walk->function = function;
		item.public.symbol = function->symbol;
		item.public.taken = 0;
		item.public.end_line = walk->cover->opts.no_end_lines ? 0 : line->line;
		walk->function_item = 0;
		if (function->address < line->address || function->flags)
			continue;
		if (vec_push(&walk->cover->items, item))
			return -ENOMEM;
		walk->function_item = walk->cover->items.len;
	}
	extend_function(walk, line);
	return 0;
}

static int add_line(struct walk *walk, const struct ptmod_line *line)
{
	struct item item = item_at(walk, line, PTMOD_COVER_LINE, line->address);
	const struct object_hits *hits = walk->hits;

	for (size_t i = hits_find(hits, line->address);
	     i < hits->counts.len && hits->counts.at[i].ip - line->address < line->size; i++)
		item.public.count = max_u64(item.public.count, hits->counts.at[i].count);
	item.public.taken = 0;
	item.copy = walk->function ? walk->function->address : 0;
	return vec_push(&walk->cover->items, item);
}

static int add_object(struct ptmod_cover *cover, const struct object_hits *hits)
{
	struct walk walk = { .cover = cover, .hits = hits, .object = hits->mapping->object };
	const struct ptmod_line *lines;
	size_t count = ptmod_object_lines(walk.object, &lines);

	for (size_t i = 0; i < count; i++) {
		if (is_kept(cover, &lines[i]) &&
		    (add_functions(&walk, &lines[i]) || add_branches(&walk, &lines[i]) ||
		     add_line(&walk, &lines[i])))
			return -ENOMEM;
	}
	return 0;
}

/* Zero for items that are to be one. */
static int compare_places(const struct ptmod_cover_item *a, const struct ptmod_cover_item *b)
{
	int order = a->file == b->file ? 0 : strcmp(a->file, b->file);

	order = order ?: compare_u64(a->type, b->type) ?: compare_u64(a->line, b->line);
	return order || !a->symbol ? order : strcmp(a->symbol, b->symbol);
}

static int compare_items(const void *left, const void *right)
{
	const struct item *a = left, *b = right;

	return compare_places(&a->public, &b->public)	       ?:
		       compare_u64(a->object, b->object)       ?:
		       compare_u64(a->copy, b->copy)	       ?:
		       compare_u64(b->statement, a->statement) ?:
		       compare_u64(b->public.count, a->public.count);
}

/* Several objects may have code of one file. */
static void share_origins(struct ptmod_cover *cover)
{
	struct item *items = cover->items.at;

	for (size_t first = 0, end; first < cover->items.len; first = end) {
		struct ptmod_cover_origin origin = { 0 };

		for (end = first; end < cover->items.len &&
				  !strcmp(items[end].public.file, items[first].public.file);
		     end++)
			origin_add(&origin, items[end].public.origin);
		for (size_t i = first; i < end; i++)
			items[i].public.origin = origin;
	}
}

/*
 * Of each copy of a line, the first item counts: the hottest that starts a statement. An optimiser
 * moves other instructions of a line to where they run even if the line does not.
 */
static void merge_items(struct ptmod_cover *cover)
{
	struct item *kept = NULL;

	vec_sort(&cover->items, compare_items);
	share_origins(cover);
	vec_for_each(item, &cover->items) {
		if (kept && item->public.type != PTMOD_COVER_BRANCH &&
		    !compare_places(&kept->public, &item->public)) {
			if (kept->object != item->object || kept->copy != item->copy)
				kept->public.count += item->public.count;
			kept->public.end_line =
				max_u64(kept->public.end_line, item->public.end_line);
			kept->object = item->object;
			kept->copy = item->copy;
			continue;
		}
		if (kept && !strcmp(kept->public.file, item->public.file))
			item->public.file = kept->public.file;
		else
			cover->summary.files++;
		kept = kept ? kept + 1 : cover->items.at;
		*kept = *item;
	}
	cover->items.len = kept ? kept + 1 - cover->items.at : 0;
}

/* As in lcov, a branch counts twice: once for each way. */
static void summarise(struct ptmod_cover *cover)
{
	vec_for_each(item, &cover->items) {
		const struct ptmod_cover_item *it = &item->public;

		cover->summary.found[it->type] += 1 + (it->type == PTMOD_COVER_BRANCH);
		cover->summary.hit[it->type] += (it->count > it->taken) + (it->taken > 0);
	}
}

/* Objects whose sources are not here are left out, unless that would leave nothing. */
static int fill(struct ptmod_cover *cover, struct hits *hits)
{
	bool keep_all = true;

	vec_for_each(object, &hits->objects) {
		int present = object->mapping ? note_files(cover, object->mapping->object) : 0;

		if (present < 0)
			return present;
		object->chosen = present;
		keep_all &= !present;
	}
	keep_all |= cover->opts.absent_sources;
	if (keep_all)
		cover->summary.absent_files = 0;
	vec_for_each(object, &hits->objects) {
		if (object->mapping && (keep_all || object->chosen) && add_object(cover, object))
			return -ENOMEM;
	}
	merge_items(cover);
	summarise(cover);
	return 0;
}

int ptmod_cover_from_counts(struct ptmod_cover **result, struct ptmod_trace *trace,
			    const struct ptmod_count *counts, size_t nr_counts,
			    const struct ptmod_cover_opts *opts, struct ptmod_error *err)
{
	struct ptmod_cover *cover = calloc(1, sizeof(*cover));
	struct hits hits = { 0 };
	int status;

	if (!cover)
		return error_nomem(err);
	status = sized_import(&cover->opts, sizeof(cover->opts), opts, err);
	if (!status && (hits_gather(&hits, trace, counts, nr_counts, cover->opts.object) ||
			fill(cover, &hits)))
		status = error_nomem(err);
	hits_free(&hits);
	if (status) {
		ptmod_cover_free(cover);
		return status;
	}
	*result = cover;
	return 0;
}

const struct ptmod_cover_item *ptmod_cover_item(const struct ptmod_cover *cover, size_t index)
{
	return index < cover->items.len ? &cover->items.at[index].public : NULL;
}

const struct ptmod_cover_summary *ptmod_cover_summary(const struct ptmod_cover *cover)
{
	return &cover->summary;
}

void ptmod_cover_free(struct ptmod_cover *cover)
{
	if (!cover)
		return;
	vec_free(&cover->items);
	map_free(&cover->files);
	free(cover);
}
