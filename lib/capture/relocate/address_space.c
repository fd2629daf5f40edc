// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Our memory is private, so a child inherits it, and is never unmapped, so a thread that is still
 * in an old copy comes to no harm. Code is written before anything leads to it.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/host.h"
#include "capture/relocate/address_space.h"
#include "capture/relocate/encode.h"
#include "capture/relocate/layout.h"

static void destroy(struct address_space *space)
{
	vec_for_each(mapped, &space->arenas)
		code_arena_put(mapped->arena);
	vec_free(&space->arenas);
	vec_free(&space->pids);
	vec_free(&space->free_areas);
	lookup_table_free(&space->table);
	close_fd(&space->memory_fd);
	free(space);
}

static int open_space(struct address_space **space, int32_t tid, struct records *records,
		      struct effect_cache *effects)
{
	char path[32];

	*space = calloc(1, sizeof(**space));
	if (!*space)
		return -ENOMEM;
	snprintf(path, sizeof(path), "/proc/%d/mem", tid);
	(*space)->records = records;
	(*space)->effects = effects;
	(*space)->memory_fd = open(path, O_RDWR | O_CLOEXEC);
	return (*space)->memory_fd < 0 ? -errno : 0;
}

static int keep_if_whole(struct address_space **space, int status)
{
	if (status && *space) {
		destroy(*space);
		*space = NULL;
	}
	return status;
}

static int map_memory(const struct tracee *tracee, uint64_t syscall_ip, uint64_t start,
		      uint64_t end, int rights)
{
	struct user_regs_struct call = {
		.rax = SYS_mmap,
		.rdi = start,
		.rsi = end - start,
		.rdx = PROT_READ | rights,
		.r10 = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE,
		.r8 = -1,
	};
	long result = tracee_run(tracee, syscall_ip, &call);

	return result < 0 ? (int)result : 0;
}

/* The first system call has to borrow an instruction of the program's. */
static int load_runtime(struct address_space *space, const struct tracee *tracee)
{
	struct layout layout = { 0 };
	int status = layout_read(&layout, tracee->tid);
	uint64_t borrowed = layout_find_syscall(&layout, space->memory_fd);

	layout_free(&layout);
	if (status || !borrowed)
		return status ?: -ENOEXEC;
	status = map_memory(tracee, borrowed, RUNTIME_CODE, RUNTIME_CODE + ARENA_PAGE, PROT_EXEC);
	records_add_injected(space->records, tracee->pid, borrowed);
	if (status)
		return status;
	records_add_map(space->records, tracee->pid, RUNTIME_ARENA, RUNTIME_CODE,
			RUNTIME_CODE + ARENA_PAGE);
	return memory_write(space->memory_fd, RUNTIME_CODE, runtime_code, runtime_address(runtime_code_end) - RUNTIME_CODE) ?:
		       map_memory(tracee, runtime_address(runtime_syscall), RUNTIME_DATA,
				  RUNTIME_END, PROT_WRITE);
}

int address_space_create(struct address_space **space, const struct tracee *tracee,
			 struct records *records, struct effect_cache *effects,
			 const uint8_t *syscalls, size_t nr_syscalls)
{
	uint64_t leave = runtime_address(runtime_leave);
	int status = open_space(space, tracee->tid, records, effects);
	int fd = status ? -1 : (*space)->memory_fd;

	status = status ?: load_runtime(*space, tracee);
	status = status ?: memory_write(fd, RUNTIME_SYSCALLS, syscalls, nr_syscalls);
	status = status ?: memory_write(fd, RUNTIME_LEAVE_CELL, &leave, sizeof(leave));
	return keep_if_whole(space, status ?: lookup_table_clear(fd));
}

/* If another thread changed the memory during the fork, the child gets all of it anew. */
int address_space_fork(struct address_space **space, const struct tracee *tracee,
		       const struct address_space *parent, uint64_t generation)
{
	int status = open_space(space, tracee->tid, parent->records, parent->effects);
	bool torn = generation != parent->generation;

	if (status)
		return keep_if_whole(space, status);
	vec_for_each(theirs, &parent->arenas) {
		struct mapped_arena ours = { theirs->arena, .current = theirs->current };

		if (status || theirs->since > generation)
			continue;
		status = vec_push(&(*space)->arenas, torn ? ours : *theirs);
		theirs->arena->users += !status;
	}
	(*space)->generation = parent->generation;
	(*space)->stale = parent->stale;
	status = status	      ?:
			 torn ? lookup_table_clear((*space)->memory_fd) :
				lookup_table_copy(&(*space)->table, &parent->table);
	return keep_if_whole(space, status);
}

uint64_t address_space_join(struct address_space *space, int32_t pid)
{
	if ((!space->free_areas.len && space->nr_areas == RUNTIME_MAX_THREADS) ||
	    vec_push(&space->pids, pid)) {
		if (!space->pids.len)
			destroy(space);
		return 0;
	}
	if (space->free_areas.len)
		return space->free_areas.at[--space->free_areas.len];
	return RUNTIME_THREADS + space->nr_areas++ * sizeof(struct thread_area);
}

void address_space_part(struct address_space *space, int32_t pid, uint64_t area)
{
	size_t index = space->pids.len - 1;

	while (space->pids.at[index] != pid)
		index--;
	vec_remove(&space->pids, index);
	if (!space->pids.len)
		destroy(space);
	else if (vec_push(&space->free_areas, area))
		return; /* it is only lost to later threads */
}

/* The driver logs every byte of a write to code that is no longer than a page. */
static int write_code(const struct address_space *space, struct mapped_arena *mapped)
{
	const struct code_arena *arena = mapped->arena;
	size_t size = arena->code.len - mapped->nr_bytes;
	const uint8_t *bytes = arena->code.at + mapped->nr_bytes;
	uint64_t address = arena->start + mapped->nr_bytes;
	uint8_t padded[ARENA_PAGE + 1] = { 0 };

	if (size < sizeof(padded) && address + sizeof(padded) <= arena->slots) {
		bytes = memcpy(padded, bytes, size);
		size = sizeof(padded);
	}
	return memory_write(space->memory_fd, address, bytes, size);
}

/* New slots are filled before old ones can lead to the code that uses them. */
static int add_links(struct lookup_table *table, const struct mapped_arena *mapped, bool new_slots)
{
	const struct code_arena *arena = mapped->arena;

	for (size_t i = mapped->nr_links; i < arena->links.len; i++) {
		if ((arena->links.at[i].address >= mapped->next_slot) == new_slots &&
		    vec_push(&table->pending, arena->links.at[i]))
			return -ENOMEM;
	}
	return 0;
}

static int catch_up(struct address_space *space, struct mapped_arena *mapped)
{
	const struct code_arena *arena = mapped->arena;
	int status = mapped->nr_bytes < arena->code.len ? write_code(space, mapped) : 0;

	status = status ?: add_links(&space->table, mapped, true);
	status = status ?: add_links(&space->table, mapped, false);
	while (!status && mapped->nr_landings < arena->landings.len)
		status = lookup_table_insert(&space->table,
					     &arena->landings.at[mapped->nr_landings++]);
	if (status)
		return status;
	mapped->nr_bytes = arena->code.len;
	mapped->nr_links = arena->links.len;
	mapped->next_slot = arena->next_slot;
	return 0;
}

static int remove_stale(struct address_space *space)
{
	int status = 0;

	vec_for_each(mapped, &space->arenas) {
		while (!status && !mapped->current && mapped->nr_landings)
			status = lookup_table_remove(
				&space->table, &mapped->arena->landings.at[--mapped->nr_landings]);
	}
	space->stale = status;
	return status;
}

static struct mapped_arena *find_current(const struct address_space *space, uint64_t ip)
{
	vec_for_each(mapped, &space->arenas) {
		const struct module *module = &mapped->arena->module;

		if (mapped->current && ip >= module->start && ip < module->end)
			return mapped;
	}
	return NULL;
}

/* As after dlclose() and dlopen(). Another process could add pages that differ from ours. */
static bool revive(struct address_space *space, const struct module *module)
{
	for (size_t i = space->arenas.len; i--;) {
		struct mapped_arena *mapped = &space->arenas.at[i];

		if (memcmp(&mapped->arena->module, module, sizeof(*module)) != 0)
			continue;
		mapped->current = mapped->arena->users == 1 &&
				  code_arena_is_current(mapped->arena, space->memory_fd);
		mapped->since = mapped->current ? space->generation : mapped->since;
		return mapped->current;
	}
	return false;
}

static int add_arena(struct address_space *space, const struct tracee *tracee,
		     const struct module *module, uint64_t start)
{
	struct code_arena *arena = code_arena_create(module, start, ++space->records->nr_arenas);
	uint64_t ip = runtime_address(runtime_syscall);
	int status = arena ? vec_reserve(&space->arenas, 1) : -ENOMEM;

	status = status ?: map_memory(tracee, ip, arena->slots, arena->end, PROT_WRITE);
	status = status ?: map_memory(tracee, ip, arena->start, arena->slots, PROT_EXEC);
	if (status) {
		if (arena)
			code_arena_put(arena);
		return status;
	}
	space->arenas.at[space->arenas.len++] =
		(struct mapped_arena){ arena, .current = true, .since = space->generation };
	vec_for_each(pid, &space->pids) {
		if (pid == space->pids.at || *pid != pid[-1])
			records_add_map(space->records, *pid, arena->number, arena->start,
					arena->slots);
	}
	return 0;
}

static int add_module(struct address_space *space, const struct tracee *tracee, uint64_t ip)
{
	struct layout layout = { 0 };
	int status = layout_read(&layout, tracee->tid);
	const struct layout_entry *entry = status ? NULL : layout_find(&layout, ip);

	if (entry && !(entry->code_path && revive(space, &entry->module))) {
		const struct module *module = &entry->module;
		uint64_t start = entry->code_path && !layout_has_rseq(entry, tracee->tid) ?
					 layout_place(&layout, module, code_arena_size(module)) :
					 0;

		if (start) {
			status = add_arena(space, tracee, module, start);
		} else {
			space->refused_start = module->start;
			space->refused_end = module->end;
		}
	}
	layout_free(&layout);
	/* Another thread has just taken the place. The next miss tries again. */
	return status == -EEXIST ? 0 : status;
}

static int add_copy(struct address_space *space, int32_t pid, struct code_arena *arena, uint64_t ip)
{
	struct fragment fragment = { 0 };
	size_t first = arena->runs.len;
	int status = fragment_plan(&fragment, arena, space->effects, space->memory_fd, ip);

	if (!status)
		status = fragment_encode(&fragment, arena);
	fragment_free(&fragment);
	if (status == -ENOMEM)
		error_nomem(&space->records->err);
	records_add_copies(space->records, pid, arena, first);
	return space->records->err.code;
}

int address_space_resolve(struct address_space *space, const struct tracee *tracee, uint64_t ip)
{
	int status = space->records->err.code;
	struct mapped_arena *mapped;

	space->generation++;
	if (!status && space->stale)
		status = remove_stale(space);
	if (!status && !find_current(space, ip) &&
	    (ip < space->refused_start || ip >= space->refused_end))
		status = add_module(space, tracee, ip);
	mapped = find_current(space, ip);
	if (!status && mapped && !map_find(&mapped->arena->entries, ip, 0))
		status = add_copy(space, tracee->pid, mapped->arena, ip);
	if (!status && mapped)
		status = catch_up(space, mapped);
	if (!status)
		status = lookup_table_publish(&space->table, tracee, space->memory_fd,
					      space->pids.len == 1);
	return status ?: mapped && map_find(&mapped->arena->entries, ip, 0);
}

static bool overlaps(uint64_t start, uint64_t size, uint64_t first, uint64_t end)
{
	return size && start < end && (start >= first || size > first - start);
}

bool address_space_forget(struct address_space *space, uint64_t start, uint64_t size)
{
	bool any = false;

	if (overlaps(start, size, space->refused_start, space->refused_end))
		space->refused_end = 0;
	vec_for_each(mapped, &space->arenas) {
		const struct module *module = &mapped->arena->module;

		if (mapped->current && overlaps(start, size, module->start, module->end)) {
			mapped->current = false;
			any = true;
		}
	}
	space->stale |= any;
	return any;
}

bool address_space_is_ours(const struct address_space *space, uint64_t start, uint64_t size)
{
	vec_for_each(mapped, &space->arenas) {
		if (overlaps(start, size, mapped->arena->start, mapped->arena->end))
			return true;
	}
	return overlaps(start, size, RUNTIME_CODE, RUNTIME_END);
}

const struct copy_note *address_space_note(const struct address_space *space, uint64_t ip,
					   uint64_t *original)
{
	vec_for_each(mapped, &space->arenas) {
		const struct code_arena *arena = mapped->arena;
		const struct copy_note *note =
			ip >= arena->start && ip < arena->slots ? code_arena_note(arena, ip) : NULL;

		if (note) {
			*original = arena->module.start + note->original;
			return note;
		}
	}
	return NULL;
}
