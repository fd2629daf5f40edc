/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * The length of a cycle is measured between earlier timing packets. So a work unit with CYCs lets its
 * clock see the trace just before it, and then has the times of a decoder that read it all.
 */
#ifndef PTMOD_DECODE_PACKETS_CYC_CALIBRATE_H
#define PTMOD_DECODE_PACKETS_CYC_CALIBRATE_H

#include "decode/packets/psb_reader.h"

/* @items is fresh, and about to enter the PSB at @offset, which is in the buffer and stays so. */
int cyc_calibrate(struct items *items, struct psb_reader *reader, uint64_t offset,
		  struct ptmod_error *err);

#endif
