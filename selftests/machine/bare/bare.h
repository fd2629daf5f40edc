/* SPDX-License-Identifier: GPL-2.0 */
/* Drives the model from user space, through /dev/cpu/N/msr and with no PT driver in between. */
#ifndef MACHINE_BARE_H
#define MACHINE_BARE_H

#include <stddef.h>

#include "userspace/ptmod-vm/plugin/hardware.h"

#define BARE_CPU 1
#define CTL_PLAIN (CTL_TRACE_EN | CTL_USER | CTL_TOPA | CTL_BRANCH_EN)

/* Pages that are locked in memory, and a ToPA table for them. */
struct buffer {
	uint8_t *data;
	uint64_t *table;
	size_t pages;
};

/* hardware.c */
void bare_pin(int pid, int cpu);
void bare_take_cpu(void);
bool bare_try_write(uint32_t msr, uint64_t value);
bool bare_try_read(uint32_t msr, uint64_t *value);
void bare_write(uint32_t msr, uint64_t value);
uint64_t bare_read(uint32_t msr);
uint64_t bare_physical(const void *address);
struct buffer bare_buffer(size_t pages);
void bare_aim(const struct buffer *buffer);
size_t bare_written(void);

/* work.c: code to trace. The functions between the two marks are what a range filter covers. */
extern const char __start_filtered[], __stop_filtered[];

void work_mixed(void);
void work_32_bit(void);
void work_carry(void);
void work_sleep(void);
void work_ptwrite(void);
uint64_t work_ptwrite_sum(void);

/* guest.c: a KVM guest that goes from real mode up to long mode */
#define GUEST_BYTES 0x10000
#define GUEST_TSC_AHEAD BIT(40)

extern uint8_t *guest_memory;

void guest_prepare(void);
void work_guest(void);
void work_travelling_guest(void);

#endif
