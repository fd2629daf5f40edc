/* SPDX-License-Identifier: GPL-2.0 */
/* Seventeen empty functions, on a page of their own. They work wherever that page is mapped. */
	.text
	.balign	4096
	.globl	digit_stubs
digit_stubs:
	.rept	17
	ret
	.balign	16, 0xcc
	.endr

	.balign	256, 0xcc
	.globl	marker_stub
marker_stub:
	ret
	.balign	4096, 0xcc

	.section .note.GNU-stack, "", @progbits
