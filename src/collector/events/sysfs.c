/* Paths and lists in sysfs, and the CPU's speed. */
#include "names.h"

#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <xprof/base/io.h>

#define USUAL_HERTZ UINT64_C(2500000000)

struct sysfs_path sysfs_path(const char *format, ...)
{
	struct sysfs_path path;
	int root = snprintf(path.text, sizeof(path.text), "%.200s/",
			    secure_getenv("SYSFS_PATH") ?: "/sys");
	va_list args;

	va_start(args, format);
	vsnprintf(path.text + root, sizeof(path.text) - (size_t)root, format, args);
	va_end(args);
	return path;
}

bool is_plain_word(const char *word)
{
	return *word && *word != '.' && strlen(word) < 100 && !strpbrk(word, "/\\ \t\n");
}

struct error *sysfs_glob(const char *pattern, string_vec *paths)
{
	CLEANUP(globfree) glob_t matches = { 0 };

	TRY_ALLOC(glob(pattern, 0, NULL, &matches) != GLOB_NOSPACE);
	for (size_t i = 0; i < matches.gl_pathc; i++)
		TRY(string_vec_add(paths, matches.gl_pathv[i]));
	return NULL;
}

/* cpuinfo comes second: where the speed varies, it has that of the moment, perhaps an idle one. */
uint64_t cpu_hertz(void)
{
	int64_t kilohertz =
		read_number(sysfs_path("devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq").text, 0);
	FILE *info = kilohertz > 0 ? NULL : fopen("/proc/cpuinfo", "re");
	char line[256];

	while (info && kilohertz <= 0 && fgets(line, sizeof(line), info))
		if (strncmp(line, "cpu MHz", strlen("cpu MHz")) == 0 && strchr(line, ':'))
			kilohertz = (int64_t)(1000 * strtod(strchr(line, ':') + 1, NULL));
	if (info)
		fclose(info);
	return kilohertz > 0 ? (uint64_t)kilohertz * 1000 : USUAL_HERTZ;
}
