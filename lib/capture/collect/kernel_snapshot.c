// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Copies the kernel's code from /proc/kcore, since it is patched at boot and no file matches it.
 * kallsyms says where it is. The kernel and each module become one stored file, with their own lines
 * of kallsyms. Records of one time take effect in order, so the best-named code comes last.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "image/text_symbols.h"
#include "capture/collect/kernel.h"
#include "util/pool.h"

#define MAX_LAST_FUNCTION (64ull << 10) /* kallsyms gives no sizes */
#define MAX_RANGE (256ull << 20)
#define MAX_CONSTANTS (4ull << 20)
#define BPF_PADDING "\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc"
#define MAX_TEXT_FILE (256 << 20)

/* Code or constants of one owner. */
struct stretch {
	struct ptmod_range range;
	const struct text_symbol *first, *end; /* NULL for constants */
};

struct kallsyms {
	struct bytes text;
	VEC(struct text_symbol) symbols; /* by address */
	VEC(struct stretch) stretches; /* of code, by address */
};

static int read_text_file(int directory, const char *path, struct bytes *bytes)
{
	int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
	ssize_t got = 1;

	if (fd < 0)
		return -errno;
	bytes->all.len = 0;
	while (got > 0 && bytes->all.len < MAX_TEXT_FILE &&
	       !vec_reserve(&bytes->all, KERNEL_PAGE + 1)) {
		got = read(fd, bytes->all.at + bytes->all.len, bytes->all.cap - bytes->all.len - 1);
		bytes->all.len += got > 0 ? got : 0;
		bytes->all.at[bytes->all.len] = '\0';
	}
	close(fd);
	return got ? -EIO : 0;
}

static int compare_symbols(const void *left, const void *right)
{
	const struct text_symbol *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return a->line.start < b->line.start ? -1 : 1;
}

static bool same_text(struct text a, struct text b)
{
	return a.length == b.length && !memcmp(a.start, b.start, a.length);
}

/* A module's code is each run of its functions that no other symbol, and no wide hole, breaks. */
static int find_module_code(struct kallsyms *kallsyms, const struct kernel_pages *pages)
{
	const struct text_symbol *last = kallsyms->symbols.at + kallsyms->symbols.len, *end;

	for (const struct text_symbol *first = kallsyms->symbols.at; first < last; first = end) {
		struct stretch stretch = { .range.first = first->address, .first = first };
		const struct ptmod_range *executable;

		end = first + 1;
		if (!first->module.length || !kallsyms_is_code(first) ||
		    text_equals(first->module, "[bpf]"))
			continue;
		executable = kernel_pages_range(pages, first->address);
		while (end < last && kallsyms_is_code(end) &&
		       same_text(end->module, first->module) &&
		       end->address - end[-1].address <= MAX_LAST_FUNCTION &&
		       (!executable || end->address <= executable->last))
			end++;
		stretch.end = end;
		stretch.range.last = end[-1].address + MAX_LAST_FUNCTION - 1;
		if (end < last && end->address > end[-1].address)
			stretch.range.last = min_u64(stretch.range.last, end->address - 1);
		if (executable)
			stretch.range.last = min_u64(stretch.range.last, executable->last);
		if (vec_push(&kallsyms->stretches, stretch))
			return -ENOMEM;
	}
	return 0;
}

static int read_kallsyms(struct kallsyms *kallsyms, const struct kernel_pages *pages)
{
	int ret = read_text_file(AT_FDCWD, "/proc/kallsyms", &kallsyms->text);
	struct text text = { kallsyms->text.all.at, kallsyms->text.all.len };
	struct text_symbol symbol;

	while (!ret && kallsyms_next(&text, &symbol)) {
		if (is_kernel_address(symbol.address))
			ret = vec_push(&kallsyms->symbols, symbol);
	}
	vec_sort(&kallsyms->symbols, compare_symbols);
	return ret ? ret : find_module_code(kallsyms, pages);
}

static void free_kallsyms(struct kallsyms *kallsyms)
{
	vec_free(&kallsyms->text.all);
	vec_free(&kallsyms->symbols);
	vec_free(&kallsyms->stretches);
}

static bool add_names(struct bytes *names, const struct stretch *stretch)
{
	for (const struct text_symbol *symbol = stretch->first; symbol != stretch->end; symbol++) {
		size_t length = symbol->name.start + symbol->name.length - symbol->line.start;

		if (vec_reserve(&names->all, length + 1) || !names->all.at)
			return false;
		memcpy(names->all.at + names->all.len, symbol->line.start, length);
		names->all.len += length;
		names->all.at[names->all.len++] = '\n';
	}
	return true;
}

static bool copy_stretch(const struct kernel_pages *pages, struct kernel_file *file,
			 const struct stretch *stretch)
{
	uint64_t size = stretch->range.last - stretch->range.first + 1;
	struct bytes *code = &file->code;

	if (size > MAX_RANGE || vec_reserve(&code->all, size) ||
	    !live_kcore_read(pages->kcore, stretch->range.first, code->all.at + code->all.len,
			     size) ||
	    !add_names(&file->names, stretch))
		return false;
	kernel_file_map(pages->output, file, stretch->range.first, size,
			stretch->first ? 0 : SIDEBAND_DATA);
	return true;
}

/* Strings have no symbols, so this goes by sections: from the first .rodata* to past the last. */
static void copy_constants(const struct kernel_pages *pages, struct kernel_file *file,
			   struct text module)
{
	struct stretch stretch = { .range.first = UINT64_MAX };
	VEC(uint64_t) starts = { 0 };
	struct bytes text = { 0 };
	uint64_t last_start = 0;
	struct dirent *entry;
	char path[128];
	DIR *sections;

	snprintf(path, sizeof(path), "/sys/module/%.*s/sections", (int)module.length - 2,
		 module.start + 1);
	sections = opendir(path);
	while (sections && (entry = readdir(sections))) {
		uint64_t start =
			read_text_file(dirfd(sections), entry->d_name, &text) || !text.all.at ?
				0 :
				strtoull(text.all.at, NULL, 16);

		if (!start || vec_push(&starts, start) ||
		    strncmp(entry->d_name, ".rodata", strlen(".rodata")) != 0)
			continue;
		stretch.range.first = min_u64(stretch.range.first, start);
		last_start = max_u64(last_start, start);
	}
	stretch.range.last = last_start + MAX_CONSTANTS - 1;
	vec_for_each(start, &starts) {
		if (*start > last_start)
			stretch.range.last = min_u64(stretch.range.last, *start - 1);
	}
	if (last_start && stretch.range.last - stretch.range.first < MAX_CONSTANTS - 1)
		copy_stretch(pages, file, &stretch);
	if (sections)
		closedir(sections);
	vec_free(&text.all);
	vec_free(&starts);
}

static bool copy_core(const struct kernel_pages *pages, const struct kallsyms *kallsyms,
		      uint64_t tsc)
{
	struct kernel_file file = { "[kernel]", .tsc = tsc };
	struct stretch text = { 0 };
	bool copied;

	vec_for_each(symbol, &kallsyms->symbols) {
		if (text_equals(symbol->name, "_stext") && !symbol->module.length)
			text = (struct stretch){ .range.first = symbol->address, .first = symbol };
		if (text_equals(symbol->name, "_etext") && !symbol->module.length) {
			text.range.last = symbol->address - 1;
			text.end = symbol;
		}
	}
	while (text.first && text.first > kallsyms->symbols.at &&
	       text.first[-1].address == text.range.first)
		text.first--;
	copied = text.first && text.end && copy_stretch(pages, &file, &text);
	kernel_file_finish(pages->output, &file);
	return copied;
}

static void copy_module(const struct kernel_pages *pages, const struct kallsyms *kallsyms,
			struct text module, uint64_t tsc)
{
	struct kernel_file file = { .tsc = tsc };

	snprintf(file.name, sizeof(file.name), "%.*s", (int)module.length, module.start);
	vec_for_each(stretch, &kallsyms->stretches) {
		if (same_text(stretch->first->module, module))
			copy_stretch(pages, &file, stretch);
	}
	if (module.length > 2)
		copy_constants(pages, &file, module);
	kernel_file_finish(pages->output, &file);
}

static void copy_modules(const struct kernel_pages *pages, const struct kallsyms *kallsyms,
			 uint64_t tsc)
{
	struct map done = { 0 };

	vec_for_each(stretch, &kallsyms->stretches) {
		struct text module = stretch->first->module;
		uint64_t *slot = map_insert(&done, hash_bytes(module.start, module.length, 0), 0);

		if (slot && !(*slot)++)
			copy_module(pages, kallsyms, module, tsc);
	}
	map_free(&done);
}

/* Classic filters lie between the programs and have no symbols, so a name ends at the padding. */
static void copy_bpf_programs(const struct kernel_pages *pages, const struct kallsyms *kallsyms,
			      uint64_t tsc)
{
	const struct text_symbol *last = kallsyms->symbols.at + kallsyms->symbols.len;
	char *code = malloc(MAX_LAST_FUNCTION), name[SIDEBAND_MAX_NAME];

	for (const struct text_symbol *symbol = kallsyms->symbols.at; code && symbol < last;
	     symbol++) {
		const struct ptmod_range *range = kernel_pages_range(pages, symbol->address);
		uint64_t size = MAX_LAST_FUNCTION;
		const char *end;

		if (!range || !text_equals(symbol->module, "[bpf]"))
			continue;
		size = min_u64(size, range->last + 1 - symbol->address);
		if (symbol + 1 < last)
			size = min_u64(size, symbol[1].address - symbol->address);
		if (!live_kcore_read(pages->kcore, symbol->address, code, size))
			continue;
		end = memmem(code, size, BPF_PADDING, strlen(BPF_PADDING)) ?: code + size;
		snprintf(name, sizeof(name), "%.*s", (int)symbol->name.length, symbol->name.start);
		kernel_put_function(pages->output, name, symbol->address, end - code, code, tsc);
	}
	free(code);
}

static bool copy_all(struct kernel_pages *pages, const struct kallsyms *kallsyms, uint64_t tsc)
{
	/* Or the first code at an address would count as having been there from the start. */
	kernel_put_function(pages->output, "", KERNEL_CODE_START, KERNEL_CODE_SIZE, NULL, tsc);
	kernel_pages_forget(pages, KERNEL_CODE_START, KERNEL_CODE_SIZE, tsc);
	vec_for_each(stretch, &kallsyms->stretches) {
		uint64_t first = stretch->range.first & -KERNEL_PAGE;

		kernel_pages_announce(pages, first, stretch->range.last + 1 - first, tsc);
	}
	kernel_pages_read(pages);
	kernel_pages_compare(pages, tsc, tsc);
	copy_bpf_programs(pages, kallsyms, tsc);
	copy_modules(pages, kallsyms, tsc);
	return copy_core(pages, kallsyms, tsc);
}

int kernel_snapshot(struct kernel_pages *pages, uint64_t tsc, struct ptmod_error *err)
{
	struct kallsyms kallsyms = { 0 };
	int ret = read_kallsyms(&kallsyms, pages);

	if (ret)
		error_set(err, ret, "cannot read /proc/kallsyms: %s; kernel tracing needs it",
			  strerror(-ret));
	else if (!kallsyms.symbols.len)
		ret = error_set(err, -EPERM,
				"/proc/kallsyms hides the kernel's addresses; record as root, with "
				"sysctl kernel.kptr_restrict at 0 or 1");
	else if (!copy_all(pages, &kallsyms, tsc))
		ret = error_set(
			err, -EIO,
			"cannot copy the kernel's code from /proc/kcore; trace user mode only");
	free_kallsyms(&kallsyms);
	return ret;
}
