/* SPDX-License-Identifier: GPL-2.0 */
/* Code that a request names, by address or by file and offset. */
#ifndef PTMOD_CODE_H
#define PTMOD_CODE_H

#include "trace.h"

int ptmod_code_get(struct ptmod_trace *trace, const struct ptmod_place *place, u64 length,
		   struct ptmod_code *code);
void ptmod_code_put(struct ptmod_code *code);

#endif
