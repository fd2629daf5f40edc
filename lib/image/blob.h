/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The bytes of a file: mapped, borrowed, or unpacked from a recording as they are needed. */
#ifndef PTMOD_IMAGE_BLOB_H
#define PTMOD_IMAGE_BLOB_H

#include <pthread.h>

#include "image/builder.h"

/* A zeroed one is empty. */
struct blob {
	uint8_t *bytes;
	uint64_t size;
	bool mapped;

	/* Only of a stored file. */
	uint8_t *pieces; /* the state of each */
	bool damaged; /* some piece is; a relaxed atomic, as it only picks a message */
	pthread_mutex_t lock; /* lets one thread at a time read a piece and set its state */
	image_read_fn *read;
	void *arg;
	uint64_t file;
};

/* These return 0 or a negative errno; anything but a regular file gives -EINVAL. */
int blob_map(struct blob *blob, const char *path);
int blob_map_fd(struct blob *blob, int fd);
int blob_allocate(struct blob *blob, uint64_t size);
/* Reads as needed, so a file that shrinks is damage and no SIGBUS. @fd must stay open. */
int blob_read_fd(struct blob *blob, int fd);
int blob_copy(struct blob *blob, const void *bytes, size_t size);
int blob_open_stored(struct blob *blob, image_read_fn *read, void *arg, uint64_t file,
		     uint64_t size);

/* blob_map() for a path that the user gave, which may also be a pipe. */
int blob_load(struct blob *blob, const char *path);

/* Those bytes, or NULL if they are out of range or damaged. Threads may call this at once. */
const uint8_t *blob_get(struct blob *blob, uint64_t offset, uint64_t size);

void blob_close(struct blob *blob);

/* Opens a path that came from a file or another process: no device is opened, no FIFO awaited. */
int open_regular(const char *path);

#endif
