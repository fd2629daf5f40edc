// SPDX-License-Identifier: GPL-2.0
/* One function for each kind of C++ name, each called a number of times that main() shows. */
#include <utility>

#define KEEP __attribute__((noipa))
#define INLINE inline __attribute__((always_inline))

volatile long sink;

namespace shop
{
KEEP void add(int n)
{
	sink = n;
}
KEEP void add(double x)
{
	sink = (long)x;
}
KEEP void pay(const char *text)
{
	sink = *text;
}

struct Price {
	long cents;
	KEEP long operator*(long n) const
	{
		return cents * n;
	}
	KEEP long operator*=(long n)
	{
		return cents *= n;
	}
	KEEP long operator/(long n) const
	{
		return cents / n;
	}
	KEEP long operator<(long n) const
	{
		return cents < n;
	}
	KEEP long operator<<(long n) const
	{
		return cents << n;
	}
	KEEP long operator[](long n) const
	{
		return cents + n;
	}
	KEEP long get()
	{
		return cents;
	}
	KEEP long get() const
	{
		return -cents;
	}
};

__attribute__((abi_tag("v2"))) KEEP void label()
{
	sink = 1;
}
template <class T> KEEP T twice(T x)
{
	return x + x;
}
template <int... N> KEEP void wide(std::integer_sequence<int, N...>)
{
	sink = sizeof...(N);
}
static __attribute__((noinline)) long scale(long x, long by)
{
	return x * by + sink;
}
__attribute__((cold)) KEEP void complain()
{
	sink = -1;
}

KEEP void check(long x)
{
	if (x >= 0) {
		complain();
		sink = x;
		complain();
	}
	sink = 0;
}

namespace in
{
static INLINE void step()
{
	sink = sink + 1;
}
} // namespace in
namespace out
{
static INLINE void step()
{
	sink = sink * 3;
}
} // namespace out

KEEP void walk()
{
	in::step();
	out::step();
}
} // namespace shop

int main()
{
	using namespace shop;

	for (int i = 0; i < 3; i++) {
		Price price = { sink };

		add(i);
		pay("");
		sink = price * 2 + price / 2 + (price < 2) + (price << 2) + price[2];
		sink = price *= 2;
		sink = price.get() + std::as_const(price).get();
		label();
		sink = twice(i) + scale(sink, 7);
		check(i);
		walk();
		wide(std::make_integer_sequence<int, 250>());
	}
	for (int i = 0; i < 5; i++)
		add(twice(0.5));
	return 0;
}
