/* SPDX-License-Identifier: GPL-2.0 */
/* The architecture's numbers, and the CPUs that the model can be. */
#ifndef MACHINE_HARDWARE_H
#define MACHINE_HARDWARE_H

#include <stdbool.h>
#include <stdint.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define BIT(n) (1ULL << (n))
#define BITS(high, low) ((~0ULL >> (63 - (high))) & (~0ULL << (low)))
#define FIELD(value, mask) (((value) & (mask)) >> __builtin_ctzll(mask))

#define PAGE_BYTES 4096ULL
#define PHYSICAL_BITS 40

#define CRYSTAL_HZ 24000000
#define TSC_PER_CRYSTAL 100
#define BASE_RATIO 24 /* in units of 100 MHz */
#define CORE_RATIO 32

enum msr {
	MSR_TSC = 0x10,
	MSR_PMC0 = 0xc1,
	MSR_PLATFORM_INFO = 0xce,
	MSR_ARCH_CAPABILITIES = 0x10a,
	MSR_EVENT_SELECT0 = 0x186,
	MSR_FIXED_COUNTER0 = 0x309,
	MSR_FIXED_CTRL = 0x38d,
	MSR_GLOBAL_STATUS = 0x38e,
	MSR_GLOBAL_CTRL = 0x38f,
	MSR_GLOBAL_STATUS_RESET = 0x390,
	MSR_GLOBAL_STATUS_SET = 0x391,
	MSR_VMX_MISC = 0x485,
	MSR_OUTPUT_BASE = 0x560,
	MSR_OUTPUT_MASK = 0x561,
	MSR_CTL = 0x570,
	MSR_STATUS = 0x571,
	MSR_CR3_MATCH = 0x572,
	MSR_ADDR0_A = 0x580,
};

#define MAX_RANGES 4

#define CTL_TRACE_EN BIT(0)
#define CTL_CYC_EN BIT(1)
#define CTL_OS BIT(2)
#define CTL_USER BIT(3)
#define CTL_POWER_EN BIT(4)
#define CTL_FUP_ON_PTW BIT(5)
#define CTL_CR3_FILTER BIT(7)
#define CTL_TOPA BIT(8)
#define CTL_MTC_EN BIT(9)
#define CTL_TSC_EN BIT(10)
#define CTL_DIS_RETC BIT(11)
#define CTL_PTW_EN BIT(12)
#define CTL_BRANCH_EN BIT(13)
#define CTL_MTC_FREQ BITS(17, 14)
#define CTL_CYC_THRESH BITS(22, 19)
#define CTL_PSB_FREQ BITS(27, 24)
#define CTL_RANGE(n) (0xfULL << (32 + 4 * (n)))
#define CTL_RANGES BITS(47, 32)
#define CTL_PRESERVE BIT(56)

enum range_use {
	RANGE_FILTER = 1,
	RANGE_STOP
};

#define STATUS_FILTER_EN BIT(0)
#define STATUS_CONTEXT_EN BIT(1)
#define STATUS_TRIGGER_EN BIT(2)
#define STATUS_ERROR BIT(4)
#define STATUS_STOPPED BIT(5)
#define STATUS_PEND_PSB BIT(6)
#define STATUS_PEND_PMI BIT(7)
#define STATUS_BYTE_COUNT BITS(48, 32)

#define TOPA_END BIT(0)
#define TOPA_INT BIT(2)
#define TOPA_STOP BIT(4)
#define TOPA_SIZE BITS(9, 6)
#define TOPA_ADDRESS BITS(PHYSICAL_BITS - 1, 12)

/* A CPU with one entry to a table interrupts this long before the region is full. */
#define EARLY_PMI_BYTES 480

#define GLOBAL_STATUS_TOPA BIT(55)

/* Opcodes as they lie in memory, read as little-endian numbers. */
enum packet {
	PKT_TIP_PGD = 0x01,
	PKT_TIP = 0x0d,
	PKT_TIP_PGE = 0x11,
	PKT_TSC = 0x19,
	PKT_FUP = 0x1d,
	PKT_MTC = 0x59,
	PKT_MODE = 0x99,
	PKT_CBR = 0x0302,
	PKT_PTW4 = 0x1202,
	PKT_PWRE = 0x2202,
	PKT_PSBEND = 0x2302,
	PKT_PTW8 = 0x3202,
	PKT_PIP = 0x4302,
	PKT_EXSTOP = 0x6202,
	PKT_TMA = 0x7302,
	PKT_STOP = 0x8302,
	PKT_PWRX = 0xa202,
	PKT_TNT_LONG = 0xa302,
	PKT_VMCS = 0xc802,
	PKT_WITH_FUP = 0x8000, /* added to PTW or EXSTOP */
};

/* CPUID leaf 0x14, subleaf 0: EBX, then ECX */
#define CAN_CR3_FILTER BIT(0)
#define CAN_PSB_CYC BIT(1)
#define CAN_IP_FILTER BIT(2)
#define CAN_MTC BIT(3)
#define CAN_PTWRITE BIT(4)
#define CAN_POWER BIT(5)
#define CAN_PRESERVE BIT(6)

#define CAN_MANY_ENTRIES BIT(1)
#define CAN_SINGLE_RANGE BIT(2)

struct capabilities {
	uint32_t features, outputs;
	uint16_t mtc_periods, cyc_thresholds, psb_periods;
	uint8_t ranges;
	uint8_t core_type; /* of a hybrid CPU */
};

struct profile {
	const char *name;
	struct capabilities cores[2]; /* even and odd CPUs; the second only if they differ */
	unsigned int pmu_version;
	uint64_t arch_capabilities; /* the MSR; if not 0, CPUID offers it and IBRS */
	bool has_crystal;
	bool traces_in_vmx;
};

extern const struct profile *profile;

bool profile_choose(const char *name);
const struct capabilities *profile_capabilities(unsigned int cpu);

#endif
