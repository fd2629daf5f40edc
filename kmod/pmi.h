/* SPDX-License-Identifier: GPL-2.0 */
/* The ToPA interrupt, as the PMU and the local APIC see it. */
#ifndef PTMOD_PMI_H
#define PTMOD_PMI_H

#include <linux/types.h>

void ptmod_pmi_expect(void);
void ptmod_pmi_acknowledge(void);
bool ptmod_pmi_claim_spurious(void);

#endif
