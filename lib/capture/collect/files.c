// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Gets hold of the files that traced processes map, and stores each once. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "image/debug_file.h"
#include "image/vdso.h"
#include "capture/collect/parts.h"

#define DELETED " (deleted)"

/* A larger debug file stays where it is, to be found by build ID when decoding. */
#define MAX_DEBUG_FILE (256 << 20)

enum key_kind {
	KEY_BUILD_ID,
	KEY_INODE,
	KEY_MISSING
};

struct attempt {
	const struct sideband *map;
	int fd; /* or the most telling error so far */
};

static struct build_id build_id_of(int fd)
{
	struct elf_file file = { 0 };
	struct build_id id = { 0 };

	if (!blob_map_fd(&file.blob, fd) && elf_file_parse(&file))
		id = elf_file_build_id(&file);
	elf_file_close(&file);
	return id;
}

static bool is_mapped_file(const struct sideband *map, int fd)
{
	struct build_id wanted = build_id_from(map->bytes, map->nr_bytes), found;
	struct stat status;

	if (!wanted.size)
		return !map->map.inode || (!fstat(fd, &status) && status.st_ino == map->map.inode);
	found = build_id_of(fd);
	return build_id_equal(&wanted, &found);
}

static __printf(2, 3) bool try_path(struct attempt *attempt, const char *format, ...)
{
	char path[PATH_MAX + 64];
	va_list args;
	int fd;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	fd = open_regular(path);
	if (fd >= 0 && !is_mapped_file(attempt->map, fd)) {
		close(fd);
		fd = -ESTALE;
	}
	if (fd != -ENOENT && fd != -EPERM)
		attempt->fd = fd;
	return fd >= 0;
}

static void remember_root(struct files *files, int32_t pid)
{
	struct stat status;
	char path[64];
	size_t slot;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/root", pid);
	if (stat(path, &status))
		return;
	for (size_t i = 0; i < min_u64(files->nr_roots, MAX_ROOTS); i++) {
		if (files->roots[i].device == status.st_dev &&
		    files->roots[i].inode == status.st_ino)
			return;
	}
	fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return;
	slot = files->nr_roots % MAX_ROOTS;
	if (files->nr_roots++ >= MAX_ROOTS)
		close(files->roots[slot].fd);
	files->roots[slot].fd = fd;
	files->roots[slot].device = status.st_dev;
	files->roots[slot].inode = status.st_ino;
}

static int path_length(const char *name)
{
	size_t length = strnlen(name, PATH_MAX), suffix = strlen(DELETED);

	return (int)(length > suffix && !strcmp(name + length - suffix, DELETED) ? length - suffix :
										   length);
}

int files_open_mapped(struct files *files, const struct sideband *map)
{
	struct attempt attempt = { map, -ENOENT };
	bool can_check = map->nr_bytes || map->map.inode;
	int length = path_length(map->name);

	if (try_path(&attempt, "/proc/%d/map_files/%lx-%lx", map->pid, map->map.address,
		     map->map.address + map->map.size) ||
	    try_path(&attempt, "/proc/%d/root%.*s", map->pid, length, map->name) ||
	    try_path(&attempt, "%.*s", length, map->name) ||
	    (can_check && try_path(&attempt, "/proc/%d/exe", map->pid)))
		return attempt.fd;
	for (size_t i = 0; can_check && i < min_u64(files->nr_roots, MAX_ROOTS); i++) {
		if (try_path(&attempt, "/proc/self/fd/%d%.*s", files->roots[i].fd, length,
			     map->name))
			break;
	}
	return attempt.fd;
}

/* All processes of one word size have the same vdso. */
static void add_vdso(struct files *files, struct sideband *map)
{
	bool is_32_bit = map->map.address <= UINT32_MAX;
	uint64_t *number = &files->vdso[is_32_bit];
	struct build_id *id = &files->vdso_id[is_32_bit];
	struct elf_file vdso = { 0 };

	if (!*number) {
		*number = output_new_file(files->output);
		if (!vdso_of_process(&vdso.blob, map) || !vdso_copy(&vdso.blob, is_32_bit)) {
			output_file(files->output,
				    &(struct output_file){ *number, *number, vdso.blob.size,
							   .bytes = vdso.blob.bytes });
			elf_file_parse(&vdso);
			*id = elf_file_build_id(&vdso);
		} else {
			output_no_file(
				files->output, *number,
				"the vdso could not be read while recording; record as root");
		}
		elf_file_close(&vdso);
	}
	map->map.object = *number;
	map->bytes = id->bytes;
	map->nr_bytes = id->size;
	output_record(files->output, map);
}

static uint64_t *number_by_build_id(struct files *files, const struct build_id *id)
{
	return map_insert(&files->numbers, KEY_BUILD_ID, hash_bytes(id->bytes, 20, 0));
}

static uint64_t *number_by_inode(struct files *files, int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	return map_insert(&files->numbers, KEY_INODE, file_identity(&status));
}

static uint64_t note_missing(struct files *files, const struct sideband *map, int error)
{
	uint64_t key = hash_bytes(map->name, strlen(map->name),
				  hash_bytes(map->bytes, map->nr_bytes, map->map.inode));
	uint64_t *number = map_insert(&files->numbers, KEY_MISSING, key);

	if (!number || *number)
		return number ? *number : 0;
	*number = output_new_file(files->output);
	output_no_file(
		files->output, *number,
		"%s is not in the recording: %s; put the file that ran under a directory and "
		"give that with --sysroot",
		map->name,
		error == -ESTALE ? "it was replaced before it could be copied" :
		error == -ENOENT ? "it was gone before it could be copied" :
				   strerror(-error));
	return *number;
}

/* The file's number, which is new if @job gets a descriptor. */
static uint64_t find_number(struct files *files, const struct sideband *map, struct build_id *id,
			    struct file_job *job)
{
	uint64_t *number = id->size ? number_by_build_id(files, id) : NULL;
	int fd;

	if (number && *number)
		return *number;
	fd = files_open_mapped(files, map);
	if (fd < 0)
		return note_missing(files, map, fd);
	*id = build_id_of(fd);
	number = id->size ? number_by_build_id(files, id) : number_by_inode(files, fd);
	job->path = number && !*number ? strndup(map->name, path_length(map->name)) : NULL;
	if (!job->path) {
		close(fd);
		return number ? *number : 0;
	}
	job->fd = fd;
	job->number = *number = output_new_file(files->output);
	return *number;
}

bool files_add_map(struct files *files, const struct sideband *map, struct file_job *job)
{
	struct build_id id = build_id_from(map->bytes, map->nr_bytes);
	struct sideband record = *map;

	*job = (struct file_job){ .fd = -1, .pid = map->pid };
	if (*map->name == '[') {
		add_vdso(files, &record);
		return false;
	}
	remember_root(files, map->pid);
	record.map.object = find_number(files, map, &id, job);
	record.bytes = id.bytes;
	record.nr_bytes = id.size;
	output_record(files->output, &record);
	return job->fd >= 0;
}

/* Leaves @elf open, for the files that it names. */
static void store_elf(struct output *output, struct output_file *file, struct elf_file *elf)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	const char *name;

	if (!blob_map_fd(&elf->blob, file->fd))
		elf_file_parse(elf);
	while (file->nr_unused < ARRAY_SIZE(file->unused) &&
	       (section = elf_file_next(elf, section, &header, &name))) {
		if (is_unused_debug_section(name) && header.sh_size >= IMAGE_PIECE_SIZE &&
		    header.sh_type != SHT_NOBITS)
			file->unused[file->nr_unused++] =
				(struct ptmod_range){ header.sh_offset,
						      header.sh_offset + header.sh_size - 1 };
	}
	output_file(output, file);
}

/* A process's root goes with it, even between the search and now. */
static int open_found(struct debug_search *search, struct elf_file *owner, enum sideband_role role)
{
	for (;; search->root = NULL) {
		bool found = role == SIDEBAND_ROLE_DEBUG ? debug_file_find(search, owner) :
							   debug_file_find_shared(search, owner);
		int fd = found ? open_regular(search->found) : -1;

		if (fd >= 0 || !found || !search->root)
			return fd;
	}
}

static void store_debug_file(struct output *output, int fd, uint64_t owner, enum sideband_role role,
			     struct elf_file *elf)
{
	struct output_file file = { .owner = owner, .role = role, .fd = fd };
	struct stat status;

	if (file.fd < 0)
		return;
	if (!fstat(file.fd, &status) && status.st_size <= MAX_DEBUG_FILE) {
		file.number = output_new_file(output);
		file.size = status.st_size;
		store_elf(output, &file, elf);
	}
	close(file.fd);
}

static void store_debug_files(struct output *output, const struct file_job *job,
			      struct elf_file *code)
{
	struct elf_file debug = { 0 }, shared = { 0 };
	char root[64];
	struct debug_search search = { root, job->path, "" };

	snprintf(root, sizeof(root), "/proc/%d/root", job->pid);
	store_debug_file(output, open_found(&search, code, SIDEBAND_ROLE_DEBUG), job->number,
			 SIDEBAND_ROLE_DEBUG, &debug);
	store_debug_file(output,
			 open_found(&search, debug.elf ? &debug : code, SIDEBAND_ROLE_SHARED_DEBUG),
			 job->number, SIDEBAND_ROLE_SHARED_DEBUG, &shared);
	elf_file_close(&shared);
	elf_file_close(&debug);
}

void file_job_run(struct output *output, struct file_job *job)
{
	struct output_file file = { .number = job->number, .owner = job->number, .fd = job->fd };
	struct elf_file code = { 0 };
	struct stat status = { 0 };

	fstat(job->fd, &status);
	file.size = status.st_size;
	if (file.size && file.size <= IMAGE_MAX_FILE)
		store_elf(output, &file, &code);
	else
		output_no_file(output, job->number,
			       "%s is not in the recording, as it was empty or over 4 GiB; put it "
			       "under a directory and give that with --sysroot",
			       job->path);
	if (code.elf)
		store_debug_files(output, job, &code);
	elf_file_close(&code);
	close(job->fd);
	free(job->path);
}

void files_free(struct files *files)
{
	for (size_t i = 0; i < min_u64(files->nr_roots, MAX_ROOTS); i++)
		close(files->roots[i].fd);
	map_free(&files->numbers);
}
