// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * One object's branch counts as BOLT's pre-aggregated profile, or llvm-profgen's unsymbolized one.
 * Both tools take any address for one of their binary's, so no other object's may appear.
 */
#include <inttypes.h>

#include <ptmod/branch_profile.h>

#include "analysis/branch_counts.h"
#include "analysis/hits.h"
#include "image/plt.h"
#include "recording/reader.h"
#include "util/outbuf.h"

#define PAGE_MASK (~0xfffULL)
/* llvm-profgen needs a source for each entry from outside, and takes one that is no code. */
#define PROFGEN_OUTSIDE 1

static int pick_object(struct branch_counts *counts, struct ptmod_trace *trace, const char *pattern,
		       struct object_branches **chosen, struct ptmod_error *err)
{
	struct object_branches *best = NULL, *other = NULL;

	vec_for_each(candidate, &counts->objects) {
		const struct ptmod_object *object = candidate->object;

		if (!object ||
		    !(pattern ? path_matches(object->path, pattern) : is_program(object)))
			continue;
		other = best && best->total >= candidate->total ? candidate : best;
		best = other == candidate ? best : candidate;
	}
	*chosen = best;
	if (!best)
		return error_set(
			err, -ENOENT,
			"no %s%s ran; name an object from 'ptdump top --by object' with --object",
			pattern ? "object that matches " : "program", pattern ?: "");
	if (other && pattern)
		return error_set(
			err, -EINVAL,
			"a profile is of one build of one object, but both %s and %s match; "
			"give a whole path, or choose with --pid",
			best->object->path, other->object->path);
	if (other)
		trace_warn(trace, "the profile is of %s; choose another program with --object",
			   best->object->path);
	return 0;
}

static int by_addresses(const void *left, const void *right)
{
	const struct map_slot *a = left, *b = right;

	return compare_u64(a->key1, b->key1) ?: compare_u64(a->key2, b->key2);
}

/* Moves the entries to the front, in order. The map can then only be freed. */
static void sort_map(struct map *map, bool drop_exits)
{
	map->len = 0;
	for (size_t i = 0; i < map->cap; i++) {
		if (map->slots[i].used && !(drop_exits && map->slots[i].key2 == BRANCH_OUTSIDE))
			map->slots[map->len++] = map->slots[i];
	}
	if (map->len)
		qsort(map->slots, map->len, sizeof(*map->slots), by_addresses);
}

static void write_bolt_address(struct outbuf *out, uint64_t address)
{
	if (address == BRANCH_OUTSIDE)
		outbuf_printf(out, " X:0");
	else
		outbuf_printf(out, " %" PRIx64, address);
}

static void write_bolt(struct outbuf *out, const struct object_branches *counts)
{
	struct plts plts = plts_of(counts->object);

	for (size_t i = 0; i < counts->branches.len; i++) {
		const struct map_slot *branch = &counts->branches.slots[i];

		outbuf_printf(out, "B");
		write_bolt_address(out, branch->key1);
		write_bolt_address(out, branch->key2);
		outbuf_printf(out, " %" PRIu64 " 0\n", branch->value);
	}
	for (size_t i = 0; i < counts->ranges.len; i++) {
		const struct map_slot *range = &counts->ranges.slots[i];

		/* BOLT takes a range in the PLT for a sign of the wrong binary. */
		if (!plts_hold(&plts, range->key1))
			outbuf_printf(out, "F %" PRIx64 " %" PRIx64 " %" PRIu64 "\n", range->key1,
				      range->key2, range->value);
	}
}

static void write_profgen_section(struct outbuf *out, const struct map *map, const char *separator,
				  uint64_t base)
{
	outbuf_printf(out, "%zu\n", map->len);
	for (size_t i = 0; i < map->len; i++) {
		const struct map_slot *slot = &map->slots[i];

		outbuf_printf(out, "%" PRIx64 "%s%" PRIx64 ":%" PRIu64 "\n",
			      slot->key1 == BRANCH_OUTSIDE ? PROFGEN_OUTSIDE : slot->key1 - base,
			      separator, slot->key2 - base, slot->value);
	}
}

/* Addresses count from the page at which the first executable segment starts. */
static void write_profgen(struct outbuf *out, const struct object_branches *counts)
{
	struct ptmod_bytes code = { 0 };

	ptmod_object_code(counts->object, 0, &code);
	write_profgen_section(out, &counts->ranges, "-", code.address & PAGE_MASK);
	write_profgen_section(out, &counts->branches, "->", code.address & PAGE_MASK);
}

int ptmod_branch_profile_write(struct ptmod_trace *trace, struct ptmod_flow *flow,
			       const struct ptmod_branch_profile_opts *theirs, int fd,
			       struct ptmod_error *err)
{
	struct ptmod_branch_profile_opts opts;
	struct object_branches *chosen = NULL;
	struct branch_counts counts = { 0 };
	struct outbuf out = { .fd = fd };
	int status = sized_import(&opts, sizeof(opts), theirs, err);

	if (!status && opts.format > PTMOD_BRANCHES_AUTOFDO)
		return error_set(err, -EINVAL,
				 "there is no format %u; use enum ptmod_branch_format",
				 opts.format);
	status = status ?: branch_counts_gather(&counts, trace, flow, err);
	status = status ?: pick_object(&counts, trace, opts.object, &chosen, err);
	if (!status && chosen) {
		sort_map(&chosen->ranges, false);
		sort_map(&chosen->branches, opts.format == PTMOD_BRANCHES_AUTOFDO);
		(opts.format == PTMOD_BRANCHES_BOLT ? write_bolt : write_profgen)(&out, chosen);
	}
	branch_counts_free(&counts);
	return outbuf_finish(&out, status, err);
}
