/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The planner of <ptmod/instrument.h>, for code that is planned while its program waits. */
#ifndef PTMOD_X86_INSTRUMENT_H
#define PTMOD_X86_INSTRUMENT_H

#include <ptmod/instrument.h>

/*
 * Spends about @effort steps on each unit to move writes out of loops. assumed[i] gets the registers
 * that a jump from elsewhere to unit i has to write. The edges must be valid. 0 or -ENOMEM.
 */
int instrument_plan_quickly(struct ptmod_unit *units, uint32_t count, uint32_t effort,
			    uint32_t *assumed);

#endif
