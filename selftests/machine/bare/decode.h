/* SPDX-License-Identifier: GPL-2.0 */
/* libipt's reading of a trace of this process and its kernel. */
#ifndef MACHINE_DECODE_H
#define MACHINE_DECODE_H

#include <stdint.h>
#include <stdio.h>

struct subject {
	uint8_t *trace;
	size_t size;
	uint64_t ctl;
	uint64_t start_tsc, end_tsc;
};

/* Prints each instruction's address to one file, and "name number" facts to the other. */
void decode_flow(const struct subject *subject, FILE *ips, FILE *facts);
void decode_packets(const struct subject *subject, FILE *facts);
uint64_t decode_last_cr3(const struct subject *subject);

#endif
