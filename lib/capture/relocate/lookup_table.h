/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* A process's table and its chains of landings, as runtime.h describes them. */
#ifndef PTMOD_CAPTURE_RELOCATE_LOOKUP_TABLE_H
#define PTMOD_CAPTURE_RELOCATE_LOOKUP_TABLE_H

#include "capture/relocate/arena.h"
#include "capture/relocate/tracee.h"

/* A zeroed one is empty. */
struct lookup_table {
	struct map cells; /* what the entries and the chains' slots hold, and each landing's slot */
	VEC(struct store) pending; /* that the process does not have yet */
};

/* These return 0 or a negative errno. */

/* Makes the process's table empty. No thread may be using it. */
int lookup_table_clear(int memory_fd);

int lookup_table_copy(struct lookup_table *table, const struct lookup_table *from);
int lookup_table_insert(struct lookup_table *table, const struct landing *landing);
int lookup_table_remove(struct lookup_table *table, const struct landing *landing);

/* Makes the pending stores, in order. Unless @tracee is @alone, other threads may be reading. */
int lookup_table_publish(struct lookup_table *table, const struct tracee *tracee, int memory_fd,
			 bool alone);

void lookup_table_free(struct lookup_table *table);

/* Writes all of @bytes to a process's memory. */
int memory_write(int memory_fd, uint64_t address, const void *bytes, size_t size);

#endif
