// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Each file is read one record ahead, so that the files merge by time in constant memory. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/out.h"
#include "packets/pevent.h"
#include "packets/sideband.h"
#include "packets/input.h"

#define MAX_TIME_SHIFT 63

enum style {
	STYLE_NONE,
	STYLE_COMPACT,
	STYLE_VERBOSE,
};

/* The options that count for the files named after them. */
struct settings {
	uint64_t sample_type, time_zero, tsc_offset;
	uint32_t time_mult;
	uint8_t time_shift;
	size_t nr_sample_configs;
};

struct stream {
	struct file_range range;
	struct settings settings;
	FILE *file; /* NULL once it has ended */
	uint64_t offset, next_offset; /* within the range */
	struct pevent pevent;
	uint8_t *body;
	bool timed;
	uint64_t tsc;
	uint64_t turn; /* of two records with one time, that which was read later comes first */
};

static struct settings settings = { .time_mult = 1 };
static struct sample_config {
	uint64_t identifier, sample_type;
} * sample_configs;
static struct stream *streams;
static size_t nr_streams;
static enum style style;
static bool show_name, show_offset, show_time;

static const char *opt_compact(const char *text, void *to)
{
	(void)text;
	*(enum style *)to = STYLE_COMPACT;
	return NULL;
}

static const char *opt_verbose(const char *text, void *to)
{
	(void)text;
	*(enum style *)to = STYLE_VERBOSE;
	return NULL;
}

static const char *opt_shift(const char *text, void *to)
{
	return opt_u8(text, to) || *(uint8_t *)to > MAX_TIME_SHIFT ? "a number below 64" : NULL;
}

static const char *opt_signed(const char *text, void *to)
{
	const char *expected = opt_u64(text + (*text == '-'), to);

	if (*text == '-')
		*(uint64_t *)to = -*(uint64_t *)to;
	return expected;
}

static const char *opt_sample_config(const char *text, void *unused)
{
	char *copy = cli_need(strdup(text)), *rest = copy;
	size_t count = ++settings.nr_sample_configs;
	struct sample_config *config;
	bool good;

	(void)unused;
	sample_configs = cli_need(reallocarray(sample_configs, count, sizeof(*config)));
	config = &sample_configs[count - 1];
	good = !opt_u64(strsep(&rest, ":"), &config->identifier) && rest &&
	       !opt_u64(rest, &config->sample_type);
	free(copy);
	return good ? NULL : "ID:TYPE, such as 0x2a:0x10086";
}

static const char *opt_stream(const char *text, void *unused)
{
	(void)unused;
	streams = cli_need(reallocarray(streams, nr_streams + 1, sizeof(*streams)));
	streams[nr_streams++] = (struct stream){ .range = file_range(text), .settings = settings };
	return NULL;
}

const struct cli_option sideband_options[] = {
	{ .help = "Sideband that libipt's scripts took out of perf.data" },
	{ "pevent", 0, "FILE[:FROM[-TO]]", opt_stream, NULL,
	  "a file of perf_event records, read as the options before it say; repeatable" },
	{ "pevent:primary", 0, "FILE", opt_stream, NULL, NULL },
	{ "pevent:secondary", 0, "FILE", opt_stream, NULL, NULL },
	{ "pevent:sample-type", 0, "N", opt_u64, &settings.sample_type, "the attr's sample_type" },
	{ "pevent:sample-config", 0, "ID:N", opt_sample_config, NULL, "that of the event ID" },
	{ "pevent:time-zero", 0, "N", opt_u64, &settings.time_zero, "perf's time_zero" },
	{ "pevent:time-shift", 0, "N", opt_shift, &settings.time_shift, "its time_shift" },
	{ "pevent:time-mult", 0, "N", opt_u32, &settings.time_mult, "and its time_mult" },
	{ "pevent:tsc-offset", 0, "N", opt_signed, &settings.tsc_offset,
	  "show the records N ticks earlier" },
	{ "sb", 0, NULL, opt_compact, &style, "show each record on a line" },
	{ "sb:compact", 0, NULL, opt_compact, &style, NULL },
	{ "sb:verbose", 0, NULL, opt_verbose, &style, "or each field on a line" },
	{ "sb:filename", 0, NULL, opt_flag, &show_name, "with the name of its file" },
	{ "sb:offset", 0, NULL, opt_flag, &show_offset, "with its offset there" },
	{ "sb:time", 0, NULL, opt_flag, &show_time, "with its TSC" },
	/* These bear only on decoding flow. */
	{ "sb:warn", 0, NULL, opt_ignored, NULL, NULL },
	{ "pevent:kernel-start", 0, "N", opt_ignored, NULL, NULL },
	{ "pevent:sysroot", 0, "DIR", opt_ignored, NULL, NULL },
	{ "pevent:kcore", 0, "FILE", opt_ignored, NULL, NULL },
	{ "pevent:vdso-x64", 0, "FILE", opt_ignored, NULL, NULL },
	{ "pevent:vdso-x32", 0, "FILE", opt_ignored, NULL, NULL },
	{ "pevent:vdso-ia32", 0, "FILE", opt_ignored, NULL, NULL },
	{ 0 },
};

static bool take(struct stream *stream, void *to, size_t size)
{
	const struct file_range *range = &stream->range;

	stream->next_offset += size;
	if (range->to && stream->next_offset > range->to - range->from)
		return false;
	if (fread(to, 1, size, stream->file) == size)
		return true;
	if (ferror(stream->file))
		cli_fail("cannot read %s: %s", range->path, strerror(errno));
	return false;
}

static uint64_t sample_type_of(const struct stream *stream, size_t size)
{
	for (size_t i = 0; size >= sizeof(uint64_t) && i < stream->settings.nr_sample_configs;
	     i++) {
		if (!memcmp(stream->body + size - sizeof(uint64_t), &sample_configs[i].identifier,
			    sizeof(uint64_t)))
			return sample_configs[i].sample_type;
	}
	return stream->settings.sample_type;
}

/* Records that perf made up have the time 0. */
static uint64_t time_to_tsc(const struct settings *clock, uint64_t time)
{
	unsigned __int128 scaled = (unsigned __int128)(time - clock->time_zero)
				   << clock->time_shift;
	uint64_t tsc = time ? scaled / clock->time_mult : 0, earlier = tsc - clock->tsc_offset;

	if ((int64_t)clock->tsc_offset >= 0)
		return earlier > tsc ? 0 : earlier;
	return earlier < tsc ? UINT64_MAX : earlier;
}

/* Returns NULL, or else what is wrong: "" at the end. */
static const char *read_record(struct stream *stream)
{
	struct pevent *pevent = &stream->pevent;
	struct perf_event_header header;
	const char *problem;
	uint64_t time;
	size_t size;

	stream->offset = stream->next_offset;
	if (!take(stream, &header, sizeof(header)))
		return "";
	if (header.size < sizeof(header))
		return "decoder out of sync";
	size = header.size - sizeof(header);
	if (!header.type || !take(stream, stream->body, size))
		return "";
	pevent->record =
		(struct perf_record){ header.type, header.misc, stream->body, .size = size };
	problem = pevent_parse(pevent, sample_type_of(stream, size));
	if (problem)
		return problem;
	stream->timed = pevent->event.sample_type & PERF_SAMPLE_TIME;
	time = pevent->sample.time;
	if (time && !stream->settings.time_mult)
		return "bad configuration";
	stream->tsc = stream->timed ? time_to_tsc(&stream->settings, time) : 0;
	return NULL;
}

static void advance(struct stream *stream)
{
	static uint64_t turns;
	const char *problem = read_record(stream);

	stream->turn = ++turns;
	if (!problem)
		return;
	if (*problem) {
		out_str("[");
		out_text(stream->range.path);
		out_printf(":%016" PRIx64 " sideband error: %s]\n", stream->offset, problem);
	}
	fclose(stream->file);
	stream->file = NULL;
	free(stream->body);
}

bool sideband_open(bool quiet)
{
	if (quiet) {
		style = STYLE_NONE;
		show_name = false;
		show_offset = false;
		show_time = false;
	}
	for (size_t i = nr_streams; i--;) {
		struct stream *stream = &streams[i];

		out_guard_input(stream->range.path);
		stream->file = fopen(stream->range.path, "re");
		if (!stream->file || (stream->range.from &&
				      fseeko(stream->file, (off_t)stream->range.from, SEEK_SET)))
			cli_fail("cannot read %s: %s; check what --pevent names",
				 stream->range.path, strerror(errno));
		stream->body = cli_need(malloc(UINT16_MAX));
		advance(stream);
	}
	return nr_streams;
}

static void print_record(const struct stream *stream)
{
	if (show_name) {
		out_text(stream->range.path);
		out_str(show_offset ? ":" : "  ");
	}
	if (show_offset)
		out_printf("%016" PRIx64 "  ", stream->offset);
	if (show_time && stream->timed)
		out_printf("%016" PRIx64 "  ", stream->tsc);
	if (style)
		pevent_print(&stream->pevent, style == STYLE_VERBOSE);
	if (style || show_name || show_offset || show_time)
		out_str("\n");
}

static struct stream *earliest(void)
{
	struct stream *first = NULL;

	for (size_t i = 0; i < nr_streams; i++) {
		struct stream *one = &streams[i];

		if (one->file && (!first || one->tsc < first->tsc ||
				  (one->tsc == first->tsc && one->turn > first->turn)))
			first = one;
	}
	return first;
}

void sideband_print_until(uint64_t tsc)
{
	for (struct stream *next = earliest(); next && next->tsc <= tsc; next = earliest()) {
		print_record(next);
		advance(next);
	}
}
