/* SPDX-License-Identifier: GPL-2.0 */
/* cflags: -static -nostdlib -no-pie -Wl,-n,-Ttext=0x100000,--build-id=none */
/* The program of the fuzzers' seeds. It never runs: fuzz/seeds_tool.c writes a trace of it. */
	.text
	.globl _start
	.type _start, @function
_start:
	.cfi_startproc
	call work
	jnz _start
	call *%rax
	syscall
	jmp _start
	.cfi_endproc
	.size _start, . - _start

	.org 0x10
	.type work, @function
work:
	.cfi_startproc
	push %rbx
	mov %eax, 0x100(%rip)
	ds ptwrite %rdi
	mov (%rdi), %rbx
	jz 1f
	rep movsb
1:	pop %rbx
	ret
	.cfi_endproc
	.size work, . - work

	.org 0x30
	.type handler, @function
handler:
	iretq
	.size handler, . - handler

	.org 0x40
	.asciz "ptlog1", "fuzzed.S", "1", "here"

	.section .note.GNU-stack, "", @progbits
