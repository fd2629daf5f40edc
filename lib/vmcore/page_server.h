/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* libkdumpfile, in a process of its own. */
#ifndef PTMOD_VMCORE_PAGE_SERVER_H
#define PTMOD_VMCORE_PAGE_SERVER_H

#include <sys/types.h>

#include "util/base.h"

#define SERVED_SIZE 4096

struct page_server {
	pid_t pid; /* 0 if there is none */
	int socket;
};

/*
 * Opens the dump in @fd. Returns 0 with its VMCOREINFO in @text, -EBADMSG with the reason there, or
 * another negative errno. Call page_server_stop() in any case.
 */
int page_server_start(struct page_server *server, int fd, char text[SERVED_SIZE]);

/* False if the dump lacks the page at this physical address, or is damaged there. */
bool page_server_read(const struct page_server *server, uint64_t address,
		      uint8_t page[SERVED_SIZE]);

void page_server_stop(struct page_server *server);

#endif
