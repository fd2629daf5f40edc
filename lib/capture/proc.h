/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What /proc says of processes that were there before the trace. */
#ifndef PTMOD_CAPTURE_PROC_H
#define PTMOD_CAPTURE_PROC_H

#include "sideband/sideband.h"
#include "util/base.h"

/* A line of a maps file. */
struct proc_mapping {
	uint64_t start, end, offset, device, inode;
	char rights[5]; /* such as "r-xp" */
	const char *path; /* may be empty */
};

/* A visitor returns 0 to go on. Anything else ends the walk, which returns it. */
typedef int proc_id_visitor(void *arg, int32_t id);
typedef int proc_record_visitor(void *arg, struct sideband *record);
typedef int proc_mapping_visitor(void *arg, const struct proc_mapping *mapping);

/* These find nothing of a process that has ended. */
int proc_each_process(proc_id_visitor *visit, void *arg);
int proc_each_mapping(int32_t tid, proc_mapping_visitor *visit, void *arg);
int proc_each_map(int32_t pid, proc_record_visitor *visit, void *arg); /* the executable ones */
int proc_each_name(int32_t pid, proc_record_visitor *visit, void *arg); /* of every thread */

/* The ID under which /proc shows the memory and files of @pid, whose main thread may have ended. */
int32_t proc_live_thread(int32_t pid);

/* A number from the task's status file, such as "Tgid"; -1 if there is no such task. */
int32_t proc_status(int32_t tid, const char *key);

/* False only if the process is known to hold no KVM virtual machine. */
bool proc_may_have_vm(int32_t pid);

#endif
