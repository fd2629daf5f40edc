// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A copy of kcore is used only if it is of the boot that was traced, since each boot moves and
 * patches the code anew. Runs while the file is opened.
 */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "image/debug_file.h"
#include "recording/perf/kcore.h"

#define MAX_RANGES 4096
#define MAX_SEGMENTS 256
#define MAX_COPIED (256ull << 20)
#define COPY_SIZE (64 << 10)
#define NOTES_ROOM 4096

int perf_kernel_note(struct perf_kernel *kernel, const struct sideband *record)
{
	bool is_core = !strncmp(record->name, PERF_KERNEL_NAME, strlen(PERF_KERNEL_NAME));
	struct ptmod_range range = { record->map.address,
				     record->map.address + record->map.size - 1 };

	if (is_core && record->nr_bytes)
		kernel->id = build_id_from(record->bytes, record->nr_bytes);
	if (record->type == SIDEBAND_BUILD_ID || record->pid != SIDEBAND_KERNEL_PID)
		return 0;
	if (is_core) {
		snprintf(kernel->symbol, sizeof(kernel->symbol), "%s",
			 record->name + strlen(PERF_KERNEL_NAME));
		kernel->symbol_address = record->map.offset;
	}
	if (!record->map.size || range.last < range.first || kernel->ranges.len == MAX_RANGES)
		return 0;
	return vec_push(&kernel->ranges, range);
}

static bool is_same_boot(const struct perf_kernel *kernel, const char *directory)
{
	char path[PATH_MAX], line[256], name[sizeof(kernel->symbol) + 2];
	uint64_t address = 0;
	FILE *kallsyms;
	int fd;

	snprintf(path, sizeof(path), "%s/kallsyms", directory);
	snprintf(name, sizeof(name), " %s\n", kernel->symbol);
	fd = open_regular(path);
	if (fd < 0)
		return false;
	kallsyms = fdopen(fd, "r");
	if (!kallsyms) {
		close(fd);
		return false;
	}
	while (fgets(line, sizeof(line), kallsyms)) {
		if (strstr(line, name)) {
			address = strtoull(line, NULL, 16);
			break;
		}
	}
	fclose(kallsyms);
	return address && address == kernel->symbol_address;
}

/* "perf buildid-cache --kcore" makes CACHE/[kernel.kcore]/BUILD_ID/DATE. */
static bool find_in_cache(const struct perf_kernel *kernel, char found[PATH_MAX])
{
	char path[PATH_MAX], id[BUILD_ID_TEXT_SIZE];
	const struct dirent *entry;
	size_t length;
	DIR *copies;

	if (!build_id_cache_path(path, &kernel->id))
		return false;
	length = strlen(path) - strlen(".build-id//") - strlen(build_id_text(&kernel->id, id));
	snprintf(path + length, sizeof(path) - length, "[kernel.kcore]/%s", id);
	copies = opendir(path);
	if (!copies)
		return false;
	while ((entry = readdir(copies))) {
		if (snprintf(found, PATH_MAX, "%s/%s", path, entry->d_name) < PATH_MAX &&
		    is_same_boot(kernel, found))
			break;
	}
	closedir(copies);
	return entry;
}

static bool is_running(const struct perf_kernel *kernel)
{
	int fd = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
	char notes[NOTES_ROOM];
	ssize_t size;

	if (fd < 0)
		return false;
	size = read(fd, notes, sizeof(notes));
	close(fd);
	return size > 0 && kernel->id.size &&
	       memmem(notes, size, kernel->id.bytes, kernel->id.size) &&
	       is_same_boot(kernel, "/proc");
}

/* Copies to the position of @to, and returns how many bytes there were. */
static uint64_t copy_bytes(int from, uint64_t offset, uint64_t size, int to)
{
	uint8_t bytes[COPY_SIZE];
	uint64_t done = 0;

	while (done < size) {
		ssize_t got = pread(from, bytes, min_u64(size - done, sizeof(bytes)),
				    (off_t)(offset + done));

		if (got <= 0 || write(to, bytes, got) != got)
			break;
		done += got;
	}
	return done;
}

static Elf64_Phdr copy_range(int kcore, const Elf64_Phdr *segments, size_t nr_segments,
			     const struct ptmod_range *range, int to)
{
	Elf64_Phdr load = { .p_type = PT_LOAD,
			    .p_flags = PF_R | PF_X,
			    .p_offset = lseek(to, 0, SEEK_CUR),
			    .p_vaddr = range->first };

	for (size_t i = 0; i < nr_segments && !load.p_filesz && load.p_offset < MAX_COPIED; i++) {
		uint64_t skip = range->first - segments[i].p_vaddr;
		uint64_t size = min_u64(range->last - range->first, MAX_COPIED) + 1;

		if (segments[i].p_type == PT_LOAD && skip < segments[i].p_filesz)
			load.p_filesz = copy_bytes(kcore, segments[i].p_offset + skip,
						   min_u64(size, segments[i].p_filesz - skip), to);
	}
	load.p_memsz = load.p_filesz;
	return load;
}

/* /proc/kcore has all memory and cannot be mapped, so this makes one with the code alone. */
static bool copy_kcore(const struct perf_kernel *kernel, int kcore, int to)
{
	Elf64_Phdr segments[MAX_SEGMENTS];
	Elf64_Ehdr header;
	size_t nr_segments;
	ssize_t size;

	if (pread(kcore, &header, sizeof(header), 0) != sizeof(header))
		return false;
	nr_segments = min_u64(header.e_phnum, MAX_SEGMENTS);
	size = (ssize_t)(nr_segments * sizeof(*segments));
	if (pread(kcore, segments, size, (off_t)header.e_phoff) != size)
		return false;
	header.e_phoff = sizeof(header);
	header.e_phnum = 0;
	lseek(to, (off_t)(sizeof(header) + kernel->ranges.len * sizeof(*segments)), SEEK_SET);
	vec_for_each(range, &kernel->ranges) {
		Elf64_Phdr load = copy_range(kcore, segments, nr_segments, range, to);
		off_t place = (off_t)(sizeof(header) + header.e_phnum * sizeof(load));

		if (load.p_filesz && pwrite(to, &load, sizeof(load), place) == sizeof(load))
			header.e_phnum++;
	}
	return header.e_phnum && pwrite(to, &header, sizeof(header), 0) == sizeof(header);
}

static int add_running(const struct perf_kernel *kernel, struct ptmod_trace *trace,
		       struct ptmod_error *err)
{
	enum {
		KCORE,
		KALLSYMS,
		CODE,
		NAMES,
		NR_FILES
	};
	const int fds[NR_FILES] = {
		[KCORE] = open("/proc/kcore", O_RDONLY | O_CLOEXEC),
		[KALLSYMS] = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC),
		[CODE] = memfd_create("kcore", MFD_CLOEXEC),
		[NAMES] = memfd_create("kallsyms", MFD_CLOEXEC),
	};
	char code[32], names[32];
	int status = 0;

	if (copy_kcore(kernel, fds[KCORE], fds[CODE])) {
		copy_bytes(fds[KALLSYMS], 0, MAX_COPIED, fds[NAMES]);
		snprintf(code, sizeof(code), "/proc/self/fd/%d", fds[CODE]);
		snprintf(names, sizeof(names), "/proc/self/fd/%d", fds[NAMES]);
		trace_warn(
			trace,
			"the kernel's code is taken as it is now, and its flow is wrong where it has patched itself since; record with perf record --kcore");
		status = trace_add_kcore(trace, code, names, err);
	}
	for (size_t i = 0; i < NR_FILES; i++) {
		if (fds[i] >= 0)
			close(fds[i]);
	}
	return status;
}

static int add_directory(struct ptmod_trace *trace, const char *directory, struct ptmod_error *err)
{
	char kcore[PATH_MAX + sizeof("/kcore")], kallsyms[PATH_MAX + sizeof("/kallsyms")];

	snprintf(kcore, sizeof(kcore), "%s/kcore", directory);
	snprintf(kallsyms, sizeof(kallsyms), "%s/kallsyms", directory);
	return trace_add_kcore(trace, kcore, kallsyms, err);
}

/* In perf's directory, or where ptdump export puts it. */
static bool find_beside(const struct perf_kernel *kernel, const struct trace_file *file,
			char found[PATH_MAX])
{
	snprintf(found, PATH_MAX, file->directory ? "%s/kcore_dir" : "%s.code", file->name);
	return file->directory ? !access(found, F_OK) : is_same_boot(kernel, found);
}

int perf_kernel_add_code(const struct perf_kernel *kernel, struct ptmod_trace *trace,
			 struct ptmod_error *err)
{
	char directory[PATH_MAX];

	if (find_beside(kernel, trace_file(trace), directory) || find_in_cache(kernel, directory))
		return add_directory(trace, directory, err);
	return is_running(kernel) ? add_running(kernel, trace, err) : 0;
}
