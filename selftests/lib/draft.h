/* SPDX-License-Identifier: GPL-2.0 */
/* Recordings that tests write packet by packet, and what they decode to. A failure ends the test. */
#ifndef SELFTESTS_DRAFT_H
#define SELFTESTS_DRAFT_H

#include <ptmod/decode.h>

#include "recording/reader.h"
#include "recording/writer.h"

/* A recording in a file without a name. It has one stream, of CPU 0, and one TSC tick is 1 ns. */
struct draft {
	int fd;
	char path[32];
	struct writer *writer;
	struct trace_buffer packets; /* not yet written */
};

void draft_begin(struct draft *draft, bool compress);
void draft_add(struct draft *draft, struct sideband record);
void draft_end(struct draft *draft);
struct ptmod_trace *draft_open(const struct draft *draft);
void draft_free(struct draft *draft);

/* What a PSB+ says. With @ip 0, tracing is off. */
struct draft_state {
	uint64_t tsc, ip, cr3, vmcs;
	bool guest;
};

void draft_bytes(struct draft *draft, const void *bytes, size_t size);
void draft_psb(struct draft *draft, struct draft_state state);
void draft_pip(struct draft *draft, uint64_t cr3, bool guest);
void draft_tip(struct draft *draft, uint64_t ip);
void draft_enable(struct draft *draft, uint64_t ip);
void draft_disable(struct draft *draft);

/* Writes the packets so far as one span. */
void draft_span(struct draft *draft, struct trace_span span);

/* Writes code that is @count instructions long and ends in an indirect jump. Returns its size. */
size_t draft_code(uint8_t *to, size_t count);

/*
 * A word for each stretch up to an indirect jump, as "ADDRESS+INSTRUCTIONS", followed by
 * ":FUNCTION" if it has a name, and "gap" for each gap. Both engines must agree. The text lasts
 * until the next call.
 */
const char *draft_flow(struct ptmod_trace *trace, struct ptmod_decode_opts opts);

#endif
