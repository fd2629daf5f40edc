# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# Recordings for the tests of the commands that read them. Source it after tap.sh.
#
# Decoding is many times faster outside the machine, so one boot records them all into $samples,
# where they stay until a program that made them changes. NAME.out is the output of NAME.ptm.

samples=${PTMOD_SAMPLES:-$build/samples}
sources=$top/selftests/workloads
hostile=$(printf 'q"u'\''o;t,e</script><script>alert(1)</script>\033[31m\nend\377%%n')
verbose=$(printf 'v%030000d' 0)

# Other ways to compile stacks.c and exceptions.cc that change what the trace shows of them.
variants='stacks-O0 stacks-noplt stacks-retpoline stacks-clang stacks-static stacks-stripped
	stacks-static-stripped exceptions-cold exceptions-static-stripped'

# strip_into NAME: keeps the names of a.out in "symbols", under those that ptdump will give.
strip_into() {
	nm a.out | sed -n "s/\.cold\$//; s/^0*\([0-9a-f]*\) [Tt] /$1+0x\1 /p" >>symbols && strip -o "$1" a.out
}

build_variants() {
	c="-D_GNU_SOURCE -w -O2 $sources/stacks.c"
	# shellcheck disable=SC2086
	{
		gcc $c -O0 -rdynamic -o stacks-O0 &&
			gcc $c -fno-plt -o stacks-noplt &&
			gcc $c -mindirect-branch=thunk -mfunction-return=thunk -o stacks-retpoline &&
			clang $c -mretpoline -o stacks-clang &&
			gcc $c && strip_into stacks-stripped &&
			gcc $c -static -Wl,--build-id=none -o stacks-static &&
			gcc $c -static && strip_into stacks-static-stripped &&
			g++ -O2 -c "$sources/exceptions.cc" && g++ exceptions.o -o exceptions-cold &&
			g++ exceptions.o -static && strip_into exceptions-static-stripped
	} || return
	# A program with 4 MB of constants in a library that it never calls.
	seq 600000 >constants &&
		printf '.section .rodata\n.incbin "constants"\n' | gcc -shared -z noexecstack -o large.so -x assembler - &&
		gcc -g -o large "$sources/covered.c" -Wl,--no-as-needed "$PWD/large.so" || return
	# Most users have no debug file for their C library, and so no names for its insides.
	# gdb misreads the symbols of the first, whose sections have moved.
	mkdir bare linkless &&
		objcopy -R .gnu_debuglink "$(readlink -f "$(gcc -print-file-name=libc.so.6)")" \
			linkless/libc.so.6 &&
		objcopy -R .note.gnu.build-id -R .gnu_debuglink \
			"$(readlink -f "$(gcc -print-file-name=libc.so.6)")" bare/libc.so.6 &&
		objcopy --redefine-sym "hostile=$hostile" --redefine-sym "verbose=$verbose" \
			"$workloads/names" 'na"m;e,s<b>' &&
		objcopy --only-keep-debug "$workloads/requests" split.debug &&
		objcopy --strip-all --add-gnu-debuglink=split.debug "$workloads/requests" split
}

write_recorder() {
	echo "variants='$variants'"
	cat <<-'END'
		sample() {
			name=$1
			shift
			ptdump record -q --no-compress --lossless --ring-size 4M -o "$name.ptm" "$@" >"$name.out"
			[ -s "$name.ptm" ] || exit 1
		}
		ulimit -c 0
		sample stacks -- "$workloads/stacks"
		export LD_PRELOAD="$PWD/bare/libc.so.6"
		sample kernel --kernel -- "$workloads/stacks"
		sample variants -- sh -c 'for name; do ./$name >$name.out; done' - $variants
		for name in exceptions covered requests; do
			sample "$name" -- "$workloads/$name"
		done
		sample filtered --filter covered -- "$workloads/covered"
		sample names -- ./na*s*
		sample crash -- ./split 7
		for name in wild abort thread overflow; do
			sample "$name" -- "$workloads/faults" "$name"
		done
		cp "$workloads/debugged" gone
		(LD_PRELOAD=$PWD/linkless/libc.so.6 && sample debugged -- ./gone)
		rm gone
		sample bash -- bash -c 'f() { return 3; }; f; echo hello'
		sample jit -- "$workloads/jit" dump .
		sample pipeline -- sh -c './large | cat; "$workloads/subject" threads 20; : a-secret'
		ptdump record -q --no-compress -a -o system.ptm -- sh -c '"$workloads/subject" threads 20 & ./large; wait'
		ptdump record -q --no-compress --flight=16K --trigger enter:read_from_disk -o flight.ptm -- "$workloads/requests"
		sample threads --cyc -- "$workloads/subject" threads 400
		sample million -- "$workloads/subject" calls 500
	END
}

# on_machine OPTIONS COMMAND: runs a shell command in the current folder, where it can trace.
on_machine() {
	if on_model; then
		# shellcheck disable=SC2086
		"$top/selftests/machine/ptmod-vm" $1 --env "workloads=$workloads" -c "$2"
	else
		$([ "$(id -u)" = 0 ] || echo sudo) env PATH="$PATH" workloads="$workloads" \
			sh -c "$2 && chown -R $(id -u) ."
	fi
}

make_samples() (
	flock 9
	stamp=$(cat "$build/ptdump" "$top/selftests/cli/samples.sh" "$workloads"/stacks \
		"$workloads"/exceptions "$workloads"/covered "$workloads"/requests \
		"$workloads"/debugged \
		"$workloads"/names "$workloads"/faults "$workloads"/subject "$top"/kmod/*.[ch] \
		"$top"/userspace/ptmod-vm/plugin/*.[ch] | cksum)
	[ "$(cat "$samples/stamp" 2>/dev/null)" != "$stamp" ] || exit 0
	rm -rf "$samples" && mkdir "$samples" && cd "$samples" && build_variants &&
		write_recorder >record && on_machine "" "sh record" && echo "$stamp" >stamp
) 9>"$samples.lock"

# With PTMOD_SAMPLES, the tests read recordings that are there already.
if [ -z "${PTMOD_SAMPLES-}" ] && ! make_samples >"$tmp/err" 2>&1; then
	diag_file "$tmp/err"
	bail_out "the samples could not be recorded"
fi
cd "$samples" || bail_out "there is no $samples"

# read_perfetto FILE: what protoc reads in it.
read_perfetto() {
	protoc --decode Trace -I "$top/selftests/cli" perfetto.proto <"$1"
}

# slices OPTION...: exports to Perfetto's format, and prints its slices as perfetto.awk does.
slices() {
	ptdump export -o "$tmp/slices.pftrace" "$@" &&
		read_perfetto "$tmp/slices.pftrace" | awk -f "$top/selftests/cli/perfetto.awk"
}

# ask FILTER COMMAND OPTION...: what jq finds in the command's JSON.
ask() {
	ask_filter=$1 ask_command=$2
	shift 2
	ptdump "$ask_command" --json "$@" | jq -r "$ask_filter"
}
