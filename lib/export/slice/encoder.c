// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * With timed switches a CPU's packets are of all its threads, and depend on each other through
 * compressed addresses and returns. So one process's are made anew from its flow: a span for each
 * time on a CPU, with full addresses, no compressed return, and a TSC packet for each new time.
 *
 * A branch's packet is written when the next step shows where it went, and after that step's time,
 * which the decoder takes from it.
 */
#include "decode/packets/gap.h"
#include "export/slice/slice.h"
#include "recording/reader.h"

/* So much more is encoded on each side, so that the slice's own steps have their neighbours. */
#define MARGIN_TICKS (1 << 22)
#define PSB_PERIOD 8192
#define TNT_BITS 6

enum opcode {
	OPCODE_PGD = 0x01,
	OPCODE_TIP = 0x0d,
	OPCODE_PGE = 0x11,
	OPCODE_TSC = 0x19,
	OPCODE_FUP = 0x1d,
	OPCODE_MODE = 0x99,
	OPCODE_PTW_4 = 0x1202,
	OPCODE_PSBEND = 0x2302,
	OPCODE_PTW_8 = 0x3202,
	OPCODE_PIP = 0x4302,
	OPCODE_OVF = 0xf302,
};

#define IP_FULL (6 << 5)
#define PSB_HALF 0x8202820282028202ull

/* What the packets have yet to say of the last step. */
enum owed {
	OWED_NOTHING,
	OWED_NOT_TAKEN,
	OWED_TAKEN,
	OWED_TARGET,
	OWED_ENABLE,
};

struct encoder {
	struct slice *slice;
	uint32_t stream;
	struct byte_writer packets; /* of the open span, not yet written */
	bool open, enabled;
	uint64_t tsc, enable_ip, last_ip, cr3;
	enum owed owed;
	uint8_t tnt; /* the bits so far, after a leading one; or 0 */
	uint8_t mode;
};

static void put(struct encoder *encoder, uint64_t bytes, size_t size)
{
	uint8_t tnt = encoder->tnt << 1;

	if (tnt)
		bytes_put(&encoder->packets, &tnt, 1);
	encoder->tnt = 0;
	if (size)
		bytes_put(&encoder->packets, &bytes, size);
}

static void put_ip(struct encoder *encoder, enum opcode opcode, uint64_t ip)
{
	put(encoder, opcode | (ip ? IP_FULL : 0), 1);
	put(encoder, ip, ip ? sizeof(ip) : 0);
}

static void put_time(struct encoder *encoder, uint64_t tsc)
{
	if (tsc != encoder->tsc)
		put(encoder, tsc << 8 | OPCODE_TSC, 8);
	encoder->tsc = tsc;
}

static void put_mode(struct encoder *encoder, uint8_t mode)
{
	if (mode != encoder->mode)
		put(encoder, (mode == 64 ? 1 : mode == 32 ? 2 : 0) << 8 | OPCODE_MODE, 2);
	encoder->mode = mode;
}

static void put_cr3(struct encoder *encoder, uint64_t cr3)
{
	put(encoder, cr3 >> 5 << 17 | OPCODE_PIP, 8);
}

static int flush(struct encoder *encoder)
{
	struct slice *slice = encoder->slice;
	size_t size;

	put(encoder, 0, 0);
	size = encoder->packets.bytes.len;
	encoder->packets.bytes.len = 0;
	if (encoder->packets.failed)
		return error_nomem(slice->err);
	return writer_trace(slice->writer, encoder->stream, encoder->packets.bytes.at, size,
			    slice->err);
}

/* @next is the block that is about to run, or NULL if tracing is off. */
static void put_psb(struct encoder *encoder, uint64_t tsc, const struct ptmod_block *next)
{
	put(encoder, PSB_HALF, 8);
	put(encoder, PSB_HALF, 8);
	encoder->tsc = ~tsc;
	put_time(encoder, tsc);
	if (encoder->cr3)
		put_cr3(encoder, encoder->cr3);
	if (next) {
		encoder->mode = 0;
		put_mode(encoder, next->mode);
		put_ip(encoder, OPCODE_FUP, next->ip);
	}
	put(encoder, OPCODE_PSBEND, 2);
	encoder->enabled = next;
}

/* The flow goes on at @ip, or somewhere unknown if that is 0, at @tsc. */
static void settle(struct encoder *encoder, uint64_t ip, uint64_t tsc, uint8_t mode)
{
	enum owed owed = encoder->owed;

	if (owed == OWED_ENABLE) {
		put_mode(encoder, mode);
		put_ip(encoder, OPCODE_PGE, encoder->enable_ip);
	}
	put_time(encoder, tsc);
	if (owed == OWED_TARGET && ip) {
		put_mode(encoder, mode);
		put_ip(encoder, OPCODE_TIP, ip);
	}
	if (owed == OWED_TAKEN || owed == OWED_NOT_TAKEN) {
		encoder->tnt = (encoder->tnt ?: 1) << 1 | (owed == OWED_TAKEN);
		if (encoder->tnt >> TNT_BITS)
			put(encoder, 0, 0);
	}
	encoder->owed = OWED_NOTHING;
}

static int end_span(struct encoder *encoder, uint64_t tsc)
{
	int status;

	if (!encoder->open)
		return 0;
	/* The branch into another thread counts as run only with a target, and any will do. */
	settle(encoder, encoder->last_ip, encoder->tsc, encoder->mode);
	status = flush(encoder);
	writer_end_span(encoder->slice->writer, encoder->stream, tsc);
	encoder->open = false;
	return status;
}

static int begin_span(struct encoder *encoder, const struct ptmod_context *who, uint64_t tsc)
{
	const struct trace_stream *stream = &encoder->slice->trace->streams.at[encoder->stream];
	struct trace_span span = {
		.tsc = tsc, .pid = who->pid, .tid = who->tid, .setup = stream->spans.at->setup
	};

	encoder->open = true;
	encoder->mode = 64;
	put_psb(encoder, tsc, NULL);
	return writer_begin_span(encoder->slice->writer, encoder->stream, &span,
				 encoder->slice->err);
}

static enum owed owed_for(const struct ptmod_block *block)
{
	if (block->last_class == PTMOD_CLASS_COND)
		return block->flags & PTMOD_BLOCK_TAKEN	    ? OWED_TAKEN :
		       block->flags & PTMOD_BLOCK_NOT_TAKEN ? OWED_NOT_TAKEN :
							      OWED_NOTHING;
	if (block->last_class == PTMOD_CLASS_OTHER || block->last_class == PTMOD_CLASS_PTWRITE)
		return OWED_NOTHING;
	return block->target ? OWED_NOTHING : OWED_TARGET;
}

static int put_blocks(struct encoder *encoder, const struct ptmod_step *step)
{
	int status = 0;

	for (size_t i = 0; i < step->nr_blocks && !status; i++) {
		const struct ptmod_block *block = step->blocks[i];
		bool is_due = encoder->packets.bytes.len >= PSB_PERIOD && encoder->owed;

		settle(encoder, block->ip, step->tsc, block->mode);
		if (is_due || !encoder->enabled) {
			status = flush(encoder);
			put_psb(encoder, step->tsc, block);
		}
		encoder->owed = owed_for(block);
		encoder->last_ip = ptmod_block_last_ip(block);
	}
	return status;
}

/* Code that was missing still is, and an overflow has a packet. Any other gap becomes a loss. */
static int put_gap(struct encoder *encoder, const struct ptmod_step *step)
{
	const struct ptmod_event *event = step->event;
	struct trace_span loss = { .size = 1,
				   .tsc = step->tsc,
				   .end_tsc = step->tsc,
				   .lost_bytes = event->gap.bytes,
				   .loss = TRACE_LOSS_SIDEBAND };

	if (encoder->open)
		settle(encoder, event->ip, step->tsc, encoder->mode);
	if (encoder->open && (event->gap.cause == PTMOD_GAP_OVERFLOW ||
			      (event->gap.cause == PTMOD_GAP_NO_CODE && encoder->enabled))) {
		/* A packet that only the missing code could explain. */
		if (event->gap.cause == PTMOD_GAP_NO_CODE)
			encoder->tnt = (encoder->tnt ?: 1) << 1;
		put(encoder, OPCODE_OVF, event->gap.cause == PTMOD_GAP_OVERFLOW ? 2 : 0);
		put_psb(encoder, step->tsc, NULL);
		return 0;
	}
	for (unsigned int cause = TRACE_LOSS_NONE + 1; cause < TRACE_LOSSES; cause++) {
		if (gap_cause_of_loss(cause, PTMOD_GAP_NO_SYNC) == event->gap.cause)
			loss.loss = cause;
	}
	return end_span(encoder, step->tsc) ?:
		       slice_add_placeholder(encoder->slice, encoder->stream, &loss);
}

static int put_event(struct encoder *encoder, const struct ptmod_step *step)
{
	const struct ptmod_event *event = step->event;
	bool was_enabled = encoder->enabled;

	switch (event->type) {
	case PTMOD_EVENT_ENABLED:
		put_time(encoder, step->tsc);
		encoder->owed = OWED_ENABLE;
		encoder->enable_ip = event->ip;
		encoder->enabled = true;
		return 0;
	case PTMOD_EVENT_DISABLED:
		encoder->owed = OWED_NOTHING;
		put_time(encoder, step->tsc);
		if (was_enabled)
			put_ip(encoder, OPCODE_PGD, event->ip);
		encoder->enabled = false;
		return 0;
	case PTMOD_EVENT_ASYNC_DISABLED:
	case PTMOD_EVENT_INTERRUPT:
		settle(encoder, event->ip, step->tsc, encoder->mode);
		encoder->enabled &= event->type == PTMOD_EVENT_INTERRUPT;
		if (was_enabled) {
			put_ip(encoder, OPCODE_FUP, event->ip);
			put_ip(encoder, encoder->enabled ? OPCODE_TIP : OPCODE_PGD, event->to);
		}
		return 0;
	case PTMOD_EVENT_PTWRITE:
		settle(encoder, 0, step->tsc, encoder->mode);
		if (was_enabled) {
			put(encoder, event->width == 8 ? OPCODE_PTW_8 : OPCODE_PTW_4, 2);
			put(encoder, event->value, event->width == 8 ? 8 : 4);
		}
		return 0;
	case PTMOD_EVENT_PAGING:
		settle(encoder, 0, step->tsc, encoder->mode);
		put_cr3(encoder, event->value);
		return 0;
	case PTMOD_EVENT_SWITCH_OUT:
		return end_span(encoder, step->tsc);
	case PTMOD_EVENT_TSX_BEGIN:
	case PTMOD_EVENT_REGISTER:
		return error_set(encoder->slice->err, -EOPNOTSUPP,
				 "this process's packets are mixed with others', and its "
				 "transactions cannot be told apart; record it alone with -p");
	default:
		return 0;
	}
}

static int put_step(struct encoder *encoder, const struct ptmod_step *step, uint64_t from_tsc)
{
	uint32_t type = step->event ? step->event->type : UINT32_MAX;
	int status = 0;

	if (type == PTMOD_EVENT_GAP)
		return put_gap(encoder, step);
	if (!slice_keeps_thread(encoder->slice, step->context->tid))
		return 0;
	encoder->cr3 = step->context->cr3;
	if (type == PTMOD_EVENT_SWITCH_IN)
		return end_span(encoder, step->tsc) ?:
						      begin_span(encoder, step->context, step->tsc);
	/* It got the CPU before the margin, or during a gap. */
	if (!encoder->open)
		status = begin_span(encoder, step->context,
				    encoder->tsc || !from_tsc ? step->tsc : from_tsc);
	return status ?: step->event ? put_event(encoder, step) : put_blocks(encoder, step);
}

static int encode(struct slice *slice, struct encoder *encoders, struct ptmod_flow *flow)
{
	const struct ptmod_step *step;
	int status;

	while ((status = ptmod_flow_next(flow, &step, slice->err)) > 0) {
		status = put_step(&encoders[step->context->stream], step, slice->first_tsc);
		if (status)
			return status;
	}
	for (size_t i = 0; !status && i < slice->trace->streams.len; i++)
		status = end_span(&encoders[i], slice->last_tsc == UINT64_MAX ? encoders[i].tsc :
										slice->last_tsc);
	return status;
}

int slice_encode_flow(struct slice *slice)
{
	size_t count = slice->trace->streams.len;
	struct encoder *encoders = calloc(count, sizeof(*encoders));
	struct ptmod_decode_opts opts = slice->decode;
	struct ptmod_flow *flow = NULL;
	int status;

	if (!encoders)
		return error_nomem(slice->err);
	opts.from_tsc -= min_u64(opts.from_tsc, MARGIN_TICKS);
	opts.to_tsc += min_u64(~opts.to_tsc, MARGIN_TICKS);
	slice->first_tsc = opts.from_tsc;
	slice->last_tsc = opts.to_tsc;
	for (uint32_t i = 0; i < count; i++) {
		encoders[i] = (struct encoder){ slice, .stream = i };
		slice->stream_starts[i] = opts.from_tsc;
	}
	status = ptmod_flow_open(&flow, slice->trace, &opts, slice->err);
	status = status ?: encode(slice, encoders, flow);
	ptmod_flow_close(flow);
	for (size_t i = 0; i < count; i++)
		vec_free(&encoders[i].packets.bytes);
	free(encoders);
	return status;
}
