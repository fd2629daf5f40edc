// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Names for guest code. Nothing tells the host what a guest has loaded, or where. So an ELF file
 * is held against the recorded pages: they show its load address, and it names only those that
 * resemble it.
 */
#include "image/functions.h"
#include "image/image_private.h"
#include "image/text_symbols.h"

#define PAGE_MASK ((uint64_t)GUEST_PAGE_SIZE - 1)

/* Linux moves its text by a multiple of the first, and by less than the second. */
#define KERNEL_SHIFT_STEP (2ull << 20)
#define KERNEL_MAX_SHIFT (1ull << 30)
#define KERNEL_SAMPLES 64

#define MAX_BIASES 16 /* of one file in one address space */

/*
 * Kernels patch themselves, and flat programs keep data among their code, so half is enough.
 * Zeros, and the bytes that pad functions, would match by chance.
 */
static bool resembles(struct object *code, uint64_t address, const uint8_t *page)
{
	size_t same = 0, count = 0;

	vec_for_each(segment, &code->segments) {
		uint64_t first = max_u64(address, segment->address);
		uint64_t last = min_u64(address + PAGE_MASK, segment->address + segment->size - 1);
		const uint8_t *bytes = NULL;

		if (segment->executable && first <= last)
			bytes = blob_get(&code->file.blob,
					 segment->offset + (first - segment->address),
					 last - first + 1);
		for (uint64_t i = 0; bytes && i <= last - first; i++) {
			bool telling = bytes[i] && bytes[i] != 0xcc && bytes[i] != 0x90;

			count += telling;
			same += telling && bytes[i] == page[first - address + i];
		}
	}
	return same > count / 2;
}

uint32_t guest_names_at(struct image *image, const struct guest_half *half, uint64_t ip,
			const uint8_t *page, struct image_code *code)
{
	for (size_t i = page ? half->names.len : 0; i--;) {
		const struct guest_names *names = &half->names.at[i];
		const struct ptmod_mapping *mapping = mapping_get(image, names->mapping);

		if (ip < mapping->first) {
			code->last = min_u64(code->last, mapping->first - 1);
		} else if (ip > mapping->last) {
			code->first = max_u64(code->first, mapping->last + 1);
		} else if (!names->code ||
			   resembles(names->code, (ip & ~PAGE_MASK) - mapping->bias, page)) {
			code->first = max_u64(code->first, mapping->first);
			code->last = min_u64(code->last, mapping->last);
			return names->mapping;
		}
	}
	return 0;
}

struct symbol_loader {
	struct image *image;
	const struct ptmod_guest_symbols_opts *opts;
	const char *path;
	struct object *object;
	struct ptmod_range range; /* that kallsyms covers */
	struct map page_addresses; /* of the ELF file's whole pages of code, by their hash */
	size_t nr_fits;
	struct ptmod_error *err;
};

static int add_names(struct symbol_loader *loader, struct guest_half *half,
		     struct ptmod_mapping mapping)
{
	struct guest_names names = { .code = loader->opts->elf ? loader->object : NULL };
	int number;

	mapping.object = &loader->object->public;
	mapping.cr3 = loader->opts->elf ? half->root.cr3 : 0;
	mapping.pid = mapping.vm = half->vm->pid;
	number = mapping_add(loader->image, &mapping, loader->err);
	if (number < 0)
		return number;
	names.mapping = number;
	loader->nr_fits++;
	/* An ELF file knows more than kallsyms, whichever was given first. */
	if (vec_push(&half->names, names))
		return error_nomem(loader->err);
	if (!names.code) {
		memmove(half->names.at + 1, half->names.at, (half->names.len - 1) * sizeof(names));
		half->names.at[0] = names;
	}
	return 0;
}

static const struct placement *page_of(const struct guest_half *half, size_t index)
{
	return half->space->maps.entries[index].pointer;
}

/* How many pages fit at @bias, looking at each @step'th. */
static size_t count_fits(const struct symbol_loader *loader, const struct guest_half *half,
			 uint64_t bias, size_t step)
{
	size_t count = 0;

	for (size_t i = 0; i < half->space->maps.nr_entries; i += step) {
		const struct placement *page = page_of(half, i);

		if (is_kernel_address(page->first) == half->is_upper)
			count += resembles(loader->object, page->first - bias, page->bytes);
	}
	return count;
}

static int place_elf(struct symbol_loader *loader, struct guest_half *half, uint64_t bias)
{
	int ret = 0;

	if (!count_fits(loader, half, bias, 1))
		return 0;
	vec_for_each(segment, &loader->object->segments) {
		struct ptmod_mapping mapping = {
			.first = segment->address + bias,
			.last = segment->address + bias + segment->size - 1,
			.offset = segment->offset,
		};

		if (!ret && segment->executable && mapping.first <= mapping.last)
			ret = add_names(loader, half, mapping);
	}
	return ret;
}

static uint64_t find_kernel_shift(const struct symbol_loader *loader, const struct guest_half *half)
{
	size_t step = half->space->maps.nr_entries / KERNEL_SAMPLES + 1, most = 0;
	uint64_t best = 0;

	for (uint64_t shift = 0; shift < KERNEL_MAX_SHIFT; shift += KERNEL_SHIFT_STEP) {
		size_t count = count_fits(loader, half, shift, step);

		if (count > most) {
			most = count;
			best = shift;
		}
	}
	return best;
}

/* A loader maps whole pages of a file, so one that ran unchanged gives the load address away. */
static int place_where_found(struct symbol_loader *loader, struct guest_half *half)
{
	uint64_t biases[MAX_BIASES] = { half->is_upper ? find_kernel_shift(loader, half) : 0 };
	size_t nr_biases = 1;
	int ret = place_elf(loader, half, biases[0]);

	for (size_t i = 0; !ret && i < half->space->maps.nr_entries && nr_biases < MAX_BIASES;
	     i++) {
		const struct placement *page = page_of(half, i);
		const uint64_t *address = map_find(&loader->page_addresses,
						   hash_bytes(page->bytes, GUEST_PAGE_SIZE, 0), 0);
		size_t known = 0;

		if (!address)
			continue;
		biases[nr_biases] = page->first - *address;
		while (biases[known] != biases[nr_biases])
			known++;
		if (known == nr_biases)
			ret = place_elf(loader, half, biases[nr_biases++]);
	}
	return ret;
}

static int index_pages(struct symbol_loader *loader)
{
	struct object *object = loader->object;
	GElf_Ehdr header;

	if (!gelf_getehdr(object->file.elf, &header) || header.e_type != ET_DYN)
		return 0;
	vec_for_each(segment, &object->segments) {
		for (uint64_t offset = segment->offset & ~PAGE_MASK;
		     segment->executable && offset < segment->offset + segment->size;
		     offset += GUEST_PAGE_SIZE) {
			uint8_t page[GUEST_PAGE_SIZE] = { 0 };
			uint64_t *slot;

			memcpy(page, object->file.blob.bytes + offset,
			       min_u64(sizeof(page), object->file.blob.size - offset));
			slot = map_insert(&loader->page_addresses,
					  hash_bytes(page, sizeof(page), 0), 0);
			if (!slot)
				return error_nomem(loader->err);
			*slot = segment->address + (offset - segment->offset);
		}
	}
	return 0;
}

static int open_elf(struct symbol_loader *loader)
{
	struct object *object = loader->object;

	if (!object_parse_elf(object))
		return error_set(
			loader->err, -ENOEXEC,
			"%s is not an ELF file; for a kernel, name its vmlinux and not the "
			"packed vmlinuz",
			loader->path);
	object_load_code(object);
	return index_pages(loader);
}

static int open_kallsyms(struct symbol_loader *loader)
{
	struct object *object = loader->object;
	struct text text = { (const char *)object->debug.blob.bytes, object->debug.blob.size };
	struct text_symbol symbol;
	bool has_code = false;

	object->loaded[OBJECT_CODE] = object->loaded[OBJECT_DEBUG_FILE] = true;
	loader->range = (struct ptmod_range){ .first = UINT64_MAX };
	while (kallsyms_next(&text, &symbol)) {
		has_code |= kallsyms_is_code(&symbol);
		if (!kallsyms_is_code(&symbol) || !symbol.address)
			continue;
		loader->range.first = min_u64(loader->range.first, symbol.address);
		loader->range.last = max_u64(loader->range.last, symbol.address);
	}
	if (!has_code)
		return error_set(loader->err, -ENOEXEC,
				 "%s lists no functions; it should be a plain copy of the guest's "
				 "/proc/kallsyms, with lines such as \"ffffffff81000000 T _stext\"",
				 loader->path);
	if (!loader->range.last)
		return error_set(
			loader->err, -ENODATA,
			"all addresses in %s are 0; copy the guest's /proc/kallsyms as root",
			loader->path);
	loader->range.last += min_u64(KALLSYMS_MAX_FUNCTION, ~loader->range.last);
	return 0;
}

static int place_kallsyms(struct symbol_loader *loader, struct guest_half *half)
{
	for (size_t i = 0; i < half->space->maps.nr_entries; i++) {
		const struct placement *page = page_of(half, i);

		if (is_kernel_address(page->first) == half->is_upper &&
		    page->last >= loader->range.first && page->first <= loader->range.last)
			return add_names(loader, half,
					 (struct ptmod_mapping){ .first = loader->range.first,
								 .last = loader->range.last });
	}
	return 0;
}

static bool is_wanted(const struct guest_half *half, const struct ptmod_guest_symbols_opts *opts)
{
	return (!opts->vm || opts->vm == half->vm->pid) &&
	       (!opts->cr3 || half->is_upper || !((opts->cr3 ^ half->root.cr3) & ~PAGE_MASK));
}

static int name_all(struct symbol_loader *loader)
{
	const struct ptmod_guest_symbols_opts *opts = loader->opts;
	struct object *object = loader->object;
	int ret = blob_load(opts->elf ? &object->file.blob : &object->debug.blob, loader->path);

	if (ret)
		return error_set(loader->err, ret, "cannot read %s: %s; check the path",
				 loader->path,
				 ret == -EINVAL ? "it is no regular file" : strerror(-ret));
	ret = opts->elf ? open_elf(loader) : open_kallsyms(loader);
	vec_for_each(half, &loader->image->guests.halves) {
		if (ret || !is_wanted(*half, opts))
			continue;
		if (opts->kallsyms)
			ret = place_kallsyms(loader, *half);
		else
			ret = opts->base ? place_elf(loader, *half, opts->base) :
					   place_where_found(loader, *half);
	}
	return ret;
}

int image_add_guest_symbols(struct image *image, const struct ptmod_guest_symbols_opts *opts,
			    struct ptmod_error *err)
{
	struct symbol_loader loader = { .image = image, .opts = opts, .err = err };
	int ret;

	if (!opts->elf == !opts->kallsyms)
		return error_set(err, -EINVAL, "guest symbols need one of kallsyms and elf");
	loader.object = object_create(image, PTMOD_OBJECT_GUEST,
				      opts->elf ? opts->elf : opts->kallsyms, err);
	if (!loader.object)
		return -ENOMEM;
	if (opts->kallsyms)
		loader.object->public.path = loader.object->public.name = "[guest kernel]";
	loader.path = opts->elf ? opts->elf : opts->kallsyms;
	ret = name_all(&loader);
	map_free(&loader.page_addresses);
	image->generation++;
	if (!ret && !loader.nr_fits)
		warnings_add(image->warnings, "%s fits none of the guest code in %s; %s",
			     loader.path, image->info->name,
			     image->guests.halves.len ?
				     "give the file that the guest ran, from the same boot" :
				     "record guests with ptdump record --vm");
	return ret;
}
