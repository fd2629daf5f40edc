// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The search follows gdb's: by build ID under /usr/lib/debug, then by .gnu_debuglink beside the
 * file; last comes perf's cache. Link names come from untrusted files, so only regular files are
 * opened. They are read and not mapped, as the recorder must survive one that shrinks.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "image/debug_file.h"
#include "util/base.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define CRC32_POLYNOMIAL 0xedb88320

struct wanted {
	struct debug_search *search;
	struct build_id id;
	const char *link; /* a file name, or NULL */
	uint32_t crc; /* counts if there is no build ID */
	const struct blob *owner;
	bool supplementary; /* @id is the checksum in its .debug_sup */
};

bool elf_file_has_dwarf(struct elf_file *file)
{
	GElf_Shdr header;

	return (elf_file_section(file, ".debug_info", &header) ||
		elf_file_section(file, ".zdebug_info", &header)) &&
	       header.sh_type != SHT_NOBITS;
}

bool is_unused_debug_section(const char *name)
{
	static const char *const unused[] = {
		".debug_loc",	  ".debug_mac",	  ".debug_pub",
		".debug_gnu_pub", ".debug_names", ".gdb_index",
	};

	for (size_t i = 0; i < ARRAY_SIZE(unused); i++) {
		if (!strncmp(name, unused[i], strlen(unused[i])))
			return true;
	}
	return false;
}

bool build_id_cache_path(char path[PATH_MAX], const struct build_id *id)
{
	const char *cache = secure_getenv("PERF_BUILDID_DIR"), *home = secure_getenv("HOME");
	char text[BUILD_ID_TEXT_SIZE];

	if (!id->size || (!cache && !home))
		return false;
	build_id_text(id, text);
	return snprintf(path, PATH_MAX, "%s%s/.build-id/%.2s/%s", cache ? cache : home,
			cache ? "" : "/.debug", text, text + 2) < PATH_MAX;
}

uint32_t debug_file_crc(const struct blob *blob)
{
	uint32_t table[256], crc = UINT32_MAX;

	for (uint32_t i = 0; i < ARRAY_SIZE(table); i++) {
		table[i] = i;
		for (int bit = 0; bit < 8; bit++)
			table[i] = table[i] >> 1 ^ (table[i] & 1 ? CRC32_POLYNOMIAL : 0);
	}
	for (uint64_t i = 0; i < blob->size; i++)
		crc = crc >> 8 ^ table[(uint8_t)crc ^ blob->bytes[i]];
	return ~crc;
}

/* .debug_sup holds a version, which end of the link this is, a name, and a checksum's size. */
static const char *read_sup(struct elf_file *file, bool supplementary, struct build_id *checksum)
{
	GElf_Shdr header;
	Elf_Data *data = elf_file_data(file, elf_file_section(file, ".debug_sup", &header));
	const uint8_t *bytes, *end;
	size_t left;

	if (!data || data->d_size < 5)
		return NULL;
	bytes = data->d_buf;
	end = memchr(bytes + 3, 0, data->d_size - 4);
	if (!end || bytes[2] != supplementary)
		return NULL;
	left = bytes + data->d_size - (end + 2);
	*checksum = build_id_from(end + 2, min_u64(end[1], left));
	return (const char *)bytes + 3;
}

static bool is_wanted(const struct wanted *wanted, struct elf_file *file)
{
	struct build_id id = elf_file_build_id(file);

	if (wanted->supplementary)
		return read_sup(file, true, &id) && build_id_equal(&id, &wanted->id);
	if (!wanted->id.size)
		return blob_get(&file->blob, 0, file->blob.size) &&
		       debug_file_crc(&file->blob) == wanted->crc;
	/* A link often has the name of the stripped file itself. */
	return build_id_equal(&id, &wanted->id) && file->blob.size != wanted->owner->size;
}

static __printf(2, 3) bool try_path(const struct wanted *wanted, const char *format, ...)
{
	char *path = wanted->search->found;
	struct elf_file file = { 0 };
	va_list args;
	bool good;
	int fd;

	va_start(args, format);
	good = vsnprintf(path, PATH_MAX, format, args) < PATH_MAX;
	va_end(args);
	fd = good ? open_regular(path) : -1;
	if (fd < 0)
		return false;
	good = !blob_read_fd(&file.blob, fd) && elf_file_parse(&file) && is_wanted(wanted, &file);
	elf_file_close(&file);
	close(fd);
	return good;
}

static bool try_root(const struct wanted *wanted, const char *root)
{
	const char *path = wanted->search->path, *link = wanted->link;
	const char *slash = strrchr(path, '/');
	int length = slash ? (int)(slash + 1 - path) : 0;
	char id[BUILD_ID_TEXT_SIZE];

	build_id_text(&wanted->id, id);
	if (*id &&
	    (try_path(wanted, "%s" DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", root, id, id + 2) ||
	     (*root && try_path(wanted, "%s/.build-id/%.2s/%s.debug", root, id, id + 2))))
		return true;
	if (!link)
		return false;
	if (*link == '/')
		return try_path(wanted, "%s%s", root, link);
	return try_path(wanted, "%s%.*s%s", root, length, path, link) ||
	       try_path(wanted, "%s%.*s.debug/%s", root, length, path, link) ||
	       try_path(wanted, "%s" DEBUG_DIRECTORY "%.*s%s", root, length, path, link) ||
	       (*root && try_path(wanted, "%s/%s", root, link));
}

static bool find(const struct wanted *wanted)
{
	char cache[PATH_MAX];

	return (wanted->search->root && try_root(wanted, wanted->search->root)) ||
	       try_root(wanted, "") ||
	       (build_id_cache_path(cache, &wanted->id) && try_path(wanted, "%s/debug", cache));
}

/* Sets the link's name, and returns the @size bytes that follow it. */
static const uint8_t *read_link(struct wanted *wanted, struct elf_file *file, const char *section,
				size_t *size)
{
	GElf_Shdr header;
	Elf_Data *data = elf_file_data(file, elf_file_section(file, section, &header));
	size_t length = data ? strnlen(data->d_buf, data->d_size) : 0;

	if (!length || length + 1 >= data->d_size)
		return NULL;
	wanted->link = data->d_buf;
	*size = data->d_size - length - 1;
	return (const uint8_t *)wanted->link + length + 1;
}

bool debug_file_find(struct debug_search *search, struct elf_file *file)
{
	struct wanted wanted = { search, elf_file_build_id(file), .owner = &file->blob };
	size_t size;
	const uint8_t *rest = read_link(&wanted, file, ".gnu_debuglink", &size);

	if (rest && size >= sizeof(wanted.crc))
		wanted.crc = load_le(rest + size - sizeof(wanted.crc), sizeof(wanted.crc));
	return !elf_file_has_dwarf(file) && find(&wanted);
}

static bool read_shared_link(struct wanted *wanted, struct elf_file *file)
{
	size_t size;
	const uint8_t *id = read_link(wanted, file, ".gnu_debugaltlink", &size);

	if (id) {
		wanted->id = build_id_from(id, size);
		return true;
	}
	wanted->link = read_sup(file, false, &wanted->id);
	wanted->supplementary = true;
	return wanted->link;
}

bool debug_file_shared_id(struct elf_file *file, struct build_id *id)
{
	struct wanted wanted = { 0 };
	bool linked = read_shared_link(&wanted, file);

	*id = wanted.id;
	return linked;
}

bool debug_file_find_shared(struct debug_search *search, struct elf_file *file)
{
	struct wanted wanted = { search, .owner = &file->blob };

	return read_shared_link(&wanted, file) && find(&wanted);
}
