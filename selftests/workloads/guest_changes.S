/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A guest for "vmm" whose code changes, always so that the trace fits the old bytes too. Only its
 * first vCPU does anything. It turns a NOP into a call, as a static key does, and then maps one
 * program after the other at one address under one CR3.
 *
 * cflags: -nostdlib -static -Wl,-N,-Ttext=0x1000,--build-id=none,--no-warn-rwx-segments
 */
#define PORT_ROUND 0x10
#define PORT_DONE 0x11
#define PROGRAM 0x40000
#define PRESENT 0x3

.macro function name
	.type \name, @function
\name:
.endm

	.text
	.globl _start
	.code16
function _start
	test %bx, %bx
	jz 1f
	out %al, $PORT_DONE
1:	mov $0x400, %sp
	lgdtl gdt_pointer
	mov $1, %eax
	mov %eax, %cr0
	ljmpl $0x08, $protected_mode

	.code32
function protected_mode
	mov $0x10, %eax
	mov %eax, %ds
	mov %eax, %ss
	mov $directory, %eax
	mov %eax, %cr3
	mov $0x80000001, %eax
	mov %eax, %cr0

	mov $1000, %ecx
	call with_key
	movb $0xe8, key
	movl $(keyed - key - 5), key + 1
	mov $10, %ecx
	call with_key

	mov $(first + PRESENT), %eax
	call run_program
	mov $(second + PRESENT), %eax
	call run_program
	call unchanged
	out %al, $PORT_DONE

function run_program
	mov %eax, pages + PROGRAM / 1024
	mov %cr3, %eax
	mov %eax, %cr3
	mov $100, %ecx
	mov $PROGRAM, %eax
	call *%eax
	out %al, $PORT_ROUND
	ret

/* The indirect jump lets a decoder find the flow again after each pass. */
function with_key
	mov $key, %edx
key:	.byte 0x0f, 0x1f, 0x44, 0, 0
	dec %ecx
	jz 1f
	jmp *%edx
1:	ret

function keyed
	pop %eax
	jmp *%eax

function unchanged
	mov $100, %ecx
1:	dec %ecx
	jnz 1b
	ret
	.size unchanged, . - unchanged

	.balign 8
gdt:	.quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff
gdt_pointer:
	.word gdt_pointer - gdt - 1
	.long gdt

	.balign 4096
first:	.fill 5, 1, 0x90
	dec %ecx
	jnz first
	ret
	.balign 4096
second:	.byte 0x0f, 0x1f, 0x44, 0, 0
	dec %ecx
	jnz second
	ret

	.balign 4096
directory:
	.long pages + PRESENT
	.balign 4096
pages:
	.set page, 0
	.rept 64
	.long page + PRESENT
	.set page, page + 4096
	.endr
	.balign 4096

	.section .note.GNU-stack, "", @progbits
