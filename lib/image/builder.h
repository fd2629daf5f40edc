/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* How a trace fills its image. None of this may run while another thread looks code up. */
#ifndef PTMOD_IMAGE_BUILDER_H
#define PTMOD_IMAGE_BUILDER_H

#include <ptmod/symbols.h>

#include "image/image.h"
#include "sideband/sideband.h"
#include "util/warnings.h"

/* Files in a recording are stored, and read back, in aligned pieces of this size. */
#define IMAGE_PIECE_SIZE (256 << 10)
#define IMAGE_MAX_FILE (4ull << 30)

/* Reads the piece at @offset of stored file number @file. Threads may call it at once. */
typedef int image_read_fn(void *arg, uint64_t file, uint64_t offset, void *to, size_t size);

/* @info and @warnings are the trace's and outlive the image. @info may be filled in later. */
struct image *image_create(const struct ptmod_trace_info *info, struct warnings *warnings,
			   const char *sysroot);
void image_destroy(struct image *image);

void image_set_store(struct image *image, image_read_fn *read, void *arg);

/* Streams are numbered in the order of these calls. 0 or -ENOMEM. */
int image_add_stream(struct image *image, int32_t cpu);

int image_add(struct image *image, const struct sideband *record, struct ptmod_error *err);
int image_add_code(struct image *image, const struct ptmod_code_opts *code,
		   struct ptmod_error *err);
int image_add_kcore(struct image *image, const char *kcore, const char *kallsyms,
		    struct ptmod_error *err);
int image_add_guest_symbols(struct image *image, const struct ptmod_guest_symbols_opts *opts,
			    struct ptmod_error *err);

/* @release must outlive the image. */
void image_set_kernel_release(struct image *image, const char *release);

/* Makes the records added so far take effect. */
int image_commit(struct image *image, struct ptmod_error *err);

uint32_t image_nr_objects(const struct image *image);

/* NULL past the last. */
const struct ptmod_object *image_object(const struct image *image, uint32_t index);

#define FILE_BYTES_PER_ITEM 16
#define SIDEBAND_PER_FILE_BYTE 16

/*
 * How many records or spans, or things that one of those makes, a recording of @bytes may hold.
 * Memory so grows no faster than the file, and a small file cannot ask for much.
 */
static inline size_t limit_for_size(uint64_t bytes, size_t least)
{
	return max_u64(least, min_u64(bytes / FILE_BYTES_PER_ITEM, INT32_MAX));
}

static inline size_t limit_for(const struct ptmod_trace_info *info, size_t least)
{
	return limit_for_size(info->kind == PTMOD_TRACE_RECORDING ? info->file_bytes : 0, least);
}

/* The same for bytes that records carry. */
static inline uint64_t byte_limit_for(const struct ptmod_trace_info *info, uint64_t least)
{
	return max_u64(least, limit_for(info, 0) * FILE_BYTES_PER_ITEM * SIDEBAND_PER_FILE_BYTE);
}

static inline int error_too_many(const struct ptmod_trace_info *info, const char *what,
				 size_t limit, struct ptmod_error *err)
{
	error_set(err, -E2BIG, "%s has over %zu %s, which is the limit; record less at once",
		  info->name, limit, what);
	return -E2BIG;
}

/* What the path of a map says that it is. */
bool is_anonymous(const char *path);
bool is_jitdump(const char *path);

/* How many loads and moves of code the first @size bytes of a jitdump file hold, at most. */
uint64_t jitdump_count_placements(int fd, uint64_t size);

#endif
