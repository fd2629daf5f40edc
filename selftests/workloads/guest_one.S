/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A guest for "vmm". Each vCPU climbs from real mode to long mode, and in every paging mode calls
 * code at an address that only that mode's tables map. It then switches between two address
 * spaces that have different code at one address. The VMM passes the vCPU's number in EBX.
 *
 * cflags: -nostdlib -static -Wl,-N,-Ttext=0x1000,--build-id=none,--no-warn-rwx-segments
 */
#ifndef VARIANT
#define VARIANT 1
#endif

#define ROUNDS 10
#define PORT_ROUND 0x10
#define PORT_DONE 0x11

#define CR0_PE 0x1
#define CR0_PG 0x80000000
#define CR4_PSE 0x10
#define CR4_PAE 0x20
#define EFER 0xc0000080
#define EFER_LME 0x100

#define CODE_32 0x08
#define DATA 0x10
#define CODE_64 0x18

#define TABLE 0x3
#define LARGE 0x83

#define SWITCHED 0x400000 /* "left" in one address space, "right" in the other */
#define ALIAS_32 0x800000 /* these three show physical memory from 0 again */
#define ALIAS_PAE 0x40000000
#define ALIAS_64 0xffffffff80000000

.macro function name
	.type \name, @function
\name:
.endm

/* The variants have instructions of different lengths, so neither decodes with the other's. */
.macro work name, count
function \name
	mov $(\count + VARIANT), %cx
1:
	.rept 3
#if VARIANT == 1
	not %al
#else
	rol $3, %al
#endif
	.endr
	dec %cx
	jnz 1b
	ret
	.size \name, . - \name
.endm

.macro paging_off
	mov %cr0, %eax
	and $~CR0_PG, %eax
	mov %eax, %cr0
.endm

.macro paging_on table, cr4
	mov $\cr4, %eax
	mov %eax, %cr4
	mov \table, %eax
	mov %eax, %cr3
	mov %cr0, %eax
	or $CR0_PG, %eax
	mov %eax, %cr0
.endm

	.text
	.globl _start
	.code16
function _start
	mov %bx, %sp
	shl $10, %sp
	add $0x400, %sp
	call in_real_mode
	lgdtl gdt_pointer
	mov %cr0, %eax
	or $CR0_PE, %eax
	mov %eax, %cr0
	ljmpl $CODE_32, $protected_mode

	work in_real_mode, 3

	.code32
function protected_mode
	mov $DATA, %eax
	mov %eax, %ds
	mov %eax, %ss
	call in_32_bits
	paging_on $directory_32, CR4_PSE
	mov $(ALIAS_32 + in_32_bits), %eax
	call *%eax
	paging_off
	shl $5, %ebx
	lea pointers_pae(%ebx), %ebx
	paging_on %ebx, CR4_PAE
	mov $(ALIAS_PAE + in_32_bits), %eax
	call *%eax
	paging_off
	mov $EFER, %ecx
	rdmsr
	or $EFER_LME, %eax
	wrmsr
	paging_on $top_left, CR4_PAE
	ljmp $CODE_64, $long_mode

	work in_32_bits, 5

	.code64
function long_mode
	call without_exits
	mov $ROUNDS, %ebp
1:	mov $top_left, %eax
	call switch_and_run
	mov $top_right, %eax
	call switch_and_run
	lea ALIAS_64 + in_upper_half, %rax
	call *%rax
	call leave_guest
	dec %ebp
	jnz 1b
	out %al, $PORT_DONE
	hlt

function switch_and_run
	mov %rax, %cr3
	mov $SWITCHED, %eax
	jmp *%rax

/* The return comes after two exits, and leads to a page that nothing else jumps to. */
function leave_guest
	call exit_twice
	jmp after_exits

function exit_twice
	cpuid
	out %al, $PORT_ROUND
	ret

	work in_upper_half, 7
	work without_exits, 50000

	.balign 8
gdt:	.quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff, 0x00af9b000000ffff
gdt_pointer:
	.word gdt_pointer - gdt - 1
	.long gdt

	.balign 4096
	work after_exits, 2
	.balign 4096
	work left, 10
	.balign 4096
	xor %eax, %eax
	work right, 20
	.balign 4096

	.data
.macro table name, first=0
	.balign 4096
\name:	.quad \first
.endm

	.balign 4096
directory_32:
	.long pages_32 + TABLE, 0, LARGE
	.balign 4096
pages_32:
	.set page, 0
	.rept 64
	.long page + TABLE
	.set page, page + 4096
	.endr

/*
 * PAE's top table need not start a page. Each vCPU has its own, as QEMU marks the entries that it
 * uses with a bit that KVM then refuses to load.
 */
	.balign 32
pointers_pae:
	.rept 2
	.quad identity + 1, identity + 1, 0, 0
	.endr
	table identity, LARGE

.macro address_space side, code
	table top_\side, pointers_\side+TABLE
	.fill 510, 8
	.quad pointers_upper + TABLE
	table pointers_\side, directory_\side+TABLE
	table directory_\side, LARGE
	.quad 0, pages_\side + TABLE
	table pages_\side, \code+TABLE
.endm

	address_space left, left
	address_space right, left+4096
	table pointers_upper
	.fill 509, 8
	.quad identity + TABLE
	.balign 4096

	.section .note.GNU-stack, "", @progbits
