// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A chain is whole after every single store, so threads go on while it changes. The kernel may copy
 * a word byte by byte; where another thread could see that, the process makes the stores itself.
 */
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "capture/relocate/lookup_table.h"

enum {
	KEY_CELL,
	KEY_LANDING
};

/* The kernel pins a page for each store, so the process is quicker at making many. */
#define MAX_DIRECT_STORES 64

int memory_write(int memory_fd, uint64_t address, const void *bytes, size_t size)
{
	ssize_t done = pwrite(memory_fd, bytes, size, (off_t)address);

	if (done < 0)
		return -errno;
	return (size_t)done == size ? 0 : -ESRCH;
}

int lookup_table_clear(int memory_fd)
{
	uint64_t entries[RUNTIME_TABLE_ENTRIES / 16];
	int status = 0;

	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		entries[i] = runtime_address(runtime_miss);
	for (size_t i = 0; i < RUNTIME_TABLE_ENTRIES && !status; i += ARRAY_SIZE(entries))
		status = memory_write(memory_fd, RUNTIME_TABLE + 8 * i, entries, sizeof(entries));
	return status;
}

int lookup_table_copy(struct lookup_table *table, const struct lookup_table *from)
{
	int status = map_copy(&table->cells, &from->cells);

	vec_for_each(store, &from->pending)
		status = status ?: vec_push(&table->pending, *store);
	return status;
}

static uint64_t entry_of(const struct landing *landing)
{
	return RUNTIME_TABLE + 8 * (landing->original % RUNTIME_TABLE_ENTRIES);
}

static uint64_t load(const struct lookup_table *table, uint64_t cell)
{
	const uint64_t *value = map_find(&table->cells, cell, KEY_CELL);

	return value ? *value : runtime_address(runtime_miss);
}

static int store(struct lookup_table *table, uint64_t cell, uint64_t value)
{
	uint64_t *place = map_insert(&table->cells, cell, KEY_CELL);

	if (!place)
		return -ENOMEM;
	*place = value;
	return vec_push(&table->pending, (struct store){ cell, value });
}

int lookup_table_insert(struct lookup_table *table, const struct landing *landing)
{
	uint64_t *chain = map_insert(&table->cells, landing->address, KEY_LANDING);

	if (!chain)
		return -ENOMEM;
	*chain = landing->chain;
	return store(table, landing->chain, load(table, entry_of(landing))) ?:
		       store(table, entry_of(landing), landing->address);
}

int lookup_table_remove(struct lookup_table *table, const struct landing *landing)
{
	uint64_t cell = entry_of(landing);

	while (load(table, cell) != landing->address) {
		const uint64_t *chain = map_find(&table->cells, load(table, cell), KEY_LANDING);

		if (!chain)
			return 0;
		cell = *chain;
	}
	return store(table, cell, load(table, landing->chain));
}

static bool store_directly(const struct lookup_table *table, int32_t tid)
{
	struct iovec ours[MAX_DIRECT_STORES], theirs[MAX_DIRECT_STORES];
	size_t count = table->pending.len;

	if (count > MAX_DIRECT_STORES)
		return false;
	for (size_t i = 0; i < count; i++) {
		ours[i] = (struct iovec){ &table->pending.at[i].value, 8 };
		theirs[i] = (struct iovec){ (void *)(uintptr_t)table->pending.at[i].address, 8 };
	}
	return process_vm_writev(tid, ours, count, theirs, count, 0) == (ssize_t)(8 * count);
}

int lookup_table_publish(struct lookup_table *table, const struct tracee *tracee, int memory_fd,
			 bool alone)
{
	if (table->pending.len && alone && store_directly(table, tracee->tid))
		table->pending.len = 0;
	for (size_t done = 0; done < table->pending.len; done += RUNTIME_MAX_STORES) {
		struct user_regs_struct call = {
			.rax = SYS_gettid,
			.rcx = min_u64(table->pending.len - done, RUNTIME_MAX_STORES),
			.rsi = RUNTIME_STORES,
		};
		long status = memory_write(memory_fd, RUNTIME_STORES, table->pending.at + done,
					   call.rcx * sizeof(struct store));

		status = status ?: tracee_run(tracee, runtime_address(runtime_store), &call);
		if (status < 0)
			return (int)status;
	}
	table->pending.len = 0;
	return 0;
}

void lookup_table_free(struct lookup_table *table)
{
	map_free(&table->cells);
	vec_free(&table->pending);
}
