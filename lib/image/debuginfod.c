// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Asks libdebuginfod. It brings in curl and TLS, which a program that asks no server should not
 * have to load, so it is opened on first use, as libdw does. What it gives is checked by build ID.
 */
#include <dlfcn.h>
#include <unistd.h>

#include "image/debuginfod.h"
#include "image/image_private.h"

#define LIBRARY "libdebuginfod.so.1"

typedef void *begin_fn(void);

/* Returns a file descriptor or a negative errno. */
static int fetch(void *library, const struct build_id *id)
{
	int (*find)(void *client, const unsigned char *id, int size, char **path) =
		dlsym(library, "debuginfod_find_debuginfo");
	begin_fn *begin = dlsym(library, "debuginfod_begin");
	void (*end)(void *client) = dlsym(library, "debuginfod_end");
	void *client = find && begin && end ? begin() : NULL;
	int fd;

	if (!client)
		return -ENOSYS;
	fd = find(client, id->bytes, (int)id->size, NULL);
	end(client);
	return fd;
}

bool debuginfod_open(struct elf_file *file, const struct build_id *id, struct object *object)
{
	const char *urls = secure_getenv("DEBUGINFOD_URLS");
	struct build_id found;
	void *library;
	int fd;

	if (!urls || !*urls || !id->size)
		return false;
	library = dlopen(LIBRARY, RTLD_NOW | RTLD_NODELETE);
	if (!library) {
		warnings_add(object->image->warnings,
			     "DEBUGINFOD_URLS is set, but %s is missing; install libdebuginfod",
			     LIBRARY);
		return false;
	}
	fd = fetch(library, id);
	dlclose(library);
	if (fd < 0) {
		if (fd != -ENOENT)
			warnings_add(object->image->warnings,
				     "debuginfod gave no debug file: %s; check DEBUGINFOD_URLS",
				     strerror(-fd));
		return false;
	}
	if (!blob_map_fd(&file->blob, fd))
		elf_file_parse(file);
	close(fd);
	found = elf_file_build_id(file);
	if (!build_id_equal(&found, id))
		elf_file_close(file);
	return file->elf;
}
