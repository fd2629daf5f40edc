// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A unit's code is what lies between its mark and the next one in its section. */
#include <err.h>
#include <fcntl.h>
#include <gelf.h>
#include <unistd.h>

#include "cc.h"

struct mark {
	uint64_t offset;
	uint32_t section, unit;
};

static int by_place(const void *one, const void *other)
{
	const struct mark *a = one, *b = other;

	if (a->section != b->section)
		return a->section < b->section ? -1 : 1;
	if (a->offset != b->offset)
		return a->offset < b->offset ? -1 : 1;
	return (a->unit > b->unit) - (a->unit < b->unit);
}

static Elf_Data *section_of_type(Elf *elf, uint32_t type, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, header) && header->sh_type == type)
			return elf_getdata(section, NULL);
	}
	return NULL;
}

static size_t find_marks(Elf *elf, struct mark *marks, size_t nr_units)
{
	GElf_Shdr header;
	Elf_Data *indexes = section_of_type(elf, SHT_SYMTAB_SHNDX, &header);
	Elf_Data *symbols = section_of_type(elf, SHT_SYMTAB, &header);
	size_t nr_marks = 0;
	Elf32_Word index = 0;
	GElf_Sym symbol;

	for (int i = 0; symbols && gelf_getsymshndx(symbols, indexes, i, &symbol, &index); i++) {
		const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
		size_t unit;

		if (!name || strncmp(name, MARK_PREFIX, strlen(MARK_PREFIX)))
			continue;
		unit = strtoul(name + strlen(MARK_PREFIX), NULL, 10);
		if (unit < nr_units && nr_marks < nr_units)
			marks[nr_marks++] = (struct mark){
				.offset = symbol.st_value,
				.section = symbol.st_shndx == SHN_XINDEX ? index : symbol.st_shndx,
				.unit = unit,
			};
	}
	qsort(marks, nr_marks, sizeof(*marks), by_place);
	return nr_marks;
}

static void set_code(Elf *elf, struct ptmod_unit *unit, const struct mark *mark,
		     const struct mark *next)
{
	Elf_Scn *section = elf_getscn(elf, mark->section);
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Shdr header;

	if (!data || !data->d_buf || !gelf_getshdr(section, &header) ||
	    !(header.sh_flags & SHF_EXECINSTR))
		return;
	unit->code = (const uint8_t *)data->d_buf + mark->offset;
	unit->size = (next ? next->offset : data->d_size) - mark->offset;
	unit->next = next ? next->unit : PTMOD_UNIT_NONE;
}

static bool plan(struct assembly *assembly, Elf *elf)
{
	struct mark *marks = need(calloc(assembly->nr_units + 1, sizeof(*marks)));
	size_t count = find_marks(elf, marks, assembly->nr_units);
	struct ptmod_error error;

	for (size_t i = 0; i < count; i++) {
		bool has_next = i + 1 < count && marks[i + 1].section == marks[i].section;

		set_code(elf, &assembly->units[marks[i].unit], &marks[i],
			 has_next ? &marks[i + 1] : NULL);
	}
	free(marks);
	if (ptmod_instrument_plan(assembly->units, assembly->nr_units, &error))
		errx(EXIT_FAILURE, "%s", error.message);
	return count == assembly->nr_units;
}

bool object_plan(struct assembly *assembly, const char *path)
{
	int fd = open(path, O_RDONLY);
	bool planned;
	Elf *elf;

	if (fd < 0)
		return false;
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	planned = elf && plan(assembly, elf);
	elf_end(elf);
	close(fd);
	return planned;
}
