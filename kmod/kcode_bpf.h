/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PTMOD_KCODE_BPF_H
#define PTMOD_KCODE_BPF_H

#include "kcode_queue.h"

struct ptmod_kcode_bpf;

struct ptmod_kcode_bpf *ptmod_kcode_bpf_open(struct ptmod_kcode_queue *queue);
void ptmod_kcode_bpf_check(struct ptmod_kcode_bpf *bpf);
void ptmod_kcode_bpf_close(struct ptmod_kcode_bpf *bpf);

#endif
