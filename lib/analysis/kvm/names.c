// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The names of exits. The file's own come first, so those of a newer kernel are known too. */
#include <inttypes.h>
#include <stdio.h>

#ifdef __x86_64__
#include <asm/kvm.h>
#include <asm/svm.h>
#include <asm/vmx.h>
#endif

#include "analysis/kvm/event.h"

#define VMX_BASIC_REASON 0xffff
#define FAILED_ENTRY " FAILED_VMENTRY"
#define SYMBOL_MAX (KVM_NAME_MAX - sizeof(FAILED_ENTRY))

/* A table ends with a row without a name. */
struct name {
	uint32_t code;
	const char *text;
};

#ifdef __x86_64__
static const struct name vmx_reasons[] = { VMX_EXIT_REASONS, { 0 } };
static const struct name svm_reasons[] = { SVM_EXIT_REASONS, { 0 } };
#else
static const struct name vmx_reasons[1], svm_reasons[1];
#endif

static const struct name arm_exceptions[] = {
	{ 0, "IRQ" }, { 1, "SERROR" }, { 3, "ILLEGAL" }, { 0xbadca11, "HYP_GONE" }, { 0 },
};

/* ESR_ELx.EC */
static const struct name arm_classes[] = {
	{ 0x00, "UNKNOWN" },	 { 0x01, "WFx" },
	{ 0x03, "CP15_32" },	 { 0x04, "CP15_64" },
	{ 0x05, "CP14_MR" },	 { 0x06, "CP14_LS" },
	{ 0x07, "FP_ASIMD" },	 { 0x08, "CP10_ID" },
	{ 0x09, "PAC" },	 { 0x0c, "CP14_64" },
	{ 0x11, "SVC32" },	 { 0x12, "HVC32" },
	{ 0x13, "SMC32" },	 { 0x15, "SVC64" },
	{ 0x16, "HVC64" },	 { 0x17, "SMC64" },
	{ 0x18, "SYS64" },	 { 0x19, "SVE" },
	{ 0x1a, "ERET" },	 { 0x1d, "SME" },
	{ 0x1f, "IMP_DEF" },	 { 0x20, "IABT_LOW" },
	{ 0x21, "IABT_CUR" },	 { 0x22, "PC_ALIGN" },
	{ 0x24, "DABT_LOW" },	 { 0x25, "DABT_CUR" },
	{ 0x26, "SP_ALIGN" },	 { 0x28, "FP_EXC32" },
	{ 0x2c, "FP_EXC64" },	 { 0x2f, "SERROR" },
	{ 0x30, "BREAKPT_LOW" }, { 0x31, "BREAKPT_CUR" },
	{ 0x32, "SOFTSTP_LOW" }, { 0x33, "SOFTSTP_CUR" },
	{ 0x34, "WATCHPT_LOW" }, { 0x35, "WATCHPT_CUR" },
	{ 0x38, "BKPT32" },	 { 0x3a, "VECTOR32" },
	{ 0x3c, "BRK64" },	 { 0 },
};

static const struct {
	const char *field;
	unsigned int table; /* among the format's for that field */
	const struct name *known;
} spaces[] = {
	[KVM_VMX_REASON] = { "exit_reason", 0, vmx_reasons },
	[KVM_SVM_REASON] = { "exit_reason", 1, svm_reasons },
	[KVM_ARM_EXCEPTION] = { "ret", 0, arm_exceptions },
	[KVM_ARM_CLASS] = { "esr_ec", 0, arm_classes },
};

int kvm_names_add(struct kvm_formats *formats, const char *text)
{
	for (size_t space = KVM_VMX_REASON; space < ARRAY_SIZE(spaces); space++) {
		const char *row = tracepoint_table(text, spaces[space].field, spaces[space].table);
		const char *name;
		uint32_t code;

		while ((name = tracepoint_next_symbol(&row, &code))) {
			uint64_t *slot = map_insert(&formats->symbols, space, code);

			if (!slot)
				return -ENOMEM;
			if (!*slot)
				*slot = (uintptr_t)name;
		}
	}
	return 0;
}

static bool find_symbol(const struct kvm_formats *formats, enum kvm_space space, uint32_t code,
			char *name)
{
	const uint64_t *slot = map_find(&formats->symbols, space, code);

	if (slot) {
		snprintf(name, SYMBOL_MAX, "%.*s", (int)SYMBOL_MAX - 1,
			 (const char *)(uintptr_t)*slot);
		name[strcspn(name, "\"")] = '\0';
		return true;
	}
	for (const struct name *known = spaces[space].known; known->text; known++) {
		if (known->code == code)
			return snprintf(name, SYMBOL_MAX, "%s", known->text);
	}
	return false;
}

void kvm_code_name(const struct kvm_formats *formats, enum kvm_space space, uint64_t code,
		   char *name)
{
	static const char *const accesses[] = {
		[KVM_READ] = "R", [KVM_WRITE] = "W", [KVM_PORT_IN] = "PIN", [KVM_PORT_OUT] = "POUT"
	};

	if (space >= KVM_READ) {
		snprintf(name, KVM_NAME_MAX, "%#" PRIx64 ":%s", code, accesses[space]);
	} else if (space == KVM_OTHER_REASON) {
		snprintf(name, KVM_NAME_MAX, "isa%" PRIu64 ":0x%" PRIx32, code >> 32,
			 (uint32_t)code);
	} else if (space == KVM_VMX_REASON) {
		/* Intel numbers its reasons in decimal. */
		if (!find_symbol(formats, space, code & VMX_BASIC_REASON, name))
			snprintf(name, SYMBOL_MAX, "%" PRIu64, code & VMX_BASIC_REASON);
		if (code > VMX_BASIC_REASON)
			memcpy(name + strlen(name), FAILED_ENTRY, sizeof(FAILED_ENTRY));
	} else if (!find_symbol(formats, space, code, name)) {
		snprintf(name, KVM_NAME_MAX, "0x%" PRIx64, code);
	}
}
