/* Reads a function's bytes, and the source line of each, for annotation. */
#include <xprof/symbolize/code.h>

#include <inttypes.h>
#include <string.h>

#include <xprof/stream/reason_text.h>

#include "catalog.h"
#include "code_names.h"
#include "debug/symbols.h"
#include "source_text.h"

#define FUNCTION_MAX_BYTES (4U << 20)
#define SOURCE_FILES_MAX 1024

void function_code_deinit(struct function_code *code)
{
	vec_each(file, &code->files)
		source_file_deinit(file);
	if (code->names) {
		symtab_deinit(&code->names->functions);
		map_deinit(&code->names->relocations);
	}
	free(code->names);
	buffer_deinit(&code->bytes);
	vec_deinit(&code->places);
	vec_deinit(&code->files);
	vec_deinit(&code->instructions);
	error_destroy(code->no_code);
	error_destroy(code->no_lines);
	arena_deinit(&code->strings);
}

/* The function is size bytes from start, in the section that the header relocates. */
static struct error *name_relocations(struct function_code *code, const struct elf_file *file,
				      Elf_Scn *section, const GElf_Shdr *header, uint64_t start,
				      size_t size)
{
	Elf_Scn *table = elf_getscn(file->elf, header->sh_link);
	Elf_Data *relocations = elf_file_section_data(file, section);
	Elf_Data *symbols = elf_file_section_data(file, table);
	GElf_Shdr table_header, target;
	GElf_Rela relocation;
	GElf_Sym symbol;

	if (!symbols || !gelf_getshdr(table, &table_header))
		return NULL;
	for (int i = 0; i < INT32_MAX && gelf_getrela(relocations, i, &relocation); i++) {
		if (relocation.r_offset - start >= size ||
		    !gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
			continue;

		const char *name =
			elf_strptr(file->elf, table_header.sh_link, symbol.st_name) ?: "";

		if (!*name && gelf_getshdr(elf_getscn(file->elf, symbol.st_shndx), &target))
			name = elf_file_section_name(file, &target);
		name = arena_copy(&code->strings, name, strnlen(name, 256));
		TRY_ALLOC(name && map_put_pointer(&code->names->relocations,
						  relocation.r_offset - start, name));
	}
	return NULL;
}

static struct error *read_module(struct function_code *code, const struct elf_file *file,
				 size_t size)
{
	CLEANUP(u64_vec_deinit) u64_vec places = { 0 };
	GElf_Shdr header;

	TRY(elf_file_place_code(file, &places));
	for (size_t i = 0; i < places.len && !code->bytes.len; i++) {
		if (places.data[i] > code->address)
			continue;

		const Elf_Data *data = elf_file_section_data(file, elf_getscn(file->elf, i));
		uint64_t start = code->address - places.data[i];

		if (!data || start >= data->d_size)
			continue;
		buffer_append(&code->bytes, (const char *)data->d_buf + start,
			      MIN(size, data->d_size - start));
		for (Elf_Scn *at = NULL;
		     (at = elf_nextscn(file->elf, at)) && gelf_getshdr(at, &header);)
			if (header.sh_type == SHT_RELA && header.sh_info == i)
				TRY(name_relocations(code, file, at, &header, start, size));
	}
	return NULL;
}

/* Without names for the targets of calls, the code is still worth showing. */
static void read_functions(const struct image_files *files, uint32_t layer, struct symtab *table)
{
	CLEANUP(kernel_file_deinit) struct kernel_file kernel = { 0 };
	bool is_complete = false;
	AUTO_ERROR struct error *error =
		symbols_build(&files->binary.elf, &files->debug.elf, table, &is_complete);

	if (error)
		symtab_deinit(table);
	if (is_complete || layer != LAYER_KERNEL || !found_kernel_open(&files->binary, &kernel))
		return;
	symtab_deinit(table);
	*table = kernel.symbols;
	kernel.symbols = (struct symtab){ 0 };
}

static struct error *read_bytes(struct function_code *code, struct catalog *catalog,
				const struct part *part, const struct symbol_def *symbol)
{
	CLEANUP(image_files_deinit) struct image_files files = { 0 };
	const struct image_def *image = &part->images.data[symbol->image];
	const struct elf_file *binary = &files.binary.elf;
	const size_t size = code->places.len;
	uint64_t address;

	TRY(catalog_open_code(catalog, part, symbol->image, &files));
	if (!binary->elf)
		return error_new("no file of build %s was found; give its folder with --image-path",
				 build_id_format(&image->build_id).text);
	TRY(catalog_code_address(catalog, part, symbol->image, &files, symbol->start, &address));
	code->address = address;
	code->arch = elf_file_arch(binary);
	TRY_ALLOC(buffer_room(&code->bytes, size));
	if (binary->is_relocatable)
		TRY(read_module(code, binary, size));
	else if (elf_file_read(binary, address, code->bytes.data, size))
		code->bytes.len = size;
	if (!code->bytes.len)
		return error_new("%s has no code at %#" PRIx64, files.binary.path, address);
	if (!image_files_with_lines(&files))
		code->no_lines = error_new("it has no debug information; build it with -g, or give "
					   "the folder of its debug file with --image-path");
	read_functions(&files, image->layer, &code->names->functions);
	return NULL;
}

static struct error *explain_no_lines(const struct reason *reason)
{
	AUTO_BUFFER struct buffer text = { 0 };

	reason_cause(reason, &text);

	struct error *error = error_new("%s", buffer_string(&text));

	switch (reason->code) {
	case NO_LINE_DWZ_NOT_FOUND:
	case NO_LINE_NEEDS_BINARY:
		return error_advise(error, "give that file's folder with --image-path");
	case NO_LINE_NOT_COVERED:
		return error_advise(error, "build all of it with -g");
	case NO_LINE_FOLDED:
		return error_advise(error, "build with -fno-ipa-icf, and link without --icf");
	default:
		return error;
	}
}

static struct error *read_places(struct function_code *code, struct catalog *catalog,
				 const struct part *part, uint32_t id)
{
	CLEANUP(map_deinit) struct map files = { 0 };
	const struct symbol_def *symbol = &part->symbols.data[id];
	struct reason missing = { .code = NO_LINE_NOT_COVERED };

	for (size_t at = 0; at < code->places.len; at++) {
		struct frame_def frame = { .image = symbol->image,
					   .symbol = id,
					   .offset = symbol->start + at };
		struct source_chain chain;
		uint64_t modified;

		TRY(catalog_find_source(catalog, part, &frame, &chain));
		if (chain.why_missing.code) {
			missing = chain.why_missing;
			continue;
		}

		const char *path = chain.places->file;

		if (!map_get(&files, (uintptr_t)path)) {
			if (code->files.len == SOURCE_FILES_MAX)
				continue;
			TRY_ALLOC(vec_push(&code->files, (struct source_file){ .path = path }) &&
				  map_put(&files, (uintptr_t)path, code->files.len));
			catalog_read_source(catalog, part, &frame,
					    &code->files.data[code->files.len - 1], &modified);
		}
		code->places.data[at] =
			(struct code_place){ (uint32_t)map_get(&files, (uintptr_t)path) - 1,
					     chain.places->line };
	}
	if (!code->files.len)
		code->no_lines = explain_no_lines(&missing);
	return NULL;
}

struct error *function_code_read(struct function_code *code, struct symbolizer *symbolizer,
				 const struct part *part, const struct frame_def *frame)
{
	struct catalog *catalog = symbolizer_catalog(symbolizer);
	const struct symbol_def *symbol = &part->symbols.data[frame->symbol];

	code->address = symbol->start;
	code->names = calloc(1, sizeof(*code->names));
	TRY_ALLOC(code->names && vec_resize(&code->places, MIN(symbol->size, FUNCTION_MAX_BYTES)));
	code->no_code = read_bytes(code, catalog, part, symbol);
	return code->no_lines ? NULL : read_places(code, catalog, part, frame->symbol);
}

void source_file_check(struct source_file *file, struct symbolizer *symbolizer,
		       const struct part *part, const struct frame_def *frame)
{
	uint64_t modified;

	catalog_read_source(symbolizer_catalog(symbolizer), part, frame, file, &modified);
}
