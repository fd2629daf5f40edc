/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The formats of tracepoints, as tracefs gives them and perf.data stores them.
 *
 * libtraceevent reads these too, but its parser keeps global state and trusts its input, and we
 * need only the places of fields and the tables of names.
 */
#ifndef PTMOD_SIDEBAND_TRACEPOINT_H
#define PTMOD_SIDEBAND_TRACEPOINT_H

#include "util/base.h"

#define TRACEPOINT_MAX_FORMAT (256 << 10)
#define TRACEPOINT_MAX_FORMATS 65536

struct tracepoint_field {
	uint16_t offset;
	uint8_t size; /* 0 if there is no such field */
};

/* In all of these, @format is the text of a tracepoint's file "format". */
bool tracepoint_is(const char *format, const char *name);
bool tracepoint_id(const char *format, uint64_t *id);
struct tracepoint_field tracepoint_field(const char *format, const char *name);

/* The first row of the table of names that is number @table among those for @field, or NULL. */
const char *tracepoint_table(const char *format, const char *field, unsigned int table);

/* Steps past a row, and returns its name, which ends at a quote. NULL is the table's end. */
const char *tracepoint_next_symbol(const char **row, uint32_t *value);

/* A field that is absent, or beyond a short record, is 0. */
static inline uint64_t tracepoint_read(struct tracepoint_field field, const uint8_t *raw,
				       size_t size)
{
	if ((size_t)field.offset + field.size > size)
		return 0;
	if (field.size == sizeof(uint32_t))
		return load_le(raw + field.offset, sizeof(uint32_t));
	return field.size ? load_le(raw + field.offset, field.size) : 0;
}

/* Returns 0 or a negative errno. */
typedef int tracepoint_visitor(void *arg, const char *format, struct ptmod_error *err);

#endif
