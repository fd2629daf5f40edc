// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Brackets the kernel's executable memory that nobody announces: the ITS thunks and classic BPF
 * filters that were there before the recording, and whatever else a module may generate.
 *
 * Each such page has a shadow: what the recording says that it holds. A byte that differs from its
 * shadow is unknown from the last check to this one, and so is a page that has gone. Announced code
 * goes into the shadow too, so that only the rest makes gaps.
 */
#include "capture/collect/kernel.h"
#include "util/search.h"

#define INT3 0xcc
#define MAX_INSN_SIZE 15
/* The kernel's own allocators for code take huge pages, and fill what they free with INT3. */
#define POOL_SIZE (2ull << 20)

struct kernel_page {
	uint64_t address;
	uint8_t *shadow; /* NULL if the page is announced, or not known */
	uint8_t *fresh; /* between reading and comparing */
	uint64_t checked_tsc; /* before the last read that the shadow agrees with */
	uint64_t event_tsc; /* of the last announcement that concerned it */
	bool announced;
	bool pooled; /* code that is wiped or unmapped here had stopped running */
	bool listed, was_listed; /* as executable, now and ever since it is known */
};

static struct kernel_page *find_page(const struct kernel_pages *pages, uint64_t address)
{
	const uint64_t *slot = map_find(&pages->index, address, 0);

	return slot && *slot ? pages->all.at[*slot - 1] : NULL;
}

static struct kernel_page *get_page(struct kernel_pages *pages, uint64_t address)
{
	struct kernel_page *page = find_page(pages, address);
	uint64_t *slot;

	if (page)
		return page;
	slot = map_insert(&pages->index, address, 0);
	page = calloc(1, sizeof(*page));
	if (!slot || !page || vec_push(&pages->all, page)) {
		pages->out_of_memory = true;
		free(page);
		return NULL;
	}
	*slot = pages->all.len;
	page->address = address;
	return page;
}

static void reset(struct kernel_page *page, uint64_t tsc)
{
	free(page->shadow);
	free(page->fresh);
	*page = (struct kernel_page){ page->address, .checked_tsc = tsc, .event_tsc = tsc };
}

static uint8_t *new_bytes(struct kernel_pages *pages)
{
	uint8_t *bytes = malloc(KERNEL_PAGE);

	pages->out_of_memory |= !bytes;
	return bytes ? memset(bytes, INT3, KERNEL_PAGE) : NULL;
}

void kernel_pages_announce(struct kernel_pages *pages, uint64_t address, uint64_t size,
			   uint64_t tsc)
{
	for (uint64_t at = -address % KERNEL_PAGE; at + KERNEL_PAGE <= size; at += KERNEL_PAGE) {
		struct kernel_page *page = get_page(pages, address + at);

		if (page) {
			reset(page, tsc);
			page->announced = true;
		}
	}
}

void kernel_pages_write(struct kernel_pages *pages, uint64_t address, const void *bytes,
			uint64_t size, uint64_t tsc, bool is_bpf)
{
	for (uint64_t done = 0, part; done < size; done += part) {
		uint64_t offset = (address + done) % KERNEL_PAGE, first = address + done - offset;
		struct kernel_page *page =
			is_bpf ? get_page(pages, first) : find_page(pages, first);

		part = min_u64(size - done, KERNEL_PAGE - offset);
		if (page && is_bpf && !page->shadow && !page->announced) {
			reset(page, tsc);
			page->shadow = new_bytes(pages);
		}
		if (!page)
			continue;
		page->event_tsc = max_u64(page->event_tsc, tsc);
		page->pooled |= is_bpf;
		if (page->shadow)
			memcpy(page->shadow + offset, (const uint8_t *)bytes + done, part);
	}
}

void kernel_pages_forget(struct kernel_pages *pages, uint64_t address, uint64_t size, uint64_t tsc)
{
	for (uint64_t at = -address % KERNEL_PAGE; at < size; at += KERNEL_PAGE) {
		struct kernel_page *page = find_page(pages, address + at);

		if (page)
			reset(page, tsc);
	}
}

const struct ptmod_range *kernel_pages_range(const struct kernel_pages *pages, uint64_t address)
{
	const struct ptmod_range *ranges = pages->executable.at;
	size_t index = partition_point(i, 0, pages->executable.len, ranges[i].last < address);

	return index < pages->executable.len && ranges[index].first <= address ? &ranges[index] :
										 NULL;
}

static bool is_all(const uint8_t *bytes, uint8_t value)
{
	return bytes[0] == value && !memcmp(bytes, bytes + 1, KERNEL_PAGE - 1);
}

static void read_page(struct kernel_pages *pages, struct kernel_page *page)
{
	page->listed = true;
	if (page->announced)
		return;
	page->fresh = new_bytes(pages);
	/* Zeros are what a page reads as that has been unmapped since it was listed. */
	page->listed = page->fresh &&
		       live_kcore_read(pages->kcore, page->address, page->fresh, KERNEL_PAGE) &&
		       !is_all(page->fresh, 0);
}

void kernel_pages_read(struct kernel_pages *pages)
{
	vec_for_each(range, &pages->executable) {
		bool pooled =
			pages->bpf_is_announced && range->last - range->first >= POOL_SIZE - 1;

		for (uint64_t at = range->first; at < range->last; at += KERNEL_PAGE) {
			struct kernel_page *page = get_page(pages, at);

			if (page) {
				page->pooled |= pooled;
				read_page(pages, page);
			}
		}
	}
}

/* An ITS thunk is a JMP to a register, and INT3s. */
const char *kernel_page_name(const uint8_t *bytes)
{
	for (size_t i = 0; i < KERNEL_PAGE; i++) {
		if (bytes[i] != INT3 && bytes[i] != 0x41 && bytes[i] != 0xff &&
		    (bytes[i] & 0xf8) != 0xe0)
			return "kernel_generated_code";
	}
	return "__x86_indirect_its_thunk";
}

static bool is_changed(const struct kernel_page *page, size_t offset)
{
	return page->fresh[offset] != page->shadow[offset] &&
	       !(page->pooled && page->fresh[offset] == INT3);
}

static void store_changes(struct kernel_pages *pages, const struct kernel_page *page, uint64_t tsc)
{
	for (size_t first = 0, end; first < KERNEL_PAGE; first = end) {
		end = first + 1;
		if (!is_changed(page, first))
			continue;
		for (size_t i = end; i < KERNEL_PAGE && i < end + MAX_INSN_SIZE; i++) {
			if (page->fresh[i] != page->shadow[i])
				end = i + 1;
		}
		kernel_hide(pages->output, page->address + first, end - first, page->checked_tsc,
			    tsc);
		kernel_put_function(pages->output, kernel_page_name(page->fresh),
				    page->address + first, end - first, page->fresh + first, tsc);
	}
}

static void compare_page(struct kernel_pages *pages, struct kernel_page *page, uint64_t listed_tsc,
			 uint64_t read_tsc)
{
	if (!page->listed && page->was_listed) {
		if (page->shadow && !page->pooled)
			kernel_hide(pages->output, page->address, KERNEL_PAGE, page->checked_tsc,
				    listed_tsc);
		if (!page->shadow || !is_all(page->shadow, INT3))
			kernel_put_function(pages->output, "", page->address, KERNEL_PAGE, NULL,
					    listed_tsc);
		reset(page, listed_tsc);
	}
	page->was_listed = page->listed;
	if (!page->listed || !page->fresh)
		return;
	if (!page->shadow && !is_all(page->fresh, INT3))
		kernel_put_function(pages->output, kernel_page_name(page->fresh), page->address,
				    KERNEL_PAGE, page->fresh, read_tsc);
	else if (page->shadow && memcmp(page->shadow, page->fresh, KERNEL_PAGE) != 0)
		store_changes(pages, page, read_tsc);
	free(page->shadow);
	page->shadow = page->fresh;
	page->fresh = NULL;
	page->checked_tsc = listed_tsc;
}

void kernel_pages_compare(struct kernel_pages *pages, uint64_t listed_tsc, uint64_t read_tsc)
{
	vec_for_each(each, &pages->all) {
		struct kernel_page *page = *each;

		/* If it was announced meanwhile, what was read may be older than the shadow. */
		if (page->event_tsc <= listed_tsc)
			compare_page(pages, page, listed_tsc, read_tsc);
		free(page->fresh);
		page->fresh = NULL;
		page->listed = false;
	}
}

void kernel_pages_free(struct kernel_pages *pages)
{
	vec_for_each(page, &pages->all) {
		reset(*page, 0);
		free(*page);
	}
	vec_free(&pages->all);
	vec_free(&pages->executable);
	map_free(&pages->index);
}
