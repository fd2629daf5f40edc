/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * One stream, one instruction or event at a time, from any PSB: what libipt's instruction flow
 * decoder offers. For a whole trace, <ptmod/decode.h> is many times faster.
 */
#ifndef PTMOD_STEPPER_H
#define PTMOD_STEPPER_H

#include <ptmod/flow.h>
#include <ptmod/trace.h>

struct ptmod_insn {
	uint64_t ip;
	uint64_t target; /* of a direct branch, taken or not; else 0 */
	const uint8_t *code;
	uint32_t mapping;
	uint8_t length;
	uint8_t insn_class; /* enum ptmod_class */
	uint8_t flags; /* PTMOD_BLOCK_* */
	uint8_t mode; /* 16, 32 or 64 */
};

/* An instruction or an event, and the state of the decoder there. */
struct ptmod_position {
	const struct ptmod_insn *insn; /* NULL for an event */
	const struct ptmod_event *event; /* NULL for an instruction */
	const struct ptmod_context *context; /* the address space; whether it is speculative */
	uint64_t tsc; /* as libipt has it, so it can step back a little; 0 if unknown */
	uint64_t offset; /* in the stream, of the first packet that has not been read */
	uint64_t sync_offset; /* of the PSB before it */
	uint32_t cbr; /* the core:bus ratio; 0 if unknown */
};

struct ptmod_stepper;

/* Starts at the beginning of @stream. @trace must outlive the stepper. */
PTMOD_API int ptmod_stepper_open(struct ptmod_stepper **stepper, struct ptmod_trace *trace,
				 uint32_t stream, struct ptmod_error *err);

/*
 * These three go to a PSB: the first after the current one, the last before it, and the one at
 * @offset. In a new stepper, the first two give the first and the last of the stream. They return
 * its offset, or -ENOENT with no change if there is none.
 */
PTMOD_API int64_t ptmod_stepper_sync_forward(struct ptmod_stepper *stepper,
					     struct ptmod_error *err);
PTMOD_API int64_t ptmod_stepper_sync_backward(struct ptmod_stepper *stepper,
					      struct ptmod_error *err);
PTMOD_API int64_t ptmod_stepper_sync_set(struct ptmod_stepper *stepper, uint64_t offset,
					 struct ptmod_error *err);

/*
 * Returns 1 and the next position, which lasts until the next call, or 0 at the end of the stream.
 * What cannot be decoded is a PTMOD_EVENT_GAP, after which it goes on by itself.
 */
PTMOD_API int ptmod_stepper_next(struct ptmod_stepper *stepper,
				 const struct ptmod_position **position, struct ptmod_error *err);

PTMOD_API void ptmod_stepper_close(struct ptmod_stepper *stepper);

#endif
