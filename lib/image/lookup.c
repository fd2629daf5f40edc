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
	uint64_t ip, tsc, horizon;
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
	uint32_t mapping = file_change_mapping(lookup->image, placement,
					       (struct image_time){ lookup->tsc, lookup->horizon },
					       lookup->code);

	lookup->code->mapping = mapping ?: placement->mapping;
	if (placement->bytes)
		return placement->bytes + (lookup->ip - placement->first);
	if (!mapping)
		return NULL;
	return mapping_bytes(mapping_get(lookup->image, mapping), lookup->ip, lookup->code);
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

/* Code that the user gave, and bound to no ASID, fills what the sideband leaves empty. */
static const uint8_t *find_given(const struct lookup *lookup)
{
	const struct history_entry *placed;
	struct space *given;

	pthread_mutex_lock(&lookup->image->lock);
	given = asid_space(lookup->image, &(struct image_query){ 0 });
	pthread_mutex_unlock(&lookup->image->lock);
	placed = given ? find_placed(lookup, given, false) : NULL;
	return placed ? bytes_of(lookup, placed) : NULL;
}

static const uint8_t *find_bytes(const struct lookup *lookup, struct space *space)
{
	const struct history_entry *placed;
	const uint8_t *bytes;

	if (space->guest && (space->guest->is_bracketed || space->guest->shows))
		return guest_copied_code(lookup->image, space->guest, lookup->ip, lookup->tsc,
					 lookup->code);
	placed = find_placed(lookup, space, false);
	bytes = placed ? bytes_of(lookup, placed) : NULL;
	if (space->guest)
		return guest_code(lookup->image, space->guest, lookup->ip, bytes, lookup->code);
	if (!bytes) {
		placed = find_placed(lookup, space, true);
		bytes = placed ? bytes_of(lookup, placed) : NULL;
	}
	if (!bytes && lookup->image->sections.len && !space->is_given)
		bytes = find_given(lookup);
	return lookup->code->mapping && space->pokes.nr_entries ?
		       apply_pokes(lookup, space, bytes) :
		       bytes;
}

/* A child starts with what was known of its parent at the fork, and no more. */
static enum copy_verdict find_copy(const struct lookup *lookup, struct space *space,
				   struct range_map_hit *hit)
{
	struct image_time when = { lookup->tsc, lookup->horizon };
	struct history_entry inherited = { 0 };
	struct range_map_hit judged;

	*hit = search(lookup, &space->copies, lookup->tsc);
	judged = *hit;
	for (int i = 0; i < MAX_ANCESTORS && !hit->now && space->parent;
	     i++, space = space->parent) {
		if (space->parent->copies.nr_entries)
			hit->now = search(lookup, &space->parent->copies, space->fork_tsc).now;
		if (!hit->now)
			continue;
		inherited.pointer = hit->now->pointer;
		judged.now = &inherited;
		if (((const struct copy *)inherited.pointer)->known_from > space->fork_tsc) {
			hold_between(lookup->code, NULL, hit->next);
			hit->now = NULL;
			return COPY_UNKNOWN;
		}
	}
	return copy_judge(lookup->image, &judged, when, lookup->code);
}

/* Whether @entry's copy has the same bytes as @bytes, in all of the answer's range. */
static bool copy_confirms(const struct lookup *lookup, const struct history_entry *entry,
			  const uint8_t *bytes)
{
	const struct image_code *code = lookup->code;
	const uint8_t *copied = entry ? copy_bytes(entry, code->first) : NULL;

	return copied &&
	       !memcmp(copied, bytes - (lookup->ip - code->first), code->last - code->first + 1);
}

static const struct history_entry *copy_before(const struct lookup *lookup, struct space *space,
					       const struct history_entry *entry)
{
	return entry->tsc ? search(lookup, &space->copies, entry->tsc - 1).now : NULL;
}

/*
 * Whether @entry's bytes have been there since @tsc. One copy that shows no change is passed over:
 * a store marks its page as written before its bytes arrive, and a look can come in between.
 */
static bool copy_stood_since(const struct lookup *lookup, struct space *space,
			     const struct history_entry *entry, uint64_t tsc)
{
	const uint8_t *bytes = copy_bytes(entry, lookup->ip);
	const struct history_entry *earlier;

	if (entry->tsc <= tsc)
		return true;
	earlier = copy_before(lookup, space, entry);
	return bytes && earlier && earlier->tsc <= tsc && copy_confirms(lookup, earlier, bytes);
}

/*
 * Between two copies, a jitdump file can still tell the bytes. A function of its needs a witness
 * on either side: before, its own load or the earlier copy; after, the next load or the later copy.
 */
static const uint8_t *find_announced(const struct lookup *lookup, struct space *space,
				     const struct range_map_hit *copies)
{
	struct range_map_hit loads = search(lookup, &space->jit, lookup->tsc);
	const struct history_entry *before = copies->now, *after = copies->now;
	bool loaded, replaced, was_there;
	const uint8_t *bytes;

	hold_between(lookup->code, loads.now, loads.next);
	if (!before || lookup->tsc >= ((const struct copy *)before->pointer)->known_from)
		after = copies->next;
	if (!loads.now || !after)
		return NULL;
	bytes = bytes_of(lookup, loads.now);
	if (!bytes)
		return NULL;
	if (after == before)
		before = copy_before(lookup, space, after);
	was_there = copy_confirms(lookup, before, bytes);
	/* A JIT may announce a function a moment before it writes it. */
	loaded = loads.now->tsc >= after->tsc ||
		 (!was_there &&
		  (!before || copy_stood_since(lookup, space, before, loads.now->tsc)));
	replaced =
		loads.next && loads.next->tsc <= ((const struct copy *)after->pointer)->known_from;
	if ((loaded || replaced) && (loaded || was_there) &&
	    (replaced || copy_confirms(lookup, after, bytes)))
		return bytes;
	return NULL;
}

/* The layers below the copies give the names even where they do not give the bytes. */
static const uint8_t *find_known_bytes(const struct lookup *lookup, struct space *space)
{
	const uint8_t *bytes = find_bytes(lookup, space);
	struct range_map_hit hit;

	if (image_is_arena(lookup->image, lookup->code->mapping))
		return relocated_bytes(lookup->image, lookup->ip, lookup->code);
	if (!lookup->image->copies.all.len)
		return bytes;
	switch (find_copy(lookup, space, &hit)) {
	case COPY_KNOWN:
		return copy_bytes(hit.now, lookup->ip);
	case COPY_UNKNOWN:
		return space->jit.nr_entries ? find_announced(lookup, space, &hit) : NULL;
	default:
		return bytes;
	}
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

int image_code_at(struct image *image, uint32_t space, uint64_t ip, struct image_time when,
		  struct image_code *code)
{
	struct lookup lookup = { image, ip, when.tsc, when.horizon, code };
	const uint8_t *bytes;

	*code = (struct image_code){ .last = UINT64_MAX, .valid_until = UINT64_MAX };
	bytes = find_known_bytes(&lookup, space_get(image, space));
	if (!bytes)
		return -ENOENT;
	code->bytes = bytes - (ip - code->first);
	return 0;
}

int image_code(struct image *image, uint32_t space, uint64_t ip, uint64_t tsc,
	       struct image_code *code)
{
	return image_code_at(image, space, ip, (struct image_time){ .tsc = tsc }, code);
}
