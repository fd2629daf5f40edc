// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The kernel's code as it was while the black box ran. A page counts only if it is executable and
 * read-only, and only from the last time that the driver's log has it written. Within that time,
 * the log has the bytes before and after each patch. All else is unknown, and so a gap.
 *
 * The kernel may be running, so the log is read last: it then has every change that the copy shows.
 */
#include <stdio.h>

#include "capture/collect/kernel.h"
#include "capture/guest/modules.h"
#include "vmcore/blackbox.h"

#define NR_PAGES (KERNEL_CODE_SIZE / KERNEL_PAGE)
#define MAX_CODE (512ull << 20)
#define MAX_WRITTEN_PAGES (64 << 20) /* by the whole log */
#define MAX_INTERLEAVED 64
#define MAX_BPF_PROGRAMS 65536
#define MAX_BPF_NAME 128
#define INT3 0xcc

struct code_page {
	uint64_t address;
	uint64_t since; /* from when it has held its bytes, but for patches */
	bool is_data; /* of a module, which has made it executable in some way of its own */
	uint8_t bytes[KERNEL_PAGE];
};

struct bpf_program {
	uint64_t address, size;
	char name[MAX_BPF_NAME];
};

struct code {
	const struct blackbox *box;
	const struct guest_linux *kernel;
	struct output *output;
	VEC(struct code_page) pages; /* by address */
	struct map used; /* physical pages: no sound kernel runs one at two addresses */
	uint32_t *index; /* for each page of the area: its place in @pages, plus one */
	VEC(struct kernel_file) files; /* the kernel, and then the modules */
	struct map module_pages; /* their places in @files */
	VEC(struct bpf_program) programs;
	VEC(struct ptmod_change) changes; /* in order of time */
	uint64_t lost_tsc;
	uint64_t data_budget; /* the pages that mark_data() may still look at */
	bool out_of_memory;
};

static struct code_page *page_at(const struct code *code, uint64_t address)
{
	uint64_t number = (address - KERNEL_CODE_START) / KERNEL_PAGE;

	return number < NR_PAGES && code->index[number] ? &code->pages.at[code->index[number] - 1] :
							  NULL;
}

/* A running kernel may free or unprotect the page while it is being read. */
static bool is_still_code(const struct guest_linux *kernel, uint64_t address, uint64_t physical)
{
	struct guest_place place;

	return guest_translate(kernel->memory, &kernel->root, address, &place) &&
	       place.physical == physical && place.executable && !place.writable;
}

static bool copy_pages(void *arg, const struct guest_place *place, uint64_t size)
{
	struct code *code = arg;

	for (uint64_t at = 0; !place->writable && at < size; at += KERNEL_PAGE) {
		uint64_t address = place->address + at, physical = place->physical + at;
		uint64_t number = (address - KERNEL_CODE_START) / KERNEL_PAGE;
		uint64_t *uses = map_insert(&code->used, physical, 0);
		struct code_page *page;

		code->out_of_memory |= !uses || vec_reserve(&code->pages, 1);
		if (!uses || code->out_of_memory || code->used.len > MAX_CODE / KERNEL_PAGE)
			return false;
		page = &code->pages.at[code->pages.len];
		page->address = address;
		page->since = 0;
		page->is_data = false;
		if (number < NR_PAGES && !(*uses)++ &&
		    guest_read(code->kernel->memory, physical, page->bytes, KERNEL_PAGE) &&
		    !page_is_all(page->bytes, 0) && is_still_code(code->kernel, address, physical))
			code->index[number] = ++code->pages.len;
	}
	return true;
}

static uint32_t add_file(struct code *code, const char *name, const guest_text *names)
{
	struct kernel_file file = { 0 };

	snprintf(file.name, sizeof(file.name), "%s", name);
	if (vec_reserve(&file.names.all, names->len) || vec_push(&code->files, file)) {
		vec_free(&file.names.all);
		code->out_of_memory = true;
		return 0;
	}
	if (names->len)
		memcpy(file.names.all.at, names->at, names->len);
	code->files.at[code->files.len - 1].names.all.len = names->len;
	return code->files.len - 1;
}

static void mark_data(struct code *code, const Elf64_Sym *symbol)
{
	for (uint64_t at = 0; at < symbol->st_size && code->data_budget; code->data_budget--) {
		struct code_page *page = page_at(code, symbol->st_value + at);

		if (page)
			page->is_data = true;
		at += KERNEL_PAGE - (symbol->st_value + at) % KERNEL_PAGE;
	}
}

static uint32_t add_module(void *arg, const struct linux_module *module)
{
	struct code *code = arg;
	guest_text names = { 0 };
	uint32_t number;

	for (size_t i = 0; i < module->nr_symbols; i++) {
		if (ELF64_ST_TYPE(module->symbols[i].st_info) == STT_OBJECT)
			mark_data(code, &module->symbols[i]);
	}
	linux_module_symbols(code->kernel, module, &names);
	number = add_file(code, module->name, &names);
	vec_free(&names);
	return number;
}

static void list_programs(struct code *code)
{
	const struct guest_linux *kernel = code->kernel;
	uint64_t head = kernel->symbols[LINUX_BPF_SYMBOLS], link = head, budget = MAX_CODE / 8;

	for (int i = 0; i < MAX_BPF_PROGRAMS && head && kernel->fields[BPF_LIST] >= 0; i++) {
		struct bpf_program program;
		uint64_t symbol;

		if (!linux_read(kernel, link, &link, sizeof(link)) || link == head)
			break;
		symbol = link - kernel->fields[BPF_LIST];
		program.address = linux_get(kernel, symbol, BPF_START, 8);
		program.size = linux_get(kernel, symbol, BPF_END, 8) - program.address;
		if (program.size > budget)
			continue;
		budget -= program.size;
		linux_string(kernel, symbol + kernel->fields[BPF_NAME], program.name,
			     sizeof(program.name));
		code->out_of_memory |= !!vec_push(&code->programs, program);
	}
}

static void list_names(struct code *code)
{
	add_file(code, "[kernel]", &code->kernel->kallsyms);
	linux_list_modules(code->kernel, add_module, code, &code->module_pages);
	list_programs(code);
	if (!code->kernel->kallsyms.len)
		output_warning(code->output,
			       "the kernel's symbols are not in its memory, so its functions have "
			       "no names; it needs CONFIG_KALLSYMS_ALL");
	else if (!code->kernel->has_btf)
		output_warning(code->output,
			       "the kernel has no BTF, so the functions of its modules have no "
			       "names; it needs CONFIG_DEBUG_INFO_BTF");
}

static void lose_all(struct code *code, const char *why)
{
	code->lost_tsc = UINT64_MAX;
	code->changes.len = 0;
	output_warning(code->output, "%s, so none of the kernel's code is known", why);
}

/* The oldest slot may be half written, and more of them are if the kernel runs on meanwhile. */
static void read_changes(struct code *code)
{
	const uint64_t room = PTMOD_BLACKBOX_CHANGES;
	struct ptmod_blackbox before, after;
	uint64_t address = code->box->header.address, first;
	struct ptmod_change *log = malloc(room * sizeof(*log));

	code->out_of_memory |= !log || vec_reserve(&code->changes, room);
	if (code->out_of_memory) {
		free(log);
		return;
	}
	if (!linux_read(code->kernel, address, &before, sizeof(before)) ||
	    !linux_read(code->kernel, before.changes, log,
			min_u64(before.change_head, room) * sizeof(*log)) ||
	    !linux_read(code->kernel, address, &after, sizeof(after)) ||
	    after.change_head - before.change_head >= room - 1) {
		lose_all(code, "the dump lacks the black box's log of changes to the code");
		free(log);
		return;
	}
	first = max_u64(after.change_head, room - 1) - (room - 1);
	for (uint64_t n = first; n < before.change_head; n++)
		code->changes.at[code->changes.len++] = log[n % room];
	code->lost_tsc = max_u64(after.lost_tsc, first ? log[first % room].tsc : 0);
	free(log);
	if (code->lost_tsc >= after.tsc)
		lose_all(code, "the black box has missed changes to the code: its kprobes were "
			       "off, or over 65,535 came after it stopped");
}

/* Behind its breakpoint, a patch is written just before it is reported. Other CPUs log too. */
static bool is_tail_of_poke(const struct code *code, const struct ptmod_change *write)
{
	size_t left = code->changes.at + code->changes.len - (write + 1);

	for (size_t i = 1; i <= min_u64(left, MAX_INTERLEAVED); i++) {
		if (write[i].type == PTMOD_CHANGE_POKE)
			return write[i].address + 1 == write->address &&
			       write[i].length == write->length + 1;
	}
	return false;
}

static void date_pages(struct code *code)
{
	uint64_t budget = MAX_WRITTEN_PAGES;

	vec_for_each(change, &code->changes) {
		uint64_t offset = change->address % KERNEL_PAGE;
		uint64_t count = (offset + change->length + KERNEL_PAGE - 1) / KERNEL_PAGE;

		if (change->type == PTMOD_CHANGE_POKE && change->length <= PTMOD_MAX_POKE)
			continue;
		if (change->type != PTMOD_CHANGE_WRITE || count > budget) {
			lose_all(code, "the black box's log of changes to the code is damaged");
			break;
		}
		if (is_tail_of_poke(code, change))
			continue;
		budget -= count;
		for (uint64_t i = 0; i < count; i++) {
			struct code_page *page = page_at(code, change->address + i * KERNEL_PAGE);

			if (page)
				page->since = max_u64(page->since, change->tsc);
		}
	}
	vec_for_each(page, &code->pages)
		page->since = max_u64(page->since, code->lost_tsc);
}

static struct kernel_file *file_of(const struct code *code, uint64_t address)
{
	const uint64_t *module = map_find(&code->module_pages, address / KERNEL_PAGE, 0);

	if (address < code->kernel->symbols[LINUX_TEXT_END])
		return code->files.at;
	return module && *module ? &code->files.at[*module] : NULL;
}

static void put_unnamed(const struct code *code, const struct code_page *page)
{
	if (!page->is_data && !page_is_all(page->bytes, INT3))
		kernel_put_function(code->output, kernel_page_name(page->bytes), page->address,
				    KERNEL_PAGE, page->bytes, page->since);
}

static void put_pages(struct code *code)
{
	const struct code_page *last = code->pages.at + code->pages.len, *end;

	for (const struct code_page *first = code->pages.at; first < last; first = end) {
		struct kernel_file *file = file_of(code, first->address);
		uint64_t size;

		end = first + 1;
		if (!file) {
			put_unnamed(code, first);
			continue;
		}
		while (end < last && end->address == end[-1].address + KERNEL_PAGE &&
		       end->since == first->since && file_of(code, end->address) == file)
			end++;
		size = (end - first) * KERNEL_PAGE;
		code->out_of_memory |= !!vec_reserve(&file->code.all, size);
		if (code->out_of_memory)
			return;
		for (const struct code_page *page = first; page < end; page++)
			memcpy(file->code.all.at + file->code.all.len +
				       (page - first) * KERNEL_PAGE,
			       page->bytes, KERNEL_PAGE);
		file->tsc = first->since;
		kernel_file_map(code->output, file, first->address, size, 0);
	}
}

/* It comes after its pages, and so gives its name to their bytes. */
static void put_program(struct code *code, const struct bpf_program *program)
{
	uint8_t *bytes = malloc(program->size + 1);
	uint64_t since = 0, done = 0;

	code->out_of_memory |= !bytes;
	for (uint64_t part; bytes && done < program->size; done += part) {
		const struct code_page *page = page_at(code, program->address + done);
		uint64_t offset = (program->address + done) % KERNEL_PAGE;

		if (!page)
			break;
		part = min_u64(program->size - done, KERNEL_PAGE - offset);
		memcpy(bytes + done, page->bytes + offset, part);
		since = max_u64(since, page->since);
	}
	if (done == program->size)
		kernel_put_function(code->output, program->name, program->address, done, bytes,
				    since);
	free(bytes);
}

static void put_poke(const struct code *code, const struct ptmod_change *change)
{
	for (uint64_t done = 0, part; done < change->length; done += part) {
		uint64_t address = change->address + done;
		const struct code_page *page = page_at(code, address);
		uint8_t bytes[2 * PTMOD_MAX_POKE];

		part = min_u64(change->length - done, KERNEL_PAGE - address % KERNEL_PAGE);
		/* That was other code. */
		if (!page || change->tsc < page->since)
			continue;
		memcpy(mempcpy(bytes, change->before + done, part), change->after + done, part);
		output_record(code->output, &(struct sideband){ .type = SIDEBAND_TEXT_POKE,
								.cpu = -1,
								.pid = SIDEBAND_KERNEL_PID,
								.tid = -1,
								.tsc = change->tsc,
								.poke = { address, part },
								.bytes = bytes,
								.nr_bytes = 2 * part });
		/* Without MTC packets, the trace cannot tell on which side of a patch code ran. */
		if (!(code->box->header.options & PTMOD_OPT_MTC) &&
		    memcmp(bytes, bytes + part, part) != 0)
			kernel_hide(code->output, address, part, change->tsc - 1, change->tsc);
	}
}

static void put_all(struct code *code)
{
	/* Or the first code at an address would count as having been there from the start. */
	kernel_put_function(code->output, "", KERNEL_CODE_START, KERNEL_CODE_SIZE, NULL, 0);
	if (code->lost_tsc == UINT64_MAX)
		return;
	put_pages(code);
	vec_for_each(program, &code->programs)
		put_program(code, program);
	vec_for_each(change, &code->changes) {
		if (change->type == PTMOD_CHANGE_POKE)
			put_poke(code, change);
	}
}

int blackbox_add_code(const struct blackbox *box, struct ptmod_error *err)
{
	struct code code = { .box = box,
			     .kernel = &box->kernel,
			     .output = writer_output(box->writer),
			     .data_budget = 4 * NR_PAGES,
			     .index = calloc(NR_PAGES, sizeof(*code.index)) };
	struct guest_walk walk = { KERNEL_CODE_START, KERNEL_CODE_START + KERNEL_CODE_SIZE - 1,
				   copy_pages, .arg = &code };

	if (!code.index)
		return error_nomem(err);
	guest_walk(code.kernel->memory, &code.kernel->root, &walk);
	list_names(&code);
	read_changes(&code);
	date_pages(&code);
	if (!code.out_of_memory)
		put_all(&code);
	vec_for_each(file, &code.files)
		kernel_file_finish(code.output, file);
	vec_free(&code.files);
	vec_free(&code.pages);
	vec_free(&code.programs);
	vec_free(&code.changes);
	map_free(&code.used);
	map_free(&code.module_pages);
	free(code.index);
	return code.out_of_memory ? error_nomem(err) : 0;
}
