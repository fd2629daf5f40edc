// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* C++ exceptions through cleanups, rethrows and recursion. See truth.h. */
#include <stdexcept>

extern "C" {
#include "truth.h"

FUNCTION void t_cleanup(void)
{
	probe();
	NO_TAIL();
}
}

namespace shop
{
struct Guard {
	~Guard()
	{
		t_cleanup();
	}
};

template <typename T> FUNCTION void refuse(T)
{
	throw std::runtime_error("no");
}
} // namespace shop

extern "C" {
FUNCTION void t_guarded(void)
{
	shop::Guard guard;

	shop::refuse(1);
}

FUNCTION void t_rethrow(void)
{
	try {
		t_guarded();
	} catch (...) {
		probe();
		throw;
	}
}

/* Only one of its frames catches, and that is not the innermost. */
FUNCTION void t_recurse(int level)
{
	if (!level) {
		t_rethrow();
	} else if (level == 3) {
		try {
			t_recurse(level - 1);
		} catch (const std::exception &) {
			probe();
		}
	} else {
		t_recurse(level - 1);
	}
	probe();
	NO_TAIL();
}
}

int main()
{
	t_recurse(5);
	probe();
	return 0;
}
