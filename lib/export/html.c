// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * One page that needs no network: viewer/page.html, the events, and the viewer's scripts. The
 * events are varints in base64, so no name can ever be taken for markup. viewer/load.js reads them.
 */
#include <ptmod/text.h>

#include "export/timeline.h"

#define MAX_TEXT 4096
#define MAX_RECORD (PTMOD_TEXT_ESCAPED_MAX(MAX_TEXT) + 8 * VARINT_MAX)

/* A record starts with its kind | its track << KIND_BITS. The first four kinds are enum event_kind. */
enum {
	RECORD_NAME = EVENT_COUNTER + 1,
	RECORD_TRACK,
	RECORD_TITLE,
	RECORD_TOTALS,
	RECORD_DETAIL, /* of the slice that has just begun */
	RECORD_ARROW,
};

#define KIND_BITS 4

#define EMBED(name, files)                                                          \
	__asm__(".pushsection .rodata\n" #name ":\n" files ".byte 0\n.popsection"); \
	extern const char name[] __attribute__((visibility("hidden")))
#define VIEWER(file) ".incbin \"lib/export/viewer/" file "\"\n"

EMBED(viewer_page, VIEWER("page.html"));
EMBED(viewer_script, VIEWER("load.js") VIEWER("draw.js") VIEWER("control.js"));

struct html {
	struct outbuf *file;
	uint32_t nr_names;
	uint64_t nr_items, total_calls;
	uint8_t *at;
	uint8_t record[MAX_RECORD]; /* starts with what did not fill a group of three */
};

static void put_number(struct html *out, uint64_t value)
{
	out->at = put_varint(out->at, value);
}

static void put_text(struct html *out, const char *text)
{
	char safe[PTMOD_TEXT_ESCAPED_MAX(MAX_TEXT)];
	size_t size = ptmod_text_escape(safe, text, strnlen(text, MAX_TEXT));

	put_number(out, size);
	out->at = mempcpy(out->at, safe, size);
}

static int write_base64(struct html *out)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	char text[MAX_RECORD / 3 * 4], *to = text;
	const uint8_t *from = out->record;
	size_t left;

	for (; out->at - from >= 3; from += 3) {
		uint32_t group = from[0] << 16 | from[1] << 8 | from[2];

		for (int shift = 18; shift >= 0; shift -= 6)
			*to++ = digits[group >> shift & 63];
	}
	outbuf_write(out->file, text, to - text);
	left = out->at - from;
	out->at = (uint8_t *)memmove(out->record, from, left) + left;
	return 0;
}

static int html_start(void *state, const struct timeline_job *job)
{
	struct html *out = state;
	const char *slash = strrchr(job->title, '/');

	out->file = job->file;
	out->total_calls = job->opts->total_calls;
	out->at = out->record;
	outbuf_string(out->file, viewer_page);
	outbuf_string(out->file, "<script id=\"data\" type=\"text/plain\">");
	put_number(out, RECORD_TITLE);
	put_number(out, job->timed);
	put_text(out, slash ? slash + 1 : job->title);
	return write_base64(out);
}

static int html_track(void *state, const struct track *track)
{
	struct html *out = state;

	put_number(out, RECORD_TRACK);
	put_number(out, track->kind);
	put_text(out, track->name);
	return write_base64(out);
}

static int html_event(void *state, const struct event *event)
{
	const struct track *track = event->track;
	struct html *out = state;

	if (event->kind != EVENT_END && ++out->nr_items > PTMOD_HTML_MAX_CALLS)
		return -E2BIG;
	if (event->kind == EVENT_BEGIN && event->name.index == out->nr_names) {
		out->nr_names++;
		put_number(out, RECORD_NAME);
		put_number(out, event->name.is_state);
		put_text(out, event->name.text);
		write_base64(out);
	}
	put_number(out, event->kind | (uint64_t)track->index << KIND_BITS);
	put_number(out, event->ns - track->ns);
	put_number(out, event->instructions - track->instructions);
	if (event->kind == EVENT_BEGIN)
		put_number(out, event->name.index);
	if (event->kind == EVENT_MESSAGE)
		put_text(out, event->name.text);
	if (event->kind == EVENT_COUNTER)
		out->at = mempcpy(out->at, &event->value, sizeof(event->value));
	if (event->detail) {
		put_number(out, RECORD_DETAIL | (uint64_t)track->index << KIND_BITS);
		put_text(out, event->detail);
	}
	return write_base64(out);
}

static int html_arrow(void *state, const struct arrow *arrow)
{
	struct html *out = state;

	put_number(out, RECORD_ARROW | (uint64_t)arrow->to->index << KIND_BITS);
	put_number(out, arrow->from->index);
	put_number(out, arrow->to->ns - min_u64(arrow->from_ns, arrow->to->ns));
	return write_base64(out);
}

static int html_finish(void *state, const struct ptmod_totals *totals)
{
	struct html *out = state;

	put_number(out, RECORD_TOTALS);
	put_number(out, totals->instructions);
	put_number(out, totals->gaps);
	put_number(out, !!totals->last_tsc);
	put_number(out, out->total_calls);
	/* This is the last record, so zeros may fill its group. */
	put_number(out, 0);
	put_number(out, 0);
	write_base64(out);
	outbuf_string(out->file, "</script>\n<script>\n");
	outbuf_string(out->file, viewer_script);
	outbuf_string(out->file, "</script>\n");
	return 0;
}

const struct timeline_format html_format = {
	.size = sizeof(struct html),
	.start = html_start,
	.track = html_track,
	.event = html_event,
	.arrow = html_arrow,
	.finish = html_finish,
	.too_big = "a page holds at most 10 million calls",
};
