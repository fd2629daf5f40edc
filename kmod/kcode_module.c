// SPDX-License-Identifier: GPL-2.0
/*
 * What a module brings and takes away, as records.
 *
 * Called from the last of the module notifiers. At MODULE_STATE_COMING the text is then patched and
 * has not run. Later patches are text pokes, which perf reports; the records are dated before the
 * copy, so that a poke during it counts as later.
 */
#include <linux/ctype.h>
#include <linux/uaccess.h>
#include <asm/tsc.h>

#include "compat.h"
#include "kcode_module.h"

enum part {
	PART_TEXT,
	PART_INIT_TEXT,
	PART_CONSTANTS,
};

struct area {
	void *base;
	size_t size;
};

struct batch {
	struct list_head entries;
	const struct module *mod;
	u64 tsc;
	bool whole;
};

static struct area module_part(const struct module *mod, enum part part)
{
#ifdef HAVE_MODULE_MEMORY
	static const enum mod_mem_type types[] = { MOD_TEXT, MOD_INIT_TEXT, MOD_RODATA };

	return (struct area){ mod->mem[types[part]].base, mod->mem[types[part]].size };
#else
	const struct module_layout *layout =
		part == PART_INIT_TEXT ? &mod->init_layout : &mod->core_layout;

	if (part == PART_CONSTANTS)
		return (struct area){ layout->base + layout->text_size,
				      layout->ro_size - layout->text_size };
	return (struct area){ layout->base, layout->text_size };
#endif
}

/* Return: page number @index of the module's ITS thunks, or NULL past the last. */
static void *module_its_page(const struct module *mod, int index)
{
#if defined(CONFIG_MITIGATION_ITS) && defined(HAVE_ITS_PAGE_ARRAY)
	return index < mod->its_num_pages ? mod->its_page_array[index] : NULL;
#elif defined(CONFIG_MITIGATION_ITS) && defined(HAVE_ITS_ARRAY)
	return index < mod->arch.its_pages.num ? mod->arch.its_pages.pages[index] : NULL;
#else
	return NULL;
#endif
}

static char *add_record(struct batch *batch, u32 type, struct area area, size_t nr_bytes)
{
	struct ptmod_kcode record = { .type = type,
				      .tsc = batch->tsc,
				      .address = (unsigned long)area.base,
				      .length = area.size,
				      .nr_bytes = nr_bytes };
	struct ptmod_kcode_entry *entry;

	strscpy(record.name, batch->mod->name, sizeof(record.name));
	entry = ptmod_kcode_alloc(&record, GFP_KERNEL);
	if (!entry) {
		batch->whole = false;
		return NULL;
	}
	list_add_tail(&entry->link, &batch->entries);
	return entry->bytes;
}

static void add_area(struct batch *batch, u32 type, struct area area)
{
	size_t nr_bytes = type == PTMOD_KCODE_GONE ? 0 : area.size;
	char *bytes = area.size ? add_record(batch, type, area, nr_bytes) : NULL;

	if (bytes && nr_bytes && copy_from_kernel_nofault(bytes, area.base, nr_bytes))
		batch->whole = false;
}

static void add_its_pages(struct batch *batch, u32 type)
{
	for (int i = 0; module_its_page(batch->mod, i); i++)
		add_area(batch, type, (struct area){ module_its_page(batch->mod, i), PAGE_SIZE });
}

/* As snprintf(). Until the module's init has returned, this table has the init functions too. */
static size_t print_symbols(const struct module *mod, char *text, size_t size)
{
	size_t used = 0;
#ifdef CONFIG_KALLSYMS
	const struct mod_kallsyms *table = rcu_dereference_raw(mod->kallsyms);

	for (unsigned int i = 0; i < table->num_symtab; i++) {
		const Elf_Sym *symbol = &table->symtab[i];

		if (tolower(table->typetab[i]) == 't' || table->typetab[i] == 'w')
			used += snprintf(text ? text + used : NULL, text ? size - used : 0,
					 "%016llx %c %s\n", symbol->st_value, table->typetab[i],
					 table->strtab + symbol->st_name);
	}
#endif
	return used;
}

static void add_symbols(struct batch *batch)
{
	size_t size = print_symbols(batch->mod, NULL, 0) + 1;
	char *text = add_record(batch, PTMOD_KCODE_SYMBOLS, (struct area){}, size);

	if (text)
		text[print_symbols(batch->mod, text, size)] = '\n';
}

void ptmod_kcode_module(struct ptmod_kcode_queue *queue, struct module *mod,
			enum module_state state)
{
	struct batch batch = { LIST_HEAD_INIT(batch.entries), mod, .whole = true };

	mutex_lock(&queue->order);
	batch.tsc = rdtsc_ordered();
	if (state == MODULE_STATE_COMING) {
		add_its_pages(&batch, PTMOD_KCODE_THUNKS);
		add_area(&batch, PTMOD_KCODE_TEXT, module_part(mod, PART_TEXT));
		add_area(&batch, PTMOD_KCODE_TEXT, module_part(mod, PART_INIT_TEXT));
		add_area(&batch, PTMOD_KCODE_CONSTANTS, module_part(mod, PART_CONSTANTS));
		add_symbols(&batch);
	} else {
		/* Still there at MODULE_STATE_GOING only if the init has failed. */
		add_area(&batch, PTMOD_KCODE_GONE, module_part(mod, PART_INIT_TEXT));
	}
	if (state == MODULE_STATE_GOING) {
		add_area(&batch, PTMOD_KCODE_GONE, module_part(mod, PART_TEXT));
		add_its_pages(&batch, PTMOD_KCODE_GONE);
	}
	ptmod_kcode_add(queue, &batch.entries, batch.whole);
	mutex_unlock(&queue->order);
}
