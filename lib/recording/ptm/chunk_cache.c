// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * An LRU cache of unpacked chunks. A slot with users is never dropped, so unpacking and copying
 * run outside the lock; while all are in use, the cache grows past its limit rather than wait.
 */
#include <pthread.h>
#include <sys/queue.h>
#include <unistd.h>

#include "recording/ptm/chunk_cache.h"

#define MIN_BYTES (8 << 20)
#define MAX_BYTES (128 << 20)
#define BYTES_PER_CPU (4 << 20)
#define MAX_SLOTS 4096

struct slot {
	TAILQ_ENTRY(slot) link;
	const struct ptm_place *place;
	uint8_t *bytes;
	unsigned int users;
	bool loading;
	int status;
};

TAILQ_HEAD(slots, slot);

struct chunk_cache {
	const struct trace_file *file;
	pthread_mutex_t lock; /* guards all below, and each slot's link, users and loading */
	pthread_cond_t loaded; /* some slot is no longer loading; its bytes and status are final */
	struct slots slots; /* the least recently used first */
	size_t nr_slots, bytes, max_bytes;
	uint64_t loads;
};

/* Workers look ahead in a stream, and a listing takes turns among all streams. */
struct chunk_cache *chunk_cache_create(const struct trace_file *file, size_t nr_streams)
{
	struct chunk_cache *cache = calloc(1, sizeof(*cache));
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);

	if (!cache)
		return NULL;
	cache->file = file;
	cache->max_bytes = MIN_BYTES + (cpus > 0 ? cpus : 1) * BYTES_PER_CPU;
	cache->max_bytes = min_u64(cache->max_bytes + 2 * nr_streams * PTM_TRACE_CHUNK, MAX_BYTES);
	TAILQ_INIT(&cache->slots);
	pthread_mutex_init(&cache->lock, NULL);
	pthread_cond_init(&cache->loaded, NULL);
	return cache;
}

static void drop_slot(struct chunk_cache *cache, struct slot *slot)
{
	TAILQ_REMOVE(&cache->slots, slot, link);
	cache->bytes -= slot->place->chunk.size;
	cache->nr_slots--;
	free(slot->bytes);
	free(slot);
}

void chunk_cache_destroy(struct chunk_cache *cache)
{
	if (!cache)
		return;
	for (struct slot *slot = TAILQ_FIRST(&cache->slots), *next; slot; slot = next) {
		next = TAILQ_NEXT(slot, link);
		drop_slot(cache, slot);
	}
	free(cache);
}

/* Returns memory for @size bytes, where possible that of a slot that had to go. */
static uint8_t *make_room(struct chunk_cache *cache, size_t size)
{
	uint8_t *bytes = NULL;

	for (struct slot *slot = TAILQ_FIRST(&cache->slots), *next; slot; slot = next) {
		next = TAILQ_NEXT(slot, link);
		if (cache->bytes + size <= cache->max_bytes && cache->nr_slots < MAX_SLOTS)
			break;
		if (slot->users)
			continue;
		if (!bytes && slot->place->chunk.size == size) {
			bytes = slot->bytes;
			slot->bytes = NULL;
		}
		drop_slot(cache, slot);
	}
	return bytes ? bytes : malloc(size);
}

/*
 * Drops the lock while it unpacks. The slot is listed first, so others wait and do not repeat it.
 */
static struct slot *load_slot(struct chunk_cache *cache, const struct ptm_place *place)
{
	struct slot *slot = calloc(1, sizeof(*slot));
	int status;

	if (slot)
		slot->bytes = make_room(cache, place->chunk.size);
	if (!slot || !slot->bytes) {
		free(slot);
		return NULL;
	}
	slot->place = place;
	slot->users = 1;
	slot->loading = true;
	TAILQ_INSERT_TAIL(&cache->slots, slot, link);
	cache->bytes += place->chunk.size;
	cache->nr_slots++;
	cache->loads++;

	pthread_mutex_unlock(&cache->lock);
	status = ptm_read_chunk(cache->file, place, slot->bytes, NULL);
	pthread_mutex_lock(&cache->lock);
	slot->status = status;
	slot->loading = false;
	pthread_cond_broadcast(&cache->loaded);
	return slot;
}

static struct slot *get_slot(struct chunk_cache *cache, const struct ptm_place *place)
{
	for (struct slot *slot = TAILQ_LAST(&cache->slots, slots); slot;
	     slot = TAILQ_PREV(slot, slots, link)) {
		if (slot->place != place)
			continue;
		TAILQ_REMOVE(&cache->slots, slot, link);
		TAILQ_INSERT_TAIL(&cache->slots, slot, link);
		slot->users++;
		while (slot->loading)
			pthread_cond_wait(&cache->loaded, &cache->lock);
		return slot;
	}
	return load_slot(cache, place);
}

int chunk_cache_read(struct chunk_cache *cache, const struct ptm_place *place, size_t skip,
		     void *to, size_t size, struct ptmod_error *err)
{
	struct slot *slot;
	int status;

	pthread_mutex_lock(&cache->lock);
	slot = get_slot(cache, place);
	pthread_mutex_unlock(&cache->lock);
	if (!slot)
		return error_nomem(err);
	status = slot->status;
	if (!status)
		memcpy(to, slot->bytes + skip, size);
	pthread_mutex_lock(&cache->lock);
	slot->users--;
	pthread_mutex_unlock(&cache->lock);
	if (status == -EBADMSG)
		return error_set(err, status,
				 "%s is damaged in the chunk at byte %lu; copy it again",
				 cache->file->name, place->position);
	if (status)
		return error_set(err, status, "cannot read %s: %s", cache->file->name,
				 strerror(-status));
	return 0;
}

uint64_t chunk_cache_loads(struct chunk_cache *cache)
{
	uint64_t loads;

	pthread_mutex_lock(&cache->lock);
	loads = cache->loads;
	pthread_mutex_unlock(&cache->lock);
	return loads;
}
