// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The address spaces of processes. A pid has one life for each fork and exec, and one before them
 * if it was there already. A life's space holds the maps that came during it.
 */
#include "image/image_private.h"

#define KERNEL_NAME "[kernel]"

/* A life, and where it stands among those of its pid. */
struct life_place {
	const struct history *births;
	const struct moment *birth;
};

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

bool is_anonymous(const char *path)
{
	return (*path != '/' && !starts_with(path, "[vdso")) || starts_with(path, "//") ||
	       starts_with(path, "/dev/zero") || starts_with(path, "/anon_hugepage") ||
	       starts_with(path, "/SYSV");
}

static enum ptmod_object_kind kind_of(const struct sideband *record, const char *path)
{
	if (record->pid == SIDEBAND_KERNEL_PID)
		return PTMOD_OBJECT_KERNEL;
	if (is_jitdump(path))
		return PTMOD_OBJECT_JIT;
	return is_anonymous(path) ? PTMOD_OBJECT_ANONYMOUS : PTMOD_OBJECT_FILE;
}

/* Maps share an object if their keys are equal. */
static uint64_t object_key(const struct sideband *record, const char *path,
			   enum ptmod_object_kind kind)
{
	uint64_t key = hash_bytes(path, strlen(path), kind);

	if (record->map.object)
		return 0;
	if (kind == PTMOD_OBJECT_ANONYMOUS || kind == PTMOD_OBJECT_JIT)
		return key + record->pid;
	if (*path == '[')
		key += record->map.address <= UINT32_MAX;
	return record->nr_bytes ? hash_bytes(record->bytes, record->nr_bytes, key) :
				  hash_bytes(&record->map.inode, sizeof(record->map.inode), key);
}

static struct object *object_for(struct image *image, const struct sideband *record,
				 struct ptmod_error *err)
{
	const char *path = record->name && *record->name ? record->name : "//anon";
	struct build_id id = build_id_from(record->bytes, record->nr_bytes);
	enum ptmod_object_kind kind = kind_of(record, path);
	struct object *object;
	uint64_t *slot;

	if (starts_with(path, "[kernel.kallsyms]"))
		path = KERNEL_NAME;
	else if (starts_with(path, "//anon"))
		path = "[anon]";
	slot = map_insert(&image->object_index, record->map.object, object_key(record, path, kind));
	if (!slot) {
		error_nomem(err);
		return NULL;
	}
	if (*slot)
		return image->objects.at[*slot - 1];
	object = object_create(image, kind, path, err);
	if (!object)
		return NULL;
	*slot = image->objects.len;
	object->stored = record->map.object;
	object->inode = record->map.inode;
	object->pid = record->pid;
	object->is_32_bit = record->map.address <= UINT32_MAX;
	object_set_build_id(object, &id);
	if (kind == PTMOD_OBJECT_JIT &&
	    vec_push(&image->jitdumps, (struct jitdump){ object, record->tsc })) {
		error_nomem(err);
		return NULL;
	}
	return object;
}

/* Kernel code is stored as it lay in memory, so its maps are its segments. */
static int add_kernel_segment(struct object *object, const struct sideband *record)
{
	struct segment segment = {
		.address = record->map.address,
		.offset = record->map.offset,
		.size = record->map.size,
		.executable = !(record->flags & SIDEBAND_DATA),
	};

	if (object->public.kind != PTMOD_OBJECT_KERNEL || !object->stored ||
	    object->segments.len == OBJECT_MAX_SEGMENTS)
		return 0;
	return vec_push(&object->segments, segment);
}

int process_add_map(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	struct ptmod_mapping mapping = {
		.first = record->map.address,
		.last = record->map.address + min_u64(record->map.size - 1, ~record->map.address),
		.offset = record->map.offset,
		.pid = record->pid,
		.vm = -1,
	};
	struct object *object;
	int number;

	if (!record->map.size)
		return 0;
	object = object_for(image, record, err);
	if (!object)
		return -ENOMEM;
	if (add_kernel_segment(object, record))
		return error_nomem(err);
	if (object->public.kind == PTMOD_OBJECT_JIT || record->flags & SIDEBAND_DATA)
		return 0;
	mapping.object = &object->public;
	number = mapping_add(image, &mapping, err);
	if (number < 0)
		return number;
	return image_place(image, &image->maps, record, number, NULL) ? error_nomem(err) : 0;
}

static int add_life(struct image *image, int32_t pid, int32_t parent, struct moment birth)
{
	struct life *life = pool_alloc(&image->pool, sizeof(*life));

	if (!life)
		return -ENOMEM;
	life->parent = parent;
	birth.pointer = life;
	return histories_add(&image->births, pid, birth);
}

int process_add_birth(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	int32_t parent = record->type == SIDEBAND_FORK ? record->parent.pid : -1;
	struct moment birth = { .tsc = record->tsc, .order = ++image->order };

	if (record->pid < 0 || record->pid == parent)
		return 0;
	image->changed = true;
	return add_life(image, record->pid, parent, birth) ? error_nomem(err) : 0;
}

/* Gives a life to each process that has code from before its first fork or exec. */
static int add_first_lives(struct image *image, const struct histories *layers)
{
	histories_sort(&image->births);
	vec_for_each(layer, &layers->all) {
		const struct history *births = histories_find(&image->births, layer->key);
		const struct moment *first = layer->moments.at;

		if ((int32_t)layer->key == SIDEBAND_KERNEL_PID || !first ||
		    (births && history_rank(births, first->tsc, first->order)))
			continue;
		if (add_life(image, (int32_t)layer->key, -1, (struct moment){ 0 }))
			return -ENOMEM;
	}
	histories_sort(&image->births);
	return 0;
}

static const struct moment *next_birth(const struct life_place *place)
{
	const struct moment *end = place->births->moments.at + place->births->moments.len;

	return place->birth + 1 < end ? place->birth + 1 : NULL;
}

/* The moments of @layers that fall in a life. */
static struct layer layer_during(const struct histories *layers, const struct life_place *place)
{
	const struct history *history = histories_find(layers, place->births->key);
	const struct moment *next = next_birth(place);
	size_t first, end;

	if (!history)
		return (struct layer){ 0 };
	first = history_rank(history, place->birth->tsc, place->birth->order);
	end = next ? history_rank(history, next->tsc, next->order) : history->moments.len;
	return (struct layer){ .moments = history->moments.at + first, .nr_moments = end - first };
}

static struct space *parent_space(const struct image *image, const struct moment *birth)
{
	const struct life *life = birth->pointer;
	const struct history *births = histories_find(&image->births, life->parent);
	size_t rank = births ? history_rank(births, birth->tsc, birth->order) : 0;

	return rank ? ((struct life *)births->moments.at[rank - 1].pointer)->space : NULL;
}

static bool changes_after(const struct layer *layer, uint64_t tsc)
{
	return layer->nr_moments && layer->moments[layer->nr_moments - 1].tsc > tsc;
}

/* A child that maps nothing shares its parent's space, and so the decoder's cache. */
static int settle_life(struct image *image, const struct life_place *place)
{
	struct layer maps = layer_during(&image->maps, place);
	struct layer jit = layer_during(&image->jit, place);
	struct space *parent = parent_space(image, place->birth);
	struct life *life = place->birth->pointer;
	uint64_t tsc = place->birth->tsc;

	life->space = parent;
	if (!life->own && !maps.nr_moments && !jit.nr_moments &&
	    !(parent && (changes_after(&parent->maps, tsc) || changes_after(&parent->jit, tsc))))
		return 0;
	if (!life->own)
		life->own = space_create(image);
	if (!life->own)
		return -ENOMEM;
	layer_set(&life->own->maps, maps.moments, maps.nr_moments);
	layer_set(&life->own->jit, jit.moments, jit.nr_moments);
	life->own->parent = parent;
	life->own->fork_tsc = tsc;
	life->space = life->own;
	return 0;
}

/* At the pid's next birth, or at the exit of its first thread. */
static void note_end(const struct image *image, const struct life_place *place)
{
	const struct history *exits = histories_find(&image->exits, place->births->key);
	size_t rank = exits ? history_rank(exits, place->birth->tsc, UINT64_MAX) : 0;
	struct space *space = ((struct life *)place->birth->pointer)->space;
	uint64_t end = next_birth(place) ? next_birth(place)->tsc : UINT64_MAX;

	if (exits && rank < exits->moments.len)
		end = min_u64(end, exits->moments.at[rank].tsc);
	if (space)
		space->end_tsc = max_u64(space->end_tsc, end);
}

static int compare_births(const void *left, const void *right)
{
	const struct life_place *a = left, *b = right;

	if (a->birth->tsc != b->birth->tsc)
		return a->birth->tsc < b->birth->tsc ? -1 : 1;
	if (a->birth->order != b->birth->order)
		return a->birth->order < b->birth->order ? -1 : 1;
	return a->births < b->births ? -1 : a->births > b->births;
}

/* In order of birth, so that parents come first. */
static int settle_lives(struct image *image)
{
	VEC(struct life_place) places = { 0 };
	int ret = 0;

	vec_for_each(births, &image->births.all) {
		vec_for_each(birth, &births->moments)
			ret = ret ? ret : vec_push(&places, (struct life_place){ births, birth });
	}
	vec_sort(&places, compare_births);
	vec_for_each(place, &places) {
		ret = ret ? ret : settle_life(image, place);
		note_end(image, place);
	}
	vec_free(&places);
	return ret;
}

static void set_kernel_layer(struct layer *layer, const struct histories *layers)
{
	const struct history *history = histories_find(layers, SIDEBAND_KERNEL_PID);

	if (history)
		layer_set(layer, history->moments.at, history->moments.len);
}

int process_commit(struct image *image, struct ptmod_error *err)
{
	struct space *kernel = image->spaces.at[SPACE_KERNEL];

	histories_sort(&image->maps);
	histories_sort(&image->jit);
	histories_sort(&image->pokes);
	histories_sort(&image->exits);
	set_kernel_layer(&kernel->maps, &image->maps);
	set_kernel_layer(&kernel->jit, &image->jit);
	set_kernel_layer(&kernel->pokes, &image->pokes);
	if (!add_first_lives(image, &image->maps) && !add_first_lives(image, &image->jit) &&
	    !settle_lives(image))
		return 0;
	if (image->spaces.len == IMAGE_MAX_SPACES)
		return error_too_many(image->info, "address spaces", IMAGE_MAX_SPACES, err);
	return error_nomem(err);
}

static void find_thread(const struct image *image, const struct image_query *query,
			struct image_context *context)
{
	int32_t cpu =
		query->stream < image->stream_cpus.len ? image->stream_cpus.at[query->stream] : -1;
	const struct history *switches = histories_find(&image->switches, cpu);
	uint64_t who = UINT64_MAX;

	if (switches)
		who = history_at(switches, query->tsc, &context->valid_until)->number;
	context->pid = (int32_t)(who >> 32);
	context->tid = (int32_t)who;
}

void process_resolve(struct image *image, const struct image_query *query,
		     struct image_context *context)
{
	const struct history *births;
	const struct life *life;

	if (query->tid == TRACE_TID_BY_TIME)
		find_thread(image, query, context);
	if (histories_find(&image->maps, SIDEBAND_KERNEL_PID) ||
	    histories_find(&image->jit, SIDEBAND_KERNEL_PID))
		context->spaces[1] = SPACE_KERNEL;
	births = histories_find(&image->births, context->pid);
	if (!births)
		return;
	life = history_at(births, query->tsc, &context->valid_until)->pointer;
	if (life->space)
		context->spaces[0] = life->space->number;
}
