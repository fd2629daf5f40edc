# SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#
# The fork server's loop, which server.c copies into the program. It uses no library and only the
# stack below the entry point's. For each byte that it reads it forks, and writes back the pid.
#
#   r12  the entry point           r14  the channel
#   r13  rdx at the entry point    r15  where the C library keeps the thread's id, or 0

	.pushsection .rodata
	.globl server_loop, server_loop_end
	.hidden server_loop, server_loop_end
server_loop:
	# A child inherits no robust list, and the C library's fork() is not there to set it again.
	xor %edi, %edi
	lea -16(%rsp), %rsi
	lea -24(%rsp), %rdx
	movq $0, (%rsi)
	movq $0, (%rdx)
	mov $274, %eax			# get_robust_list
	syscall
	mov -16(%rsp), %rbx
	mov -24(%rsp), %rbp

1:	mov %r14d, %edi
	lea -8(%rsp), %rsi
	mov $1, %edx
	xor %eax, %eax			# read
	syscall
	test %rax, %rax
	jle 2f
	movzbl -8(%rsp), %r9d

	mov $0x1208011, %edi		# CLONE_CHILD_SETTID, _CHILD_CLEARTID, _PARENT, SIGCHLD
	xor %esi, %esi
	mov %r15, %r10
	mov $56, %eax			# clone
	syscall
	test %eax, %eax
	jz 3f

	mov %r14d, %edi
	lea -8(%rsp), %rsi
	mov %eax, (%rsi)
	mov $4, %edx
	mov $1, %eax			# write
	syscall
	jmp 1b

2:	xor %edi, %edi
	mov $231, %eax			# exit_group
	syscall

3:	test %r9d, %r9d
	jz 4f
	xor %edi, %edi
	mov $109, %eax			# setpgid(0, 0)
	syscall
4:	mov $1, %edi
	mov $9, %esi
	mov $157, %eax			# prctl(PR_SET_PDEATHSIG, SIGKILL)
	syscall
	mov %r14d, %edi
	mov $3, %eax			# close
	syscall
	mov %rbx, %rdi
	mov %rbp, %rsi
	mov $273, %eax			# set_robust_list
	syscall
	mov %r13, %rdx
	xor %ebp, %ebp
	jmp *%r12
	.balign 8
server_loop_end:
	.popsection
