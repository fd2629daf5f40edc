/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The bodies of the kernel's perf records, which its own header gives only in comments. */
#ifndef PTMOD_SIDEBAND_PERF_ABI_H
#define PTMOD_SIDEBAND_PERF_ABI_H

#include <stdint.h>

#include <linux/perf_event.h>

#define PERF_BUILD_ID_SIZE 20
#define PERF_READ_LOST (1u << 4) /* PERF_FORMAT_LOST, since Linux 6.0 */

/* A range of a file. */
struct perf_section {
	uint64_t offset, size;
};

/* Where a name follows, the struct ends just before it. */

struct perf_task_ids {
	int32_t pid, tid;
};

struct perf_mmap {
	int32_t pid, tid;
	uint64_t address, size, offset;
};

struct perf_mmap2 {
	struct perf_mmap map;
	union {
		struct {
			uint32_t major, minor;
			uint64_t inode, generation;
		};
		struct {
			uint8_t build_id_size, reserved[3];
			uint8_t build_id[PERF_BUILD_ID_SIZE];
		};
	};
	uint32_t prot, flags;
};

struct perf_fork {
	int32_t pid, parent_pid, tid, parent_tid;
	uint64_t time;
};

struct perf_ksymbol {
	uint64_t address;
	uint32_t size;
	uint16_t type, flags;
};

struct perf_text_poke {
	uint64_t address;
	uint16_t old_size, new_size;
} __attribute__((__packed__));

struct perf_aux {
	uint64_t offset, size, flags;
};

struct perf_lost {
	uint64_t id, count;
};

struct perf_throttle {
	uint64_t time, id, stream_id;
};

#endif
