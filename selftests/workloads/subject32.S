/* SPDX-License-Identifier: GPL-2.0 */
/* cflags: -m32 -nostdlib -static */
/* A 32-bit program that needs no C library. It calls getpid through the vdso 20 times. */
#define AT_SYSINFO 32
#define NR_EXIT 1
#define NR_GETPID 20

	.text
	.globl	_start
	.type	_start, @function
_start:
	mov	(%esp), %eax
	lea	8(%esp, %eax, 4), %esi
1:	lodsl				/* past the environment */
	test	%eax, %eax
	jnz	1b
2:	lodsl
	mov	%eax, %edx
	lodsl
	cmp	$AT_SYSINFO, %edx
	jne	2b
	mov	%eax, %edi
	mov	$20, %esi
3:	call	ask_pid
	dec	%esi			/* a REX prefix to a 64-bit decoder */
	jnz	3b
	mov	$NR_EXIT, %eax
	xor	%ebx, %ebx
	int	$0x80
	.size	_start, . - _start

	.type	ask_pid, @function
ask_pid:
	mov	$NR_GETPID, %eax
	call	*%edi
	ret
	.size	ask_pid, . - ask_pid

	.section .note.GNU-stack, "", @progbits
