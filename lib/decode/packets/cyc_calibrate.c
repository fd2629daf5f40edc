// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Replays the timing packets before a work unit. Only the clock changes, and nothing is reported:
 * those bytes belong to another unit.
 */
#include "decode/packets/cyc_calibrate.h"

/* A trace with CYCs has one this soon after any PSB. */
#define CYC_SEARCH_SIZE 256

#define FIRST_LOOK_BACK ((uint64_t)4 << 10)
#define LAST_LOOK_BACK ((uint64_t)256 << 10)

/* Has the clock seen two MTCs, or will it never see one? */
static bool is_calibrated(const struct timing *timing, const struct timing *after_first_mtc)
{
	return timing->awaits_tma ||
	       (after_first_mtc->cal.has_mtc &&
		timing->cal.cycles_at_mtc != after_first_mtc->cal.cycles_at_mtc);
}

static bool has_cyc(const struct items *items, const uint8_t *at, const uint8_t *end)
{
	struct packet_context context = items->context;
	struct ptmod_packet packet;

	end = at + min_u64(end - at, CYC_SEARCH_SIZE);
	for (; packet_parse_in(&context, at, end, &packet) > 0; at += packet.size) {
		if (packet.type == PTMOD_PACKET_CYC)
			return true;
	}
	return false;
}

/* Shows @items' clock the whole segments in [@at, @end). Returns whether that was enough. */
static bool read_clock(struct items *items, const uint8_t *at, const uint8_t *end)
{
	struct packet_context context = items->context;
	struct timing *timing = &items->timing, after_first_mtc = { 0 };
	struct ptmod_packet packet;
	bool in_psb = false;

	timing_reset(timing);
	for (at = psb_find(at, end); at && at < end;) {
		if (packet_parse_in(&context, at, end, &packet) <= 0) {
			at = psb_find(at + 1, end);
			continue;
		}
		in_psb = packet.type == PTMOD_PACKET_PSB ||
			 (in_psb && packet.type != PTMOD_PACKET_PSBEND &&
			  packet.type != PTMOD_PACKET_OVF);
		timing_packet(timing, &packet, in_psb);
		if (unlikely(timing->cal.has_mtc && !after_first_mtc.cal.has_mtc))
			after_first_mtc = *timing;
		at += packet.size;
	}
	return is_calibrated(timing, &after_first_mtc);
}

int cyc_calibrate(struct items *items, struct psb_reader *reader, uint64_t offset,
		  struct ptmod_error *err)
{
	const struct work_unit *unit = reader->unit;
	struct trace_buffer buffer = { 0 };
	uint64_t before = offset - reader->span_begin;
	int ret = 0;

	if (unit->memory || !has_cyc(items, reader->bytes + (offset - reader->begin),
				     reader->bytes + (reader->end - reader->begin)))
		return 0;
	/* Two MTCs usually lie close by, so look further back only if they do not. */
	for (uint64_t size = FIRST_LOOK_BACK; size <= LAST_LOOK_BACK; size *= 4) {
		uint64_t part = min_u64(size, before);
		const uint8_t *bytes;

		ret = trace_read(unit->trace, unit->stream, offset - part, part, &buffer, &bytes,
				 err);
		if (ret || read_clock(items, bytes, bytes + part) || part == before)
			break;
	}
	trace_buffer_free(&buffer);
	/* The work unit that owns the damage reports it. */
	return ret == -EBADMSG ? 0 : ret;
}
