// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The runtime's code. It is data here, and runs only in the recorded processes. */
#include <signal.h>
#include <sys/syscall.h>

#include "capture/relocate/runtime.h"

#define TEXT(number) #number
#define NUMBER(macro) TEXT(macro)
#define AREA(field) "%gs:" NUMBER(AREA_##field)

/* A SIGCONT can cancel the stop, hence the loop. */
/* clang-format off */
__asm__(".pushsection .rodata\n"
	".macro label name\n"
	"	.globl runtime_\\name\n"
	"	.hidden runtime_\\name\n"
	"runtime_\\name:\n"
	".endm\n"
	".macro trap name\n"
	"label \\name\n"
	"	mov %rax, " AREA(TARGET) "\n"
	"	mov %rsi, " AREA(RSI) "\n"
	"	mov %rdi, " AREA(RDI) "\n"
	"	mov %r11, " AREA(R11) "\n"
	"label \\name\\()_saved\n"
	"1:	mov $" NUMBER(SYS_gettid) ", %eax\n"
	"	syscall\n"
	"	mov %eax, %edi\n"
	"	mov $" NUMBER(SIGSTOP) ", %esi\n"
	"	mov $" NUMBER(SYS_tkill) ", %eax\n"
	"	syscall\n"
	"label \\name\\()_trapped\n"
	"	jmp 1b\n"
	".endm\n"

	"label code\n"
	"label enter\n"
	"	ptwriteq " AREA(LEFT_AT) "\n"
	"label entered\n"
	"	ptwrite %rax\n"
	"	jmp *%rcx\n"
	"label lookup\n"
	"	movzwl %ax, %ecx\n"
	"	jmp *" NUMBER(RUNTIME_TABLE) "(, %rcx, 8)\n"
	"trap leave\n"
	"trap miss\n"
	"label store\n"
	"1:	mov (%rsi), %rdi\n"
	"	mov 8(%rsi), %rdx\n"
	"	mov %rdx, (%rdi)\n"
	"	lea 16(%rsi), %rsi\n"
	"	loop 1b\n"
	"label syscall\n"
	"	syscall\n"
	"	ud2\n"
	"label code_end\n"
	".fill 32\n"
	".purgem trap\n"
	".purgem label\n"
	".popsection");
/* clang-format on */
