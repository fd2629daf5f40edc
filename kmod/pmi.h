/* SPDX-License-Identifier: GPL-2.0 */
/* The ToPA interrupt, as the PMU and the local APIC see it. */
#ifndef PTMOD_PMI_H
#define PTMOD_PMI_H

#include <linux/types.h>

void ptmod_pmi_take(void);
void ptmod_pmi_leave(void);
void ptmod_pmi_settle(void);

/* In each NMI, in this order. */
void ptmod_pmi_note_source(void);
bool ptmod_pmi_claim(void);
bool ptmod_pmi_claim_late(void);

#endif
