/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What an image knows of guests. */
#ifndef PTMOD_IMAGE_GUEST_SPACE_H
#define PTMOD_IMAGE_GUEST_SPACE_H

#include "image/guest.h"
#include "image/range_map.h"
#include "image/object.h"

#define GUEST_NO_CODE                                                                             \
	"no two copies of this guest code agree around that time; it changed, its process began " \
	"or ended between them, or the guest is nested or encrypted"

/* A file of names that may fit some of an address space. */
struct guest_names {
	uint32_t mapping;
	struct object *code; /* that a page must resemble, or NULL */
};

/* The lower half of an address space, or the upper half of all those of a VM. */
struct guest_half {
	struct guest_root root;
	struct guest_vm_image *vm;
	struct space *space;
	uint32_t mapping; /* of code without names */
	bool is_upper;
	bool is_bracketed; /* its pages are in guests.copies, and hold only in the checked times */
	struct guest_half *shows; /* it is that one, but with code where the guest switches tasks */
	VEC(struct guest_names) names; /* the later, the better */
};

struct guest_vm_image {
	int32_t pid;
	struct guest_half *upper;
	struct guest_half *unknown; /* stands for the address spaces that have no pages */
	struct guest_half *switching; /* shows @upper */
	struct object *object;
	bool has_tasks, has_user_code;
	bool upper_differs; /* between address spaces or over time, so it cannot be shared */
};

/* A file from a guest's memory, which only gives names. */
struct guest_file {
	struct object *object; /* NULL until a part of it has come */
	uint64_t switch_address;
	bool is_kallsyms;
};

/* What a page was from some time on. Its placement's bytes are NULL if it was unknown. */
struct guest_copy_image {
	struct placement placement;
	struct guest_half *half;
	uint8_t *unknown; /* a bit for each byte, or NULL; the restless ones follow */
	uint32_t content, file, file_page;
	uint64_t switch_address;
};

struct guests {
	struct histories entries; /* by tid */
	struct histories pages; /* by the address of their half */
	struct histories copies; /* by the number that @places has for a half and an address */
	struct histories checks; /* by half: the time from which each holds, and until which */
	struct map places;
	struct map files; /* by number */
	uint64_t file_bytes;
	struct histories turns; /* by tid */
	struct histories task_names; /* the tasks, by VM and tid */
	VEC(struct ptmod_guest_task *) tasks; /* number 1 is the first */
	struct map task_index;
	struct map vms, roots; /* by the VM's number; by that and the root */
	struct map contents; /* by number */
	struct map upper_contents; /* by VM and address */
	VEC(struct guest_half *) halves;
	size_t nr_pages;
	guest_page_fn *fetch;
	void *fetch_arg;
};

int guest_add_entry(struct image *image, const struct sideband *record, struct ptmod_error *err);
int guest_add_page(struct image *image, const struct sideband *record, struct ptmod_error *err);
int guest_commit(struct image *image, struct ptmod_error *err);
void guest_free(struct guests *guests);

/* Fills in the vCPU's clock, and in a guest all the rest. */
void guest_resolve(struct image *image, const struct image_query *query,
		   struct image_context *context);

/*
 * Finishes a look-up in a guest's space, whose own pages gave @bytes or NULL. Sets the mapping,
 * and returns the bytes at @ip.
 */
const uint8_t *guest_code(struct image *image, const struct guest_half *half, uint64_t ip,
			  const uint8_t *bytes, struct image_code *code);

/* These add what they do not find. */
int guest_find_vm(struct image *image, uint64_t id, int32_t pid, struct guest_vm_image **found,
		  struct ptmod_error *err);
int guest_find_half(struct image *image, struct guest_vm_image *vm, const struct guest_root *root,
		    struct guest_half **found, struct ptmod_error *err);

/* Keeps @bytes, unless they are NULL, as the page's content of that number. */
int guest_add_content(struct image *image, struct guest_half *half, uint64_t number,
		      const void *bytes, struct ptmod_error *err);

/* guest_copies.c */
int guest_add_copy(struct image *image, const struct sideband *record, struct ptmod_error *err);
int guest_add_check(struct image *image, const struct sideband *record, struct ptmod_error *err);
int guest_add_file(struct image *image, const struct sideband *record, struct ptmod_error *err);
int guest_commit_copies(struct image *image, struct ptmod_error *err);

/* As guest_code(), for a half that is bracketed. */
const uint8_t *guest_copied_code(struct image *image, const struct guest_half *half, uint64_t ip,
				 uint64_t tsc, struct image_code *code);

/* guest_tasks.c */
int guest_add_task(struct image *image, const struct sideband *record, struct ptmod_error *err);
void guest_commit_tasks(struct image *image);

/* The turn of the span that thread @tid began at @tsc, or NULL. */
const struct guest_turn *guest_turn_at(const struct image *image, int32_t tid, uint64_t tsc);

/* guest_symbols.c: the mapping that names the code at @ip, or 0. @page may be NULL. */
uint32_t guest_names_at(struct image *image, const struct guest_half *half, uint64_t ip,
			const uint8_t *page, struct image_code *code);

#endif
