// SPDX-License-Identifier: GPL-2.0
/*
 * Patches itself, hangs a CPU, oopses or panics, as the word that is written to /dev/faulty
 * says. Reading that runs the code that is patched. No patch changes which packets it makes.
 */
#include <linux/fs.h>
#include <linux/jump_label.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>
#include <linux/workqueue.h>

static DEFINE_STATIC_KEY_FALSE(key);
static unsigned long text_poke_at; /* the kernel does not export it */
module_param(text_poke_at, ulong, 0);

struct member {
	int visits;
};

static struct member members[4];
static int lost_member = 7;
static bool hanging;

static noinline __noclone void patched(void)
{
	if (static_branch_unlikely(&key))
		asm volatile(".rept 3; nop; .endr");
}

/* The NOPs have a page to themselves, as all of one becomes unknown. */
static noinline __noclone void overwritten(void)
{
	asm volatile("jmp 1f; .balign 4096, 0xcc; 1: .globl eight_nops; eight_nops:"
		     ".rept 8; nop; .endr; jmp 2f; .balign 4096, 0xcc; 2:");
}

static noinline __noclone struct member *find_member(int id)
{
	return id == READ_ONCE(lost_member) ? NULL : &members[id % ARRAY_SIZE(members)];
}

static noinline __noclone void count_visit(struct member *member)
{
	WRITE_ONCE(member->visits, 1);
}

static noinline __noclone void handle_requests(void)
{
	for (int id = 0; id < 10; id++)
		count_visit(find_member(id));
}

static noinline __noclone void wait_for_ever(void)
{
	local_irq_disable();
	WRITE_ONCE(hanging, true);
	while (READ_ONCE(hanging))
		cpu_relax();
	local_irq_enable();
}

static void hang(struct work_struct *work)
{
	wait_for_ever();
	barrier();
}

static DECLARE_WORK(hang_work, hang);

static noinline __noclone void give_up(void)
{
	schedule_work_on(1, &hang_work);
	while (!READ_ONCE(hanging))
		cpu_relax();
	panic("the test gives up");
}

static int act(const char *word)
{
	void *(*text_poke)(void *to, const void *from, size_t size) = (void *)text_poke_at;
	void *nops;

	asm("lea eight_nops(%%rip), %0" : "=r"(nops));
	if (sysfs_streq(word, "on"))
		static_branch_enable(&key);
	else if (sysfs_streq(word, "off"))
		static_branch_disable(&key);
	else if (sysfs_streq(word, "overwrite"))
		text_poke(nops, "\x0f\x1f\x84\0\0\0\0\0", 8);
	else if (sysfs_streq(word, "oops"))
		handle_requests();
	else if (sysfs_streq(word, "panic"))
		give_up();
	else
		return -EINVAL;
	return 0;
}

static ssize_t faulty_read(struct file *file, char __user *to, size_t size, loff_t *offset)
{
	for (int i = 0; i < 100; i++)
		patched();
	overwritten();
	return 0;
}

static ssize_t faulty_write(struct file *file, const char __user *from, size_t size, loff_t *offset)
{
	char word[16] = "";

	if (copy_from_user(word, from, min(size, sizeof(word) - 1)))
		return -EFAULT;
	return act(word) ?: size;
}

static const struct file_operations faulty_fops = {
	.owner = THIS_MODULE,
	.read = faulty_read,
	.write = faulty_write,
};

static struct miscdevice faulty_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "faulty",
	.fops = &faulty_fops,
};
module_misc_device(faulty_device);

MODULE_DESCRIPTION("Crashes for the tests of ptmod");
MODULE_LICENSE("GPL");
