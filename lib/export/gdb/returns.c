// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * An implicit constant lies in the abbreviation alone, so no entry moves. Each table of abbreviations
 * is appended once more with that attribute, and its units are pointed there. Both sections then go
 * to the file's end, unpacked.
 */
#include <dwarf.h>

#include "export/gdb/returns.h"
#include "image/dwarf_copy.h"
#include "util/bytes.h"

/* With more, gdb would give up waiting. */
#define MAX_GROWTH (256 << 20)
#define DWARF_64 0xffffffff

/* Copies a LEB128 number, and returns its low bits. */
static uint64_t copy_number(struct byte_reader *in, struct byte_writer *out)
{
	uint64_t value = 0;
	uint8_t byte;

	for (unsigned int shift = 0;; shift += 7) {
		bytes_get(in, &byte, 1);
		bytes_put(out, &byte, 1);
		value |= shift < 64 ? (uint64_t)(byte & 0x7f) << shift : 0;
		if (!(byte & 0x80))
			return value;
	}
}

/* The new attribute comes last, so that one which is there counts. */
static void copy_table(struct byte_reader *in, struct byte_writer *out)
{
	static const uint8_t ending[] = { DW_AT_calling_convention, DW_FORM_implicit_const,
					  DW_CC_nocall, 0, 0 };

	while (copy_number(in, out)) {
		bool is_function = copy_number(in, out) == DW_TAG_subprogram;
		uint64_t name, form;

		copy_number(in, out);
		do {
			name = copy_number(in, out);
			form = copy_number(in, out);
			if (form == DW_FORM_implicit_const)
				copy_number(in, out);
		} while (name || form);
		if (is_function && !out->failed) {
			out->bytes.len -= 2;
			bytes_put(out, ending, sizeof(ending));
		}
	}
}

static bool point_units(struct byte_writer *info, struct byte_writer *tables, const Elf_Data *old)
{
	struct byte_reader units = bytes_reader(info);
	struct map moved = { 0 };

	while (units.at < units.end && !units.failed) {
		uint64_t length = 0, offset = 0, *place;
		size_t width = 4;
		struct byte_reader table;
		const uint8_t *start;
		uint16_t version, sizes;

		bytes_get(&units, &length, width);
		if (length == DWARF_64)
			bytes_get(&units, &length, width = 8);
		start = units.at;
		bytes_get(&units, &version, sizeof(version));
		bytes_get(&units, &sizes, version >= 5 ? sizeof(sizes) : 0);
		bytes_get(&units, &offset, width);
		place = map_insert(&moved, offset, 0);
		units.failed |= !place || offset >= old->d_size || tables->bytes.len > MAX_GROWTH ||
				length > (uint64_t)(units.end - start) || start + length < units.at;
		if (units.failed)
			break;
		table = (struct byte_reader){ (const uint8_t *)old->d_buf + offset,
					      .end = (const uint8_t *)old->d_buf + old->d_size };
		if (!*place) {
			*place = tables->bytes.len;
			copy_table(&table, tables);
		}
		memcpy(info->bytes.at + (units.at - info->bytes.at) - width, place, width);
		units.at = start + length;
	}
	map_free(&moved);
	return !units.failed && !tables->failed;
}

/* Gives the section @name the @content, at *@end. */
static bool replace_section(struct blob *grown, uint64_t *end, struct elf_file *file,
			    const char *name, const struct byte_writer *content)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(file, name, &header);
	GElf_Ehdr elf;
	uint64_t at;

	if (!section || !gelf_getehdr(file->elf, &elf))
		return false;
	at = elf.e_shoff + elf_ndxscn(section) * sizeof(header);
	if (at > *end || *end - at < sizeof(header))
		return false;
	header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	header.sh_offset = *end;
	header.sh_size = content->bytes.len;
	header.sh_addralign = 1;
	memcpy(grown->bytes + at, &header, sizeof(header));
	memcpy(grown->bytes + *end, content->bytes.at, content->bytes.len);
	*end += content->bytes.len;
	return true;
}

static void replace_both(struct blob *copy, struct elf_file *file, const struct byte_writer *info,
			 const struct byte_writer *tables)
{
	struct blob grown = { 0 };
	uint64_t end = copy->size;

	if (blob_allocate(&grown, end + info->bytes.len + tables->bytes.len))
		return;
	memcpy(grown.bytes, copy->bytes, copy->size);
	if (!replace_section(&grown, &end, file, ".debug_info", info) ||
	    !replace_section(&grown, &end, file, ".debug_abbrev", tables)) {
		blob_close(&grown);
		return;
	}
	blob_close(copy);
	*copy = grown;
}

static Elf_Data *data_of(struct elf_file *file, const char *name)
{
	GElf_Shdr header;
	Elf_Data *data = elf_file_data(file, elf_file_section(file, name, &header));

	return data && data->d_size && data->d_size <= MAX_GROWTH ? data : NULL;
}

void returns_make_unknown(struct blob *copy, struct elf_file *file)
{
	struct byte_writer info = { 0 }, tables = { 0 };
	struct elf_file unpacked = { 0 };
	Elf_Data *old_info, *old_tables;

	if (gelf_getclass(file->elf) != ELFCLASS64 || !dwarf_copy_open(&unpacked, file, NULL))
		return;
	old_info = data_of(&unpacked, ".debug_info");
	old_tables = data_of(&unpacked, ".debug_abbrev");
	if (old_info && old_tables) {
		bytes_put(&info, old_info->d_buf, old_info->d_size);
		bytes_put(&tables, old_tables->d_buf, old_tables->d_size);
		if (!info.failed && point_units(&info, &tables, old_tables))
			replace_both(copy, file, &info, &tables);
	}
	vec_free(&info.bytes);
	vec_free(&tables.bytes);
	elf_file_close(&unpacked);
}
