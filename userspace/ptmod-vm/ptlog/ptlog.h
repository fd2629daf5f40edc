/* SPDX-License-Identifier: GPL-2.0 */
/* ptlog: asks the model what really happened. */
#ifndef MACHINE_PTLOG_H
#define MACHINE_PTLOG_H

#include <stdbool.h>

#include "../protocol.h"

#define JOB_FOLDER "/run/ptmod/job"
#define ANY (-1LL)

/* Which chunks of which log to read. */
struct selection {
	const char *path;
	const char *name;
	long long pid, tid, cpu, vcpu, cr3;
	uint32_t with_flags, without_flags;
};

/* A run's instruction lengths follow it. Any of the calls may be NULL. */
struct visitor {
	void (*run)(const struct log_context *context, const struct log_run *run);
	void (*access)(const struct log_context *context, const struct log_access *access);
};

/* reader.c */
void read_log(const struct selection *selection, const struct visitor *visitor);
int vcpu_number(const struct log_context *context);

/* listings.c */
void list_ips(const struct selection *selection);
void list_accesses(const struct selection *selection);
void list_threads(const struct selection *selection);
void list_spaces(const struct selection *selection);
void list_vcpus(const struct selection *selection);

/* control.c: each takes the arguments after its command's name */
int start_log(char **argv);
int stop_log(char **argv);
int set_switches(char **argv);
int count_command(char **argv);
int show_counters(char **argv);
int show_cpus(char **argv);
int show_violations(char **argv);
int boot_again(char **argv);
int boot_after_panic(char **argv);

/* main.c */
_Noreturn void wrong_usage(void);

#endif
