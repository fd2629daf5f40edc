/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Small facts about an object's code, which unpack no more of a stored file than they need. */
#ifndef PTMOD_IMAGE_PEEK_H
#define PTMOD_IMAGE_PEEK_H

#include "x86/stack_use.h"
#include <ptmod/symbols.h>

/* Up to STACK_USE_MAX_CODE of the @size bytes at @address: false if the object has none there. */
bool object_peek(const struct ptmod_object *object, uint64_t address, uint64_t size,
		 struct function_code *code);

/* The address at which its ELF header says that a process starts, or 0. */
uint64_t object_entry(const struct ptmod_object *object);

#endif
