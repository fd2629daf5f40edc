// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * An address in an arena is filled once and for all processes that share it, so a copy is found by
 * the arena's number, with no regard to time.
 */
#include "image/image_private.h"
#include "util/search.h"
#include "x86/insn.h"

static bool is_whole(const struct relocated_run *run)
{
	uint64_t size = 0;

	for (size_t i = 0; i < run->nr_notes; i++) {
		if (!run->notes[i].size || run->notes[i].size > INSN_MAX_LENGTH)
			return false;
		size += run->notes[i].size;
	}
	return size == run->size && run->nr_notes <= RELOCATED_MAX_NOTES &&
	       run->address + size > run->address;
}

/* A damaged record is left out, so its code is a gap. */
static int add_run(struct image *image, const struct sideband *record)
{
	struct relocated_run run = {
		.arena = record->relocated.arena,
		.address = record->relocated.address,
		.size = record->relocated.size,
		.base = record->relocated.base,
		.tsc = record->tsc,
		.pid = record->pid,
	};

	if (run.size >= record->nr_bytes)
		return 0;
	run.code = (const uint8_t *)pool_copy(&image->pool, record->bytes, record->nr_bytes);
	if (!run.code)
		return -ENOMEM;
	run.notes = (const struct copy_note *)(run.code + run.size);
	run.nr_notes = (record->nr_bytes - run.size) / sizeof(*run.notes);
	image->changed = true;
	return is_whole(&run) ? vec_push(&image->relocated.runs, run) : 0;
}

int relocated_add(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	uint64_t *tsc;

	if (record->type == SIDEBAND_RELOCATED)
		return add_run(image, record) ? error_nomem(err) : 0;
	tsc = map_insert(&image->relocated.injected, record->pid, record->relocated.address);
	if (!tsc)
		return error_nomem(err);
	*tsc = max_u64(*tsc, record->tsc);
	return 0;
}

static int by_place(const void *one, const void *other)
{
	const struct relocated_run *a = one, *b = other;

	return compare_u64(a->arena, b->arena) ?: compare_u64(a->address, b->address);
}

void relocated_commit(struct relocated *relocated)
{
	if (relocated->nr_sorted < relocated->runs.len)
		vec_sort(&relocated->runs, by_place);
	relocated->nr_sorted = relocated->runs.len;
}

void relocated_free(struct relocated *relocated)
{
	vec_free(&relocated->runs);
	map_free(&relocated->injected);
}

bool image_is_relocated(const struct image *image)
{
	return image->relocated.nr_sorted;
}

bool image_is_arena(const struct image *image, uint32_t mapping)
{
	return mapping && mapping <= image->mappings.len &&
	       object_of(image->mappings.at[mapping - 1]->public.object)->is_arena;
}

/* Narrows @code's range to the run at @ip, or to the space between two. */
static const struct relocated_run *find_run(const struct image *image, uint64_t ip,
					    struct image_code *code)
{
	struct relocated_run key = { image->mappings.at[code->mapping - 1]->public.offset,
				     .address = ip };
	const struct relocated *all = &image->relocated;
	size_t next = partition_point(i, 0, all->nr_sorted, by_place(&all->runs.at[i], &key) <= 0);
	const struct relocated_run *run = next ? &all->runs.at[next - 1] : NULL;

	if (next < all->nr_sorted && all->runs.at[next].arena == key.arena)
		code->last = min_u64(code->last, all->runs.at[next].address - 1);
	if (!run || run->arena != key.arena)
		return NULL;
	if (ip - run->address >= run->size) {
		code->first = max_u64(code->first, run->address + run->size);
		return NULL;
	}
	code->first = max_u64(code->first, run->address);
	code->last = min_u64(code->last, run->address + run->size - 1);
	return run;
}

const struct relocated_run *image_relocated_run(const struct image *image, uint32_t mapping,
						uint64_t ip)
{
	return find_run(image, ip, &(struct image_code){ .mapping = mapping });
}

const uint8_t *relocated_bytes(const struct image *image, uint64_t ip, struct image_code *code)
{
	const struct relocated_run *run = find_run(image, ip, code);

	return run ? run->code + (ip - run->address) : NULL;
}

bool image_is_injected(const struct image *image, int32_t pid, uint64_t ip, uint64_t tsc)
{
	const uint64_t *last = map_find(&image->relocated.injected, pid, ip);

	return last && tsc <= *last;
}
