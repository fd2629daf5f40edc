// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Copies a stored file, less the pieces that hold only data, or only code that did not run. All that
 * gives names and lines stays, and so does all code that has lines, as coverage reads its branches.
 *
 * The parent's program, in a process that has yet to exec, is that process's only as far as it ran.
 * The rest of its code and data is blanked even inside a piece.
 */
#include "export/slice/slice.h"
#include "image/debug_file.h"
#include "image/object.h"
#include "recording/ptm/recording.h"

#define PAGE_SIZE (1 << SLICE_PAGE_SHIFT)

/* A section that is not needed whole. */
struct section {
	uint64_t first, last; /* offsets */
	bool is_code;
};

typedef VEC(struct section) section_list;

static struct object *object_stored_as(const struct slice *slice, uint64_t number)
{
	const struct ptmod_object *object;

	for (uint32_t i = 0; (object = ptmod_object_get(slice->trace, i)); i++) {
		if (object_of(object)->stored == number)
			return object_of(object);
	}
	return NULL;
}

/* The strings of a log's messages are constants. */
static bool is_plain_data(const char *name, bool has_ptwrite)
{
	static const char *const names[] = { ".data", ".ldata", ".data.rel.ro", ".rodata",
					     ".lrodata" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcmp(name, names[i]))
			return !has_ptwrite || !strstr(name, "rodata");
	}
	return false;
}

/* Go keeps its names and lines among its data. */
static int list_sections(const struct slice *slice, struct object *object, bool is_parents,
			 section_list *list)
{
	struct elf_file *file = &object->file;
	Elf_Scn *section = NULL;
	bool is_go, has_lines;
	GElf_Shdr header;
	const char *name;

	object_load_debug_file(object);
	is_go = elf_file_section(file, ".go.buildinfo", &header);
	has_lines = is_go || elf_file_has_dwarf(file) || elf_file_has_dwarf(&object->debug);
	while ((section = elf_file_next(file, section, &header, &name))) {
		bool is_optional = header.sh_flags & SHF_EXECINSTR ?
					   (is_parents || !has_lines) && !strstr(name, "plt") :
					   (is_parents || !is_go) &&
						   is_plain_data(name, slice->usage.has_ptwrite &&
									       !is_parents);

		if (is_optional && header.sh_type == SHT_PROGBITS && header.sh_size &&
		    vec_push(list, (struct section){ header.sh_offset,
						     header.sh_offset + header.sh_size - 1,
						     header.sh_flags & SHF_EXECINSTR }))
			return error_nomem(slice->err);
	}
	return 0;
}

/* Returns how many of the piece's bytes are not needed, and blanks them unless @bytes is NULL. */
static size_t find_unneeded(const struct slice *slice, uint64_t file, const section_list *sections,
			    struct ptmod_range piece, uint8_t *bytes)
{
	size_t count = 0;

	vec_for_each(section, sections) {
		uint64_t last = min_u64(section->last, piece.last), end;

		for (uint64_t at = max_u64(section->first, piece.first); at <= last; at = end + 1) {
			end = min_u64(at | (PAGE_SIZE - 1), last);
			if (section->is_code &&
			    map_find(&slice->usage.file_pages, file, at >> SLICE_PAGE_SHIFT))
				continue;
			count += end - at + 1;
			if (bytes)
				memset(bytes + (at - piece.first), 0, end - at + 1);
		}
	}
	return count;
}

int slice_copy_file(struct slice *slice, const struct sideband *record)
{
	uint64_t file = record->file.number, size = min_u64(record->file.size, IMAGE_MAX_FILE);
	struct object *object =
		record->file.role == SIDEBAND_ROLE_CODE ? object_stored_as(slice, file) : NULL;
	const uint64_t *uses = map_find(&slice->usage.files, file, 0);
	bool is_parents = uses && *uses == USED_BEFORE_EXEC;
	uint8_t *bytes = malloc(IMAGE_PIECE_SIZE);
	section_list sections = { 0 };
	int status = bytes ? 0 : error_nomem(slice->err);

	if (!status && object && object->public.kind == PTMOD_OBJECT_FILE)
		status = list_sections(slice, object, is_parents, &sections);
	for (uint64_t at = 0; !status && at < size; at += IMAGE_PIECE_SIZE) {
		size_t part = min_u64(size - at, IMAGE_PIECE_SIZE);
		struct ptmod_range piece = { at, at + part - 1 };

		if (find_unneeded(slice, file, &sections, piece, NULL) == part ||
		    recording_read_piece(slice->trace, file, at, bytes, part))
			continue;
		if (is_parents)
			find_unneeded(slice, file, &sections, piece, bytes);
		status = writer_add_piece(slice->writer, file, at, bytes, part, slice->err);
	}
	vec_free(&sections);
	free(bytes);
	return status;
}
