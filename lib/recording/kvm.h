/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The records of KVM's tracepoints, on their way from the kernel or a file to a consumer. */
#ifndef PTMOD_RECORDING_KVM_H
#define PTMOD_RECORDING_KVM_H

#include "recording/writer.h"

struct kvm_sample {
	uint64_t time; /* in ns, on the clock of the trace */
	int32_t pid, tid;
	uint64_t id; /* as in its tracepoint's format */
	const uint8_t *raw;
	size_t raw_size;
};

/* All formats come first. Each call returns 0 or a negative errno; sample() also KVM_STOP. */
struct kvm_sink {
	int (*format)(void *arg, const char *format, struct ptmod_error *err);
	int (*sample)(void *arg, const struct kvm_sample *sample, struct ptmod_error *err);
	/*
	 * Every CPU's ring has been read once, and @lost records were missed. No later sample is
	 * older than the newest one of the round before this.
	 */
	int (*round)(void *arg, uint64_t lost, struct ptmod_error *err);
	void *arg;
};

#define KVM_STOP 1

/* Feeds @sink from a recording or from perf.data. */
int kvm_read(const struct ptmod_trace *trace, const struct kvm_sink *sink, struct ptmod_error *err);

/* A sink into a recording. A round writes what is held back. Zero it, and set @writer. */
struct kvm_store {
	struct writer *writer;
	VEC(uint8_t) chunk;
	bool in_round;
};

struct kvm_sink kvm_store_sink(struct kvm_store *store);
void kvm_store_free(struct kvm_store *store);

#endif
