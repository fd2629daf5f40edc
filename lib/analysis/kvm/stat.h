/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Exit statistics: samples become events, are put in order, paired, and counted in a table. */
#ifndef PTMOD_ANALYSIS_KVM_STAT_H
#define PTMOD_ANALYSIS_KVM_STAT_H

#include "analysis/kvm/guest.h"
#include "analysis/kvm/order.h"
#include "analysis/kvm/table.h"

#define KVM_MAX_THREADS (1 << 18)

struct kvm_thread {
	int32_t pid, tid, vcpu;
	uint64_t last_time, entry_time, exit_time;
	uint64_t guest_ip;
	const struct ptmod_function
		*function; /* of its last exit, if that is asked for and known */
	bool begun;
	struct kvm_event begin;

	/* The guest's task at an exit is known from the entry that follows. */
	const struct ptmod_guest_task *task;
	bool awaits_entry; /* to count the event from @awaited to @end */
	struct kvm_event awaited, end;
};

struct ptmod_kvm_stat {
	struct ptmod_kvm_opts opts;
	const char *source; /* for messages */
	struct kvm_formats formats;
	bool checked; /* that the formats have what the event needs */
	unsigned int points; /* a bit for each tracepoint that is of use */

	VEC(struct kvm_thread) threads;
	struct map thread_index;
	struct map nr_vcpus; /* by pid */

	struct order order;
	struct guest *guest;
	const struct ptmod_trace *tasks; /* that has them, if they are asked for */
	struct ptmod_decode_opts decode; /* without its filters on them, which are in @wanted */
	struct ptmod_decode_opts wanted;
	struct table reasons, groups;
	uint64_t nr_exits;
	struct ptmod_kvm_report report;
};

struct kvm_sink kvm_stat_sink(struct ptmod_kvm_stat *stat);

/* Fails unless the formats have what the chosen event needs. */
int kvm_stat_check(struct ptmod_kvm_stat *stat, struct ptmod_error *err);

/* Takes the next event in order of time; @arg is a struct ptmod_kvm_stat. */
int kvm_stat_pair(void *arg, const struct kvm_event *event, struct ptmod_error *err);

/* Whether the thread has begun an event that would be counted. */
bool kvm_stat_is_unfinished(const struct ptmod_kvm_stat *stat, const struct kvm_thread *thread);

#endif
