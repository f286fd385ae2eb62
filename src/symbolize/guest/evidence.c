/* Reads build id notes and hashes of text from a guest, within limits on pages. */
#include "evidence.h"

#include "elf/notes.h"
#include "memory.h"

#define WINDOW_BYTES (WINDOW_PAGES * XEN_PAGE_BYTES)
#define LINUX_MAX_WINDOWS 48
#define OTHER_MAX_WINDOWS 8
#define MAX_NOTES 8
#define MAX_SAMPLED_PAGES 64
#define MAX_FILE_PAGES 1024

static struct error *read_pages(const struct witness *witness, uint64_t address, size_t count)
{
	struct request request = { .type = REQUEST_GUEST,
				   .guest = { .domain = witness->domain,
					      .pages = (uint32_t)count,
					      .address = address & -XEN_PAGE_BYTES } };

	return broker_ask(witness->link, &request, NULL);
}

static size_t count_of(const struct witness *witness, enum evidence_kind kind)
{
	size_t count = 0;

	vec_each(seen, witness->evidence)
		count += seen->kind == kind;
	return count;
}

static bool is_known(const struct witness *witness, enum evidence_kind kind, uint64_t address)
{
	vec_each(seen, witness->evidence)
		if (seen->kind == kind && seen->address == address)
			return true;
	return false;
}

/* The window's bytes from offset on, as far as their pages are present without a gap. */
static struct cursor present_run(const struct guest_window *window, size_t count, size_t offset)
{
	size_t end = offset / XEN_PAGE_BYTES;

	while (end < count && window->present[end])
		end++;
	return cursor_over((const uint8_t *)window->pages + offset,
			   end * XEN_PAGE_BYTES > offset ? end * XEN_PAGE_BYTES - offset : 0);
}

static struct error *add_note(struct witness *witness, struct cursor bytes, uint64_t address)
{
	struct evidence_def note = { .kind = EVIDENCE_BUILD_NOTE, .address = address };

	if (note_read_build_id(bytes, &note.build_id) &&
	    !is_known(witness, EVIDENCE_BUILD_NOTE, address) &&
	    count_of(witness, EVIDENCE_BUILD_NOTE) < MAX_NOTES)
		TRY_ALLOC(vec_push(witness->evidence, note));
	return NULL;
}

/* Linux carries its vDSOs, each a shared object with a build id of its own in its first pages. */
static bool is_in_shared_object(const uint8_t *run, size_t offset)
{
	for (size_t back = 0; back < 2 && back <= offset / XEN_PAGE_BYTES; back++) {
		const uint8_t *page = run + (offset / XEN_PAGE_BYTES - back) * XEN_PAGE_BYTES;

		if (memcmp(page, ELFMAG, SELFMAG) == 0 &&
		    page[offsetof(Elf64_Ehdr, e_type)] == ET_DYN)
			return true;
	}
	return false;
}

static struct error *search_run(struct witness *witness, struct cursor run, uint64_t address)
{
	static const char type_and_name[] = "\3\0\0\0" ELF_NOTE_GNU;
	static const char banner[] = "Linux version ";
	const size_t lead = offsetof(Elf64_Nhdr, n_type);
	bool linux_window = address >= GUEST_LINUX.start;

	if (linux_window && !witness->saw_linux)
		witness->saw_linux = memmem(run.at, run.left, banner, strlen(banner));
	for (size_t at = lead; at < run.left; at++) {
		const uint8_t *hit =
			memmem(run.at + at, run.left - at, type_and_name, sizeof(type_and_name));

		if (!hit)
			break;
		at = (size_t)(hit - run.at);
		if (at % 4 == 0 && !(linux_window && is_in_shared_object(run.at, at)))
			TRY(add_note(witness, cursor_over(hit - lead, run.left - at + lead),
				     address + at - lead));
	}
	return NULL;
}

struct error *witness_notes(struct witness *witness, uint64_t address)
{
	const struct guest_window *window = witness->link->window;
	bool linux_window = address >= GUEST_LINUX.start;
	/* A linker puts the note just before the code, or some way after it. */
	uint64_t at = linux_window ? GUEST_LINUX.start
				   : (address - MIN(address, WINDOW_BYTES)) & -WINDOW_BYTES;
	uint64_t end = linux_window ? GUEST_LINUX.end : at + OTHER_MAX_WINDOWS * WINDOW_BYTES;

	for (size_t searched = 0, empty = 0;
	     at < end && searched < LINUX_MAX_WINDOWS && empty < MAX_EMPTY_WINDOWS;) {
		bool any = false;

		TRY(read_pages(witness, at, WINDOW_PAGES));
		for (size_t offset = 0; offset < WINDOW_BYTES; offset += XEN_PAGE_BYTES) {
			struct cursor run = present_run(window, WINDOW_PAGES, offset);

			TRY(search_run(witness, run, at + offset));
			offset += run.left;
			any |= run.left > 0;
		}
		searched += any;
		empty += !any;
		if (window->resume <= at ||
		    (witness->saw_linux && count_of(witness, EVIDENCE_BUILD_NOTE)))
			break;
		at = window->resume;
	}
	return NULL;
}

static struct error *add_text(struct witness *witness, uint64_t address, size_t count)
{
	const struct guest_window *window = witness->link->window;

	TRY(read_pages(witness, address, count));
	for (size_t page = 0; page < count; page++) {
		struct evidence_def text = { .kind = EVIDENCE_TEXT,
					     .address = (address & -XEN_PAGE_BYTES) +
							page * XEN_PAGE_BYTES };

		if (!window->present[page] || is_known(witness, EVIDENCE_TEXT, text.address))
			continue;
		for (size_t i = 0; i < TEXT_BLOCKS_PER_PAGE; i++)
			text.block_hashes[i] =
				text_block_hash(window->pages[page] + i * TEXT_BLOCK_BYTES);
		TRY_ALLOC(vec_push(witness->evidence, text));
	}
	return NULL;
}

struct error *witness_text(struct witness *witness, uint64_t address)
{
	if (witness->evidence->len >= MAX_SAMPLED_PAGES ||
	    is_known(witness, EVIDENCE_TEXT, address & -XEN_PAGE_BYTES))
		return NULL;
	return add_text(witness, address, 1);
}

struct error *witness_for_file(struct witness *witness, const struct kernel_file *file)
{
	const struct elf_file *elf = &file->elf;

	if (elf->note_is_loaded) {
		TRY(read_pages(witness, elf->note_address, 2));
		TRY(add_note(
			witness,
			present_run(witness->link->window, 2, elf->note_address % XEN_PAGE_BYTES),
			elf->note_address));
		if (!count_of(witness, EVIDENCE_BUILD_NOTE))
			TRY(witness_notes(witness, elf->note_address));
		if (count_of(witness, EVIDENCE_BUILD_NOTE))
			return NULL;
	}

	size_t budget = MAX_FILE_PAGES;

	vec_each(code, &file->code) {
		uint64_t pages =
			(code->address % XEN_PAGE_BYTES + code->size + XEN_PAGE_BYTES - 1) /
			XEN_PAGE_BYTES;

		for (uint64_t done = 0; done < pages && budget;) {
			size_t count = MIN(MIN(pages - done, budget), WINDOW_PAGES);

			TRY(add_text(witness, code->address + done * XEN_PAGE_BYTES, count));
			done += count;
			budget -= count;
		}
	}
	return NULL;
}
