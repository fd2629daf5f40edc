// SPDX-License-Identifier: GPL-2.0
/*
 * The time after each timing packet, against libipt's. libipt tells the time only with an event,
 * so the timing packets go into a stream of their own, each followed by a PTW.
 */
#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <intel-pt.h>

#include <ptmod/packet.h>

#include "lib/corpus.h"

#define STREAM_ROOM (4 << 20)
#define SKYLAKE_SERVER 0x55
#define SKYLAKE_CLIENT 0x5e /* has erratum SKL168 */
#define NR_SEEDS 400
#define STEPS_PER_SEED 600

struct stream {
	struct ptmod_cpu cpu;
	struct pt_encoder *encoder;
	bool in_psb;
	size_t nr_probes;
};

static uint8_t bytes[STREAM_ROOM];

static struct pt_config config_for(const struct stream *stream, size_t size)
{
	struct pt_config config = {
		.size = sizeof(config),
		.begin = bytes,
		.end = bytes + size,
		.cpu = { pcv_intel, stream->cpu.family, stream->cpu.model, 0 },
		.cpuid_0x15_eax = stream->cpu.cpuid_15_eax,
		.cpuid_0x15_ebx = stream->cpu.cpuid_15_ebx,
		.mtc_freq = stream->cpu.mtc_freq,
		.nom_freq = stream->cpu.nom_freq,
	};
	struct pt_errata errata = { 0 };

	/* The other errata are about flow, of which these streams have none. */
	pt_cpu_errata(&errata, &config.cpu);
	config.errata.skl168 = errata.skl168;
	return config;
}

static void stream_begin(struct stream *stream)
{
	struct pt_config config = config_for(stream, sizeof(bytes));

	/* The decoders of libipt 2.1 do not work around SKL168, so take a CPU without it. */
	if (config.errata.skl168 && pt_library_version().minor)
		stream->cpu.model = SKYLAKE_SERVER;
	stream->encoder = pt_alloc_encoder(&config);
	assert_non_null(stream->encoder);
}

static void put(struct stream *stream, struct pt_packet packet)
{
	const struct pt_packet probe = { .type = ppt_ptw };

	assert_true(pt_enc_next(stream->encoder, &packet) > 0);
	if (packet.type == ppt_psb || packet.type == ppt_psbend || packet.type == ppt_ovf)
		stream->in_psb = packet.type == ppt_psb;
	if (stream->in_psb)
		return;
	assert_true(pt_enc_next(stream->encoder, &probe) > 0);
	stream->nr_probes++;
}

/* Returns false if libipt gives up on the way there. */
static bool next_probe_of_libipt(struct pt_query_decoder *decoder, struct pt_event *event)
{
	do {
		if (pt_qry_event(decoder, event, sizeof(*event)) < 0)
			return false;
	} while (event->type != ptev_ptwrite);
	/* libipt 2.0 leaves the time out of this event. */
	event->has_tsc = pt_qry_time(decoder, &event->tsc, NULL, NULL) >= 0;
	return true;
}

static const struct ptmod_packet_item *next_probe(struct ptmod_packets *packets, uint32_t *faults)
{
	const struct ptmod_packet_item *item;

	do {
		assert_int_equal(ptmod_packets_next(packets, &item, NULL), 1);
		*faults |= item->faults;
	} while (item->kind != PTMOD_ITEM_PACKET || item->packet.type != PTMOD_PACKET_PTW);
	return item;
}

/* Returns how often the time moved. */
static size_t stream_compare(struct stream *stream, const char *name)
{
	struct ptmod_packet_opts opts = { .size = sizeof(opts),
					  .cpu = &stream->cpu,
					  .track_time = true };
	struct pt_query_decoder *decoder;
	struct ptmod_packets *packets;
	struct ptmod_trace *trace;
	uint64_t size, ip, before = 0;
	struct pt_config config;
	size_t nr_moves = 0;
	uint32_t faults = 0;

	pt_enc_get_offset(stream->encoder, &size);
	pt_free_encoder(stream->encoder);
	if (!stream->nr_probes)
		return 0;
	config = config_for(stream, size);
	decoder = pt_qry_alloc_decoder(&config);
	assert_true(pt_qry_sync_forward(decoder, &ip) >= 0);
	assert_int_equal(ptmod_trace_open_raw(&trace, bytes, size, NULL, NULL), 0);
	opts.trace = trace;
	assert_int_equal(ptmod_packets_open(&packets, &opts, NULL), 0);
	for (size_t i = 0; i < stream->nr_probes; i++) {
		const struct ptmod_packet_item *ours = next_probe(packets, &faults);
		struct pt_event theirs;

		/* It reads ahead, and stops at a timing packet that no CPU would write. */
		if (!next_probe_of_libipt(decoder, &theirs)) {
			if (i + 1 < stream->nr_probes)
				next_probe(packets, &faults);
			assert_true(faults & (PTMOD_TIMING_BAD_CONTEXT | PTMOD_TIMING_BAD_PAYLOAD));
			break;
		}
		if (ours->tsc != theirs.tsc || ours->has_tsc != theirs.has_tsc)
			fail_msg("%s, offset %#lx: %#lx, but libipt has %#lx", name, ours->offset,
				 ours->tsc, theirs.tsc);
		nr_moves += ours->tsc != before;
		before = ours->tsc;
	}
	ptmod_packets_close(packets);
	ptmod_trace_close(trace);
	pt_qry_free_decoder(decoder);
	return nr_moves;
}

static bool bears_on_time(enum pt_packet_type type)
{
	return type == ppt_psb || type == ppt_psbend || type == ppt_ovf || type == ppt_tsc ||
	       type == ppt_tma || type == ppt_mtc || type == ppt_cyc || type == ppt_cbr;
}

/* Takes the packets up to the first that libipt does not know. */
static size_t compare_case(const char *folder, const struct ptmod_cpu *clocks)
{
	struct corpus_case *found = corpus_load(folder);
	struct stream stream = { .cpu = clocks ? *clocks : found->cpu };
	struct pt_config config = { .size = sizeof(config) };
	struct pt_packet_decoder *decoder;
	struct pt_packet packet;
	size_t size;

	stream.cpu.family = found->cpu.family;
	stream.cpu.model = found->cpu.model;
	config.begin = corpus_read(found, "trace.pt", &size);
	config.end = config.begin + size;
	decoder = pt_pkt_alloc_decoder(&config);
	stream_begin(&stream);
	if (pt_pkt_sync_forward(decoder) >= 0) {
		while (pt_pkt_next(decoder, &packet, sizeof(packet)) > 0) {
			if (bears_on_time(packet.type))
				put(&stream, packet);
		}
	}
	pt_pkt_free_decoder(decoder);
	free(config.begin);
	free(found);
	return stream_compare(&stream, folder);
}

static size_t compare_cases(const char *pattern, const struct ptmod_cpu *clocks)
{
	char path[PATH_MAX];
	size_t nr_moves = 0;
	glob_t found;

	snprintf(path, sizeof(path), "%s/%s/trace.pt", corpus_root(), pattern);
	assert_int_equal(glob(path, 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		*strrchr(found.gl_pathv[i], '/') = '\0';
		nr_moves += compare_case(found.gl_pathv[i], clocks);
	}
	globfree(&found);
	print_message("# %s: the time moved %zu times\n", pattern, nr_moves);
	return nr_moves;
}

static void real_traces_have_libipts_time(void **state)
{
	const struct ptmod_cpu skylake_server = {
		.mtc_freq = 3, .nom_freq = 37, .cpuid_15_eax = 2, .cpuid_15_ebx = 308
	};

	(void)state;
	if (!corpus_root())
		skip();
	assert_true(compare_cases("hardware/*", &skylake_server) > 5000);
	assert_true(compare_cases("hardware/*", NULL) > 10);
}

static void intels_cases_have_libipts_time(void **state)
{
	(void)state;
	if (!corpus_root())
		skip();
	assert_true(compare_cases("libipt-suite/*", NULL) > 100);
}

struct generator {
	struct stream stream;
	unsigned short seed[3];
	uint64_t tsc;
	uint8_t mtc;
	bool with_mtc, with_cyc;
};

static uint64_t below(struct generator *made, uint64_t limit)
{
	return (uint64_t)nrand48(made->seed) % limit;
}

/* Mostly small, sometimes a thousand times as much. */
static uint64_t amount(struct generator *made, uint64_t usual)
{
	return below(made, below(made, 16) ? usual : usual * 1000);
}

static void put_mtc(struct generator *made)
{
	made->mtc += below(made, 8) ? 1 : below(made, 256);
	put(&made->stream, (struct pt_packet){ .type = ppt_mtc, .payload.mtc = { made->mtc } });
}

static void put_cyc(struct generator *made)
{
	put(&made->stream,
	    (struct pt_packet){ .type = ppt_cyc, .payload.cyc = { amount(made, 2000) } });
}

static void put_cbr(struct generator *made)
{
	put(&made->stream,
	    (struct pt_packet){ .type = ppt_cbr, .payload.cbr = { 1 + below(made, 50) } });
}

static void put_tsc(struct generator *made)
{
	uint32_t period = 1u << made->stream.cpu.mtc_freq;
	uint16_t crystal = made->mtc * period + below(made, period);

	made->tsc += amount(made, 100000);
	put(&made->stream, (struct pt_packet){ .type = ppt_tsc, .payload.tsc = { made->tsc } });
	if (!made->with_mtc)
		return;
	if (!below(made, 10))
		put_mtc(made);
	if (below(made, 20))
		put(&made->stream,
		    (struct pt_packet){ .type = ppt_tma,
					.payload.tma = { crystal, below(made, 0x200) } });
}

static void put_psb(struct generator *made)
{
	put(&made->stream, (struct pt_packet){ .type = ppt_psb });
	if (made->with_cyc && below(made, 2))
		put_cyc(made);
	if (below(made, 10))
		put_tsc(made);
	if (below(made, 4))
		put_cbr(made);
	put(&made->stream, (struct pt_packet){ .type = ppt_psbend });
}

static void put_any(struct generator *made)
{
	uint64_t choice = below(made, 100);

	if (choice < 4)
		put_psb(made);
	else if (choice < 7)
		put_tsc(made);
	else if (choice < 8)
		put_cbr(made);
	else if (choice < 9)
		put(&made->stream, (struct pt_packet){ .type = ppt_ovf });
	else if (choice < 50 && made->with_mtc)
		put_mtc(made);
	else if (made->with_cyc)
		put_cyc(made);
}

static void choose_cpu(struct generator *made)
{
	struct ptmod_cpu *cpu = &made->stream.cpu;

	cpu->family = 6;
	cpu->model = below(made, 3) ? SKYLAKE_SERVER : SKYLAKE_CLIENT;
	cpu->mtc_freq = below(made, 16);
	cpu->nom_freq = below(made, 3) ? 1 + below(made, 40) : 0;
	cpu->cpuid_15_eax = below(made, 10) ? 1 + below(made, 4) : 0;
	cpu->cpuid_15_ebx = 1 + below(made, 400);
	made->with_mtc = below(made, 4);
	made->with_cyc = below(made, 4);
	made->tsc = below(made, 1 << 30) << 20;
}

static void seeded_streams_have_libipts_time(void **state)
{
	size_t nr_moves = 0;

	(void)state;
	for (unsigned short seed = 1; seed <= NR_SEEDS; seed++) {
		struct generator made = { .seed = { 1, seed, seed } };
		char name[32];

		choose_cpu(&made);
		stream_begin(&made.stream);
		put_psb(&made);
		for (int step = 0; step < STEPS_PER_SEED; step++)
			put_any(&made);
		snprintf(name, sizeof(name), "seed %u", seed);
		nr_moves += stream_compare(&made.stream, name);
	}
	print_message("# the time moved %zu times\n", nr_moves);
	assert_true(nr_moves > NR_SEEDS * STEPS_PER_SEED / 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(real_traces_have_libipts_time),
		cmocka_unit_test(intels_cases_have_libipts_time),
		cmocka_unit_test(seeded_streams_have_libipts_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
