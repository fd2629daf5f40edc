/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The target's side of the protocol of AFL++. A failure ends ptmod-afl with a message. */
#ifndef PTMOD_AFL_AFL_H
#define PTMOD_AFL_AFL_H

#include <ptmod/fuzz.h>

#include "server.h"

struct target {
	struct server server;
	struct ptmod_fuzz *fuzz;
	uint8_t *map;
	size_t map_size;
	bool map_is_shared;
	bool has_fuzzer; /* on the fork server's descriptors */
};

/* Takes the map and the descriptors that AFL++ has given, so that the program sees neither. */
void afl_attach(struct target *target, size_t map_size);

/* Runs the program each time that the fuzzer asks, or else once. Returns the exit status. */
int afl_serve(struct target *target);

#endif
