/* SPDX-License-Identifier: GPL-2.0 */
/* For cmocka tests of the model itself: its switches, counters and violations. */
#ifndef MACHINE_BARE_MODEL_H
#define MACHINE_BARE_MODEL_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bare.h"

/* Ends the program, as skipped, on real hardware. Switches are restored when it exits. */
void model_begin(void);
bool model_is(const char *profile_name);
void model_set(const char *switch_list);
void model_count_instructions(bool on);
uint64_t model_counter(const char *name);

/* How far a counter moves during work(amount), with a constant overhead. */
uint64_t model_measure(const char *name, void (*work)(uint64_t), uint64_t amount);

/* The rules broken since the last call, separated by spaces. They do not fail the machine. */
const char *model_take_violations(void);

/* A test starts on a kind CPU with cleared MSRs, and must leave no violation untaken. */
int model_setup(void **state);
int model_teardown(void **state);

#define model_test(function) cmocka_unit_test_setup_teardown(function, model_setup, model_teardown)

/* Takes conditional branches until the CPU has written this many more bytes, or has stopped. */
void model_emit(size_t bytes);

#endif
