#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What ptmod-cc costs zlib, by the model's count, beside Valgrind's lackey; and the decoder's speed.
. "$(dirname "$0")/../bench/bench.sh"
. "$top/selftests/data/data.sh"
. "$top/selftests/data/zlib.sh"
need_model

# Static and stripped, so that Valgrind has little to do before the work begins.
check "zlib builds" build_zlib plain gcc minigzip LDFLAGS='-static -s'
check "and with ptmod-cc" build_zlib wrapped 'ptmod-cc gcc' minigzip LDFLAGS='-static -s'
cp "$zlib/deflate.c" text
gzip <text >text.gz
head -c 512 text >short
head -c 1024 text >longer

check "both are recorded" in_machine <<'END'
for build in plain wrapped; do
	record $build-pack --lossless -- $build/minigzip <text
	record $build-unpack --lossless -- $build/minigzip -d <text.gz
done
for input in short longer; do
	ptlog count -o plain-$input -- plain/minigzip <$input >/dev/null
	ptlog count -o lackey-$input -- valgrind --tool=lackey --basic-counts=no --trace-mem=yes \
		--log-file=/dev/null plain/minigzip <$input >/dev/null
done
END
same "they pack alike" wrapped-pack.out plain-pack.out
same "and unpack" wrapped-unpack.out text

instructions() {
	ptdump stat --json --strict "$1.ptm" | jq .instructions
}

# work NAME: the user instructions that 512 more bytes of input add.
work() {
	awk '$1 == "user_instructions" { sum = $2 - sum } END { print sum }' "$1-short" "$1-longer"
}

for job in pack unpack; do
	target "$job: instructions with ptmod-cc, relative to the plain build" \
		"$(ratio "$(instructions wrapped-$job)" "$(instructions plain-$job)")" at-most 1.5
done
diag "pack: under lackey --trace-mem=yes, $(ratio "$(work lackey)" "$(work plain)")"

references=$(ptdump mem wrapped-pack.ptm 2>/dev/null | wc -l)
measure 3 binary "ptdump mem --binary wrapped-pack.ptm" text "ptdump mem wrapped-pack.ptm" \
	unwritten "ptdump mem --range 0x1-0x1 wrapped-pack.ptm" 2>/dev/null
for form in unwritten binary text; do
	diag "$form: $(ratio "$references" "$(ms $form)e3") million references a second, of $references"
done
done_testing
