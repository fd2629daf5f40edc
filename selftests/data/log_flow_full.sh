#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# 100,000 messages on unkind CPUs, a CPU without PT, perf's files, and very many strings.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/data/data.sh"
. "$top/selftests/data/log_flow.sh"
need_model

check_flow emulated 12500 --profile skylake --unkind 11
check_flow real 12500 --unkind 11

check "without PT, there is no SIGILL" in_machine --profile nopt --no-module <<'END'
"$data/logger-gcc" kinds 1
"$data/refs-gcc"
END

check "perf records" in_machine <<'END'
perf record -q -o /tmp/perf.data -m 8,4096 -e intel_pt/ptw,fup_on_ptw/u -- "$data/logger-gcc" kinds 1
cp /tmp/perf.data .
END
EXPECT=1 "$data/logger-gcc" kinds 1 >wanted
ptdump log --bare perf.data >got
same "and its file gives the messages" got wanted

# As many PTLOG statements would take minutes to compile.
cat >many.c <<END
#include <ptmod/log.h>
static const char *const sites[] = { $(seq -f 'PTLOG_SITE("string %05.0f", ~),' 0 99999) };
int main(void)
{
	for (int i = 0; i < 100000; i++)
		PTLOG_EMIT(PTLOG_HEADER(PTLOG_KIND_MESSAGE, 0, sites[i]), 0, ~, ~);
	return 0;
}
END
gcc -I"$top/lib/include" -o many many.c
echo 'record many --log-only --lossless -- ./many' | in_machine --profile recent
ptdump log --bare many.ptm >got
seq -f 'string %05.0f' 0 99999 >wanted
same "each of 100,000 strings gives its own message" got wanted

done_testing
