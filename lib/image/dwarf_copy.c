// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The copy holds the sections that lines and inlined frames need, each once, so its size is
 * bounded. The original is not changed but by libelf's own unpacking.
 */
#include <stdio.h>
#include <zstd.h>

#include "image/dwarf_copy.h"
#include "util/base.h"

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

static const char names[][24] = {
	"",
	".shstrtab",
	".debug_abbrev",
	".debug_addr",
	".debug_info",
	".debug_line",
	".debug_line_str",
	".debug_ranges",
	".debug_rnglists",
	".debug_str",
	".debug_str_offsets",
	".debug_types",
};

#define NAMES_SECTION 1
#define FIRST_DWARF 2

struct headers {
	Elf64_Ehdr file;
	Elf64_Shdr sections[ARRAY_SIZE(names)];
	char names[sizeof(names)];
};

struct source {
	const uint8_t *bytes;
	uint64_t size, unpacked_size;
	bool zstd;
};

/* Leaves @source empty if there is no such section. False if it is damaged. */
static bool find_source(struct source *source, struct elf_file *file, const char *name)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(file, name, &header);
	GElf_Chdr packed;
	Elf_Data *data;

	*source = (struct source){ 0 };
	if (!section || header.sh_type == SHT_NOBITS || !header.sh_size)
		return true;
	if (header.sh_flags & SHF_COMPRESSED) {
		size_t skip = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
		const uint8_t *bytes = blob_get(&file->blob, header.sh_offset, header.sh_size);

		if (!bytes || header.sh_size < skip || !gelf_getchdr(section, &packed) ||
		    packed.ch_size > MAX_UNPACKED_SECTION)
			return false;
		if (packed.ch_type == ELFCOMPRESS_ZSTD) {
			*source = (struct source){ bytes + skip, header.sh_size - skip,
						   packed.ch_size, true };
			return true;
		}
		data = elf_compress(section, 0, 0) > 0 ? elf_getdata(section, NULL) : NULL;
	} else {
		data = elf_file_data(file, section);
	}
	if (data)
		*source = (struct source){ data->d_buf, data->d_size, data->d_size, false };
	return data;
}

bool dwarf_has_zstd(struct elf_file *file)
{
	for (size_t i = FIRST_DWARF; i < ARRAY_SIZE(names); i++) {
		GElf_Shdr header;
		Elf_Scn *section = elf_file_section(file, names[i], &header);
		GElf_Chdr packed;

		if (section && blob_get(&file->blob, header.sh_offset, header.sh_size) &&
		    gelf_getchdr(section, &packed) && packed.ch_type == ELFCOMPRESS_ZSTD)
			return true;
	}
	return false;
}

static bool unpack(uint8_t *to, const struct source *source)
{
	if (source->zstd)
		return ZSTD_decompress(to, source->unpacked_size, source->bytes, source->size) ==
		       source->unpacked_size;
	if (source->size)
		memcpy(to, source->bytes, source->size);
	return true;
}

static bool relocate(uint8_t *bytes, uint64_t size, struct elf_file *file, const char *name,
		     const uint64_t *addresses)
{
	char table[sizeof(".rela") + sizeof(*names)];
	Elf_Data *entries, *symbols;
	Elf_Scn *section;
	GElf_Shdr header;
	GElf_Rela entry;

	snprintf(table, sizeof(table), ".rela%.*s", (int)sizeof(*names), name);
	section = elf_file_section(file, table, &header);
	if (!section)
		return true;
	entries = elf_file_data(file, section);
	symbols = elf_file_data(file, elf_getscn(file->elf, header.sh_link));
	for (int i = 0; entries && gelf_getrela(entries, i, &entry); i++) {
		uint32_t type = GELF_R_TYPE(entry.r_info);
		size_t width = type == R_X86_64_64 ? 8 : 4;
		GElf_Sym symbol;
		uint64_t value;

		if (type != R_X86_64_64 && type != R_X86_64_32)
			continue;
		if (entry.r_offset > size || width > size - entry.r_offset ||
		    !gelf_getsym(symbols, (int)GELF_R_SYM(entry.r_info), &symbol))
			return false;
		value = symbol.st_value + entry.r_addend;
		if (elf_getscn(file->elf, symbol.st_shndx))
			value += addresses[symbol.st_shndx];
		memcpy(bytes + entry.r_offset, &value, width);
	}
	return entries;
}

bool dwarf_copy_open(struct elf_file *copy, struct elf_file *file, const uint64_t *addresses)
{
	struct headers headers = {
		.file = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
				       EV_CURRENT },
			  .e_type = ET_DYN,
			  .e_machine = EM_X86_64,
			  .e_version = EV_CURRENT,
			  .e_shoff = offsetof(struct headers, sections),
			  .e_ehsize = sizeof(Elf64_Ehdr),
			  .e_shentsize = sizeof(Elf64_Shdr),
			  .e_shnum = ARRAY_SIZE(names),
			  .e_shstrndx = NAMES_SECTION },
		.sections[NAMES_SECTION] = { .sh_type = SHT_STRTAB,
					     .sh_offset = offsetof(struct headers, names),
					     .sh_size = sizeof(names) },
	};
	struct source sources[ARRAY_SIZE(names)];
	uint64_t size = sizeof(headers);

	memcpy(headers.names, names, sizeof(names));
	for (size_t i = FIRST_DWARF; i < ARRAY_SIZE(names); i++) {
		if (!find_source(&sources[i], file, names[i]))
			return false;
		headers.sections[i] = (Elf64_Shdr){
			.sh_name = i * sizeof(*names),
			.sh_type = sources[i].size ? SHT_PROGBITS : SHT_NOBITS,
			.sh_offset = size,
			.sh_size = sources[i].unpacked_size,
		};
		size += sources[i].unpacked_size;
	}
	if (blob_allocate(&copy->blob, size))
		return false;
	memcpy(copy->blob.bytes, &headers, sizeof(headers));
	for (size_t i = FIRST_DWARF; i < ARRAY_SIZE(names); i++) {
		uint8_t *bytes = copy->blob.bytes + headers.sections[i].sh_offset;

		if (!unpack(bytes, &sources[i]) ||
		    (addresses &&
		     !relocate(bytes, sources[i].unpacked_size, file, names[i], addresses)))
			return false;
	}
	return elf_file_parse(copy);
}
