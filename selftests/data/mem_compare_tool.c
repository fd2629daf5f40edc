// SPDX-License-Identifier: GPL-2.0
/*
 * Holds one thread's "ptdump mem --unknown" against "ptlog mem", an instruction at a time, and
 * prints the number of references that were compared. The log joins an instruction's adjacent
 * accesses and has them in QEMU's order, so both sides are sorted and joined first.
 */
#include <err.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_ACCESSES 256

struct access {
	uint64_t ip, start, end;
	bool write, unknown;
};

struct listing {
	const char *path;
	FILE *file;
	bool has_thread; /* as its first column */
	uint64_t line;
	struct access ahead; /* its ip is 0 at the end */

	/* The instruction at hand. */
	struct access at[MAX_ACCESSES];
	size_t len;
	bool unknown;
};

static void read_ahead(struct listing *listing)
{
	struct access *access = &listing->ahead;
	char line[256], *at = line;

	*access = (struct access){ 0 };
	if (!fgets(line, sizeof(line), listing->file))
		return;
	listing->line++;
	if (listing->has_thread)
		strtoull(at, &at, 10);
	access->ip = strtoull(at, &at, 16);
	access->unknown = strchr(at, '?');
	access->write = strchr(at, 'W');
	access->start = strtoull(at, &at, 16);
	access->end = access->start + strtoull(at, &at, 10);
	if (!access->ip)
		errx(1, "%s:%" PRIu64 " is no reference: %s", listing->path, listing->line, line);
}

static int by_kind_and_address(const void *one, const void *other)
{
	const struct access *a = one, *b = other;

	if (a->write != b->write)
		return a->write - b->write;
	return (a->start > b->start) - (a->start < b->start);
}

static void join(struct listing *listing)
{
	struct access *last = listing->at;

	qsort(listing->at, listing->len, sizeof(*last), by_kind_and_address);
	for (size_t i = 1; i < listing->len; i++) {
		const struct access *access = &listing->at[i];

		if (access->write != last->write || access->start > last->end)
			*++last = *access;
		else if (access->end > last->end)
			last->end = access->end;
	}
	listing->len = last - listing->at + !!listing->len;
}

static void take_instruction(struct listing *listing, uint64_t ip)
{
	listing->len = 0;
	listing->unknown = false;
	while (listing->ahead.ip == ip && listing->len < MAX_ACCESSES) {
		listing->unknown |= listing->ahead.unknown;
		listing->at[listing->len++] = listing->ahead;
		read_ahead(listing);
	}
	join(listing);
}

static bool holds(const struct listing *listing, const struct access *access)
{
	for (size_t i = 0; i < listing->len; i++) {
		if (!by_kind_and_address(&listing->at[i], access))
			return listing->at[i].end == access->end;
	}
	return false;
}

static void show(const struct listing *listing)
{
	fprintf(stderr, "%s, before line %" PRIu64 ":\n", listing->path, listing->line);
	for (const struct access *access = listing->at; access < listing->at + listing->len;
	     access++)
		fprintf(stderr, "  %" PRIx64 " %" PRIx64 " %" PRIu64 " %c\n", access->ip,
			access->start, access->end - access->start, access->write ? 'W' : 'R');
	fprintf(stderr, "  then at %" PRIx64 "\n", listing->ahead.ip);
}

static void open_listing(struct listing *listing, const char *path)
{
	listing->path = path;
	listing->file = fopen(path, "r");
	if (!listing->file)
		err(1, "%s", path);
	read_ahead(listing);
}

int main(int argc, char **argv)
{
	static struct listing ours = { .has_thread = true }, log;
	uint64_t compared = 0;

	if (argc != 3)
		errx(2, "usage: mem_compare_tool LISTING LOG");
	open_listing(&ours, argv[1]);
	open_listing(&log, argv[2]);
	while (ours.ahead.ip || log.ahead.ip) {
		uint64_t ip = ours.ahead.ip ?: log.ahead.ip;
		bool equal;

		take_instruction(&ours, ip);
		take_instruction(&log, ip);
		equal = ours.unknown || ours.len == log.len;
		for (size_t i = 0; i < ours.len; i++) {
			if (ours.at[i].unknown)
				continue;
			equal &= holds(&log, &ours.at[i]);
			compared++;
		}
		if (!equal) {
			show(&ours);
			show(&log);
			return 1;
		}
	}
	printf("%" PRIu64 "\n", compared);
	return 0;
}
