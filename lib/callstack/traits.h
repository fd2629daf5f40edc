/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Finds out what a new routine does to the stack. Each sets its traits, and returns 0 or -ENOMEM. */
#ifndef PTMOD_CALLSTACK_TRAITS_H
#define PTMOD_CALLSTACK_TRAITS_H

#include "callstack/routines.h"

int traits_of_function(struct routine *routine);

/* For code without a symbol, which is entered at its object's @address. */
int traits_of_address(struct routine *routine, uint64_t address);

/* Whether it would have TRAIT_THUNK, if it lay at @ip. */
bool traits_name_thunk(const struct ptmod_function *function, uint64_t ip);

#endif
