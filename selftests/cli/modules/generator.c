// SPDX-License-Identifier: GPL-2.0
/*
 * Makes code and tells nobody. Writing 1 or 8 to the parameter fills eight bytes with that many
 * NOPs, and reading it calls them 100 times. The branches stay the same, so any trace fits either.
 */
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/vmalloc.h>

static u8 page[PAGE_SIZE] __aligned(PAGE_SIZE);
static pte_t *pte, plain;

static void flush(void *unused)
{
	asm volatile("invlpg %0" : : "m"(page[0]) : "memory");
}

static void protect(pte_t value)
{
	set_pte(pte, value);
	on_each_cpu(flush, NULL, 1);
}

static int generate(const char *text, const struct kernel_param *param)
{
	protect(plain);
	memset(page, 0xcc, sizeof(page));
	memcpy(page, "\xf3\x0f\x1e\xfa", 4); /* ENDBR64 */
	memcpy(page + 4,
	       *text == '1' ? "\x0f\x1f\x84\0\0\0\0\0" : "\x90\x90\x90\x90\x90\x90\x90\x90", 8);
	page[12] = 0xc3;
	protect(pte_clear_flags(plain, _PAGE_NX | _PAGE_RW | _PAGE_DIRTY));
	return 0;
}

static int run(char *buffer, const struct kernel_param *param)
{
	void (*code)(void) = (void *)page;

	OPTIMIZER_HIDE_VAR(code);
	for (int i = 0; i < 100; i++)
		code();
	return 0;
}

static const struct kernel_param_ops nops_ops = { .set = generate, .get = run };
module_param_cb(nops, &nops_ops, NULL, 0600);

static int __init generator_init(void)
{
	unsigned int level;

	pte = lookup_address((unsigned long)page, &level);
	if (!pte || level != PG_LEVEL_4K)
		return -EINVAL;
	plain = *pte;
	return generate("1", NULL);
}
module_init(generator_init);

static void __exit generator_exit(void)
{
	protect(plain);
}
module_exit(generator_exit);

MODULE_DESCRIPTION("Code for the tests of ptmod to trace");
MODULE_LICENSE("GPL");
