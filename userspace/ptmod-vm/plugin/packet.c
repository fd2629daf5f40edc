// SPDX-License-Identifier: GPL-2.0
/* Encodes packets, and holds TNT bits and deferred TIPs back until they are due. */
#include "model.h"

#define SHORT_TNT_BITS 6
#define LONG_TNT_BITS 47
#define LONGEST_OVERFLOW 200 /* blocks */
#define PSB_HALF 0x8202820282028202ULL

static void begin_overflow(struct cpu *cpu)
{
	cpu->packets.overflow = 1 + random_below(cpu, LONGEST_OVERFLOW);
	cpu->counts[COUNT_OVERFLOWS]++;
}

static void write_bytes(struct cpu *cpu, const uint8_t *bytes, size_t size)
{
	cpu->packets.since_psb += size;
	output_write(cpu, bytes, size);
}

static void pad(struct cpu *cpu, size_t size)
{
	static const uint8_t zeros[8];

	write_bytes(cpu, zeros, size);
}

void packet_bytes(struct cpu *cpu, uint64_t header, unsigned int header_size, uint64_t payload,
		  unsigned int payload_size)
{
	uint8_t bytes[16];

	if (cpu->packets.overflow || !trigger_en(cpu))
		return;
	if (happens(cpu, SW_OVERFLOW)) {
		begin_overflow(cpu);
		return;
	}
	if (happens(cpu, SW_PAD))
		pad(cpu, 1 + random_below(cpu, 7));
	memcpy(bytes, &header, sizeof(header));
	memcpy(bytes + header_size, &payload, sizeof(payload));
	write_bytes(cpu, bytes, header_size + payload_size);
}

void packet_cyc(struct cpu *cpu, uint64_t cycles)
{
	uint64_t bytes = (cycles & 0x1f) << 3 | 3, more = BIT(2);
	unsigned int size = 1;

	for (cycles >>= 5; cycles && size < sizeof(bytes); cycles >>= 7) {
		bytes |= more | (cycles & 0x7f) << (8 * size + 1);
		more = BIT(8 * size++);
	}
	packet_bytes(cpu, bytes, size, 0, 0);
}

/* Silicon sends every FUP whole, and perf 6.1 relies on that inside PSB+. */
static unsigned int choose_ip_form(struct cpu *cpu, enum packet opcode, uint64_t ip)
{
	bool canonical = (uint64_t)((int64_t)(ip << 16) >> 16) == ip;
	uint64_t changed = ip ^ cpu->packets.last_ip;
	unsigned int whole = canonical ? 3 : 6;

	if (cpu->packets.last_ip_lost || opcode == PKT_FUP)
		return whole;
	if (happens(cpu, SW_LONG_IP)) {
		unsigned int choice = random_below(cpu, 3);

		if (choice == 0 && !(changed >> 48))
			return 4;
		return choice == 1 ? 6 : whole;
	}
	if (!(changed >> 16))
		return 1;
	return changed >> 32 ? whole : 2;
}

static void send_ip(struct cpu *cpu, enum packet opcode, uint64_t ip)
{
	static const uint8_t payload_size[] = { 0, 2, 4, 6, 6, 0, 8 };
	unsigned int form = choose_ip_form(cpu, opcode, ip);

	packet_bytes(cpu, opcode | form << 5, 1, ip, payload_size[form]);
	cpu->packets.last_ip = ip;
	cpu->packets.last_ip_lost = cpu->packets.overflow || !trigger_en(cpu);
}

/* Sends the pending TNT bits, then the TIPs that waited for them. */
void packet_flush(struct cpu *cpu)
{
	struct packets *packets = &cpu->packets;
	uint64_t bits = BIT(packets->tnt_count) | packets->tnt;

	if (!packets->tnt_count)
		return;
	timing_cyc(cpu, packets->tnt_time);
	if (packets->tnt_count <= SHORT_TNT_BITS)
		packet_bytes(cpu, bits << 1, 1, 0, 0);
	else
		packet_bytes(cpu, PKT_TNT_LONG, 2, bits, 6);
	for (unsigned int i = 0; i < packets->deferred_count; i++)
		send_ip(cpu, PKT_TIP, packets->deferred[i]);
	packets->tnt = 0;
	packets->tnt_count = 0;
	packets->deferred_count = 0;
}

void packet_tnt(struct cpu *cpu, bool taken)
{
	struct packets *packets = &cpu->packets;

	if (packets->overflow)
		return;
	if (!packets->tnt_count)
		packets->tnt_time = cpu->timing.now;
	packets->tnt = packets->tnt << 1 | taken;
	packets->tnt_count++;
	if (packets->tnt_count == LONG_TNT_BITS || happens(cpu, SW_SHORT_TNT) ||
	    (packets->tnt_count == SHORT_TNT_BITS && !happens(cpu, SW_LONG_TNT)))
		packet_flush(cpu);
}

void packet_ip(struct cpu *cpu, enum packet opcode, uint64_t ip)
{
	packet_flush(cpu);
	if (opcode != PKT_FUP)
		timing_cyc(cpu, cpu->timing.now);
	send_ip(cpu, opcode, ip);
}

void packet_tip(struct cpu *cpu, uint64_t ip, bool may_defer)
{
	struct packets *packets = &cpu->packets;

	if (may_defer && packets->tnt_count && packets->deferred_count < DEFERRED_TIPS &&
	    happens(cpu, SW_DEFER_TIP))
		packets->deferred[packets->deferred_count++] = ip;
	else
		packet_ip(cpu, PKT_TIP, ip);
}

void packet_put(struct cpu *cpu, enum packet opcode, uint64_t payload, unsigned int size)
{
	packet_flush(cpu);
	packet_bytes(cpu, opcode, opcode > UINT8_MAX ? 2 : 1, payload, size);
}

/* A packet that a CYC may precede. */
void packet_timed(struct cpu *cpu, enum packet opcode, uint64_t payload, unsigned int size)
{
	packet_flush(cpu);
	timing_cyc(cpu, cpu->timing.now);
	packet_put(cpu, opcode, payload, size);
}

void packet_psb(struct cpu *cpu)
{
	packet_flush(cpu);
	if (cpu->packets.overflow)
		return;
	cpu->packets.since_psb = 0;
	packet_bytes(cpu, PSB_HALF, 8, PSB_HALF, 8);
	cpu->packets.last_ip = 0;
	cpu->packets.last_ip_lost = false;
}

/* Ends an overflow. Under erratum SKD007 the OVF replaces the rest of a long CYC. */
void packet_overflow(struct cpu *cpu)
{
	static const uint8_t cut_cyc_and_ovf[] = { 0xff, 0x02, 0xf3 };
	struct packets *packets = &cpu->packets;
	bool cut = cpu->msr.ctl & CTL_CYC_EN && happens(cpu, SW_SKD007);

	packet_flush(cpu);
	packets->overflow = 0;
	packets->last_ip_lost = true;
	write_bytes(cpu, cut_cyc_and_ovf + !cut, 2 + cut);
}
