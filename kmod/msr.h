/* SPDX-License-Identifier: GPL-2.0 */
/* The RTIT MSRs as their last user left them. */
#ifndef PTMOD_MSR_H
#define PTMOD_MSR_H

#include "uapi/ptmod.h"

struct ptmod_msrs {
	bool vmx_locks_ctl; /* any write to IA32_RTIT_CTL faults while VMX is on */
	unsigned int count;
	struct {
		u32 number;
		u64 value;
	} saved[5 + 2 * PTMOD_MAX_RANGES];
};

void ptmod_msrs_save(struct ptmod_msrs *msrs, const struct ptmod_caps *caps);
void ptmod_msrs_restore(const struct ptmod_msrs *msrs);

#endif
