/* Paths beneath an untrusted root lead where the kernel's own RESOLVE_IN_ROOT leads them. */
#include "testing.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <xprof/base/tree.h>

#define OPENAT2 437
#define IN_ROOT 0x10

static const char *const folders[] = { "a", "a/b" };
static const char *const files[] = { "file", "a/file", "a/b/file" };
static const char *const links[][2] = { { "up", "../.." },	{ "top", "/" },
					{ "loop", "loop" },	{ "a/top", "/a/b" },
					{ "a/up", "../.." },	{ "a/loop", "b/up/" },
					{ "a/b/up", "../top" }, { "a/b/loop", "file" },
					{ "b", "/etc" },	{ "a/b/top", "file/" } };
static char root[] = "/tmp/xprof-tree-XXXXXX";
static int top;

static int plant(UNUSED void **state)
{
	require(mkdtemp(root) && (top = open(root, O_PATH)) >= 0);
	for (size_t i = 0; i < ARRAY_LEN(folders); i++)
		require(mkdirat(top, folders[i], 0700) == 0);
	for (size_t i = 0; i < ARRAY_LEN(files); i++)
		require(mknodat(top, files[i], S_IFREG | 0600, 0) == 0);
	for (size_t i = 0; i < ARRAY_LEN(links); i++)
		require(symlinkat(links[i][1], top, links[i][0]) == 0);
	return 0;
}

static int fell(UNUSED void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(links); i++)
		unlinkat(top, links[i][0], 0);
	for (size_t i = 0; i < ARRAY_LEN(files); i++)
		unlinkat(top, files[i], 0);
	for (size_t i = ARRAY_LEN(folders); i-- > 0;)
		unlinkat(top, folders[i], AT_REMOVEDIR);
	return rmdir(root);
}

/* The inode, or minus the errno. */
static int64_t outcome(int opened)
{
	AUTO_CLOSE int fd = opened;
	struct stat status;

	return fd < 0 || fstat(fd, &status) < 0 ? -errno : (int64_t)status.st_ino;
}

static int64_t kernels_answer(const char *path)
{
	const uint64_t how[] = { O_PATH, 0, IN_ROOT };
	int64_t answer;

	do
		answer = outcome((int)syscall(OPENAT2, top, path, how, sizeof(how)));
	while (answer == -EAGAIN); /* something was renamed meanwhile, anywhere */
	return answer;
}

static void random_paths_agree_with_openat2(UNUSED void **state)
{
	static const char *const names[] = { "a", "b", "file", "up", "top", "loop", "..", ".", "" };
	uint64_t seed = 1;
	size_t found = 0;

	if (kernels_answer(".") < 0) {
		print_message("this kernel has no openat2 to compare with\n");
		skip();
	}
	for (int i = 0; i < 5000; i++) {
		AUTO_BUFFER struct buffer path = { 0 };

		for (uint32_t left = 1 + random_below(&seed, 5); left--;)
			buffer_printf(&path, left ? "%s/" : "%s",
				      names[random_below(&seed, ARRAY_LEN(names))]);

		const char *text = buffer_string(&path);
		const int64_t wanted = kernels_answer(text),
			      got = outcome(locate_in_root(root, text));

		if (got != wanted)
			fail_msg("%s gave %jd, not %jd", text, (intmax_t)got, (intmax_t)wanted);
		found += wanted > 0;
	}
	assert_in_range(found, 1000, 4000);
}

static void a_vast_path_is_refused(UNUSED void **state)
{
	static char path[20000];

	memset(path, 'x', 300);
	assert_int_equal(outcome(locate_in_root(root, path)), -ENAMETOOLONG);
	memset(path, '/', sizeof(path) - 1);
	assert_int_equal(outcome(locate_in_root(root, path)), -ENAMETOOLONG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_paths_agree_with_openat2),
		cmocka_unit_test(a_vast_path_is_refused),
	};

	return cmocka_run_group_tests(tests, plant, fell);
}
