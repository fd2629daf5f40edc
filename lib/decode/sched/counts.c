// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * From counts of nodes to counts of instructions. Nodes overlap, as a branch can lead into the
 * middle of one, so an instruction's count is a sum. The nodes are sorted, and not the many more
 * instructions, which then come out nearly in order.
 */
#include "decode/sched/counts.h"

#define RADIX_BITS 11
#define RADIX (1u << RADIX_BITS)

/* Nodes overlap, so an instruction can belong a little before the end. Further back, sort later. */
#define MAX_INSERTION_DEPTH 256

#define PREFETCH_DISTANCE 8

/* So many counts stay in the CPU's first cache until they are handed over. */
#define PART_SIZE 512

struct sort_entry {
	uint64_t ip;
	const struct node *node;
};

void counts_free(struct counts *counts)
{
	arena_free(&counts->arena);
	counts->len = 0;
}

/* A radix sort that skips the bits that all addresses share. Returns the array with the result. */
static struct sort_entry *sort_by_ip(struct sort_entry *from, struct sort_entry *to, size_t len)
{
	uint64_t differing = 0;

	for (size_t i = 0; i < len; i++)
		differing |= from[i].ip ^ from[0].ip;
	while (differing) {
		unsigned int shift = __builtin_ctzll(differing);
		uint32_t places[RADIX] = { 0 }, sum = 0;
		struct sort_entry *sorted = to;

		for (size_t i = 0; i < len; i++)
			places[(from[i].ip >> shift) % RADIX]++;
		for (unsigned int digit = 0; digit < RADIX; digit++) {
			sum += places[digit];
			places[digit] = sum - places[digit];
		}
		for (size_t i = 0; i < len; i++)
			to[places[(from[i].ip >> shift) % RADIX]++] = from[i];
		to = from;
		from = sorted;
		differing &= ~((RADIX - 1ull) << shift);
	}
	return from;
}

/* Code can change at an address within one mapping, so all that describes it is in the key. */
static inline int compare_counts(const void *left, const void *right)
{
	const struct ptmod_count *a = left, *b = right;

	if (a->ip != b->ip)
		return a->ip < b->ip ? -1 : 1;
	if (a->mapping != b->mapping)
		return a->mapping < b->mapping ? -1 : 1;
	return (a->length << 16 | a->insn_class << 8 | a->mode) -
	       (b->length << 16 | b->insn_class << 8 | b->mode);
}

static inline void add_count(struct ptmod_count *to, const struct ptmod_count *more)
{
	to->count += more->count;
	to->taken += more->taken;
}

/* Returns false if the list is out of order now. */
static inline bool insert(struct counts *counts, const struct ptmod_count *count)
{
	struct ptmod_count *all = counts_at(counts);
	size_t place = counts->len;

	while (place && unlikely(compare_counts(&all[place - 1], count) >= 0)) {
		if (!compare_counts(&all[--place], count)) {
			add_count(&all[place], count);
			return true;
		}
		if (counts->len - place > MAX_INSERTION_DEPTH) {
			all[counts->len++] = *count;
			return false;
		}
	}
	if (unlikely(place < counts->len))
		memmove(&all[place + 1], &all[place], (counts->len - place) * sizeof(*all));
	all[place] = *count;
	counts->len++;
	return true;
}

/* Adds a node's instructions. Returns false if the list is out of order now. */
static inline bool unfold(struct counts *counts, const struct node *node)
{
	struct ptmod_count *to = counts_at(counts) + counts->len, overlapping[NODE_MAX_INSNS];
	bool overlaps = counts->len && to[-1].ip >= node->ip, sorted = true;
	uint64_t ip = node->ip;

	if (overlaps)
		to = overlapping;
	for (unsigned int i = 0; i < node->nr_insns; ip += node_length(node, i++), to++)
		*to = (struct ptmod_count){ .ip = ip,
					    .count = node->count,
					    .mapping = node->mapping,
					    .length = node_length(node, i),
					    .mode = node->mode };
	to[-1].taken = node->taken;
	to[-1].insn_class = insn_class(node->kind);

	if (!overlaps)
		counts->len += node->nr_insns;
	for (unsigned int i = 0; overlaps && i < node->nr_insns; i++)
		sorted &= insert(counts, &overlapping[i]);
	return sorted;
}

static void sort_and_fold(struct counts *counts)
{
	struct ptmod_count *all = counts_at(counts);
	size_t kept = 1;

	qsort(all, counts->len, sizeof(*all), compare_counts);
	for (size_t i = 1; i < counts->len; i++) {
		if (compare_counts(&all[kept - 1], &all[i]))
			all[kept++] = all[i];
		else
			add_count(&all[kept - 1], &all[i]);
	}
	counts->len = kept;
}

/* Hands over the counts below address @ip, which no later node can add to. */
static void give_part(struct counts *counts, uint64_t ip, const struct counts_taker *taker)
{
	struct ptmod_count *all = counts_at(counts);
	size_t done = counts->len;

	while (done && all[done - 1].ip >= ip)
		done--;
	if (done)
		taker->take(taker->arg, all, done);
	counts->len -= done;
	memmove(all, all + done, counts->len * sizeof(*all));
}

static int unfold_all(struct counts *counts, const struct sort_entry *entries, size_t len,
		      const struct counts_taker *taker)
{
	size_t part_size = taker ? PART_SIZE : SIZE_MAX;
	bool sorted = true;

	for (size_t i = 0; i < len; i++) {
		if (unlikely(counts->len > part_size)) {
			if (!sorted)
				sort_and_fold(counts);
			give_part(counts, entries[i].ip, taker);
			/*
			 * If little could be handed over, wait longer, so that the work stays
			 * linear.
			 */
			part_size = PART_SIZE + 2 * counts->len;
			sorted = true;
		}
		if (arena_reserve(&counts->arena,
				  (counts->len + NODE_MAX_INSNS) * sizeof(struct ptmod_count)))
			return -ENOMEM;
		if (i + PREFETCH_DISTANCE < len)
			__builtin_prefetch(entries[i + PREFETCH_DISTANCE].node);
		sorted &= unfold(counts, entries[i].node);
	}
	if (!sorted)
		sort_and_fold(counts);
	if (taker && counts->len)
		taker->take(taker->arg, counts_at(counts), counts->len);
	return 0;
}

static int list_nodes(struct counts *counts, struct cache *const *caches, size_t nr_caches,
		      const struct counts_taker *taker)
{
	struct sort_entry *entries;
	struct arena room = { 0 };
	size_t len = 0;
	int ret;

	for (size_t i = 0; i < nr_caches; i++)
		len += caches[i]->nr_nodes;
	if (arena_grow(&room, 2 * len * sizeof(*entries)))
		return -ENOMEM;
	entries = room.at;
	len = 0;
	for (size_t i = 0; i < nr_caches; i++) {
		const struct node *node = caches[i]->nodes.at, *end = node + caches[i]->nr_nodes;

		for (; node < end; node++) {
			entries[len] = (struct sort_entry){ node->ip, node };
			len += (node->count != 0) & (node->nr_insns != 0);
		}
	}
	ret = unfold_all(counts, sort_by_ip(entries, entries + len, len), len, taker);
	arena_free(&room);
	return ret;
}

int counts_list(struct cache *const *caches, size_t nr_caches, const struct counts_taker *taker)
{
	struct counts part = { 0 };
	int ret = list_nodes(&part, caches, nr_caches, taker);

	counts_free(&part);
	return ret;
}

int counts_collect(struct counts *counts, struct cache *cache)
{
	struct counts fresh = { 0 };
	int ret = list_nodes(&fresh, &cache, 1, NULL) ?: counts_merge(counts, &fresh);

	counts_free(&fresh);
	if (!ret)
		cache_clear_counts(cache);
	return ret;
}

int counts_add(struct counts *counts, const struct ptmod_count *rows, size_t len)
{
	if (!len)
		return 0;
	if (arena_reserve(&counts->arena, (counts->len + len) * sizeof(*rows)))
		return -ENOMEM;
	memcpy(counts_at(counts) + counts->len, rows, len * sizeof(*rows));
	counts->len += len;
	sort_and_fold(counts);
	return 0;
}

/* From the top down and in place, since fresh pages cost more than moving the counts twice. */
static void merge_into(struct counts *counts, const struct counts *more)
{
	struct ptmod_count *at = counts_at(counts);
	size_t kept = counts->len, end = kept + more->len, to = end;

	for (size_t left = more->len; left; left--) {
		struct ptmod_count next = counts_at(more)[left - 1];

		while (kept && compare_counts(&at[kept - 1], &next) > 0)
			at[--to] = at[--kept];
		if (kept && !compare_counts(&at[kept - 1], &next)) {
			add_count(&at[--kept], &next);
			next = at[kept];
		}
		at[--to] = next;
	}
	if (to > kept)
		memmove(at + kept, at + to, (end - to) * sizeof(*at));
	counts->len = kept + end - to;
}

int counts_merge(struct counts *counts, struct counts *more)
{
	if (!more->len)
		return 0;
	if (!counts->len) {
		counts_free(counts);
		*counts = *more;
		*more = (struct counts){ 0 };
		return 0;
	}
	if (arena_grow(&counts->arena, (counts->len + more->len) * sizeof(struct ptmod_count)))
		return -ENOMEM;
	merge_into(counts, more);
	counts_free(more);
	return 0;
}
