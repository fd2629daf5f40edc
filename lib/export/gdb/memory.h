/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The one address space that gdb sees: the process's code and constants at the window's end. */
#ifndef PTMOD_EXPORT_GDB_MEMORY_H
#define PTMOD_EXPORT_GDB_MEMORY_H

#include "export/gdb/markers.h"
#include "image/object.h"

struct loaded_file {
	struct object *object;
	const char *path; /* absolute, or gdb would look for it by itself */
	uint64_t bias;
	uint64_t dynamic, headers; /* the ips of PT_DYNAMIC and the program headers, or 0 */
	GElf_Ehdr header;
};

struct gdb_memory {
	struct image *image;
	uint32_t space;
	uint64_t tsc;
	VEC(struct loaded_file) files;
	const struct loaded_file *program, *interpreter; /* or NULL */
	VEC(struct image_code) earlier; /* code that ran where none is known at the end */
	struct image_code served, ran; /* the last that were looked up */
	struct markers markers;
};

static inline bool is_interpreter(const struct ptmod_object *object)
{
	return !strncmp(object->name, "ld-", 3) && strstr(object->name, ".so");
}

/* Lists the files, once the first three fields are set: 0 or -ENOMEM. */
int memory_open(struct gdb_memory *memory);
void memory_close(struct gdb_memory *memory);

/* Copies bytes up to the first that is unknown, and returns how many. */
size_t memory_read(struct gdb_memory *memory, uint64_t address, uint8_t *to, size_t size);

/*
 * Whether gdb will read the @size bytes at @ip as they were at @tsc, or -ENOMEM. Where nothing is
 * served yet, they are from now on; so ask for the latest first.
 */
int memory_offer(struct gdb_memory *memory, uint64_t ip, size_t size, uint64_t tsc);

#endif
