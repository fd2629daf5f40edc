// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Parses kallsyms and perf maps. The text is a mapped file with no NUL at its end, which rules out
 * sscanf() and strtoull(). Users save these files by hand, so CRLF and a BOM are accepted.
 */
#include <fnmatch.h>

#include "image/functions.h"
#include "image/text_symbols.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define PADDING_PREFIX "__pfx_" /* names the bytes before a kernel function */

static bool is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r' || !c;
}

static void skip(struct text *text, size_t count)
{
	text->start += count;
	text->length -= count;
}

static bool take_prefix(struct text *text, const char *prefix)
{
	size_t length = strlen(prefix);

	if (text->length < length || memcmp(text->start, prefix, length))
		return false;
	skip(text, length);
	return true;
}

static void trim(struct text *text)
{
	while (text->length && is_blank(*text->start))
		skip(text, 1);
	while (text->length && is_blank(text->start[text->length - 1]))
		text->length--;
}

static struct text take_line(struct text *text)
{
	struct text line = { text->start, 0 };

	while (line.length < text->length && line.start[line.length] != '\n' &&
	       line.start[line.length] != '\r')
		line.length++;
	skip(text, min_u64(line.length + 1, text->length));
	take_prefix(&line, BYTE_ORDER_MARK);
	trim(&line);
	return line;
}

static struct text take_word(struct text *line)
{
	struct text word = { line->start, 0 };

	while (word.length < line->length && !is_blank(word.start[word.length]))
		word.length++;
	skip(line, word.length);
	trim(line);
	return word;
}

static bool take_hex(struct text *line, uint64_t *value)
{
	struct text word = take_word(line);

	if (!take_prefix(&word, "0x"))
		take_prefix(&word, "0X");
	*value = 0;
	for (size_t i = 0; i < word.length; i++) {
		unsigned int digit = word.start[i] - '0', letter = (word.start[i] | 0x20) - 'a';

		if ((digit > 9 && letter > 5) || *value >> 60)
			return false;
		*value = *value << 4 | (digit <= 9 ? digit : letter + 10);
	}
	return word.length;
}

bool text_equals(struct text text, const char *string)
{
	return take_prefix(&text, string) && !text.length;
}

bool kallsyms_next(struct text *text, struct text_symbol *symbol)
{
	while (text->length) {
		struct text line = take_line(text), type;

		symbol->line = line;
		if (!take_hex(&line, &symbol->address))
			continue;
		type = take_word(&line);
		symbol->name = take_word(&line);
		symbol->module = take_word(&line);
		if (type.length == 1 && symbol->name.length) {
			symbol->type = *type.start;
			return true;
		}
	}
	return false;
}

bool perf_map_next(struct text *text, struct text_symbol *symbol)
{
	while (text->length) {
		symbol->name = symbol->line = take_line(text);
		if (take_hex(&symbol->name, &symbol->address) &&
		    take_hex(&symbol->name, &symbol->size) && symbol->size && symbol->name.length)
			return true;
	}
	return false;
}

bool kallsyms_is_code(const struct text_symbol *symbol)
{
	return (symbol->type | 0x20) == 't' || (symbol->type | 0x20) == 'w';
}

static struct text text_of(struct object *object)
{
	struct blob *blob = &object->debug.blob;

	/* What is damaged reads as zeros, and so as no symbols. */
	for (uint64_t at = 0; at < blob->size; at += IMAGE_PIECE_SIZE)
		blob_get(blob, at, 1);
	return (struct text){ (const char *)blob->bytes, blob->size };
}

static int add(struct symbols *symbols, struct object *object, struct symbol symbol,
	       struct text name)
{
	symbol.name = pool_copy(&object->pool, name.start, min_u64(name.length, SIDEBAND_MAX_NAME));
	return symbol.name ? symbols_add(symbols, symbol) : -ENOMEM;
}

/* The linker's marks share an address with the first function after them. */
static bool is_section_mark(struct text name)
{
	return text_equals(name, "_text") || text_equals(name, "_stext") ||
	       (*name.start == '_' &&
		memmem(name.start, name.length, "_text_", strlen("_text_"))) ||
	       take_prefix(&name, "__start_") || take_prefix(&name, "__end_");
}

/* module_init() and module_exit() give a module's functions these second names. */
static bool is_module_alias(struct text name)
{
	return text_equals(name, "init_module") || text_equals(name, "cleanup_module");
}

/* kallsyms has neither sizes nor types, so the labels inside Linux's assembly are known by name. */
static bool is_inner_label(struct text name)
{
	static const char *const labels[] = {
		"entry_SYS*_stack",
		"entry_SYS*_after_hwframe",
		"entry_SYSRET*_end",
		"early_xen_iret_patch",
		"end_repeat_nmi",
		"first_nmi",
		"ftrace_call",
		"ftrace_*caller_end",
		"ftrace_*caller_op_ptr",
		"ftrace_regs_call",
		"ftrace_regs_caller_jmp",
		"native_irq_return_*",
		"nested_nmi*",
		"nmi_no_fsgsbase",
		"nmi_restore",
		"nmi_swapgs",
		"repeat_nmi",
		"restore_regs_and_return_to_kernel",
		"swapgs_restore_regs_and_return_to_usermode",
		"syscall_return_via_sysret",
		"sysret32_from_system_call",
	};
	char string[64];

	if (name.length >= sizeof(string))
		return false;
	*(char *)mempcpy(string, name.start, name.length) = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
		if (*string == *labels[i] && !fnmatch(labels[i], string, 0))
			return true;
	}
	return false;
}

int symbols_from_kallsyms(struct symbols *symbols, struct object *object)
{
	struct text text = text_of(object);
	struct text_symbol entry;

	while (kallsyms_next(&text, &entry)) {
		struct symbol symbol = {
			.address = entry.address,
			.limit = entry.address + min_u64(KALLSYMS_MAX_FUNCTION, ~entry.address),
			.rank = entry.type == 'T' ? RANK_GLOBAL : RANK_LOCAL,
		};
		struct text name = entry.name;

		if (!kallsyms_is_code(&entry) || !entry.address ||
		    take_prefix(&name, PADDING_PREFIX) || is_inner_label(name))
			continue;
		if (is_section_mark(name) || is_module_alias(name))
			symbol.rank = RANK_LABEL;
		if (add(symbols, object, symbol, name))
			return -ENOMEM;
	}
	return 0;
}

/* A map has no times. Where an address was used again, the later function is taken. */
int symbols_from_perf_map(struct symbols *symbols, struct object *object)
{
	struct text text = text_of(object);
	struct map seen = { 0 };
	struct text_symbol entry;
	int ret = 0;

	while (!ret && symbols->all.len < OBJECT_MAX_SYMBOLS && perf_map_next(&text, &entry)) {
		struct symbol symbol = { .address = entry.address, .size = entry.size };
		uint64_t *slot = map_insert(&seen, entry.address, 0);

		ret = slot ? add(symbols, object, symbol, entry.name) : -ENOMEM;
		if (!ret && *slot)
			symbols->all.at[*slot - 1] = symbols->all.at[--symbols->all.len];
		else if (!ret)
			*slot = symbols->all.len;
	}
	map_free(&seen);
	return ret;
}
