// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Names PLT stubs: each jumps through a slot of the GOT, whose relocation says what it calls. */
#include "image/functions.h"

#define JUMP_SIZE 6

struct plt_reader {
	struct object *object;
	struct symbols *symbols;
	struct map targets; /* the name for each slot */
	struct map resolvers; /* and for each indirect function's address */
	uint64_t got; /* what 32-bit PIC code keeps in EBX */
	bool is_64;
};

static int index_resolvers(struct plt_reader *reader)
{
	vec_for_each(symbol, &reader->symbols->all) {
		uint64_t *slot;

		if (symbol->rank != RANK_RESOLVER)
			continue;
		slot = map_insert(&reader->resolvers, symbol->address, 0);
		if (!slot)
			return -ENOMEM;
		if (!*slot || strlen(symbol->name) < strlen((const char *)(uintptr_t)*slot))
			*slot = (uintptr_t)symbol->name;
	}
	return 0;
}

static bool get_relocation(Elf_Data *data, const GElf_Shdr *header, int index, GElf_Rela *entry)
{
	GElf_Rel rel;

	if (header->sh_type == SHT_RELA)
		return gelf_getrela(data, index, entry);
	if (!gelf_getrel(data, index, &rel))
		return false;
	*entry = (GElf_Rela){ .r_offset = rel.r_offset, .r_info = rel.r_info };
	return true;
}

static int read_relocations(struct plt_reader *reader, Elf_Scn *section, const GElf_Shdr *header)
{
	struct elf_file *file = &reader->object->file;
	Elf_Scn *table = elf_getscn(file->elf, header->sh_link);
	Elf_Data *data = elf_file_data(file, section), *symbols = elf_file_data(file, table);
	GElf_Shdr table_header;
	GElf_Rela entry;

	if (symbols && (!gelf_getshdr(table, &table_header) ||
			!elf_file_data(file, elf_getscn(file->elf, table_header.sh_link))))
		symbols = NULL;
	for (int i = 0; data && get_relocation(data, header, i, &entry); i++) {
		const uint64_t *resolver = map_find(&reader->resolvers, entry.r_addend, 0);
		const char *name = resolver ? (const char *)(uintptr_t)*resolver : NULL;
		int index = (int)GELF_R_SYM(entry.r_info);
		GElf_Sym symbol;
		uint64_t *slot;

		if (index && symbols && gelf_getsym(symbols, index, &symbol))
			name = elf_strptr(file->elf, table_header.sh_link, symbol.st_name);
		if (!name)
			continue;
		slot = map_insert(&reader->targets, entry.r_offset, 0);
		if (!slot)
			return -ENOMEM;
		*slot = (uintptr_t)name;
	}
	return 0;
}

static const char *target_of(const struct plt_reader *reader, const uint8_t *stub, size_t size,
			     uint64_t address)
{
	for (size_t at = 0; at + JUMP_SIZE <= size; at++) {
		uint64_t slot = (int32_t)load_le(stub + at + 2, 4);
		const uint64_t *name;

		if (stub[at] != 0xff || (stub[at + 1] != 0x25 && stub[at + 1] != 0xa3))
			continue;
		if (reader->is_64)
			slot += address + at + JUMP_SIZE;
		else
			slot = (uint32_t)(slot + (stub[at + 1] == 0xa3 ? reader->got : 0));
		name = map_find(&reader->targets, slot, 0);
		if (name)
			return (const char *)(uintptr_t)*name;
	}
	return NULL;
}

/* Stubs that call nothing by name, such as the way to the dynamic linker, take the section's. */
static int read_stubs(struct plt_reader *reader, Elf_Scn *section, const GElf_Shdr *header,
		      const char *section_name)
{
	Elf_Data *data = elf_file_data(&reader->object->file, section);
	const uint8_t *bytes = data ? data->d_buf : NULL;
	size_t size = 16;

	if (bytes && data->d_size >= 8 && bytes[0] == 0xff && !memcmp(bytes + 6, "\x66\x90", 2))
		size = 8;
	for (size_t at = 0; bytes && at + size <= data->d_size; at += size) {
		struct symbol symbol = { section_name, header->sh_addr + at, size,
					 .rank = RANK_PLT };
		const char *target = target_of(reader, bytes + at, size, symbol.address);

		if (target)
			symbol.name = pool_format(
				&reader->object->pool, "%.*s@plt",
				(int)min_u64(strcspn(target, "@"), SIDEBAND_MAX_NAME), target);
		if (!symbol.name || symbols_add(reader->symbols, symbol))
			return -ENOMEM;
	}
	return 0;
}

int symbols_from_plt(struct symbols *symbols, struct object *object)
{
	static const char *const names[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	static const char *const tables[] = { ".rela.plt", ".rela.dyn", ".rel.plt", ".rel.dyn" };
	struct plt_reader reader = { .object = object, .symbols = symbols };
	struct elf_file *file = &object->file;
	Elf_Scn *section;
	GElf_Shdr header;
	int ret = index_resolvers(&reader);

	reader.is_64 = gelf_getclass(file->elf) == ELFCLASS64;
	if (elf_file_section(file, ".got.plt", &header) || elf_file_section(file, ".got", &header))
		reader.got = header.sh_addr;
	for (size_t i = 0; !ret && i < ARRAY_SIZE(tables); i++) {
		section = elf_file_section(file, tables[i], &header);
		if (section)
			ret = read_relocations(&reader, section, &header);
	}
	for (size_t i = 0; !ret && i < ARRAY_SIZE(names); i++) {
		section = elf_file_section(file, names[i], &header);
		if (section)
			ret = read_stubs(&reader, section, &header, names[i]);
	}
	map_free(&reader.targets);
	map_free(&reader.resolvers);
	return ret;
}
