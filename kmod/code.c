// SPDX-License-Identifier: GPL-2.0
/*
 * Checks the code that a range or a trigger names, and holds on to its file.
 *
 * Process context, under the control file's lock or at its close. A path is held and not the open
 * file, which is enough to know the inode in a task's mappings.
 */
#include <linux/file.h>
#include <linux/fs.h>

#include "code.h"
#include "probes.h"
#include "trace.h"

/* A non-canonical address in IA32_RTIT_ADDRn_A or _B is a #GP. */
static bool is_canonical(u64 address)
{
	return sign_extend64(address, boot_cpu_data.x86_virt_bits - 1) == address;
}

static int code_get_file(struct ptmod_trace *trace, int fd, struct path *path)
{
	struct file *file;
	int err = -EINVAL;

	if (!ptmod_follows_tasks(trace))
		return -EINVAL;
	file = fget(fd);
	if (!file)
		return -EBADF;
	if (S_ISREG(file_inode(file)->i_mode))
		err = ptmod_probes_watch_mappings(trace);
	if (!err) {
		*path = file->f_path;
		path_get(path);
	}
	fput(file);
	return err;
}

/* Return: 0 or a negative errno. @code is zeroed; ptmod_code_put() is safe on it either way. */
int ptmod_code_get(struct ptmod_trace *trace, const struct ptmod_place *place, u64 length,
		   struct ptmod_code *code)
{
	u64 last = place->start + length - 1;

	if (place->reserved || !length || last < place->start)
		return -EINVAL;
	code->start = place->start;
	code->length = length;
	if (place->fd == -1)
		return is_canonical(place->start) && is_canonical(last) ? 0 : -EINVAL;
	return last <= MAX_LFS_FILESIZE ? code_get_file(trace, place->fd, &code->file) : -EINVAL;
}

void ptmod_code_put(struct ptmod_code *code)
{
	if (code->file.dentry)
		path_put(&code->file);
	*code = (struct ptmod_code){};
}
