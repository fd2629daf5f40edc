// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Source lines and inlined frames, through libdw. libdw fills its caches without locks, so each
 * call into it is made under the object's lock. DWARF is untrusted: walks are bounded in depth and
 * only move forward.
 */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdio.h>

#include "image/debug_file.h"
#include "image/debuginfod.h"
#include "image/dwarf_copy.h"
#include "image/dwarf_scopes.h"
#include "image/functions.h"
#include "image/go_table.h"
#include "image/kernel_debug.h"
#include "image/lines.h"
#include "image/image_private.h"
#include "util/search.h"

#define MAX_DEPTH 128 /* of scopes, and of inlined calls */
#define MAX_RANGES (4 << 20)

struct die_range {
	uint64_t start, end;
	Dwarf_Die die;
};

struct die_ranges {
	VEC(struct die_range) all; /* by address */
};

struct dwarf {
	Dwarf *main, *shared;
	struct elf_file shared_file;
	struct kernel_debug kernel; /* the object's addresses lie its bias above DWARF's */
	struct elf_file main_copy, shared_copy; /* only where libdw cannot read the files */
	/* Our own index, since clang writes no .debug_aranges. */
	struct die_ranges units;
	struct map subprograms; /* the struct die_ranges of each unit that was asked about */
	struct map strings; /* what libdw's paths and symbols are to be shown as */
};

static uint64_t unpacked_size(Elf_Scn *section, const char *name, const GElf_Shdr *header,
			      const uint8_t *bytes)
{
	GElf_Chdr packed;

	/* This older form starts with "ZLIB" and the size. */
	if (strstr(name, ".zdebug") && header->sh_size >= 12 && !memcmp(bytes, "ZLIB", 4))
		return __builtin_bswap64(load_le(bytes + 4, 8));
	return gelf_getchdr(section, &packed) ? packed.ch_size : 0;
}

static bool load_sections(struct elf_file *file)
{
	Elf_Scn *section = NULL;
	const char *name;
	GElf_Shdr header;

	while ((section = elf_file_next(file, section, &header, &name))) {
		const uint8_t *bytes;

		if (!strstr(name, "debug") || is_unused_debug_section(name) ||
		    header.sh_type == SHT_NOBITS)
			continue;
		bytes = blob_get(&file->blob, header.sh_offset, header.sh_size);
		if (!bytes || unpacked_size(section, name, &header, bytes) > MAX_UNPACKED_SECTION)
			return false;
	}
	return true;
}

static Dwarf *open_dwarf(struct elf_file *file, struct elf_file *copy, const uint64_t *sections)
{
	if (sections || dwarf_has_zstd(file))
		file = dwarf_copy_open(copy, file, sections) ? copy : NULL;
	else if (!file->elf || !load_sections(file))
		file = NULL;
	return file ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
}

/* Left to itself, libdw would open whatever the link names, and not check its build ID. */
static bool link_shared(struct object *object, struct dwarf *dwarf, struct elf_file *file)
{
	struct debug_search search = { object->image->sysroot, object->public.path, "" };
	struct blob *blob = &dwarf->shared_file.blob;
	GElf_Shdr header;
	struct build_id id;

	if (!debug_file_shared_id(file, &id) &&
	    !elf_file_section(file, ".gnu_debugaltlink", &header))
		return true;
	if (!object_open_stored(object, blob, object->stored, SIDEBAND_ROLE_SHARED_DEBUG) &&
	    debug_file_find_shared(&search, file))
		blob_map(blob, search.found);
	if (blob->bytes ? elf_file_parse(&dwarf->shared_file) :
			  debuginfod_open(&dwarf->shared_file, &id, object))
		dwarf->shared = open_dwarf(&dwarf->shared_file, &dwarf->shared_copy, NULL);
	if (dwarf->shared)
		dwarf_setalt(dwarf->main, dwarf->shared);
	else
		warnings_add(object->image->warnings,
			     "%s has no source lines, as the DWARF that it shares with other files "
			     "(through dwz) is missing; install its whole debug package",
			     object->public.path);
	return dwarf->shared;
}

/* The linker leaves the code that it dropped at address 0 or 1. */
static void add_ranges(struct die_ranges *ranges, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		if (ranges->all.len == MAX_RANGES ||
		    (start > 1 && start < end &&
		     vec_push(&ranges->all, (struct die_range){ start, end, *die })))
			return;
	}
}

static int compare_ranges(const void *left, const void *right)
{
	const struct die_range *a = left, *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	/* Of copies that the linker merged, it keeps the first, so that must sort last. */
	return a->die.addr > b->die.addr ? -1 : a->die.addr < b->die.addr;
}

static Dwarf_Die *die_at(const struct die_ranges *ranges, uint64_t address)
{
	size_t low = partition_point(i, 0, ranges->all.len, ranges->all.at[i].start <= address);

	return low && address < ranges->all.at[low - 1].end ? &ranges->all.at[low - 1].die : NULL;
}

static void load_dwarf(struct object *object)
{
	struct elf_file *file = &object->file;
	struct kernel_debug kernel = { 0 };
	Dwarf_CU *unit = NULL;
	struct dwarf *dwarf;
	Dwarf_Die die;

	object_load_debug_file(object);
	if (!elf_file_has_dwarf(file))
		file = &object->debug;
	if (!elf_file_has_dwarf(file) && !kernel_debug_open(&kernel, object))
		return;
	object->dwarf = dwarf = calloc(1, sizeof(*dwarf));
	if (!dwarf) {
		kernel_debug_close(&kernel);
		return;
	}
	dwarf->kernel = kernel;
	if (kernel.file.elf)
		file = &dwarf->kernel.file;
	dwarf->main = open_dwarf(file, &dwarf->main_copy, kernel.sections);
	if (!dwarf->main)
		warnings_add(object->image->warnings,
			     "%s has no source lines, as its DWARF is damaged or too large",
			     object->public.path);
	if (!dwarf->main || !link_shared(object, dwarf, file))
		return;
	while (!dwarf_get_units(dwarf->main, unit, &unit, NULL, NULL, &die, NULL)) {
		if (die.addr)
			add_ranges(&dwarf->units, &die);
	}
	vec_sort(&dwarf->units.all, compare_ranges);
}

void object_free_dwarf(struct object *object)
{
	struct dwarf *dwarf = object->dwarf;

	if (!dwarf)
		return;
	for (size_t i = 0; i < dwarf->subprograms.cap; i++) {
		struct die_ranges *ranges = (void *)(uintptr_t)dwarf->subprograms.slots[i].value;

		if (ranges)
			vec_free(&ranges->all);
	}
	map_free(&dwarf->subprograms);
	map_free(&dwarf->strings);
	vec_free(&dwarf->units.all);
	dwarf_end(dwarf->main);
	dwarf_end(dwarf->shared);
	elf_file_close(&dwarf->shared_file);
	kernel_debug_close(&dwarf->kernel);
	elf_file_close(&dwarf->main_copy);
	elf_file_close(&dwarf->shared_copy);
	free(dwarf);
}

static const char *attribute_text(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Die origin = *die;

	for (int i = 0; i < MAX_DEPTH && !dwarf_hasattr(&origin, name); i++) {
		if (!follow_origin(&origin))
			break;
	}
	return dwarf_formstring(dwarf_attr_integrate(&origin, name, &attribute));
}

static uint32_t attribute_number(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) ? 0 : value;
}

/* Drops "." and "dir/..", so that one file has one path. Returns the new length. */
static size_t tidy_path(char *path)
{
	char *start = path + (*path == '/'), *end = start, *floor = start;

	for (const char *part = start; *part;) {
		size_t length = strcspn(part, "/");
		const char *next = part + length + !!part[length];
		bool up = length == 2 && !strncmp(part, "..", 2);

		if (up && end > floor) {
			while (end > floor && *--end != '/')
				;
		} else if (length > 1 || (length && *part != '.')) {
			if (end > start)
				*end++ = '/';
			memmove(end, part, length);
			end += length;
			floor = up ? end : floor;
		}
		part = next;
	}
	return end - path;
}

static const char *path_of(struct object *object, Dwarf_Die *unit, const char *file)
{
	uint64_t *slot =
		file ? map_insert(&object->dwarf->strings, (uintptr_t)file, (uintptr_t)unit->addr) :
		       NULL;
	const char *directory;
	char path[2 * PATH_MAX];

	if (!slot || *slot)
		return slot ? (const char *)(uintptr_t)*slot : NULL;
	directory = *file == '/' ? NULL : attribute_text(unit, DW_AT_comp_dir);
	/* libdw has put a relative directory in front already. */
	if (directory && *directory != '/')
		directory = NULL;
	snprintf(path, sizeof(path), "%s%s%s", directory ? directory : "", directory ? "/" : "",
		 file);
	*slot = (uintptr_t)pool_intern(&object->pool, path, tidy_path(path));
	return (const char *)(uintptr_t)*slot;
}

static Dwarf_Die *unit_at(struct object *object, uint64_t address)
{
	object_load(object, OBJECT_DWARF, load_dwarf);
	return object->dwarf ? die_at(&object->dwarf->units, address - object->dwarf->kernel.bias) :
			       NULL;
}

static int line_at(struct object *object, Dwarf_Die *unit, uint64_t address,
		   struct ptmod_source *source)
{
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	int line = 0, column = 0;

	*source = (struct ptmod_source){ 0 };
	if (!row || dwarf_lineno(row, &line) || dwarf_linecol(row, &column))
		return -ENOENT;
	source->file = path_of(object, unit, dwarf_linesrc(row, NULL, NULL));
	source->line = line;
	source->column = column;
	return source->file && line ? 0 : -ENOENT;
}

/* For the lines that come from a jitdump file or Go's table. */
static int listed_line_at(struct object *object, uint64_t address, struct ptmod_source *source)
{
	const struct ptmod_line *lines;
	size_t count = ptmod_object_lines(&object->public, &lines);
	size_t at = partition_point(i, 0, count, lines[i].address + lines[i].size <= address);

	if (at == count || address < lines[at].address)
		return -ENOENT;
	*source = (struct ptmod_source){ .file = lines[at].file, .line = lines[at].line };
	return 0;
}

int object_source_at(struct object *object, uint64_t address, struct ptmod_source *source)
{
	Dwarf_Die *unit = unit_at(object, address);
	int ret;

	if (!object->dwarf)
		return listed_line_at(object, address, source);
	if (!unit)
		return -ENOENT;
	pthread_mutex_lock(&object->lock);
	ret = line_at(object, unit, address - object->dwarf->kernel.bias, source);
	pthread_mutex_unlock(&object->lock);
	return ret;
}

/* Functions lie in namespaces, classes and, as lambdas, in other functions. */
static void index_subprograms(struct die_ranges *ranges, Dwarf_Die *unit)
{
	Dwarf_Die path[MAX_DEPTH];
	int depth = dwarf_child(unit, path) ? -1 : 0;
	const void *furthest = NULL;

	while (depth >= 0 && path[depth].addr > furthest) {
		furthest = path[depth].addr;
		if (dwarf_tag(&path[depth]) == DW_TAG_subprogram)
			add_ranges(ranges, &path[depth]);
		if (depth + 1 < MAX_DEPTH && !dwarf_child(&path[depth], &path[depth + 1])) {
			depth++;
			continue;
		}
		while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]))
			depth--;
	}
	vec_sort(&ranges->all, compare_ranges);
}

static Dwarf_Die *subprogram_at(struct object *object, Dwarf_Die *unit, uint64_t address)
{
	uint64_t *slot = map_insert(&object->dwarf->subprograms, (uintptr_t)unit->addr, 0);

	if (slot && !*slot) {
		*slot = (uintptr_t)pool_alloc(&object->pool, sizeof(struct die_ranges));
		if (*slot)
			index_subprograms((struct die_ranges *)(uintptr_t)*slot, unit);
	}
	return slot && *slot ? die_at((struct die_ranges *)(uintptr_t)*slot, address) : NULL;
}

static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
	const void *furthest = scope->addr;
	Dwarf_Die child;

	for (int end = dwarf_child(scope, &child); !end && child.addr > furthest;
	     end = dwarf_siblingof(&child, &child)) {
		furthest = child.addr;
		if (dwarf_haspc(&child, address) > 0) {
			*scope = child;
			return true;
		}
	}
	return false;
}

static const char *name_of(struct object *object, Dwarf_Die *die)
{
	const char *symbol = attribute_text(die, DW_AT_linkage_name);
	uint64_t *slot;

	if (!symbol)
		symbol = attribute_text(die, DW_AT_MIPS_linkage_name);
	if (!symbol || (strncmp(symbol, "_Z", 2) != 0 && strncmp(symbol, "_R", 2) != 0))
		return scoped_name(&object->dwarf->strings, &object->pool, die,
				   attribute_text(die, DW_AT_name));
	slot = map_insert(&object->dwarf->strings, (uintptr_t)symbol, 0);
	if (slot && !*slot)
		*slot = (uintptr_t)functions_name_for(object, symbol);
	return slot ? (const char *)(uintptr_t)*slot : symbol;
}

static struct ptmod_source call_site(struct object *object, Dwarf_Die *unit, Dwarf_Die *call)
{
	struct ptmod_source source = {
		.line = attribute_number(call, DW_AT_call_line),
		.column = attribute_number(call, DW_AT_call_column),
	};
	uint32_t index = attribute_number(call, DW_AT_call_file);
	Dwarf_Files *files;

	if (!dwarf_getsrcfiles(unit, &files, NULL))
		source.file = path_of(object, unit, dwarf_filesrc(files, index, NULL, NULL));
	return source;
}

static size_t find_frames(struct object *object, Dwarf_Die *unit, uint64_t address,
			  struct ptmod_source *frames, size_t max_frames)
{
	const Dwarf_Die *subprogram = subprogram_at(object, unit, address);
	Dwarf_Die calls[MAX_DEPTH], scope;
	size_t depth = 1, count;

	if (!subprogram)
		return line_at(object, unit, address, frames) ? 0 : 1;
	calls[0] = scope = *subprogram;
	while (depth < MAX_DEPTH && enter_scope(&scope, address)) {
		if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
			calls[depth++] = scope;
	}
	for (count = 0; count < depth && count < max_frames; count++) {
		if (count)
			frames[count] = call_site(object, unit, &calls[depth - count]);
		else
			line_at(object, unit, address, frames);
		frames[count].function = name_of(object, &calls[depth - count - 1]);
		if (!frames[count].file)
			frames[count].file = "??";
	}
	return count;
}

size_t object_inlines_at(struct object *object, uint64_t address, struct ptmod_source *frames,
			 size_t max_frames)
{
	Dwarf_Die *unit = unit_at(object, address);
	size_t count;

	if (!max_frames)
		return 0;
	if (!unit)
		return object_source_at(object, address, frames) ? 0 : 1;
	/* Names depend on the overloads among the functions, which load under the same lock. */
	functions_at(object, address);
	pthread_mutex_lock(&object->lock);
	count = find_frames(object, unit, address - object->dwarf->kernel.bias, frames, max_frames);
	pthread_mutex_unlock(&object->lock);
	return count;
}

/* Rows without bytes are left out, but code that one of them makes a statement counts as one. */
static int add_unit_lines(struct object *object, Dwarf_Die *unit)
{
	bool statement = false;
	Dwarf_Lines *rows;
	size_t count;

	if (dwarf_getsrclines(unit, &rows, &count))
		return 0;
	for (size_t i = 0; i + 1 < count; i++) {
		Dwarf_Line *row = dwarf_onesrcline(rows, i), *after = dwarf_onesrcline(rows, i + 1);
		struct ptmod_line line = { 0 };
		int number = 0, next_number = 0;
		const Dwarf_Die *owner;
		Dwarf_Addr end = 0;
		bool ends = true;

		dwarf_lineendsequence(row, &ends);
		dwarf_linebeginstatement(row, &line.statement);
		dwarf_lineaddr(row, &line.address);
		dwarf_lineno(row, &number);
		dwarf_lineaddr(after, &end);
		dwarf_lineno(after, &next_number);
		line.statement |= statement;
		statement = !ends && line.statement && end == line.address && number == next_number;
		owner = die_at(&object->dwarf->units, line.address);
		if (ends || !number || end <= line.address || !owner || owner->addr != unit->addr)
			continue;
		/* A module's section that was not recorded has no address. */
		if (object->dwarf->kernel.sections && !object_segment(object, line.address))
			continue;
		line.size = min_u64(end - line.address, UINT32_MAX);
		line.address += object->dwarf->kernel.bias;
		line.line = number;
		line.file = path_of(object, unit, dwarf_linesrc(row, NULL, NULL));
		if (line.file && vec_push(&object->lines, line))
			return -ENOMEM;
	}
	return 0;
}

static int compare_lines(const void *left, const void *right)
{
	const struct ptmod_line *a = left, *b = right;

	return a->address < b->address ? -1 : a->address > b->address;
}

static void load_lines(struct object *object)
{
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	object_load(object, OBJECT_DWARF, load_dwarf);
	if (!object->dwarf)
		lines_from_go(object);
	if (!object->dwarf || !object->dwarf->units.all.len)
		return;
	while (!dwarf_get_units(object->dwarf->main, unit, &unit, NULL, NULL, &die, NULL)) {
		if (die.addr && add_unit_lines(object, &die))
			break;
	}
	vec_sort(&object->lines, compare_lines);
}

size_t ptmod_object_lines(const struct ptmod_object *object, const struct ptmod_line **lines)
{
	object_load(object_of(object), OBJECT_LINES, load_lines);
	*lines = object_of(object)->lines.at;
	return object_of(object)->lines.len;
}
