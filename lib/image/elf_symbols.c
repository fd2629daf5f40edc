// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Symbols from an ELF file's tables, and bounds from its FDEs. Only those that lie in code count.
 */
#include "image/functions.h"
#include "image/go_table.h"
#include "image/mini_debug.h"

static enum symbol_rank rank_of(const GElf_Sym *entry)
{
	if (GELF_ST_TYPE(entry->st_info) == STT_NOTYPE)
		return RANK_LABEL;
	if (GELF_ST_TYPE(entry->st_info) == STT_GNU_IFUNC)
		return RANK_RESOLVER;
	if (GELF_ST_BIND(entry->st_info) == STB_LOCAL)
		return RANK_LOCAL;
	return GELF_ST_BIND(entry->st_info) == STB_WEAK ? RANK_WEAK : RANK_GLOBAL;
}

/* The end of the code section that holds the symbol; 0 if it is in none. */
static uint64_t code_limit(struct elf_file *file, const GElf_Sym *entry)
{
	int type = GELF_ST_TYPE(entry->st_info);
	GElf_Shdr header;

	if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE)
		return 0;
	if (!entry->st_shndx || entry->st_shndx >= SHN_LORESERVE ||
	    !gelf_getshdr(elf_getscn(file->elf, entry->st_shndx), &header) ||
	    !(header.sh_flags & SHF_EXECINSTR))
		return 0;
	return header.sh_addr + header.sh_size;
}

static int read_table(struct symbols *symbols, struct elf_file *file, const char *table)
{
	GElf_Shdr header;
	Elf_Data *data = elf_file_data(file, elf_file_section(file, table, &header));
	GElf_Sym entry;

	if (!data || !elf_file_data(file, elf_getscn(file->elf, header.sh_link)))
		return 0;
	for (int i = 1; gelf_getsym(data, i, &entry); i++) {
		struct symbol symbol = {
			.address = entry.st_value,
			.size = entry.st_size,
			.limit = code_limit(file, &entry),
			.rank = rank_of(&entry),
			.inner = entry.st_info == GELF_ST_INFO(STB_LOCAL, STT_NOTYPE) &&
				 !entry.st_size,
		};

		if (symbol.limit <= symbol.address)
			continue;
		symbol.name = elf_strptr(file->elf, header.sh_link, entry.st_name);
		if (symbol.name && *symbol.name && symbols_add(symbols, symbol))
			return -ENOMEM;
	}
	return 0;
}

/* The names are copied, so that the unpacked file need not be kept. */
static int read_mini_debug(struct symbols *symbols, struct object *object)
{
	struct elf_file mini = { 0 };
	size_t copied = 0, budget;
	int ret;

	if (!mini_debug_open(&mini, &object->file))
		return 0;
	ret = read_table(symbols, &mini, ".symtab");
	/* Names may share their bytes, but not without bound. */
	for (budget = 4 * mini.blob.size; copied < symbols->all.len; copied++) {
		struct symbol *symbol = &symbols->all.at[copied];
		size_t length = strlen(symbol->name);

		symbol->name =
			length < budget ? pool_copy(&object->pool, symbol->name, length) : NULL;
		if (!symbol->name)
			break;
		budget -= length;
	}
	symbols->all.len = copied;
	elf_file_close(&mini);
	return ret;
}

static bool is_code(const struct object *object, uint64_t address, uint64_t size)
{
	const struct segment *segment = object_segment(object, address);

	return segment && segment->executable &&
	       size <= segment->size - (address - segment->address);
}

/* A stripped file keeps its FDEs, so its functions have bounds even without names. */
static int read_unwind_entries(struct symbols *symbols, struct object *object)
{
	object_load_fdes(object);
	vec_for_each(fde, &object->fdes) {
		struct symbol symbol = { .address = fde->address, .size = fde->size };

		if (is_code(object, fde->address, fde->size) && symbols_add(symbols, symbol))
			return -ENOMEM;
	}
	return 0;
}

int symbols_from_elf(struct symbols *symbols, struct object *object)
{
	int ret = read_table(symbols, &object->file, ".symtab");

	if (!ret && !symbols->all.len)
		ret = read_table(symbols, &object->debug, ".symtab");
	if (!ret && !symbols->all.len)
		ret = read_mini_debug(symbols, object) ?: symbols_from_go(symbols, object);
	if (!ret)
		ret = read_table(symbols, &object->file, ".dynsym");
	if (!ret && !symbols->all.len && object->public.kind == PTMOD_OBJECT_GUEST)
		ret = symbols_from_dynamic(symbols, object);
	return ret ? ret : read_unwind_entries(symbols, object);
}
