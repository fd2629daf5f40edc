/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What is known of a thread's registers, and the references that follow from it. */
#ifndef PTMOD_ANALYSIS_PTWRITE_MEM_REGISTERS_H
#define PTMOD_ANALYSIS_PTWRITE_MEM_REGISTERS_H

#include <ptmod/mem.h>

#include "analysis/ptwrite/mem/script.h"

/* The references of a REPE or REPNE instruction, waiting to hear how far it went. */
struct scan {
	struct ptmod_reference references[2]; /* of the first element */
	uint64_t count; /* RCX before it */
	uint64_t next_ip;
	unsigned int len;
};

/* A zeroed one knows nothing. */
struct registers {
	uint64_t values[MEM_NR_REGISTERS];
	uint32_t known;
	uint32_t learning; /* the bit of the register that the last block gave to PTWRITE */
	uint32_t mapping; /* of that block */
	uint8_t direction; /* enum mem_direction */
	struct scan scan;
};

/* Where references go. The caller makes room: one for each operation, and those of a scan. */
struct reference_sink {
	struct ptmod_reference *next;
	struct ptmod_mem_totals totals;
	bool keep_unknown;
};

void registers_run(struct registers *registers, const struct script *script, uint32_t mapping,
		   struct reference_sink *sink);

/* @event tells the value of @reg, which is at most MEM_FS. */
void registers_set(struct registers *registers, unsigned int reg, const struct ptmod_event *event,
		   struct reference_sink *sink);

void registers_learn(struct registers *registers, const struct ptmod_event *ptwrite,
		     struct reference_sink *sink);

/* Forgets everything. */
void registers_reset(struct registers *registers, struct reference_sink *sink);

#endif
