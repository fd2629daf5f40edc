/* SPDX-License-Identifier: GPL-2.0 */
/* Learning of an oops or a panic before the kernel handles it. */
#ifndef PTMOD_OOPS_H
#define PTMOD_OOPS_H

struct ptmod_status;
struct ptmod_trace;

int ptmod_oops_probes_get(void);
void ptmod_oops_probes_put(void);
void ptmod_oops_status(struct ptmod_trace *trace, struct ptmod_status *status);
void ptmod_oops_init(void);
void ptmod_oops_exit(void);

#endif
