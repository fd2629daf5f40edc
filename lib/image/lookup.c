// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Finds the code at an address and a time in one space. The answer starts as all addresses and all
 * time, and each layer that is asked narrows it. So the decoder may cache it for exactly the range
 * that it names, whether there was code or not.
 */
#include "image/image_private.h"

/* Generations of fork without exec, each of which maps code of its own. */
#define MAX_ANCESTORS 1024

struct lookup {
	struct image *image;
	uint64_t ip, tsc;
	struct image_code *code;
};

static struct range_map_hit search(const struct lookup *lookup, struct range_map *layer,
				   uint64_t tsc)
{
	struct range_map_hit hit;

	/* The first search builds the layer's tree. */
	pthread_mutex_lock(&lookup->image->lock);
	range_map_find(layer, lookup->ip, tsc, &hit, lookup->code);
	pthread_mutex_unlock(&lookup->image->lock);
	return hit;
}

static void hold_between(struct image_code *code, const struct history_entry *from,
			 const struct history_entry *until)
{
	if (from)
		code->valid_from = max_u64(code->valid_from, from->tsc);
	if (until)
		code->valid_until = min_u64(code->valid_until, until->tsc);
}

static struct range_map *layer_of(struct space *space, bool jit)
{
	return jit ? &space->jit : &space->maps;
}

static const struct history_entry *find_inherited(const struct lookup *lookup, struct space *space,
						  bool jit)
{
	const struct history_entry *found = NULL;

	for (int i = 0; i < MAX_ANCESTORS && !found && space->parent; i++, space = space->parent)
		found = search(lookup, layer_of(space->parent, jit), space->fork_tsc).now;
	return found;
}

/*
 * A trace's clock lags behind that of the sideband, so code can seem to run before it was mapped.
 * The first thing at an address therefore counts as having been there from the start.
 */
static const struct history_entry *find_placed(const struct lookup *lookup, struct space *space,
					       bool jit)
{
	struct range_map *layer = layer_of(space, jit);
	struct range_map_hit hit = search(lookup, layer, lookup->tsc);
	const struct history_entry *inherited = NULL;

	if (!hit.now || hit.now == hit.earliest)
		inherited = find_inherited(lookup, space, jit);
	if (!hit.now && !inherited && hit.next)
		hit = search(lookup, layer, hit.next->tsc);
	if (hit.now && (inherited || hit.now->tsc != hit.earliest->tsc))
		hold_between(lookup->code, hit.now, NULL);
	hold_between(lookup->code, NULL, hit.next);
	return hit.now ? hit.now : inherited;
}

static const uint8_t *bytes_of(const struct lookup *lookup, const struct history_entry *entry)
{
	const struct placement *placement = entry->pointer;

	lookup->code->mapping = placement->mapping;
	if (placement->bytes)
		return placement->bytes + (lookup->ip - placement->first);
	return mapping_bytes(mapping_get(lookup->image, placement->mapping), lookup->ip,
			     lookup->code);
}

/*
 * The copy of the text was made at some time during the trace, so the pokes alone are right about
 * the bytes that they cover. Those of other code that lay at this address do not count.
 */
static const uint8_t *apply_pokes(const struct lookup *lookup, struct space *space,
				  const uint8_t *bytes)
{
	struct range_map_hit hit = search(lookup, &space->pokes, lookup->tsc);
	struct image_code *code = lookup->code;
	const struct placement *poke;

	if (hit.now && hit.now->tsc >= code->valid_from) {
		poke = hit.now->pointer;
		bytes = poke->bytes + (lookup->ip - poke->first);
	} else if (bytes && hit.next && hit.next->tsc < code->valid_until) {
		poke = hit.next->pointer;
		bytes = poke->bytes + (poke->last - poke->first + 1) + (lookup->ip - poke->first);
	}
	hold_between(code, hit.now, hit.next);
	return bytes;
}

static const uint8_t *find_bytes(const struct lookup *lookup, struct space *space)
{
	const struct history_entry *placed = find_placed(lookup, space, false);
	const uint8_t *bytes = placed ? bytes_of(lookup, placed) : NULL;

	if (space->guest)
		return guest_code(lookup->image, space->guest, lookup->ip, lookup->tsc, bytes,
				  lookup->code);
	if (!bytes) {
		placed = find_placed(lookup, space, true);
		bytes = placed ? bytes_of(lookup, placed) : NULL;
	}
	return lookup->code->mapping && space->pokes.nr_entries ?
		       apply_pokes(lookup, space, bytes) :
		       bytes;
}

static struct space *space_get(struct image *image, uint32_t number)
{
	struct space *space;

	/* image_resolve() on another thread may be growing the array. */
	pthread_mutex_lock(&image->lock);
	space = image->spaces.at[number < image->spaces.len ? number : SPACE_EMPTY];
	pthread_mutex_unlock(&image->lock);
	return space;
}

uint64_t image_space_end(struct image *image, uint32_t space)
{
	return space_get(image, space)->end_tsc ?: UINT64_MAX;
}

int image_code(struct image *image, uint32_t space, uint64_t ip, uint64_t tsc,
	       struct image_code *code)
{
	struct lookup lookup = { image, ip, tsc, code };
	const uint8_t *bytes;

	*code = (struct image_code){ .last = UINT64_MAX, .valid_until = UINT64_MAX };
	bytes = find_bytes(&lookup, space_get(image, space));
	if (!bytes)
		return -ENOENT;
	code->bytes = bytes - (ip - code->first);
	return 0;
}
