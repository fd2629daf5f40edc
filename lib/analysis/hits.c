// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Regroups counts from mappings to objects. Afterwards an object has each address once, in order.
 */
#include <fnmatch.h>

#include "analysis/hits.h"
#include "util/search.h"

bool path_matches(const char *path, const char *pattern)
{
	const char *slash = strrchr(path, '/');

	return !pattern || !fnmatch(pattern, path, 0) || (slash && !fnmatch(pattern, slash + 1, 0));
}

static int by_address(const void *left, const void *right)
{
	const struct ptmod_count *a = left, *b = right;

	return compare_u64(a->ip, b->ip);
}

static void merge(struct object_hits *hits)
{
	size_t kept = 0;

	vec_sort(&hits->counts, by_address);
	vec_for_each(count, &hits->counts) {
		if (kept && hits->counts.at[kept - 1].ip == count->ip) {
			hits->counts.at[kept - 1].count += count->count;
			hits->counts.at[kept - 1].taken += count->taken;
		} else {
			hits->counts.at[kept++] = *count;
		}
	}
	hits->counts.len = kept;
}

/* A VM or a CR3 is kept only while all guests that ran the code agree on it. */
void origin_add(struct ptmod_cover_origin *origin, struct ptmod_cover_origin more)
{
	if (!origin->guest) {
		origin->vm = more.vm;
		origin->cr3 = more.cr3;
	} else if (more.guest) {
		origin->vm = origin->vm == more.vm ? more.vm : -1;
		origin->cr3 = origin->vm == more.vm && origin->cr3 == more.cr3 ? more.cr3 : 0;
	}
	origin->host |= more.host;
	origin->guest |= more.guest;
}

static struct ptmod_cover_origin origin_of(const struct ptmod_mapping *mapping)
{
	bool guest = mapping->vm >= 0 || mapping->vmcs;

	return (struct ptmod_cover_origin){ guest ? mapping->cr3 : 0, mapping->vm, !guest, guest };
}

int hits_gather(struct hits *hits, struct ptmod_trace *trace, const struct ptmod_count *counts,
		size_t nr_counts, const char *pattern)
{
	const struct ptmod_mapping *mapping = NULL;

	for (size_t i = 0; i < nr_counts; i++) {
		struct ptmod_count count = counts[i];
		struct object_hits *object;

		if (!i || count.mapping != counts[i - 1].mapping) {
			mapping = ptmod_mapping_get(trace, count.mapping);
			if (mapping && !path_matches(mapping->object->path, pattern))
				mapping = NULL;
		}
		if (!mapping)
			continue;
		object = vec_slot(&hits->objects, mapping->object->index);
		if (!object)
			return -ENOMEM;
		object->mapping = object->mapping ?: mapping;
		origin_add(&object->origin, origin_of(mapping));
		count.ip -= mapping->bias;
		if (vec_push(&object->counts, count))
			return -ENOMEM;
	}
	vec_for_each(object, &hits->objects)
		merge(object);
	return 0;
}

size_t hits_find(const struct object_hits *hits, uint64_t address)
{
	return partition_point(i, 0, hits->counts.len, hits->counts.at[i].ip < address);
}

void hits_free(struct hits *hits)
{
	vec_for_each(object, &hits->objects)
		vec_free(&object->counts);
	vec_free(&hits->objects);
}

bool is_program(const struct ptmod_object *object)
{
	return object->kind == PTMOD_OBJECT_FILE && *object->path != '[' &&
	       !strstr(object->name, ".so");
}
