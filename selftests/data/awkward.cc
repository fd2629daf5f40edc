// SPDX-License-Identifier: GPL-2.0
/*
 * Scenes in which a program could tell that it runs as a copy. Each prints what it saw, which must
 * be the same with and without record --mem.
 */
#include <asm/prctl.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define noinline __attribute__((__noipa__))

extern "C" {
long odd_branches(long);
long faulty(long *), patchable(void);
extern char at_load[], at_call[], at_ud2[], after_int3[], after_faults[];
}

/* odd_branches() keeps flags, RAX, RCX and the red zone across every kind of branch. */
asm(R"(
	.text
pops:	ret $8
leaf:	ret
odd_branches:
	push %rbx
	mov %rdi, %rax
	mov $5, %ecx
1:	lea 3(%rax, %rax, 2), %rax
	loop 1b
	jrcxz 2f
	ud2
2:	mov $77, %ecx
	stc
	push %rax
	call pops
	call leaf
	lea leaf(%rip), %rbx
	call *%rbx
	push %rbx
	call *(%rsp)
	pop %rbx
	call *pointer(%rip)
	mov %rbx, %fs:local@tpoff
	call *%fs:local@tpoff
	adc %rcx, %rax
	mov %rax, -8(%rsp)
	mov %rcx, -128(%rsp)
	lea 3f(%rip), %r11
	cmp $0x7fffffff, %ecx
	jmp *%r11
3:	sbb -128(%rsp), %rax
	add -8(%rsp), %rax
	call 4f
4:	pop %rdx
	lea 4b(%rip), %rbx
	sub %rbx, %rdx
	add %rdx, %rax
	cmpl $0x1234, constant(%rip)
	jne 6f
	test $0x1f, %dil
	jnz 5f
	mov %rax, %rdx
	mov $39, %eax
	syscall
7:	lea 7b(%rip), %rax
	sub %rcx, %rax
	add %rdx, %rax
5:	inc %rax
6:	pop %rbx
	ret

faulty:	mov $11, %eax
	mov $22, %ecx
at_load: add (%rdi), %rax
at_call: call *(%rdi)
at_ud2:	ud2
	int3
after_int3:
after_faults:
	ret

	.p2align 12
patchable:
	mov $1, %eax
	ret
	.p2align 12

	.section .data.rel.ro, "aw"
pointer: .quad leaf
constant: .long 0x1234
	.section .tbss, "awT", @nobits
	.p2align 3
local:	.zero 8
	.text
)");

static char **arguments;
static volatile long ticks, strays;

static void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
	struct sigaction action = {};

	action.sa_sigaction = handler;
	action.sa_flags = SA_SIGINFO | flags;
	sigfillset(&action.sa_mask);
	sigaction(signal, &action, NULL);
}

static int status_of(pid_t pid, int options = 0)
{
	int status = -1;

	waitpid(pid, &status, options);
	return status;
}

static long churn(long rounds)
{
	long sum = 0;

	for (long i = 0; i < rounds; i++)
		sum = sum * 31 + odd_branches(i);
	return sum;
}

static void branches(void)
{
	printf("%lx\n", churn(40));
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
	greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
	char *ip = (char *)regs[REG_RIP];

	printf("signal %d at +%td, rax %lld, rcx %lld, names it %d\n", signal, ip - at_load,
	       regs[REG_RAX], regs[REG_RCX], info->si_addr == ip);
	if (signal != SIGTRAP)
		regs[REG_RIP] = (greg_t)(ip == at_load ? at_call : ip == at_call ? at_ud2 : ip + 2);
	regs[REG_RAX]++;
}

static sigjmp_buf escape;

static void on_escape(int, siginfo_t *, void *)
{
	siglongjmp(escape, 1);
}

static void faults(void)
{
	static char stack[1 << 16];
	stack_t other = { stack, 0, sizeof(stack) };

	sigaltstack(&other, NULL);
	handle(SIGSEGV, on_fault, SA_ONSTACK);
	handle(SIGILL, on_fault, 0);
	handle(SIGTRAP, on_fault, 0);
	printf("%ld\n", faulty(NULL));
	handle(SIGSEGV, on_escape, 0);
	if (!sigsetjmp(escape, 1))
		((void (*)(void))(uintptr_t)8)();
	puts("escaped");
}

static noinline void deep(int depth)
{
	struct Guard {
		int depth;
		~Guard()
		{
			printf("unwinds %d\n", depth);
		}
	} guard = { depth };
	void *frames[4];

	if (depth)
		deep(depth - 1);
	for (int i = backtrace(frames, 4); i--;)
		printf("frame %td\n", (char *)frames[i] - (char *)deep);
	throw depth + 7;
}

static void unwinding(void)
{
	try {
		deep(4);
	} catch (int value) {
		printf("caught %d\n", value);
	}
}

static void fibers(void)
{
	static ucontext_t caller, fiber;
	static char stack[1 << 16];

	getcontext(&fiber);
	fiber.uc_stack = { stack, 0, sizeof(stack) };
	fiber.uc_link = &caller;
	makecontext(&fiber, branches, 0);
	swapcontext(&caller, &fiber);
}

static void on_tick(int, siginfo_t *, void *context)
{
	Dl_info info;

	strays = strays +
		 !dladdr((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP], &info);
	ticks = ticks + 1;
}

/* Signals come at any instruction, while threads race to have the same code copied. */
static void *disturbed(void *wrong)
{
	long wanted = churn(2000);

	while (ticks < 1500)
		*(long *)wrong += churn(2000) != wanted;
	return NULL;
}

static void storm(void)
{
	long wrong[3] = {};
	pthread_t threads[3];

	handle(SIGUSR1, on_tick, SA_RESTART);
	for (int i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, disturbed, &wrong[i]);
	for (int i = 0; ticks < 1500; i++) {
		pthread_kill(threads[i % 3], SIGUSR1);
		usleep(50);
	}
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	printf("%ld wrong, %ld outside the program\n", wrong[0] + wrong[1] + wrong[2], strays);
}

static int ends[2];

static void on_alarm(int, siginfo_t *, void *)
{
	ticks = ticks + 1;
	if (ticks == 3 && write(ends[1], "x", 1) != 1)
		abort();
}

static void waiting(void)
{
	struct itimerval often = { { 0, 20000 }, { 0, 20000 } }, never = {};
	struct epoll_event event = { EPOLLIN, {} };
	int poller = epoll_create1(0);
	sigset_t all, now;
	char byte;

	if (pipe(ends) || epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event))
		abort();
	handle(SIGALRM, on_alarm, SA_RESTART);
	setitimer(ITIMER_REAL, &often, NULL);
	printf("restarted: %zd\n", read(ends[0], &byte, 1));
	printf("interrupted: %d\n", epoll_wait(poller, &event, 1, -1));
	signal(SIGALRM, SIG_IGN);
	if (!fork())
		_exit(usleep(100000) || write(ends[1], "x", 1) != 1);
	printf("ignored: %d\n", epoll_wait(poller, &event, 1, -1));
	setitimer(ITIMER_REAL, &never, NULL);
	wait(NULL);

	sigfillset(&all);
	signal(SIGTRAP, SIG_IGN);
	sigprocmask(SIG_SETMASK, &all, NULL);
	printf("%g\n", strtod("1.5e3", NULL));
	sigprocmask(SIG_SETMASK, NULL, &now);
	printf("SIGTRAP: %d %d\n", sigismember(&now, SIGTRAP), signal(SIGTRAP, SIG_DFL) == SIG_IGN);
}

static void on_haste(int, siginfo_t *, void *)
{
	ticks = ticks + 1;
}

/* Under a tracer, the timer is due again before its signal has been dealt with. */
static void haste(void)
{
	long period = getenv("COPIED") ? 10 : 5000;
	struct itimerval often = { { 0, period }, { 0, period } }, never = {};
	long blocked = 0, sum = 0;
	sigset_t mask;

	handle(SIGALRM, on_haste, SA_RESTART);
	setitimer(ITIMER_REAL, &often, NULL);
	for (int i = 0; i < 20; i++) {
		sum += churn(500);
		sigprocmask(SIG_SETMASK, NULL, &mask);
		blocked += sigismember(&mask, SIGALRM);
	}
	while (ticks < 20)
		continue;
	setitimer(ITIMER_REAL, &never, NULL);
	printf("%lx, blocked %ld times\n", sum, blocked);
}

static void *forks(void *sum)
{
	for (int i = 0; i < 10; i++) {
		pid_t pid = fork();

		if (!pid)
			_exit((churn(i) + (long)strtod("3", NULL)) & 63);
		*(long *)sum += status_of(pid);
	}
	return NULL;
}

static void *execs(void *)
{
	execl(arguments[0], arguments[0], "branches", NULL);
	return NULL;
}

static void processes(void)
{
	char *argv[] = { arguments[0], (char *)"branches", NULL };
	pthread_t thread;
	long sums[2] = {};
	pid_t pid;

	pthread_create(&thread, NULL, forks, sums);
	forks(sums + 1);
	pthread_join(thread, NULL);
	printf("%ld %ld\n", sums[0], sums[1]);
	posix_spawn(&pid, argv[0], NULL, NULL, argv, environ);
	printf("spawned: %d\n", status_of(pid));
	pid = fork();
	if (!pid)
		_exit(raise(SIGSTOP) + 5);
	printf("stopped: %x\n", status_of(pid, WUNTRACED));
	kill(pid, SIGCONT);
	printf("continued: %x\n", status_of(pid));
	pthread_create(&thread, NULL, execs, NULL);
	pthread_exit(NULL);
}

static void *spins(void *)
{
	while (patchable() == 1)
		continue;
	return NULL;
}

static void patch(int value)
{
	mprotect((void *)patchable, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
	((volatile char *)(void *)patchable)[1] = value;
	mprotect((void *)patchable, 4096, PROT_READ | PROT_EXEC);
}

static void changing(void)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_t thread;

	for (int i = 0; i < 6; i++) {
		char path[4096];
		void *library;

		snprintf(path, sizeof(path), "%s-%d.so", arguments[0], i / 2 % 2);
		library = dlopen(path, RTLD_NOW);
		printf("library %d\n", ((int (*)(void))dlsym(library, "which"))());
		dlclose(library);
	}
	printf("before %ld\n", patchable());
	pthread_create(&thread, NULL, spins, NULL);
	usleep(20000);
	patch(2);
	pthread_join(thread, NULL);
	patch(3);
	printf("patched %ld\n", patchable());
	memcpy(page, (void *)patchable, 6);
	for (char i = 4; i < 6; i++) {
		((volatile char *)page)[1] = i;
		printf("made %ld\n", ((long (*)(void))page)());
	}
}

static void poke(pid_t pid, char value)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	printf("poked %zd\n", pwrite(open(path, O_RDWR), &value, 1, (off_t)patchable + 1));
}

static void poking(void)
{
	pthread_t thread;

	printf("before %ld\n", patchable());
	pthread_create(&thread, NULL, spins, NULL);
	usleep(20000);
	poke(getpid(), 2);
	pthread_join(thread, NULL);
	printf("patched %ld\n", patchable());
}

static void poked(void)
{
	pid_t pid = fork();

	if (!pid)
		_exit(spins(NULL) ? 0 : patchable());
	usleep(50000);
	poke(pid, 2);
	printf("%x\n", status_of(pid));
}

/* A private mapping shows what is written to its file. */
static void rewritten(void)
{
	int fd = memfd_create("code", 0);
	long (*code)(void);

	printf("%zd\n", write(fd, (void *)patchable, 6));
	code = (long (*)(void))mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
	for (char i = 4; i < 7; i++) {
		if (pwrite(fd, &i, 1, 1) == 1)
			printf("made %ld\n", code());
	}
}

static void segments(void)
{
	static long own[8] = { 41, 42 };
	long base = -1, value;

	syscall(SYS_arch_prctl, ARCH_GET_GS, &base);
	syscall(SYS_arch_prctl, ARCH_SET_GS, own);
	branches();
	asm volatile("mov %%gs:8, %0" : "=r"(value));
	syscall(SYS_arch_prctl, ARCH_SET_GS, 0);
	printf("%ld %ld %ld\n", base, value, own[0]);
}

static void *idles(void *)
{
	while (!ticks)
		churn(10);
	return NULL;
}

static void sandbox(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_tkill, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { 4, code };
	pthread_t thread;

	pthread_create(&thread, NULL, idles, NULL);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	printf("%ld\n",
	       syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter));
	ticks = 1;
	pthread_join(thread, NULL);
	faults();
}

static void greedy(void)
{
	void *wanted = (void *)(uintptr_t)0x7f000000;

	printf("%d\n", mmap(wanted, 1 << 24, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
			    0) == wanted);
	branches();
}

static void debugger(void)
{
	pid_t pid = fork();

	if (!pid)
		_exit(ptrace(PTRACE_TRACEME, 0, 0, 0) ? 1 : 2);
	printf("%x\n", status_of(pid));
	pid = fork();
	if (!pid)
		idles(NULL);
	printf("%ld\n", ptrace(PTRACE_SEIZE, pid, 0, 0));
	kill(pid, SIGKILL);
	printf("%x\n", status_of(pid));
}

static void crash(void)
{
	faulty(NULL);
}

#define SCENE(name)         \
	{                   \
#name, name \
	}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenes[] = {
		SCENE(branches),  SCENE(faults),   SCENE(unwinding), SCENE(storm),
		SCENE(waiting),	  SCENE(changing), SCENE(segments),  SCENE(sandbox),
		SCENE(processes), SCENE(greedy),   SCENE(debugger),  SCENE(crash),
		SCENE(fibers),	  SCENE(haste),	   SCENE(poking),    SCENE(poked),
		SCENE(rewritten),
	};

	arguments = argv;
	setvbuf(stdout, NULL, _IONBF, 0);
	for (int i = 1; i < argc; i++) {
		for (const auto &scene : scenes) {
			if (!strcmp(scene.name, argv[i]))
				scene.run();
		}
	}
	return 3;
}
