// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A module's code is read from the process, a page at a time and once, so no file is needed. */
#include <unistd.h>

#include "capture/relocate/arena.h"
#include "util/search.h"
#include "x86/insn.h"

/* Only address space is taken until it is used. */
#define BYTES_PER_BYTE 16
#define MIN_SIZE (1ull << 20)
#define MAX_SIZE (256ull << 20)
#define SLOT_SHARE 8

uint64_t code_arena_size(const struct module *module)
{
	return min_u64(MIN_SIZE + (module->end - module->start) * BYTES_PER_BYTE, MAX_SIZE);
}

struct code_arena *code_arena_create(const struct module *module, uint64_t start, uint64_t number)
{
	uint64_t size = code_arena_size(module), text_size = module->end - module->start;
	struct code_arena *arena = malloc(sizeof(*arena));

	if (!arena)
		return NULL;
	*arena = (struct code_arena){
		.number = number,
		.users = 1,
		.module = *module,
		.text = malloc(text_size),
		.page_read = calloc(text_size / ARENA_PAGE, sizeof(bool)),
		.start = start,
		.slots = start + size - size / SLOT_SHARE,
		.end = start + size,
	};
	arena->next_slot = arena->slots;
	if (arena->text && arena->page_read)
		return arena;
	code_arena_put(arena);
	return NULL;
}

void code_arena_put(struct code_arena *arena)
{
	if (--arena->users)
		return;
	free(arena->text);
	free(arena->page_read);
	vec_free(&arena->code);
	vec_free(&arena->notes);
	vec_free(&arena->runs);
	vec_free(&arena->links);
	vec_free(&arena->landings);
	map_free(&arena->sites);
	map_free(&arena->entries);
	map_free(&arena->link_slots);
	free(arena);
}

static bool read_page(const struct module *module, int memory_fd, size_t page, uint8_t *to)
{
	return pread(memory_fd, to, ARENA_PAGE, (off_t)(module->start + page * ARENA_PAGE)) ==
	       ARENA_PAGE;
}

size_t code_arena_text(struct code_arena *arena, int memory_fd, uint64_t ip, const uint8_t **bytes)
{
	uint64_t first = ip - arena->module.start;
	uint64_t end = min_u64(ip + INSN_MAX_LENGTH, arena->module.end) - arena->module.start;

	*bytes = arena->text + first;
	for (size_t page = first / ARENA_PAGE; page * ARENA_PAGE < end; page++) {
		if (!arena->page_read[page] &&
		    !read_page(&arena->module, memory_fd, page, arena->text + page * ARENA_PAGE))
			return max_u64(page * ARENA_PAGE, first) - first;
		arena->page_read[page] = true;
	}
	return end - first;
}

bool code_arena_is_current(const struct code_arena *arena, int memory_fd)
{
	uint8_t now[ARENA_PAGE];

	for (size_t page = 0; page < (arena->module.end - arena->module.start) / ARENA_PAGE;
	     page++) {
		if (arena->page_read[page] &&
		    (!read_page(&arena->module, memory_fd, page, now) ||
		     memcmp(now, arena->text + page * ARENA_PAGE, ARENA_PAGE) != 0))
			return false;
	}
	return true;
}

size_t code_arena_run_length(const struct code_arena *arena, size_t run)
{
	size_t end = run + 1 < arena->runs.len ? arena->runs.at[run + 1].first : arena->notes.len;

	return end - arena->runs.at[run].first;
}

const struct copy_note *code_arena_note(const struct code_arena *arena, uint64_t ip)
{
	size_t run = partition_point(i, 0, arena->runs.len, arena->runs.at[i].address <= ip);

	if (!run--)
		return NULL;
	return copy_note_at(arena->notes.at + arena->runs.at[run].first,
			    code_arena_run_length(arena, run), ip - arena->runs.at[run].address);
}
