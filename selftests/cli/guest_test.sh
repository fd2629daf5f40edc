#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Two VMs of two vCPUs each have different code at the same addresses and under the same CR3
# values. They are recorded in the machine, and decoded here once it is gone.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/slices.sh"
need_model
cd "$tmp" || exit

check "the guests are recorded" "$top/selftests/machine/ptmod-vm" --profile svm --log log \
	--timeout $((700 * ${PTMOD_TIME_FACTOR:-1})) -- sh "$top/selftests/cli/guest_scenes.sh" "$tmp" ||
	done_testing

# equal_vcpus SCENE PTDUMP [OPTION...]: how many decode to exactly their log.
equal_vcpus() {
	scene=$1 decoder=$2
	shift 2
	while read -r _ vm vcpu tid; do
		[ -e "$tid.ips" ] || ptlog ips --file log --guest --tid "$tid" >"$tid.ips"
		"$decoder" insn --ips --vm "$vm" --vcpu "$vcpu" "$@" "$scene.ptm" >got ||
			echo "$decoder $scene" >>failures
		[ ! -s got ] || ! cmp got "$tid.ips" >&2 || echo equal
	done <"$scene.vcpus" | wc -l
}

is "--vm: each vCPU equals the log" "$(equal_vcpus vm ptdump)" 4
is "and with libipt" "$(equal_vcpus vm ptdump_libipt)" 4
is "-a: each vCPU equals the log" "$(equal_vcpus all ptdump)" 4
is "--flight, with VMs that come one after the other and are gone at the snapshot" \
	"$(equal_vcpus command ptdump)" 4
like "--vm is refused where KVM gives PT to guests" "$(cat pt_mode)" 'with pt_mode=0$'
check "there is no gap, in the host either" ptdump stat --strict vm.ptm

read -r _ one _ one_tid <vm.vcpus
two=$(awk 'END { print $2 }' vm.vcpus)
# The model and the module put the change of thread at different places in the host's scheduler.
host_kernel='^ffffffff(8[^0]|[^8])'
ptlog ips --file log --tid "$one_tid" | grep -Ev "$host_kernel" >wanted
ptdump insn --ips --tid "$one_tid" vm.ptm | grep -Ev "$host_kernel" >got
same "in a vCPU's thread, the VMM and the guest take turns as in the log" got wanted
is "it ran on both CPUs" "$(ptdump insn --vm "$one" --vcpu 0 vm.ptm |
	sed -n 's/^\[guest.*, \(CPU [0-9]\).*/\1/p' | sort -u | paste -s -d ' ')" "CPU 0 CPU 1"

symbol() {
	printf '%#x' "0x$(nm "$workloads/guest_one" | sed -n "s/ . $1\$//p")"
}
left=$(symbol top_left) right=$(symbol top_right)

blind=$build/selftests/cli/ptdump-blind
is "the copy of ptdump that can be blinded sees" "$(equal_vcpus vm "$blind")" 4
tail -n 2 vm.vcpus >two.vcpus
ln -s vm.ptm two.ptm
is "without VMCS tracking, the second VM is wrong" \
	"$(BLIND_VMCS=$one_tid equal_vcpus two "$blind" 2>/dev/null)" 0
is "without CR3 tracking, all are" \
	"$(BLIND_CR3=$left equal_vcpus vm "$blind" 2>/dev/null)" 0

# Names. The page that the address spaces switch lies elsewhere in the file.
at() {
	printf "@%#x\n" $((0x400000 - ($(symbol "$1") & ~0xfff)))
}
objcopy --change-addresses 0xffffffff7f000000 "$workloads/guest_two" vmlinux 2>/dev/null
echo "ffffffff8000$(printf %04x "$(symbol in_upper_half)") T from_kallsyms" >kallsyms
set -- --guest-elf "$workloads/guest_one" --guest-elf "$workloads/guest_two" \
	--guest-elf "$workloads/guest_one$(at left),cr3=$left" \
	--guest-elf "$workloads/guest_one$(at right),vm=$one" \
	--guest-kallsyms "kallsyms,vm=$one" --guest-vmlinux vmlinux vm.ptm

# count FUNCTION OPTION...: its instructions.
count() {
	name=$1
	shift
	ptdump top --self --csv -n 0 "$@" | awk -F, -v name="$name" '
		NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i }
		$column["function"] == name { sum += $column["self"] }
		END { print sum + 0 }'
}

# A call of "work NAME, N" is 5 * (N + VARIANT) + 2 instructions, and there are 10 rounds.
is "top --vm" "$(count in_real_mode --vm "$one" "$@") $(count in_real_mode --vm "$two" "$@")" "44 54"
is "top --vcpu" "$(count in_real_mode --vcpu 1 "$@")" 49
is "top --host" "$(count in_real_mode --host "$@") $(count in_real_mode --guest "$@")" "0 98"
is "top --cr3" "$(count left --vm "$one" --cr3 "$left" "$@") $(count left --cr3 "$right" "$@")" \
	"1140 0"
is "--guest-elf at a base" "$(count right "$@")" 2140
is "--guest-kallsyms" "$(count from_kallsyms "$@")" 840
is "--guest-vmlinux, for a kernel that has moved" "$(count in_upper_half "$@")" 940
like "a file that fits no page is not used silently" \
	"$(ptdump stat --guest-elf "$workloads/vmm" vm.ptm 2>&1)" 'vmm fits none of the guest code'

like "info lists the vCPUs" "$(ptdump info vm.ptm)" "$one +$one_tid .*\(vCPU 0\)"
like "top labels" "$(ptdump top -n 0 --guest "$@")" "right +guest_one \(guest VM $one CR3 $right\)"
like "insn labels" "$(ptdump insn --cr3 "$right" "$@")" "^\[guest VM $two vCPU 1, CPU ., CR3 $right\]"
like "insn --json labels" "$(ptdump insn --json --cr3 "$right" --vcpu 1 "$@" | tr -d ' ')" \
	"\"guest\":true,\"vm\":$two,\"vcpu\":1,\"vmcs\":\"0x[0-9a-f]+\",\"cr3\":\"$right\""
ptdump calls --vm "$one" --vcpu 1 "$@" >calls.txt
like "calls labels" "$(cat calls.txt)" "vm$one/1 .* right\(\).*CR3 $right"
unlike "and filters" "$(cat calls.txt)" "vm$two/|vm$one/0|svm_vcpu_run"
like "the host's side has KVM's names" "$(ptdump calls --host --tid "$one_tid" -f kvm_emulate_cpuid "$@")" \
	kvm_emulate_cpuid

# runs_of FUNCTION OPTION...: by lcov.
runs_of() {
	name=$1
	shift
	ptdump cover "$@" 2>/dev/null | sed -n "s/^FNDA:\([0-9]*\),$name\$/\1/p" | paste -s -d ' '
}
is "cover filters by VM and vCPU" "$(runs_of leave_guest --guest "$@"), \
$(runs_of leave_guest --vm "$two" "$@"), $(runs_of leave_guest --vm "$two" --vcpu 0 "$@")" "40, 20, 10"
like "and labels" "$(ptdump cover --vm "$two" --cr3 "$right" "$@" 2>&1)" "^TN:guest_VM_$two$"
like "in JSON too" "$(ptdump cover --json --vm "$one" --cr3 "$right" "$@" 2>&1)" \
	"guest_one.S\", \"guest\": true, \"host\": false, \"vm\": $one, \"cr3\": \"$right\""

ptdump export --format folded --vcpu 1 "$@" >stacks
like "folded stacks label" "$(cat stacks)" "^guest_VM_${one}_vCPU_1;.*\[CR3 $right\].*;right "
unlike "and filter" "$(cat stacks)" vCPU_0
ptdump export --format perfetto --vm "$two" -o two.pftrace "$@"
is "Perfetto has a track for each vCPU that is asked for" \
	"$(grep -ao 'guest VM [0-9]* vCPU .' two.pftrace | sort -u | paste -s -d ,)" \
	"guest VM $two vCPU 0,guest VM $two vCPU 1"

# Without MTCs, only the guest's own TSC packets move the time during its long loop.
read -r _ one _ _ <all.vcpus
two=$(awk 'END { print $2 }' all.vcpus)
ptdump insn --times --vm "$one" --vcpu 0 --guest-elf "$workloads/guest_one" all.ptm |
	awk '/ without_exits/ && $1 != last { last = $1; count++ } END { print count + 0 }' >ticks
check "the guest's TSC is put on the host's clock" [ "$(cat ticks)" -ge 4 ]

# invented SCENE: how many more instructions its guest has, at any address, than the log.
invented() {
	while read -r _ _ _ tid; do
		ptlog ips --file log --guest --tid "$tid"
	done <"$1.vcpus" >ran
	ptdump insn --ips --guest "$1.ptm" 2>/dev/null |
		awk 'NR == FNR { left[$1]++; next } left[$1]-- <= 0 { more++ }
			END { print (FNR < 100 ? "none decoded" : more + 0) }' ran -
}
set -- --guest-elf "$workloads/guest_changes" changes.ptm
is "code that changes is never decoded with other bytes" "$(invented changes)" 0
like "it is a gap" "$(ptdump stat "$@" 2>&1)" 'missing code'
is "the rest of its page is not" "$(count unchanged "$@" 2>/dev/null)" 202
like "a guest that is no Linux is said to be known by CR3" "$(ptdump top "$@" 2>&1)" 'only by CR3'
like "with a filter on its tasks, it is a gap" "$(ptdump stat --guest-pid 1 "$@" 2>&1)" 'unknown guest task'

like "the model overflowed" "$(ptdump stat overflows.ptm 2>&1)" overflow
is "after an overflow, no code of the host is the guest's" "$(invented overflows)" 0
is "nor the reverse" "$(ptdump insn --ips --host overflows.ptm 2>/dev/null | grep -c '^0*.\{1,6\}$')" 0
unlike "and neither is missing code" "$(ptdump stat overflows.ptm 2>&1)" 'missing code|mismatch'

for scene in ring3 ring3-all; do
	is "$scene: a trace of user mode leaves a guest's ring 3 out, and none of its VMM" \
		"$(count never_called $scene.ptm) $(ptdump calls -f after_exit $scene.ptm | grep -c 'after_exit(')" "0 5"
done

# Raw: the VMs are told apart by nothing but their VMCS and CR3.
ptdump export --format raw -o raw/ all.ptm
for guest in one two; do
	objcopy -O binary "$workloads/guest_$guest" $guest.bin
	dd if=$guest.bin of=$guest.left bs=4096 skip=$(($(symbol left) / 4096 - 1)) count=1 status=none
	dd if=$guest.bin of=$guest.right bs=4096 skip=$(($(symbol right) / 4096 - 1)) count=1 status=none
done
ptlog vcpus --file log | while read -r _ _ vm _ vmcs; do
	case $vm in "$one") guest=one ;; "$two") guest=two ;; *) continue ;; esac
	for address in 0x1000 0x801000 0x40001000 0xffffffff80001000; do
		echo "--image $guest.bin@$address,vmcs=$vmcs"
	done
	echo "--image $guest.left@0x400000,vmcs=$vmcs,cr3=$left"
	echo "--image $guest.right@0x400000,vmcs=$vmcs,cr3=$right"
done >images

# raw_equals SED: whether CPU 0's raw stream gives its log, with the images so edited.
raw_equals() {
	sed "$1" images | xargs ptdump insn --ips --guest raw/cpu0.pt >got 2>/dev/null ||
		echo "raw $1" >>failures
	cmp got wanted
}
lines=$(for vm in "$one" "$two"; do ptlog ips --file log --guest --cpu 0 --pid "$vm"; done | wc -l)
ptlog ips --file log --guest --cpu 0 | tail -n "$lines" >wanted
check "raw: images bound to VMCS and CR3 give the log" raw_equals ''
unlike "raw: not without the VMCS" "$(raw_equals 's/,vmcs=[0-9a-fx]*//' >/dev/null 2>&1 && echo same)" same
unlike "raw: not without CR3" "$(raw_equals 's/,cr3=.*//' >/dev/null 2>&1 && echo same)" same
# A decoder that fails also differs from the log, and would pass the checks that expect that.
is "every decode ran to its end" "$(cat failures 2>/dev/null)" ""
commands='calls top stat' others=hidden
read -r _ one _ one_tid <vm.vcpus
slice_alike "a slice of one VM" vm.ptm --pid "$one"
slice_alike "and of a vCPU's end" vm.ptm --tid "$one_tid" --last 20ms
done_testing
