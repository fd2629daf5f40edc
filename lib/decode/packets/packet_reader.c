// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Packets one by one, from a stream of a trace or from bytes as they arrive.
 *
 * The items do not depend on how the source cuts its bytes: a packet at the end of the buffer is
 * judged only when more has been read, or there is no more. Last address and time are forgotten
 * wherever sync is lost.
 */
#include <ptmod/flow.h>

#include "decode/packets/errata.h"
#include "decode/packets/gap.h"
#include "packet/packet.h"
#include "decode/packets/timing.h"
#include "recording/trace.h"

#define WINDOW_SIZE (128 << 10)
/* A bad packet can have swallowed the start of the PSB that follows it. */
#define LOOK_BACK (PSB_SIZE - 1)

enum position {
	BETWEEN_SPANS,
	AFTER_LOSS,
	SEEKING_PSB,
	IN_SYNC,
};

struct ptmod_packets {
	struct ptmod_packet_opts opts;
	struct ptmod_cpu overrides;
	struct ptmod_packet_item item;
	enum position position;

	struct packet_context context;
	struct timing timing;
	bool in_psb;

	size_t next_span;
	uint64_t span_end;
	bool damaged; /* the bytes ended early, where the file is damaged */
	bool drained; /* the window holds the last byte there is */
	uint64_t search_floor; /* no PSB before this offset is new */
	uint64_t window_offset;
	const uint8_t *at;
	uint8_t *end;
	uint8_t window[WINDOW_SIZE];
};

const char *ptmod_packet_name(enum ptmod_packet_type type)
{
	static const char *const names[] = {
		[PTMOD_PACKET_PAD] = "pad",	      [PTMOD_PACKET_TNT_8] = "tnt.8",
		[PTMOD_PACKET_TNT_64] = "tnt.64",     [PTMOD_PACKET_TIP] = "tip",
		[PTMOD_PACKET_TIP_PGE] = "tip.pge",   [PTMOD_PACKET_TIP_PGD] = "tip.pgd",
		[PTMOD_PACKET_FUP] = "fup",	      [PTMOD_PACKET_MODE_EXEC] = "mode.exec",
		[PTMOD_PACKET_MODE_TSX] = "mode.tsx", [PTMOD_PACKET_PIP] = "pip",
		[PTMOD_PACKET_VMCS] = "vmcs",	      [PTMOD_PACKET_PSB] = "psb",
		[PTMOD_PACKET_PSBEND] = "psbend",     [PTMOD_PACKET_OVF] = "ovf",
		[PTMOD_PACKET_STOP] = "stop",	      [PTMOD_PACKET_TSC] = "tsc",
		[PTMOD_PACKET_TMA] = "tma",	      [PTMOD_PACKET_MTC] = "mtc",
		[PTMOD_PACKET_CYC] = "cyc",	      [PTMOD_PACKET_CBR] = "cbr",
		[PTMOD_PACKET_PTW] = "ptw",	      [PTMOD_PACKET_MNT] = "mnt",
		[PTMOD_PACKET_EXSTOP] = "exstop",     [PTMOD_PACKET_MWAIT] = "mwait",
		[PTMOD_PACKET_PWRE] = "pwre",	      [PTMOD_PACKET_PWRX] = "pwrx",
		[PTMOD_PACKET_CFE] = "cfe",	      [PTMOD_PACKET_EVD] = "evd",
		[PTMOD_PACKET_TRIG] = "trig",	      [PTMOD_PACKET_BBP] = "bbp",
		[PTMOD_PACKET_BIP] = "bip",	      [PTMOD_PACKET_BEP] = "bep",
		[PTMOD_PACKET_INVALID] = "<invalid>",
	};

	return (size_t)type < ARRAY_SIZE(names) ? names[type] : "<unknown>";
}

bool ptmod_cpu_is_known(const struct ptmod_cpu *cpu)
{
	struct errata errata;

	return errata_for_cpu(&errata, cpu->family, cpu->model);
}

static void configure(struct ptmod_packets *packets, const struct ptmod_cpu *cpu)
{
	/* What the user has given wins over what the file says, field by field. */
	const struct ptmod_cpu *given = &packets->overrides;
	const struct ptmod_cpu *named = given->family ? given : cpu;
	struct timing_config config = {
		.cpuid_15_eax = given->cpuid_15_eax ?: cpu->cpuid_15_eax,
		.cpuid_15_ebx = given->cpuid_15_ebx ?: cpu->cpuid_15_ebx,
		.mtc_freq = given->mtc_freq ?: cpu->mtc_freq,
		.nom_freq = given->nom_freq ?: cpu->nom_freq,
		.keep_rate_on_ovf = packets->opts.keep_rate_on_ovf,
		.no_calibration = packets->opts.no_calibration,
	};
	struct errata errata;

	errata_for_cpu(&errata, named->family, named->model);
	config.skl168 = errata.skl168;
	packets->context.skz84 = errata.skz84;
	packets->context.skd007 = errata.skd007;
	timing_init(&packets->timing, &config);
}

static void note_time(struct ptmod_packets *packets)
{
	packets->item.tsc = packets->timing.tsc;
	packets->item.has_tsc = packets->timing.has_tsc;
	packets->item.ticks_per_cycle = (double)packets->timing.cal.rate / (1 << TIMING_RATE_SHIFT);
	packets->item.has_rate = packets->timing.cal.has_rate;
}

static void forget_state(struct ptmod_packets *packets)
{
	timing_reset(&packets->timing);
	note_time(packets);
	packets->context.item_size = 0;
	packets->in_psb = false;
	packets->item.ip = 0;
}

static void start_at(struct ptmod_packets *packets, uint64_t offset, enum position position)
{
	packets->window_offset = offset;
	packets->search_floor = offset;
	packets->at = packets->window;
	packets->end = packets->window;
	packets->drained = false;
	packets->damaged = false;
	packets->position = position;
	forget_state(packets);
}

static uint64_t offset_of(const struct ptmod_packets *packets, const uint8_t *at)
{
	return packets->window_offset + (at - packets->window);
}

static int64_t read_span(struct ptmod_packets *packets, size_t room, struct ptmod_error *err)
{
	const struct ptmod_packet_opts *opts = &packets->opts;
	uint64_t offset = offset_of(packets, packets->end);
	int64_t size;

	if (offset >= packets->span_end)
		return 0;
	size = ptmod_trace_read(opts->trace, opts->stream, offset, packets->end,
				min_u64(room, packets->span_end - offset), err);
	packets->damaged = size == -EBADMSG;
	return packets->damaged ? 0 : size;
}

/* Reads on, keeping what has not been used and the LOOK_BACK bytes before it. */
static int refill(struct ptmod_packets *packets, struct ptmod_error *err)
{
	size_t used = packets->at - packets->window;
	size_t dropped = used - min_u64(used, LOOK_BACK), room;
	int64_t size;

	packets->at -= dropped;
	packets->end -= dropped;
	packets->window_offset += dropped;
	memmove(packets->window, packets->window + dropped, packets->end - packets->window);

	room = packets->window + WINDOW_SIZE - packets->end;
	if (packets->opts.trace)
		size = read_span(packets, room, err);
	else
		size = packets->opts.read(packets->opts.read_arg, packets->end, room, err);
	if (size < 0)
		return size;
	packets->end += min_u64(size, room);
	packets->drained = !size;
	return 0;
}

static int yield(struct ptmod_packets *packets, enum ptmod_packet_item_kind kind, uint64_t offset)
{
	packets->item.kind = kind;
	packets->item.offset = offset;
	packets->item.faults = 0;
	return 1;
}

static int yield_gap(struct ptmod_packets *packets, uint64_t offset, enum trace_loss loss,
		     uint64_t lost_bytes)
{
	packets->item.cause = gap_cause_of_loss(loss, PTMOD_GAP_FILE);
	packets->item.lost_bytes = lost_bytes;
	return yield(packets, PTMOD_ITEM_GAP, offset);
}

/* The bytes have run out: steps over damage, or on to the next span. */
static int leave_bytes(struct ptmod_packets *packets)
{
	uint64_t offset = offset_of(packets, packets->end), resume;

	if (!packets->damaged) {
		packets->position = BETWEEN_SPANS;
		return 0;
	}
	resume = ptmod_trace_skip(packets->opts.trace, packets->opts.stream, offset);
	/* At least one byte on, or the same damage would be met for ever. */
	resume = min_u64(max_u64(resume, offset + 1), packets->span_end);
	start_at(packets, resume, SEEKING_PSB);
	return yield_gap(packets, offset, TRACE_LOSS_FILE, resume - offset);
}

static const struct trace_span *upcoming_span(struct ptmod_packets *packets)
{
	const struct ptmod_packet_opts *opts = &packets->opts;
	const struct trace_stream *stream;

	if (!opts->trace)
		return NULL;
	stream = &opts->trace->streams.at[opts->stream];
	for (; packets->next_span < stream->spans.len; packets->next_span++) {
		const struct trace_span *span = &stream->spans.at[packets->next_span];

		if (span->offset >= opts->to)
			break;
		if (span->offset >= opts->from || span->offset + span->size > opts->from)
			return span;
	}
	return NULL;
}

static int enter_span(struct ptmod_packets *packets, const struct trace_span *span)
{
	const struct ptmod_packet_opts *opts = &packets->opts;
	uint64_t offset = max_u64(span->offset, opts->from);

	if (span->loss && offset == span->offset && packets->position != AFTER_LOSS) {
		packets->position = AFTER_LOSS;
		return yield_gap(packets, offset, span->loss, span->lost_bytes);
	}
	packets->next_span++;
	packets->span_end = min_u64(span->offset + span->size, opts->to);
	packets->item.pid = span->tid < 0 ? -1 : span->pid;
	packets->item.tid = span->tid < 0 ? -1 : span->tid;
	configure(packets, &opts->trace->setups.at[span->setup]);
	start_at(packets, offset, opts->no_sync ? IN_SYNC : SEEKING_PSB);
	return span->size ? yield(packets, PTMOD_ITEM_SPAN, offset) : 0;
}

static int seek_psb(struct ptmod_packets *packets, struct ptmod_error *err)
{
	const uint8_t *psb = psb_find(packets->at, packets->end);

	/* Only the pair after it tells whether this is the end of the run. */
	if (psb && (packets->drained || packets->end - psb >= PSB_SIZE + 2)) {
		packets->at = psb;
		packets->position = IN_SYNC;
		forget_state(packets);
		return 0;
	}
	if (packets->drained)
		return leave_bytes(packets);
	/* Keep the bytes that may be the start of a PSB. */
	packets->at = psb ?: packets->end - min_u64(packets->end - packets->at, PSB_SIZE - 1);
	return refill(packets, err);
}

static int lose_sync(struct ptmod_packets *packets, enum ptmod_packet_item_kind kind)
{
	uint64_t offset = offset_of(packets, packets->at);

	packets->at -= min_u64(offset - packets->search_floor, LOOK_BACK);
	packets->position = SEEKING_PSB;
	return yield(packets, kind, offset);
}

static void track(struct ptmod_packets *packets)
{
	struct ptmod_packet_item *item = &packets->item;
	uint8_t type = item->packet.type;

	if (packet_has_ip_form(&item->packet)) {
		item->ip = packet_expand_ip(&item->packet, item->ip);
	} else if (type == PTMOD_PACKET_PSB) {
		packets->search_floor = item->offset + 1;
		packets->in_psb = true;
		item->ip = 0;
	} else if (type == PTMOD_PACKET_PSBEND) {
		packets->in_psb = false;
	}
	if (packets->opts.track_time && !(type == PTMOD_PACKET_CYC && packets->opts.ignore_cyc)) {
		item->faults = timing_packet(&packets->timing, &item->packet, packets->in_psb);
		note_time(packets);
	}
}

static int read_packet(struct ptmod_packets *packets, struct ptmod_error *err)
{
	const uint8_t *at = packets->at;
	int size = packet_parse_in(&packets->context, at, packets->end, &packets->item.packet);

	/* With erratum SKD007, only the next byte tells what a CYC is. */
	if (unlikely(size == packets->end - at) && packets->item.packet.type == PTMOD_PACKET_CYC &&
	    packets->context.skd007 && !packets->drained)
		return refill(packets, err);
	if (likely(size > 0)) {
		yield(packets, PTMOD_ITEM_PACKET, offset_of(packets, at));
		packets->item.bytes = at;
		packets->at += size;
		track(packets);
		return 1;
	}
	if (size != PACKET_CUT_OFF)
		return lose_sync(packets, size == PACKET_BAD_OPCODE ? PTMOD_ITEM_BAD_OPCODE :
								      PTMOD_ITEM_BAD_PAYLOAD);
	if (!packets->drained)
		return refill(packets, err);
	if (at == packets->end)
		return leave_bytes(packets);
	packets->at = packets->end;
	return yield(packets, PTMOD_ITEM_CUT_OFF, offset_of(packets, at));
}

int ptmod_packets_next(struct ptmod_packets *packets, const struct ptmod_packet_item **item,
		       struct ptmod_error *err)
{
	int status = 0;

	*item = &packets->item;
	while (!status) {
		if (likely(packets->position == IN_SYNC)) {
			status = read_packet(packets, err);
		} else if (packets->position == SEEKING_PSB) {
			status = seek_psb(packets, err);
		} else {
			const struct trace_span *span = upcoming_span(packets);

			if (!span)
				break;
			status = enter_span(packets, span);
		}
	}
	return status;
}

/* No span lasts from one snapshot into the next, so each is a range of offsets. */
static void narrow_to_snapshot(struct ptmod_packet_opts *opts,
			       const struct ptmod_snapshot *snapshot)
{
	uint64_t from = UINT64_MAX, to = 0;

	vec_for_each(span, &opts->trace->streams.at[opts->stream].spans) {
		if ((span->tsc > snapshot->from_tsc || !snapshot->from_tsc) &&
		    span->tsc <= snapshot->to_tsc) {
			from = min_u64(from, span->offset);
			to = span->offset + span->size;
		}
	}
	opts->from = max_u64(opts->from, from);
	opts->to = min_u64(opts->to, to);
}

int ptmod_packets_open(struct ptmod_packets **packets, const struct ptmod_packet_opts *opts,
		       struct ptmod_error *err)
{
	const struct ptmod_snapshot *snapshot = NULL;
	struct ptmod_packets *reader;
	struct ptmod_packet_opts options;
	int status = sized_import(&options, sizeof(options), opts, err);

	if (status)
		return status;
	if (!options.trace == !options.read)
		return error_set(err, -EINVAL, "packets need one source; set either trace or read");
	if (options.trace && options.stream >= options.trace->streams.len)
		return error_set(err, -ENOENT, "there is no stream %u; the trace has %zu",
				 options.stream, options.trace->streams.len);
	if (options.snapshot && options.trace)
		snapshot = ptmod_trace_snapshot(options.trace, options.snapshot - 1);
	if (options.snapshot && !snapshot)
		return error_set(err, -ENOENT, "there is no snapshot %lu; 'ptdump info' lists them",
				 options.snapshot);
	reader = calloc(1, sizeof(*reader));
	if (!reader)
		return error_nomem(err);
	reader->opts = options;
	reader->opts.to = options.to ?: UINT64_MAX;
	if (snapshot)
		narrow_to_snapshot(&reader->opts, snapshot);
	if (options.cpu)
		reader->overrides = *options.cpu;
	reader->item.pid = -1;
	reader->item.tid = -1;
	if (options.read) {
		configure(reader, &reader->overrides);
		start_at(reader, 0, options.no_sync ? IN_SYNC : SEEKING_PSB);
	}
	*packets = reader;
	return 0;
}

void ptmod_packets_close(struct ptmod_packets *packets)
{
	free(packets);
}
