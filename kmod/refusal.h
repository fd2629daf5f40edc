/* SPDX-License-Identifier: GPL-2.0 */
/* Tells user space why a request failed, beyond what an errno can say. */
#ifndef PTMOD_REFUSAL_H
#define PTMOD_REFUSAL_H

#include "uapi/ptmod.h"

static inline int ptmod_refuse(struct ptmod_refusal *refusal, int error, enum ptmod_reason reason,
			       int cpu, u64 detail)
{
	*refusal = (struct ptmod_refusal){ .reason = reason, .cpu = cpu, .detail = detail };
	return error;
}

#endif
