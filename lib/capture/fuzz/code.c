// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The code is copied once. An object's home is where it first ran, so a fuzzer whose addresses
 * stay the same decodes its trace as it is. Homes never overlap, and never change.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/collect/kcore.h"
#include "capture/fuzz/code.h"
#include "capture/host.h"
#include "capture/proc.h"

#define MAX_OBJECT_SIZE (1ull << 30)

/* Two programs that are not position-independent can have one address. */
#define HOME_STEP (1ull << 40)

static bool is_kernel(const struct fuzz_object *object)
{
	return object->place.fd < 0 && is_kernel_address(object->place.start);
}

static struct ptmod_range home_of(const struct fuzz_object *object)
{
	return (struct ptmod_range){ object->home, object->home + object->length - 1 };
}

static bool overlap(struct ptmod_range a, struct ptmod_range b)
{
	return a.first <= b.last && b.first <= a.last;
}

static bool is_same_file(int fd, int other_fd)
{
	struct stat file, other;

	if (fd < 0 || other_fd < 0)
		return fd == other_fd;
	return !fstat(fd, &file) && !fstat(other_fd, &other) && file.st_dev == other.st_dev &&
	       file.st_ino == other.st_ino;
}

static int add_object(struct fuzz_code *code, const struct filter_symbol *symbol, uint32_t number,
		      const char *name, struct ptmod_error *err)
{
	struct ptmod_place place = symbol->where;
	struct fuzz_object object = { .place = place,
				      .length = symbol->length,
				      .home = place.fd < 0 ? place.start : 0,
				      .key = ptmod_edge_key(number, place.fd < 0 ? 0 : place.start),
				      .has_keys = true };

	if (object.length > MAX_OBJECT_SIZE || (place.fd < 0 && !place.start))
		return error_set(err, -E2BIG,
				 "'%s' is over 1 GiB or starts at 0; name just the code", name);
	vec_for_each(other, &code->objects) {
		if (place.start < other->place.start + other->length &&
		    other->place.start < place.start + object.length &&
		    is_same_file(place.fd, other->place.fd))
			return error_set(err, -EINVAL,
					 "'%s' names code that is traced already; leave it out",
					 name);
	}
	return vec_push(&code->objects, object) ? error_nomem(err) : 0;
}

int fuzz_code_find(struct fuzz_code *code, const struct ptmod_fuzz_opts *opts, int32_t pid,
		   struct ptmod_error *err)
{
	struct symbol_scope scope = { .user = !(opts->flags & PTMOD_FUZZ_NO_USER),
				      .kernel = opts->flags &
						(PTMOD_FUZZ_KERNEL | PTMOD_FUZZ_NO_USER) };
	char usual[32] = "[kernel]";
	int status = 0;

	if (scope.user) {
		snprintf(usual, sizeof(usual), "/proc/%d/exe", pid);
		status = mapped_files_of_process(&scope.objects, pid) ? error_nomem(err) : 0;
	}
	if (!status && scope.kernel)
		status = host_check_kernel_text(err);
	for (size_t i = 0; !status && i < (opts->nr_filters ?: 1); i++) {
		const char *name = opts->nr_filters ? opts->filters[i] : usual;

		status = filter_symbols_add(&code->symbols, &scope, name, false, err);
		while (!status && code->objects.len < code->symbols.list.len)
			status = add_object(code, &code->symbols.list.at[code->objects.len], i,
					    name, err);
	}
	mapped_files_free(&scope.objects);
	return status;
}

static int find_homes(void *arg, struct sideband *map)
{
	struct fuzz_code *code = arg;

	vec_for_each(object, &code->objects) {
		uint64_t skip = object->place.start - map->map.offset;
		struct stat file;

		if (!object->home && skip < map->map.size && !fstat(object->place.fd, &file) &&
		    file.st_ino == map->map.inode)
			object->home = map->map.address + skip;
	}
	return 0;
}

static int compare_homes(const void *left, const void *right)
{
	const struct fuzz_object *a = left, *b = right;

	return compare_u64(a->home, b->home);
}

/* The objects are sorted. Returns the one after the widest hole that no range ends at yet. */
static size_t widest_hole(const struct fuzz_code *code, const bool *starts_range)
{
	const struct fuzz_object *objects = code->objects.at;
	uint64_t widest = 0;
	size_t found = 0;

	for (size_t i = 1; i < code->objects.len; i++) {
		uint64_t hole = objects[i].home - home_of(&objects[i - 1]).last;

		if (!starts_range[i] && hole > widest) {
			widest = hole;
			found = i;
		}
	}
	return found;
}

static int join_objects(struct fuzz_code *code, unsigned int nr_ranges)
{
	bool *starts_range = calloc(code->objects.len, sizeof(*starts_range));
	struct ptmod_ranges *ranges = &code->ranges;

	if (!starts_range)
		return -ENOMEM;
	vec_sort(&code->objects, compare_homes);
	for (unsigned int i = 1; i < nr_ranges; i++)
		starts_range[widest_hole(code, starts_range)] = true;
	for (size_t i = 0; nr_ranges && i < code->objects.len; i++) {
		struct ptmod_range home = home_of(&code->objects.at[i]);
		struct ptmod_ip_range *range;

		if (!i || starts_range[i])
			ranges->ranges[ranges->count++] =
				(struct ptmod_ip_range){ .place = { .fd = -1, .start = home.first },
							 .kind = PTMOD_RANGE_FILTER };
		range = &ranges->ranges[ranges->count - 1];
		range->length = home.last - range->place.start + 1;
	}
	free(starts_range);
	return 0;
}

/* Other code in a shared range is traced too, and must be followed. */
static int add_neighbour(void *arg, struct sideband *map)
{
	struct fuzz_object object = { .place = { .fd = -1, .start = map->map.address },
				      .length = map->map.size,
				      .home = map->map.address };
	struct fuzz_code *code = arg;
	bool is_traced = !code->ranges.count;

	for (uint32_t i = 0; i < code->ranges.count; i++) {
		const struct ptmod_ip_range *range = &code->ranges.ranges[i];
		uint64_t first = range->place.start;

		is_traced |= overlap(home_of(&object),
				     (struct ptmod_range){ first, first + range->length - 1 });
	}
	if (!is_traced || is_kernel(&object) || object.length > MAX_OBJECT_SIZE)
		return 0;
	return vec_push(&code->objects, object);
}

static int share_ranges(struct fuzz_code *code, int32_t pid, unsigned int nr_ranges,
			struct ptmod_error *err)
{
	code->shares_ranges = true;
	proc_each_map(pid, find_homes, code);
	vec_for_each(object, &code->objects) {
		if (!object->home || is_kernel(object))
			return error_set(
				err, -E2BIG,
				"the CPU has %u address ranges for %zu objects, and only user code that is loaded already can share one; trace fewer",
				nr_ranges, code->objects.len);
	}
	if (join_objects(code, nr_ranges) || proc_each_map(pid, add_neighbour, code))
		return error_nomem(err);
	return 0;
}

static bool read_at(int fd, const struct fuzz_object *object)
{
	return pread(fd, object->bytes, object->length, (off_t)object->place.start) ==
	       (ssize_t)object->length;
}

static bool read_object(const struct fuzz_object *object, int32_t pid)
{
	struct live_kcore kcore;
	char path[32];
	bool done;
	int fd;

	if (object->place.fd >= 0)
		return read_at(object->place.fd, object);
	if (is_kernel(object)) {
		done = !live_kcore_open(&kcore) &&
		       live_kcore_read(&kcore, object->place.start, object->bytes, object->length);
		live_kcore_close(&kcore);
		return done;
	}
	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	done = read_at(fd, object);
	close_fd(&fd);
	return done;
}

static int add_to_decoder(const struct fuzz_code *code, struct ptmod_error *err)
{
	VEC(struct ptmod_edge_range) keys = { 0 };
	int status = 0;

	vec_for_each(object, &code->objects) {
		struct ptmod_code_opts opts = { .size = sizeof(opts),
						.bytes = object->bytes,
						.nr_bytes = object->length,
						.address = object->home };
		struct ptmod_edge_range range = { object->home, home_of(object).last, object->key };

		if (!status && object->home)
			status = ptmod_trace_add_code(code->trace, &opts, err);
		if (!status && object->home && object->has_keys && vec_push(&keys, range))
			status = error_nomem(err);
	}
	status = status ?: ptmod_edges_set_keys(code->edges, keys.at, keys.len, err);
	vec_free(&keys);
	return status;
}

static void close_decoder(struct fuzz_code *code)
{
	ptmod_edges_close(code->edges);
	ptmod_trace_close(code->trace);
	code->edges = NULL;
	code->trace = NULL;
}

static int open_decoder(struct fuzz_code *code, struct ptmod_error *err)
{
	struct ptmod_trace_opts opts = { .size = sizeof(opts), .cpu = code->cpu };
	struct ptmod_decode_opts one_job = { .size = sizeof(one_job), .jobs = 1 };
	int status;

	/* Erratum SKL014 needs the ranges. */
	for (uint32_t i = 0; i < code->ranges.count; i++) {
		const struct ptmod_ip_range *range = &code->ranges.ranges[i];
		uint64_t first =
			code->shares_ranges ? range->place.start : code->objects.at[i].home;

		if (first)
			opts.cpu.filters[opts.cpu.nr_filters++] =
				(struct ptmod_range){ first, first + range->length - 1 };
	}
	close_decoder(code);
	status = ptmod_trace_open_raw(&code->trace, NULL, 0, &opts, err);
	status = status ?: ptmod_edges_open(&code->edges, code->trace, &one_job, err);
	status = status ?: add_to_decoder(code, err);
	if (status)
		close_decoder(code);
	return status;
}

int fuzz_code_choose_ranges(struct fuzz_code *code, int32_t pid, unsigned int nr_ranges,
			    struct ptmod_error *err)
{
	code->ranges.size = sizeof(code->ranges);
	if (code->objects.len > nr_ranges)
		return share_ranges(code, pid, nr_ranges, err);
	vec_for_each(object, &code->objects)
		code->ranges.ranges[code->ranges.count++] = (struct ptmod_ip_range){
			.place = object->place, .length = object->length, .kind = PTMOD_RANGE_FILTER
		};
	return 0;
}

int fuzz_code_copy(struct fuzz_code *code, int32_t pid, struct ptmod_error *err)
{
	vec_for_each(object, &code->objects) {
		object->bytes = malloc(object->length);
		if (!object->bytes)
			return error_nomem(err);
		if (!read_object(object, pid))
			return error_set(
				err, -EIO,
				"cannot read %lu bytes of code at %#llx; name code that is there, and that you may read",
				object->length, object->place.start);
	}
	return open_decoder(code, err);
}

static bool is_vacant(const struct fuzz_code *code, uint64_t first, uint64_t length)
{
	vec_for_each(object, &code->objects) {
		if (object->home &&
		    overlap(home_of(object), (struct ptmod_range){ first, first + length - 1 }))
			return false;
	}
	return true;
}

int fuzz_code_place(struct fuzz_code *code, const struct fuzz_layout *layout,
		    struct ptmod_error *err)
{
	bool at_home = true;

	for (size_t i = 0; !code->shares_ranges && i < code->objects.len; i++) {
		struct fuzz_object *object = &code->objects.at[i];
		uint64_t first = layout->ranges[i].first;

		if (!fuzz_layout_has(layout, code, i)) {
			at_home &= !object->home && !layout->ranges[i].last;
			continue;
		}
		if (unlikely(!object->home)) {
			while (!is_vacant(code, first, object->length))
				first += HOME_STEP;
			object->home = first;
			close_decoder(code);
		}
		at_home &= object->home == layout->ranges[i].first;
	}
	return (likely(code->edges) ? 0 : open_decoder(code, err)) ?: at_home;
}

void fuzz_code_free(struct fuzz_code *code)
{
	close_decoder(code);
	vec_for_each(object, &code->objects)
		free(object->bytes);
	vec_free(&code->objects);
	filter_symbols_free(&code->symbols);
}
