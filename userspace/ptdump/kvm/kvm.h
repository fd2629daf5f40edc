/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What the three forms of "ptdump kvm stat" share. */
#ifndef PTDUMP_KVM_H
#define PTDUMP_KVM_H

#include <ptmod/kvm.h>

#include "cli/cli.h"

/* What the options ask for. */
struct kvm_query {
	struct ptmod_kvm_opts opts;
	enum ptmod_kvm_order order;
	bool list_slow;
	uint64_t slow_ns;
};

extern struct kvm_query kvm_query;
extern const struct cli_option kvm_query_options[];
cli_parser opt_kvm_pids; /* adds to kvm_query */

int kvm_report(int argc, char **argv);
int kvm_record(int argc, char **argv);
int kvm_live(int argc, char **argv);

/* A halt lasts as long as the guest has nothing to do, so it is slow only if asked for by name. */
bool kvm_is_idle(const struct ptmod_kvm_exit *exit);

/* For --duration: prints the exit if it was slow. */
void kvm_list_if_slow(void *unused, const struct ptmod_kvm_exit *exit);
void kvm_print_exit(const struct ptmod_kvm_exit *exit);
void kvm_print_report(const struct ptmod_kvm_report *report);

/* Prints the guest's path to the exit and the host's path through it. Returns the exit status. */
int kvm_show_exit_calls(const struct ptmod_kvm_exit *exit);

#endif
