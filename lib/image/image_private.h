/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The inside of an image, for this directory alone. It is filled by one thread, and then read by
 * many. Look-ups change only what image.lock or an object's lock guards, and never hold both.
 */
#ifndef PTMOD_IMAGE_IMAGE_PRIVATE_H
#define PTMOD_IMAGE_IMAGE_PRIVATE_H

#include "image/copies.h"
#include "image/file_change.h"
#include "image/guest_space.h"
#include "image/loss.h"
#include "image/relocated.h"

#define IMAGE_MAX_SPACES (1 << 20)
#define IMAGE_MAX_POKED (64 << 20) /* bytes */

/* These two always exist. */
#define SPACE_EMPTY 0
#define SPACE_KERNEL 1

struct space {
	uint32_t number;
	struct range_map maps;
	struct range_map jit; /* counts where the maps have no bytes */
	struct range_map pokes; /* patches the maps; the bytes are the new and then the old */
	struct range_map copies; /* overrides all of those */
	struct space *parent; /* shows through as it was at @fork_tsc */
	uint64_t fork_tsc;
	uint64_t end_tsc; /* the latest of its processes', or 0 if it has none */
	const struct guest_half *guest; /* or NULL */
	VEC(struct history_entry) own_entries; /* for the maps, if no history holds them */
	bool is_given; /* it holds code that the user gave */
};

/* A pid from one fork or exec to the next. The entries of image.starts point to these. */
struct process {
	int32_t parent; /* the pid that it was forked from, or -1 */
	struct space *own; /* NULL until it needs one */
	struct space *space; /* its own, its parent's or NULL */
	uint64_t lost_from; /* from when lost records may have changed it; UINT64_MAX for never */
};

/* Code that the user gave, and to what it is bound. */
struct asid_section {
	struct placement *placement;
	uint64_t vmcs, cr3;
};

struct jitdump {
	struct object *object;
	uint64_t tsc; /* when it was mapped */
};

/* A file in the recording. */
struct stored_file {
	uint64_t number, size;
	const char *problem; /* why it is not there after all */
};

struct image {
	const struct ptmod_trace_info *info;
	struct warnings *warnings;
	VEC(int32_t) stream_cpus;
	const char *sysroot; /* or NULL */
	const char *vmlinux; /* the path of the one that the user gave, or NULL */
	const char *kernel_release; /* of the machine that recorded, or NULL */
	image_read_fn *read_stored;
	void *read_arg;
	uint64_t generation;
	uint64_t order; /* counts history entries, to break ties in time */

	/* Guards what look-ups make on first use: spaces and their trees. */
	pthread_mutex_t lock;
	struct pool pool;
	VEC(struct space *) spaces;

	VEC(struct object *) objects;
	VEC(struct mapping *) mappings; /* number 1 is the first */
	struct map object_index, mapping_index;

	struct map stored; /* by owner and role */
	struct map build_ids; /* by interned path */

	/* These are by pid, but for the switches, which are by CPU. */
	struct histories maps, jit, pokes, copies, starts, exits, switches;
	struct histories switch_marks; /* by CPU */
	struct map left_out; /* the orders of the switches that have SIDEBAND_LEFT_OUT */
	struct histories change_times; /* each time at which code or its owner may change */
	struct histories doubt_times; /* those of them at which bytes become unknown */
	uint64_t nr_watched, checked_until; /* see SIDEBAND_CHECKED */
	struct histories file_changes; /* by inode */
	struct histories losses; /* of sideband; under key 0 */
	struct histories monotonic; /* TSCs, in order of CLOCK_MONOTONIC */
	VEC(struct jitdump) jitdumps; /* that the next commit reads */
	struct guests guests;
	struct relocated relocated;
	size_t poked_bytes, nr_jit_placements;
	bool changed;

	VEC(struct asid_section) sections;
	struct map asid_keys; /* the VMCS and CR3 values that code is bound to */
	struct map asid_spaces;
};

/* NULL for lack of memory, or past the limit. */
struct space *space_create(struct image *image);

/* In the image's pool. @size is not 0; a range that would wrap is cut at the top. */
struct placement *placement_create(struct image *image, uint64_t address, uint64_t size,
				   uint32_t mapping);

/* Notes @tsc for image_next_change(). */
int image_note_change(struct image *image, uint64_t tsc);

/* The same, and for image_next_doubt(). */
int image_note_doubt(struct image *image, uint64_t tsc);

/* Puts a mapping, or @bytes that outlive the image, in the layer of @record's process. */
int image_place(struct image *image, struct histories *layers, const struct sideband *record,
		uint32_t mapping, const uint8_t *bytes);

/* The same for a part of @object, for which it adds a mapping. Returns the mapping's number. */
int image_map(struct object *object, struct histories *layers, const struct sideband *record,
	      const uint8_t *bytes, struct ptmod_error *err);

const struct stored_file *image_stored(const struct image *image, uint64_t owner,
				       enum sideband_role role);

/* process.c */
struct object *process_object_for(struct image *image, const struct sideband *record,
				  struct ptmod_error *err);
int process_add_map(struct image *image, const struct sideband *record, struct ptmod_error *err);
int process_add_start(struct image *image, const struct sideband *record, struct ptmod_error *err);
int process_commit(struct image *image, struct ptmod_error *err);
void process_resolve(struct image *image, const struct image_query *query,
		     struct image_context *context);

/* ksymbol.c */
int ksymbol_add(struct image *image, const struct sideband *record, struct ptmod_error *err);
int text_poke_add(struct image *image, const struct sideband *record, struct ptmod_error *err);

/* jitdump.c */
int jitdump_read(struct image *image, const struct jitdump *dump, struct ptmod_error *err);

/* given_elf.c: these tell whether @given is the build of any object, and whether it has names. */
bool given_elf_attach(struct object *given);
bool given_elf_open_names(struct object *object);

/* The space of the code that the user gave. Call it with the lock held. */
struct space *asid_space(struct image *image, const struct image_query *query);

#endif
