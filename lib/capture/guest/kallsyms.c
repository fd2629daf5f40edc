// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * No symbol says where the table is, so it is found by its shape. Its parts lie in this order:
 *
 *	[offsets, base] count, names, markers, [sorted order], tokens, token index [offsets, base]
 *
 * The offsets moved to the end in Linux 6.4. A name is a length and that many token numbers, and
 * there is a marker for each 256th. Every search runs over the bytes once, or is bounded.
 */
#include "capture/guest/kallsyms.h"

#define NR_TOKENS 256
#define NAMES_PER_MARKER 256
#define MIN_SYMBOLS 1024
#define MAX_SYMBOLS (4 << 20)
#define MAX_TRIES 16
#define KERNEL_BASE 0xffffffff80000000ull

/* The digits stand for themselves, in every kernel. */
static const char digits[] = { '0', 0, '1', 0, '2', 0, '3', 0, '4', 0,
			       '5', 0, '6', 0, '7', 0, '8', 0, '9', 0 };

enum offset_kind {
	FROM_BASE,
	BELOW_BASE, /* negative ones count down from it, and the rest are per-CPU addresses */
	FROM_ITSELF,
};

struct table {
	const uint8_t *bytes;
	size_t size;
	uint64_t address;
	size_t tokens, index, markers, nr_markers, names, count_at, offsets; /* places in @bytes */
	uint32_t count;
	uint64_t base;
	enum offset_kind kind;
};

/* 0 outside the bytes. */
static uint64_t number_at(const struct table *table, size_t at, size_t size)
{
	return at <= table->size && size <= table->size - at ? load_le(table->bytes + at, size) : 0;
}

static size_t align(size_t at, size_t to)
{
	return (at + to - 1) & ~(to - 1);
}

static bool is_token_index(struct table *table, size_t index, size_t zero_at, size_t end)
{
	size_t at = table->tokens = zero_at - number_at(table, index + 2ul * '0', 2);

	table->index = index;
	for (size_t i = 0; i < NR_TOKENS; i++) {
		if (at >= end || number_at(table, index + 2 * i, 2) != at - table->tokens)
			return false;
		at += strnlen((const char *)table->bytes + at, end - at) + 1;
	}
	return at == end;
}

static bool find_tokens(struct table *table, size_t zero_at)
{
	size_t end = zero_at;

	for (int i = '0'; i < NR_TOKENS && end < table->size; i++)
		end += strnlen((const char *)table->bytes + end,
			       min_u64(table->size - end, KALLSYMS_MAX_NAME)) +
		       1;
	return end < table->size && (is_token_index(table, align(end, 8), zero_at, end) ||
				     is_token_index(table, align(end, 4), zero_at, end));
}

/* Moves *@at from a name's length to its tokens, and returns how many there are. */
static size_t take_length(const struct table *table, size_t *at)
{
	size_t length = number_at(table, (*at)++, 1);

	return length & 0x80 ? (length & 0x7f) | number_at(table, (*at)++, 1) << 7 : length;
}

static bool names_fit_markers(const struct table *table)
{
	size_t at = table->names;

	for (size_t i = 0; i < table->count && at < table->markers; i++) {
		size_t length;

		if (!(i % NAMES_PER_MARKER) &&
		    number_at(table, table->markers + i / NAMES_PER_MARKER * 4, 4) !=
			    at - table->names)
			return false;
		length = take_length(table, &at);
		at += length;
	}
	return at <= table->markers && table->markers - at < 8;
}

static bool is_marker_step(uint64_t step)
{
	return step >= 2ul * NAMES_PER_MARKER && step < 1ul * KALLSYMS_MAX_NAME * NAMES_PER_MARKER;
}

/* The count lies before the names, whose length the last marker nearly gives. */
static bool find_names(struct table *table)
{
	size_t least = number_at(table, table->markers + 4 * (table->nr_markers - 1), 4);
	int tries = 0;

	for (size_t back = align(least + 4, 4);
	     back <= table->markers && back < least + 1ul * KALLSYMS_MAX_NAME * NAMES_PER_MARKER &&
	     tries < MAX_TRIES;
	     back += 4) {
		table->count_at = table->markers - back;
		table->count = number_at(table, table->count_at, 4);
		if (align(table->count, NAMES_PER_MARKER) != table->nr_markers * NAMES_PER_MARKER)
			continue;
		tries++;
		table->names = table->count_at + (number_at(table, table->count_at + 4, 4) ? 4 : 8);
		if (names_fit_markers(table))
			return true;
	}
	return false;
}

/* Markers start at 0 and rise steadily. They are read backwards, past the sorted order. */
static bool find_markers(struct table *table)
{
	size_t at = table->tokens & ~3ul, run = 1;
	int tries = 0;

	for (; at >= 4 && table->tokens - at < 4ul * MAX_SYMBOLS && tries < MAX_TRIES; at -= 4) {
		uint64_t before = number_at(table, at - 4, 4);

		run = is_marker_step(number_at(table, at, 4) - before) ? run + 1 : 1;
		if (before || run < MIN_SYMBOLS / NAMES_PER_MARKER)
			continue;
		tries++;
		table->markers = at - 4;
		/* What follows the last marker may happen to look like one more. */
		for (table->nr_markers = run; table->nr_markers + 2 > run; table->nr_markers--) {
			if (find_names(table))
				return true;
		}
	}
	return false;
}

static uint64_t address_of(const struct table *table, size_t i)
{
	size_t at = table->offsets + 4 * i;
	int32_t offset = (int32_t)number_at(table, at, 4);

	if (table->kind == FROM_ITSELF)
		return table->address + at + offset;
	if (table->kind == FROM_BASE)
		return table->base + (uint32_t)offset;
	return offset < 0 ? table->base - 1 - offset : (uint64_t)offset;
}

/* They are sorted, and reach from the text, which lies below the table, to the table at least. */
static bool addresses_fit(const struct table *table)
{
	uint64_t last = 0, first_in_kernel = 0;

	for (size_t i = 0; i < table->count; i++) {
		uint64_t address = address_of(table, i);

		if (address < last)
			return false;
		last = address;
		if (!first_in_kernel && address >= KERNEL_BASE)
			first_in_kernel = address;
	}
	return first_in_kernel && first_in_kernel <= table->address && last > first_in_kernel &&
	       last - first_in_kernel < -KERNEL_BASE / 2;
}

static bool offsets_fit(struct table *table, size_t offsets)
{
	size_t end = offsets + 4ul * table->count;

	if (offsets > table->size || end > table->size)
		return false;
	table->offsets = offsets;
	table->base = number_at(table, align(end, 8), 8);
	if (table->base < KERNEL_BASE || table->base > table->address)
		table->kind = FROM_ITSELF;
	else
		table->kind = (int32_t)number_at(table, end - 4, 4) < 0 ? BELOW_BASE : FROM_BASE;
	return addresses_fit(table);
}

static bool find_offsets(struct table *table)
{
	return offsets_fit(table, table->count_at - 8 - align(4ul * table->count, 8)) ||
	       offsets_fit(table, table->index + 2ul * NR_TOKENS);
}

static void list_symbols(const struct table *table, kallsyms_fn *take, void *arg)
{
	size_t at = table->names;

	for (size_t i = 0; i < table->count && at < table->markers; i++) {
		size_t length = take_length(table, &at), used = 0;
		char name[KALLSYMS_MAX_NAME];

		for (size_t end = at + length; at < end; at++) {
			size_t token =
				number_at(table, table->index + 2 * number_at(table, at, 1), 2);

			for (const uint8_t *from = table->bytes + table->tokens + token;
			     *from && used < sizeof(name) - 1; from++)
				name[used++] = (char)*from;
		}
		name[used] = '\0';
		if (used > 1)
			take(arg, address_of(table, i), name[0], name + 1);
	}
}

bool kallsyms_unpack(const uint8_t *bytes, size_t size, uint64_t address, kallsyms_fn *take,
		     void *arg)
{
	struct table table = { .bytes = bytes, .size = size, .address = address };
	const uint8_t *zero = bytes;

	for (int tries = 0; tries < MAX_TRIES; tries++, zero++) {
		zero = memmem(zero, bytes + size - zero, digits, sizeof(digits));
		if (!zero)
			break;
		if (find_tokens(&table, zero - bytes) && find_markers(&table) &&
		    find_offsets(&table)) {
			list_symbols(&table, take, arg);
			return true;
		}
	}
	return false;
}
