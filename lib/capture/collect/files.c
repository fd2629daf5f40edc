// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Stores the files that traced processes map, with their debug files. */
#include <stdio.h>
#include <unistd.h>

#include "image/debug_file.h"
#include "image/vdso.h"
#include "capture/collect/parts.h"
#include "capture/host.h"

/* A larger debug file stays where it is, to be found by build ID when decoding. */
#define MAX_DEBUG_FILE (256 << 20)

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

struct tracked_file *files_add_map(struct files *files, const struct sideband *map)
{
	struct sideband record = *map;

	if (*map->name != '[')
		return file_versions_add_map(files->versions, map);
	add_vdso(files, &record);
	return NULL;
}

int files_open_mapped(struct files *files, const struct sideband *map)
{
	return file_versions_open_mapped(files->versions, map);
}

/* Leaves @elf open, for the files that it names. */
static void store_elf(struct output *output, struct output_file *file, struct elf_file *elf)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	const char *name;

	file_parse_elf(elf, file->fd);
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
}

static void store_debug_files(struct output *output, const struct file_copy *copy,
			      struct elf_file *code)
{
	struct elf_file debug = { 0 }, shared = { 0 };
	char root[64];
	struct debug_search search = { root, copy->path, "" };
	int fds[2];

	snprintf(root, sizeof(root), "/proc/%d/root", copy->pid);
	fds[0] = open_found(&search, code, SIDEBAND_ROLE_DEBUG);
	store_debug_file(output, fds[0], copy->number, SIDEBAND_ROLE_DEBUG, &debug);
	fds[1] = open_found(&search, debug.elf ? &debug : code, SIDEBAND_ROLE_SHARED_DEBUG);
	store_debug_file(output, fds[1], copy->number, SIDEBAND_ROLE_SHARED_DEBUG, &shared);
	elf_file_close(&shared);
	elf_file_close(&debug);
	close_fd(&fds[0]);
	close_fd(&fds[1]);
}

static void store_file(void *output, const struct file_copy *copy)
{
	struct output_file file = { copy->number, copy->number, copy->size, .fd = copy->fd };
	struct elf_file code = { 0 };

	if (file.size && file.size <= IMAGE_MAX_FILE)
		store_elf(output, &file, &code);
	else
		output_no_file(output, copy->number,
			       "%s is not in the recording, as it was empty or over 4 GiB; put it "
			       "under a directory and give that with --sysroot",
			       copy->path);
	if (code.elf)
		store_debug_files(output, copy, &code);
	elf_file_close(&code);
}

static uint64_t new_number(void *output)
{
	return output_new_file(output);
}

static void store_record(void *output, const struct sideband *record)
{
	output_record(output, record);
}

int files_init(struct files *files, struct output *output)
{
	const struct file_store store = { new_number, store_file, store_record, output };

	*files = (struct files){ output, .versions = file_versions_open(&store) };
	return files->versions ? 0 : -ENOMEM;
}

void files_free(struct files *files)
{
	file_versions_check(files->versions, true);
	file_versions_close(files->versions);
}
