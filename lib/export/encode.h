/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Encodings that several formats share. */
#ifndef PTMOD_EXPORT_ENCODE_H
#define PTMOD_EXPORT_ENCODE_H

#include "util/outbuf.h"
#include "util/varint.h"

/* As ptmod_text_escape(), and also escapes the characters in @special. */
void write_escaped(struct outbuf *out, const char *text, const char *special);

#endif
