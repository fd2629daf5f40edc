// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The life of an image, and the choice of a space. */
#include "image/space.h"

struct image *image_create(const struct ptmod_trace *trace, const char *sysroot)
{
	struct image *image = calloc(1, sizeof(*image));

	if (!image)
		return NULL;
	image->trace = trace;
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

void image_destroy(struct image *image)
{
	if (!image)
		return;
	vec_for_each(space, &image->spaces) {
		layer_set(&(*space)->maps, NULL, 0);
		layer_set(&(*space)->jit, NULL, 0);
		layer_set(&(*space)->pokes, NULL, 0);
		vec_free(&(*space)->own_moments);
	}
	vec_for_each(object, &image->objects)
		object_destroy(*object);
	vec_free(&image->spaces);
	vec_free(&image->objects);
	vec_free(&image->mappings);
	vec_free(&image->given);
	map_free(&image->object_index);
	map_free(&image->mapping_index);
	map_free(&image->given_keys);
	map_free(&image->given_spaces);
	pool_free(&image->pool);
	pthread_mutex_destroy(&image->lock);
	free(image);
}

void image_set_store(struct image *image, image_read_fn *read, void *arg)
{
	image->read_stored = read;
	image->read_arg = arg;
}

int image_too_many(const struct image *image, const char *what, size_t limit,
		   struct ptmod_error *err)
{
	return error_set(err, -E2BIG, "%s has over %zu %s, which is the limit; record less at once",
			 ptmod_trace_info(image->trace)->name, limit, what);
}

int image_add(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	(void)image, (void)record, (void)err;
	return 0;
}

int image_add_kcore(struct image *image, const char *directory, struct ptmod_error *err)
{
	(void)image, (void)directory, (void)err;
	return 0;
}

int image_commit(struct image *image, struct ptmod_error *err)
{
	(void)image, (void)err;
	return 0;
}

uint32_t image_nr_objects(const struct image *image)
{
	return image->objects.len;
}

uint64_t image_generation(const struct image *image)
{
	return image->generation;
}

void image_resolve(struct image *image, const struct image_query *query,
		   struct image_context *context)
{
	const struct space *given;

	*context = (struct image_context){
		.pid = query->pid,
		.tid = query->tid,
		.vm = -1,
		.vcpu = -1,
		.valid_until = UINT64_MAX,
	};
	pthread_mutex_lock(&image->lock);
	given = given_space(image, query);
	pthread_mutex_unlock(&image->lock);
	context->spaces[0] = context->spaces[1] = given ? given->number : SPACE_EMPTY;
}
