// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Intel's names for what packets hold. */
#include "cli/cli.h"
#include "packets/print.h"

char *put_branches(char *to, const struct ptmod_packet *packet)
{
	for (unsigned int bit = packet->code; bit--;)
		*to++ = ".!"[packet->value >> bit & 1];
	return to;
}

const char *cfe_name(unsigned int type)
{
	static const char *const names[] = {
		[PTMOD_CFE_INTR] = "intr",
		[PTMOD_CFE_IRET] = "iret",
		[PTMOD_CFE_SMI] = "smi",
		[PTMOD_CFE_RSM] = "rsm",
		[PTMOD_CFE_SIPI] = "sipi",
		[PTMOD_CFE_INIT] = "init",
		[PTMOD_CFE_VMENTRY] = "vmentry",
		[PTMOD_CFE_VMEXIT] = "vmexit",
		[PTMOD_CFE_VMEXIT_INTR] = "vmexit_intr",
		[PTMOD_CFE_SHUTDOWN] = "shutdown",
		[PTMOD_CFE_UINTR] = "uintr",
		[PTMOD_CFE_UIRET] = "uiret",
		[PTMOD_CFE_SWINTR] = "swintr",
		[PTMOD_CFE_SYSCALL] = "syscall",
	};

	return type < ARRAY_SIZE(names) && names[type] ? names[type] : "unknown";
}

bool cfe_has_vector(unsigned int type)
{
	return type == PTMOD_CFE_INTR || type == PTMOD_CFE_SIPI || type == PTMOD_CFE_VMEXIT_INTR ||
	       type == PTMOD_CFE_UINTR || type == PTMOD_CFE_SWINTR;
}

const char *evd_name(unsigned int type)
{
	static const char *const names[] = {
		[PTMOD_EVD_CR2] = "cr2",
		[PTMOD_EVD_EXIT_QUALIFICATION] = "vmxq",
		[PTMOD_EVD_EXIT_REASON] = "vmxr",
	};

	return type < ARRAY_SIZE(names) ? names[type] : "unknown";
}

unsigned int exec_mode_bits(const struct ptmod_packet *packet)
{
	static const uint8_t bits[4] = { 16, [PTMOD_EXEC_CS_L] = 64, [PTMOD_EXEC_CS_D] = 32 };

	return bits[packet->value & (PTMOD_EXEC_CS_L | PTMOD_EXEC_CS_D)];
}

const char *bad_packet_reason(const struct ptmod_packet_item *item)
{
	return item->kind == PTMOD_ITEM_BAD_OPCODE ? "unknown opcode" : "unknown packet";
}
