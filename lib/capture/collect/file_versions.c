// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A file is at rest while nobody has it open for writing. Its content then holds until the
 * driver's watch fires, and the watch tells the time. A file that is open for writing is bracketed
 * instead: its content held between two reads that found the same bytes and the same mtime.
 *
 * Backwards, a content at rest is known from its change time on. So a file that was overwritten
 * before the recorder got to it is a gap for those that ran it earlier, and right for the rest.
 *
 * The lock guards everything but a file that is being copied for the first time, which belongs to
 * the thread that copies it.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "capture/collect/file_versions.h"
#include "recording/ptm/sideband_writer.h"
#include "uapi/ptmod.h"
#include "util/pool.h"
#include "util/system.h"

#define NS_PER_SECOND 1000000000ull
#define STAT_INTERVAL_NS NS_PER_SECOND
#define READING_SHARE 20 /* a bracket takes one part in this many of the time */
#define MAX_OPEN_COPIES 16 /* of a file that stays open for writing, as a JIT's does */
#define NAME_SHIFT 48

enum key_kind {
	KEY_MAP, /* by what a map says: a struct tracked_file */
	KEY_NAME, /* the names that are taken */
	KEY_LOOKS, /* size and build ID, of the files so far */
	KEY_CONTENT, /* by hash: the number of a content */
	KEY_MISSING,
};

struct tracked_file {
	struct sideband map; /* a recent one, through which to open it again */
	uint64_t name; /* stands for it in records: its inode, made unique */
	uint32_t index; /* also the number of its watch */
	int fd; /* open while it is copied or not at rest; else -1 */
	struct stat status; /* as of the last look */
	struct build_id id;
	uint64_t number; /* of its latest content */
	uint64_t hash; /* of what the last look found */
	uint64_t checked; /* that content holds up to this TSC, or is unknown from it on */
	uint64_t fired; /* the TSC of a watch that fired during the first copy, or 0 */
	uint64_t due_ns; /* the next look */
	unsigned int open_copies;
	bool known; /* @number is its content */
	bool at_rest;
	bool copying;
	bool has_history; /* there are records of changes */
	bool unseen; /* it can change without its watch firing */
};

struct file_versions {
	struct file_store store;
	int watch_fd; /* or -1, without the driver */
	pthread_mutex_t lock;
	struct pool pool;
	struct roots roots;
	struct map by_inode, by_key;
	VEC(struct tracked_file *) files;
	VEC(struct tracked_file *) restless; /* not at rest, and not being copied */
	struct sideband clock;
	uint64_t began_tsc, stat_due_ns;
};

/* One reading of a file. */
struct look {
	uint64_t tsc; /* just before */
	struct stat status;
	uint64_t hash;
	bool writable, mapped, watched;
};

static int open_watches(void)
{
	int control = open(PTMOD_CONTROL_PATH, O_RDWR | O_CLOEXEC), fd;

	if (control < 0)
		return -1;
	fd = ioctl(control, PTMOD_IOC_OPEN_WATCHES, 0);
	close(control);
	return fd;
}

struct file_versions *file_versions_open(const struct file_store *store)
{
	struct file_versions *versions = malloc(sizeof(*versions));

	if (versions)
		*versions = (struct file_versions){ .store = *store,
						    .watch_fd = open_watches(),
						    .lock = PTHREAD_MUTEX_INITIALIZER,
						    .began_tsc = tsc_now() };
	return versions;
}

static void close_file(struct tracked_file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	file->fd = -1;
}

void file_versions_close(struct file_versions *versions)
{
	if (!versions)
		return;
	vec_for_each(file, &versions->files)
		close_file(*file);
	if (versions->watch_fd >= 0)
		close(versions->watch_fd);
	roots_free(&versions->roots);
	map_free(&versions->by_inode);
	map_free(&versions->by_key);
	vec_free(&versions->files);
	vec_free(&versions->restless);
	pool_free(&versions->pool);
	free(versions);
}

void file_versions_set_clock(struct file_versions *versions, const struct sideband *clock)
{
	pthread_mutex_lock(&versions->lock);
	versions->clock = *clock;
	pthread_mutex_unlock(&versions->lock);
}

static uint64_t wall_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return timespec_ns(&now);
}

static uint64_t wall_ns_at(const struct file_versions *versions, uint64_t tsc)
{
	const struct sideband *clock = &versions->clock;

	if (!clock->clock.mult)
		return wall_ns();
	return wall_ns() - (clock_to_ns(clock, tsc_now()) - clock_to_ns(clock, tsc));
}

/* A change time is that of the last tick, which may be late; some file systems keep seconds. */
static uint64_t latest_change_ns(const struct stat *status)
{
	struct timespec tick;

	clock_getres(CLOCK_REALTIME_COARSE, &tick);
	return timespec_ns(&status->st_ctim) +
	       2 * (status->st_ctim.tv_nsec ? timespec_ns(&tick) : NS_PER_SECOND);
}

/* Since when a file at rest has been as @look found it; 0 if since before the recording. */
static uint64_t at_rest_since(const struct file_versions *versions, const struct look *look)
{
	uint64_t changed = latest_change_ns(&look->status), then = wall_ns_at(versions, look->tsc);
	const struct sideband *clock = &versions->clock;

	if (!clock->clock.mult || changed < wall_ns_at(versions, versions->began_tsc))
		return 0;
	return changed >= then ?
		       look->tsc :
		       clock_to_tsc(clock, clock_to_ns(clock, look->tsc) - (then - changed));
}

static bool same_time(const struct timespec *a, const struct timespec *b)
{
	return a->tv_sec == b->tv_sec && a->tv_nsec == b->tv_nsec;
}

static bool same_writes(const struct stat *a, const struct stat *b)
{
	return a->st_size == b->st_size && same_time(&a->st_mtim, &b->st_mtim);
}

static bool same_identity(const struct stat *a, const struct stat *b)
{
	return same_writes(a, b) && same_time(&a->st_ctim, &b->st_ctim);
}

static bool can_store(const struct stat *status)
{
	return status->st_size && (uint64_t)status->st_size <= IMAGE_MAX_FILE;
}

static uint64_t hash_file(int fd, const struct stat *status)
{
	uint64_t hash = status->st_size;
	uint8_t bytes[32 << 10];
	ssize_t got = can_store(status);

	for (off_t at = 0; got > 0 && at < status->st_size; at += got) {
		got = pread(fd, bytes, sizeof(bytes), at);
		hash = hash_bytes(bytes, got > 0 ? got : 0, hash);
	}
	return hash;
}

/* The watch comes first, so that a write from now on fires it or has been counted as a writer. */
static struct look begin_look(const struct file_versions *versions, const struct tracked_file *file)
{
	struct ptmod_file_watch watch = { sizeof(watch), file->fd, file->index, 0 };
	struct look look = { .watched = !ioctl(versions->watch_fd, PTMOD_IOC_WATCH_FILE, &watch) };
	int seals = fcntl(file->fd, F_GET_SEALS);

	look.tsc = tsc_now();
	look.writable = watch.flags & PTMOD_FILE_WRITABLE && !(seals > 0 && seals & F_SEAL_WRITE);
	look.mapped = !look.watched || watch.flags & PTMOD_FILE_MAPPED;
	fstat(file->fd, &look.status);
	return look;
}

/* From @since on the file is unknown, and from @tsc on it has content @number, unless that is 0. */
static void report(struct file_versions *versions, struct tracked_file *file, uint64_t since,
		   uint64_t tsc, uint64_t number)
{
	struct sideband record = {
		.type = SIDEBAND_FILE_CHANGE,
		.cpu = -1,
		.pid = file->map.pid,
		.tid = -1,
		.tsc = tsc,
		.change = { file->name, since, number },
		.name = file->map.name,
		.bytes = file->id.bytes,
		.nr_bytes = number ? file->id.size : 0,
	};

	file->has_history = true;
	versions->store.record(versions->store.arg, &record);
}

/* The content is not known to have held beyond file->checked. */
static void end_content(struct file_versions *versions, struct tracked_file *file)
{
	if (!file->known)
		return;
	if (!file->has_history)
		report(versions, file, 0, 0, file->number);
	report(versions, file, file->checked, file->checked, 0);
	file->known = false;
}

static void unsettle(struct file_versions *versions, struct tracked_file *file)
{
	if (!file->at_rest)
		return;
	file->at_rest = false;
	file->due_ns = 0;
	if (vec_push(&versions->restless, file))
		end_content(versions, file);
}

static void take_fired_watches(struct file_versions *versions)
{
	struct ptmod_file_change change = { .size = sizeof(change) };

	while (!ioctl(versions->watch_fd, PTMOD_IOC_GET_FILE_CHANGE, &change)) {
		struct tracked_file *file = versions->files.at[change.number];

		if (file->copying)
			file->fired = change.tsc;
		else if (file->at_rest && file->known)
			file->checked = max_u64(file->checked, change.tsc);
		if (!file->copying)
			unsettle(versions, file);
	}
}

static uint64_t *slot_of(struct file_versions *versions, enum key_kind kind, uint64_t key)
{
	return map_insert(&versions->by_key, kind, key);
}

static void store(const struct file_versions *versions, const struct tracked_file *file,
		  const struct look *look)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%.*s", mapped_path_length(file->map.name), file->map.name);
	versions->store.copy(versions->store.arg,
			     &(struct file_copy){ file->number, look->status.st_size, file->fd,
						  file->map.pid, path });
}

/* Whether what was read since @look began is one content. @silent: the watch has not fired. */
static bool stood_still(const struct tracked_file *file, const struct look *look, bool silent)
{
	struct stat now;

	return !fstat(file->fd, &now) && same_writes(&now, &look->status) &&
	       ((silent && !look->writable && same_identity(&now, &look->status)) ||
		hash_file(file->fd, &look->status) == look->hash);
}

static void adopt_look(struct tracked_file *file, const struct look *look)
{
	file->status = look->status;
	file->hash = look->hash;
	file->at_rest = !look->writable;
	file->unseen = !look->watched || file_changes_unseen(file->fd);
}

/* file->number has been stored. A watch that fires from here on is found by the next check. */
static void begin_content(struct file_versions *versions, struct tracked_file *file,
			  const struct look *look, bool whole)
{
	/* Stores through a mapping need not move the change time, so after a writer it is no help. */
	uint64_t from =
		look->writable || file->has_history ? look->tsc : at_rest_since(versions, look);
	uint64_t *number = whole ? slot_of(versions, KEY_CONTENT, look->hash) : NULL;

	if (!whole || from || file->has_history)
		report(versions, file, file->checked, max_u64(from, file->checked),
		       whole ? file->number : 0);
	if (number)
		*number = file->number;
	file->known = whole;
	file->at_rest &= whole;
	if (whole)
		file->checked = look->tsc;
}

/* Reads a file that is open, and stores it if it is new and there is a use for it. */
static void examine(struct file_versions *versions, struct tracked_file *file, bool wanted)
{
	struct look look = begin_look(versions, file);
	bool unchanged, is_new;
	const uint64_t *number;

	look.hash = hash_file(file->fd, &look.status);
	unchanged = look.hash == file->hash && same_writes(&look.status, &file->status);
	adopt_look(file, &look);
	if (file->known && unchanged) {
		file->checked = look.tsc;
		if (look.mapped || !look.writable)
			return;
	}
	end_content(versions, file);
	/* Nothing can run it until a new map brings it back. */
	file->at_rest |= !wanted && !look.mapped;
	if (!wanted && (!look.mapped || (look.writable && !unchanged)))
		return;
	number = map_find(&versions->by_key, KEY_CONTENT, look.hash);
	is_new = !number || !*number;
	if (is_new && look.writable && file->number && file->open_copies++ >= MAX_OPEN_COPIES)
		return;
	file->id = file_build_id(file->fd);
	file->number = is_new ? versions->store.new_number(versions->store.arg) : *number;
	if (is_new)
		store(versions, file, &look);
	begin_content(versions, file, &look, stood_still(file, &look, false));
}

static void check_restless(struct file_versions *versions, struct tracked_file *file)
{
	uint64_t before = monotonic_ns();

	if (file->fd < 0)
		file->fd = open_mapped(&versions->roots, &file->map);
	if (file->fd >= 0) {
		examine(versions, file, false);
	} else {
		/* Only a new map can lead to it again. */
		end_content(versions, file);
		file->at_rest = true;
	}
	file->due_ns = before + (monotonic_ns() - before) * READING_SHARE;
}

static void check_all_restless(struct file_versions *versions, bool thorough)
{
	uint64_t now = monotonic_ns();

	for (size_t i = versions->restless.len; i--;) {
		struct tracked_file *file = versions->restless.at[i];

		if (!file->at_rest && (thorough || file->due_ns <= now))
			check_restless(versions, file);
		if (!file->at_rest)
			continue;
		close_file(file);
		versions->restless.at[i] = versions->restless.at[--versions->restless.len];
	}
}

/* A file that its path no longer leads to is out of others' reach too. */
static void check_by_path(struct file_versions *versions, struct tracked_file *file)
{
	uint64_t tsc = tsc_now();
	struct stat now;

	if (stat(file->map.name, &now) || now.st_dev != file->status.st_dev ||
	    now.st_ino != file->status.st_ino || same_identity(&now, &file->status))
		file->checked = tsc;
	else
		unsettle(versions, file);
}

void file_versions_check(struct file_versions *versions, bool thorough)
{
	bool by_path;

	pthread_mutex_lock(&versions->lock);
	take_fired_watches(versions);
	by_path = thorough || monotonic_ns() >= versions->stat_due_ns;
	if (by_path)
		versions->stat_due_ns = monotonic_ns() + STAT_INTERVAL_NS;
	for (size_t i = 0; by_path && i < versions->files.len; i++) {
		struct tracked_file *file = versions->files.at[i];

		if (!file->copying && file->at_rest && file->known && file->unseen)
			check_by_path(versions, file);
	}
	check_all_restless(versions, thorough);
	pthread_mutex_unlock(&versions->lock);
}

static uint64_t note_missing(struct file_versions *versions, const struct sideband *map, int error)
{
	uint64_t key = hash_bytes(map->name, strlen(map->name),
				  hash_bytes(map->bytes, map->nr_bytes, map->map.inode));
	uint64_t *number = slot_of(versions, KEY_MISSING, key);
	char text[SIDEBAND_MAX_NAME];

	if (number && *number)
		return *number;
	key = versions->store.new_number(versions->store.arg);
	if (number)
		*number = key;
	snprintf(
		text, sizeof(text),
		"%s is not in the recording: %s; put the file that ran under a directory and give that with --sysroot",
		map->name,
		error == -ESTALE ? "it was replaced before it could be copied" :
		error == -ENOENT ? "it was gone before it could be copied" :
				   strerror(-error));
	versions->store.record(versions->store.arg,
			       &(struct sideband){ SIDEBAND_FILE, .name = text,
						   .file = { .number = key, .owner = key } });
	return key;
}

/* Files on different devices can have one inode number. */
static uint64_t take_name(struct file_versions *versions, uint64_t inode)
{
	for (uint64_t name = inode;; name += 1ull << NAME_SHIFT) {
		uint64_t *taken = slot_of(versions, KEY_NAME, name);

		if (!taken || (name && !(*taken)++))
			return name;
	}
}

/* An inode with another generation is another file. NULL for lack of memory. */
static struct tracked_file *track(struct file_versions *versions, const struct sideband *map,
				  const struct stat *status)
{
	uint64_t *slot = map_insert(&versions->by_inode, status->st_dev, status->st_ino);
	struct tracked_file *file = slot ? (struct tracked_file *)(uintptr_t)*slot : NULL;
	uint32_t generation = map->origin.generation;

	if (!slot || (file && (!generation || !file->map.origin.generation ||
			       generation == file->map.origin.generation)))
		return file;
	file = pool_alloc(&versions->pool, sizeof(*file));
	if (!file || vec_push(&versions->files, file))
		return NULL;
	*slot = (uintptr_t)file;
	file->fd = -1;
	file->index = versions->files.len - 1;
	file->name = take_name(versions, map->map.inode ?: status->st_ino);
	file->at_rest = true;
	return file;
}

static void keep_map(struct file_versions *versions, struct tracked_file *file,
		     const struct sideband *map)
{
	const char *name = pool_intern(&versions->pool, map->name, strlen(map->name));

	file->map = *map;
	file->map.name = name ?: "";
	file->map.nr_bytes = 0;
}

/* Whether it may have the content of a file so far, as in two containers of one image. */
static bool looks_familiar(struct file_versions *versions, const struct tracked_file *file,
			   const struct stat *status)
{
	uint64_t *seen = slot_of(versions, KEY_LOOKS,
				 hash_bytes(file->id.bytes, file->id.size, status->st_size));

	return seen && (*seen)++;
}

/* Takes @fd over. Returns whether the file is to be copied later. */
static bool take_opened(struct file_versions *versions, struct tracked_file *file, int fd,
			const struct stat *status)
{
	if (file->known && file->at_rest && same_identity(status, &file->status)) {
		close(fd);
		return false;
	}
	close_file(file);
	file->fd = fd;
	if (!file->number) {
		file->id = file_build_id(fd);
		file->copying = !looks_familiar(versions, file, status);
	}
	if (file->copying) {
		file->number = versions->store.new_number(versions->store.arg);
		return true;
	}
	/* With its watch silent, the old content held for as long as the inode was that file. */
	if (file->known && file->at_rest && !file->unseen && !same_writes(status, &file->status))
		file->checked = max_u64(
			file->checked,
			at_rest_since(versions, &(struct look){ tsc_now(), .status = *status }));
	unsettle(versions, file);
	examine(versions, file, true);
	check_all_restless(versions, false);
	return false;
}

static uint64_t *slot_of_map(struct file_versions *versions, const struct sideband *map)
{
	uint64_t key[] = { map->origin.device, map->map.inode, map->origin.generation };

	return slot_of(versions, KEY_MAP,
		       hash_bytes(map->name, mapped_path_length(map->name),
				  hash_bytes(key, sizeof(key), 0)));
}

/* The file of an earlier map that said the same, if no other file can say that. */
static struct tracked_file *recognise(struct file_versions *versions, const struct sideband *map)
{
	const uint64_t *slot = map->origin.generation ? slot_of_map(versions, map) : NULL;

	return slot ? (struct tracked_file *)(uintptr_t)*slot : NULL;
}

/* NULL with *@error set if it cannot be had. */
static struct tracked_file *find_file(struct file_versions *versions, const struct sideband *map,
				      bool *copy_later, int *error)
{
	struct tracked_file *file = recognise(versions, map);
	struct stat status = { 0 };
	uint64_t *slot;
	int fd;

	if (file && (file->copying || (file->known && file->at_rest && !file->unseen &&
				       file->status.st_dev == map->origin.device)))
		return file;
	roots_remember(&versions->roots, map->pid);
	fd = open_mapped(&versions->roots, map);
	*error = fd < 0 ? fd : -ENOMEM;
	if (fd < 0)
		return file;
	fstat(fd, &status);
	file = track(versions, map, &status);
	if (!file || file->copying) {
		close(fd);
		return file;
	}
	slot = slot_of_map(versions, map);
	if (slot)
		*slot = (uintptr_t)file;
	keep_map(versions, file, map);
	*copy_later = take_opened(versions, file, fd, &status);
	return file;
}

struct tracked_file *file_versions_add_map(struct file_versions *versions,
					   const struct sideband *map)
{
	struct sideband record = *map;
	struct tracked_file *file;
	bool copy_later = false;
	int error = 0;

	pthread_mutex_lock(&versions->lock);
	take_fired_watches(versions);
	record.origin.wall_ns = wall_ns_at(versions, map->tsc ?: tsc_now());
	file = find_file(versions, &record, &copy_later, &error);
	if (file) {
		record.map.object = file->number;
		record.map.inode = file->name;
		record.bytes = file->id.bytes;
		record.nr_bytes = file->id.size;
	} else {
		record.map.object = note_missing(versions, map, error);
		record.map.inode = 0;
	}
	versions->store.record(versions->store.arg, &record);
	pthread_mutex_unlock(&versions->lock);
	return copy_later ? file : NULL;
}

void file_versions_copy(struct file_versions *versions, struct tracked_file *file)
{
	struct look look = begin_look(versions, file);

	look.hash = hash_file(file->fd, &look.status);
	store(versions, file, &look);

	pthread_mutex_lock(&versions->lock);
	take_fired_watches(versions);
	file->copying = false;
	adopt_look(file, &look);
	begin_content(versions, file, &look, stood_still(file, &look, !file->fired));
	if (file->at_rest && !file->fired) {
		close_file(file);
	} else {
		file->at_rest = true;
		unsettle(versions, file);
	}
	pthread_mutex_unlock(&versions->lock);
}

int file_versions_open_mapped(struct file_versions *versions, const struct sideband *map)
{
	int fd;

	pthread_mutex_lock(&versions->lock);
	fd = open_mapped(&versions->roots, map);
	pthread_mutex_unlock(&versions->lock);
	return fd;
}
