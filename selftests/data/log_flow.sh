# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# Messages under load, split by signals and cut by gaps, recorded in the machine.

logger=$data/logger-static

# Each thread's messages start with its number; a stable sort keeps their order.
threads_agree() {
	ptdump log --strict "$@" >got || return
	test "$(awk '{ print $2, $4 }' got | sort -u | wc -l)" = 8 || return
	sed 's/^.*logger.c:[0-9]*  //' got | sort -s -k1,1 | cmp - wanted
}

# signals_agree NAME: both series are whole and in order, and as long as the program says.
signals_agree() {
	ptdump log --strict --bare "$1.ptm" | awk -v wanted="$(cat "$1.out")" '
		$0 == "main " main + 0 " " main + 1 " " main + 2 { main++; next }
		$0 == "signal " signals + 0 " 1" { signals++; next }
		{ print "unexpected:", $0; exit 1 }
		END { exit main " " signals != wanted || signals < 10 }'
}

# Some are marked as cut, and every other one is a message that was written.
cuts_are_marked() {
	ptdump log overflow.ptm >got 2>summary || return
	grep 'messages cut by a gap' summary && grep -m1 '\[gap: overflow\]$' got &&
		grep -m1 '<?>.* \[cut\]$' got || return
	grep -v '\[cut\]$\|\[gap: .*\]$' got | sed 's/^.*logger.c:[0-9]*  //' | sort >whole
	sort wanted | comm -23 whole - >invented
	head invented
	[ -s whole ] && [ ! -s invented ]
}

# check_flow FORM COUNT OPTION...: real or emulated, the messages of each thread, and the
# machine's options.
check_flow() {
	form=$1 each=$2
	shift 2
	check "$form: the programs are recorded" in_machine --env "form=$form" --env "each=$each" "$@" <<-'END' || return
		logger=$data/logger-static
		record threads --lossless -- "$logger" threads "$each"
		record steps --lossless -- "$logger" steps 2
		record signals --lossless -- "$logger" signals 20
		record marks -- "$logger" marks 3
		if [ "$form" = real ]; then
			record bare-threads --log-only --lossless -- "$logger" threads 250
			record bare-steps --log-only --lossless -- "$logger" steps 2
		fi
		ptlog set overflow=300
		record overflow --lossless -- "$logger" threads 250
	END

	EXPECT=1 "$logger" threads "$each" >wanted
	is "$form: eight threads have $((8 * each)) messages" "$(wc -l <wanted)" $((8 * each))
	check "$form: all arrive whole and in order" threads_agree threads.ptm
	check "$form: a signal handler logs after each instruction of a message" signals_agree steps
	check "$form: and whenever a timer fires" signals_agree signals
	is "$form: the form is the one meant" \
		"$(ptdump log --json steps.ptm | jq -r 'if .emulated then "emulated" else "real" end' | uniq)" "$form"
	EXPECT=1 "$logger" threads 250 >wanted
	check "$form: messages cut by a gap are marked, and none is invented" cuts_are_marked
	[ "$form" = real ] || return 0
	check "--log-only: threads" threads_agree bare-threads.ptm
	check "--log-only: signals" signals_agree bare-steps
}
