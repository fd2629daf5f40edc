// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A streaming JSON writer: it keeps only the nesting, as a listing can be gigabytes. */
#include <math.h>

#include "cli/json.h"
#include "cli/out.h"

/* One bit for each open level, the innermost lowest. We never nest deeper than a few. */
static _Thread_local uint64_t is_array, has_members;
static _Thread_local unsigned int depth;

static void put_string(const char *text, size_t size)
{
	out_char('"');
	out_escaped(text, size, ptmod_text_json);
	out_char('"');
}

static void begin_value(const char *key)
{
	if (depth && (has_members & 1))
		out_str(", ");
	has_members |= 1;
	if (key) {
		put_string(key, strlen(key));
		out_str(": ");
	}
}

void json_begin_members(void)
{
	is_array <<= 1;
	has_members <<= 1;
	depth++;
}

void json_end_members(void)
{
	is_array >>= 1;
	has_members >>= 1;
	depth--;
}

void json_members(const char *text, size_t size)
{
	begin_value(NULL);
	out_short(text, size);
}

static void begin_level(const char *key, bool array)
{
	begin_value(key);
	out_char(array ? '[' : '{');
	json_begin_members();
	is_array |= array;
}

void json_object(const char *key)
{
	begin_level(key, false);
}

void json_array(const char *key)
{
	begin_level(key, true);
}

void json_end(void)
{
	out_char(is_array & 1 ? ']' : '}');
	json_end_members();
	if (!depth)
		out_char('\n');
}

void json_string_bytes(const char *key, const char *text, size_t size)
{
	begin_value(key);
	if (text)
		put_string(text, size);
	else
		out_str("null");
}

void json_string(const char *key, const char *text)
{
	json_string_bytes(key, text, text ? strlen(text) : 0);
}

void json_u64(const char *key, uint64_t value)
{
	begin_value(key);
	out_u64(value);
}

void json_i64(const char *key, int64_t value)
{
	begin_value(key);
	if (value < 0)
		out_char('-');
	out_u64(value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void json_double(const char *key, double value)
{
	begin_value(key);
	if (isfinite(value))
		out_printf("%.12g", value);
	else
		out_str("null");
}

void json_bool(const char *key, bool value)
{
	begin_value(key);
	out_str(value ? "true" : "false");
}

void json_address(const char *key, uint64_t value)
{
	begin_value(key);
	out_str("\"0x");
	out_commit(put_hex(out_reserve(PUT_MAX), value));
	out_char('"');
}
