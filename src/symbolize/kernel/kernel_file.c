/* Loads a kernel's ELF image, and checks that it is the wanted build. */
#include "kernel_file.h"

#include <string.h>

#include <xprof/base/io.h>

static struct error *read_symbols(struct kernel_file *file)
{
	uint64_t banner;
	bool complete;

	TRY(elf_file_symbols(&file->elf, &file->symbols, &complete));
	if (!complete || !file->symbols.entries.len)
		return error_new(
			"it has no symbol table; give the unstripped image, such as the one in "
			"the debug package");
	symtab_finish(&file->symbols, true);
	elf_file_find_symbol(&file->elf, "_stext", &file->stext);
	file->is_linux = elf_file_find_symbol(&file->elf, "linux_banner", &banner);
	return elf_file_code(&file->elf, &file->code);
}

static struct error *load(struct kernel_file *file, int fd)
{
	struct error *error = elf_file_init(&file->elf, fd);

	return error ? error_advise(error, "give the uncompressed ELF image, with its symbols")
		     : read_symbols(file);
}

struct error *kernel_file_adopt(struct kernel_file *file, const char *path, struct elf_file *elf)
{
	*file = (struct kernel_file){ .path = path, .elf = *elf };
	*elf = (struct elf_file){ 0 };
	return read_symbols(file);
}

static struct error *load_opened(struct kernel_file *file, const char *path, struct error *error,
				 int fd)
{
	*file = (struct kernel_file){ .path = path };
	error = error ? error_advise(error, "check the path and its permissions") : load(file, fd);
	return error ? error_wrap(error, "%s", path) : NULL;
}

struct error *kernel_file_open(struct kernel_file *file, const char *path)
{
	int fd = -1;
	struct error *error = open_regular(path, &fd);

	return load_opened(file, path, error, fd);
}

struct error *kernel_file_request(struct kernel_file *file, const struct broker_link *link,
				  const char *path)
{
	int fd = -1;
	struct error *error = broker_open_listed(link, path, &fd);

	return load_opened(file, path, error, fd);
}

void kernel_file_deinit(struct kernel_file *file)
{
	elf_file_deinit(&file->elf);
	symtab_deinit(&file->symbols);
	vec_deinit(&file->code);
}

const char *kernel_file_name(const struct kernel_file *file)
{
	return file->is_linux ? "vmlinux" : basename(file->path);
}

bool kernel_file_has_code(const struct kernel_file *file, uint64_t address, uint64_t size)
{
	vec_each(code, &file->code)
		if (address - code->address < code->size &&
		    size <= code->size - (address - code->address))
			return true;
	return false;
}

struct error *kernel_file_check_build_id(const struct kernel_file *file,
					 const struct build_id *expected, const char *what)
{
	if (!expected->size)
		return error_new(
			"%s cannot be checked, as the build id of %s is not known; leave the "
			"file out",
			file->path, what);
	if (!build_id_equal(&file->elf.build_id, expected))
		return error_new("%s has build id %s, but %s has %s; give the image of that build",
				 file->path, build_id_format(&file->elf.build_id).text, what,
				 build_id_format(expected).text);
	return NULL;
}
