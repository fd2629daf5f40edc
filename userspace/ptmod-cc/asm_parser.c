// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Reads just enough of a compiler's assembly: where instructions are, and what jumps where. */
#include <ctype.h>
#include <err.h>

#include "cc.h"

struct label {
	const char *name;
	size_t size;
	size_t unit; /* that follows it */
};

struct reader {
	struct assembly *assembly;
	struct label *labels;
	size_t nr_labels;
	uint32_t flags; /* for the next unit */
	bool after_prefix; /* the next instruction belongs to the last unit */
	bool in_tls_call; /* so do all up to a call: the linker rewrites them as one */
};

void assembly_read(struct assembly *assembly, FILE *file)
{
	size_t room = 0;
	char *line = NULL;
	ssize_t size;

	while ((size = getline(&line, &room, file)) > 0) {
		char *copy = need(strndup(line, size - (line[size - 1] == '\n')));

		if (vec_push(&assembly->lines, copy))
			need(NULL);
	}
	if (!feof(file))
		err(EXIT_FAILURE, "cannot read the compiler's assembly");
	free(line);
}

void assembly_free(struct assembly *assembly)
{
	for (size_t i = 0; i < assembly->lines.len; i++)
		free(assembly->lines.at[i]);
	vec_free(&assembly->lines);
	free(assembly->units);
	free(assembly->extents);
}

static const char *skip_space(const char *text)
{
	return text + strspn(text, " \t\r");
}

static size_t word_size(const char *text)
{
	const char *end = text;

	if (*text == '"' && strchr(text + 1, '"'))
		return strchr(text + 1, '"') + 1 - text;
	while (isalnum((unsigned char)*end) || (*end && strchr("._$", *end)) || *end & 0x80)
		end++;
	return end - text;
}

static const char *after_word(const char *text)
{
	return skip_space(text + word_size(text));
}

/* @words has a space before and after each. */
static bool word_is(const char *text, const char *words)
{
	size_t size = word_size(text);

	for (const char *at = words; size && at[1]; at = strchr(at + 1, ' ')) {
		if (!strncmp(at + 1, text, size) && at[size + 1] == ' ')
			return true;
	}
	return false;
}

static bool is_empty(const char *text)
{
	text += strspn(text, " \t\r;");
	return !*text || *text == '#';
}

bool assembly_is_compiled(const struct assembly *assembly)
{
	for (size_t i = 0; i < assembly->lines.len; i++) {
		const char *text = skip_space(assembly->lines.at[i]);

		if (word_is(text, " .file ") && *after_word(text) == '"')
			return !strcasestr(text, ".s\"") && !strcasestr(text, ".asm\"");
		if (!is_empty(text) && !word_is(text, " .text .intel_syntax "))
			break;
	}
	return false;
}

static void add_unit(struct reader *reader, size_t first, size_t last, uint32_t flags)
{
	struct assembly *assembly = reader->assembly;

	assembly->extents[assembly->nr_units] = (struct extent){ first, last };
	assembly->units[assembly->nr_units++] = (struct ptmod_unit){
		.flags = reader->flags | flags,
		.next = PTMOD_UNIT_NONE,
		.target = PTMOD_UNIT_NONE,
	};
	reader->flags = 0;
}

static bool is_prefix(const char *text)
{
	while (word_is(text, " lock rep repe repz repne repnz rex rex64 data16 addr32 notrack bnd "
			     "xacquire xrelease cs ds es fs gs ss ")) {
		text = after_word(text);
		text += strspn(text, "; \t");
	}
	return is_empty(text);
}

static void add_instruction(struct reader *reader, size_t line, const char *text)
{
	struct assembly *assembly = reader->assembly;

	if (reader->after_prefix || reader->in_tls_call)
		assembly->extents[assembly->nr_units - 1].last = line;
	else
		add_unit(reader, line, line, 0);
	reader->flags = 0;
	reader->after_prefix = is_prefix(text);
	if (strcasestr(text, "@tlsgd") || strcasestr(text, "@tlsld")) {
		/* In a program, the linker turns the call into a load from %fs:0. */
		assembly->units[assembly->nr_units - 1].before = PTMOD_REGISTER_FS;
		reader->in_tls_call = true;
	} else if (word_is(text, " call callq ") || word_is(after_word(text), " call callq ")) {
		reader->in_tls_call = false;
	}
}

static void add_label(struct reader *reader, size_t line, const char *text)
{
	reader->labels[reader->nr_labels++] =
		(struct label){ text, word_size(text), reader->assembly->nr_units };
	reader->flags &= ~PTMOD_UNIT_FIXED;
	if (!starts_with(text, ".L"))
		reader->flags |= PTMOD_UNIT_ENTRY;
	if (!is_empty(after_word(text) + 1) && *skip_space(after_word(text) + 1) != '.')
		add_unit(reader, line, line, PTMOD_UNIT_OPAQUE);
}

static bool changes_section(const char *text)
{
	return word_is(text, " .text .data .bss .section .pushsection .popsection .previous ");
}

static void add_directive(struct reader *reader, size_t line, const char *text)
{
	struct assembly *assembly = reader->assembly;
	struct extent *latest = assembly->extents + assembly->nr_units - !!assembly->nr_units;

	if (word_is(text, " .byte .value .word .short .long .quad "))
		reader->flags |= PTMOD_UNIT_FIXED; /* these may be prefixes */
	else if (changes_section(text))
		reader->flags &= ~PTMOD_UNIT_FIXED;
	/* What is added after an instruction must come after the notes on its effect. */
	else if (starts_with(text, ".cfi_") && !word_is(text, " .cfi_endproc .cfi_startproc ") &&
		 assembly->nr_units && latest->last + 1 == line)
		latest->last = line;
}

/* No directive, label or jump: nothing that could depend on where its instructions lie. */
static bool is_plain(const char *text)
{
	bool statement = true;

	for (const char *at = text; *at && *at != '#'; at++) {
		if (strchr("./={", *at) || (*at == ':' && (at < text + 3 || at[-3] != '%')) ||
		    (statement && (tolower(*at) == 'j' || starts_with(at, "loop"))))
			return false;
		statement = *at == ';' || (statement && isspace((unsigned char)*at));
	}
	return true;
}

/* Inline assembly that is not plain becomes one unit. Returns the last line that was used up. */
static size_t add_inline(struct reader *reader, size_t first)
{
	const struct assembly *assembly = reader->assembly;
	size_t last = first;
	bool plain = true;

	while (last + 1 < assembly->lines.len &&
	       !starts_with(skip_space(assembly->lines.at[last]), "#NO_APP"))
		plain &= is_plain(assembly->lines.at[++last]);
	if (plain)
		return first;
	if (reader->after_prefix)
		assembly->extents[assembly->nr_units - 1].last = last;
	else
		add_unit(reader, first, last, PTMOD_UNIT_OPAQUE);
	reader->after_prefix = false;
	return last;
}

/* clang does not put #APP around assembly outside functions. */
static size_t skip_file_scope(const struct assembly *assembly, size_t line)
{
	while (line + 1 < assembly->lines.len &&
	       !strstr(assembly->lines.at[line], "# End of file scope inline assembly"))
		line++;
	return line;
}

static void read_statements(struct reader *reader)
{
	const struct assembly *assembly = reader->assembly;

	for (size_t i = 0; i < assembly->lines.len; i++) {
		const char *text = skip_space(assembly->lines.at[i]);

		if (starts_with(text, "#APP"))
			i = add_inline(reader, i);
		else if (starts_with(text, "# Start of file scope inline assembly"))
			i = skip_file_scope(assembly, i);
		else if (is_empty(text))
			continue;
		else if (*after_word(text) == ':')
			add_label(reader, i, text);
		else if (*text == '.' || *after_word(text) == '=')
			add_directive(reader, i, text);
		else
			add_instruction(reader, i, text);
	}
}

static int by_name(const void *one, const void *other)
{
	const struct label *a = one, *b = other;

	if (a->size != b->size)
		return a->size < b->size ? -1 : 1;
	return memcmp(a->name, b->name, a->size);
}

static uint32_t unit_at(const struct reader *reader, const char *name)
{
	struct label key = { name, word_size(name), 0 };
	const struct label *label =
		bsearch(&key, reader->labels, reader->nr_labels, sizeof(key), by_name);

	return label && label->unit < reader->assembly->nr_units ? label->unit : PTMOD_UNIT_NONE;
}

/* A label whose address is taken can be reached by a jump table, an exception or anything. */
static void note_references(const struct reader *reader, const char *text)
{
	for (const char *at = text; (at = strstr(at, ".L")); at += word_size(at)) {
		uint32_t unit = unit_at(reader, at);

		/* gcc's .LEHB and .LEHE only bound the calls that may throw. */
		if (unit != PTMOD_UNIT_NONE && *after_word(at) != ':' && !starts_with(at, ".LEH"))
			reader->assembly->units[unit].flags |= PTMOD_UNIT_ENTRY;
	}
}

static void read_references(const struct reader *reader)
{
	const struct assembly *assembly = reader->assembly;
	bool in_debug_info = false;
	size_t unit = 0;

	for (size_t i = 0; i < assembly->lines.len; i++) {
		const char *text = skip_space(assembly->lines.at[i]), *operand = after_word(text);

		while (unit < assembly->nr_units && assembly->extents[unit].last < i)
			unit++;
		if (changes_section(text))
			in_debug_info = starts_with(operand, ".debug");
		else if (in_debug_info || is_empty(text) || word_is(text, " .loc .size "))
			continue;
		else if (*text == 'j' && starts_with(operand, ".L") &&
			 is_empty(after_word(operand)) && unit < assembly->nr_units &&
			 assembly->extents[unit].first == i)
			assembly->units[unit].target = unit_at(reader, operand);
		else
			note_references(reader, text);
	}
}

void assembly_find_units(struct assembly *assembly)
{
	struct reader reader = { .assembly = assembly };

	assembly->units = need(calloc(assembly->lines.len + 1, sizeof(*assembly->units)));
	assembly->extents = need(calloc(assembly->lines.len + 1, sizeof(*assembly->extents)));
	reader.labels = need(calloc(assembly->lines.len + 1, sizeof(*reader.labels)));
	read_statements(&reader);
	qsort(reader.labels, reader.nr_labels, sizeof(*reader.labels), by_name);
	read_references(&reader);
	free(reader.labels);
}
