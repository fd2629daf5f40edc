// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Reads the pclntab of Go 1.18 and later. It is untrusted: every read is checked against its end,
 * functions must ascend and lie in code, and the work is bounded by the size of that code.
 */
#include "image/go_table.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define MODULE_TEXT_WORD 22 /* of runtime.moduledata */
#define MAX_NAME 8192
#define MAX_LINES (32 << 20)

/* The words that follow the header's first 8 bytes. From NAMES on they are offsets of tables. */
enum header_word {
	NR_FUNCTIONS,
	NR_FILES,
	TEXT,
	NAMES,
	UNITS,
	FILES,
	VALUES,
	FUNCTIONS,
	NR_WORDS
};

/* Offsets in a function's record. */
enum {
	RECORD_NAME = 4,
	RECORD_FILES = 20,
	RECORD_LINES = 24,
	RECORD_UNIT = 32,
	RECORD_SIZE = 36
};

struct table {
	struct object *object;
	const uint8_t *bytes;
	uint64_t size, address;
	uint64_t header[NR_WORDS];
	size_t word_size;
};

struct go_function {
	uint64_t start, end;
	const uint8_t *record;
};

/* Steps through a list of values, each of which holds up to an address. */
struct values {
	uint64_t at, end;
	uint32_t value;
};

static const uint8_t *bytes_at(const struct table *table, enum header_word part, uint64_t offset,
			       size_t size)
{
	offset += table->header[part];
	return offset < table->size && size <= table->size - offset ? table->bytes + offset : NULL;
}

static const char *string_at(const struct table *table, enum header_word part, uint32_t offset)
{
	const uint8_t *text = bytes_at(table, part, offset, 1);

	if (!text || !*text ||
	    !memchr(text, 0, min_u64(MAX_NAME, table->bytes + table->size - text)))
		return NULL;
	return (const char *)text;
}

static bool read_header(struct table *table)
{
	const uint8_t *bytes = table->bytes;

	if (table->size < 8 + sizeof(table->header) ||
	    (load_le(bytes, 4) != MAGIC_1_18 && load_le(bytes, 4) != MAGIC_1_20) ||
	    memcmp(bytes + 4, "\0\0\1", 3) || (bytes[7] != 4 && bytes[7] != 8))
		return false;
	table->word_size = bytes[7];
	for (size_t i = 0; i < NR_WORDS; i++) {
		table->header[i] = load_le(bytes + 8 + i * table->word_size, table->word_size);
		if (i != TEXT && (table->header[i] >= table->size || !table->header[i]))
			return false;
	}
	return true;
}

static bool find_in_section(struct table *table, const char *name)
{
	struct elf_file *file = &table->object->file;
	GElf_Shdr header;
	Elf_Data *data = elf_file_data(file, elf_file_section(file, name, &header));

	for (size_t at = 0; data && at < data->d_size; at += 4) {
		table->bytes = (const uint8_t *)data->d_buf + at;
		table->size = data->d_size - at;
		table->address = header.sh_addr + at;
		if (read_header(table))
			return true;
	}
	return false;
}

/* In a PIE, some linkers leave a pointer's value to its relocation. */
static uint64_t relocated(struct elf_file *file, uint64_t address)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	const char *name;
	GElf_Rela entry;

	while ((section = elf_file_next(file, section, &header, &name))) {
		bool dynamic = header.sh_type == SHT_RELA && header.sh_flags & SHF_ALLOC;
		Elf_Data *data = dynamic ? elf_file_data(file, section) : NULL;

		for (int i = 0; data && gelf_getrela(data, i, &entry); i++) {
			if (entry.r_offset == address &&
			    GELF_R_TYPE(entry.r_info) == R_X86_64_RELATIVE)
				return entry.r_addend;
		}
		if (data)
			break;
	}
	return 0;
}

/* With cgo, Go's code does not start where .text does. Go 1.26 took this out of the header. */
static uint64_t text_start(const struct table *table)
{
	size_t word = table->word_size, offset = MODULE_TEXT_WORD * word;
	struct elf_file *file = &table->object->file;
	uint64_t text = table->header[TEXT] ?: relocated(file, table->address + 8 + TEXT * word);
	GElf_Shdr header;
	Elf_Data *module = elf_file_data(file, elf_file_section(file, ".go.module", &header));

	if (text || !module || module->d_size < offset + word)
		return text;
	return load_le((const uint8_t *)module->d_buf + offset, word) ?:
		       relocated(file, header.sh_addr + offset);
}

static bool open_table(struct table *table, struct object *object)
{
	GElf_Shdr header;

	table->object = object;
	/* The C linker merges a PIE's table into .data.rel.ro. */
	if (!find_in_section(table, ".gopclntab") &&
	    !find_in_section(table, ".data.rel.ro.gopclntab") &&
	    !(elf_file_section(&object->file, ".go.buildinfo", &header) &&
	      find_in_section(table, ".data.rel.ro")))
		return false;
	table->header[TEXT] = text_start(table);
	return table->header[TEXT];
}

/* False past the last function, and at one that is damaged. */
static bool function_at(const struct table *table, uint64_t index, struct go_function *function)
{
	const uint8_t *entry = bytes_at(table, FUNCTIONS, index * 8, 12);
	const struct segment *segment;

	if (!entry || index >= table->header[NR_FUNCTIONS])
		return false;
	function->start = table->header[TEXT] + load_le(entry, 4);
	function->end = table->header[TEXT] + load_le(entry + 8, 4);
	function->record = bytes_at(table, FUNCTIONS, load_le(entry + 4, 4), RECORD_SIZE);
	segment = object_segment(table->object, function->start);
	return function->record && !memcmp(function->record, entry, 4) && segment &&
	       segment->executable && function->start <= function->end &&
	       function->end - segment->address <= segment->size;
}

int symbols_from_go(struct symbols *symbols, struct object *object)
{
	struct go_function function;
	struct table table;

	if (!open_table(&table, object))
		return 0;
	for (uint64_t i = 0; function_at(&table, i, &function); i++) {
		struct symbol symbol = {
			.name = string_at(&table, NAMES, load_le(function.record + RECORD_NAME, 4)),
			.address = function.start,
			.size = function.end - function.start,
			.rank = RANK_GLOBAL,
		};

		if (symbol.name && symbol.size && symbols_add(symbols, symbol))
			return -ENOMEM;
	}
	return 0;
}

/* 0 if it is damaged, which ends a list. */
static uint32_t take_varint(const struct table *table, uint64_t *at)
{
	uint32_t value = 0;

	for (int shift = 0; shift < 32; shift += 7) {
		const uint8_t *byte = bytes_at(table, VALUES, (*at)++, 1);

		if (!byte)
			break;
		value |= (uint32_t)(*byte & 0x7f) << shift;
		if (*byte < 0x80)
			return value;
	}
	return 0;
}

/* Moves on to the value that holds at @address. */
static bool seek_value(const struct table *table, struct values *values, uint64_t address)
{
	while (values->end <= address) {
		uint32_t change = values->at ? take_varint(table, &values->at) : 0;
		uint32_t length = change ? take_varint(table, &values->at) : 0;

		if (!length || values->end + length < length)
			return false;
		values->value += change >> 1 ^ -(change & 1);
		values->end += length;
	}
	return true;
}

static int add_lines(const struct table *table, const struct go_function *function)
{
	struct values files = { load_le(function->record + RECORD_FILES, 4), function->start, -1 };
	struct values lines = { load_le(function->record + RECORD_LINES, 4), function->start, -1 };
	uint64_t unit = load_le(function->record + RECORD_UNIT, 4), at = function->start;
	struct object *object = table->object;

	while (at < function->end && object->lines.len < MAX_LINES &&
	       seek_value(table, &files, at) && seek_value(table, &lines, at)) {
		const uint8_t *file = bytes_at(table, UNITS, (unit + files.value) * 4, 4);
		const char *path = file ? string_at(table, FILES, load_le(file, 4)) : NULL;
		struct ptmod_line line = {
			.address = at,
			.size = min_u64(min_u64(files.end, lines.end), function->end) - at,
			.line = lines.value,
			.file = path,
			.statement = true,
		};

		if (path && (int32_t)line.line > 0 && vec_push(&object->lines, line))
			return -ENOMEM;
		at += line.size;
	}
	return 0;
}

int lines_from_go(struct object *object)
{
	struct go_function function;
	struct table table;

	if (!open_table(&table, object))
		return 0;
	for (uint64_t i = 0; function_at(&table, i, &function); i++) {
		if (add_lines(&table, &function))
			return -ENOMEM;
	}
	return 0;
}
