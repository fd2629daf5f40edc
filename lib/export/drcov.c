// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Version 2 of DynamoRIO's drcov format, which Lighthouse and its kin read. */
#include <inttypes.h>

#include <ptmod/cover.h>

#include "analysis/hits.h"
#include "export/encode.h"

#define PAGE_SIZE 4096

struct drcov_block {
	uint32_t offset;
	uint16_t size, module;
};

struct module {
	const char *path;
	uint64_t base, end; /* ips */
};

struct drcov {
	VEC(struct module) modules;
	VEC(struct drcov_block) blocks;
};

/* The object's own address of its first byte, where a disassembler puts the image's base. */
static uint64_t image_base(const struct object_hits *hits)
{
	const struct ptmod_mapping *mapping = hits->mapping;
	uint64_t lowest = hits->counts.at[0].ip;
	struct ptmod_bytes segment;

	if (mapping->object->kind == PTMOD_OBJECT_FILE &&
	    !ptmod_object_code(mapping->object, 0, &segment) && segment.offset <= segment.address &&
	    segment.address - segment.offset <= lowest) {
		uint64_t base = (segment.address - segment.offset) & -(uint64_t)PAGE_SIZE;
		struct ptmod_bytes header;

		/* Some linkers leave holes between segments that the file does not have. */
		for (uint64_t at = base, tries = 0; tries < 1024; at -= PAGE_SIZE, tries++) {
			if (!ptmod_object_bytes(mapping->object, at, &header) && !header.offset)
				return at;
			if (!at)
				break;
		}
		return base;
	}
	return min_u64(mapping->first - mapping->bias, lowest);
}

/* A block ends at a branch, and where the count changes because another enters it. */
static bool continues(const struct ptmod_count *before, const struct ptmod_count *count)
{
	return before->ip + before->length == count->ip && before->count == count->count &&
	       (before->insn_class == PTMOD_CLASS_OTHER ||
		before->insn_class == PTMOD_CLASS_PTWRITE);
}

static int add_object(struct drcov *drcov, const struct object_hits *hits)
{
	uint64_t base = image_base(hits), bias = hits->mapping->bias;
	struct drcov_block *block = NULL;

	vec_for_each(count, &hits->counts) {
		struct module *module;

		/* Offsets have 32 bits, so a larger object becomes several modules. */
		if (!block || count->ip - base > UINT32_MAX) {
			base = count->ip - base > UINT32_MAX ? count->ip : base;
			block = NULL;
			if (drcov->modules.len > UINT16_MAX)
				return -E2BIG;
			if (vec_push(&drcov->modules, (struct module){ hits->mapping->object->path,
								       base + bias, 0 }))
				return -ENOMEM;
		}
		module = &drcov->modules.at[drcov->modules.len - 1];
		module->end = ((count->ip + count->length + bias) | (PAGE_SIZE - 1)) + 1;
		if (!block || !continues(count - 1, count) || block->size > INT16_MAX) {
			if (vec_push(&drcov->blocks,
				     (struct drcov_block){ count->ip - base, 0,
							   drcov->modules.len - 1 }))
				return -ENOMEM;
			block = &drcov->blocks.at[drcov->blocks.len - 1];
		}
		block->size += count->length;
	}
	return 0;
}

static int write_drcov(const struct drcov *drcov, int fd, struct ptmod_error *err)
{
	struct outbuf out = { .fd = fd };

	outbuf_printf(&out,
		      "DRCOV VERSION: 2\nDRCOV FLAVOR: drcov\nModule Table: version 2, count %zu\n"
		      "Columns: id, base, end, entry, path\n",
		      drcov->modules.len);
	vec_for_each(module, &drcov->modules) {
		outbuf_printf(&out, "%td, 0x%" PRIx64 ", 0x%" PRIx64 ", 0x0, ",
			      module - drcov->modules.at, module->base, module->end);
		write_escaped(&out, module->path, ",");
		outbuf_printf(&out, "\n");
	}
	outbuf_printf(&out, "BB Table: %zu bbs\n", drcov->blocks.len);
	outbuf_write(&out, drcov->blocks.at, drcov->blocks.len * sizeof(*drcov->blocks.at));
	return outbuf_finish(&out, 0, err);
}

int ptmod_counts_write_drcov(struct ptmod_trace *trace, const struct ptmod_count *counts,
			     size_t nr_counts, const struct ptmod_cover_opts *theirs, int fd,
			     struct ptmod_error *err)
{
	struct ptmod_cover_opts opts;
	struct drcov drcov = { 0 };
	struct hits hits = { 0 };
	int status = sized_import(&opts, sizeof(opts), theirs, err);

	if (status)
		return status;
	status = hits_gather(&hits, trace, counts, nr_counts, opts.object);
	vec_for_each(object, &hits.objects) {
		if (!status && object->mapping)
			status = add_object(&drcov, object);
	}
	if (status == -E2BIG)
		error_set(err, status,
			  "drcov holds at most 65,536 modules; choose objects or a process");
	else if (status)
		error_nomem(err);
	else if (opts.object && !drcov.modules.len)
		status = error_set(err, -ENOENT,
				   "no object that matches '%s' ran; 'ptdump info' lists them",
				   opts.object);
	else
		status = write_drcov(&drcov, fd, err);
	hits_free(&hits);
	vec_free(&drcov.modules);
	vec_free(&drcov.blocks);
	return status;
}
