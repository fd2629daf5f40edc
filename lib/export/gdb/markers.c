// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The slots, and the ELF file that names them. The markers lie in .plt, as gdb's "step" goes on
 * through that, and the rest in .rodata.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "export/gdb/markers.h"
#include "util/bytes.h"

#define BASE_64 0x8000000000000000ull /* not canonical */
#define BASE_32 0xffc00000 /* where Linux keeps stacks, or itself */
#define MAX_NAMES (1 << 18)

/* nop; call *%rax; nop; ret; and traps */
static const uint8_t slot_code[] = { 0x90, 0xff, 0xd0, 0x90, 0xc3, 0xcc, 0xcc, 0xcc };

static const char *const marker_names[NR_MARKERS] = {
	[MARKER_NOT_LOADED] = "ptmod_not_loaded",   [MARKER_GAP] = "ptmod_gap",
	[MARKER_SIGNAL] = "ptmod_signal",	    [MARKER_UNWIND] = "ptmod_unwind",
	[MARKER_OTHER_STACK] = "ptmod_other_stack", [MARKER_PLT] = "ptmod_plt",
};

enum {
	SECTION_TEXT = 1,
	SECTION_RODATA,
	SECTION_STRINGS,
	SECTION_SYMBOLS,
};

const char *markers_name_of(const struct ptmod_function *function)
{
	return function && !(function->flags & PTMOD_FUNCTION_UNNAMED) ? function->symbol : NULL;
}

int markers_slot_for(struct markers *markers, const struct ptmod_function *function)
{
	const char *name = markers_name_of(function);
	uint64_t *slot;

	if (!name || markers->names.len == MAX_NAMES)
		return MARKER_NAMELESS;
	slot = map_insert(&markers->slots, (uintptr_t)function, 0);
	if (!slot || (!*slot && vec_push(&markers->names, name)))
		return -ENOMEM;
	*slot = *slot ?: NR_MARKERS + markers->names.len - 1;
	return (int)*slot;
}

uint64_t markers_address(const struct markers *markers, size_t slot)
{
	return (markers->is_32_bit ? BASE_32 : BASE_64) + slot * sizeof(slot_code);
}

/* gdb reads code in lines of 64 bytes, and beyond an instruction's end. */
static size_t code_size(const struct markers *markers)
{
	return ((NR_MARKERS + markers->names.len) * sizeof(slot_code) + 127) & ~63ul;
}

size_t markers_read(const struct markers *markers, uint64_t address, uint8_t *to, size_t size)
{
	uint64_t offset = address - markers_address(markers, 0);

	size = offset < code_size(markers) ? min_u64(size, code_size(markers) - offset) : 0;
	for (size_t i = 0; i < size; i++)
		to[i] = slot_code[(offset + i) % sizeof(slot_code)];
	return size;
}

static uint32_t add_string(struct byte_writer *strings, const char *text)
{
	size_t offset = strings->bytes.len;

	bytes_put(strings, text, strlen(text) + 1);
	return offset;
}

static Elf_Data *add_section(Elf *elf, GElf_Shdr header, void *bytes)
{
	Elf_Scn *section = elf_newscn(elf);
	Elf_Data *data = section ? elf_newdata(section) : NULL;

	if (!data || !gelf_update_shdr(section, &header))
		return NULL;
	data->d_buf = bytes;
	data->d_size = header.sh_size;
	data->d_type = header.sh_type == SHT_SYMTAB ? ELF_T_SYM : ELF_T_BYTE;
	data->d_align = header.sh_type == SHT_SYMTAB ? 8 : 1;
	return data;
}

static bool add_symbols(const struct markers *markers, Elf_Data *table, struct byte_writer *strings)
{
	int count = 0;

	for (size_t slot = 0; slot < NR_MARKERS + markers->names.len; slot++) {
		bool is_marker = slot < NR_MARKERS;
		const char *name =
			is_marker ? marker_names[slot] : markers->names.at[slot - NR_MARKERS];
		GElf_Sym symbol = {
			.st_info = GELF_ST_INFO(STB_LOCAL, is_marker ? STT_FUNC : STT_OBJECT),
			.st_shndx = is_marker ? SECTION_TEXT : SECTION_RODATA,
			.st_value = markers_address(markers, slot),
			.st_size = MARKER_RETURN,
		};

		if (!name)
			continue;
		symbol.st_name = add_string(strings, name);
		if (!gelf_update_sym(table, ++count, &symbol))
			return false;
		/* Backwards, gdb steps over a function by running to its start. */
		symbol.st_value += MARKER_RETURN;
		symbol.st_size = 1;
		if ((!is_marker || slot == MARKER_UNWIND) &&
		    !gelf_update_sym(table, ++count, &symbol))
			return false;
	}
	return true;
}

/* @room has space for the code, and after that for the symbols. */
static bool write_elf(const struct markers *markers, Elf *elf, uint8_t *room,
		      struct byte_writer *strings)
{
	size_t size = code_size(markers), text = MARKER_NAMELESS * sizeof(slot_code);
	size_t nr_symbols = NR_MARKERS + 1 + 2 * markers->names.len;
	uint64_t base = markers_address(markers, 0);
	Elf_Data *names, *symbols;
	GElf_Shdr code, rest;
	GElf_Ehdr header;

	markers_read(markers, base, room, size);
	add_string(strings, "");
	code = (GElf_Shdr){ add_string(strings, ".plt"), SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR,
			    base, .sh_size = text };
	rest = (GElf_Shdr){ add_string(strings, ".rodata"), SHT_PROGBITS, SHF_ALLOC, base + text,
			    .sh_size = size - text };
	if (!gelf_newehdr(elf, markers->is_32_bit ? ELFCLASS32 : ELFCLASS64) ||
	    !gelf_getehdr(elf, &header) || !add_section(elf, code, room) ||
	    !add_section(elf, rest, room + text))
		return false;
	names = add_section(
		elf, (GElf_Shdr){ add_string(strings, ".strtab"), .sh_type = SHT_STRTAB }, NULL);
	symbols = add_section(elf,
			      (GElf_Shdr){ add_string(strings, ".symtab"), SHT_SYMTAB,
					   .sh_size = gelf_fsize(elf, ELF_T_SYM, nr_symbols, 1),
					   .sh_link = SECTION_STRINGS, .sh_info = nr_symbols },
			      room + size);
	if (!names || !symbols || !add_symbols(markers, symbols, strings) || strings->failed)
		return false;
	names->d_buf = strings->bytes.at;
	names->d_size = strings->bytes.len;
	header.e_ident[EI_DATA] = ELFDATA2LSB;
	header.e_ident[EI_OSABI] = ELFOSABI_GNU;
	header.e_type = ET_DYN;
	header.e_machine = markers->is_32_bit ? EM_386 : EM_X86_64;
	header.e_version = EV_CURRENT;
	header.e_shstrndx = SECTION_STRINGS;
	return gelf_update_ehdr(elf, &header) && elf_update(elf, ELF_C_WRITE) >= 0;
}

int markers_write(struct markers *markers)
{
	size_t table_size = 2 * (NR_MARKERS + markers->names.len) * sizeof(GElf_Sym);
	struct byte_writer strings = { 0 };
	int fd = memfd_create("markers", MFD_CLOEXEC), status = -ENOMEM;
	uint8_t *room;
	Elf *elf;

	if (fd < 0)
		return -errno;
	room = calloc(1, code_size(markers) + table_size);
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_WRITE, NULL);
	if (room && elf && write_elf(markers, elf, room, &strings))
		status = blob_map_fd(&markers->file, fd);
	elf_end(elf);
	close(fd);
	free(room);
	vec_free(&strings.bytes);
	return status;
}

void markers_free(struct markers *markers)
{
	vec_free(&markers->names);
	map_free(&markers->slots);
	blob_close(&markers->file);
}
