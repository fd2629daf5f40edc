// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * perf's jitdump files. The file is the object, and each function in it is a mapping of its own,
 * so a function's address is its offset in the file.
 */
#include <fnmatch.h>
#include <unistd.h>

#include "image/functions.h"
#include "image/image_private.h"

#define JITDUMP_MAGIC 0x4a695444
#define JITDUMP_TIME_IS_TSC 0x1
#define V8_PAD 0xdeadbeef
/* V8 adds the size of an ELF header to each line's address, as perf inject once needed. */
#define V8_LINE_BIAS 64
/* node 20 frees a script's name before it writes it, and malloc overwrites this much of it. */
#define V8_FREED_BYTES 16
#define RECORD_ALIGNMENT 8
#define YEAR_2010 1262304000 /* in seconds of the wall clock */
#define MAX_NS_TO_FIRST_RECORD 3600000000000ull

enum {
	JIT_LOAD,
	JIT_MOVE,
	JIT_DEBUG_INFO
};

struct jit_header {
	uint32_t magic, version, size, machine, pad, pid;
	uint64_t time, flags;
};

struct jit_record {
	uint32_t kind, size;
	uint64_t time;
};

/* The name and the code follow. */
struct jit_load {
	uint32_t pid, tid;
	uint64_t vma, address, size, index;
};

struct jit_move {
	uint32_t pid, tid;
	uint64_t vma, old_address, address, size, index;
};

/* Each is followed by the name of its file. */
struct jit_line {
	uint64_t address;
	uint32_t line, discriminator;
};

struct jit_reader {
	const struct jitdump *dump;
	struct object *object;
	struct jit_header header;
	uint64_t start_time; /* on the records' clock, about when the file was mapped */
	uint64_t line_bias;
	struct map loads; /* the mapping of each function, by its index */
	const uint8_t *lines, *lines_end; /* that belong to the next function */
	uint64_t nr_lines;
	struct ptmod_error *err;
};

bool is_jitdump(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && !fnmatch("jit-[0-9]*.dump", slash + 1, 0);
}

/* It reads and does not map, as the file's owner could cut it short meanwhile. */
uint64_t jitdump_count_placements(int fd, uint64_t size)
{
	uint64_t count = 0, first = 0, end = 0;
	struct jit_header header;
	struct jit_record record;
	uint8_t window[16 << 10];

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header))
		return 0;
	for (uint64_t at = header.size; at + sizeof(record) <= size; at += record.size) {
		if (at + sizeof(record) > end) {
			ssize_t got = pread(fd, window, sizeof(window), (off_t)at);

			if (got < (ssize_t)sizeof(record))
				break;
			first = at;
			end = at + got;
		}
		memcpy(&record, window + (at - first), sizeof(record));
		if (record.size < sizeof(record))
			break;
		count += record.kind == JIT_LOAD || record.kind == JIT_MOVE;
	}
	return count;
}

static uint64_t scale(uint64_t value, uint64_t times, uint64_t over)
{
	return over ? (unsigned __int128)value * times / over : 0;
}

/* Between two readings of both clocks. perf takes none; there the file's mmap has to do. */
static uint64_t time_to_tsc(const struct jit_reader *reader, uint64_t time)
{
	const struct image *image = reader->object->image;
	const struct history *readings = histories_find(&image->monotonic, 0);
	const struct history_entry *before, *after;

	if (reader->header.flags & JITDUMP_TIME_IS_TSC)
		return reader->dump->tsc || readings ? time : 0;
	if (!readings || readings->entries.len < 2)
		return reader->dump->tsc + scale(time - min_u64(time, reader->start_time),
						 image->info->tsc_hz, 1000000000);
	before = history_at(readings, time, NULL);
	if (time < before->tsc)
		return 0;
	if (before == &readings->entries.at[readings->entries.len - 1])
		before--;
	after = before + 1;
	return before->number +
	       scale(time - before->tsc, after->number - before->number, after->tsc - before->tsc);
}

static int place(struct jit_reader *reader, uint64_t time, uint64_t address, uint64_t size,
		 uint64_t offset)
{
	struct object *object = reader->object;
	size_t limit = limit_for(object->image->info, IMAGE_MAX_MAPPINGS);
	struct sideband placed = {
		.pid = object->pid,
		.tsc = time_to_tsc(reader, time),
		.map = { .address = address, .size = size, .offset = offset },
	};

	if (object->image->nr_jit_placements++ >= limit)
		return error_too_many(object->image->info, "loads and moves of JIT code", limit,
				      reader->err);
	return image_map(object, &object->image->jit, &placed, NULL, reader->err);
}

/* Whether the entries fill their record, if each name ends at its first NUL. */
static bool lines_are_intact(const struct jit_reader *reader)
{
	const uint8_t *at = reader->lines, *end = reader->lines_end;

	for (uint64_t i = 0; i < reader->nr_lines; i++) {
		if (end - at <= (ptrdiff_t)sizeof(struct jit_line))
			return false;
		at += sizeof(struct jit_line);
		at += min_u64(end - at, strnlen((const char *)at, end - at) + 1);
	}
	return end - at < RECORD_ALIGNMENT;
}

struct script {
	const char *path; /* not terminated; NULL if unknown */
	size_t length;
	bool may_inline;
};

/* V8 calls a function "JS:*NAME PATH:LINE:COLUMN". NAME and PATH can both have spaces. */
static struct script script_of(const struct jit_reader *reader, const char *name)
{
	size_t size = reader->lines_end - reader->lines;
	const char *end = strrchr(name, ':'), *tier = strchr(name, ':');

	end = end ? memrchr(name, ':', end - name) : NULL;
	for (const char *at = name; end && (at = memchr(at, ' ', end - at));) {
		size_t length = end - ++at, stride = sizeof(struct jit_line) + length + 1;

		if (size / stride == reader->nr_lines && size % stride < RECORD_ALIGNMENT)
			return (struct script){ at, length, tier[1] != '^' && tier[1] != '~' };
	}
	return (struct script){ 0 };
}

/* Optimised code has lines of other scripts too, so there the base name must be left. */
static bool is_script(const struct script *script, const char *freed)
{
	size_t lost = min_u64(script->length, V8_FREED_BYTES), left = script->length - lost;

	return !freed[script->length] && !memcmp(freed + lost, script->path + lost, left) &&
	       (!script->may_inline || memchr(freed + lost, '/', left));
}

static int add_lines(struct jit_reader *reader, const struct jit_load *load, const char *name,
		     uint64_t offset)
{
	const uint8_t *at = reader->lines, *end = reader->lines_end;
	struct object *object = reader->object;
	size_t first = object->lines.len;
	struct script script = { 0 };

	if (at && reader->line_bias && !lines_are_intact(reader)) {
		script = script_of(reader, name);
		at = script.path ? at : NULL;
	}
	reader->lines = NULL;
	while (at && end - at > (ptrdiff_t)sizeof(struct jit_line)) {
		const char *file = (const char *)at + sizeof(struct jit_line);
		size_t length =
			script.path ? script.length : strnlen(file, end - (const uint8_t *)file);
		struct ptmod_line line = { .statement = true };
		struct jit_line entry;

		memcpy(&entry, at, sizeof(entry));
		at += min_u64(end - at, sizeof(entry) + length + 1);
		entry.address -= reader->line_bias;
		if (entry.address - load->address >= load->size)
			continue;
		line.address = offset + (entry.address - load->address);
		line.size = offset + load->size - line.address;
		line.line = entry.line;
		if (object->lines.len > first) {
			struct ptmod_line *before = &object->lines.at[object->lines.len - 1];

			if (line.address <= before->address)
				continue;
			before->size = min_u64(before->size, line.address - before->address);
		}
		if (script.path && !is_script(&script, file))
			continue;
		line.file = pool_intern(&object->pool, script.path ?: file, length);
		if (!line.file || vec_push(&object->lines, line))
			return -ENOMEM;
	}
	return 0;
}

static int read_load(struct jit_reader *reader, uint64_t time, const uint8_t *body, size_t size)
{
	const char *name = (const char *)body + sizeof(struct jit_load);
	struct object *object = reader->object;
	struct jit_load load;
	uint64_t offset, *slot;
	size_t length;
	int number;

	if (size <= sizeof(load))
		return 0;
	memcpy(&load, body, sizeof(load));
	length = strnlen(name, size - sizeof(load));
	if (!load.size || load.size >= size - sizeof(load) - length)
		return 0;
	offset = (const uint8_t *)name + length + 1 - object->file.blob.bytes;
	number = place(reader, time, load.address, load.size, offset);
	if (number < 0)
		return number;
	slot = map_insert(&reader->loads, load.index, 0);
	if (!slot || functions_append(object, name, offset, load.size) ||
	    add_lines(reader, &load, name, offset))
		return error_nomem(reader->err);
	*slot = number;
	return 0;
}

static int read_move(struct jit_reader *reader, uint64_t time, const uint8_t *body, size_t size)
{
	const struct ptmod_mapping *old;
	struct jit_move move;
	const uint64_t *slot;
	int number;

	if (size < sizeof(move))
		return 0;
	memcpy(&move, body, sizeof(move));
	slot = map_find(&reader->loads, move.index, 0);
	if (!slot)
		return 0;
	old = mapping_get(reader->object->image, *slot);
	number = place(reader, time, move.address, old->last - old->first + 1, old->offset);
	return number < 0 ? number : 0;
}

/* A program that was killed leaves its last record cut; that is no error. */
static int read_records(struct jit_reader *reader)
{
	struct blob *blob = &reader->object->file.blob;
	struct jit_record record;
	int ret = 0;

	for (uint64_t at = reader->header.size; !ret; at += record.size) {
		const uint8_t *bytes = blob_get(blob, at, sizeof(record));
		size_t size;

		if (!bytes)
			break;
		memcpy(&record, bytes, sizeof(record));
		if (record.size < sizeof(record) || !blob_get(blob, at, record.size))
			break;
		bytes += sizeof(record);
		size = record.size - sizeof(record);
		if (record.kind == JIT_LOAD) {
			ret = read_load(reader, record.time, bytes, size);
		} else if (record.kind == JIT_MOVE) {
			ret = read_move(reader, record.time, bytes, size);
		} else if (record.kind == JIT_DEBUG_INFO && size > 2 * sizeof(uint64_t)) {
			reader->lines = bytes + 2 * sizeof(uint64_t); /* after address and count */
			reader->lines_end = bytes + size;
			reader->nr_lines = load_le(bytes + sizeof(uint64_t), sizeof(uint64_t));
		}
	}
	return ret;
}

/* V8 and CPython date the header in microseconds of the wall clock, unlike the records. */
static void detect_dialect(struct jit_reader *reader)
{
	const struct jit_header *header = &reader->header;
	struct jit_record first = { .time = header->time };
	const uint8_t *bytes = blob_get(&reader->object->file.blob, header->size, sizeof(first));
	bool other_clock;

	if (bytes)
		memcpy(&first, bytes, sizeof(first));
	other_clock = first.time - header->time > MAX_NS_TO_FIRST_RECORD;
	reader->start_time = other_clock ? first.time : header->time;
	if (header->pad == V8_PAD || (other_clock && header->time / 1000000 > YEAR_2010))
		reader->line_bias = V8_LINE_BIAS;
}

int jitdump_read(struct image *image, const struct jitdump *dump, struct ptmod_error *err)
{
	struct jit_reader reader = { .dump = dump, .object = dump->object, .err = err };
	struct object *object = dump->object;
	const uint8_t *header;
	int ret;

	object_load_code(object);
	object->loaded[OBJECT_FUNCTIONS] = true;
	header = blob_get(&object->file.blob, 0, sizeof(reader.header));
	if (header)
		memcpy(&reader.header, header, sizeof(reader.header));
	if (object->problem) {
		warnings_add(image->warnings, "%s", object->problem);
		return 0;
	}
	if (reader.header.magic != JITDUMP_MAGIC || reader.header.size < sizeof(reader.header)) {
		warnings_add(image->warnings,
			     "%s is not a jitdump file, so its code cannot be decoded",
			     object->public.path);
		return 0;
	}
	detect_dialect(&reader);
	ret = read_records(&reader);
	map_free(&reader.loads);
	return ret;
}
