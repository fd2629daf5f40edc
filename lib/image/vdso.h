/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The vdso's code, from this process or from a traced one. */
#ifndef PTMOD_IMAGE_VDSO_H
#define PTMOD_IMAGE_VDSO_H

#include "image/blob.h"

/* Copies the running kernel's vdso, for 64-bit programs or for 32-bit ones. 0 or -errno. */
int vdso_copy(struct blob *blob, bool is_32_bit);

/* Copies the one that a process has at @map, while it lives. */
int vdso_of_process(struct blob *blob, const struct sideband *map);

#endif
