// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Takes sideband records into an image, and picks the spaces for a point in the trace. Records
 * come in any order, so image_add() only files them by time; image_commit() sorts them and derives
 * the spaces.
 */
#include "image/functions.h"
#include "image/image_private.h"
#include "image/lines.h"

struct image *image_create(const struct ptmod_trace_info *info, struct warnings *warnings,
			   const char *sysroot)
{
	struct image *image = calloc(1, sizeof(*image));

	if (!image)
		return NULL;
	image->info = info;
	image->warnings = warnings;
	pthread_mutex_init(&image->lock, NULL);
	if (sysroot)
		image->sysroot = pool_copy(&image->pool, sysroot, strlen(sysroot));
	while (image->spaces.len <= SPACE_KERNEL && space_create(image))
		;
	if (image->spaces.len <= SPACE_KERNEL || (sysroot && !image->sysroot)) {
		image_destroy(image);
		return NULL;
	}
	return image;
}

static void object_destroy(struct object *object)
{
	object_free_dwarf(object);
	functions_free(object->functions);
	vec_free(&object->lines);
	vec_free(&object->fdes);
	elf_file_close(&object->debug);
	elf_file_close(&object->file);
	vec_free(&object->segments);
	pool_free(&object->pool);
	pthread_mutex_destroy(&object->lock);
}

void image_destroy(struct image *image)
{
	if (!image)
		return;
	vec_for_each(space, &image->spaces) {
		range_map_set(&(*space)->maps, NULL, 0);
		range_map_set(&(*space)->jit, NULL, 0);
		range_map_set(&(*space)->pokes, NULL, 0);
		range_map_set(&(*space)->copies, NULL, 0);
		vec_free(&(*space)->own_entries);
	}
	vec_for_each(object, &image->objects)
		object_destroy(*object);
	guest_free(&image->guests);
	relocated_free(&image->relocated);
	vec_free(&image->stream_cpus);
	vec_free(&image->spaces);
	vec_free(&image->objects);
	vec_free(&image->mappings);
	vec_free(&image->sections);
	vec_free(&image->jitdumps);
	histories_free(&image->maps);
	histories_free(&image->jit);
	histories_free(&image->pokes);
	histories_free(&image->copies);
	histories_free(&image->doubt_times);
	histories_free(&image->file_changes);
	histories_free(&image->losses);
	histories_free(&image->starts);
	histories_free(&image->exits);
	histories_free(&image->switches);
	histories_free(&image->switch_marks);
	map_free(&image->left_out);
	histories_free(&image->change_times);
	histories_free(&image->monotonic);
	map_free(&image->stored);
	map_free(&image->build_ids);
	map_free(&image->object_index);
	map_free(&image->mapping_index);
	map_free(&image->asid_keys);
	map_free(&image->asid_spaces);
	pool_free(&image->pool);
	pthread_mutex_destroy(&image->lock);
	free(image);
}

void image_set_store(struct image *image, image_read_fn *read, void *arg)
{
	image->read_stored = read;
	image->read_arg = arg;
}

int image_add_stream(struct image *image, int32_t cpu)
{
	return vec_push(&image->stream_cpus, cpu);
}

static uint64_t next_time(const struct histories *all, uint64_t tsc)
{
	const struct history *times = histories_find(all, 0);
	size_t passed = times ? history_rank(times, tsc, UINT64_MAX) : 0;

	return times && passed < times->entries.len ? times->entries.at[passed].tsc : UINT64_MAX;
}

/* Watched copies end with the last check. */
static uint64_t end_of_watch(const struct image *image, uint64_t tsc)
{
	return image->nr_watched && tsc < image->checked_until ? image->checked_until : UINT64_MAX;
}

uint64_t image_next_change(const struct image *image, uint64_t tsc)
{
	return min_u64(next_time(&image->change_times, tsc), end_of_watch(image, tsc));
}

uint64_t image_next_doubt(const struct image *image, uint64_t tsc)
{
	return min_u64(next_time(&image->doubt_times, tsc), end_of_watch(image, tsc));
}

static int remember(struct map *map, uint64_t key1, uint64_t key2, const void *value)
{
	uint64_t *slot = value ? map_insert(map, key1, key2) : NULL;

	if (slot)
		*slot = (uintptr_t)value;
	return slot ? 0 : -ENOMEM;
}

static int add_stored(struct image *image, const struct sideband *record)
{
	struct stored_file file = { record->file.number, record->file.size, NULL };

	if (record->name)
		file.problem = pool_intern(&image->pool, record->name, strlen(record->name));
	return remember(&image->stored, record->file.owner, record->file.role,
			pool_copy(&image->pool, &file, sizeof(file)));
}

static int add_build_id(struct image *image, const struct sideband *record)
{
	struct build_id id = build_id_from(record->bytes, record->nr_bytes);
	const char *path = record->name ? record->name : "";

	return remember(&image->build_ids, (uintptr_t)pool_intern(&image->pool, path, strlen(path)),
			0, pool_copy(&image->pool, &id, sizeof(id)));
}

static int add_switch(struct image *image, const struct sideband *record)
{
	struct history_entry entry = { record->tsc, ++image->order,
				       .number = image_switch_to(record->pid, record->tid) };

	if (record->flags & SIDEBAND_LEFT_OUT && !map_insert(&image->left_out, entry.order, 0))
		return -ENOMEM;
	if (histories_add(&image->switches, record->cpu, entry))
		return -ENOMEM;
	entry.number = record->turn.mark;
	return entry.number ? histories_add(&image->switch_marks, record->cpu, entry) : 0;
}

/* image_place() notes the times of the records that place code. */
static bool changes_answers(enum sideband_type type)
{
	return type == SIDEBAND_FORK || type == SIDEBAND_EXEC || type == SIDEBAND_SWITCH ||
	       type == SIDEBAND_TEXT_POKE || type == SIDEBAND_VM_ENTRY ||
	       type == SIDEBAND_GUEST_CODE || type == SIDEBAND_GUEST_CHECK ||
	       type == SIDEBAND_GUEST_PAGE;
}

void image_set_kernel_release(struct image *image, const char *release)
{
	image->kernel_release = release;
}

int image_add(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	int ret = 0;

	if (changes_answers(record->type) && image_note_change(image, record->tsc))
		return error_nomem(err);
	switch (record->type) {
	case SIDEBAND_MAP:
		return process_add_map(image, record, err);
	case SIDEBAND_FORK:
	case SIDEBAND_EXEC:
		return process_add_start(image, record, err);
	case SIDEBAND_EXIT:
		if (record->tid == record->pid)
			ret = histories_add(&image->exits, record->pid,
					    (struct history_entry){ .tsc = record->tsc });
		break;
	case SIDEBAND_KSYMBOL:
	case SIDEBAND_CODE:
		return ksymbol_add(image, record, err);
	case SIDEBAND_TEXT_POKE:
		return text_poke_add(image, record, err);
	case SIDEBAND_COPY:
		return copies_add(image, record, err);
	case SIDEBAND_RELOCATED:
	case SIDEBAND_INJECTED:
		return relocated_add(image, record, err);
	case SIDEBAND_CHECKED:
		copies_add_check(image, record);
		break;
	case SIDEBAND_VM_ENTRY:
		return guest_add_entry(image, record, err);
	case SIDEBAND_GUEST_PAGE:
		return guest_add_page(image, record, err);
	case SIDEBAND_FILE_CHANGE:
		return file_change_add(image, record, err);
	case SIDEBAND_LOST:
		ret = loss_add(image, record);
		break;
	case SIDEBAND_GUEST_CODE:
		return guest_add_copy(image, record, err);
	case SIDEBAND_GUEST_CHECK:
		return guest_add_check(image, record, err);
	case SIDEBAND_GUEST_TASK:
		return guest_add_task(image, record, err);
	case SIDEBAND_GUEST_FILE:
		return guest_add_file(image, record, err);
	case SIDEBAND_SWITCH:
		ret = add_switch(image, record);
		break;
	case SIDEBAND_BUILD_ID:
		ret = add_build_id(image, record);
		break;
	case SIDEBAND_FILE:
		ret = add_stored(image, record);
		break;
	case SIDEBAND_MONOTONIC:
		ret = histories_add(&image->monotonic, 0,
				    (struct history_entry){ record->count, .number = record->tsc });
		break;
	default:
		break;
	}
	return ret ? error_nomem(err) : 0;
}

/* Records come in any order, so what they say of an object is put together only now. */
static void complete_object(struct image *image, struct object *object)
{
	const struct stored_file *file = image_stored(image, object->stored, SIDEBAND_ROLE_CODE);
	const char *path = object->public.path;
	const uint64_t *id;

	if (object->stored && file && !file->problem)
		object->public.stored_bytes = file->size;
	if (object->is_32_bit && !strcmp(path, "[vdso]"))
		path = pool_intern(&image->pool, "[vdso32]", strlen("[vdso32]"));
	id = map_find(&image->build_ids, (uintptr_t)path, 0);
	if (id && !object->public.build_id_size && !object->loaded[OBJECT_CODE])
		object_set_build_id(object, (const struct build_id *)(uintptr_t)*id);
}

int image_commit(struct image *image, struct ptmod_error *err)
{
	int ret = 0;

	vec_for_each(object, &image->objects)
		complete_object(image, *object);
	relocated_commit(&image->relocated);
	histories_sort(&image->monotonic);
	histories_sort(&image->switches);
	histories_sort(&image->switch_marks);
	vec_for_each(dump, &image->jitdumps)
		ret = ret ? ret : jitdump_read(image, dump, err);
	image->jitdumps.len = 0;
	histories_sort(&image->change_times);
	histories_sort(&image->doubt_times);
	if (ret || !image->changed)
		return ret;
	image->changed = false;
	image->generation++;
	return guest_commit(image, err)		  ?:
		       process_commit(image, err) ?:
						    file_changes_commit(image, err);
}

uint32_t image_nr_objects(const struct image *image)
{
	return image->objects.len;
}

const struct ptmod_object *image_object(const struct image *image, uint32_t index)
{
	return index < image->objects.len ? &image->objects.at[index]->public : NULL;
}

uint64_t image_generation(const struct image *image)
{
	return image->generation;
}

void image_resolve(struct image *image, const struct image_query *query,
		   struct image_context *context)
{
	const struct space *asid;

	*context = (struct image_context){
		.pid = query->pid,
		.tid = query->tid,
		.vm = -1,
		.vcpu = -1,
		.valid_until = UINT64_MAX,
	};
	process_resolve(image, query, context);
	if (query->guest)
		context->spaces[0] = context->spaces[1] = SPACE_EMPTY;
	guest_resolve(image, query, context);
	if (!image->sections.len)
		return;
	pthread_mutex_lock(&image->lock);
	asid = asid_space(image, query);
	pthread_mutex_unlock(&image->lock);
	for (size_t half = 0; asid && half < 2; half++) {
		if (context->spaces[half] == SPACE_EMPTY)
			context->spaces[half] = asid->number;
	}
}
