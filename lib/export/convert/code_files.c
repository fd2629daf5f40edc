// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* perf reads code only from files, so what is not at its own path is written to a folder. */
#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "export/convert/code_files.h"
#include "image/debug_file.h"
#include "image/object.h"
#include "recording/reader.h"

#define NAME_ROOM 64

enum path_key {
	KEY_OBJECT,
	KEY_PLACEMENT,
	KEY_SHADOWED,
};

/* The copies are no more public than the trace that they come from. */
static mode_t allowed_mode(const struct code_files *files)
{
	struct stat status;

	return !fstat(trace_file(files->trace)->fd, &status) && status.st_mode & S_IROTH ? 0777 :
											   0700;
}

static int make_directory(struct code_files *files, struct ptmod_error *err)
{
	char path[PATH_MAX];

	if (files->made)
		return 0;
	if ((mkdir(files->directory, allowed_mode(files)) && errno != EEXIST) ||
	    !realpath(files->directory, path))
		return error_set(err, -errno, "cannot make %s for the code: %m; write elsewhere",
				 files->directory);
	/* It may be left from an export of a public trace, and its names tell what ran. */
	if (allowed_mode(files) == 0700 && chmod(path, 0700))
		return error_set(err, -errno, "cannot make %s private: %m; write elsewhere", path);
	files->made = pool_copy(&files->pool, path, strlen(path));
	if (!files->made)
		return error_nomem(err);
	trace_warn(files->trace,
		   "code that perf would not find on this machine is in %s; keep it there",
		   files->made);
	return 0;
}

int code_file_create(struct code_files *files, const char *name, struct outbuf *out,
		     struct ptmod_error *err)
{
	int status = make_directory(files, err);

	if (status)
		return status;
	*out = (struct outbuf){ .name = pool_format(&files->pool, "%s/%s", files->made, name) };
	if (!out->name)
		return error_nomem(err);
	/* A new file, as the old one may be mapped: the trace can be an earlier export. */
	unlink(out->name);
	out->fd = open(out->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
		       0666 & allowed_mode(files));
	if (out->fd < 0)
		return error_set(err, -errno, "cannot write %s: %m; write elsewhere", out->name);
	return 0;
}

int code_file_close(struct outbuf *out, struct ptmod_error *err)
{
	int status = outbuf_finish(out, 0, err);

	close(out->fd);
	return status;
}

uint64_t code_size(const struct ptmod_object *object)
{
	const struct blob *blob = &object_of(object)->file.blob;

	object_load_code(object_of(object));
	return blob->bytes ? blob->size : 0;
}

void code_file_copy(struct outbuf *out, const struct ptmod_object *object, uint64_t offset,
		    uint64_t size)
{
	for (uint64_t part; size && !out->error; offset += part, size -= part) {
		const uint8_t *bytes;

		part = min_u64(size, IMAGE_PIECE_SIZE - offset % IMAGE_PIECE_SIZE);
		bytes = blob_get(&object_of(object)->file.blob, offset, part);
		if (bytes)
			outbuf_write(out, bytes, part);
		else
			outbuf_zeros(out, part);
	}
}

/* A recording leaves out some debug sections, which lie behind all that is loaded. */
static bool has_same_code(const struct ptmod_object *object, const char *path)
{
	struct blob *ours = &object_of(object)->file.blob, theirs = { 0 };
	uint64_t size = 0;
	bool same;

	vec_for_each(segment, &object_of(object)->segments)
		size = max_u64(size, (segment->offset + segment->size) | (IMAGE_PIECE_SIZE - 1));
	size = size && size < ours->size ? size + 1 : ours->size;
	same = !blob_map(&theirs, path) && theirs.size == ours->size && blob_get(ours, 0, size) &&
	       !memcmp(ours->bytes, theirs.bytes, size);
	blob_close(&theirs);
	return same;
}

/* perf prefers its cache to any path, and goes by the build ID alone. */
static int check_cache(struct code_files *files, const struct ptmod_object *object)
{
	struct build_id id = build_id_from(object->build_id, object->build_id_size);
	char directory[PATH_MAX], path[PATH_MAX + sizeof("/elf")];

	if (!build_id_cache_path(directory, &id))
		return 0;
	snprintf(path, sizeof(path), "%s/elf", directory);
	if (access(path, R_OK) || has_same_code(object, path))
		return 0;
	trace_warn(
		files->trace,
		"%s has the build ID of %s but other bytes; run perf with --buildid-dir /dev/null",
		path, object->path);
	return map_insert(&files->paths, KEY_SHADOWED, object->index) ? 0 : -ENOMEM;
}

bool code_is_shadowed(const struct code_files *files, const struct ptmod_object *object)
{
	return map_find(&files->paths, KEY_SHADOWED, object->index);
}

/* The name comes from the trace: only its plain characters go into a path. */
static void make_name(char name[NAME_ROOM], uint64_t number, const char *given)
{
	snprintf(name, NAME_ROOM, "%lu-%s", number, given + (*given == '['));
	name[strcspn(name, "]")] = '\0';
	for (char *at = name; *at; at++) {
		if (!isalnum((unsigned char)*at) && !strchr(".-+", *at))
			*at = '_';
	}
}

static int find_file(struct code_files *files, const struct ptmod_object *object,
		     const struct placement *placement, const char **path, struct ptmod_error *err)
{
	bool has_file = !placement->bytes && code_size(object);
	char name[NAME_ROOM], absolute[PATH_MAX];
	struct outbuf out;
	int status;

	if (has_file && check_cache(files, object))
		return error_nomem(err);
	if (has_file && *object->path != '[' && has_same_code(object, object->path)) {
		const char *found =
			*object->path == '/' ? object->path : realpath(object->path, absolute);

		*path = found ? pool_copy(&files->pool, found, strlen(found)) : NULL;
		return *path ? 0 : error_nomem(err);
	}
	/* Where the trace knows a file only by name, perf may yet find one. */
	if (!files->directory || (!placement->bytes && !has_file)) {
		bool by_name =
			object->kind == PTMOD_OBJECT_FILE && object_goes_by_name(object_of(object));

		*path = by_name ? object->path : NULL;
		return 0;
	}
	make_name(name, files->paths.len, object->name);
	status = code_file_create(files, name, &out, err);
	if (status)
		return status;
	if (placement->bytes)
		outbuf_write(&out, placement->bytes, placement->last - placement->first + 1);
	else
		code_file_copy(&out, object, 0, code_size(object));
	*path = out.name;
	return code_file_close(&out, err);
}

int code_file_of(struct code_files *files, const struct placement *placement, const char **path,
		 uint64_t *offset, struct ptmod_error *err)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(files->trace, placement->mapping);
	uint64_t key1 = placement->bytes ? KEY_PLACEMENT : KEY_OBJECT;
	uint64_t key2 = placement->bytes ? (uintptr_t)placement : mapping->object->index;
	uint64_t *slot = map_find(&files->paths, key1, key2);
	int status;

	*offset = placement->bytes ? 0 : mapping->offset + (placement->first - mapping->first);
	if (slot) {
		*path = (const char *)(uintptr_t)*slot;
		return 0;
	}
	status = find_file(files, mapping->object, placement, path, err);
	if (status)
		return status;
	slot = map_insert(&files->paths, key1, key2);
	if (!slot)
		return error_nomem(err);
	*slot = (uintptr_t)*path;
	return 0;
}

void code_files_free(struct code_files *files)
{
	map_free(&files->paths);
	pool_free(&files->pool);
}
