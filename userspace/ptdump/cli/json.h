/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Writes JSON to the output. A value inside an object has a @key; elsewhere @key is NULL. Each
 * outermost value ends its line, so a listing can be one object a line.
 */
#ifndef PTDUMP_JSON_H
#define PTDUMP_JSON_H

#include <ptmod/base.h>

void json_object(const char *key);
void json_array(const char *key);
void json_end(void); /* of the innermost object or array */

void json_string(const char *key, const char *text); /* any bytes; NULL is null */
void json_string_bytes(const char *key, const char *text, size_t size);
void json_u64(const char *key, uint64_t value);
void json_i64(const char *key, int64_t value);
void json_double(const char *key, double value);
void json_bool(const char *key, bool value);

/* "0x401000": a string, since many readers round numbers above 2^53. */
void json_address(const char *key, uint64_t value);

/* What is printed between these is members without an object, to be captured for json_members(). */
void json_begin_members(void);
void json_end_members(void);
void json_members(const char *text, size_t size);

#endif
