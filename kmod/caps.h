/* SPDX-License-Identifier: GPL-2.0 */
/* What a CPU can do. */
#ifndef PTMOD_CAPS_H
#define PTMOD_CAPS_H

#include "uapi/ptmod.h"

int ptmod_caps_check_machine(void);
bool ptmod_vmx_is_on(void);
void ptmod_caps_read(struct ptmod_caps *caps);
int ptmod_caps_allow(const struct ptmod_caps *caps, const struct ptmod_config *config,
		     struct ptmod_refusal *refusal);
u64 ptmod_caps_mtc_ticks(const struct ptmod_caps *caps, unsigned int period);
u64 ptmod_caps_ctl(const struct ptmod_config *config);

static inline bool ptmod_switches_wait_for_mtc(const struct ptmod_config *config)
{
	return (config->flags & (PTMOD_F_TIMED_SWITCHES | PTMOD_F_KERNEL)) ==
	       PTMOD_F_TIMED_SWITCHES;
}

#endif
