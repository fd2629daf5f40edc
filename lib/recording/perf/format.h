/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The layout of perf.data, beyond what the kernel's header gives. All of it is little-endian. */
#ifndef PTMOD_RECORDING_PERF_FORMAT_H
#define PTMOD_RECORDING_PERF_FORMAT_H

#include "sideband/perf_abi.h"

#define PERF_MAGIC "PERFILE2"
#define PERF_MAGIC_SWAPPED "2ELIFREP"
#define PERF_MAGIC_SIZE 8
#define PERF_PIPE_HEADER_SIZE 16
#define PERF_MISC_BUILD_ID_HAS_SIZE 0x8000
#define PERF_AUXTRACE_INTEL_PT 1

/* The attr's aux_action, since Linux 6.13. */
#define PERF_AUX_ACTION_OFFSET 116
#define PERF_AUX_START_PAUSED 0x1
#define PERF_AUX_PAUSE 0x2
#define PERF_AUX_RESUME 0x4

struct perf_header {
	char magic[PERF_MAGIC_SIZE];
	uint64_t size;
	uint64_t attr_size; /* of an attr and the section of its ids */
	struct perf_section attrs, data, unused;
	uint64_t features[4];
};

enum perf_feature {
	PERF_FEATURE_TRACING_DATA = 1,
	PERF_FEATURE_BUILD_ID = 2,
	PERF_FEATURE_HOSTNAME = 3,
	PERF_FEATURE_OS_RELEASE = 4,
	PERF_FEATURE_VERSION = 5,
	PERF_FEATURE_ARCH = 6,
	PERF_FEATURE_NR_CPUS = 7,
	PERF_FEATURE_CPU_NAME = 8,
	PERF_FEATURE_CPUID = 9,
	PERF_FEATURE_COMMAND = 11,
	PERF_FEATURE_EVENT_NAMES = 12,
	PERF_FEATURE_AUXTRACE = 18,
	PERF_NR_FEATURES = 32,
};

/* Records that the tool writes itself. They end in no sample id. */
enum perf_tool_record {
	PERF_TOOL_FIRST = 64,
	PERF_TOOL_ATTR = 64,
	PERF_TOOL_TRACING_DATA = 66,
	PERF_TOOL_BUILD_ID = 67,
	PERF_TOOL_FINISHED_ROUND = 68,
	PERF_TOOL_AUXTRACE_INFO = 70,
	PERF_TOOL_AUXTRACE = 71,
	PERF_TOOL_FEATURE = 80,
	PERF_TOOL_COMPRESSED = 81,
	PERF_TOOL_FINISHED_INIT = 82,
	PERF_TOOL_COMPRESSED2 = 83,
};

/* The bodies of those. Where a name follows, the struct ends just before it. */

struct perf_build_id {
	int32_t pid;
	uint8_t id[PERF_BUILD_ID_SIZE];
	uint8_t size, reserved[3];
};

struct perf_auxtrace {
	uint64_t size; /* of the trace after the record, with its padding to 8 bytes */
	uint64_t offset; /* of the trace, in all that the ring has held */
	uint64_t reference; /* the TSC when it was copied */
	uint32_t queue;
	int32_t tid, cpu;
	uint32_t reserved;
};

enum perf_switch_source {
	PERF_SWITCHES_NONE,
	PERF_SWITCHES_TRACEPOINT,
	PERF_SWITCHES_OF_TASK,
	PERF_SWITCHES_OF_CPU,
};

/* Older files end early. The masks say where a setting lies in the attr's config. */
struct perf_pt_info {
	uint32_t kind, reserved;
	uint64_t pmu_type;
	uint64_t time_shift, time_mult, time_zero, has_time_zero;
	uint64_t tsc_mask, noretcomp_mask;
	uint64_t switches; /* enum perf_switch_source */
	uint64_t snapshot, per_cpu;
	uint64_t mtc_mask, mtc_freq_mask;
	uint64_t ratio_numerator, ratio_denominator;
	uint64_t cyc_mask;
	uint64_t nom_freq;
	uint64_t filter_size; /* of the text that follows */
};

#endif
