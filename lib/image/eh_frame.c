// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The one parser of .eh_frame. libdw cuts the section into CIEs and FDEs. It has no call for an
 * FDE's range or its language-specific data area (LSDA), so their pointer encodings are read here.
 * The file is not trusted: an entry that makes no sense is passed over.
 */
#include <dwarf.h>
#include <elfutils/libdw.h>

#include "image/eh_frame.h"
#include "image/object.h"
#include "util/search.h"

/* Reading past the end gives zeros and sets @bad. */
struct cursor {
	const uint8_t *at, *end;
	uint64_t address; /* of @at */
	bool is_32_bit, bad;
};

static uint64_t take(struct cursor *from, size_t size)
{
	if (from->bad || (size_t)(from->end - from->at) < size) {
		from->bad = true;
		return 0;
	}
	from->at += size;
	from->address += size;
	return load_le(from->at - size, size);
}

static uint64_t take_leb(struct cursor *from)
{
	uint64_t value = 0, byte = 0x80;

	for (unsigned int shift = 0; byte & 0x80 && shift < 64; shift += 7) {
		byte = take(from, 1);
		value |= (byte & 0x7f) << shift;
	}
	return value;
}

static uint64_t take_encoded(struct cursor *from, uint8_t encoding)
{
	uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? from->address : 0;
	uint64_t value = 0;

	switch (encoding & 0x0f) {
	case DW_EH_PE_uleb128:
		value = take_leb(from);
		break;
	case DW_EH_PE_udata4:
		value = take(from, 4);
		break;
	case DW_EH_PE_sdata4:
		value = (int32_t)take(from, 4);
		break;
	case DW_EH_PE_absptr:
		value = take(from, from->is_32_bit ? 4 : 8);
		break;
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		value = take(from, 8);
		break;
	default:
		from->bad = true;
	}
	return value ? base + value : 0;
}

/* How the CIE's FDEs encode their code address, in the low byte, and their LSDA, in the next. */
static uint64_t read_cie(const Dwarf_CIE *cie, bool is_32_bit)
{
	struct cursor data = { cie->augmentation_data, .is_32_bit = is_32_bit };
	uint64_t code = DW_EH_PE_absptr, lsda = DW_EH_PE_omit;

	if (*cie->augmentation != 'z')
		return lsda << 8 | code;
	data.end = data.at + cie->augmentation_data_size;
	for (const char *letter = cie->augmentation; *letter; letter++) {
		if (*letter == 'P')
			take_encoded(&data, take(&data, 1));
		else if (*letter == 'L')
			lsda = take(&data, 1);
		else if (*letter == 'R')
			code = take(&data, 1);
	}
	return lsda << 8 | code;
}

static int add_fde(struct object *object, struct cursor from, uint64_t encodings)
{
	struct fde fde = { .address = take_encoded(&from, encodings) };

	fde.size = take_encoded(&from, encodings & 0x0f);
	if (encodings >> 8 != DW_EH_PE_omit && take_leb(&from))
		fde.lsda = take_encoded(&from, encodings >> 8);
	return from.bad || !fde.size ? 0 : vec_push(&object->fdes, fde);
}

static int compare_fdes(const void *left, const void *right)
{
	const struct fde *a = left, *b = right;

	return a->address < b->address ? -1 : a->address > b->address;
}

/* An FDE follows its CIE, so one pass does. For lack of memory, the later FDEs are left out. */
static void load_fdes(struct object *object)
{
	struct elf_file *file = &object->file;
	struct map cies = { 0 };
	GElf_Shdr header;
	Elf_Data *data = elf_file_data(file, elf_file_section(file, ".eh_frame", &header));
	bool is_32_bit = gelf_getclass(file->elf) == ELFCLASS32;

	for (Dwarf_Off at = 0, next; data && at < data->d_size; at = next) {
		const uint8_t *ident = (const uint8_t *)elf_getident(file->elf, NULL);
		Dwarf_CFI_Entry entry;
		uint64_t *slot;
		int ret;

		next = UINT64_MAX;
		ret = dwarf_next_cfi(ident, data, true, at, &next, &entry);
		/* A terminator. Some linkers leave one in the middle of the section. */
		if (ret > 0)
			next = at + 4;
		if (next <= at)
			break;
		if (ret)
			continue;
		if (dwarf_cfi_cie_p(&entry)) {
			slot = map_insert(&cies, at, 0);
			if (slot)
				*slot = read_cie(&entry.cie, is_32_bit);
			continue;
		}
		slot = map_find(&cies, entry.fde.CIE_pointer, 0);
		if (slot) {
			struct cursor from = { entry.fde.start, entry.fde.end,
					       .is_32_bit = is_32_bit };

			from.address = header.sh_addr + (from.at - (const uint8_t *)data->d_buf);
			if (add_fde(object, from, *slot))
				break;
		}
	}
	map_free(&cies);
	vec_sort(&object->fdes, compare_fdes);
}

void object_load_fdes(struct object *object)
{
	object_load_code(object);
	object_load(object, OBJECT_FDES, load_fdes);
}

/* The LSDA is a header, and then each call site's start, size, landing pad and action. */
static uint64_t search_calls(struct cursor data, uint64_t function, uint64_t address)
{
	uint8_t encoding = take(&data, 1);
	uint64_t pads = encoding == DW_EH_PE_omit ? function : take_encoded(&data, encoding);
	uint64_t end;

	if (take(&data, 1) != DW_EH_PE_omit)
		take_leb(&data);
	encoding = take(&data, 1);
	end = take_leb(&data);
	for (end += data.address; !data.bad && data.address < end; take_leb(&data)) {
		uint64_t start = function + take_encoded(&data, encoding);
		uint64_t size = take_encoded(&data, encoding);
		uint64_t pad = take_encoded(&data, encoding);

		if (address - start < size)
			return pad && !data.bad ? pads + pad : 0;
	}
	return 0;
}

uint64_t landing_pad(const struct ptmod_object *object, uint64_t address)
{
	struct object *owner = object_of(object);
	struct ptmod_bytes lsda;
	const struct fde *fde;
	size_t below;

	object_load_fdes(owner);
	below = partition_point(i, 0, owner->fdes.len, owner->fdes.at[i].address <= address);
	fde = below ? &owner->fdes.at[below - 1] : NULL;
	if (!fde || !fde->lsda || address - fde->address >= fde->size ||
	    ptmod_object_bytes(object, fde->lsda, &lsda))
		return 0;
	return search_calls(
		(struct cursor){ lsda.bytes, lsda.bytes + lsda.size, fde->lsda,
				 .is_32_bit = gelf_getclass(owner->file.elf) == ELFCLASS32 },
		fde->address, address);
}
