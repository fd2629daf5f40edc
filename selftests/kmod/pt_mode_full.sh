#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# kvm_intel.pt_mode=1. No kernel of Debian's has it, so a module of that name stands in.
. "$(dirname "$0")/../tap.sh"

cat >"$tmp/kvm_intel.c" <<'END'
#include <linux/module.h>
static int pt_mode;
module_param(pt_mode, int, 0444);
MODULE_LICENSE("GPL");
END
echo 'obj-m := kvm_intel.o' >"$tmp/Kbuild"
cat >"$tmp/inside" <<'END'
cd /tmp || exit
try() { echo "$1: $(ptdump record -q -- true 2>&1 && echo traced)"; }
insmod "$1" pt_mode=0 && try off && rmmod kvm_intel
insmod "$1" pt_mode=1 && try on
rmmod ptmod && insmod "$PTMOD_KO" && try before && rmmod kvm_intel
try gone
ptdump record -q -- sh -c "insmod $1 pt_mode=1; rmmod kvm_intel; exec seq 1" >/dev/null
echo "during: $(ptdump top --by object --csv trace.ptm 2>&1 | xargs -0 | tr '\n' ' ')"
END
mkdir "$tmp/source" && mv "$tmp/Kbuild" "$tmp/kvm_intel.c" "$tmp/source"
check "the stand-in builds" "$top/userspace/ptmod-vm/setup" module 6.1 "$tmp/source" "$tmp/module"
run "$top/selftests/machine/ptmod-vm" --share "$tmp" -- sh "$tmp/inside" "$tmp/module/kvm_intel.ko"
diag_file "$tmp/err"
said=$(cat "$tmp/out")
is "the machine saw nothing wrong" "$status" 0
like "pt_mode=0 is no obstacle" "$said" '^off: traced'
like "pt_mode=1 is refused" "$said" '^on: .*pt_mode=0'
like "also if KVM was loaded first" "$said" '^before: .*pt_mode=0'
like "until KVM is unloaded" "$said" '^gone: traced'
like "a trace that is under way has a gap" "$said" '^during: .*gap.*VMX'
like "and then goes on" "$said" '^during: .*seq'
done_testing
