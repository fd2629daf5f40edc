/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The decoding of one work unit. It can pause anywhere, and go on with any worker. */
#ifndef PTMOD_DECODE_SCHED_UNIT_DECODER_H
#define PTMOD_DECODE_SCHED_UNIT_DECODER_H

#include "decode/engine/slow_path.h"
#include "decode/packets/psb_reader.h"
#include "decode/sched/opts.h"
#include "decode/sched/split.h"

enum unit_phase {
	UNIT_AT_SPAN,
	UNIT_AT_PSB,
	UNIT_IN_SEGMENT,
};

/* A decoder must not move. A zeroed one can be started, and so can one that has been used. */
struct unit_decoder {
	struct work_unit unit;
	struct psb_reader reader;
	struct slow_path slow;
	size_t span;
	uint8_t phase; /* enum unit_phase */
	bool switch_in_due;
	bool pauses_at_psb; /* where its driver may move @next_psb on */
	uint64_t next_psb;
};

/* @opts must outlive the decoder. */
void unit_decoder_start(struct unit_decoder *decoder, const struct work_unit *unit,
			const struct ptmod_decode_opts *opts);

/* Does one stage, or follows the flow until the slow path pauses. That must be attached. */
int unit_decoder_advance(struct unit_decoder *decoder, struct ptmod_error *err);

static inline bool unit_decoder_is_done(const struct unit_decoder *decoder)
{
	return decoder->span == decoder->unit.nr_spans;
}

void unit_decoder_fini(struct unit_decoder *decoder);

#endif
