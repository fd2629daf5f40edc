// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * .eh_frame_hdr leads to a function's FDE, that to its language-specific data, and that lists its
 * calls with their landing pads. libdw reads none but the FDE, and that not for this.
 */
#include <dwarf.h>

#include "image/landing_pads.h"
#include "util/base.h"

/* Reading past the end gives zeros and sets @bad. */
struct cursor {
	const uint8_t *at, *end;
	uint64_t address; /* of @at */
	bool bad;
};

static struct cursor cursor_at(const struct ptmod_object *object, uint64_t address)
{
	struct ptmod_bytes bytes;

	if (ptmod_object_bytes(object, address, &bytes))
		return (struct cursor){ .bad = true };
	return (struct cursor){ bytes.bytes, bytes.bytes + bytes.size, address, false };
}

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
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		value = take(from, 8);
		break;
	default:
		from->bad = true;
	}
	return value ? base + value : 0;
}

/* The last FDE that starts at or before @address, or 0. */
static uint64_t find_fde(const struct ptmod_bytes *header, uint64_t address)
{
	/* The header and table as every linker writes them. */
	static const uint8_t usual[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					 DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	const size_t table = 12, row = 8;
	size_t low = 0, high;

	if (header->size < table || memcmp(header->bytes, usual, sizeof(usual)) != 0)
		return 0;
	high = min_u64(load_le(header->bytes + 8, 4), (header->size - table) / row);
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (header->address + (int32_t)load_le(header->bytes + table + middle * row, 4) <=
		    address)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? header->address + (int32_t)load_le(header->bytes + table + low * row - 4, 4) :
		     0;
}

struct encodings {
	uint8_t code, data;
};

/* Returns whether the CIE's functions can have language-specific data. */
static bool read_cie(struct cursor cie, struct encodings *encodings)
{
	const uint8_t *letter;

	take(&cie, 8);
	take(&cie, 1);
	letter = cie.at;
	while (take(&cie, 1))
		;
	if (cie.bad || *letter++ != 'z')
		return false;
	/* Two alignments, the return register and the size of what follows. */
	for (int i = 0; i < 4; i++)
		take_leb(&cie);
	*encodings = (struct encodings){ DW_EH_PE_absptr, DW_EH_PE_omit };
	for (; *letter; letter++) {
		if (*letter == 'P')
			take_encoded(&cie, take(&cie, 1));
		else if (*letter == 'L')
			encodings->data = take(&cie, 1);
		else if (*letter == 'R')
			encodings->code = take(&cie, 1);
	}
	return !cie.bad && encodings->data != DW_EH_PE_omit;
}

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

/* The same as landing_pad(), if the FDE at @at is that of @address; else 0. */
static uint64_t search_fde(const struct ptmod_object *object, uint64_t at, uint64_t address)
{
	struct cursor fde = cursor_at(object, at);
	uint64_t cie, function, size, data;
	struct encodings encodings;

	take(&fde, 4);
	cie = take(&fde, 4);
	if (!at || !cie || !read_cie(cursor_at(object, at + 4 - cie), &encodings))
		return 0;
	function = take_encoded(&fde, encodings.code);
	size = take_encoded(&fde, encodings.code & 0x0f);
	take_leb(&fde);
	data = take_encoded(&fde, encodings.data);
	if (fde.bad || !data || address - function >= size)
		return 0;
	return search_calls(cursor_at(object, data), function, address);
}

uint64_t landing_pad(const struct ptmod_object *object, uint64_t address)
{
	struct ptmod_bytes section;
	uint64_t pad = 0;

	if (!ptmod_object_section(object, ".eh_frame_hdr", &section))
		return search_fde(object, find_fde(&section, address), address);
	/* A static program has no such index. */
	if (ptmod_object_section(object, ".eh_frame", &section))
		return 0;
	for (uint64_t at = 0; !pad && at + 8 <= section.size;
	     at += 4 + load_le(section.bytes + at, 4))
		pad = search_fde(object, section.address + at, address);
	return pad;
}
