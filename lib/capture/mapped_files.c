// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A program that has not run yet has no maps, so its libraries are looked for as the dynamic linker
 * would. Runs on the caller's thread.
 */
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/mapped_files.h"
#include "capture/proc.h"

#define MAX_OBJECTS 4096
#define DELETED " (deleted)"
#define SYSTEM_DIRECTORIES "/lib64:/usr/lib64:/lib:/usr/lib:/usr/local/lib"

#define CACHE_PATH "/etc/ld.so.cache"
#define CACHE_MAGIC "glibc-ld.so.cache1.1"
#define CACHE_HEADER_SIZE 48
#define CACHE_ENTRY_SIZE 24

/* What the dynamic loader reads of an ELF file. */
struct loadable {
	int fd;
	Elf *elf;
	int elf_class;
	Elf_Data *dynamic;
	size_t strings;
	char origin[PATH_MAX];
};

static void loadable_open(struct loadable *file, const char *path)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	*file = (struct loadable){ .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) };
	if (file->fd < 0)
		return;
	if (realpath(path, file->origin))
		*strrchr(file->origin, '/') = '\0';
	elf_version(EV_CURRENT);
	file->elf = elf_begin(file->fd, ELF_C_READ, NULL);
	file->elf_class = gelf_getclass(file->elf);
	while ((section = elf_nextscn(file->elf, section))) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_DYNAMIC) {
			file->dynamic = elf_getdata(section, NULL);
			file->strings = header.sh_link;
		}
	}
}

static void loadable_close(struct loadable *file)
{
	elf_end(file->elf);
	if (file->fd >= 0)
		close(file->fd);
}

/* The next string with @tag from entry *@index on, or NULL. */
static const char *next_string(const struct loadable *file, int64_t tag, int *index)
{
	GElf_Dyn entry;

	while (file->dynamic && gelf_getdyn(file->dynamic, (*index)++, &entry)) {
		if (entry.d_tag == tag)
			return elf_strptr(file->elf, file->strings, entry.d_un.d_val);
	}
	return NULL;
}

/* The loader passes over a library of the other word size. */
static bool suits(const struct loadable *user, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	uint8_t head[EI_NIDENT];
	bool good;

	if (fd < 0)
		return false;
	good = read(fd, head, sizeof(head)) == sizeof(head) && !memcmp(head, ELFMAG, SELFMAG) &&
	       head[EI_CLASS] == (user->elf_class ?: ELFCLASS64);
	close(fd);
	return good;
}

static size_t origin_length(const char *text)
{
	if (!strncmp(text, "$ORIGIN", 7))
		return 7;
	return strncmp(text, "${ORIGIN}", 9) ? 0 : 9;
}

static char *search_list(const struct loadable *user, const char *list, const char *name)
{
	while (list && *list) {
		size_t length = strcspn(list, ":"), skip = origin_length(list);
		char *path;

		if (asprintf(&path, "%s%.*s/%s", skip ? user->origin : "", (int)(length - skip),
			     list + skip, name) < 0)
			return NULL;
		if (length && suits(user, path))
			return path;
		free(path);
		list += length + !!list[length];
	}
	return NULL;
}

static const char *cache_string(const char *cache, size_t size, size_t field)
{
	size_t offset = load_le(cache + field, 4);

	return offset < size && memchr(cache + offset, 0, size - offset) ? cache + offset : "";
}

static char *search_entries(const struct loadable *user, const char *cache, size_t size,
			    const char *name)
{
	size_t count = min_u64(load_le(cache + strlen(CACHE_MAGIC), 4),
			       (size - CACHE_HEADER_SIZE) / CACHE_ENTRY_SIZE);

	for (size_t i = 0; i < count; i++) {
		size_t entry = CACHE_HEADER_SIZE + i * CACHE_ENTRY_SIZE;
		const char *path = cache_string(cache, size, entry + 8);

		if (!strcmp(cache_string(cache, size, entry + 4), name) && suits(user, path))
			return strdup(path);
	}
	return NULL;
}

static char *search_cache(const struct loadable *user, const char *name)
{
	int fd = open(CACHE_PATH, O_RDONLY | O_CLOEXEC);
	char *cache = MAP_FAILED, *path = NULL;
	const char *start;
	struct stat file;

	if (fd < 0)
		return NULL;
	if (!fstat(fd, &file))
		cache = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	if (cache == MAP_FAILED)
		return NULL;
	/* Before glibc 2.32, a table in an older format came first. */
	start = memmem(cache, file.st_size, CACHE_MAGIC, strlen(CACHE_MAGIC));
	if (start && cache + file.st_size - start >= CACHE_HEADER_SIZE)
		path = search_entries(user, start, cache + file.st_size - start, name);
	munmap(cache, file.st_size);
	return path;
}

/* In the loader's order. */
static char *search_library(const struct loadable *user, const char *name)
{
	const char *run_path = next_string(user, DT_RUNPATH, &(int){ 0 });
	char *path = NULL;

	if (strchr(name, '/'))
		return strdup(name);
	if (!run_path)
		path = search_list(user, next_string(user, DT_RPATH, &(int){ 0 }), name);
	if (!path)
		path = search_list(user, getenv("LD_LIBRARY_PATH"), name);
	if (!path)
		path = search_list(user, run_path, name);
	if (!path)
		path = search_cache(user, name);
	return path ?: search_list(user, SYSTEM_DIRECTORIES, name);
}

/* "libz.so.1" and "libz" both name libz.so.1.2.13. */
static const struct mapped_file *find_listed(const struct mapped_files *objects, const char *name)
{
	const struct mapped_file *near = NULL;
	size_t length = strlen(name);

	vec_for_each(file, &objects->files) {
		if (strncmp(file->name, name, length) != 0)
			continue;
		if (!file->name[length])
			return file;
		if (!near && file->name[length] == '.')
			near = file;
	}
	return near;
}

/* Takes @path over, which may be NULL for lack of memory. */
static int add_file(struct mapped_files *objects, const char *known_as, char *path)
{
	struct mapped_file file = { strdup(basename(known_as)), path };
	int status = path && file.name ? 0 : -ENOMEM;
	bool wanted = !status && objects->files.len < MAX_OBJECTS;

	vec_for_each(other, &objects->files)
		wanted = wanted && strcmp(other->path, path) != 0;
	if (wanted)
		status = vec_push(&objects->files, file);
	if (!wanted || status) {
		free(file.name);
		free(path);
	}
	return status;
}

int mapped_files_of_program(struct mapped_files *objects, const char *path)
{
	int status = add_file(objects, path, strdup(path));

	for (size_t i = 0; !status && i < objects->files.len; i++) {
		struct loadable user;
		const char *name;
		int index = 0;

		loadable_open(&user, objects->files.at[i].path);
		while (!status && (name = next_string(&user, DT_NEEDED, &index))) {
			char *found = search_library(&user, name);

			if (found)
				status = add_file(objects, name, found);
		}
		loadable_close(&user);
	}
	return status;
}

static int add_mapped(void *arg, struct sideband *map)
{
	const char *deleted = strstr(map->name, DELETED);
	char name[PATH_MAX], *path;
	int length;

	if (!map->map.inode)
		return 0;
	snprintf(name, sizeof(name), "%.*s", deleted ? (int)(deleted - map->name) : PATH_MAX - 1,
		 map->name);
	/* This link is right for deleted files and in any container, but needs CAP_SYS_ADMIN. */
	length = asprintf(&path, "/proc/%d/map_files/%llx-%llx", map->pid,
			  (unsigned long long)map->map.address,
			  (unsigned long long)map->map.address + map->map.size);
	if (length >= 0 && access(path, R_OK)) {
		free(path);
		length = asprintf(&path, "/proc/%d/root%s", map->pid, name);
	}
	return add_file(arg, name, length < 0 ? NULL : path);
}

int mapped_files_of_process(struct mapped_files *objects, int32_t pid)
{
	char link[32], name[PATH_MAX] = "";
	int status = 0;

	pid = proc_live_thread(pid);
	objects->pid = pid;
	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	if (readlink(link, name, sizeof(name) - 1) > 0)
		status = add_file(objects, name, strdup(link));
	return status ?: proc_each_map(pid, add_mapped, objects);
}

static char *find_path(const struct mapped_files *objects, const char *path)
{
	char *rooted;

	if (objects->pid && path[0] == '/' &&
	    asprintf(&rooted, "/proc/%d/root%s", objects->pid, path) >= 0) {
		if (!access(rooted, R_OK))
			return rooted;
		free(rooted);
	}
	return access(path, R_OK) ? NULL : strdup(path);
}

char *mapped_files_find(const struct mapped_files *objects, const char *name)
{
	const struct mapped_file *listed = find_listed(objects, name);
	struct loadable program;
	char *path;

	if (strchr(name, '/'))
		return find_path(objects, name);
	if (listed)
		return strdup(listed->path);
	loadable_open(&program, objects->files.len ? objects->files.at[0].path : "");
	path = search_library(&program, name);
	if (!path)
		path = search_list(&program, "$ORIGIN:.", name);
	loadable_close(&program);
	return path;
}

void mapped_files_free(struct mapped_files *objects)
{
	vec_for_each(file, &objects->files) {
		free(file->name);
		free(file->path);
	}
	vec_free(&objects->files);
}
