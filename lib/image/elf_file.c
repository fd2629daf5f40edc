// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * libelf over a blob. libelf takes all of the file to be in memory, but a stored file is unpacked
 * on demand. So every range goes through blob_get() before libelf is let at it.
 */
#include <stdio.h>

#include "image/elf_file.h"
#include "util/base.h"

#define PERF_BUILD_ID_SIZE 20
#define MAX_NOTES_SIZE (1 << 20)

#define header_field(bytes, is_64, field)                                                         \
	((is_64) ? load_le((bytes) + offsetof(Elf64_Ehdr, field), sizeof((Elf64_Ehdr){}.field)) : \
		   load_le((bytes) + offsetof(Elf32_Ehdr, field), sizeof((Elf32_Ehdr){}.field)))

/* libelf reads the tables of headers straight from memory, so they have to be there first. */
static bool load_headers(struct blob *blob)
{
	const uint8_t *bytes = blob_get(blob, 0, sizeof(Elf64_Ehdr));
	uint64_t sections, nr_sections;
	bool is_64;

	if (!bytes || memcmp(bytes, ELFMAG, SELFMAG) || bytes[EI_DATA] != ELFDATA2LSB)
		return false;
	is_64 = bytes[EI_CLASS] == ELFCLASS64;
	sections = header_field(bytes, is_64, e_shoff);
	nr_sections = header_field(bytes, is_64, e_shnum);
	if (sections % 4 || header_field(bytes, is_64, e_phoff) % 4)
		return false;
	if (sections && sections < blob->size) {
		uint64_t size = blob->size - sections;

		blob_get(blob, sections,
			 nr_sections ? min_u64(size, nr_sections * sizeof(Elf64_Shdr)) : size);
	}
	blob_get(blob, header_field(bytes, is_64, e_phoff),
		 header_field(bytes, is_64, e_phnum) * header_field(bytes, is_64, e_phentsize));
	return true;
}

bool elf_file_parse(struct elf_file *file)
{
	if (!load_headers(&file->blob) || elf_version(EV_CURRENT) == EV_NONE)
		return false;
	file->elf = elf_memory((char *)file->blob.bytes, file->blob.size);
	if (file->elf && elf_kind(file->elf) != ELF_K_ELF) {
		elf_end(file->elf);
		file->elf = NULL;
	}
	return file->elf;
}

void elf_file_close(struct elf_file *file)
{
	elf_end(file->elf);
	file->elf = NULL;
	blob_close(&file->blob);
}

bool elf_file_segment(const struct elf_file *file, size_t index, GElf_Phdr *header)
{
	return file->elf && index < PN_XNUM && gelf_getphdr(file->elf, (int)index, header);
}

Elf_Data *elf_file_data(struct elf_file *file, Elf_Scn *section)
{
	GElf_Shdr header;
	Elf_Data *data;

	if (!section || !gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS ||
	    !blob_get(&file->blob, header.sh_offset, header.sh_size))
		return NULL;
	data = elf_getdata(section, NULL);
	return data && data->d_buf ? data : NULL;
}

Elf_Scn *elf_file_next(struct elf_file *file, Elf_Scn *section, GElf_Shdr *header,
		       const char **name)
{
	size_t names;

	if (!file->elf || elf_getshdrstrndx(file->elf, &names))
		return NULL;
	if (!section && !elf_file_data(file, elf_getscn(file->elf, names)))
		return NULL;
	section = elf_nextscn(file->elf, section);
	if (!section || !gelf_getshdr(section, header))
		return NULL;
	*name = elf_strptr(file->elf, names, header->sh_name);
	if (!*name)
		*name = "";
	return section;
}

Elf_Scn *elf_file_section(struct elf_file *file, const char *name, GElf_Shdr *header)
{
	Elf_Scn *section = NULL;
	const char *found;

	do
		section = elf_file_next(file, section, header, &found);
	while (section && strcmp(found, name));
	return section;
}

/* dwelf_elf_gnu_build_id() would read parts of a stored file that have not been unpacked. */
static struct build_id build_id_in_notes(struct elf_file *file, uint64_t offset, uint64_t size)
{
	const uint8_t *notes = size <= MAX_NOTES_SIZE ? blob_get(&file->blob, offset, size) : NULL;
	Elf_Data *data =
		notes ? elf_getdata_rawchunk(file->elf, (int64_t)offset, size, ELF_T_NHDR) : NULL;
	GElf_Nhdr note;

	for (size_t at = 0, name, id; data && (at = gelf_getnote(data, at, &note, &name, &id));) {
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof("GNU") &&
		    !memcmp(notes + name, "GNU", sizeof("GNU")))
			return build_id_from(notes + id, note.n_descsz);
	}
	return (struct build_id){ 0 };
}

struct build_id elf_file_build_id(struct elf_file *file)
{
	struct build_id id = { 0 };
	GElf_Phdr segment;
	GElf_Shdr section;

	for (size_t i = 0; !id.size && elf_file_segment(file, i, &segment); i++) {
		if (segment.p_type == PT_NOTE)
			id = build_id_in_notes(file, segment.p_offset, segment.p_filesz);
	}
	if (!id.size && elf_file_section(file, ".note.gnu.build-id", &section))
		id = build_id_in_notes(file, section.sh_offset, section.sh_size);
	return id;
}

struct build_id build_id_from(const void *bytes, size_t size)
{
	struct build_id id = { .size = min_u64(size, PTMOD_MAX_BUILD_ID) };

	if (size)
		memcpy(id.bytes, bytes, id.size);
	return id;
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	bool cut = a->size == PERF_BUILD_ID_SIZE || b->size == PERF_BUILD_ID_SIZE;

	return a->size && b->size &&
	       !memcmp(a->bytes, b->bytes, cut ? PERF_BUILD_ID_SIZE : sizeof(a->bytes));
}

const char *build_id_text(const struct build_id *id, char text[BUILD_ID_TEXT_SIZE])
{
	*text = '\0';
	for (size_t i = 0; i < id->size; i++)
		snprintf(text + 2 * i, 3, "%02x", id->bytes[i]);
	return text;
}
