# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154,SC2034
# Holds 'ptdump mem' against the machine's log. Only the recording happens in the machine.

ptlog=$build/selftests/machine/ptlog/ptlog

# in_machine OPTIONS...: runs the script on standard input in $tmp, where "traced NAME COMMAND..."
# leaves NAME.ptm, NAME.out and the machine's log NAME.log.
in_machine() {
	{
		cat <<-'END'
			set -e
			traced() {
				name=$1
				shift
				ptlog start --memory
				ptdump record --lossless -o /tmp/trace.ptm -- "$@" >/tmp/output
				ptlog stop
				cp /tmp/trace.ptm "$name.ptm"
				cp /tmp/output "$name.out"
				cp "$PTLOG_FILE" "$name.log"
			}
		END
		echo "cd '$tmp'"
		cat
	} >"$tmp/script"
	(cd "$top" && selftests/machine/ptmod-vm --profile recent --share "$tmp" "$@" -- sh "$tmp/script")
}
