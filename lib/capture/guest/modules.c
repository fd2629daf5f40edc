// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The list may hold anything: all modules share one budget of symbols and pages to look at. */
#include <stdio.h>

#include "capture/guest/modules.h"

#define MAX_MODULES 1024
#define MAX_SYMBOLS_AND_PAGES (1 << 19)
#define MAX_NAME 256

static bool is_function(const Elf64_Sym *symbol)
{
	return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_value >= LINUX_KERNEL_BASE;
}

void linux_module_symbols(const struct guest_linux *kernel, const struct linux_module *module,
			  guest_text *text)
{
	char name[MAX_NAME];

	for (size_t i = 0; i < module->nr_symbols; i++) {
		if (!is_function(&module->symbols[i]))
			continue;
		linux_string(kernel, module->strings + module->symbols[i].st_name, name,
			     sizeof(name));
		guest_text_add_symbol(text, module->symbols[i].st_value, 't', name);
	}
}

static void add_pages(const struct linux_module *module, uint32_t number, struct map *pages,
		      size_t *budget)
{
	for (size_t i = 0; i < module->nr_symbols; i++) {
		const Elf64_Sym *symbol = &module->symbols[i];

		for (uint64_t page = symbol->st_value / GUEST_PAGE_SIZE;
		     is_function(symbol) && *budget &&
		     page * GUEST_PAGE_SIZE < symbol->st_value + symbol->st_size;
		     page++, --*budget) {
			uint64_t *slot = map_insert(pages, page, 0);

			if (slot)
				*slot = number;
		}
	}
}

void linux_list_modules(const struct guest_linux *kernel, linux_module_fn *take, void *arg,
			struct map *pages)
{
	uint64_t head = kernel->symbols[LINUX_MODULES], link = head;
	size_t budget = MAX_SYMBOLS_AND_PAGES;

	for (int i = 0; i < MAX_MODULES && head && kernel->fields[MODULE_LIST] >= 0; i++) {
		char name[LINUX_MODULE_NAME_SIZE];
		struct linux_module module;
		uint64_t base, table;
		Elf64_Sym *symbols;
		size_t count;

		if (!linux_read(kernel, link, &link, sizeof(link)) || link == head)
			break;
		base = link - kernel->fields[MODULE_LIST];
		table = linux_get(kernel, base, MODULE_SYMBOLS, 8);
		count = linux_get(kernel, table, SYMBOLS_COUNT, 4);
		symbols = count && count <= budget ? calloc(count, sizeof(*symbols)) : NULL;
		if (!symbols)
			continue;
		budget -= count;
		module = (struct linux_module){
			.symbols = symbols,
			.nr_symbols = count,
			.strings = linux_get(kernel, table, SYMBOLS_STRINGS, 8),
		};
		linux_string(kernel, base + kernel->fields[MODULE_NAME], name, sizeof(name));
		snprintf(module.name, sizeof(module.name), "[%s]", name);
		if (linux_read(kernel, linux_get(kernel, table, SYMBOLS_TABLE, 8), symbols,
			       count * sizeof(*symbols)))
			add_pages(&module, take(arg, &module), pages, &budget);
		free(symbols);
	}
}
