/* SPDX-License-Identifier: GPL-2.0 */
/* cflags: -nostdlib -static -no-pie -Wl,-Ttext=0x401000,-Tbss=0x600000 */
/* A program whose instructions and memory accesses can be told from its source. */
	.globl _start
_start:
	mov $stack, %esp
	mov $page, %ebx
	mov $3, %ecx
1:	mov %cl, (%rbx, %rcx)	/* the first faults, and starts again */
	loop 1b
	addl $1, 8(%rbx)
	lock xaddq %rax, 16(%rbx)
	push 16(%rbx)
	call leaf
	vmovdqu 33(%rbx), %ymm0
	lea 4000(%rbx), %rdi
	mov %rbx, %rsi
	mov $25, %ecx
	rep movsq		/* faults half way */
	lea 64(%rbx), %rax
	prefetcht0 (%rax)
	mov $60, %eax
	xor %edi, %edi
	syscall
leaf:
	ret

	.bss
	.balign 4096
page:
	.skip 3 * 4096
stack:

	.section .note.GNU-stack, "", @progbits
