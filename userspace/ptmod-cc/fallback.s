# SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#
# ptmod-cc adds this constructor to every file, and the linker keeps one for each program or
# library. On a CPU without PTWRITE it overwrites ptmod-cc's PTWRITEs with NOPs, so that configure
# scripts, generators and tests run on any build machine. It runs first, and so uses no library.

	.att_syntax prefix
	.section .init_array.00000, "awG", @init_array, ptmod_cc_start, comdat
	.balign 8
	.quad ptmod_cc_start

	.section .text.ptmod_cc_start, "axG", @progbits, ptmod_cc_start, comdat
	.weak ptmod_cc_start
	.hidden ptmod_cc_start, __ehdr_start
	.type ptmod_cc_start, @function
ptmod_cc_start:
	endbr64
	mov %rbx, %r8
	xor %eax, %eax
	cpuid
	mov %r8, %rbx
	cmp $0x14, %eax
	jb .Lptmod_patch
	mov $0x14, %eax
	xor %ecx, %ecx
	cpuid
	test $0x10, %bl
	mov %r8, %rbx
	jz .Lptmod_patch
	.byte 0x36, 0xf3, 0x48, 0x0f, 0xae, 0xe4	# ptwrite %rsp, for the return
	ret

# r8 is a program header, r9d counts those left, and r10 is the load bias.
.Lptmod_patch:
	lea __ehdr_start(%rip), %r10
	mov 32(%r10), %r8				# e_phoff
	add %r10, %r8
	movzwl 56(%r10), %r9d				# e_phnum
.Lptmod_segment:
	cmpl $1, (%r8)					# PT_LOAD
	jne .Lptmod_next_segment
	cmpq $0, 8(%r8)					# the one that holds the ELF header
	jne 1f
	lea __ehdr_start(%rip), %r10
	sub 16(%r8), %r10
1:	testb $1, 4(%r8)				# PF_X
	jz .Lptmod_next_segment
	mov $7, %edx
	call .Lptmod_protect
	call .Lptmod_scan
	mov 4(%r8), %edx				# PF_W is PROT_WRITE
	and $2, %edx
	or $5, %edx
	call .Lptmod_protect
.Lptmod_next_segment:
	add $56, %r8
	dec %r9d
	jnz .Lptmod_segment
	ret

# Gives the segment the protection in edx. Leaves its pages in rdi and its size from there in rsi.
.Lptmod_protect:
	mov 16(%r8), %rdi				# p_vaddr
	add %r10, %rdi
	mov 32(%r8), %rsi				# p_filesz
	add %rdi, %rsi
	and $-4096, %rdi
	add $4095, %rsi
	and $-4096, %rsi
	sub %rdi, %rsi
	mov $10, %eax					# mprotect
	syscall
	test %eax, %eax
	jnz .Lptmod_refused
	ret

# The patterns are held inverted, or this would find itself.
.Lptmod_scan:
	lea -8(%rdi, %rsi), %rsi
.Lptmod_byte:
	mov (%rdi), %rax
	not %rax
	movabs $~0x002524ae0f48f364, %rcx		# ptwrite %fs:0
	cmp %rcx, %rax
	jne 1f
	movabs $0x00000000841f0f66, %rcx		# NOPs of 9 and 2 bytes
	mov %rcx, (%rdi)
	movw $0x9066, 9(%rdi)
1:	shl $16, %rax
	movabs $0x0700000100000000, %rcx		# the register's bits
	or %rcx, %rax
	movabs $~0xe0ae0f48f336 << 16, %rcx		# ss ptwrite %reg
	cmp %rcx, %rax
	jne 1f
	movl $0x441f0f66, (%rdi)			# a NOP of 6 bytes
	movw $0, 4(%rdi)
1:	inc %rdi
	cmp %rsi, %rdi
	jbe .Lptmod_byte
	ret

.Lptmod_refused:
	mov $2, %edi
	lea .Lptmod_message(%rip), %rsi
	mov $.Lptmod_message_end - .Lptmod_message, %edx
	mov $1, %eax					# write
	syscall
	mov $126, %edi
	mov $231, %eax					# exit_group
	syscall
	.size ptmod_cc_start, . - ptmod_cc_start

	.section .rodata.ptmod_cc_start, "aG", @progbits, ptmod_cc_start, comdat
.Lptmod_message:
	.ascii "This program was built with ptmod-cc. The CPU has no PTWRITE, and the system does "
	.ascii "not let the program remove its own: build it without ptmod-cc.\n"
.Lptmod_message_end:
