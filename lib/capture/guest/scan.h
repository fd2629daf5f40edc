/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Goes through the code of an address space, and brackets each page. */
#ifndef PTMOD_CAPTURE_GUEST_SCAN_H
#define PTMOD_CAPTURE_GUEST_SCAN_H

#include "capture/guest/vm.h"

/* The space of @root, new if need be. NULL past the limit or without memory. */
struct guest_space *guest_space_get(struct guest_vm *vm, const struct guest_root *root);
void guest_space_free(struct guest_space *space);

/* These read the pages that cannot be written, and those that are watched. */
void guest_scan_lower(struct guest_vm *vm, struct guest_space *space);
void guest_scan_upper(struct guest_vm *vm, bool is_last);

/* Watches a page from now on, as the trace has run through it. Returns its bytes, or NULL. */
const uint8_t *guest_scan_watch(struct guest_vm *vm, const struct guest_root *root,
				uint64_t address);

/* Makes all its pages unknown since their last copies. */
void guest_space_forget(struct guest_vm *vm, struct guest_space *space);

/* Records for how long its pages have been checked. */
void guest_space_tell(struct guest_vm *vm, struct guest_space *space);

#endif
