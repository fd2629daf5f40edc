// SPDX-License-Identifier: GPL-2.0
/* Raw packets, with the code that they are said to have run. */
#include <stdlib.h>

#include <ptmod/edges.h>

#include "fuzz/fuzz.h"

static void find_edges(struct ptmod_trace *trace, const uint8_t *packets, size_t size)
{
	uint8_t cold[256] = { 0 }, warm[sizeof(cold)] = { 0 };
	struct ptmod_edges *edges;

	REQUIRE(!ptmod_edges_open(&edges, trace, NULL, NULL));
	ptmod_edges_add(edges, packets, size, cold, sizeof(cold), NULL);
	ptmod_edges_add(edges, packets, size, warm, sizeof(warm), NULL);
	REQUIRE(!memcmp(cold, warm, sizeof(cold)));
	ptmod_edges_close(edges);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ptmod_code_opts code = { .size = sizeof(code), .address = FUZZ_CODE_ADDRESS };
	struct ptmod_trace_opts opts = { .size = sizeof(opts), .without_psb = true };
	struct ptmod_trace *trace;
	struct flow_input input;

	fuzz_take(&data, &size, &input, sizeof(input));
	opts.cpu = (struct ptmod_cpu){
		.family = input.model ? 6 : 0,
		.model = input.model,
		.mtc_freq = input.mtc_freq,
		.nom_freq = input.nom_freq,
		.cpuid_15_eax = input.cpuid_15_eax,
		.cpuid_15_ebx = input.cpuid_15_ebx,
		.nr_filters = !!input.filter_size,
		.filters = { { FUZZ_CODE_ADDRESS, FUZZ_CODE_ADDRESS + input.filter_size } },
	};
	code.nr_bytes = min_u64(input.code_size, size);
	code.bytes = fuzz_copy(data, code.nr_bytes);
	data += code.nr_bytes;
	size -= code.nr_bytes;
	if (!ptmod_trace_open_raw(&trace, data, size, &opts, NULL)) {
		ptmod_trace_add_code(trace, &code, NULL);
		fuzz_trace(trace, size);
		if (size % 4 == 0)
			find_edges(trace, data, size);
		ptmod_trace_close(trace);
	}
	free((void *)code.bytes);
	return 0;
}
