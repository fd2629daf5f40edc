// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The text, symbol and source line of an instruction. A trace repeats few instructions many times,
 * so results are kept in a direct-mapped cache, where one lasts until the next look-up.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ptmod/listing.h>

#include "x86/disassemble.h"
#include "util/map.h"
#include "util/vec.h"

#define CACHE_SIZE 16384
#define MAX_TEXT 128
/* Of one file, and of all together. Lines beyond are shown by their number alone. */
#define MAX_SOURCE_BYTES (64 << 20)
#define MAX_ALL_SOURCE_BYTES (256 << 20)

struct entry {
	uint64_t ip;
	uint32_t mapping;
	uint8_t mode;
	uint8_t code[INSN_MAX_LENGTH]; /* code can change under one mapping */
	struct ptmod_listed listed;
	char text[MAX_TEXT];
};

struct source_file {
	char *text;
	VEC(uint32_t) starts; /* of each line, and one past the end of the last */
};

struct ptmod_listing {
	struct ptmod_trace *trace;
	struct ptmod_listing_opts opts;
	ZydisFormatter formatter;
	VEC(struct source_file) files;
	struct map file_index;
	size_t source_bytes;
	struct entry cache[CACHE_SIZE];
};

int ptmod_listing_open(struct ptmod_listing **result, struct ptmod_trace *trace,
		       const struct ptmod_listing_opts *opts, struct ptmod_error *err)
{
	static const ZydisFormatterProperty unpadded[] = {
		ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
		ZYDIS_FORMATTER_PROP_DISP_PADDING,
		ZYDIS_FORMATTER_PROP_IMM_PADDING,
	};
	struct ptmod_listing *listing = calloc(1, sizeof(*listing));
	int status;

	if (!listing)
		return error_nomem(err);
	status = sized_import(&listing->opts, sizeof(listing->opts), opts, err);
	if (status) {
		free(listing);
		return status;
	}
	listing->trace = trace;
	ZydisFormatterInit(&listing->formatter, listing->opts.att ? ZYDIS_FORMATTER_STYLE_ATT :
								    ZYDIS_FORMATTER_STYLE_INTEL);
	ZydisFormatterSetProperty(&listing->formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, false);
	for (size_t i = 0; i < ARRAY_SIZE(unpadded); i++)
		ZydisFormatterSetProperty(&listing->formatter, unpadded[i], ZYDIS_PADDING_DISABLED);
	*result = listing;
	return 0;
}

static void format_insn(const struct ptmod_listing *listing, struct entry *entry, size_t length)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction insn;
	char *to = entry->text;

	if (disassemble(entry->code, length, entry->mode, &insn, operands) &&
	    ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&listing->formatter, &insn, operands,
							 insn.operand_count_visible, entry->text,
							 sizeof(entry->text), entry->ip, NULL)))
		return;
	/* An instruction that is newer than Zydis. */
	to = stpcpy(to, ".byte");
	for (size_t i = 0; i < length; i++)
		to += sprintf(to, "%c0x%02x", i ? ',' : ' ', entry->code[i]);
}

static void add_symbols(const struct ptmod_listing *listing, struct entry *entry, uint64_t target)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(listing->trace, entry->mapping);
	struct ptmod_listed *listed = &entry->listed;

	*listed = (struct ptmod_listed){ .text = entry->text };
	if (!mapping)
		return;
	listed->function = ptmod_function_at(listing->trace, entry->mapping, entry->ip);
	if (listed->function)
		listed->offset = entry->ip - mapping->bias - listed->function->address;
	if (target >= mapping->first && target <= mapping->last)
		listed->target = ptmod_function_at(listing->trace, entry->mapping, target);
	if (listed->target && listed->target->address + mapping->bias != target)
		listed->target = NULL;
	if (listing->opts.source &&
	    ptmod_source_at(listing->trace, entry->mapping, entry->ip, &listed->source))
		listed->source.file = NULL;
}

const struct ptmod_listed *ptmod_listing_insn(struct ptmod_listing *listing,
					      const struct ptmod_block *block, size_t offset,
					      size_t length)
{
	uint64_t ip = block->ip + offset;
	struct entry *entry = &listing->cache[(ip / 2 + ip % 2 * 31777 + (ip >> 17)) % CACHE_SIZE];

	length = min_u64(length, INSN_MAX_LENGTH);
	if (likely(entry->ip == ip && entry->mapping == block->mapping &&
		   entry->mode == block->mode &&
		   !memcmp(entry->code, block->code + offset, length)))
		return &entry->listed;
	entry->ip = ip;
	entry->mapping = block->mapping;
	entry->mode = block->mode;
	memcpy(entry->code, block->code + offset, length);
	format_insn(listing, entry, length);
	add_symbols(listing, entry, offset + length == block->nr_bytes ? block->target : 0);
	return &entry->listed;
}

/* The path comes from the trace, so it may name a device or a pipe: those are not opened. */
static ssize_t read_file(const char *path, char **text, size_t room)
{
	struct stat status;
	ssize_t size = -1;
	int fd;

	if (stat(path, &status) || !S_ISREG(status.st_mode) || (size_t)status.st_size > room)
		return -1;
	fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return -1;
	*text = malloc(status.st_size + 1);
	if (*text)
		size = read(fd, *text, status.st_size);
	close(fd);
	return size;
}

/* A file that cannot be read keeps its empty entry, so that it is tried only once. */
static void load_source(struct ptmod_listing *listing, struct source_file *file, const char *path)
{
	ssize_t size =
		read_file(path, &file->text,
			  min_u64(MAX_SOURCE_BYTES, MAX_ALL_SOURCE_BYTES - listing->source_bytes));

	if (size <= 0)
		return;
	listing->source_bytes += size;
	if (file->text[size - 1] != '\n')
		file->text[size++] = '\n';
	for (ssize_t i = 0; i <= size; i++) {
		if ((!i || file->text[i - 1] == '\n') && vec_push(&file->starts, i))
			return;
	}
}

const char *ptmod_listing_line(struct ptmod_listing *listing, const struct ptmod_source *source,
			       size_t *size)
{
	uint64_t *index = map_insert(&listing->file_index, (uintptr_t)source->file, 0);
	const struct source_file *file;
	const char *text;

	if (!index || !source->file)
		return NULL;
	if (!*index) {
		if (vec_push(&listing->files, (struct source_file){ 0 }))
			return NULL;
		*index = listing->files.len;
		load_source(listing, &listing->files.at[*index - 1], source->file);
	}
	file = &listing->files.at[*index - 1];
	if (!source->line || source->line >= file->starts.len)
		return NULL;
	text = file->text + file->starts.at[source->line - 1];
	*size = file->starts.at[source->line] - file->starts.at[source->line - 1] - 1;
	*size -= *size && text[*size - 1] == '\r';
	return text;
}

void ptmod_listing_close(struct ptmod_listing *listing)
{
	if (!listing)
		return;
	vec_for_each(file, &listing->files) {
		free(file->text);
		vec_free(&file->starts);
	}
	vec_free(&listing->files);
	map_free(&listing->file_index);
	free(listing);
}
