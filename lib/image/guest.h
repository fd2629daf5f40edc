/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* How guest code is keyed, for the recorder that finds it and the image that holds it. */
#ifndef PTMOD_IMAGE_GUEST_H
#define PTMOD_IMAGE_GUEST_H

#include "image/image.h"
#include "sideband/sideband.h"

#define GUEST_PAGE_SIZE 4096
#define GUEST_MASK_SIZE (GUEST_PAGE_SIZE / 8)
#define GUEST_MAX_VMS 4096

/* These grow with a recording. */
#define GUEST_MAX_CONTENT_BYTES (256 << 20) /* of pages that differ */
#define GUEST_MAX_PAGES (2 << 20) /* places where they lie */

/* One address space of one VM. */
struct guest_root {
	uint64_t vm;
	uint64_t cr3; /* the address of the top table; 0 without paging */
	uint64_t paging; /* enum sideband_paging */
};

/* Drops the bits of CR3 that are a PCID or cache flags. */
struct guest_root guest_root_of(uint64_t vm, uint64_t cr3, uint64_t paging);

/* The page at @address, or NULL. Its bytes must outlive the image. */
typedef const uint8_t *guest_page_fn(void *arg, const struct guest_root *root, uint64_t address);

/* Makes the image ask for guest pages, in place of taking them from records. */
void image_set_guest_source(struct image *image, guest_page_fn *fetch, void *arg);

#endif
