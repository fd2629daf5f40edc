// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A recording leaves out large debug sections that only debuggers read. They are taken from the
 * file on this machine if all the rest of it is equal, and else hidden from gdb.
 */
#include <inttypes.h>
#include <limits.h>

#include "export/gdb/connection.h"
#include "export/gdb/host_io.h"
#include "export/gdb/returns.h"
#include "image/debug_file.h"

/* The protocol's own numbers. */
#define GDB_ENOENT 2
#define GDB_EBADF 9
#define GDB_EINVAL 22
#define GDB_EROFS 30
#define GDB_ACCESS_MODE 3
#define GDB_READABLE_FILE 0100444

/* A struct stat in big-endian words, of which the size has two. */
enum {
	STAT_MODE = 2,
	STAT_LINKS,
	STAT_SIZE = 7,
	STAT_WORDS = 16,
};

static const struct blob *content_of(const struct served_file *file)
{
	return file->mended.bytes ? &file->mended : file->source;
}

static bool is_whole(struct blob *blob)
{
	return blob_get(blob, 0, blob->size);
}

static bool has_same_pieces(struct blob *stored, const struct blob *local)
{
	for (uint64_t at = 0; stored->size == local->size && at < stored->size;
	     at += IMAGE_PIECE_SIZE) {
		size_t size = min_u64(stored->size - at, IMAGE_PIECE_SIZE);
		const uint8_t *bytes = blob_get(stored, at, size);

		if (bytes && memcmp(bytes, local->bytes + at, size))
			return false;
	}
	return stored->size == local->size;
}

static void hide_missing_sections(struct elf_file *file, struct blob *copy)
{
	const uint32_t no_bits = SHT_NOBITS;
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	const char *name;
	GElf_Ehdr elf;

	while (gelf_getehdr(file->elf, &elf) &&
	       (section = elf_file_next(file, section, &header, &name))) {
		uint64_t at = elf.e_shoff + elf_ndxscn(section) * elf.e_shentsize +
			      offsetof(GElf_Shdr, sh_type);

		if (at < copy->size && copy->size - at >= sizeof(no_bits) &&
		    !blob_get(&file->blob, header.sh_offset, header.sh_size))
			memcpy(copy->bytes + at, &no_bits, sizeof(no_bits));
	}
}

static int copy_pieces(struct blob *copy, struct blob *stored)
{
	int status = blob_allocate(copy, stored->size);

	for (uint64_t at = 0; !status && at < stored->size; at += IMAGE_PIECE_SIZE) {
		size_t size = min_u64(stored->size - at, IMAGE_PIECE_SIZE);
		const uint8_t *bytes = blob_get(stored, at, size);

		if (bytes)
			memcpy(copy->bytes + at, bytes, size);
	}
	return status;
}

static int mend(struct blob *mended, struct elf_file *file, const char *path)
{
	struct blob local = { 0 };
	bool whole = is_whole(&file->blob), same;
	int status;

	if (whole && !elf_file_has_dwarf(file))
		return 0;
	same = !whole && path && !blob_map(&local, path) && has_same_pieces(&file->blob, &local);
	status = copy_pieces(mended, same ? &local : &file->blob);
	if (!status && !same)
		hide_missing_sections(file, mended);
	if (!status && elf_file_has_dwarf(file))
		returns_make_unknown(mended, file);
	blob_close(&local);
	return status;
}

/* Returns the descriptor, or a negative errno. @file is NULL for one that is whole. */
static int open_blob(served_files *files, const struct blob *blob, struct elf_file *file,
		     const char *path)
{
	struct served_file served = { .source = blob };
	int status;

	vec_for_each(known, files) {
		if (known->source == blob)
			return (int)(known - files->at);
	}
	status = (file ? mend(&served.mended, file, path) : 0) ?: vec_push(files, served);
	if (status)
		blob_close(&served.mended);
	return status ?: (int)files->len - 1;
}

/* The name in .gnu_debuglink, or NULL. The section ends with the checksum. */
static const char *debug_link(struct object *object, struct ptmod_bytes *link)
{
	if (ptmod_object_section(&object->public, ".gnu_debuglink", link) || link->size < 8 ||
	    !memchr(link->bytes, 0, link->size - sizeof(uint32_t)))
		return NULL;
	object_load_debug_file(object);
	return object->debug.elf ? (const char *)link->bytes : NULL;
}

static int open_debug_file(served_files *files, struct object *object)
{
	return open_blob(files, &object->debug.blob, &object->debug, NULL);
}

/* gdb refuses a debug file with another checksum than the link's, as one that is mended has. */
static int open_object(served_files *files, struct object *object)
{
	size_t count = files->len;
	int fd = open_blob(files, &object->file.blob, &object->file, object->public.path), debug;
	struct ptmod_bytes link;
	struct blob *mended;
	uint32_t sum;

	if (files->len == count || !debug_link(object, &link))
		return fd;
	debug = open_debug_file(files, object);
	mended = &files->at[fd].mended;
	if (debug < 0 || (!mended->bytes && copy_pieces(mended, &object->file.blob)))
		return fd;
	sum = debug_file_crc(content_of(&files->at[debug]));
	memcpy(mended->bytes + link.offset + link.size - sizeof(sum), &sum, sizeof(sum));
	return fd;
}

/* gdb looks for a debug file in its owner's folder, and then in .debug there. */
static bool is_debug_file_of(const struct loaded_file *file, const char *path)
{
	size_t folder = strrchr(file->path, '/') + 1 - file->path;
	struct ptmod_bytes link;
	const char *name;

	if (strncmp(path, file->path, folder))
		return false;
	path += folder;
	take_word(&path, ".debug/");
	name = debug_link(file->object, &link);
	return name && !strcmp(path, name);
}

static int open_path(served_files *files, struct gdb_memory *memory, const char *path)
{
	if (!strcmp(path, MARKERS_PATH))
		return open_blob(files, &memory->markers.file, NULL, NULL);
	vec_for_each(file, &memory->files) {
		if (!strcmp(path, file->path))
			return open_object(files, file->object);
	}
	vec_for_each(file, &memory->files) {
		if (is_debug_file_of(file, path))
			return open_debug_file(files, file->object);
	}
	return -ENOENT;
}

/* Each of these three returns 0 after an answer, or the error to answer with. */
static int answer_open(served_files *files, struct gdb_memory *memory, const char *request,
		       struct byte_writer *reply)
{
	char path[PATH_MAX];
	uint64_t flags;
	int fd;

	if (!take_hex_string(&request, path, sizeof(path)) || !take_word(&request, ",") ||
	    !take_hex(&request, &flags))
		return GDB_EINVAL;
	if (flags & GDB_ACCESS_MODE)
		return GDB_EROFS;
	fd = open_path(files, memory, path);
	if (fd < 0)
		return GDB_ENOENT;
	put_text(reply, "F%x", fd);
	return 0;
}

static int answer_read(const struct blob *blob, const char *request, struct byte_writer *reply)
{
	uint64_t size, offset;

	if (!take_word(&request, ",") || !take_hex(&request, &size) || !take_word(&request, ",") ||
	    !take_hex(&request, &offset))
		return GDB_EINVAL;
	offset = min_u64(offset, blob->size);
	size = min_u64(min_u64(size, blob->size - offset), GDB_PACKET_SIZE / 2 - 32);
	put_text(reply, "F%" PRIx64 ";", size);
	put_binary(reply, blob->bytes + offset, size);
	return 0;
}

static int answer_stat(const struct blob *blob, struct byte_writer *reply)
{
	uint32_t words[STAT_WORDS] = {
		[STAT_MODE] = htobe32(GDB_READABLE_FILE),
		[STAT_LINKS] = htobe32(1),
		[STAT_SIZE] = htobe32(blob->size >> 32),
		[STAT_SIZE + 1] = htobe32(blob->size),
	};

	put_text(reply, "F%zx;", sizeof(words));
	put_binary(reply, words, sizeof(words));
	return 0;
}

void host_io_answer(served_files *files, struct gdb_memory *memory, const char *request,
		    struct byte_writer *reply)
{
	bool reads = take_word(&request, "pread:");
	uint64_t fd;
	int error = 0;

	if (reads || take_word(&request, "fstat:")) {
		if (!take_hex(&request, &fd) || fd >= files->len)
			error = GDB_EBADF;
		else if (reads)
			error = answer_read(content_of(&files->at[fd]), request, reply);
		else
			error = answer_stat(content_of(&files->at[fd]), reply);
	} else if (take_word(&request, "open:")) {
		error = answer_open(files, memory, request, reply);
	} else if (take_word(&request, "close:") || take_word(&request, "setfs:")) {
		put_text(reply, "F0");
	}
	if (error)
		put_text(reply, "F-1,%x", error);
}

void host_io_free(served_files *files)
{
	vec_for_each(file, files)
		blob_close(&file->mended);
	vec_free(files);
}
