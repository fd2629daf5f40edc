/* SPDX-License-Identifier: GPL-2.0 */
/* The descriptors through which a reader keeps up with code. */
#ifndef PTMOD_CODE_DEV_H
#define PTMOD_CODE_DEV_H

#include "trace.h"

/* Each returns a descriptor or a negative errno. */
int ptmod_notices_getfd(struct ptmod_trace *trace);
int ptmod_file_watches_getfd(void);

#endif
