// SPDX-License-Identifier: GPL-2.0
/* The log of changes to code, and the scan for written pages. */
#include "support/harness.h"

#define RW (PROT_READ | PROT_WRITE)
#define RWX (RW | PROT_EXEC)
#define ABSENT UINT32_MAX

static int open_log(void)
{
	int log = ioctl(session_open(config_for(0))->fd, PTMOD_IOC_OPEN_TEXT, 0);

	must(log >= 0);
	return log;
}

static int open_pages(int log, pid_t pid)
{
	struct ptmod_open_pages wanted = { sizeof(wanted), pid };
	int pages = ioctl(log, PTMOD_IOC_OPEN_PAGES, &wanted);

	return pages < 0 ? -errno : pages;
}

static char *map(size_t size, int protection)
{
	char *memory = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	must(memory != MAP_FAILED);
	madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

/* Type 0 if there is none. */
static struct ptmod_text_event next_event(int log)
{
	struct ptmod_text_event event = { 0 };

	must(read(log, &event, sizeof(event)) == sizeof(event) || errno == EAGAIN);
	return event;
}

/* Scans all, and returns the flags of one page. */
static uint32_t scan_for(int pages, const char *page)
{
	static struct ptmod_scan_entry entries[PTMOD_MIN_SCAN_ENTRIES];
	struct ptmod_scan scan = { .size = sizeof(scan), .entries = (uintptr_t)entries };
	uint32_t flags = ABSENT;

	do {
		scan.nr_entries = PTMOD_MIN_SCAN_ENTRIES;
		must(!ioctl(pages, PTMOD_IOC_SCAN, &scan));
		for (uint32_t i = 0; i < scan.nr_entries; i++) {
			if (entries[i].address == (uintptr_t)page &&
			    !(entries[i].flags & PTMOD_SCAN_MAPPING))
				flags = entries[i].flags;
		}
	} while (scan.address);
	return flags;
}

TEST(only_changes_to_code_are_logged)
{
	int log = open_log(), memory = open("/proc/self/mem", O_RDWR);
	char *code = map(PAGE, RW);
	struct ptmod_text_event event;

	ASSERT_EQ(6, pwrite(memory, "secret", 6, (off_t)code));
	EXPECT_EQ(0, next_event(log).type);

	/* Newer kernels let only a debugger write to what is read-only. */
	ASSERT_EQ(0, mprotect(code, PAGE, RWX));
	EXPECT_EQ(PTMOD_TEXT_BEGIN, next_event(log).type);
	event = next_event(log);
	EXPECT_EQ(PTMOD_TEXT_MAPPED, event.type);
	EXPECT_EQ((uintptr_t)code, event.address);
	EXPECT_EQ(getpid(), event.pid);

	ASSERT_EQ(2, pwrite(memory, "\x90\xc3", 2, (off_t)code + 5));
	EXPECT_EQ(PTMOD_TEXT_BEGIN, next_event(log).type);
	event = next_event(log);
	EXPECT_EQ(PTMOD_TEXT_WRITTEN, event.type);
	EXPECT_EQ((uintptr_t)code + 5, event.address);
	EXPECT_EQ(2, event.length);
	EXPECT_STREQ("\x90\xc3", (char *)event.bytes);
	EXPECT_EQ(0, next_event(log).type);
}

TEST(a_full_log_says_so)
{
	struct ptmod_text_event event;
	char *code = map(PAGE, RW);
	int log = open_log();
	uint64_t last = 0;

	for (int i = 0; i < 5000; i++)
		mprotect(code, PAGE, RWX);
	while ((event = next_event(log)).type && event.type != PTMOD_TEXT_LOST)
		last = event.tsc;
	EXPECT_EQ(PTMOD_TEXT_LOST, event.type);
	EXPECT_GE(event.tsc, last);
	mprotect(code, PAGE, RWX);
	EXPECT_EQ(PTMOD_TEXT_BEGIN, next_event(log).type);
}

/* With more pages than one call lists. A stale TLB entry would hide every store but the first. */
TEST(each_store_is_reported_once)
{
	int log = open_log(), pages = open_pages(log, getpid());
	char *code = map(1500 * PAGE, RWX), *last = code + 1499 * PAGE;

	EXPECT_EQ(ABSENT, scan_for(pages, last));
	for (char *page = code; page <= last; page += PAGE)
		*page = 1;
	for (int i = 0; i < 3; i++) {
		EXPECT_EQ(PTMOD_SCAN_WRITTEN, scan_for(pages, last));
		EXPECT_EQ(0, scan_for(pages, last));
		*(volatile char *)last = 1;
	}
	EXPECT_EQ(PTMOD_SCAN_UNTRACKED, scan_for(open_pages(log, getpid()), last));
	EXPECT_EQ(PTMOD_SCAN_WRITTEN, scan_for(pages, last));
}

/* The kernel may drop such a page if it thinks it clean. */
TEST(a_scan_loses_no_store)
{
	int pages = open_pages(open_log(), getpid());
	volatile char *code = map(PAGE, RWX);

	*code = 1;
	ASSERT_EQ(0, madvise((void *)code, PAGE, MADV_FREE));
	*code = 2;
	EXPECT_EQ(PTMOD_SCAN_WRITTEN, scan_for(pages, (char *)code));
	ASSERT_EQ(0, madvise((void *)code, PAGE, MADV_PAGEOUT));
	EXPECT_EQ(2, *code);
}

TEST(bad_requests_are_refused)
{
	int log = open_log(), pages = open_pages(log, getpid());
	struct ptmod_scan scan = { .size = sizeof(scan), .nr_entries = PTMOD_MIN_SCAN_ENTRIES - 1 };
	char byte;

	EXPECT_EQ(-ESRCH, open_pages(log, getppid()));
	EXPECT_EQ(-1, read(log, &byte, 1));
	EXPECT_EQ(EINVAL, errno);
	EXPECT_EQ(-1, ioctl(pages, PTMOD_IOC_SCAN, &scan));
	EXPECT_EQ(EINVAL, errno);
	scan.nr_entries++;
	EXPECT_EQ(-1, ioctl(pages, PTMOD_IOC_SCAN, &scan));
	EXPECT_EQ(EFAULT, errno);
}

TEST_HARNESS_MAIN
