/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The packet listing: how it is asked for, and its two forms. */
#ifndef PTDUMP_PACKETS_PRINT_H
#define PTDUMP_PACKETS_PRINT_H

#include <ptmod/packet.h>

struct packet_listing {
	bool no_offset, raw, last_ip, exec_mode;
	bool time, tcal, time_delta, no_tcal, no_wall_clock;

	int stream; /* -1 for raw bytes */
	int cpu; /* or -1 */

	/* What --time-delta counts from. */
	uint64_t last_tsc;
	double last_rate;
};

/* What went wrong with time at this packet. Intel's tool says so even if the packet is hidden. */
void text_timing_faults(const struct packet_listing *listing, const struct ptmod_packet_item *item);
void text_note_time(struct packet_listing *listing, const struct ptmod_packet_item *item);
void text_item(struct packet_listing *listing, const struct ptmod_packet_item *item);

void json_item(const struct packet_listing *listing, const struct ptmod_packet_item *item);

/* Words that both forms use. */
char *put_branches(char *to, const struct ptmod_packet *packet);
const char *cfe_name(unsigned int type);
bool cfe_has_vector(unsigned int type);
const char *evd_name(unsigned int type);
unsigned int exec_mode_bits(const struct ptmod_packet *packet); /* 0 for the reserved mode */
const char *bad_packet_reason(const struct ptmod_packet_item *item);

static inline unsigned int c_state(uint64_t field)
{
	return (field + 1) & 0xf;
}

static inline bool is_timing(uint8_t type)
{
	return type >= PTMOD_PACKET_TSC && type <= PTMOD_PACKET_CBR;
}

#endif
