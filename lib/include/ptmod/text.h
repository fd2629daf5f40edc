/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Names and strings from a trace are whatever bytes their author liked. These make them safe to
 * show. Each writes no NUL, and returns the number of bytes that it wrote.
 */
#ifndef PTMOD_TEXT_H
#define PTMOD_TEXT_H

#include <ptmod/base.h>

/* The room that @size bytes may need. */
#define PTMOD_TEXT_ESCAPED_MAX(size) (4 * (size))
#define PTMOD_TEXT_JSON_MAX(size) (6 * (size))

/*
 * For a terminal or a file of lines. Control characters, those that reorder or break a line, and
 * bytes that are not UTF-8 become \xNN.
 */
PTMOD_API size_t ptmod_text_escape(char *to, const char *text, size_t size);

/*
 * For the inside of a JSON string, which may also stand in an HTML script. Bytes that are not
 * UTF-8 become U+FFFD.
 */
PTMOD_API size_t ptmod_text_json(char *to, const char *text, size_t size);

#endif
