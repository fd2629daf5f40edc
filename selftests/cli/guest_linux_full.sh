#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Linux runs under QEMU with KVM inside the machine, and is traced from outside.
# timeout: 1800
. "$(dirname "$0")/../tap.sh"
need_model

# The guest boots the machine's own kernel, unpacked here to spare the emulated CPU.
vmlinuz=$("$top/userspace/ptmod-vm/setup" kernel)/vmlinuz
start=$(grep -abo "$(printf '\3757zXZ')" "$vmlinuz" | sed 's/:.*//; q')
tail -c +$((start + 1)) "$vmlinuz" | xz -dc --single-stream >"$tmp/vmlinux"

cat >"$tmp/work" <<'END'
#!/busybox sh
/busybox mkdir /bin /share
/busybox --install -s /bin
mount -t proc proc /proc
for module in /modules/*.ko; do
	insmod "$module"
done
mount -t 9p -o trans=virtio,msize=512000 share /share
cp /proc/kallsyms /tmp.kallsyms && cp /tmp.kallsyms /share/kallsyms
echo ready
read -r _
for _ in 1 2 3; do
	ls -l /share | gzip >/share/list.gz
done
echo finished
read -r _
END
chmod +x "$tmp/work"
(cd "$tmp" && echo work | cpio -o -H newc -R 0:0 --quiet >work.cpio)

# The guest takes its TSC for ten times as fast as it is, or timer ticks could crowd out its work.
cat >"$tmp/scene" <<'END'
set -e
modprobe kvm-amd
mkdir /tmp/share
mkfifo /tmp/in /tmp/out /tmp/ready
cat "$PTMOD_VM_INITRAMFS" work.cpio >/tmp/initramfs
"$1/usr/bin/qemu-system-x86_64" -L "$1/usr/share/qemu" -L "$1/usr/share/seabios" \
	-nodefaults -display none -serial stdio -no-reboot -accel kvm -cpu host,-kvmclock -m 192 \
	-machine pc,smm=off -virtfs local,path=/tmp/share,mount_tag=share,security_model=none \
	-kernel vmlinux -initrd /tmp/initramfs \
	-append 'console=ttyS0 quiet panic=-1 rdinit=/work pti=on cryptomgr.notests nowatchdog
		tsc=reliable tsc_early_khz=24000000 no_timer_check rcupdate.rcu_cpu_stall_suppress=1' </tmp/in >/tmp/out &
qemu=$!
exec 3>/tmp/in 4</tmp/out
await() {
	while read -r line <&4; do
		echo "$line"
		case $line in "$1"*) return ;; esac
	done
	return 1
}
await ready
ptlog start
ptdump record --vm $qemu --no-compress --ring-size 128M -o /tmp/trace.ptm --ready-file /tmp/ready &
recorder=$!
read -r _ </tmp/ready
echo >&3
await finished
kill $recorder
wait $recorder
ptlog stop
kill $qemu
dd if=/tmp/trace.ptm of=trace.ptm bs=4M oflag=direct
dd if=/tmp/share/kallsyms of=kallsyms bs=4M oflag=direct
END
qemu=$("$top/userspace/ptmod-vm/setup" qemu)
cd "$tmp" || exit
check "a Linux guest is recorded" \
	"$top/selftests/machine/ptmod-vm" --profile svm --log log -- sh scene "$qemu" ||
	done_testing

ptlog ips --file log --guest --kernel |
	awk '{ count[$1]++ } END { for (ip in count) print ip "," count[ip] }' >logged
ptdump top --by ip --csv --guest trace.ptm 2>gaps | grep ^f >decoded
diag_file gaps
awk -F, 'NR == FNR { count[$1 ""] = $2; ran += $2; next }
	{ decoded += $2; if ($2 > count[$1 ""]) invented += $2 - count[$1 ""] }
	END { print ran + 0, decoded + 0, invented + 0 }' logged decoded >sums
read -r ran decoded invented <sums
diag "of $ran instructions of the guest's kernel, $decoded are decoded"
check "the guest's kernel ran" [ "$ran" -gt 1000000 ]
check "at least 99% of it decodes" [ $((decoded * 100)) -ge $((ran * 99)) ]
is "no instruction is counted more often than it ran" "$invented" 0
check "the rest is reported as gaps" sh -c "[ $decoded = $ran ] || grep -q ' gap' gaps"

ptdump calls --guest --guest-kallsyms kallsyms -o calls trace.ptm 2>/dev/null
for name in do_syscall_64 load_elf_binary handle_mm_fault v9fs_dir_readdir_dotl; do
	check "calls shows $name" grep -qw $name calls
done
address=$(awk '$3 == "kernel_clone" { print $1 }' kallsyms)
check "the work's six programs are seen to start" \
	[ "$(sed -n "s/^$address,//p" decoded)" -ge 6 ]
check "return thunks do not unwind the stacks" \
	[ "$(grep -c unwound calls)" -lt $(($(wc -l <calls) / 100)) ]

# Debian's kernel has no symbols, so it gets one.
text=$(objdump -h vmlinux | awk '$2 == ".text" { print $4 }')
objcopy --add-symbol "from_vmlinux=.text:$((0x${address#ffffffff} - 0x${text#ffffffff})),function" \
	vmlinux
like "vmlinux fits the kernel that has patched itself" \
	"$(ptdump top --self --guest --guest-vmlinux vmlinux -n 0 trace.ptm 2>&1)" from_vmlinux
done_testing
