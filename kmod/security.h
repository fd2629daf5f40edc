/* SPDX-License-Identifier: GPL-2.0 */
/* What lockdown and the security modules say to a trace. */
#ifndef PTMOD_SECURITY_H
#define PTMOD_SECURITY_H

#include "uapi/ptmod.h"

int ptmod_security_check(const struct ptmod_config *config, struct ptmod_refusal *refusal);

#endif
