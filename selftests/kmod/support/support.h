/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the module's tests share.
 *
 * The workload counts aloud: it spells each number by indirect calls to one stub for each
 * hexadecimal digit. The packets alone thus tell which numbers were traced, on any CPU, and a
 * byte that is lost, repeated or given to the wrong thread shows as a wrong number.
 */
#ifndef KMOD_SUPPORT_H
#define KMOD_SUPPORT_H

#include <errno.h>
#include <fcntl.h>
#include <intel-pt.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "uapi/ptmod.h"

#define KIB 1024UL
#define MIB (1024 * KIB)
#define PAGE 4096UL
#define WAIT_MS (on_debug_kernel() ? 600000 : 20000) /* for what has to happen */

/* Fails the test, from any thread or child. */
#define must(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
_Noreturn void give_up(const char *file, int line, const char *condition);

/* workload.c */

#define DIGITS 6
#define STUB_SIZE 16
#define DIGIT_STUBS_SIZE (17UL * STUB_SIZE)
#define BYTES_PER_NUMBER 20 /* at least */

extern const char digit_stubs[];
void marker_stub(void);

void count_with(const char *stubs, uint32_t first, uint32_t count);
void count_up(uint32_t first, uint32_t count);
void count_job(long count);
_Noreturn void count_forever(long unused);
void exec_and_count(long count);
void call_marker(void);
struct ptmod_place place_in_program(const void *code);
struct ptmod_place library_create(void);
const char *library_map(int fd, const char *address, int protection);

/* machine.c */

#define MSR_RTIT_CTL 0x570
#define CTL_TRACE_EN 1

unsigned int nth_cpu(unsigned int n);
unsigned int nr_online_cpus(void);
bool set_online(unsigned int cpu, bool online);
int write_text(const char *path, const char *text);
long read_number(const char *path);
bool on_model(void);
bool on_debug_kernel(void);
bool may_disrupt(void);
bool model_set(const char *switches);
long model_counter(const char *name);
bool read_msr(unsigned int cpu, uint32_t number, uint64_t *value);
bool write_msr(unsigned int cpu, uint32_t number, uint64_t value);
bool all_is_free(void);

/* module.c */

const char *driver_file(void);
int driver_unload(void);
void driver_load(void);

/* process.c */

/* A child that waits for child_go() before it runs its job. */
struct child {
	pid_t pid;
	int gate;
};

struct child child_start(void (*job)(long argument), long argument);
void child_go(const struct child *child);
int child_wait(const struct child *child);
void child_kill(const struct child *child);
char process_state(pid_t pid);
void *shared_memory(size_t size);
void pin_to(unsigned int cpu);
void keep_capabilities(uint64_t set);
uint64_t now_ms(void);
void sleep_ms(unsigned int ms);

/* Waits for a condition that another task or CPU brings about. */
#define await(condition)                                         \
	for (uint64_t end = now_ms() + WAIT_MS; !(condition);) { \
		must(now_ms() < end);                            \
		sleep_ms(2);                                     \
	}

/* session.c */

struct ring {
	unsigned int cpu;
	int fd;
	struct ptmod_ring_control *control;
	const struct ptmod_record *mapped_records;
	const uint8_t *mapped_data;

	/* What has been read. bytes[0] is the byte at origin. */
	uint64_t origin;
	uint8_t *bytes;
	size_t nr_bytes;
	struct ptmod_record *records;
	size_t nr_records;
};

struct session {
	int fd;
	struct ptmod_config config;
	struct ring *rings;
	unsigned int nr_rings;
};

int control_open(void);
int request(int fd, unsigned long number, void *argument);
int configure(int fd, struct ptmod_config *config);
struct ptmod_caps caps_of(unsigned int cpu);
struct ptmod_caps common_caps(void);
struct ptmod_config config_for(pid_t pid);
int ring_open(unsigned int cpu);
int ring_of(int control, unsigned int cpu);

void session_add_ring(struct session *session, unsigned int cpu);
struct session *session_open(struct ptmod_config config);
struct session *session_start(struct ptmod_config config);
struct session *session_trace(struct ptmod_config config, void (*job)(long), long argument);
void session_close(struct session *session);
void session_do(struct session *session, unsigned long number);
struct ptmod_status session_status(struct session *session);
int session_set_range(struct session *session, struct ptmod_ip_range range);
int session_set_trigger(struct session *session, struct ptmod_trigger trigger);
void session_drain(struct session *session);
short session_follow(struct session *session, unsigned int delay_ms);
void session_finish(struct session *session, const struct child *child);
void session_stop(struct session *session);
void session_read_flight(struct session *session);
short poll_one(int fd, int timeout_ms);

size_t count_records(const struct session *session, int type, int cause);
const struct ptmod_record *last_record(const struct session *session, int type);
uint64_t unexpected_gaps(const struct session *session);

/* tally.c */

#define ANY (-1)
#define PACKET_TYPES 64

/* What the trace says of one thread, or of ANY. */
struct tally {
	uint64_t numbers;
	uint32_t first;
	uint32_t last;
	uint64_t wrong; /* numbers out of order, where the trace admits to no loss */
	uint64_t breaks; /* gaps and overflows */
	uint64_t overflows;
	uint64_t markers;
	uint64_t spans;
	unsigned int cpus;
	uint64_t user_ips;
	uint64_t kernel_ips;
	uint64_t other_entries; /* TIP.PGEs outside the stubs */
	uint64_t mode32;
	uint64_t packets[PACKET_TYPES];
	uint64_t last_ptwrite;
	uint64_t ptwrite_fups;
	uint64_t last_cr3;
};

struct tally tally_with(const struct session *session, pid_t tid, const char *stubs);
struct tally tally(const struct session *session, pid_t tid);
bool counted(const struct session *session, const struct tally *tally, uint32_t count);
bool traced_whole(const struct session *session, pid_t tid, uint32_t count);
bool about(const struct tally *tally, uint64_t seen, uint64_t wanted);

#endif
