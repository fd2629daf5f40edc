// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Opens a trace of any kind. The black box of a kernel's dump is first written to a recording
 * without a name, so that nothing else has to know of dumps.
 */
#include <unistd.h>

#include "capture/device.h"
#include "recording/open.h"
#include "vmcore/blackbox.h"
#include "vmcore/dump.h"

/* Returns a descriptor that keeps the running kernel's black box as it is. */
static int pause_blackbox(struct ptmod_error *err)
{
	struct device device;
	int fd = device_open(&device, err);

	if (!fd) {
		fd = device_call(&device, PTMOD_IOC_PAUSE_BLACKBOX, NULL);
		if (fd < 0)
			error_set(err, fd, "cannot pause the black box: %s; %s", strerror(-fd),
				  fd == -ENOTTY ? "load the ptmod.ko of this version" :
						  "run as root");
	}
	device_close(&device);
	return fd;
}

static int convert_open(const struct dump *dump, int fd, struct ptmod_error *err)
{
	int paused = dump->is_live ? pause_blackbox(err) : 0, ret;

	if (paused < 0)
		return paused;
	ret = blackbox_convert(&dump->memory, &dump->root, dump->name, dump->release, fd, err);
	if (dump->is_live)
		close(paused);
	return ret;
}

static int convert(struct trace_file *file, struct ptmod_error *err)
{
	int fd = trace_temporary_file(), ret;
	struct dump dump;

	if (fd < 0)
		return trace_cannot_copy(file, fd, err);
	ret = dump_open(&dump, file, err) ?: convert_open(&dump, fd, err);
	dump_close(&dump);
	close(file->fd);
	file->fd = fd;
	file->size = lseek(fd, 0, SEEK_END);
	return ret;
}

int ptmod_trace_open(struct ptmod_trace **trace, const char *path,
		     const struct ptmod_trace_opts *opts, struct ptmod_error *err)
{
	return trace_open(trace, path, convert, opts, err);
}
