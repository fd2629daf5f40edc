/* SPDX-License-Identifier: GPL-2.0 */
/* cflags: -nostdlib -static */
/*
 * A threaded-code interpreter that writes as much trace as it can for each instruction, so that
 * large traces are cheap to record. It runs a random program of OPS operations once for each byte
 * of its standard input, and rewrites the program as it goes: the flow never repeats. It prints
 * an empty line whenever it is ready for a byte. Any argument shortens the program.
 */
#define OPS 65536			/* about 330 KB of trace */
#define FEW_OPS 1024
#define KINDS 64
#define SPACING 16			/* as a power of two: each jump takes a 32-bit TIP */

	.bss
program: .skip	8 * (OPS + 1)
byte:	.skip	1

	.text
	.globl	_start
	.type	_start, @function
_start:
	mov	$0x9e3779b97f4a7c15, %r8
	mov	$1, %ebx
	mov	$OPS - 1, %r9d
	mov	$FEW_OPS - 1, %ecx
	cmpq	$1, (%rsp)		/* argc */
	cmovne	%ecx, %r9d
	lea	program + 8(, %r9, 8), %ecx
	mov	$program, %edi
1:	call	random_operation
	stosq
	cmp	%ecx, %edi
	jne	1b
	movq	$next_pass, (%rdi)
next_pass:
	mov	$1, %eax		/* write(1, newline, 1) */
	mov	$1, %edi
	mov	$newline, %esi
	mov	$1, %edx
	syscall
	xor	%eax, %eax		/* read(0, byte, 1) */
	xor	%edi, %edi
	mov	$byte, %esi
	syscall
	test	%rax, %rax
	jle	2f
	call	random_operation
	mov	%rbx, %rdx
	shr	$32, %rdx
	and	%r9d, %edx
	mov	%rax, program(, %rdx, 8)
	mov	$program, %esi
	lodsq
	jmp	*%rax
2:	mov	$60, %eax		/* exit(0) */
	xor	%edi, %edi
	syscall
	.size	_start, . - _start

	.type	random_operation, @function
random_operation:
	imul	%r8, %rbx
	add	$7, %rbx
	mov	%rbx, %rax
	shr	$58, %rax
	mov	table(, %rax, 8), %rax
	ret
	.size	random_operation, . - random_operation

	.section .rodata
newline: .ascii	"\n"
	.balign	8
table:

	.macro	operation
	.section .rodata
	.quad	operation\@
	.text
	.p2align SPACING, 0xcc
	.skip	(\@ * 4160) % 65000 + 64, 0xcc /* or all would share one slot of every cache */
	.type	operation\@, @function
operation\@:
	.if	\@ % 2
	add	%r8, %rbx
	js	1f
	rol	$\@ % 61 + 1, %rbx
	.endif
1:	lodsq
	jmp	*%rax
	.size	operation\@, . - operation\@
	.endm

	.rept	KINDS
	operation
	.endr

	.section .note.GNU-stack, "", @progbits
