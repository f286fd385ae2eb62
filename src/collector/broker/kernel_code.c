/* Finds what a function of the kernel has in its registers at a call, from /proc/kcore. */
#include "kernel_code.h"

#include <elf.h>
#include <fcntl.h>

#include <xprof/arch/code_site.h>
#include <xprof/collector/broker.h>

#include "files.h"

/* The resolver may point at the kernel's data, and no hypercall or operation needs more. */
#define MAX_TOLD 0xfff

int kernel_memory_open(void)
{
	return open("/proc/kcore", O_RDONLY | O_CLOEXEC);
}

static bool read_at(int fd, void *to, size_t size, uint64_t offset)
{
	return pread(fd, to, size, (off_t)offset) == (ssize_t)size;
}

static bool read_kernel(int fd, uint64_t address, void *to, size_t size)
{
	Elf64_Ehdr header;
	Elf64_Phdr segment;

	if (!read_at(fd, &header, sizeof(header), 0))
		return false;
	for (size_t i = 0; i < header.e_phnum; i++) {
		if (!read_at(fd, &segment, sizeof(segment), header.e_phoff + i * sizeof(segment)))
			break;

		const uint64_t within = address - segment.p_vaddr;

		if (segment.p_type == PT_LOAD && within < segment.p_filesz &&
		    size <= segment.p_filesz - within)
			return read_at(fd, to, size, segment.p_offset + within);
	}
	return false;
}

static void withhold_if_large(struct code_value *value)
{
	const bool is_from_code = value->kind == VALUE_CONSTANT || value->kind == VALUE_STACK;

	if (is_from_code && llabs(value->number) > MAX_TOLD)
		*value = (struct code_value){ VALUE_UNKNOWN, 0 };
}

struct error *offer_kernel_site(int kernel_memory, const struct request *request, int *fd)
{
	const struct arch_addresses *addresses = &host_arch->addresses;
	AUTO_BUFFER struct buffer answer = { 0 };
	uint8_t code[SITE_FUNCTION_MAX_BYTES];
	struct code_site site;

	if (!host_arch->hypercalls.find_site || request->size > sizeof(code) ||
	    !(range_has(addresses->linux_kernel, request->address) ||
	      range_has(addresses->linux_modules, request->address)) ||
	    !read_kernel(kernel_memory, request->address, code, request->size))
		return error_new("the kernel's code cannot be read there");
	host_arch->hypercalls.find_site(cursor_over(code, request->size), request->site.offset,
					request->site.is_return, &site);
	for (size_t i = 0; i < MAX_REGISTERS; i++)
		withhold_if_large(&site.state.registers[i]);
	memset(site.state.slots, 0, sizeof(site.state.slots));
	if (site.kind != SITE_AFTER_CALL ||
	    !range_has(addresses->linux_kernel, request->address + (uint64_t)site.callee))
		site.callee = 0;
	buffer_append(&answer, &site, sizeof(site));
	return offer_bytes(&answer, fd);
}
