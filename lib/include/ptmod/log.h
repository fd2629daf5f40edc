/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Messages in the trace, for C, C++ and kernel modules. There is nothing to link.
 *
 *	PTLOG("accepted fd %d from %s", fd, PTLOG_STR("cache"));
 *
 * A message is one header word and its arguments, each written with PTWRITE; 'ptdump log' does the
 * formatting. Define PTLOG_DISABLE to compile all of it out, or PTLOG_EMULATE to write the emulated
 * form whatever CPUID says, as in a guest that its host traces.
 */
#ifndef PTMOD_LOG_H
#define PTMOD_LOG_H

/* The format is a string literal, followed by up to 12 arguments. */
#define PTLOG(...) PTLOG_WRITE(PTLOG_KIND_MESSAGE, __VA_ARGS__)

/* %s shows any string in read-only data. This makes sure that it is one. */
#define PTLOG_STR(literal) ("" literal "")

/* A span of time in one thread. Spans nest. */
#define PTLOG_BEGIN(...) PTLOG_WRITE(PTLOG_KIND_BEGIN, __VA_ARGS__)
#define PTLOG_END() PTLOG_WRITE(PTLOG_KIND_END, "")

/* A span that ends with the enclosing block. */
#define PTLOG_SCOPE(...)                                                                       \
	const char *PTLOG_JOIN(ptlog_scope_, __COUNTER__)                                      \
		__attribute__((__cleanup__(ptlog_end_scope), __unused__)) = PTLOG_SITE("", ~); \
	PTLOG_BEGIN(__VA_ARGS__)

/* The counter called @name, a string literal, now has the integer @value. */
#define PTLOG_COUNTER(name, value)                                                            \
	do {                                                                                  \
		PTLOG_ARGUMENT(1, (long long)(value))                                         \
		PTLOG_EMIT(PTLOG_HEADER(PTLOG_KIND_COUNTER, 1, PTLOG_SITE(name, ~)), 1, name, \
			   value, ~);                                                         \
		PTLOG_FORMAT_HAS_AT_MOST_65535_BYTES(name, ~);                                \
	} while (0)

/*
 * The rest is how it is written, which never changes: old programs must stay readable.
 *
 * A site is a string literal: PTLOG_SITE_MAGIC, file, line and format, with NULs between. The
 * header is its address plus (PTLOG_MAGIC << 56 | kind << 52 | number of arguments << 48).
 *
 * A segment prefix means nothing to an instruction without a memory operand. One on the writing
 * instruction tells a header from an argument, and both from other PTWRITEs, whatever the values.
 */
#define PTLOG_MAGIC 0xb7
#define PTLOG_SITE_MAGIC "ptlog1"
#define PTLOG_HEADER_PREFIX 0x3e
#define PTLOG_ARGUMENT_PREFIX 0x26
#define PTLOG_KIND_MESSAGE 0
#define PTLOG_KIND_BEGIN 1
#define PTLOG_KIND_END 2
#define PTLOG_KIND_COUNTER 3

#define PTLOG_TEXT_(x) #x
#define PTLOG_TEXT(x) PTLOG_TEXT_(x)
#define PTLOG_JOIN_(a, b) a##b
#define PTLOG_JOIN(a, b) PTLOG_JOIN_(a, b)
#define PTLOG_INLINE static inline __attribute__((__always_inline__, __unused__))

#define PTLOG_SITE(format, ...) \
	(PTLOG_SITE_MAGIC "\0" __FILE__ "\0" PTLOG_TEXT(__LINE__) "\0" format)
#define PTLOG_HEADER(kind, count, site) \
	((unsigned long long)(site) + ((PTLOG_MAGIC * 256ULL + (kind)*16ULL + (count)) << 48))

#define PTLOG_PICK(f, a, b, c, d, e, g, h, i, j, k, l, m, n, o, p, q, count, ...) count
#define PTLOG_COUNT(...)                                                                           \
	PTLOG_PICK(__VA_ARGS__, TOO_MANY, TOO_MANY, TOO_MANY, TOO_MANY, 12, 11, 10, 9, 8, 7, 6, 5, \
		   4, 3, 2, 1, 0, ~)

#define PTLOG_EACH_0(op, format, ...)
#define PTLOG_EACH_1(op, format, x, ...) op(1, x) PTLOG_EACH_0(op, format, __VA_ARGS__)
#define PTLOG_EACH_2(op, format, x, ...) op(2, x) PTLOG_EACH_1(op, format, __VA_ARGS__)
#define PTLOG_EACH_3(op, format, x, ...) op(3, x) PTLOG_EACH_2(op, format, __VA_ARGS__)
#define PTLOG_EACH_4(op, format, x, ...) op(4, x) PTLOG_EACH_3(op, format, __VA_ARGS__)
#define PTLOG_EACH_5(op, format, x, ...) op(5, x) PTLOG_EACH_4(op, format, __VA_ARGS__)
#define PTLOG_EACH_6(op, format, x, ...) op(6, x) PTLOG_EACH_5(op, format, __VA_ARGS__)
#define PTLOG_EACH_7(op, format, x, ...) op(7, x) PTLOG_EACH_6(op, format, __VA_ARGS__)
#define PTLOG_EACH_8(op, format, x, ...) op(8, x) PTLOG_EACH_7(op, format, __VA_ARGS__)
#define PTLOG_EACH_9(op, format, x, ...) op(9, x) PTLOG_EACH_8(op, format, __VA_ARGS__)
#define PTLOG_EACH_10(op, format, x, ...) op(10, x) PTLOG_EACH_9(op, format, __VA_ARGS__)
#define PTLOG_EACH_11(op, format, x, ...) op(11, x) PTLOG_EACH_10(op, format, __VA_ARGS__)
#define PTLOG_EACH_12(op, format, x, ...) op(12, x) PTLOG_EACH_11(op, format, __VA_ARGS__)
#define PTLOG_EACH_TOO_MANY(...) PTLOG_takes_at_most_12_arguments
#define PTLOG_EACH(count, ...) PTLOG_JOIN(PTLOG_EACH_, count)(__VA_ARGS__)

/* Never called: it lets the compiler check a format. */
PTLOG_INLINE __attribute__((__format__(__printf__, 1, 2))) void ptlog_check(const char *format, ...)
{
	(void)format;
}

/* The reader takes no longer one. */
#define PTLOG_FORMAT_HAS_AT_MOST_65535_BYTES(format, ...) \
	((void)sizeof(char[sizeof("" format) <= 65536 ? 1 : -1]))

#define PTLOG_WRITE(kind, ...) PTLOG_WRITE_N(kind, PTLOG_COUNT(__VA_ARGS__), __VA_ARGS__)
#define PTLOG_WRITE_N(kind, count, ...)                                                  \
	do {                                                                             \
		PTLOG_EACH(count, PTLOG_ARGUMENT, __VA_ARGS__, ~)                        \
		PTLOG_EMIT(PTLOG_HEADER(kind, count, PTLOG_SITE(__VA_ARGS__, ~)), count, \
			   __VA_ARGS__, ~);                                              \
		PTLOG_FORMAT_HAS_AT_MOST_65535_BYTES(__VA_ARGS__, ~);                    \
		if (0)                                                                   \
			ptlog_check(" " __VA_ARGS__);                                    \
	} while (0)

#if defined(PTLOG_DISABLE) || !defined(__x86_64__) || defined(__ILP32__)

/* Arguments are still evaluated, so that the program does the same. */
#define PTLOG_ARGUMENT(n, x) (void)(x);
#define PTLOG_EMIT(...) (void)0

PTLOG_INLINE void ptlog_end_scope(const char **site)
{
	(void)site;
}

#else

struct ptlog_word {
	unsigned long long value;
	int wide; /* it needs more than 32 bits */
};

PTLOG_INLINE struct ptlog_word ptlog_integer(unsigned long long value, unsigned long size)
{
	struct ptlog_word word = { size > 4 ? value : (unsigned int)value, size > 4 };

	return word;
}

#ifndef __KERNEL__
PTLOG_INLINE struct ptlog_word ptlog_real(double real)
{
	unsigned long long value;

	__builtin_memcpy(&value, &real, sizeof(value));
	return ptlog_integer(value, sizeof(value));
}
#endif

#if defined(__cplusplus)
extern "C++" {
template <class T> PTLOG_INLINE ptlog_word ptlog_convert(T x)
{
	return ptlog_integer((unsigned long long)x, sizeof(x));
}

PTLOG_INLINE ptlog_word ptlog_convert(float x)
{
	return ptlog_real((double)x);
}

PTLOG_INLINE ptlog_word ptlog_convert(double x)
{
	return ptlog_real(x);
}

PTLOG_INLINE ptlog_word ptlog_convert(long double x)
{
	return ptlog_real((double)x);
}
}
#define PTLOG_WORD(x) ptlog_convert(x)
#elif defined(__KERNEL__)
#define PTLOG_WORD(x) ptlog_integer((unsigned long long)(x), sizeof(1 ? (x) : 0))
#else
#define PTLOG_IF_REAL(x, yes, no) \
	__builtin_choose_expr(__builtin_classify_type(x) == __builtin_classify_type(0.0), yes, no)
#define PTLOG_WORD(x)                                                \
	PTLOG_IF_REAL(x, ptlog_real((double)PTLOG_IF_REAL(x, x, 0)), \
		      ptlog_integer((unsigned long long)(x), sizeof(1 ? (x) : 0)))
#endif

#define PTLOG_PTWRITE(prefix, value) \
	__asm__ __volatile__(".byte " PTLOG_TEXT(prefix) "\n\tptwrite %0" : : "r"(value))

PTLOG_INLINE void ptlog_put(struct ptlog_word word)
{
	if (word.wide)
		PTLOG_PTWRITE(PTLOG_ARGUMENT_PREFIX, word.value);
	else
		PTLOG_PTWRITE(PTLOG_ARGUMENT_PREFIX, (unsigned int)word.value);
}

/*
 * perf's emulated PTWRITE: a jump over a signature, then a branch on each bit. objtool reads the
 * signature as jumps, which must land on instructions; the NOPs lie where they do. It
 * would also report the padding between the two functions, so each has a section.
 */
#ifdef __KERNEL__
#define PTLOG_LANDING ".fill 25, 1, 0x90\n\t"
#define PTLOG_PLACE(name) __aligned__(512), __section__(".text." #name)
#else
#define PTLOG_LANDING ""
#define PTLOG_PLACE(name) __aligned__(512)
#endif
#define PTLOG_BITS(count) ".rept " #count "\n\t.byte 0x48, 0xd1, 0xe0, 0x72, 0\n\t.endr\n\t"
#define PTLOG_EMULATOR(name, prefix)                                                        \
	static __attribute__((__noinline__, __unused__, PTLOG_PLACE(name))) void name(      \
		unsigned long long value)                                                   \
	{                                                                                   \
		__asm__ __volatile__(                                                       \
			".byte 0xeb, 16, 0x0f, 0x0b\n\t.ascii \"perf,ptwrite  \"\n\t"       \
			".byte " PTLOG_TEXT(prefix) ", 0x48, 0x89, 0xf8\n\t" PTLOG_BITS(17) \
				PTLOG_LANDING PTLOG_BITS(47)                                \
			:                                                                   \
			: "D"(value)                                                        \
			: "rax", "cc");                                                     \
	}

PTLOG_EMULATOR(ptlog_emulate_header, PTLOG_HEADER_PREFIX)
PTLOG_EMULATOR(ptlog_emulate_argument, PTLOG_ARGUMENT_PREFIX)

#ifdef __KERNEL__
#include <linux/objtool.h>
STACK_FRAME_NON_STANDARD(ptlog_emulate_header);
STACK_FRAME_NON_STANDARD(ptlog_emulate_argument);
#endif

enum {
	PTLOG_FORM_UNKNOWN,
	PTLOG_FORM_REAL,
	PTLOG_FORM_EMULATED,
	PTLOG_FORM_NONE
};

static unsigned char ptlog_form __attribute__((__unused__));

/* Returns EAX for leaf 0, and EBX for the others. */
PTLOG_INLINE unsigned int ptlog_cpuid(unsigned int leaf)
{
	unsigned int a = leaf, b, c = 0, d;

	__asm__ __volatile__("cpuid" : "+a"(a), "=b"(b), "+c"(c), "=d"(d));
	return leaf ? b : a;
}

PTLOG_INLINE unsigned char ptlog_choose_form(void)
{
#ifdef PTLOG_EMULATE
	return PTLOG_FORM_EMULATED;
#else
	if (ptlog_cpuid(0) < 0x14 || !(ptlog_cpuid(7) >> 25 & 1))
		return PTLOG_FORM_NONE;
	return ptlog_cpuid(0x14) >> 4 & 1 ? PTLOG_FORM_REAL : PTLOG_FORM_EMULATED;
#endif
}

/*
 * A file's first message, and all on a CPU without PTWRITE. Threads race to store the same form;
 * an atomic load of it would cost every message one more instruction.
 */
static __attribute__((__noinline__, __unused__, __cold__, __no_sanitize_thread__)) void
ptlog_slowly(unsigned long long header, ...)
{
	unsigned char form = ptlog_form;
	/* A kernel address is negative, and has borrowed one from the count. */
	unsigned int count = (unsigned int)((header + (1ULL << 47)) >> 48 & 15);
	__builtin_va_list arguments;

	if (form == PTLOG_FORM_UNKNOWN) {
		form = ptlog_choose_form();
		ptlog_form = form;
	}
	if (form == PTLOG_FORM_NONE)
		return;
	if (form == PTLOG_FORM_REAL)
		PTLOG_PTWRITE(PTLOG_HEADER_PREFIX, header);
	else
		ptlog_emulate_header(header);
	__builtin_va_start(arguments, header);
	while (count--) {
		unsigned long long value = __builtin_va_arg(arguments, unsigned long long);

		if (form == PTLOG_FORM_REAL)
			PTLOG_PTWRITE(PTLOG_ARGUMENT_PREFIX, value);
		else
			ptlog_emulate_argument(value);
	}
	__builtin_va_end(arguments);
}

#define PTLOG_ARGUMENT(n, x) const struct ptlog_word ptlog_word_##n = PTLOG_WORD(x);
#define PTLOG_PUT(n, x) ptlog_put(ptlog_word_##n);
#define PTLOG_PASS(n, x) , ptlog_word_##n.value
#define PTLOG_EMIT(header, count, ...)                                                   \
	do {                                                                             \
		if (__builtin_expect(ptlog_form == PTLOG_FORM_REAL, 1)) {                \
			PTLOG_PTWRITE(PTLOG_HEADER_PREFIX, header);                      \
			PTLOG_EACH(count, PTLOG_PUT, __VA_ARGS__)                        \
		} else {                                                                 \
			ptlog_slowly(header PTLOG_EACH(count, PTLOG_PASS, __VA_ARGS__)); \
		}                                                                        \
	} while (0)

PTLOG_INLINE void ptlog_end_scope(const char **site)
{
	PTLOG_EMIT(PTLOG_HEADER(PTLOG_KIND_END, 0, *site), 0, ~, ~);
}

#endif
#endif
