// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Which CPU has which erratum. A CPU is in one group at most. */
#include "decode/packets/errata.h"

#define CPU(family, model) ((family) << 8 | (model))
#define F6(model) CPU(6, model)

static const struct {
	struct errata errata;
	uint16_t cpus[16];
} groups[] = {
	/* Broadwell */
	{ { .bdm70 = 1, .bdm64 = 1 }, { F6(0x3d), F6(0x47), F6(0x4f), F6(0x56) } },
	/* Skylake to Comet Lake */
	{ { .bdm70 = 1, .skd007 = 1, .skd010 = 1, .skd022 = 1, .skl014 = 1, .skl168 = 1 },
	  { F6(0x4e), F6(0x5e), F6(0x8e), F6(0x9e), F6(0xa5), F6(0xa6) } },
	/* Skylake and Ice Lake servers */
	{ { .bdm70 = 1, .skd022 = 1, .skl014 = 1, .skz84 = 1 }, { F6(0x55), F6(0x6a), F6(0x6c) } },
	/* Cannon Lake to Rocket Lake */
	{ { .bdm70 = 1, .skd022 = 1, .skl014 = 1 },
	  { F6(0x66), F6(0x7d), F6(0x7e), F6(0x8c), F6(0x8d), F6(0xa7), F6(0xa8) } },
	/* Sapphire Rapids and later servers */
	{ { .bdm70 = 1, .skd022 = 1, .skz84 = 1 },
	  { F6(0x8f), F6(0xad), F6(0xae), F6(0xcf), CPU(0x13, 1) } },
	/* Alder Lake and later clients */
	{ { .bdm70 = 1, .skd022 = 1, .apl11 = 1 },
	  { F6(0x97), F6(0x9a), F6(0xaa), F6(0xac), F6(0xb5), F6(0xb7), F6(0xba), F6(0xbd),
	    F6(0xbf), F6(0xc5), F6(0xc6), F6(0xcc), F6(0xd5), CPU(0x12, 1), CPU(0x12, 3) } },
	/* Goldmont */
	{ { .apl11 = 1, .apl12 = 1 }, { F6(0x5c), F6(0x5f) } },
	/* Later Atoms */
	{ { .apl11 = 1 },
	  { F6(0x7a), F6(0x86), F6(0x96), F6(0x9c), F6(0xaf), F6(0xb6), F6(0xdd) } },
};

bool errata_for_cpu(struct errata *errata, unsigned int family, unsigned int model)
{
	*errata = (struct errata){ 0 };
	if (!family || family > 0xff || model > 0xff)
		return false;
	for (size_t group = 0; group < ARRAY_SIZE(groups); group++) {
		for (size_t i = 0; i < ARRAY_SIZE(groups[group].cpus); i++) {
			if (groups[group].cpus[i] == CPU(family, model)) {
				*errata = groups[group].errata;
				return true;
			}
		}
	}
	return false;
}
