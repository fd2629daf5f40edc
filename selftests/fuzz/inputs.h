/* SPDX-License-Identifier: GPL-2.0 */
/* The layout of the inputs that are not plain files. The stored findings depend on it. */
#ifndef SELFTESTS_FUZZ_INPUTS_H
#define SELFTESTS_FUZZ_INPUTS_H

#include <stdint.h>

#define FUZZ_CODE_ADDRESS 0x100000

/* The code and then the packets follow. */
struct flow_input {
	uint16_t code_size;
	uint8_t model; /* of family 6; 0 is an unknown CPU */
	uint8_t mtc_freq, nom_freq, cpuid_15_eax, cpuid_15_ebx;
	uint8_t filter_size; /* one address filter, from the start of the code */
};

/* The table and then the words follow. */
struct log_input {
	uint16_t table_size;
};

/* The instruction that writes a word is somewhere in the table, and its prefix gives its role. */
struct log_word {
	uint64_t value;
	uint8_t writer; /* its offset, or one of the two below */
	uint8_t thread;
} __attribute__((__packed__));

#define LOG_WORD_NO_IP 0xfe
#define LOG_WORD_GAP 0xff

#define GUEST_MEMORY_SIZE 0x10000
#define GUEST_SLOTS 2

/* The stores that fill the guest's memory follow, and then the packets. */
struct guest_input {
	uint64_t cr3, address;
	struct {
		uint32_t guest_address;
		uint16_t size, host_address;
	} slots[GUEST_SLOTS];
	uint8_t paging;
	uint8_t nr_stores;
} __attribute__((__packed__));

/* The memory of a dump is given by such words too. */
#define VMCORE_MEMORY_SIZE 0xa000

struct guest_word {
	uint16_t host_address;
	uint64_t value;
} __attribute__((__packed__));

#endif
