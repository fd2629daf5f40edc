// SPDX-License-Identifier: GPL-2.0
/* Holds records and packets to the ABI's rules, and reads the workload's numbers from them. */
#include "support.h"

#define UNKNOWN_DIGITS (-1)
#define MARKER_OFFSET ((const char *)marker_stub - digit_stubs)

/* A span, a gap, or a span that ends in a gap. */
struct piece {
	const struct ring *ring;
	const struct ptmod_record *begin;
	const struct ptmod_record *end;
};

struct reader {
	struct tally tally;
	uint64_t stubs;
	uint64_t ip;
	uint64_t interrupted_at;
	uint32_t number;
	int digits;
	bool in_psb;
	bool resuming;
	bool broken; /* since the last number */
};

static void note_break(struct reader *reader)
{
	reader->tally.breaks++;
	reader->broken = true;
	reader->digits = UNKNOWN_DIGITS;
	reader->interrupted_at = 0;
}

static void note_number(struct reader *reader)
{
	struct tally *tally = &reader->tally;
	bool in_order =
		reader->broken ? reader->number > tally->last : reader->number == tally->last + 1;

	if (reader->digits != DIGITS || (tally->numbers && !in_order))
		tally->wrong++;
	if (!tally->numbers++)
		tally->first = reader->number;
	tally->last = reader->number;
	reader->broken = false;
}

static void note_target(struct reader *reader)
{
	uint64_t offset = reader->ip - reader->stubs;

	/* The return from an interrupt is no second call. */
	if (reader->ip == reader->interrupted_at) {
		reader->interrupted_at = 0;
	} else if (offset == (uint64_t)MARKER_OFFSET) {
		reader->tally.markers++;
	} else if (offset == 16UL * STUB_SIZE) {
		if (reader->digits > 0)
			note_number(reader);
		reader->digits = 0;
		reader->number = 0;
	} else if (offset < DIGIT_STUBS_SIZE && reader->digits != UNKNOWN_DIGITS) {
		reader->number = reader->number << 4 | offset / STUB_SIZE;
		reader->digits++;
	}
}

static bool update_ip(struct reader *reader, const struct pt_packet_ip *packet)
{
	static const uint64_t kept[] = {
		[pt_ipc_update_16] = ~0ULL << 16,
		[pt_ipc_update_32] = ~0ULL << 32,
		[pt_ipc_update_48] = ~0ULL << 48,
		[pt_ipc_full] = 0,
	};

	if (packet->ipc == pt_ipc_suppressed)
		return false;
	if (packet->ipc == pt_ipc_sext_48)
		reader->ip = (int64_t)(packet->ip << 16) >> 16;
	else
		reader->ip = (reader->ip & kept[packet->ipc]) | packet->ip;
	return true;
}

static void note_ip(struct reader *reader, const struct pt_packet *packet)
{
	bool in_stubs;

	if (!update_ip(reader, &packet->payload.ip) || packet->type == ppt_tip_pgd ||
	    reader->in_psb)
		return;
	in_stubs = reader->ip - reader->stubs < PAGE;
	if (packet->type != ppt_fup) {
		reader->tally.kernel_ips += (int64_t)reader->ip < 0;
		reader->tally.user_ips += (int64_t)reader->ip > 0;
		reader->tally.other_entries += packet->type == ppt_tip_pge && !in_stubs;
		note_target(reader);
	} else if (in_stubs && !reader->resuming) {
		reader->interrupted_at = reader->ip;
	}
	reader->resuming = false;
}

static void note_packet(struct reader *reader, const struct pt_packet *packet)
{
	struct tally *tally = &reader->tally;

	tally->packets[packet->type % PACKET_TYPES]++;
	switch (packet->type) {
	case ppt_psb:
		reader->ip = 0;
		reader->in_psb = true;
		break;
	case ppt_psbend:
		reader->in_psb = false;
		break;
	case ppt_ovf:
		note_break(reader);
		tally->overflows++;
		reader->in_psb = false;
		reader->resuming = true;
		break;
	case ppt_tip:
	case ppt_tip_pge:
	case ppt_tip_pgd:
	case ppt_fup:
		note_ip(reader, packet);
		break;
	case ppt_mode:
		tally->mode32 += packet->payload.mode.leaf == pt_mol_exec &&
				 packet->payload.mode.bits.exec.csd;
		break;
	case ppt_ptw:
		tally->last_ptwrite = packet->payload.ptw.payload;
		tally->ptwrite_fups += packet->payload.ptw.ip;
		break;
	case ppt_pip:
		tally->last_cr3 = packet->payload.pip.cr3;
		break;
	default:
		break;
	}
}

static const char psb[] = "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";
static const char ovf[] = "\x02\xf3";

static void read_packets(struct reader *reader, uint8_t *begin, uint8_t *end, bool whole)
{
	struct pt_config config = { .size = sizeof(config), .begin = begin, .end = end };
	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
	struct pt_packet packet;
	uint64_t offset;
	int status;

	must(decoder && !pt_pkt_sync_set(decoder, 0));
	while ((status = pt_pkt_next(decoder, &packet, sizeof(packet))) > 0)
		note_packet(reader, &packet);
	must(status == -pte_eos && !pt_pkt_get_offset(decoder, &offset));
	must(!whole || begin + offset == end);
	pt_pkt_free_decoder(decoder);
}

static void read_span(struct reader *reader, const struct piece *piece)
{
	const struct ring *ring = piece->ring;
	bool whole = piece->end->type == PTMOD_RECORD_END;
	uint8_t *begin, *end;

	reader->tally.spans++;
	if (piece->begin->offset < ring->origin) {
		/* The flight recorder has overwritten its start, and all that this CPU had before. */
		uint64_t left =
			piece->end->offset > ring->origin ? piece->end->offset - ring->origin : 0;

		note_break(reader);
		end = ring->bytes + left;
		begin = memmem(ring->bytes, left, psb, sizeof(psb) - 1) ?: end;
	} else {
		begin = ring->bytes + (piece->begin->offset - ring->origin);
		end = ring->bytes + (piece->end->offset - ring->origin);
	}
	while (begin < end && !*begin)
		begin++;
	/* An overflow can take the first PSB too. */
	if (end - begin >= 2 && !memcmp(begin, ovf, 2)) {
		note_break(reader);
		reader->tally.overflows++;
		begin = memmem(begin, end - begin, psb, sizeof(psb) - 1) ?: end;
	}
	if (begin == end || (!whole && end - begin < (long)sizeof(psb)))
		return;
	must(!memcmp(begin, psb, sizeof(psb) - 1));
	read_packets(reader, begin, end, whole);
}

/* Return: how many pieces of @tid the ring's records, which must be in order, make up. */
static size_t find_pieces(const struct ring *ring, pid_t tid, bool flight, struct piece *pieces)
{
	const struct ptmod_record *begin = NULL;
	bool in_step = !flight;
	size_t count = 0;

	for (size_t i = 0; i < ring->nr_records; i++) {
		const struct ptmod_record *record = &ring->records[i];
		int type = record->type;

		must(!i || record->offset >= record[-1].offset);
		must(record->offset <= ring->origin + ring->nr_bytes);
		in_step |= type == PTMOD_RECORD_BEGIN;
		if (!in_step)
			continue;
		if (type == PTMOD_RECORD_BEGIN || type == PTMOD_RECORD_TRIGGER)
			must(!begin);
		else if (type != PTMOD_RECORD_GAP && type != PTMOD_RECORD_LOST)
			must(begin && record->tid == begin->tid && record->pid == begin->pid);

		if (type == PTMOD_RECORD_BEGIN) {
			begin = record;
		} else if (type == PTMOD_RECORD_LOST) {
			pieces[count++] = (struct piece){ ring, NULL, record };
		} else if (type == PTMOD_RECORD_END || type == PTMOD_RECORD_GAP) {
			if (tid == ANY || record->tid == (uint32_t)tid)
				pieces[count++] = (struct piece){ ring, begin, record };
			begin = NULL;
		}
	}
	return count;
}

static uint64_t piece_time(const struct piece *piece)
{
	if (piece->end->type == PTMOD_RECORD_LOST)
		return piece->end->lost.since_tsc;
	return piece->begin ? piece->begin->tsc : piece->end->tsc;
}

static int compare_pieces(const void *a, const void *b)
{
	return (piece_time(a) > piece_time(b)) - (piece_time(a) < piece_time(b));
}

/* The workload called the stubs at @stubs. */
struct tally tally_with(const struct session *session, pid_t tid, const char *stubs)
{
	struct reader reader = { .stubs = (uintptr_t)stubs, .digits = UNKNOWN_DIGITS };
	bool flight = session->config.mode == PTMOD_MODE_FLIGHT;
	uint64_t unsure_until = 0;
	size_t room = 1, count = 0;
	struct piece *pieces;

	for (unsigned int i = 0; i < session->nr_rings; i++)
		room += session->rings[i].nr_records;
	pieces = calloc(room, sizeof(*pieces));
	must(pieces);
	for (unsigned int i = 0; i < session->nr_rings; i++) {
		size_t found = find_pieces(&session->rings[i], tid, flight, pieces + count);

		reader.tally.cpus += found > 0;
		count += found;
	}
	qsort(pieces, count, sizeof(*pieces), compare_pieces);
	for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
		if (piece->begin)
			read_span(&reader, piece);
		if (piece->end->type == PTMOD_RECORD_LOST && piece->end->tsc > unsure_until)
			unsure_until = piece->end->tsc;
		if (piece->end->type != PTMOD_RECORD_END || piece->end->tsc < unsure_until)
			note_break(&reader);
	}
	free(pieces);
	return reader.tally;
}

struct tally tally(const struct session *session, pid_t tid)
{
	return tally_with(session, tid, digit_stubs);
}

/* Return: whether @seen is @wanted, or some of it where the trace admits to a loss. */
bool about(const struct tally *tally, uint64_t seen, uint64_t wanted)
{
	if (seen == wanted || (tally->breaks && seen && seen < wanted))
		return true;
	printf("# saw %lu, not %lu, with %lu breaks\n", seen, wanted, tally->breaks);
	return false;
}

/* Return: whether the numbers from 0 to @count - 1 are there, but for what a CPU must lose. */
bool counted(const struct session *session, const struct tally *tally, uint32_t count)
{
	uint64_t gaps = unexpected_gaps(session);

	if (!gaps && !tally->wrong && about(tally, tally->numbers, count) && tally->last < count)
		return true;
	printf("# wanted %u numbers; got %lu from %u to %u, %lu wrong, %lu breaks, %lu bad gaps\n",
	       count, tally->numbers, tally->first, tally->last, tally->wrong, tally->breaks, gaps);
	return false;
}

bool traced_whole(const struct session *session, pid_t tid, uint32_t count)
{
	struct tally found = tally(session, tid);

	return counted(session, &found, count);
}
