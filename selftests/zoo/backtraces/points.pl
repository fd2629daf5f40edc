# SPDX-License-Identifier: GPL-2.0
# Calls getppid() below callbacks, and after die, which is a longjmp to one of several setjmps.
sub point { getppid }
my @list = sort { point(); eval { die }; point(); $a <=> $b } 2, 1;
eval { @list = sort { die } 2, 1 };
point();
