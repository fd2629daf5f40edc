/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What an image knows of guests. */
#ifndef PTMOD_IMAGE_GUEST_SPACE_H
#define PTMOD_IMAGE_GUEST_SPACE_H

#include "image/guest.h"
#include "image/range_map.h"
#include "image/object.h"

#define GUEST_MAX_VMS 4096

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
	VEC(struct guest_names) names; /* the later, the better */
};

struct guest_vm_image {
	int32_t pid;
	struct guest_half *upper;
	struct guest_half *unknown; /* stands for the address spaces that have no pages */
	struct object *object;
	bool upper_differs; /* between address spaces or over time, so it cannot be shared */
};

struct guests {
	struct histories entries; /* by tid */
	struct histories pages; /* by the address of their half */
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
void guest_commit(struct image *image);
void guest_free(struct guests *guests);

/* Fills in the vCPU's clock, and in a guest all the rest. */
void guest_resolve(struct image *image, const struct image_query *query,
		   struct image_context *context);

/*
 * Finishes a look-up in a guest's space, whose own pages gave @bytes or NULL. Sets the mapping,
 * and returns the bytes at @ip.
 */
const uint8_t *guest_code(struct image *image, const struct guest_half *half, uint64_t ip,
			  uint64_t tsc, const uint8_t *bytes, struct image_code *code);

/* guest_names.c: the mapping that names the code at @ip, or 0. @page may be NULL. */
uint32_t guest_names_at(struct image *image, const struct guest_half *half, uint64_t ip,
			const uint8_t *page, struct image_code *code);

#endif
