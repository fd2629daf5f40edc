// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Turns an object's symbols into functions: one for each address, with a size and one name. The
 * table is sorted by address. Functions may nest, and an address belongs to the innermost. A
 * function never moves, so callers may compare and keep pointers to it.
 */
#include "image/functions.h"
#include "util/search.h"

#define NO_OUTER UINT32_MAX
#define MAX_NESTING 16

struct function {
	struct ptmod_function public; /* the name is NULL until it is asked for */
	uint32_t outer; /* the function that it starts inside */
};

struct alias {
	const char *symbol;
	struct function *function;
};

struct functions {
	VEC(struct function *) all; /* by address */
	VEC(struct alias) aliases;
	struct overloads overloads;
};

/* By address, and then the best name first: "malloc" before "__libc_malloc". */
static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	size_t a_underscores, b_underscores;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	if (!a->name || !b->name)
		return !a->name - !b->name;
	if ((a->rank == RANK_LABEL) != (b->rank == RANK_LABEL))
		return a->rank == RANK_LABEL ? 1 : -1;
	a_underscores = strspn(a->name, "_");
	b_underscores = strspn(b->name, "_");
	if (a_underscores != b_underscores)
		return a_underscores < b_underscores ? -1 : 1;
	if (a->rank != b->rank)
		return b->rank - a->rank;
	if (strlen(a->name) != strlen(b->name))
		return strlen(a->name) < strlen(b->name) ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

/* The innermost function that holds @address, of which @below start at or before it. */
static uint32_t index_at(const struct functions *functions, size_t below, uint64_t address)
{
	uint32_t index = below ? below - 1 : NO_OUTER;

	for (int depth = 0; index != NO_OUTER && depth < MAX_NESTING; depth++) {
		const struct function *function = functions->all.at[index];

		if (address - function->public.address < function->public.size)
			return index;
		index = function->outer;
	}
	return NO_OUTER;
}

static struct function *add_function(struct object *object, const struct symbol *symbol,
				     uint64_t size)
{
	struct function *function = pool_alloc(&object->pool, sizeof(*function));
	struct functions *functions = object->functions;

	if (!functions)
		object->functions = functions = calloc(1, sizeof(*functions));
	if (!function || !functions)
		return NULL;
	function->public.object = &object->public;
	function->public.symbol = symbol->name;
	function->public.address = symbol->address;
	function->public.size = size;
	if (!symbol->name)
		function->public.flags = PTMOD_FUNCTION_UNNAMED;
	else if (symbol->rank == RANK_PLT)
		function->public.flags = PTMOD_FUNCTION_PLT;
	function->outer = index_at(functions, functions->all.len, symbol->address);
	if (overloads_add(&functions->overloads, symbol->name))
		return NULL;
	return vec_push(&functions->all, function) ? NULL : function;
}

int functions_append(struct object *object, const char *name, uint64_t address, uint64_t size)
{
	struct symbol symbol = { .name = name, .address = address };

	return name && add_function(object, &symbol, size) ? 0 : -ENOMEM;
}

/* The size of the function that the symbols [first, end) name, or 0 if they name none. */
static uint64_t size_of(const struct object *object, const struct symbol *first,
			const struct symbol *end, uint64_t next)
{
	const struct functions *functions = object->functions;
	bool inside =
		functions && index_at(functions, functions->all.len, first->address) != NO_OUTER;
	uint64_t size = 0;

	for (const struct symbol *symbol = first; symbol < end; symbol++) {
		if (symbol->name || !size)
			size = max_u64(size, symbol->size);
	}
	if (inside && (!first->name || !size))
		return 0;
	/* The unwind entry of a signal's return code starts one byte before it. */
	if (!first->name && next == first->address + 1)
		return 0;
	if (size || first->limit <= first->address)
		return size;
	return min_u64(next, first->limit) - first->address;
}

/* Assembly often gives no sizes. A label is then part of the function before it. */
static bool is_inner_label(const struct symbol *label, const struct symbol *before)
{
	size_t length;

	if (!label->inner || !before || !before->name || before->size ||
	    label->address >= before->limit)
		return false;
	length = strlen(before->name);
	return before->rank != RANK_LABEL ||
	       (!strncmp(label->name, before->name, length) && label->name[length] == '.');
}

/* Only those that are alone at their address go, so that no name of a function is lost. */
static void drop_inner_labels(struct symbols *symbols)
{
	struct symbol *kept = symbols->all.at, *last = kept + symbols->all.len;
	const struct symbol *before = NULL;
	bool sized = false;

	vec_for_each(symbol, &symbols->all) {
		bool first = !before || symbol->address != before->address;

		if (first &&
		    (symbol + 1 == last || symbol[1].address != symbol->address ||
		     symbol[1].inner) &&
		    !sized && is_inner_label(symbol, before))
			continue;
		sized = symbol->size || (sized && !first);
		*kept = *symbol;
		before = first ? kept : before;
		kept++;
	}
	symbols->all.len = kept - symbols->all.at;
}

static int merge_symbols(struct object *object, struct symbols *symbols)
{
	const struct symbol *last, *end;

	vec_sort(&symbols->all, compare_symbols);
	drop_inner_labels(symbols);
	last = symbols->all.at + symbols->all.len;
	for (const struct symbol *first = symbols->all.at; first < last; first = end) {
		struct function *function;
		uint64_t size;

		for (end = first + 1; end < last && end->address == first->address;)
			end++;
		size = size_of(object, first, end, end < last ? end->address : UINT64_MAX);
		if (!size)
			continue;
		function = add_function(object, first, size);
		if (!function)
			return -ENOMEM;
		for (const struct symbol *alias = first + 1; alias < end && alias->name; alias++) {
			if (strcmp(alias->name, alias[-1].name) != 0 &&
			    vec_push(&object->functions->aliases,
				     (struct alias){ alias->name, function }))
				return -ENOMEM;
		}
	}
	return 0;
}

/* A program's debug file that is no ELF file is damaged, and must not hide the program's names. */
static bool has_kallsyms(const struct object *object)
{
	return object->public.kind != PTMOD_OBJECT_FILE && object->debug.blob.bytes &&
	       !object->debug.elf;
}

/* For lack of memory, some functions go without names. */
static void load_functions(struct object *object)
{
	struct symbols symbols = { 0 };

	object_load_debug_file(object);
	if (object->public.kind == PTMOD_OBJECT_ANONYMOUS)
		symbols_from_perf_map(&symbols, object);
	else if (has_kallsyms(object))
		symbols_from_kallsyms(&symbols, object);
	else if (object->file.elf && !symbols_from_elf(&symbols, object))
		symbols_from_plt(&symbols, object);
	if (symbols.all.len)
		merge_symbols(object, &symbols);
	vec_free(&symbols.all);
}

static const struct functions *functions_of(struct object *object)
{
	static const struct functions none;

	object_load(object, OBJECT_FUNCTIONS, load_functions);
	return object->functions ? object->functions : &none;
}

static bool is_cold(const char *symbol)
{
	const char *cold = strstr(symbol, ".cold");

	return cold && (!cold[strlen(".cold")] || cold[strlen(".cold")] == '.');
}

const char *functions_name_for(struct object *object, const char *symbol)
{
	if (!object->functions)
		return demangle(&object->pool, symbol, NAME_PLAIN);
	return overloads_name(&object->functions->overloads, &object->pool, symbol);
}

/* Most functions of a large program never run, and demangling is slow. */
static const struct ptmod_function *with_name(struct object *object, struct function *function)
{
	struct ptmod_function *public = &function->public;

	/* Pairs with the release below, which publishes the flags and the symbol too. */
	if (__atomic_load_n(&public->name, __ATOMIC_ACQUIRE))
		return public;
	pthread_mutex_lock(&object->lock);
	if (!public->name) {
		const char *name;

		if (public->symbol) {
			name = functions_name_for(object, public->symbol);
			public->flags |= is_cold(public->symbol) ? PTMOD_FUNCTION_COLD : 0;
		} else {
			name = pool_format(&object->pool, "%s+%#lx", object->public.name,
					   public->address);
			public->symbol = name = name ? name : object->public.name;
		}
		__atomic_store_n(&public->name, name, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&object->lock);
	return public;
}

const struct ptmod_function *functions_at(struct object *object, uint64_t address)
{
	const struct functions *functions = functions_of(object);
	size_t below = partition_point(i, 0, functions->all.len,
				       functions->all.at[i]->public.address <= address);
	uint32_t index = index_at(functions, below, address);

	return index == NO_OUTER ? NULL : with_name(object, functions->all.at[index]);
}

static bool is_alias_called(struct pool *scratch, const struct alias *alias,
			    const struct name_query *query)
{
	return name_fits(query, demangle(scratch, alias->symbol, NAME_PLAIN), alias->symbol);
}

size_t functions_find(struct object *object, const struct name_query *query,
		      const struct ptmod_function **found, size_t max, size_t count)
{
	const struct functions *functions = functions_of(object);
	struct pool scratch = { 0 };
	size_t alias = 0;

	vec_for_each(each, &functions->all) {
		const struct ptmod_function *function = with_name(object, *each);
		bool matches = name_fits(query, function->name, function->symbol);

		for (; alias < functions->aliases.len &&
		       functions->aliases.at[alias].function == *each;
		     alias++)
			matches |= is_alias_called(&scratch, &functions->aliases.at[alias], query);
		if (matches && count++ < max)
			found[count - 1] = function;
	}
	pool_free(&scratch);
	return count;
}

void functions_free(struct functions *functions)
{
	if (!functions)
		return;
	vec_free(&functions->all);
	vec_free(&functions->aliases);
	overloads_free(&functions->overloads);
	free(functions);
}

const struct ptmod_function *ptmod_object_function(const struct ptmod_object *object, size_t index)
{
	const struct functions *functions = functions_of(object_of(object));

	return index < functions->all.len ? with_name(object_of(object), functions->all.at[index]) :
					    NULL;
}
