#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Linux runs under QEMU with KVM inside the machine, and is traced from outside: two kernels, with
# nothing taken from the guest but a copy of its kallsyms to compare with.
# GUEST_KERNELS chooses them, and GUEST_KEEP=FOLDER keeps the recordings and uses them again.
# timeout: 3600
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/linux_guest.sh"
need_model

record_guest() {
	cat >work <<-'END'
		ls -l /share | gzip >/share/list.gz
		/turns
		echo flipping
		read -r _
		for key in 1 0; do
			echo $key >/proc/sys/kernel/sched_schedstats
			/short_one; /short_two
		done
	END
	pack_guest "$1" "$workloads/turns" "$workloads/short_one" "$workloads/short_two"
	cat >scene <<-'END'
		set -e
		. "$1"
		mkdir /tmp/share
		: >/tmp/share/kallsyms
		mkfifo /tmp/ready
		boot_guest
		echo 600000 >/sys/module/ptmod/parameters/vm_hold_ms
		ptlog start
		ptdump record --vm $qemu --no-compress --ring-size 128M -o /tmp/trace.ptm --ready-file /tmp/ready &
		recorder=$!
		read -r _ </tmp/ready
		echo >&3
		for word in started worked flipping; do
			await $word
			sleep 3
			echo >&3
		done >said
		await finished
		kill $recorder
		wait $recorder
		ptlog stop
		kill $qemu
		dd if=/tmp/share/kallsyms of=kallsyms bs=4M oflag=direct
		dd if=/tmp/trace.ptm of=trace.ptm bs=4M oflag=direct
	END
	"$top/selftests/machine/ptmod-vm" --kernel "$1" --profile svm --log log -- \
		sh scene "$top/selftests/cli/linux_guest.sh"
}

# calls_of FUNCTION OPTION...
calls_of() {
	name=$1
	shift
	ptdump calls "$@" trace.ptm 2>/dev/null | grep " $name(" | grep -vc inferred
}

# nearly NAME GOT WANTED: a few calls may begin where it is unknown which task ran.
nearly() {
	check "$1: $2 of $3" test "$2" -le "$3" -a $(($2 * 5)) -ge $(($3 * 4))
}

check_flow() {
	run "$build/selftests/zoo/against_log_tool" trace.ptm log guest
	is "$1: no instruction is invented, and none is missing outside a gap" "$status" 0 ||
		{ diag_file "$tmp/out"; return; }
	read -r ran decoded gaps _ <"$tmp/out"
	diag "of $ran instructions of the guest, $decoded are decoded, with $gaps gaps"
	check "$1: the guest ran" [ "$ran" -gt 1000000 ]
	check "$1: most of it decodes" [ $((decoded * 2)) -ge "$ran" ]
}

check_names() {
	ptdump top --self --guest -n 0 --csv trace.ptm >own 2>messages
	ptdump top --self --guest -n 0 --csv --guest-kallsyms kallsyms trace.ptm >given 2>/dev/null
	for list in own given; do
		awk -F, '/^[a-z_A-Z]/ { print $1 }' $list | sort -u >$list.names
	done
	is "$1: the names from its memory are those of its /proc/kallsyms" \
		"$(comm -13 own.names given.names | head)" ""
	for name in do_syscall_64 load_elf_binary v9fs_dir_readdir_dotl alpha_work; do
		check "$1: $name is named" grep -qx $name own.names
	done
	like "$1: so are a library's functions" "$(cat own)" 'strtol.*libc\.so'
	unlike "$1: its processes are not said to be unknown" "$(cat messages)" 'only by CR3'

	# Debian's kernel has no symbols, so it gets one.
	address=$(awk '$3 == "kernel_clone" { print $1 }' kallsyms)
	text=$(objdump -h vmlinux | awk '$2 == ".text" { print $4 }')
	objcopy --add-symbol "from_vmlinux=.text:$((0x${address#ffffffff} - 0x${text#ffffffff})),function" \
		vmlinux named
	like "$1: vmlinux fits the kernel that has patched itself" \
		"$(ptdump top --self --guest --guest-vmlinux named -n 0 trace.ptm 2>&1)" from_vmlinux
}

check_tasks() {
	read -r pid alpha beta <<-END
		$(tr -d '\r' <said | sed -n 's/^worked //p')
	END
	nearly "$1: calls has no call twice" "$(calls_of leave_guest --guest)" 60
	is "$1: --guest-tid has none of another thread" "$(calls_of beta_work --guest-tid "$alpha")" 0
	nearly "$1: but its own" "$(calls_of alpha_work --guest-tid "$alpha")" 20
	nearly "$1: --guest-pid" "$(calls_of leave_guest --guest-pid "$pid")" 60
	nearly "$1: --guest-comm of a process" "$(calls_of leave_guest --guest-comm turns)" 60
	nearly "$1: and of a thread" "$(calls_of leave_guest --guest-comm beta)" 40
	ptdump export --format folded --guest-pid "$pid" trace.ptm >stacks 2>/dev/null
	like "$1: each thread has its track and its stack" "$(cat stacks)" \
		"^guest_VM_[0-9]+_beta_${beta}_of_turns_$pid;.*take_turns;beta_work;leave_guest "
	unlike "$1: with nothing of the other's" "$(cat stacks)" "_beta_.*alpha_work|_alpha_.*beta_work"
	like "$1: latency" "$(ptdump latency --guest-comm beta beta_work trace.ptm 2>&1)" ': (1[6-9]|20) calls'
	like "$1: top --by thread" "$(ptdump top --by thread --guest -n 0 trace.ptm 2>&1)" \
		"guest VM [0-9]+ alpha $alpha of turns $pid"
	like "$1: info lists the tasks" "$(ptdump info --all trace.ptm)" "$pid +$beta +beta"
	like "$1: kvm stat --by guest-thread" \
		"$(ptdump kvm stat report --by guest-thread --reason cpuid trace.ptm 2>&1)" \
		"beta $beta of turns $pid +40 "
	like "$1: kvm stat --guest-tid" \
		"$(ptdump kvm stat report --guest-tid "$alpha" trace.ptm 2>&1)" "cpuid +20 "
	like "$1: kvm stat --by guest-process" \
		"$(ptdump kvm stat report --by guest-process trace.ptm 2>&1)" "VM [0-9]+ turns $pid "
}

for kernel in ${GUEST_KERNELS:-6.1 6.12}; do
	mkdir -p "${GUEST_KEEP:-$tmp}/$kernel" && cd "${GUEST_KEEP:-$tmp}/$kernel" || exit
	[ -s trace.ptm ] || check "$kernel: a Linux guest is recorded" record_guest "$kernel" || continue
	check_flow "$kernel"
	check_names "$kernel"
	check_tasks "$kernel"
done
done_testing
