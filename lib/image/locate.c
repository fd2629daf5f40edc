// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Finds an object's files: in the recording, under the sysroot, in perf's cache, at their path.
 * Where the build ID is known, a file with another is never used, as wrong code decodes to wrong
 * flow. Nor does an equal one prove anything: what a recording should hold but lacks comes only
 * from the user. An object without code is left with a sentence that says why.
 */
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "image/debug_file.h"
#include "image/image_private.h"
#include "image/vdso.h"

struct search {
	struct object *object;
	struct build_id wanted;
	const char *wrong_path; /* the first file found that has another build ID */
	struct build_id wrong_id;
	bool same_inode;
};

#define set_problem(object, ...)                                          \
	((object)->problem = pool_format(&(object)->pool, __VA_ARGS__) ?: \
				     "out of memory; free some, or raise the memory limit")

const struct stored_file *image_stored(const struct image *image, uint64_t owner,
				       enum sideband_role role)
{
	const uint64_t *slot = map_find(&image->stored, owner, role);

	return slot ? (const struct stored_file *)(uintptr_t)*slot : NULL;
}

bool object_open_stored(struct object *object, struct blob *blob, uint64_t owner,
			enum sideband_role role)
{
	const struct image *image = object->image;
	const struct stored_file *file = owner ? image_stored(image, owner, role) : NULL;

	return file && !file->problem && image->read_stored && file->size &&
	       file->size <= IMAGE_MAX_FILE &&
	       !blob_open_stored(blob, image->read_stored, image->read_arg, file->number,
				 file->size);
}

/* Keeps the object's blob if it is the one that ran, as far as can be told. */
static bool accept_blob(struct search *search, const char *path)
{
	struct object *object = search->object;
	bool is_elf = elf_file_parse(&object->file);
	struct build_id id = elf_file_build_id(&object->file);

	if (search->wanted.size ? build_id_equal(&id, &search->wanted) : object->file.blob.size)
		return true;
	if (is_elf && !search->wrong_path) {
		search->wrong_path = pool_copy(&object->pool, path, strlen(path));
		search->wrong_id = id;
	}
	elf_file_close(&object->file);
	return false;
}

static __printf(2, 3) bool try_path(struct search *search, const char *format, ...)
{
	char path[PATH_MAX];
	struct stat status;
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	if (length >= (int)sizeof(path) || blob_map(&search->object->file.blob, path))
		return false;
	search->same_inode = !stat(path, &status) && status.st_ino == search->object->inode;
	return accept_blob(search, path);
}

static bool try_cache(struct search *search, const char *directory)
{
	return try_path(search, "%s/elf", directory) || try_path(search, "%s/vdso", directory) ||
	       try_path(search, "%s", directory);
}

static bool try_sysroot(struct search *search, const char *root)
{
	const struct ptmod_object *object = &search->object->public;
	char id[BUILD_ID_TEXT_SIZE], directory[PATH_MAX];

	build_id_text(&search->wanted, id);
	if (try_path(search, "%s/%s", root, object->path + (*object->path == '/')))
		return true;
	if (*id || object->kind == PTMOD_OBJECT_JIT) {
		if (try_path(search, "%s/%s", root, object->name))
			return true;
	}
	for (int in_home = 0; *id && in_home < 2; in_home++) {
		snprintf(directory, sizeof(directory), "%s%s/.build-id/%.2s/%s", root,
			 in_home ? "/.debug" : "", id, id + 2);
		if (try_cache(search, directory))
			return true;
	}
	return false;
}

static bool try_this_machine(struct search *search)
{
	struct object *object = search->object;
	const char *path = object->public.path;

	if (*path == '[')
		return !vdso_copy(&object->file.blob, object->is_32_bit) &&
		       accept_blob(search, "the vdso of this machine");
	return try_path(search, "%s", path) ||
	       (search->wanted.size && try_path(search, "/proc/%d/root%s", object->pid, path));
}

/* Format 1 stored one file for each build ID. */
bool object_goes_by_name(const struct object *object)
{
	return !object->stored || object->image->info->version == 1;
}

/* Without a build ID, a file outside the sysroot that the user gave is likely the wrong one. */
static bool search_files(struct search *search)
{
	const char *root = search->object->image->sysroot;
	char cache[PATH_MAX];

	if (root && try_sysroot(search, root))
		return true;
	if (!object_goes_by_name(search->object))
		return false;
	if (build_id_cache_path(cache, &search->wanted) && try_cache(search, cache))
		return true;
	return (!root || search->wanted.size || *search->object->public.path == '[' ||
		search->object->public.kind == PTMOD_OBJECT_JIT) &&
	       try_this_machine(search);
}

static void report_missing(const struct search *search)
{
	char wanted[BUILD_ID_TEXT_SIZE], found[BUILD_ID_TEXT_SIZE];
	struct object *object = search->object;

	build_id_text(&search->wanted, wanted);
	if (search->wrong_path)
		set_problem(object,
			    "%s has build ID %s, but the %s that ran had %s; "
			    "put that one under a directory and give it with --sysroot",
			    search->wrong_path,
			    search->wrong_id.size ? build_id_text(&search->wrong_id, found) :
						    "none",
			    object->public.name, wanted);
	else
		set_problem(object,
			    "%s%s%s%s was not found; put it under a directory and give that with "
			    "--sysroot",
			    object->public.path, *wanted ? " (build ID " : "", wanted,
			    *wanted ? ")" : "");
}

/* Returns whether there was a file, even one of another build. */
static bool locate_file(struct object *object)
{
	const struct ptmod_object *public = &object->public;
	struct search search = { object,
				 .wanted = build_id_from(public->build_id, public->build_id_size) };

	if (!search_files(&search))
		report_missing(&search);
	else if (!search.wanted.size && !search.same_inode && public->kind == PTMOD_OBJECT_FILE &&
		 object->image->info->kind == PTMOD_TRACE_PERF)
		warnings_add(
			object->image->warnings,
			"the trace lacks the build IDs of some files, so those found here cannot "
			"be checked; record with perf record --buildid-mmap");
	return object->file.blob.bytes || search.wrong_path;
}

static void locate_stored(struct object *object)
{
	const struct stored_file *file =
		image_stored(object->image, object->stored, SIDEBAND_ROLE_CODE);
	struct blob *blob = &object->file.blob;
	bool is_file = object->public.kind == PTMOD_OBJECT_FILE;

	if (object_open_stored(object, blob, object->stored, SIDEBAND_ROLE_CODE)) {
		if (is_file)
			elf_file_parse(&object->file);
		return;
	}
	if (is_file &&
	    (object->image->sysroot ||
	     (object->public.build_id_size && object_goes_by_name(object))) &&
	    locate_file(object))
		return;
	if (file && file->problem)
		object->problem = file->problem;
	else if (file && file->size)
		set_problem(object, "%s does not fit in memory; raise the limit (ulimit -v)",
			    object->public.path);
	else if (!object->problem)
		set_problem(
			object,
			"the recording is cut off before the code of %s; record again, "
			"or put the file that ran under a directory and give that with --sysroot",
			object->public.path);
}

void object_locate(struct object *object)
{
	if (object->stored)
		locate_stored(object);
	else if (object->public.kind == PTMOD_OBJECT_KERNEL)
		object->problem = "the trace holds no kernel code; record with ptdump record, or "
				  "with perf record --kcore";
	else if (object->public.kind == PTMOD_OBJECT_ANONYMOUS)
		object->problem =
			object->image->copies.all.len ?
				CODE_IN_DOUBT :
				"this code was made at run time and has no file; record with ptdump "
				"record, or have the program write a jitdump file";
	else
		locate_file(object);
}

static void open_perf_map(struct object *object)
{
	const char *root = object->image->sysroot;
	char path[PATH_MAX];

	if (object->image->read_stored) {
		object_open_stored(object, &object->debug.blob, (uint32_t)object->pid,
				   SIDEBAND_ROLE_PERF_MAP);
		return;
	}
	snprintf(path, sizeof(path), "%s/tmp/perf-%d.map", root ? root : "", object->pid);
	blob_map(&object->debug.blob, path);
}

void object_locate_debug_file(struct object *object)
{
	struct debug_search search = { object->image->sysroot, object->public.path, "" };
	struct elf_file *debug = &object->debug;

	if (object->public.kind == PTMOD_OBJECT_ANONYMOUS) {
		open_perf_map(object);
		return;
	}
	if (given_elf_open_names(object))
		return;
	if (!object_open_stored(object, &debug->blob, object->stored, SIDEBAND_ROLE_DEBUG) &&
	    object->file.elf && debug_file_find(&search, &object->file))
		blob_map(&debug->blob, search.found);
	if (object->file.elf)
		elf_file_parse(debug);
}
