// SPDX-License-Identifier: GPL-2.0
/* The tables for 64-bit code against Zydis. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "x86/insn.h"
#include "lib/synth.h"

#define RANDOM_TRIES 400000

/* Returns whether Zydis knows the instruction. */
static bool agree(const uint8_t *code)
{
	struct insn wanted = insn_decode_full(code, 64), got = insn_decode_64(code);

	assert_true(got.kind == INSN_INVALID || (got.length && got.length <= INSN_MAX_LENGTH));
	if (wanted.kind == INSN_INVALID)
		return false;
	if (got.length != wanted.length || got.kind != wanted.kind ||
	    ((insn_is_direct(got.kind) || got.kind == INSN_COND) &&
	     got.displacement != wanted.displacement))
		fail_msg("%02x %02x %02x %02x %02x %02x: length %u and kind %u, not %u and %u",
			 code[0], code[1], code[2], code[3], code[4], code[5], got.length, got.kind,
			 wanted.length, wanted.kind);
	return true;
}

static void every_opcode_and_modrm_agrees(void **state)
{
	static const char *const heads[] = {
		"",
		"\x48",
		"\x66",
		"\x67",
		"\x66\x48",
		"\x48\x66",
		"\xf3",
		"\x0f",
		"\x66\x0f",
		"\xf2\x0f",
		"\xf3\x0f",
		"\xf3\x48\x0f",
		"\x66\x0f\x38",
		"\x66\x0f\x3a",
		"\xc5\xf8",
		"\xc5\xf9",
		"\xc4\xe1\x79",
		"\xc4\xe2\x79",
		"\xc4\xe3\x79",
		"\x62\xf1\x7d\x48",
		"\x62\xf2\x7d\x48",
		"\x62\xf3\x7d\x48",
	};
	size_t known = 0;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(heads); i++) {
		uint8_t code[INSN_READ_AHEAD];
		size_t size = strlen(heads[i]);

		/* As a SIB byte, this one has no base. */
		memset(code, 0xe5, sizeof(code));
		memcpy(code, heads[i], size);
		for (unsigned int pair = 0; pair <= UINT16_MAX; pair++) {
			code[size] = pair >> 8;
			code[size + 1] = pair;
			known += agree(code);
		}
	}
	assert_true(known > 500000);
}

static void random_bytes_after_random_prefixes_agree(void **state)
{
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x3e, 0x64, 0x65, 0x66, 0x66, 0x67,
					    0xf0, 0xf2, 0xf3, 0x41, 0x48, 0x4c, 0x0f };
	uint64_t seed = 1;
	size_t known = 0;

	(void)state;
	for (int i = 0; i < RANDOM_TRIES; i++) {
		uint32_t nr_prefixes = synth_random(&seed, i % 16 ? 4 : 16);
		uint8_t code[INSN_READ_AHEAD];

		for (size_t k = 0; k < sizeof(code); k++)
			code[k] = k < nr_prefixes ?
					  prefixes[synth_random(&seed, sizeof(prefixes))] :
					  synth_random(&seed, 4) * 85 & synth_random(&seed, 256);
		code[nr_prefixes] = synth_random(&seed, 256);
		known += agree(code);
	}
	assert_true(known > RANDOM_TRIES / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_opcode_and_modrm_agrees),
		cmocka_unit_test(random_bytes_after_random_prefixes_agree),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
