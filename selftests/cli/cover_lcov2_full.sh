#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# genhtml 2 takes the coverage of C++, whose functions share lines and are inlined.
. "$(dirname "$0")/../tap.sh"

need_model
cd "$tmp" || exit
lcov=$("$top/userspace/ptmod-vm/setup" lcov) || bail_out "cannot fetch lcov 2"
cat >words.cc <<'END'
#include <algorithm>
#include <functional>
#include <set>
#include <sstream>
#include <vector>

struct Word {
	std::string text;
	virtual ~Word() {}
	bool operator<(const Word &other) const { return text < other.text; }
};

int twice(int n) { return 2 * n; }

int main(int argc, char **)
{
	std::function<int()> unused = [] { return 7; };
	std::istringstream in("to be or not to be");
	std::set<Word> words;
	for (Word word; in >> word.text;)
		words.insert(word);
	auto n = std::count_if(words.begin(), words.end(), [](const Word &w) { return w.text.size() == 2; });
	return argc > 1 ? unused() : twice(n) != 6;
}
END
for level in O0 O2; do
	g++ -g -$level -static -o $level words.cc || bail_out "g++ failed"
done
check "they are recorded" "$top/selftests/machine/ptmod-vm" -c \
	'ptdump record --no-compress -o O0.ptm -- ./O0 && ptdump record --no-compress -o O2.ptm -- ./O2'
for level in O0 O2; do
	ptdump cover -o $level.info $level.ptm
	like "-$level: main has its last line" "$(cat $level.info)" '^FN:16,24,main$'
	check "-$level: genhtml has no error" env PERL5LIB="$lcov/usr/lib/lcov" \
		perl "$lcov/usr/bin/genhtml" --config-file "$lcov/etc/lcovrc" -q --branch-coverage \
		-o html-$level $level.info
done
done_testing
