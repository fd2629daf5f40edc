// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Copies the kernel's code from /proc/kcore, since it is patched at boot and no file matches it.
 * kallsyms says where it is. The kernel, each module, and what kallsyms lists as "[bpf]" and the
 * like, become one stored file each, with their own lines of kallsyms.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "image/text_symbols.h"
#include "capture/collect/parts.h"

#define PAGE 4096ull
#define MAX_LAST_FUNCTION (64ull << 10) /* kallsyms gives no sizes */
#define MAX_RANGE (256ull << 20)
#define MAX_CONSTANTS (4ull << 20)
#define MAX_TEXT_FILE (256 << 20)

struct kernel_text {
	struct output *output;
	int kcore;
	VEC(Elf64_Phdr) segments;
	struct map modules; /* the number of the poll that last saw each name and address */
	uint64_t nr_polls, polled_tsc;
};

struct bytes {
	VEC(char) all;
};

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
	while (got > 0 && bytes->all.len < MAX_TEXT_FILE && !vec_reserve(&bytes->all, PAGE + 1)) {
		got = read(fd, bytes->all.at + bytes->all.len, bytes->all.cap - bytes->all.len - 1);
		bytes->all.len += got > 0 ? got : 0;
		bytes->all.at[bytes->all.len] = '\0';
	}
	close(fd);
	return got ? -EIO : 0;
}

static int open_kcore(struct kernel_text *kernel)
{
	Elf64_Ehdr header;
	ssize_t size;

	kernel->kcore = open("/proc/kcore", O_RDONLY | O_CLOEXEC);
	if (kernel->kcore < 0)
		return -errno;
	if (pread(kernel->kcore, &header, sizeof(header), 0) != sizeof(header))
		return -EIO;
	if (vec_reserve(&kernel->segments, header.e_phnum))
		return -ENOMEM;
	size = (ssize_t)(header.e_phnum * sizeof(Elf64_Phdr));
	if (pread(kernel->kcore, kernel->segments.at, size, (off_t)header.e_phoff) != size)
		return -EIO;
	kernel->segments.len = header.e_phnum;
	return 0;
}

static bool read_kernel(const struct kernel_text *kernel, uint64_t address, void *to, size_t size)
{
	vec_for_each(segment, &kernel->segments) {
		uint64_t skip = address - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && skip < segment->p_filesz &&
		    size <= segment->p_filesz - skip)
			return pread(kernel->kcore, to, size, (off_t)(segment->p_offset + skip)) ==
			       (ssize_t)size;
	}
	return false;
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
static int find_module_code(struct kallsyms *kallsyms)
{
	const struct text_symbol *last = kallsyms->symbols.at + kallsyms->symbols.len, *end;

	for (const struct text_symbol *first = kallsyms->symbols.at; first < last; first = end) {
		struct stretch stretch = { .range.first = first->address, .first = first };

		end = first + 1;
		if (!first->module.length || !kallsyms_is_code(first))
			continue;
		while (end < last && kallsyms_is_code(end) &&
		       same_text(end->module, first->module) &&
		       end->address - end[-1].address <= MAX_LAST_FUNCTION)
			end++;
		stretch.end = end;
		stretch.range.last = end[-1].address + MAX_LAST_FUNCTION - 1;
		if (end < last && end->address > end[-1].address)
			stretch.range.last = min_u64(stretch.range.last, end->address - 1);
		if (vec_push(&kallsyms->stretches, stretch))
			return -ENOMEM;
	}
	return 0;
}

static int read_kallsyms(struct kallsyms *kallsyms, bool modules_only)
{
	int ret = read_text_file(AT_FDCWD, "/proc/kallsyms", &kallsyms->text);
	struct text text = { kallsyms->text.all.at, kallsyms->text.all.len };
	const char *bracket = text.start && modules_only ? strstr(text.start, "\t[") : NULL;
	struct text_symbol symbol;

	/* The kernel's own lines come first, and are most of the file. */
	if (bracket) {
		while (bracket > text.start && bracket[-1] != '\n')
			bracket--;
		text = (struct text){ bracket, text.length - (bracket - text.start) };
	}
	while (!ret && kallsyms_next(&text, &symbol)) {
		if (symbol.address >> 63)
			ret = vec_push(&kallsyms->symbols, symbol);
	}
	vec_sort(&kallsyms->symbols, compare_symbols);
	return ret ? ret : find_module_code(kallsyms);
}

static void free_kallsyms(struct kallsyms *kallsyms)
{
	vec_free(&kallsyms->text.all);
	vec_free(&kallsyms->symbols);
	vec_free(&kallsyms->stretches);
}

/* One stored file in the making. */
struct image_copy {
	struct kernel_text *kernel;
	const char *name;
	uint64_t number, tsc;
	struct bytes code, names;
};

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

static bool copy_stretch(struct image_copy *copy, const struct stretch *stretch)
{
	uint64_t size = stretch->range.last - stretch->range.first + 1;
	struct sideband map = {
		.type = SIDEBAND_MAP,
		.flags = stretch->first ? 0 : SIDEBAND_DATA,
		.pid = SIDEBAND_KERNEL_PID,
		.tsc = copy->tsc,
		.map = { stretch->range.first, size, copy->code.all.len, .object = copy->number },
		.name = copy->name,
	};

	if (size > MAX_RANGE || vec_reserve(&copy->code.all, size) ||
	    !read_kernel(copy->kernel, map.map.address, copy->code.all.at + map.map.offset, size) ||
	    !add_names(&copy->names, stretch))
		return false;
	copy->code.all.len += size;
	output_record(copy->kernel->output, &map);
	return true;
}

static void finish_copy(struct image_copy *copy)
{
	struct output *output = copy->kernel->output;

	if (copy->code.all.len) {
		output_file(output,
			    &(struct output_file){ copy->number, copy->number, copy->code.all.len,
						   .bytes = copy->code.all.at });
		output_file(output, &(struct output_file){ output_new_file(output), copy->number,
							   copy->names.all.len, SIDEBAND_ROLE_DEBUG,
							   .bytes = copy->names.all.at });
	}
	vec_free(&copy->code.all);
	vec_free(&copy->names.all);
}

/* Strings have no symbols, so this goes by sections: from the first .rodata* to past the last. */
static void copy_constants(struct image_copy *copy, struct text module)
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
		copy_stretch(copy, &stretch);
	if (sections)
		closedir(sections);
	vec_free(&text.all);
	vec_free(&starts);
}

static void copy_module(struct kernel_text *kernel, const struct kallsyms *kallsyms,
			struct text module)
{
	char name[80];
	struct image_copy copy = { kernel, name, output_new_file(kernel->output),
				   .tsc = kernel->polled_tsc };

	snprintf(name, sizeof(name), "%.*s", (int)module.length, module.start);
	vec_for_each(stretch, &kallsyms->stretches) {
		if (same_text(stretch->first->module, module))
			copy_stretch(&copy, stretch);
	}
	if (module.length > 2)
		copy_constants(&copy, module);
	finish_copy(&copy);
}

static bool copy_core(struct kernel_text *kernel, const struct kallsyms *kallsyms)
{
	struct image_copy copy = { kernel, "[kernel]", .number = output_new_file(kernel->output) };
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
	copied = text.first && text.end && copy_stretch(&copy, &text);
	finish_copy(&copy);
	return copied;
}

/* Lists in @news, as kallsyms names them, the modules that the last call did not see. */
static void find_new_modules(struct kernel_text *kernel, struct bytes *news)
{
	struct bytes list = { 0 };
	char *rest;

	rest = read_text_file(AT_FDCWD, "/proc/modules", &list) ? NULL : list.all.at;
	kernel->nr_polls++;
	for (const char *line; (line = strsep(&rest, "\n")) && *line;) {
		const char *address = strstr(line, " 0x");
		size_t length = strcspn(line, " ");
		uint64_t *seen = map_insert(&kernel->modules, hash_bytes(line, length, 0),
					    address ? strtoull(address, NULL, 16) : 0);

		if (!seen || vec_reserve(&news->all, length + 3))
			break;
		if (!*seen || *seen + 1 != kernel->nr_polls)
			news->all.len += snprintf(news->all.at + news->all.len, length + 3,
						  "[%.*s]", (int)length, line);
		*seen = kernel->nr_polls;
	}
	vec_free(&list.all);
}

/* Copies the modules in @only, or with NULL all that kallsyms has. */
static void copy_modules(struct kernel_text *kernel, const struct kallsyms *kallsyms,
			 const struct bytes *only)
{
	struct map done = { 0 };

	vec_for_each(stretch, &kallsyms->stretches) {
		struct text module = stretch->first->module;
		uint64_t *slot = map_insert(&done, hash_bytes(module.start, module.length, 0), 0);

		if (slot && !(*slot)++ &&
		    (!only || memmem(only->all.at, only->all.len, module.start, module.length)))
			copy_module(kernel, kallsyms, module);
	}
	map_free(&done);
}

void kernel_text_poll(struct kernel_text *kernel)
{
	struct kallsyms kallsyms = { 0 };
	struct bytes news = { 0 };
	uint64_t tsc = tsc_now();

	find_new_modules(kernel, &news);
	if (news.all.at && news.all.len && !read_kallsyms(&kallsyms, true))
		copy_modules(kernel, &kallsyms, &news);
	kernel->polled_tsc = tsc;
	free_kallsyms(&kallsyms);
	vec_free(&news.all);
}

static int copy_all(struct kernel_text *kernel, struct ptmod_error *err)
{
	struct kallsyms kallsyms = { 0 };
	struct bytes news = { 0 };
	uint64_t tsc = tsc_now();
	int ret;

	find_new_modules(kernel, &news);
	vec_free(&news.all);
	ret = read_kallsyms(&kallsyms, false);
	if (ret)
		error_set(err, ret, "cannot read /proc/kallsyms: %s; kernel tracing needs it",
			  strerror(-ret));
	else if (!kallsyms.symbols.len)
		ret = error_set(err, -EPERM,
				"/proc/kallsyms hides the kernel's addresses; record as root, with "
				"sysctl kernel.kptr_restrict at 0 or 1");
	else if (!copy_core(kernel, &kallsyms))
		ret = error_set(
			err, -EIO,
			"cannot copy the kernel's code from /proc/kcore; trace user mode only");
	else
		copy_modules(kernel, &kallsyms, NULL);
	kernel->polled_tsc = tsc;
	free_kallsyms(&kallsyms);
	return ret;
}

int kernel_text_open(struct kernel_text **opened, struct output *output, struct ptmod_error *err)
{
	struct kernel_text *kernel = calloc(1, sizeof(*kernel));
	int ret;

	if (!kernel)
		return error_nomem(err);
	kernel->output = output;
	ret = open_kcore(kernel);
	if (ret)
		error_set(err, ret,
			  "cannot read the kernel's code from /proc/kcore: %s; record as root, on "
			  "a kernel that is not locked down for confidentiality",
			  strerror(-ret));
	else
		ret = copy_all(kernel, err);
	if (ret)
		kernel_text_close(kernel);
	else
		*opened = kernel;
	return ret;
}

void kernel_text_add_symbol(const struct kernel_text *kernel, const struct sideband *record)
{
	size_t size = min_u64(record->map.size, SIDEBAND_MAX_BYTES);
	struct sideband piece = *record;
	uint8_t *code = malloc(size + 1);

	for (uint64_t done = 0; done < min_u64(record->map.size, MAX_RANGE); done += size) {
		piece.map.address = record->map.address + done;
		piece.map.size = min_u64(record->map.size - done, size);
		piece.bytes = code;
		piece.nr_bytes = piece.map.size;
		if (!code || !read_kernel(kernel, piece.map.address, code, piece.nr_bytes))
			piece.nr_bytes = 0;
		output_record(kernel->output, &piece);
	}
	free(code);
}

void kernel_text_close(struct kernel_text *kernel)
{
	if (!kernel)
		return;
	if (kernel->kcore >= 0)
		close(kernel->kcore);
	vec_free(&kernel->segments);
	map_free(&kernel->modules);
	free(kernel);
}
