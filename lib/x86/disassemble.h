/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Zydis, set up for a mode of the CPU. */
#ifndef PTMOD_X86_DISASSEMBLE_H
#define PTMOD_X86_DISASSEMBLE_H

#include <Zydis/Zydis.h>

#include "x86/insn.h"

/* @mode is 16, 32 or 64. */
static inline void disassembler_init(ZydisDecoder *decoder, unsigned int mode)
{
	if (mode == 16)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LEGACY_16, ZYDIS_STACK_WIDTH_16);
	else if (mode == 32)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
	else
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
}

/* One instruction, and its operands unless @operands is NULL. False if the bytes are none. */
static inline bool disassemble(const uint8_t *code, size_t size, unsigned int mode,
			       ZydisDecodedInstruction *insn, ZydisDecodedOperand *operands)
{
	ZydisDecoder decoder;

	disassembler_init(&decoder, mode);
	if (operands)
		return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size, insn, operands));
	return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, insn));
}

#endif
