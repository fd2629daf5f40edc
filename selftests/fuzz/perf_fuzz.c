// SPDX-License-Identifier: GPL-2.0
/* perf.data, with Intel PT or with KVM's tracepoints. */
#include "fuzz/fuzz.h"
#include "util/pool.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (ptmod_trace_kind_of(data, size) == PTMOD_TRACE_PERF)
		fuzz_trace_file(fuzz_file("perf.data", data, size), hash_bytes(data, size, 0));
	return 0;
}
