#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# ptmod-vm and make vm, as a user runs them.
# shellcheck source=selftests/tap.sh disable=SC2016
. "$(dirname "$0")/../tap.sh"
# shellcheck source=selftests/machine/launcher.sh
. "$top/selftests/machine/launcher.sh"

like "--help has an example" "$(vm --help)" '^Example: ptmod-vm -- '
fails "an unknown option" 2 'no option --fast' vm --fast 1 true
fails "a missing value" 2 'lacks its value' vm --profile
fails "an unknown profile" 2 'choose skylake, cascadelake' vm --profile pentium true
fails "an unknown kernel" 2 'choose .*6.1, 6.12' vm --kernel 2.6 true
fails "too many CPUs" 2 'from 1 to 64' vm --cpus 65 true
fails "a folder that is none" 2 'no folder' vm --share "$tmp/none" true
fails "a variable without a name" 2 'NAME=TEXT' vm --env =1 true
fails "an unknown switch" 2 'names are: skid' vm --no-module --switch sideways true
fails "a log that cannot be kept" 2 'cannot write' vm --log "$tmp/none/log" true
: >file
fails "a cache that cannot be made" 125 'set PTMOD_CACHE' \
	env PTMOD_CACHE="$tmp/file/cache" "$top/selftests/machine/ptmod-vm" true

mkdir work shared hidden
cat >script <<'END'
#!/bin/sh
printf '[%s]' "$@" "$GREETING" "$(cat)" "$(id -u)"
echo complaint >&2
echo kept >here
echo kept >../shared/there
ls -d ../hidden >/dev/null 2>&1 && echo "the host's temporary files show"
touch /usr/stray 2>/dev/null && echo "the host is writable"
exit 42
END
chmod +x script
cd work || exit
echo input >../input
run vm --no-module -i --share ../shared --env "GREETING=it's me" -- \
	"$tmp/script" 'a  b' '' "'\$x\"" "-n\\" <../input
is "the status is the command's" "$status" 42
case $tmp in
/tmp/*) shown='' ;;
*) shown="the host's temporary files show" ;;
esac
is "words, variables and input arrive as they are" "$(cat "$tmp/out")" \
	"[a  b][]['\$x\"][-n\\][it's me][input][0]$shown"
is "standard error stays apart" "$(grep -v '^ptmod-vm: \|^  ' "$tmp/err")" complaint
is "the current and the shared folder are writable" "$(cat here ../shared/there)" "kept
kept"

fails "a broken rule fails the run" 125 'cpu0: write-while-tracing: WRMSR 0x560' \
	vm --no-module -c "$start_tracing; wrmsr 0x560 '\0\0'; true"
fails "so does a reset while tracing" 125 'cpu0: tracing-at-reset' \
	vm --no-module --expect-reset -c "$start_tracing; echo b >/proc/sysrq-trigger"

result=build/test-logs/make-vm.$$
at_exit "rm -f '$top/$result'"
mkdir -p "$top/build/test-logs"
run env -u MAKEFLAGS -u MAKELEVEL make -s -C "$top" vm NO_SETUP=1 PROFILE=recent KERNEL=6.1 \
	CMD='echo "$PTMOD_VM" $(ls /dev/ptrace) $(command -v ptdump) >'"$result; false"
is "make vm has the profile, the module and ptdump, and writes to build" \
	"$(cat "$top/$result")" "recent /dev/ptrace $top/build/ptdump"
is "and fails with its command" "$status" 2
done_testing
