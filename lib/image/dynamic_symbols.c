// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The dynamic symbols of a 64-bit ELF file that lacks its section headers, as one from a guest's
 * page cache often does. Every address in it is checked against the file's segments.
 */
#include "image/functions.h"

#define MAX_DYNAMIC_SIZE 16384

struct tables {
	uint64_t symbols, symbols_end, strings, strings_size;
};

/* The @size bytes at @address, or NULL. */
static const uint8_t *bytes_at(struct object *object, uint64_t address, uint64_t size)
{
	const struct segment *segment = object_segment(object, address);

	if (!segment || size > segment->size - (address - segment->address))
		return NULL;
	return blob_get(&object->file.blob, segment->offset + (address - segment->address), size);
}

static bool is_table(int64_t tag)
{
	return tag == DT_STRTAB || tag == DT_HASH || tag == DT_GNU_HASH || tag == DT_VERSYM ||
	       tag == DT_RELA;
}

/* Nothing but a hash table counts the symbols, so they are taken to end where the next table starts. */
static struct tables find_tables(const uint8_t *dynamic, size_t size)
{
	struct tables tables = { .symbols_end = UINT64_MAX };
	Elf64_Dyn entry;

	for (int pass = 0; pass < 2; pass++) {
		for (size_t at = 0; dynamic && at + sizeof(entry) <= size; at += sizeof(entry)) {
			memcpy(&entry, dynamic + at, sizeof(entry));
			if (entry.d_tag == DT_SYMTAB)
				tables.symbols = entry.d_un.d_ptr;
			else if (entry.d_tag == DT_STRTAB)
				tables.strings = entry.d_un.d_ptr;
			else if (entry.d_tag == DT_STRSZ)
				tables.strings_size = entry.d_un.d_val;
			if (pass && is_table(entry.d_tag) && entry.d_un.d_ptr > tables.symbols)
				tables.symbols_end = min_u64(tables.symbols_end, entry.d_un.d_ptr);
		}
	}
	return tables;
}

static int read_symbols(struct symbols *symbols, struct object *object, const struct tables *tables)
{
	uint64_t size = tables->symbols_end - tables->symbols;
	const uint8_t *table = bytes_at(object, tables->symbols, size);
	const char *strings = (const char *)bytes_at(object, tables->strings, tables->strings_size);
	Elf64_Sym entry;

	if (!table || !strings || !tables->strings_size || strings[tables->strings_size - 1])
		return 0;
	for (uint64_t at = 0; at + sizeof(entry) <= size; at += sizeof(entry)) {
		struct symbol symbol;

		memcpy(&entry, table + at, sizeof(entry));
		if (ELF64_ST_TYPE(entry.st_info) != STT_FUNC || !entry.st_shndx || !entry.st_size ||
		    entry.st_name >= tables->strings_size || !strings[entry.st_name])
			continue;
		symbol = (struct symbol){
			.name = strings + entry.st_name,
			.address = entry.st_value,
			.size = entry.st_size,
			.rank = ELF64_ST_BIND(entry.st_info) == STB_WEAK ? RANK_WEAK : RANK_GLOBAL,
		};
		if (symbols_add(symbols, symbol))
			return -ENOMEM;
	}
	return 0;
}

int symbols_from_dynamic(struct symbols *symbols, struct object *object)
{
	GElf_Phdr segment;

	for (size_t i = 0; gelf_getclass(object->file.elf) == ELFCLASS64 &&
			   elf_file_segment(&object->file, i, &segment);
	     i++) {
		uint64_t size = min_u64(segment.p_filesz, MAX_DYNAMIC_SIZE);
		struct tables tables;

		if (segment.p_type != PT_DYNAMIC)
			continue;
		tables = find_tables(blob_get(&object->file.blob, segment.p_offset, size), size);
		return read_symbols(symbols, object, &tables);
	}
	return 0;
}
