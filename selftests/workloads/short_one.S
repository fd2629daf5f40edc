/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A short process. short_two has other instructions between the same branches, so the trace of
 * either fits the code of both.
 *
 * cflags: -nostdlib -static
 */
	.globl _start
	.type _start, @function
_start:
	mov $20000, %ecx
#ifdef SECOND
1:	nopl 0x100(%rax, %rax, 1)
#else
1:	.fill 8, 1, 0x90
#endif
	dec %ecx
	jnz 1b
	mov $60, %eax
	xor %edi, %edi
	syscall
	.size _start, . - _start

	.section .note.GNU-stack, "", @progbits
