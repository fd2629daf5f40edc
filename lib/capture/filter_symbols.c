// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A user function is given to the driver as a file and an offset, which holds in every process
 * wherever ASLR puts it. Runs on the caller's thread.
 */
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include <ptmod/symbols.h>

#include "capture/filter_symbols.h"
#include "image/names.h"

#define USUAL_RANGES 2
#define MAX_KERNEL_FUNCTION (1 << 20)

/* The functions here return 1 if they found a place, 0 if not, or an error. */

static int add_place(struct filter_symbols *symbols, const char *path, uint64_t start,
		     uint64_t length, struct ptmod_error *err)
{
	struct filter_symbol place = { { .fd = -1, .start = start }, max_u64(length, 1) };

	if (vec_reserve(&symbols->list, 1))
		return error_nomem(err);
	if (path) {
		place.where.fd = open(path, O_RDONLY | O_CLOEXEC);
		if (place.where.fd < 0)
			return error_set(err, -errno, "cannot open %s: %s", path, strerror(errno));
	}
	symbols->list.at[symbols->list.len++] = place;
	return 1;
}

/* Without 0x, only what no name could be: "add" and "dead-beef" may be a function and a file. */
static bool is_address(const char *text, bool entry)
{
	const char *dash = strchr(text, '-');

	if (!strncasecmp(text, "0x", 2))
		return true;
	if (text[strspn(text, "0123456789abcdefABCDEF-xX")] || !access(text, F_OK))
		return false;
	return (entry || dash) && (isdigit((unsigned char)*text) || strcspn(text, "-") == 16);
}

static int add_addresses(struct filter_symbols *symbols, const char *text, bool entry,
			 struct ptmod_error *err)
{
	char *end;
	uint64_t first = strtoull(text, &end, 16), last = first;

	if (!entry && *end == '-' && isxdigit((unsigned char)end[1]))
		last = strtoull(end + 1, &end, 16);
	else if (!entry)
		end = NULL;
	if (!end || *end || last < first || last - first == UINT64_MAX)
		return error_set(err, -EINVAL, "'%s' is no %s", text,
				 entry ? "address" : "range; write it as 0x401000-0x401fff");
	return add_place(symbols, NULL, first, last - first + 1, err);
}

static int add_code(struct filter_symbols *symbols, struct ptmod_trace *trace, const char *path,
		    struct ptmod_error *err)
{
	const struct ptmod_object *object = ptmod_object_get(trace, 0);
	uint64_t first = UINT64_MAX, end = 0;
	struct ptmod_bytes segment;

	for (size_t i = 0; object && !ptmod_object_code(object, i, &segment); i++) {
		first = min_u64(first, segment.offset);
		end = max_u64(end, segment.offset + segment.size);
	}
	return end ? add_place(symbols, path, first, end - first, err) : 0;
}

static int add_function(struct filter_symbols *symbols, const struct ptmod_function *function,
			const char *path, struct ptmod_error *err)
{
	struct ptmod_bytes segment;

	for (size_t i = 0; !ptmod_object_code(function->object, i, &segment); i++) {
		uint64_t offset = function->address - segment.address;

		if (offset < segment.size)
			return add_place(symbols, path, segment.offset + offset, function->size,
					 err);
	}
	return 0;
}

typedef VEC(const struct ptmod_function *) function_list;

static int find_by_pattern(const struct ptmod_object *object, const char *text, function_list *list)
{
	const struct ptmod_function *function;
	struct name_query query;
	int status = name_query_init(&query, text);

	for (size_t i = 0;
	     !status && query.pattern && (function = ptmod_object_function(object, i)); i++) {
		if (!function->flags && name_fits_pattern(&query, function->name, function->symbol))
			status = vec_push(list, function);
	}
	name_query_free(&query);
	return status;
}

static int find_functions(struct ptmod_trace *trace, const char *name, function_list *list)
{
	const struct ptmod_object *object = ptmod_object_get(trace, 0);
	size_t count = ptmod_function_find(trace, name, NULL, 0);

	if (!count)
		return object ? find_by_pattern(object, name, list) : 0;
	if (vec_reserve(list, count))
		return -ENOMEM;
	count = min_u64(count, ptmod_function_find(trace, name, list->at, count));
	for (size_t i = 0; i < count; i++) {
		if (!(list->at[i]->flags & PTMOD_FUNCTION_PLT))
			list->at[list->len++] = list->at[i];
	}
	return 0;
}

/* A function has no name that leaves out its clones, so they give way where there is no room. */
static void keep_exact(function_list *list, const char *name)
{
	size_t kept = 0;

	vec_for_each(function, list) {
		if (!strcmp((*function)->name, name) || !strcmp((*function)->symbol, name))
			list->at[kept++] = *function;
	}
	list->len = kept ?: list->len;
}

static int add_functions(struct filter_symbols *symbols, struct ptmod_trace *trace,
			 const char *path, const char *name, struct ptmod_error *err)
{
	function_list list = { 0 };
	int found = find_functions(trace, name, &list) ? error_nomem(err) : 0;

	if (list.len > (symbols->entry ? PTMOD_MAX_TRIGGERS : USUAL_RANGES))
		keep_exact(&list, name);
	if (!found && list.len > max_u64(PTMOD_MAX_TRIGGERS, PTMOD_MAX_RANGES)) {
		char names[512];

		names_list(list.at, list.len, names, sizeof(names));
		found = error_set(
			err, -E2BIG,
			"'%s' fits %zu functions, more than the CPU can watch; name one of %s",
			name, list.len, names);
	}
	for (size_t i = 0; found >= 0 && i < list.len; i++)
		found = add_function(symbols, list.at[i], path, err) ?: found;
	if (!found && !*symbols->similar)
		ptmod_function_suggest(trace, name, symbols->similar, sizeof(symbols->similar));
	vec_free(&list);
	return found;
}

/* The function @name of an ELF file or, if that is NULL, all of its code. */
static int add_from_file(struct filter_symbols *symbols, const char *path, const char *name,
			 struct ptmod_error *err)
{
	struct ptmod_code_opts code = { .size = sizeof(code), .path = path, .elf = true };
	struct ptmod_trace *trace;
	int status = ptmod_trace_open_raw(&trace, NULL, 0, NULL, err);

	if (status)
		return status;
	if (ptmod_trace_add_code(trace, &code, NULL) >= 0)
		status = name ? add_functions(symbols, trace, path, name, err) :
				add_code(symbols, trace, path, err);
	ptmod_trace_close(trace);
	return status;
}

struct kernel_symbol {
	uint64_t address;
	const char *name, *module;
};

/* The next function in kallsyms: "address type name\t[module]". */
static bool next_symbol(FILE *file, char **line, size_t *size, struct kernel_symbol *symbol)
{
	while (getline(line, size, file) > 0) {
		char *at, *rest;

		symbol->address = strtoull(*line, &at, 16);
		if (strlen(at) < 4 || !strchr("tTwW", at[1]))
			continue;
		symbol->name = strtok_r(at + 3, "\t\n", &rest);
		symbol->module = strtok_r(NULL, "\t\n", &rest);
		if (!symbol->module)
			symbol->module = "[kernel]";
		if (symbol->name)
			return true;
	}
	return false;
}

/* Either of @name and @module may be NULL. kallsyms has no sizes: code ends at the next symbol. */
static int add_from_kernel(struct filter_symbols *symbols, const char *name, const char *module,
			   struct ptmod_error *err)
{
	uint64_t first = UINT64_MAX, last = 0, end = UINT64_MAX;
	FILE *file = fopen("/proc/kallsyms", "re");
	struct kernel_symbol symbol;
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return 0;
	while (!(name && last) && next_symbol(file, &line, &size, &symbol)) {
		if ((!name || !strcmp(symbol.name, name)) &&
		    (!module || !strcmp(symbol.module, module))) {
			first = min_u64(first, symbol.address);
			last = max_u64(last, symbol.address);
		}
	}
	if (last && !fseek(file, 0, SEEK_SET)) {
		while (next_symbol(file, &line, &size, &symbol))
			end = symbol.address > last ? min_u64(end, symbol.address) : end;
	}
	free(line);
	fclose(file);
	/* After the kernel's last function, the next symbol can be a module's. */
	if (end - last > MAX_KERNEL_FUNCTION)
		end = (last | 0xfff) + 1;
	return last ? add_place(symbols, NULL, first, end - first, err) : 0;
}

static int add_from_object(struct filter_symbols *symbols, const struct symbol_scope *scope,
			   const char *name, const char *object, struct ptmod_error *err)
{
	char *path;
	int found;

	if (object[0] == '[')
		return scope->kernel ? add_from_kernel(symbols, name, object, err) : 0;
	path = scope->user && !scope->by_address ? mapped_files_find(&scope->objects, object) :
						   NULL;
	found = path ? add_from_file(symbols, path, name, err) : 0;
	free(path);
	return found;
}

/* A function's name can have these signs too: "operator/", "at[abi:v2]", "net/http.Serve". */
static bool names_object(const char *text)
{
	const char *so = strstr(text, ".so");

	return strspn(text, "/[.") || (so && (!so[3] || so[3] == '.'));
}

/* The program's own functions come first, as they do for the dynamic loader. */
static int add_from_anywhere(struct filter_symbols *symbols, const struct symbol_scope *scope,
			     const char *text, bool entry, struct ptmod_error *err)
{
	bool is_object = names_object(text);
	int found = 0;

	for (size_t i = 0; !found && !is_object && i < scope->objects.files.len; i++)
		found = add_from_file(symbols, scope->objects.files.at[i].path, text, err);
	if (!found && !entry)
		found = add_from_object(symbols, scope, NULL, text, err);
	if (!found && !is_object && scope->kernel)
		found = add_from_kernel(symbols, text, NULL, err);
	return found;
}

static int explain_absence(const struct symbol_scope *scope, const char *text, bool entry,
			   const char *similar, struct ptmod_error *err)
{
	const char *what = entry || strchr(text, '@') ? "function" : "function or object";

	if (!scope->user)
		return error_set(err, -ENOENT, "the kernel has no %s '%s'; see /proc/kallsyms",
				 what, text);
	if (scope->by_address)
		return error_set(
			err, -ENOENT,
			"'%s' cannot be found when whole CPUs are traced; name a command or a process, give addresses, or add --kernel for a kernel function",
			text);
	return error_set(
		err, -ENOENT,
		"found no %s '%s' in %s or its libraries; it may be stripped or inlined. For code that is loaded later, write FUNCTION@PATH or PATH%s%s%s",
		what, text, scope->objects.files.len ? scope->objects.files.at[0].name : "the task",
		scope->kernel ? "" : "; for the kernel's, add --kernel",
		*similar ? ". Similar names are " : "", similar);
}

int filter_symbols_add(struct filter_symbols *symbols, const struct symbol_scope *scope,
		       const char *text, bool entry, struct ptmod_error *err)
{
	const char *at = strchr(text, '@');
	int found;

	symbols->entry = entry;
	*symbols->similar = '\0';
	if (is_address(text, entry)) {
		found = add_addresses(symbols, text, entry, err);
	} else if (at &&
		   (!memchr(text, '/', at - text) || (!strspn(text, "/.") && access(text, F_OK)))) {
		char *name = strndup(text, at - text);

		found = name ? add_from_object(symbols, scope, name, at + 1, err) :
			       error_nomem(err);
		free(name);
	} else {
		found = add_from_anywhere(symbols, scope, text, entry, err);
	}
	if (!found)
		return explain_absence(scope, text, entry, symbols->similar, err);
	return found < 0 ? found : 0;
}

void filter_symbols_free(struct filter_symbols *symbols)
{
	vec_for_each(place, &symbols->list) {
		if (place->where.fd >= 0)
			close(place->where.fd);
	}
	vec_free(&symbols->list);
}
