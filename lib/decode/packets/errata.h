/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The errata that a decoder must allow for, by the names in Intel's specification updates. */
#ifndef PTMOD_DECODE_PACKETS_ERRATA_H
#define PTMOD_DECODE_PACKETS_ERRATA_H

#include "util/base.h"

struct errata {
	bool bdm70 : 1; /* a PSB+ just before TIP.PGE has a FUP, though tracing was off */
	bool bdm64 : 1; /* the TIP just before a TSX abort can have a wrong target */
	bool skd007 : 1; /* OVF replaces all but the first byte of a long CYC */
	bool skd010 : 1; /* the FUP or TIP.PGE after OVF can be missing */
	bool skd022 : 1; /* a VM entry that ends tracing has a FUP before its TIP.PGD */
	bool skl014 : 1; /* no address in the TIP.PGD of a direct branch out of the filter */
	bool skl168 : 1; /* a CYC, and maybe its MTC, is dropped just before a PSB */
	bool skz84 : 1; /* a guest's TMA is corrupt, and a stray byte follows it */
	bool apl11 : 1; /* OVF is followed by TIP.PGD */
	bool apl12 : 1; /* OVF is followed by FUP outside the filter */
};

/* Returns false, and no errata, for an unknown CPU. No erratum so far depends on the stepping. */
bool errata_for_cpu(struct errata *errata, unsigned int family, unsigned int model);

#endif
