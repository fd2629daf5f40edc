/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Functions and source lines from the table that Go's runtime keeps, which survives stripping. */
#ifndef PTMOD_IMAGE_GO_TABLE_H
#define PTMOD_IMAGE_GO_TABLE_H

#include "image/functions.h"

/* These return 0 or -ENOMEM, and add nothing if there is no table. Call them under the lock. */
int symbols_from_go(struct symbols *symbols, struct object *object);
int lines_from_go(struct object *object);

#endif
