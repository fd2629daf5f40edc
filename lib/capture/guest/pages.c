// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A record holds from its time until the page's next one, and of two with the same time the later
 * counts. So what a copy disproves is taken back by a record at the time of the copy before.
 *
 * A byte that has changed twice may also have changed back and forth between two equal copies. It
 * is restless, and unknown for the page's whole life.
 */
#include <stdarg.h>
#include <stdio.h>

#include "capture/guest/pages.h"

/* The bytes are kept only while a page has them, so that a long run takes little memory. */
struct guest_content {
	uint32_t number, nr_users;
	bool stored;
	uint8_t *bytes;
};

/* The masks have a bit for each byte. */
struct guest_changes {
	uint8_t latest[GUEST_PAGE_SIZE];
	uint8_t ever[GUEST_MASK_SIZE], last[GUEST_MASK_SIZE], restless[GUEST_MASK_SIZE];
};

void guest_store_add(struct guest_store *store, struct sideband *record)
{
	record->cpu = -1;
	if (!store->error)
		store->error = writer_add(store->writer, record, NULL);
}

void guest_store_warn(struct guest_store *store, const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	writer_add(store->writer, &(struct sideband){ SIDEBAND_WARNING, .name = text }, NULL);
}

void guest_store_free(struct guest_store *store)
{
	for (size_t i = 0; i < store->contents.cap; i++) {
		const struct guest_content *content =
			(const void *)(uintptr_t)store->contents.slots[i].value;

		if (content)
			free(content->bytes);
	}
	map_free(&store->contents);
	pool_free(&store->pool);
}

static struct guest_content *find_content(struct guest_store *store, const uint8_t *bytes)
{
	uint64_t *slot = map_insert(&store->contents, hash_bytes(bytes, GUEST_PAGE_SIZE, 0),
				    hash_bytes(bytes, GUEST_PAGE_SIZE, 1));
	struct guest_content *content;

	if (!slot || *slot)
		return slot ? (struct guest_content *)(uintptr_t)*slot : NULL;
	content = pool_alloc(&store->pool, sizeof(*content));
	if (content)
		content->number = store->contents.len;
	*slot = (uintptr_t)content;
	return content;
}

static void drop_content(struct guest_page *page)
{
	struct guest_content *content = page->content;

	page->content = NULL;
	if (!content || --content->nr_users)
		return;
	free(content->bytes);
	content->bytes = NULL;
}

static void set_content(struct guest_store *store, struct guest_page *page, const uint8_t *bytes)
{
	struct guest_content *content = store->error ? NULL : find_content(store, bytes);

	drop_content(page);
	if (content && !content->bytes) {
		content->bytes = malloc(GUEST_PAGE_SIZE);
		if (content->bytes)
			memcpy(content->bytes, bytes, GUEST_PAGE_SIZE);
	}
	if (!content || !content->bytes) {
		store->error = store->error ?: -ENOMEM;
		return;
	}
	content->nr_users++;
	page->content = content;
}

/* @unknown is NULL if all of the content is known. */
static void record_page(struct guest_store *store, const struct guest_page *page, uint64_t tsc,
			const uint8_t *unknown, const uint8_t *restless)
{
	uint8_t bytes[GUEST_PAGE_SIZE + 2 * GUEST_MASK_SIZE], *end = bytes;
	struct guest_content *content = page->content;
	struct sideband record = {
		.type = SIDEBAND_GUEST_CODE,
		.flags = page->user ? SIDEBAND_USER_PAGE : 0,
		.pid = page->pid,
		.tid = page->pid,
		.tsc = tsc,
		.guest_code = { page->address, page->root->cr3, page->root->vm, page->root->paging,
				content ? content->number : 0, page->origin.file,
				page->origin.page },
		.bytes = bytes,
	};

	if (content && !content->stored) {
		end = mempcpy(end, content->bytes, GUEST_PAGE_SIZE);
		content->stored = true;
	}
	if (unknown)
		end = mempcpy(mempcpy(end, unknown, GUEST_MASK_SIZE), restless, GUEST_MASK_SIZE);
	record.nr_bytes = end - bytes;
	guest_store_add(store, &record);
}

/* Replaces what was said of the time since the last copy. */
static void revise(struct guest_store *store, const struct guest_page *page, const uint8_t *unknown,
		   const uint8_t *restless)
{
	if (!page->is_new)
		record_page(store, page, page->before, unknown, restless);
	if (page->unconfirmed)
		record_page(store, page, page->after, unknown, restless);
}

static void note_copy(struct guest_page *page, const struct guest_copy *copy, bool unconfirmed)
{
	page->before = copy->before;
	page->after = copy->after;
	page->is_new = false;
	page->unconfirmed = unconfirmed;
}

void guest_page_begin(struct guest_store *store, struct guest_page *page,
		      const struct guest_copy *copy, uint64_t since)
{
	bool is_new = !since || since > copy->before;

	set_content(store, page, copy->bytes);
	note_copy(page, copy, is_new);
	page->after = since && is_new ? since : copy->after;
	page->is_new = is_new;
	record_page(store, page, since ?: copy->after, NULL, NULL);
}

const uint8_t *guest_page_bytes(const struct guest_page *page)
{
	if (page->changes)
		return page->changes->latest;
	return page->content ? page->content->bytes : NULL;
}

/* Sets @differs. Returns whether a byte has changed that was not restless already. */
static bool find_changes(const struct guest_changes *changes, const uint8_t *old,
			 const uint8_t *bytes, uint8_t *differs)
{
	bool found = false;

	for (size_t i = 0; i < GUEST_MASK_SIZE; i++) {
		differs[i] = 0;
		for (size_t bit = 0; bit < 8; bit++)
			differs[i] |= (old[8 * i + bit] != bytes[8 * i + bit]) << bit;
		found |= differs[i] & ~changes->restless[i];
	}
	return found;
}

static void record_changes(struct guest_store *store, struct guest_page *page,
			   const struct guest_copy *copy, const uint8_t *differs)
{
	struct guest_changes *changes = page->changes;
	uint8_t unknown[GUEST_MASK_SIZE];

	for (size_t i = 0; i < GUEST_MASK_SIZE; i++) {
		changes->restless[i] |= differs[i] & changes->ever[i];
		changes->ever[i] |= differs[i];
		/* The stretch begins before the last copy was finished. */
		unknown[i] = differs[i] | changes->restless[i] |
			     (page->unconfirmed ? changes->last[i] : 0);
		changes->last[i] = differs[i];
	}
	set_content(store, page, copy->bytes);
	revise(store, page, unknown, changes->restless);
	record_page(store, page, copy->after, changes->restless, changes->restless);
}

void guest_page_compare(struct guest_store *store, struct guest_page *page,
			const struct guest_copy *copy)
{
	const uint8_t *old = guest_page_bytes(page);
	uint8_t differs[GUEST_MASK_SIZE];
	bool changed = false;

	if (old && memcmp(old, copy->bytes, GUEST_PAGE_SIZE) != 0) {
		page->changes = page->changes ?: calloc(1, sizeof(*page->changes));
		if (!page->changes) {
			store->error = -ENOMEM;
			return;
		}
		changed = find_changes(page->changes, old, copy->bytes, differs);
		memcpy(page->changes->latest, copy->bytes, GUEST_PAGE_SIZE);
	}
	if (changed)
		record_changes(store, page, copy, differs);
	/* A copy that is no later than the last one's end confirms nothing of what follows that. */
	if (changed || copy->before >= page->after)
		note_copy(page, copy, changed);
}

void guest_page_end(struct guest_store *store, struct guest_page *page, bool ever)
{
	uint8_t all[GUEST_MASK_SIZE];

	if (page->content && ever) {
		memset(all, 0xff, sizeof(all));
		revise(store, page, all, all);
	} else if (page->content) {
		drop_content(page);
		revise(store, page, NULL, NULL);
	}
	drop_content(page);
	free(page->changes);
	page->changes = NULL;
}
