// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Keeps no state. A task may end at any moment, so a file that is gone is never an error. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "capture/host.h"
#include "capture/proc.h"

#define PROC_PATH_MAX 64

struct walk {
	int32_t pid;
	proc_record_visitor *visit;
	void *arg;
	int32_t tid; /* whose maps are being read */
	bool found;
};

static int each_number(const char *path, proc_id_visitor *visit, void *arg)
{
	DIR *directory = opendir(path);
	const struct dirent *entry;
	int status = 0;

	if (!directory)
		return 0;
	while (!status && (entry = readdir(directory))) {
		char *end;
		long id = strtol(entry->d_name, &end, 10);

		if (!*end)
			status = visit(arg, (int32_t)id);
	}
	closedir(directory);
	return status;
}

int proc_each_process(proc_id_visitor *visit, void *arg)
{
	return each_number("/proc", visit, arg);
}

static int each_thread(int32_t pid, proc_id_visitor *visit, void *arg)
{
	char path[PROC_PATH_MAX];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	return each_number(path, visit, arg);
}

static char *next_field(char *at)
{
	at += strcspn(at, " ");
	return at + strspn(at, " ");
}

/* "start-end rights offset device inode path" */
static bool parse_mapping(char *line, struct proc_mapping *mapping)
{
	unsigned int major;
	char *at;

	line[strcspn(line, "\n")] = '\0';
	mapping->start = strtoull(line, &at, 16);
	if (*at != '-')
		return false;
	mapping->end = strtoull(at + 1, NULL, 16);
	at = next_field(at);
	snprintf(mapping->rights, sizeof(mapping->rights), "%.4s", at);
	at = next_field(at);
	mapping->offset = strtoull(at, NULL, 16);
	major = strtoul(next_field(at), &at, 16);
	mapping->device = makedev(major, strtoul(at + (*at == ':'), NULL, 16));
	at = next_field(at);
	mapping->inode = strtoull(at, NULL, 10);
	mapping->path = next_field(at);
	return true;
}

int proc_each_mapping(int32_t tid, proc_mapping_visitor *visit, void *arg)
{
	char path[PROC_PATH_MAX], *line = NULL;
	int status = 0;
	size_t size = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/maps", tid);
	file = fopen(path, "re");
	if (!file)
		return 0;
	while (!status && getline(&line, &size, file) > 0) {
		struct proc_mapping mapping = { 0 };

		if (parse_mapping(line, &mapping))
			status = visit(arg, &mapping);
	}
	free(line);
	fclose(file);
	return status;
}

static int visit_code(void *arg, const struct proc_mapping *mapping)
{
	struct walk *walk = arg;
	struct sideband record = {
		.type = SIDEBAND_MAP,
		.cpu = -1,
		.pid = walk->pid,
		.tid = walk->tid,
		.name = *mapping->path ? mapping->path : "//anon",
	};

	walk->found = true;
	if (mapping->rights[2] != 'x' || !strcmp(mapping->path, "[vsyscall]"))
		return 0;
	record.map.address = mapping->start;
	record.map.size = mapping->end - mapping->start;
	record.map.offset = mapping->offset;
	record.map.inode = mapping->inode;
	record.origin.device = mapping->device;
	return walk->visit(walk->arg, &record);
}

/* Returns 1 once a thread has shown the maps: a main thread that has exited shows none. */
static int visit_maps(void *arg, int32_t tid)
{
	struct walk *walk = arg;

	walk->tid = tid;
	return proc_each_mapping(tid, visit_code, walk) ?: walk->found;
}

int proc_each_map(int32_t pid, proc_record_visitor *visit, void *arg)
{
	int status = each_thread(pid, visit_maps, &(struct walk){ pid, visit, .arg = arg });

	return status < 0 ? status : 0;
}

static int visit_name(void *arg, int32_t tid)
{
	const struct walk *walk = arg;
	char name[64];
	struct sideband record = {
		.type = SIDEBAND_COMM,
		.cpu = -1,
		.pid = walk->pid,
		.tid = tid,
		.name = name,
	};

	if (!host_read(name, sizeof(name), "/proc/%d/task/%d/comm", walk->pid, tid))
		return 0;
	return walk->visit(walk->arg, &record);
}

int proc_each_name(int32_t pid, proc_record_visitor *visit, void *arg)
{
	return each_thread(pid, visit_name, &(struct walk){ pid, visit, .arg = arg });
}

static int visit_if_live(void *arg, int32_t tid)
{
	char path[PROC_PATH_MAX], first;

	(void)arg;
	snprintf(path, sizeof(path), "/proc/%d/exe", tid);
	return readlink(path, &first, 1) > 0 ? tid : 0;
}

int32_t proc_live_thread(int32_t pid)
{
	int tid = visit_if_live(NULL, pid) ?: each_thread(pid, visit_if_live, NULL);

	return tid > 0 ? tid : pid;
}

int32_t proc_status(int32_t tid, const char *key)
{
	char text[512], label[32];
	const char *at;
	int length = snprintf(label, sizeof(label), "\n%s:", key);

	if (!host_read(text, sizeof(text), "/proc/%d/status", tid))
		return -1;
	at = strstr(text, label);
	return at ? (int32_t)strtol(at + length, NULL, 10) : -1;
}

static int is_vm(void *arg, int32_t fd)
{
	char path[PROC_PATH_MAX], target[PROC_PATH_MAX] = "";

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", *(const int32_t *)arg, fd);
	return readlink(path, target, sizeof(target) - 1) > 0 && strstr(target, "anon_inode:kvm-v");
}

bool proc_may_have_vm(int32_t pid)
{
	char path[PROC_PATH_MAX];

	pid = proc_live_thread(pid);
	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	return access(path, R_OK) || each_number(path, is_vm, &pid);
}
