/* Finds a library's functions through the loader. packaging/static has a replacement. */
#include <xprof/base/library.h>

#include <dlfcn.h>
#include <stddef.h>

void *library_find(const char *soname, const char *function)
{
	void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);

	return library ? dlsym(library, function) : NULL;
}
