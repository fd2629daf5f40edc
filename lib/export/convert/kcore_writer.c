// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The kernel's code and names in the form of /proc/kcore and /proc/kallsyms. */
#include <elf.h>

#include "export/convert/code_files.h"
#include "recording/reader.h"
#include "util/search.h"

#define KERNEL_TEXT_START 0xffffffff80000000ull
#define MAX_SEGMENTS (PN_XNUM - 1)
#define MAX_SYMBOL 256

struct kernel_segment {
	const struct placement *placement;
	const struct ptmod_mapping *mapping;
	uint64_t offset, size; /* in the object's file */
};

struct kernel {
	VEC(struct kernel_segment) segments;
	struct ptmod_range text;
};

static int add_segment(struct kernel *kernel, struct ptmod_trace *trace,
		       const struct placement *placement)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(trace, placement->mapping);
	struct kernel_segment segment = { placement, mapping,
					  mapping->offset + (placement->first - mapping->first),
					  placement->last - placement->first + 1 };
	uint64_t available;

	if (mapping->object->kind != PTMOD_OBJECT_KERNEL)
		return 0;
	if (placement->first >= KERNEL_TEXT_START && !placement->bytes &&
	    (!kernel->text.first || placement->first < kernel->text.first))
		kernel->text = (struct ptmod_range){ placement->first, placement->last };
	if (!placement->bytes) {
		available = code_size(mapping->object);
		segment.size =
			min_u64(segment.size, available - min_u64(available, segment.offset));
	}
	if (!segment.size || kernel->segments.len == MAX_SEGMENTS)
		return 0;
	return vec_push(&kernel->segments, segment);
}

static void write_kcore(const struct kernel *kernel, struct outbuf *out)
{
	Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_CORE,
		.e_machine = EM_X86_64,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(header),
		.e_ehsize = sizeof(header),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = kernel->segments.len,
	};
	Elf64_Phdr load = { .p_type = PT_LOAD,
			    .p_flags = PF_R | PF_X,
			    .p_offset = sizeof(header) + kernel->segments.len * sizeof(load) };

	outbuf_write(out, &header, sizeof(header));
	vec_for_each(segment, &kernel->segments) {
		load.p_vaddr = segment->placement->first;
		load.p_filesz = segment->size;
		load.p_memsz = segment->size;
		outbuf_write(out, &load, sizeof(load));
		load.p_offset += segment->size;
	}
	vec_for_each(segment, &kernel->segments) {
		if (segment->placement->bytes)
			outbuf_write(out, segment->placement->bytes, segment->size);
		else
			code_file_copy(out, segment->mapping->object, segment->offset,
				       segment->size);
	}
}

static void write_symbol(struct outbuf *out, uint64_t address, const char *name)
{
	outbuf_printf(out, "%016lx T %.*s\n", address,
		      (int)min_u64(strcspn(name, "\t\n"), MAX_SYMBOL), name);
}

/* The index of the first function at or after @address. */
static size_t first_function(const struct ptmod_object *object, uint64_t address)
{
	const struct ptmod_function *function;

	/* The count is not public; past the end there is no function. */
	return partition_point(i, 0, INT32_MAX,
			       (function = ptmod_object_function(object, i)) &&
				       function->address < address);
}

static void write_kallsyms(const struct kernel *kernel, struct outbuf *out)
{
	write_symbol(out, kernel->text.first, "_text");
	vec_for_each(segment, &kernel->segments) {
		const struct ptmod_object *object = segment->mapping->object;
		uint64_t bias = segment->mapping->bias, start = segment->placement->first - bias;
		const struct ptmod_function *function;

		for (size_t i = first_function(object, start);
		     (function = ptmod_object_function(object, i)) &&
		     function->address - start < segment->size;
		     i++)
			write_symbol(out, function->address + bias, function->symbol);
	}
}

static int write_file(struct code_files *files, const struct kernel *kernel, const char *name,
		      void (*write)(const struct kernel *, struct outbuf *),
		      struct ptmod_error *err)
{
	struct outbuf out;
	int status = code_file_create(files, name, &out, err);

	if (status)
		return status;
	if (write)
		write(kernel, &out);
	return code_file_close(&out, err);
}

int code_files_add_kernel(struct code_files *files, const struct image_changes *changes,
			  struct ptmod_range *text, struct ptmod_error *err)
{
	struct kernel kernel = { 0 };
	int status = 0;

	vec_for_each(change, &changes->all) {
		if (!status && change->type == IMAGE_CHANGE_MAP &&
		    add_segment(&kernel, files->trace, change->placement))
			status = error_nomem(err);
	}
	*text = kernel.text;
	if (!status && kernel.segments.len && files->directory) {
		status = write_file(files, &kernel, "kcore", write_kcore, err);
		status = status ?: write_file(files, &kernel, "kallsyms", write_kallsyms, err);
		status = status ?: write_file(files, &kernel, "modules", NULL, err);
		if (!status)
			trace_warn(files->trace,
				   "for the kernel's code, give perf --kallsyms %s/kallsyms",
				   files->made);
	}
	vec_free(&kernel.segments);
	return status;
}
