// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include "decode/counts.h"

#define RADIX_BITS 11
#define RADIX (1u << RADIX_BITS)

/* Nodes overlap, so an instruction can belong a little before the end. Further back, sort later. */
#define MAX_INSERTION_DEPTH 256

#define PREFETCH_DISTANCE 8

struct sort_entry {
	uint64_t ip;
	const struct node *node;
};

void counts_free(struct counts *counts)
{
	arena_free(&counts->arena);
	counts->len = 0;
}

/* Returns the one of the two arrays that the result is in. */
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

static bool unfold(struct counts *counts, const struct node *node)
{
	struct ptmod_count count = {
		.ip = node->ip, .count = node->count, .mapping = node->mapping, .mode = node->mode
	};
	bool sorted = true;

	for (unsigned int i = 0; i < node->nr_insns; i++) {
		count.length = node_length(node, i);
		if (i + 1 == node->nr_insns) {
			count.taken = node->taken;
			count.insn_class = insn_class(node->kind);
		}
		sorted &= insert(counts, &count);
		count.ip += count.length;
	}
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

static int list_nodes(struct counts *counts, const struct cache *cache, struct sort_entry *entries)
{
	const struct node *nodes = cache->nodes.at;
	size_t len = 0, nr_insns = 0;
	bool sorted = true;

	for (size_t i = 0; i < cache->nr_nodes; i++) {
		entries[len] = (struct sort_entry){ nodes[i].ip, &nodes[i] };
		len += nodes[i].count != 0;
		nr_insns += nodes[i].count ? nodes[i].nr_insns : 0;
	}
	if (arena_grow(&counts->arena, nr_insns * sizeof(struct ptmod_count)))
		return -ENOMEM;

	entries = sort_by_ip(entries, entries + len, len);
	for (size_t i = 0; i < len; i++) {
		if (i + PREFETCH_DISTANCE < len)
			__builtin_prefetch(entries[i + PREFETCH_DISTANCE].node);
		sorted &= unfold(counts, entries[i].node);
	}
	if (!sorted)
		sort_and_fold(counts);
	return 0;
}

int counts_harvest(struct counts *counts, struct cache *cache)
{
	struct node *nodes = cache->nodes.at;
	struct arena entries = { 0 };
	struct counts fresh = { 0 };
	int ret = arena_grow(&entries, 2 * cache->nr_nodes * sizeof(struct sort_entry));

	if (!ret)
		ret = list_nodes(&fresh, cache, entries.at);
	arena_free(&entries);
	if (!ret)
		ret = counts_merge(counts, &fresh);
	counts_free(&fresh);
	for (size_t i = 0; !ret && i < cache->nr_nodes; i++) {
		nodes[i].count = 0;
		nodes[i].taken = 0;
	}
	return ret;
}

int counts_merge(struct counts *counts, struct counts *more)
{
	struct counts merged = { 0 };
	size_t a = 0, b = 0;

	if (!more->len)
		return 0;
	if (!counts->len) {
		counts_free(counts);
		*counts = *more;
		*more = merged;
		return 0;
	}
	if (arena_grow(&merged.arena, (counts->len + more->len) * sizeof(struct ptmod_count)))
		return -ENOMEM;

	while (a < counts->len || b < more->len) {
		const struct ptmod_count *left = counts_at(counts) + a,
					 *right = counts_at(more) + b;
		struct ptmod_count *to = counts_at(&merged) + merged.len++;
		int order = a == counts->len ? 1 :
			    b == more->len   ? -1 :
					       compare_counts(left, right);

		*to = order <= 0 ? *left : *right;
		if (!order)
			add_count(to, right);
		a += order <= 0;
		b += order >= 0;
	}
	counts_free(counts);
	counts_free(more);
	*counts = merged;
	return 0;
}
