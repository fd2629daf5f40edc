// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The listing as JSON, one object a line. */
#include <ptmod/flow.h>

#include "cli/json.h"
#include "cli/format.h"
#include "packets/print.h"

static void json_flag(const char *key, const struct ptmod_packet *packet, unsigned int flag)
{
	json_bool(key, packet->flags & flag);
}

static void flow_fields(const struct ptmod_packet_item *item)
{
	const struct ptmod_packet *packet = &item->packet;
	char branches[64];

	switch (packet->type) {
	case PTMOD_PACKET_TNT_8:
	case PTMOD_PACKET_TNT_64:
		json_string_bytes("branches", branches, put_branches(branches, packet) - branches);
		break;
	case PTMOD_PACKET_TIP:
	case PTMOD_PACKET_TIP_PGE:
	case PTMOD_PACKET_TIP_PGD:
	case PTMOD_PACKET_FUP:
		json_u64("ip_bytes", packet->code);
		if (packet->code == PTMOD_IP_NONE)
			json_string("ip", NULL);
		else
			json_address("ip", item->ip);
		break;
	case PTMOD_PACKET_MODE_EXEC:
		json_u64("mode", exec_mode_bits(packet));
		json_bool("interrupts", packet->value & PTMOD_EXEC_IF);
		break;
	case PTMOD_PACKET_MODE_TSX:
		json_bool("in_transaction", packet->value & PTMOD_TSX_IN);
		json_bool("abort", packet->value & PTMOD_TSX_ABORT);
		break;
	case PTMOD_PACKET_PIP:
		json_address("cr3", packet->value);
		json_flag("non_root", packet, PTMOD_PACKET_F_NON_ROOT);
		break;
	case PTMOD_PACKET_VMCS:
		json_address("vmcs", packet->value);
		break;
	}
}

static void timing_fields(const struct packet_listing *listing,
			  const struct ptmod_packet_item *item)
{
	const struct ptmod_packet *packet = &item->packet;

	if (packet->type == PTMOD_PACKET_TSC)
		json_address("tsc", packet->value);
	else if (packet->type == PTMOD_PACKET_CYC)
		json_u64("cycles", packet->value);
	else
		json_u64(packet->type == PTMOD_PACKET_CBR ? "ratio" : "ctc", packet->value);
	if (packet->type == PTMOD_PACKET_TMA)
		json_u64("fast_counter", packet->extra);
	if (listing->time && (item->has_tsc || listing->no_wall_clock))
		json_address("time", item->tsc);
	if (listing->tcal && item->has_rate)
		json_double("ticks_per_cycle", item->ticks_per_cycle);
}

static void power_fields(const struct ptmod_packet *packet)
{
	switch (packet->type) {
	case PTMOD_PACKET_MWAIT:
		json_u64("hints", packet->value);
		json_u64("extensions", packet->extra);
		break;
	case PTMOD_PACKET_PWRE:
		json_u64("state", c_state(packet->value));
		json_u64("sub_state", c_state(packet->extra));
		json_flag("hardware", packet, PTMOD_PACKET_F_HARDWARE);
		break;
	case PTMOD_PACKET_PWRX:
		json_u64("last_state", c_state(packet->value));
		json_u64("deepest_state", c_state(packet->extra));
		json_u64("wake_reason", packet->code);
		break;
	}
}

static void data_fields(const struct ptmod_packet *packet)
{
	switch (packet->type) {
	case PTMOD_PACKET_PTW:
		json_u64("width", 4 << packet->code);
		json_address("value", packet->value);
		break;
	case PTMOD_PACKET_MNT:
		json_address("value", packet->value);
		break;
	case PTMOD_PACKET_CFE:
		json_u64("type", packet->code);
		json_string("name", cfe_name(packet->code));
		if (cfe_has_vector(packet->code))
			json_u64("vector", packet->value);
		break;
	case PTMOD_PACKET_EVD:
		json_u64("type", packet->code);
		json_string("name", evd_name(packet->code));
		json_address("value", packet->value);
		break;
	case PTMOD_PACKET_TRIG:
		json_u64("triggers", packet->value);
		json_flag("multiple", packet, PTMOD_PACKET_F_MULTIPLE);
		if (packet->flags & PTMOD_PACKET_F_COUNT)
			json_u64("count", packet->extra);
		break;
	case PTMOD_PACKET_BBP:
		json_u64("type", packet->code);
		json_u64("width", packet->value);
		break;
	case PTMOD_PACKET_BIP:
		json_u64("id", packet->code);
		json_address("value", packet->value);
		break;
	}
}

static void packet_fields(const struct packet_listing *listing,
			  const struct ptmod_packet_item *item)
{
	char hex[2 * UINT8_MAX];

	json_string("packet", ptmod_packet_name(item->packet.type));
	json_u64("size", item->packet.size);
	if (listing->raw)
		json_string_bytes("raw", hex,
				  put_hex_bytes(hex, item->bytes, item->packet.size) - hex);
	flow_fields(item);
	power_fields(&item->packet);
	data_fields(&item->packet);
	if (is_timing(item->packet.type))
		timing_fields(listing, item);
	if (item->packet.flags & PTMOD_PACKET_F_FUP)
		json_bool("fup", true);
}

void json_item(const struct packet_listing *listing, const struct ptmod_packet_item *item)
{
	json_object(NULL);
	if (listing->stream >= 0)
		json_u64("stream", listing->stream);
	json_u64("offset", item->offset);
	switch (item->kind) {
	case PTMOD_ITEM_PACKET:
		packet_fields(listing, item);
		break;
	case PTMOD_ITEM_BAD_OPCODE:
	case PTMOD_ITEM_BAD_PAYLOAD:
		json_string("error", bad_packet_reason(item));
		break;
	case PTMOD_ITEM_SPAN:
		json_i64("cpu", listing->cpu);
		json_i64("pid", item->pid);
		json_i64("tid", item->tid);
		break;
	case PTMOD_ITEM_GAP:
		json_string("gap", ptmod_gap_name(item->cause));
		json_u64("lost_bytes", item->lost_bytes);
		break;
	}
	json_end();
}
