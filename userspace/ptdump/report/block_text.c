// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Formats instructions. Disassembly is slow and blocks repeat, so their text is cached. */
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "report/block_text.h"

#define PLACE_WIDTH 28
#define BYTES_WIDTH 22
#define SLOT_BITS 18
/* When this is full, all is forgotten. */
#define CACHE_SIZE (64 << 20)

/* Code can change under one mapping, so it is part of the key. The text and the insns follow it. */
struct cached_block {
	uint64_t ip;
	struct block_text text;
	uint32_t mapping;
	uint16_t nr_bytes;
	uint8_t mode;
	bool speculative;
	uint8_t code[];
};

static struct {
	char *bytes;
	size_t used;
	uint32_t slots[1 << SLOT_BITS]; /* offsets into @bytes; nothing lies at 0 */
} cache;

static void print_place(const struct ptmod_listed *listed)
{
	size_t width = out_text(listed->function->name);
	char *start = out_reserve(2 * PUT_MAX), *to = start;

	if (listed->offset)
		to = put_hex(mempcpy(to, "+0x", 3), listed->offset);
	out_commit(to);
	width += to - start;
	out_spaces(width < PLACE_WIDTH ? PLACE_WIDTH - width + 2 : 2);
}

static void print_line(const struct insn_style *style, uint64_t ip,
		       const struct ptmod_listed *listed, const char *bytes, bool speculative)
{
	out_commit(mempcpy(put_hex16(out_reserve(2 * PUT_MAX), ip), speculative ? "? " : "  ", 2));
	if (listed->function)
		print_place(listed);
	if (style->bytes)
		out_printf("%-*s  ", BYTES_WIDTH, bytes);
	out_str(listed->text);
	if (listed->target) {
		out_str(" <");
		out_text(listed->target->name);
		out_char('>');
	}
	out_char('\n');
}

static void json_insn(uint64_t ip, const struct ptmod_listed *listed, const char *bytes,
		      bool speculative)
{
	json_address("ip", ip);
	json_string("text", listed->text);
	json_string("bytes", bytes);
	if (listed->function) {
		json_string("function", listed->function->name);
		json_u64("offset", listed->offset);
	}
	if (listed->source.file) {
		json_string("file", listed->source.file);
		json_u64("line", listed->source.line);
	}
	if (speculative)
		json_bool("speculative", true);
}

void print_insn_text(const struct insn_style *style, const struct ptmod_block *block, size_t offset,
		     size_t length, bool speculative)
{
	const struct ptmod_listed *listed =
		ptmod_listing_insn(style->listing, block, offset, length);
	char bytes[2 * UINT8_MAX + 1];

	*put_hex_bytes(bytes, block->code + offset, length) = '\0';
	if (input.json)
		json_insn(block->ip + offset, listed, bytes, speculative);
	else
		print_line(style, block->ip + offset, listed, bytes, speculative);
}

static const char *capture_block(const struct insn_style *style, const struct ptmod_block *block,
				 bool speculative, struct insn_text *insns, size_t *size)
{
	size_t offset = 0;

	out_begin_capture();
	for (size_t i = 0; i < block->nr_insns; offset += block->lengths[i++]) {
		const struct ptmod_listed *listed =
			ptmod_listing_insn(style->listing, block, offset, block->lengths[i]);
		const char *start = out_reserve(0);

		insns[i] = (struct insn_text){ listed->source.file, listed->source.line, 0 };
		json_begin_members();
		print_insn_text(style, block, offset, block->lengths[i], speculative);
		json_end_members();
		insns[i].size = out_reserve(0) - start;
	}
	return out_end_capture(size);
}

static size_t align(size_t size)
{
	return size + -size % sizeof(uint64_t);
}

static const struct block_text *cache_block(const struct insn_style *style,
					    const struct ptmod_block *block, bool speculative,
					    uint32_t *slot)
{
	size_t size, insns_size = block->nr_insns * sizeof(struct insn_text), head_size;
	struct insn_text insns[UINT8_MAX];
	const char *text = capture_block(style, block, speculative, insns, &size);
	struct cached_block *cached;

	if (!text)
		return NULL;
	head_size = align(sizeof(*cached) + block->nr_bytes + size);
	if (!cache.bytes || cache.used + head_size + insns_size > CACHE_SIZE) {
		if (cache.bytes)
			memset(cache.slots, 0, sizeof(cache.slots));
		cache.bytes = cache.bytes ?: cli_need(malloc(CACHE_SIZE));
		cache.used = align(1);
	}
	*slot = cache.used;
	cache.used += head_size + insns_size;
	cached = (struct cached_block *)(cache.bytes + *slot);
	*cached = (struct cached_block){ .ip = block->ip,
					 .text.size = size,
					 .mapping = block->mapping,
					 .nr_bytes = block->nr_bytes,
					 .mode = block->mode,
					 .speculative = speculative };
	cached->text.text = memcpy(mempcpy(cached->code, block->code, block->nr_bytes), text, size);
	cached->text.insns = memcpy((char *)cached + head_size, insns, insns_size);
	return &cached->text;
}

const struct block_text *block_text_of(const struct insn_style *style,
				       const struct ptmod_block *block, bool speculative)
{
	uint32_t *slot =
		&cache.slots[(block->ip + block->mapping * 0x9e3779b9ull) * 0x9e3779b97f4a7c15ull >>
			     (64 - SLOT_BITS)];
	const struct cached_block *cached =
		*slot ? (struct cached_block *)(cache.bytes + *slot) : NULL;

	if (cached && cached->ip == block->ip && cached->mapping == block->mapping &&
	    cached->nr_bytes == block->nr_bytes && cached->mode == block->mode &&
	    cached->speculative == speculative &&
	    !memcmp(cached->code, block->code, block->nr_bytes))
		return &cached->text;
	return cache_block(style, block, speculative, slot);
}
