/* SPDX-License-Identifier: GPL-2.0 */
/* The users of each CPU's trace unit. */
#ifndef PTMOD_CPU_H
#define PTMOD_CPU_H

#include "ring.h"

/**
 * struct ptmod_cpu_ops - tells the layers above that a ring gains or loses its CPU
 * @attach: the ring is about to be let use the hardware; an error prevents that
 * @detach: it is about to lose that right; also called if @attach failed or never ran
 *
 * Both run under the owners' lock, and may sleep.
 */
struct ptmod_cpu_ops {
	int (*attach)(struct ptmod_ring *ring);
	void (*detach)(struct ptmod_ring *ring);
};

void ptmod_cpus_lock(void);
void ptmod_cpus_unlock(void);
void ptmod_cpu_suspend(enum ptmod_cause cause);
void ptmod_cpu_resume(void);
int ptmod_cpus_check_free(const struct ptmod_trace *trace, struct ptmod_refusal *refusal);
int ptmod_cpus_claim(struct ptmod_trace *trace, struct ptmod_refusal *refusal);
void ptmod_cpus_release(struct ptmod_trace *trace);
void ptmod_cpus_shut_down(void);
void ptmod_cpus_yield_to_kvm(bool yield);
void ptmod_cpu_get_caps(unsigned int number, struct ptmod_caps *caps);
int ptmod_cpus_init(const struct ptmod_cpu_ops *ops);
void ptmod_cpus_exit(void);

#endif
