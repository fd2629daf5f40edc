/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Brackets one guest page: turns its copies into records of which bytes were known, and when. */
#ifndef PTMOD_CAPTURE_GUEST_PAGES_H
#define PTMOD_CAPTURE_GUEST_PAGES_H

#include "capture/guest/memory.h"
#include "recording/writer.h"

/* What the guests of one recording share. Zeroed but for the writer, it is empty. */
struct guest_store {
	struct writer *writer;
	struct pool pool;
	struct map contents; /* by two hashes of the bytes */
	uint32_t nr_files;
	uint64_t file_bytes, file_bytes_seen;
	int error; /* nothing more is known from then on */
};

/* The stored file that names a page, and the page's number in it. */
struct guest_origin {
	uint32_t file, page;
};

/* One reading of a page. */
struct guest_copy {
	const uint8_t *bytes;
	uint64_t before; /* trace with an earlier time ran before it was read */
	uint64_t after; /* and trace with this time or a later one, afterwards */
};

struct guest_content;
struct guest_changes;

/* Zeroed but for the first three, it is unknown. */
struct guest_page {
	const struct guest_root *root;
	uint64_t address;
	int32_t pid; /* of the VMM */
	struct guest_origin origin;
	bool user; /* ring 3 may run it */
	struct guest_content *content; /* the last one recorded; NULL while unknown */
	struct guest_changes *changes; /* NULL until it has changed */
	uint64_t before, after; /* of the last copy */
	bool is_new; /* nothing is known of it before that copy */
	bool unconfirmed; /* a record holds from @after on, and rests on that copy alone */

	/* For the owner. */
	uint64_t physical, tables, first_round, round;
	bool watched, conflicts;
};

void guest_store_add(struct guest_store *store, struct sideband *record);
__printf(2, 3) void guest_store_warn(struct guest_store *store, const char *format, ...);
void guest_store_free(struct guest_store *store);

/* The first copy of a page that is unknown. It is known to have been so from @since on, or 0. */
void guest_page_begin(struct guest_store *store, struct guest_page *page,
		      const struct guest_copy *copy, uint64_t since);

/* A further copy. Bytes that differ from the last one are unknown between the two. */
void guest_page_compare(struct guest_store *store, struct guest_page *page,
			const struct guest_copy *copy);

/* It is gone, or another: unknown since its last copy. With @ever, since its first. */
void guest_page_end(struct guest_store *store, struct guest_page *page, bool ever);

/* The last copy, or NULL. */
const uint8_t *guest_page_bytes(const struct guest_page *page);

#endif
