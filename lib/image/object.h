/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Objects, which are files of code, and mappings, which are objects at an address. */
#ifndef PTMOD_IMAGE_OBJECT_H
#define PTMOD_IMAGE_OBJECT_H

#include "image/elf_file.h"
#include "util/pool.h"

#define IMAGE_MAX_OBJECTS (1 << 18)
#define IMAGE_MAX_MAPPINGS (2 << 20)
#define OBJECT_MAX_SEGMENTS 4096

struct segment {
	uint64_t address, offset, size;
	bool executable, writable;
};

/* What .eh_frame says of one function. */
struct fde {
	uint64_t address, size;
	uint64_t lsda; /* the address of its table of landing pads, or 0 */
};

/* The parts of an object that are loaded on first use. */
enum object_part {
	OBJECT_CODE,
	OBJECT_DEBUG_FILE,
	OBJECT_FDES,
	OBJECT_FUNCTIONS,
	OBJECT_DWARF,
	OBJECT_LINES,
	NR_OBJECT_PARTS,
};

struct object {
	struct ptmod_object public;
	struct image *image;
	uint64_t stored; /* the number of its file in the recording, or 0 */
	uint64_t inode; /* if known */
	uint64_t base; /* the address of its first byte, if it has no headers */
	int32_t pid; /* the first process that had it */
	struct object *given; /* the same build, as the user gave it; or NULL */
	bool is_arena; /* it holds the copies of record --mem */
	bool is_32_bit; /* it lay below 4 GiB; tells the two vdsos apart */

	/* The lock is recursive. It guards the loading of parts, the pool, libelf and libdw. */
	pthread_mutex_t lock;
	bool loaded[NR_OBJECT_PARTS];
	struct pool pool;

	const char *problem; /* why it has no code at all */
	const char *gap_problem; /* why it may lack some */
	struct elf_file file;
	VEC(struct segment) segments;
	struct elf_file debug; /* a separate debug file, or a text file of names */
	VEC(struct fde) fdes; /* by address */
	struct functions *functions;
	struct dwarf *dwarf;
	VEC(struct ptmod_line) lines;
};

struct mapping {
	struct ptmod_mapping public;
	bool has_bias;
};

static inline struct object *object_of(const struct ptmod_object *object)
{
	return (struct object *)object;
}

/* Fails with NULL and a message. */
struct object *object_create(struct image *image, enum ptmod_object_kind kind, const char *path,
			     struct ptmod_error *err);

/* Runs @load under the object's lock, unless @part has been loaded. */
void object_load(struct object *object, enum object_part part, void (*load)(struct object *));

/* Finds the object's file, unless its blob is set, and reads its segments. */
void object_load_code(struct object *object);

/* Sets the object's blob, or else its problem; and its debug blob. Called under its lock. */
void object_locate(struct object *object);
void object_locate_debug_file(struct object *object);

/* Whether the trace knows the file by no more than its path and build ID. */
bool object_goes_by_name(const struct object *object);

/* Opens object->debug, if there is such a file. */
void object_load_debug_file(struct object *object);

/* Fills object->fdes. */
void object_load_fdes(struct object *object);

/* Opens what the recording holds in that role for @owner: false if nothing. */
bool object_open_stored(struct object *object, struct blob *blob, uint64_t owner,
			enum sideband_role role);

/* The segment that holds @address, or NULL. */
const struct segment *object_segment(const struct object *object, uint64_t address);

void object_set_build_id(struct object *object, const struct build_id *id);

/* For a blob that the user gave: reads its headers and takes its build ID. False if no ELF. */
bool object_parse_elf(struct object *object);

/* Returns its number; an equal mapping is reused. The bias is worked out on first use. */
int mapping_add(struct image *image, const struct ptmod_mapping *mapping, struct ptmod_error *err);

/* The number of an equal mapping, or 0. */
uint32_t mapping_find(const struct image *image, const struct ptmod_mapping *mapping);

/* NULL if there is none of that number. */
const struct ptmod_mapping *mapping_get(struct image *image, uint32_t number);

/* Narrows @code's range to where the mapping has, or lacks, bytes; returns those at @ip. */
const uint8_t *mapping_bytes(const struct ptmod_mapping *mapping, uint64_t ip,
			     struct image_code *code);

#endif
