/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Debug files from the servers in DEBUGINFOD_URLS. Asking is slow, so the collector never does. */
#ifndef PTMOD_IMAGE_DEBUGINFOD_H
#define PTMOD_IMAGE_DEBUGINFOD_H

#include "image/object.h"

/* Opens as @file the debug file with the build ID @id, for @object: false if there is none. */
bool debuginfod_open(struct elf_file *file, const struct build_id *id, struct object *object);

#endif
