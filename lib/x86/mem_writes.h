/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The PTWRITEs that ptmod-cc adds. log/ passes them over, and mem/ writes and reads them. */
#ifndef PTMOD_X86_MEM_WRITES_H
#define PTMOD_X86_MEM_WRITES_H

#include <stdint.h>

/* One of a register has a prefix that sets it apart. The other is that of %fs:0. */
#define MEM_REGISTER_PREFIX 0x36
static const uint8_t mem_write_fs[] = { 0x64, 0xf3, 0x48, 0x0f, 0xae, 0x24, 0x25, 0, 0, 0, 0 };

#endif
