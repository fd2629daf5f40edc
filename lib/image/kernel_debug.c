// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The kernel patches its code, so a file cannot be checked by its bytes. It is used only if it has
 * every function of the recorded kallsyms, and all of one section have moved by the same distance.
 * That distance is also where the section was loaded.
 */
#include <fts.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "image/debug_file.h"
#include "image/image_private.h"
#include "image/kernel_debug.h"
#include "image/text_symbols.h"

#define DEBUG_MODULES "%s/usr/lib/debug/lib/modules/%s"
#define SEVERAL UINT64_MAX

static bool is_module(const struct object *object)
{
	return strcmp(object->public.name, "[kernel]") != 0;
}

static bool has_kallsyms(struct object *object)
{
	if (object->public.kind != PTMOD_OBJECT_KERNEL)
		return false;
	object_load_debug_file(object);
	return !object->debug.elf && blob_get(&object->debug.blob, 0, object->debug.blob.size);
}

/* Maps each name to its index in the table that is returned, or to SEVERAL. */
static Elf_Data *index_symbols(struct map *index, struct elf_file *file)
{
	GElf_Shdr header;
	Elf_Data *table = elf_file_data(file, elf_file_section(file, ".symtab", &header));
	GElf_Sym entry;

	for (int i = 1; table && gelf_getsym(table, i, &entry); i++) {
		const char *name = elf_strptr(file->elf, header.sh_link, entry.st_name);
		size_t length = name ? strnlen(name, PATH_MAX) : 0;
		uint64_t *slot = map_insert(index, hash_bytes(name, length, 0), length);

		if (!slot)
			return NULL;
		*slot = *slot ? SEVERAL : (uint64_t)i;
	}
	return table;
}

static bool is_in_code(struct elf_file *file, const GElf_Sym *entry)
{
	GElf_Shdr header;

	return entry->st_shndx < SHN_LORESERVE &&
	       gelf_getshdr(elf_getscn(file->elf, entry->st_shndx), &header) &&
	       header.sh_flags & SHF_EXECINSTR;
}

static bool place_symbols(struct kernel_debug *debug, struct object *object, struct elf_file *file)
{
	struct text text = { (const char *)object->debug.blob.bytes, object->debug.blob.size };
	struct map index = { 0 };
	Elf_Data *table = index_symbols(&index, file);
	bool good = table, any = false;
	struct text_symbol symbol;

	while (good && kallsyms_next(&text, &symbol)) {
		const struct text name = symbol.name;
		uint64_t *slot, *distance, moved;
		GElf_Sym entry;

		if (!kallsyms_is_code(&symbol) || (symbol.module.length && !debug->sections))
			continue;
		slot = map_find(&index, hash_bytes(name.start, name.length, 0), name.length);
		good = slot;
		if (!slot || *slot == SEVERAL || !gelf_getsym(table, (int)*slot, &entry) ||
		    !is_in_code(file, &entry))
			continue;
		distance = debug->sections ? &debug->sections[entry.st_shndx] : &debug->bias;
		moved = symbol.address - entry.st_value;
		good = *distance == moved || (debug->sections ? !*distance : !any);
		*distance = moved;
		any = true;
	}
	map_free(&index);
	return good && any;
}

static bool place(struct kernel_debug *debug, struct object *object, struct elf_file *file)
{
	GElf_Ehdr header;
	size_t count;

	if (!file->elf || !gelf_getehdr(file->elf, &header) ||
	    (header.e_type == ET_REL) != is_module(object))
		return false;
	if (is_module(object)) {
		if (elf_getshdrnum(file->elf, &count))
			return false;
		debug->sections = calloc(count + 1, sizeof(*debug->sections));
		if (!debug->sections)
			return false;
	}
	return place_symbols(debug, object, file);
}

void kernel_debug_close(struct kernel_debug *debug)
{
	elf_file_close(&debug->file);
	free(debug->sections);
	*debug = (struct kernel_debug){ 0 };
}

bool kernel_debug_fits(struct object *object, struct elf_file *file)
{
	struct kernel_debug debug = { 0 };
	bool fits = has_kallsyms(object) && place(&debug, object, file);

	kernel_debug_close(&debug);
	return fits;
}

/* Keeps the blob of @debug, which came from @path, if it will do. */
static bool accept_blob(struct kernel_debug *debug, struct object *object, const char *path)
{
	const char *fault = NULL;

	if (!elf_file_parse(&debug->file) || !elf_file_has_dwarf(&debug->file))
		fault = "has no DWARF; use the one with debug information";
	else if (!place(debug, object, &debug->file))
		fault = "is another build; give the one that ran with --vmlinux";
	if (fault) {
		warnings_add(object->image->warnings, "%s has no source lines, as %s %s",
			     object->public.name, path, fault);
		kernel_debug_close(debug);
	}
	return !fault;
}

static __printf(3, 4) bool try_path(struct kernel_debug *debug, struct object *object,
				    const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	return length < PATH_MAX && !blob_map(&debug->file.blob, path) &&
	       accept_blob(debug, object, path);
}

/* What follows the name in the file name @file, if that is of the module @object; or "". */
static const char *module_suffix(const struct object *object, const char *file)
{
	const char *name = object->public.name + (*object->public.name == '[');

	for (; *name && *name != ']'; name++, file++) {
		if (*name != *file && (*name != '_' || *file != '-'))
			return "";
	}
	return file;
}

/* The tree in which the given vmlinux was built lists its modules, as NAME.o or NAME.ko. */
static bool try_build_tree(struct kernel_debug *debug, struct object *object, const char *vmlinux)
{
	int length = (int)(basename(vmlinux) - vmlinux), fd;
	char line[PATH_MAX];
	bool found = false;
	FILE *list;

	snprintf(line, sizeof(line), "%.*smodules.order", length, vmlinux);
	fd = open_regular(line);
	list = fd < 0 ? NULL : fdopen(fd, "r");
	if (!list) {
		if (fd >= 0)
			close(fd);
		return false;
	}
	while (!found && fgets(line, sizeof(line), list)) {
		const char *suffix = module_suffix(object, basename(line));

		found = *suffix == '.' && try_path(debug, object, "%.*s%.*s.ko", length, vmlinux,
						   (int)(suffix - line), line);
	}
	fclose(list);
	return found;
}

static bool try_package(struct kernel_debug *debug, struct object *object, const char *root)
{
	const char *release = object->image->kernel_release;
	char directory[PATH_MAX];
	bool found = false;
	FTSENT *entry;
	FTS *tree;

	if (!release || !*release || *release == '.' || strchr(release, '/'))
		return false;
	if (!is_module(object))
		return try_path(debug, object, "%s/usr/lib/debug/boot/vmlinux-%s", root, release) ||
		       try_path(debug, object, DEBUG_MODULES "/vmlinux", root, release);
	snprintf(directory, sizeof(directory), DEBUG_MODULES, root, release);
	tree = fts_open((char *[]){ directory, NULL },
			FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	if (!tree)
		return false;
	while (!found && (entry = fts_read(tree))) {
		const char *suffix = module_suffix(object, entry->fts_name);

		found = (!strcmp(suffix, ".ko") || !strcmp(suffix, ".ko.debug")) &&
			try_path(debug, object, "%s", entry->fts_path);
	}
	fts_close(tree);
	return found;
}

/* libelf writes to what it unpacks, so each object needs a mapping of its own. */
static bool try_given(struct kernel_debug *debug, struct object *object, const struct object *given)
{
	struct blob *blob = &debug->file.blob;

	return (!blob_map(blob, given->public.path) ||
		!blob_copy(blob, given->file.blob.bytes, given->file.blob.size)) &&
	       accept_blob(debug, object, given->public.path);
}

bool kernel_debug_open(struct kernel_debug *debug, struct object *object)
{
	const struct image *image = object->image;

	if (!has_kallsyms(object))
		return false;
	if (object->given)
		return try_given(debug, object, object->given);
	return (image->vmlinux && is_module(object) &&
		try_build_tree(debug, object, image->vmlinux)) ||
	       (image->sysroot && try_package(debug, object, image->sysroot)) ||
	       try_package(debug, object, "");
}
