// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The listing in the columns and words of Intel's ptdump. */
#include <inttypes.h>
#include <stdio.h>

#include <ptmod/flow.h>

#include "cli/out.h"
#include "packets/print.h"

#define LINE_ROOM 256
#define RAW_WIDTH 34
#define NAME_WIDTH 11
#define PAYLOAD_WIDTH 26
#define LABEL_WIDTH 5

/* The payload's column is only filled up if another follows. */
struct line {
	char *payload, *at;
};

static char *put_padding(char *to, const char *column_end)
{
	while (to < column_end)
		*to++ = ' ';
	return to;
}

static char *put_if(char *to, bool condition, const char *text)
{
	return condition ? stpcpy(to, text) : to;
}

/* The names of the bits that are set, with commas between them. */
static char *put_bits(char *to, uint64_t value, const char *const *names, const uint8_t *bits)
{
	const char *start = to;

	for (; *bits; bits++, names++) {
		if (value & *bits)
			to = stpcpy(put_if(to, to > start, ", "), *names);
	}
	return to;
}

static char *put_ip(char *to, const struct ptmod_packet_item *item)
{
	static const uint8_t unsent_digits[8] = {
		[PTMOD_IP_NONE] = 16,
		[PTMOD_IP_LOW_16] = 12,
		[PTMOD_IP_LOW_32] = 8,
		[PTMOD_IP_LOW_48] = 4,
	};
	char *end;

	*to++ = '0' + item->packet.code;
	to = stpcpy(to, ": ");
	end = put_hex16(to, item->ip);
	memset(to, '?', unsent_digits[item->packet.code]);
	return end;
}

static const char *wake_reason(unsigned int bits)
{
	switch (bits & (PTMOD_WAKE_INTERRUPT | PTMOD_WAKE_STORE | PTMOD_WAKE_HARDWARE)) {
	case PTMOD_WAKE_INTERRUPT:
		return "int";
	case PTMOD_WAKE_STORE:
		return " st";
	case PTMOD_WAKE_HARDWARE:
		return " hw";
	}
	return "bad";
}

static char *put_cfe(char *to, const struct ptmod_packet *packet)
{
	to = put_u64(to, packet->code);
	if (packet->code == PTMOD_CFE_SIPI)
		to = put_hex(stpcpy(to, ": "), packet->value);
	else if (cfe_has_vector(packet->code))
		to = put_u64(stpcpy(to, ": "), packet->value);
	return put_if(to, packet->flags & PTMOD_PACKET_F_FUP, ", ip");
}

static char *put_trig(char *to, const struct ptmod_packet *packet)
{
	to += sprintf(to, "%02" PRIx64, packet->value);
	to = put_if(to, packet->flags & PTMOD_PACKET_F_FUP, ", ip");
	to = put_if(to, packet->flags & PTMOD_PACKET_F_MULTIPLE, ", mult");
	if (packet->flags & PTMOD_PACKET_F_COUNT)
		to = put_u64(stpcpy(to, ", icnt: "), packet->extra);
	return to;
}

static char *put_payload(char *to, const struct ptmod_packet_item *item)
{
	const struct ptmod_packet *packet = &item->packet;
	bool fup = packet->flags & PTMOD_PACKET_F_FUP;

	switch (packet->type) {
	case PTMOD_PACKET_TNT_8:
	case PTMOD_PACKET_TNT_64:
		return put_branches(to, packet);
	case PTMOD_PACKET_TIP:
	case PTMOD_PACKET_TIP_PGE:
	case PTMOD_PACKET_TIP_PGD:
	case PTMOD_PACKET_FUP:
		return put_ip(to, item);
	case PTMOD_PACKET_MODE_EXEC:
		return put_bits(to, packet->value, (const char *[]){ "cs.d", "cs.l", "if" },
				(uint8_t[]){ PTMOD_EXEC_CS_D, PTMOD_EXEC_CS_L, PTMOD_EXEC_IF, 0 });
	case PTMOD_PACKET_MODE_TSX:
		return put_bits(to, packet->value, (const char *[]){ "intx", "abrt" },
				(uint8_t[]){ PTMOD_TSX_IN, PTMOD_TSX_ABORT, 0 });
	case PTMOD_PACKET_PIP:
	case PTMOD_PACKET_VMCS:
	case PTMOD_PACKET_TSC:
	case PTMOD_PACKET_MTC:
	case PTMOD_PACKET_CYC:
	case PTMOD_PACKET_CBR:
	case PTMOD_PACKET_MNT:
		return put_if(put_hex(to, packet->value), packet->flags & PTMOD_PACKET_F_NON_ROOT,
			      ", nr");
	case PTMOD_PACKET_TMA:
		return put_hex(stpcpy(put_hex(to, packet->value), ", "), packet->extra);
	case PTMOD_PACKET_PTW:
	case PTMOD_PACKET_EVD:
	case PTMOD_PACKET_BBP:
	case PTMOD_PACKET_BIP:
		to = put_hex(stpcpy(put_u64(to, packet->code), ": "), packet->value);
		return put_if(to, fup, ", ip");
	case PTMOD_PACKET_EXSTOP:
	case PTMOD_PACKET_BEP:
		return put_if(to, fup, "ip");
	case PTMOD_PACKET_MWAIT:
		return to + sprintf(to, "%08" PRIx64 ", %08x", packet->value, packet->extra);
	case PTMOD_PACKET_PWRE:
		to += sprintf(to, "c%u.%u", c_state(packet->value), c_state(packet->extra));
		return put_if(to, packet->flags & PTMOD_PACKET_F_HARDWARE, ", hw");
	case PTMOD_PACKET_PWRX:
		return to + sprintf(to, "%s: c%u, c%u", wake_reason(packet->code),
				    c_state(packet->value), c_state(packet->extra));
	case PTMOD_PACKET_CFE:
		return put_cfe(to, packet);
	case PTMOD_PACKET_TRIG:
		return put_trig(to, packet);
	}
	return to;
}

/* Ends the payload and writes the label of the last column. Returns the place of its value. */
static char *put_label(const struct line *line, const char *label)
{
	char *to;

	/* Intel's tool fills up the name only if a payload follows. */
	if (line->at == line->payload) {
		for (to = line->payload; to[-2] == ' ';)
			to--;
		to = put_padding(to, to + PAYLOAD_WIDTH);
	} else {
		to = put_padding(line->at, line->payload + PAYLOAD_WIDTH - 1);
		*to++ = ' ';
	}
	return put_padding(stpcpy(to, label), to + LABEL_WIDTH);
}

static bool shows_tsc(const struct packet_listing *listing, uint8_t type)
{
	return listing->time && is_timing(type) && type != PTMOD_PACKET_CBR;
}

static bool shows_rate(const struct packet_listing *listing, uint8_t type)
{
	return listing->tcal && is_timing(type) && type != PTMOD_PACKET_TMA &&
	       type != PTMOD_PACKET_CYC;
}

static bool has_time(const struct packet_listing *listing, const struct ptmod_packet_item *item)
{
	return listing->tcal ? item->has_rate : item->has_tsc || listing->no_wall_clock;
}

static char *put_time(char *to, const struct packet_listing *listing,
		      const struct ptmod_packet_item *item)
{
	if (!has_time(listing, item))
		return stpcpy(to, "<unavailable>");
	if (listing->tcal && listing->time_delta)
		return to + sprintf(to, "%+.3f", item->ticks_per_cycle - listing->last_rate);
	if (listing->tcal)
		return to + sprintf(to, "%.3f", item->ticks_per_cycle);
	if (!listing->time_delta)
		return put_hex16(to, item->tsc);
	if (item->tsc < listing->last_tsc)
		return put_hex(stpcpy(to, "-"), listing->last_tsc - item->tsc);
	return put_hex(stpcpy(to, "+"), item->tsc - listing->last_tsc);
}

static char *put_exec_mode(char *to, const struct ptmod_packet *packet)
{
	unsigned int bits = exec_mode_bits(packet);

	return bits ? stpcpy(put_u64(to, bits), "-bit") : stpcpy(to, "unknown");
}

/* The last column: what the packet means, given those before it. NULL if there is none. */
static char *put_tracking(const struct line *line, const struct packet_listing *listing,
			  const struct ptmod_packet_item *item)
{
	const struct ptmod_packet *packet = &item->packet;

	switch (packet->type) {
	case PTMOD_PACKET_TIP:
	case PTMOD_PACKET_TIP_PGE:
	case PTMOD_PACKET_TIP_PGD:
	case PTMOD_PACKET_FUP:
		if (!listing->last_ip)
			return NULL;
		if (packet->code == PTMOD_IP_NONE)
			return stpcpy(put_label(line, "ip"), "<suppressed>");
		return put_hex16(put_label(line, "ip"), item->ip);
	case PTMOD_PACKET_MODE_EXEC:
		return listing->exec_mode ? put_exec_mode(put_label(line, "em"), packet) : NULL;
	case PTMOD_PACKET_PIP:
		return put_hex16(put_label(line, "cr3"), packet->value);
	case PTMOD_PACKET_VMCS:
		return put_hex16(put_label(line, "vmcs"), packet->value);
	case PTMOD_PACKET_CFE:
		return stpcpy(put_label(line, "type"), cfe_name(packet->code));
	case PTMOD_PACKET_EVD:
		return stpcpy(put_label(line, "type"), evd_name(packet->code));
	}
	if (shows_tsc(listing, packet->type) || shows_rate(listing, packet->type))
		return put_time(put_label(line, listing->tcal ? "fcr" : "tsc"), listing, item);
	return NULL;
}

static void print_packet(const struct packet_listing *listing, const struct ptmod_packet_item *item)
{
	char *to = out_reserve(LINE_ROOM), *name_end, *end;
	struct line line;

	if (!listing->no_offset)
		to = stpcpy(put_hex16(to, item->offset), "  ");
	if (listing->raw)
		to = put_padding(put_hex_bytes(to, item->bytes, item->packet.size), to + RAW_WIDTH);
	memset(to, ' ', NAME_WIDTH);
	name_end = stpcpy(to, ptmod_packet_name(item->packet.type));
	*name_end = ' ';
	line.payload = to + NAME_WIDTH;
	line.at = put_payload(line.payload, item);
	end = put_tracking(&line, listing, item);
	if (!end)
		end = line.at > line.payload ? line.at : name_end;
	*end++ = '\n';
	out_commit(end);
}

static void print_error(const struct ptmod_packet_item *item, const char *what, const char *why)
{
	out_printf("[%" PRIx64 ": %s: %s]\n", item->offset, what, why);
}

void text_timing_faults(const struct packet_listing *listing, const struct ptmod_packet_item *item)
{
	static const char *const reasons[] = { "bad configuration", "no calibration",
					       "unknown packet", "unexpected packet context" };
	uint8_t type = item->packet.type;

	if (type == PTMOD_PACKET_CYC && !item->has_rate && !listing->no_tcal)
		print_error(item, "calibration error", "no timing information");
	if (item->faults & PTMOD_TIMING_CALIBRATION && !listing->no_tcal)
		print_error(item, "error calibrating time",
			    type == PTMOD_PACKET_CBR ? "unknown packet" : "bad configuration");
	/* The reasons stand in the order of enum ptmod_timing_fault. */
	for (size_t bit = 0; bit < ARRAY_SIZE(reasons); bit++) {
		if (item->faults >> bit & 1)
			print_error(item, "error updating time", reasons[bit]);
	}
	if ((shows_tsc(listing, type) || shows_rate(listing, type)) && !has_time(listing, item))
		print_error(item, "error printing time", "no timing information");
}

void text_note_time(struct packet_listing *listing, const struct ptmod_packet_item *item)
{
	if (!has_time(listing, item))
		return;
	if (shows_tsc(listing, item->packet.type))
		listing->last_tsc = item->tsc;
	if (shows_rate(listing, item->packet.type))
		listing->last_rate = item->ticks_per_cycle;
}

static void print_span(const struct packet_listing *listing, const struct ptmod_packet_item *item)
{
	out_printf("[%" PRIx64 ": stream %d", item->offset, listing->stream);
	if (listing->cpu >= 0)
		out_printf(", cpu %d", listing->cpu);
	if (item->tid >= 0)
		out_printf(", pid %d, tid %d", item->pid, item->tid);
	out_str("]\n");
}

static void print_gap(const struct ptmod_packet_item *item)
{
	out_printf("[%" PRIx64 ": gap: %s", item->offset, ptmod_gap_name(item->cause));
	if (item->lost_bytes)
		out_printf(", %" PRIu64 " bytes", item->lost_bytes);
	out_str("]\n");
}

void text_item(struct packet_listing *listing, const struct ptmod_packet_item *item)
{
	switch (item->kind) {
	case PTMOD_ITEM_PACKET:
		print_packet(listing, item);
		return;
	case PTMOD_ITEM_BAD_OPCODE:
	case PTMOD_ITEM_BAD_PAYLOAD:
		print_error(item, "error decoding packet", bad_packet_reason(item));
		break;
	case PTMOD_ITEM_SPAN:
		print_span(listing, item);
		break;
	case PTMOD_ITEM_GAP:
		print_gap(item);
		break;
	}
	listing->last_tsc = 0;
	listing->last_rate = 0;
}
