/* The walk of arm64's page tables, against hand-made ones in each granule. */
#include "testing.h"

#include <xprof/arch/aarch64_guest.h>

#define MEMORY_AT UINT64_C(0x40000000)
#define MMU_AND_CACHE 5
#define TABLE 3
#define PAGE 3
#define BLOCK 1
#define NO_CODE (UINT64_C(3) << 53)
#define TOP_BYTE_IGNORED (UINT64_C(1) << 37)

/* From the Arm manual: the codes of TG0 and TG1, and what an entry of each level maps. */
static const struct granule {
	unsigned int address_bits, tg0, tg1;
	unsigned int shifts[5]; /* up to a 0 */
} granules[] = {
	{ 48, 0, 2, { 39, 30, 21, 12 } }, { 39, 0, 2, { 30, 21, 12 } },
	{ 48, 2, 1, { 47, 36, 25, 14 } }, { 47, 2, 1, { 36, 25, 14 } },
	{ 48, 1, 3, { 42, 29, 16 } },	  { 42, 1, 3, { 29, 16 } },
	{ 52, 1, 3, { 42, 29, 16 } },
};

static uint64_t memory[(2 << 20) / sizeof(uint64_t)];
static const struct granule *granule;
static unsigned int levels, page_bits;
static uint64_t unused, upper_half;
static size_t maps;

static const void *map_frame(void *context UNUSED, uint64_t frame)
{
	const uint64_t offset = (frame << XEN_PAGE_BITS) - MEMORY_AT;

	maps++;
	return offset < sizeof(memory) ? &memory[offset / sizeof(*memory)] : NULL;
}

static uint64_t new_table(void)
{
	unused += UINT64_C(1) << page_bits;
	return unused - (UINT64_C(1) << page_bits);
}

static struct aarch64_mmu begin(const struct granule *chosen)
{
	const uint64_t size = 64 - chosen->address_bits;

	granule = chosen;
	for (levels = 0; granule->shifts[levels]; levels++)
		page_bits = granule->shifts[levels];
	memset(memory, 0, sizeof(memory));
	unused = MEMORY_AT;
	upper_half = UINT64_MAX << granule->address_bits;

	const uint64_t lower = new_table();

	/* With an ASID, and the bit that shares entries among CPUs. */
	return (struct aarch64_mmu){ MMU_AND_CACHE,
				     size | (uint64_t)granule->tg0 << 14 | size << 16 |
					     (uint64_t)granule->tg1 << 30,
				     lower | UINT64_C(0x12) << 48 | 1, new_table() };
}

/* The entry for that address, so many levels above pages. */
static uint64_t *entry_for(uint64_t table, uint64_t address, unsigned int above)
{
	unsigned int top = granule->address_bits;

	for (unsigned int level = 0;; top = granule->shifts[level++]) {
		const uint64_t index = address << (64 - top) >> (64 - top + granule->shifts[level]);
		uint64_t *entry = &memory[(table - MEMORY_AT) / sizeof(*memory) + index];

		if (level + above + 1 == levels)
			return entry;
		*entry = *entry ?: new_table() | TABLE;
		table = *entry - TABLE;
	}
}

/* The frame, or else minus the size of the hole. */
static uint64_t translate(const struct paging *paging, uint64_t address)
{
	uint64_t frame, hole;

	return aarch64_translate(map_frame, NULL, paging, address, &frame, &hole) ? frame : -hole;
}

static void pages_and_blocks_are_found_in_both_halves(void **state UNUSED)
{
	for (size_t i = 0; i < ARRAY_LEN(granules); i++) {
		const struct aarch64_mmu mmu = begin(&granules[i]);
		struct paging paging = aarch64_paging(&mmu);
		const uint64_t low = 0x7654320000, high = upper_half + 0x4000000000;
		const uint64_t page = UINT64_C(1) << page_bits;
		const uint64_t block = UINT64_C(1) << granule->shifts[levels - 2];

		*entry_for(MEMORY_AT, low, 0) = 0x123450000 | PAGE | NO_CODE;
		*entry_for(MEMORY_AT, low + page, 0) = 0x123450000 | BLOCK; /* reserved there */
		*entry_for(mmu.ttbr1, high, 1) = 0x80000000 | BLOCK;

		assert_int_equal(paging.levels, levels);
		assert_int_equal(paging.page_bits, page_bits);
		assert_int_equal(translate(&paging, low + page - 1),
				 (0x123450000 + page - 1) >> 12);
		assert_int_equal(translate(&paging, low + page), -page);
		assert_int_equal(translate(&paging, high + 0x1ff123), 0x801ff);
		assert_int_equal(translate(&paging, high + block), -block);
		assert_true(translate(&paging, high - upper_half) >> 63);
		assert_true(translate(&paging, low | upper_half) >> 63);
		assert_true(translate(&paging, low - upper_half) >> 63);

		assert_true(translate(&paging, low | UINT64_C(0x5a) << 56) >> 63);
		paging.control |= TOP_BYTE_IGNORED;
		assert_int_equal(translate(&paging, low | UINT64_C(0x5a) << 56), 0x123450);
	}
}

static void a_short_root_may_lie_within_a_page(void **state UNUSED)
{
	const struct aarch64_mmu mmu = begin(&granules[4]);
	struct paging paging = aarch64_paging(&mmu);
	const uint64_t root = new_table() + 0x1200;

	*entry_for(root, 0xffff12340000, 0) = 0x50000000 | PAGE;
	aarch64_set_root(&paging, false, root);
	assert_int_equal(translate(&paging, 0xffff12345678), 0x50005);
}

static void what_cannot_be_read_truly_has_no_levels(void **state UNUSED)
{
	const struct aarch64_mmu good = begin(&granules[0]);
	const struct aarch64_mmu bad[] = {
		{ .sctlr = 4, .tcr = good.tcr },
		{ .sctlr = 1, .tcr = good.tcr },
		{ .sctlr = MMU_AND_CACHE | 1 << 25, .tcr = good.tcr },		/* big-endian */
		{ .sctlr = MMU_AND_CACHE, .tcr = 0xb5023500 },			/* 32-bit Linux */
		{ .sctlr = MMU_AND_CACHE, .tcr = good.tcr | 1 << 7 | 1 << 23 }, /* no walks */
		{ .sctlr = MMU_AND_CACHE, .tcr = 0x803f003f },
	};

	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_int_equal(aarch64_paging(&bad[i]).levels, 0);
}

static void linux_is_found_among_modules_and_behind_isolation(void **state UNUSED)
{
	for (size_t i = 0; i < ARRAY_LEN(granules); i++) {
		struct aarch64_mmu mmu = begin(&granules[i]);
		const uint64_t isolated = mmu.ttbr1, own = (new_table(), new_table());
		const uint64_t middle = upper_half / 2 | UINT64_C(1) << 63;
		const uint64_t text = middle + 0x1234500000, text_at = MEMORY_AT - 0x800000;
		const uint64_t entry_code = -UINT64_C(0x1000000);

		*entry_for(own, upper_half, 0) = text_at | PAGE | NO_CODE;
		*entry_for(own, middle + 0x10000, 0) = (text_at - 0x10000) | PAGE; /* a module */
		*entry_for(own, text, 0) = text_at | PAGE;
		*entry_for(own, text + (own - text_at), 0) = own | PAGE | NO_CODE;
		*entry_for(own, entry_code, 0) = (text_at + 0x10000) | PAGE;
		*entry_for(isolated, entry_code, 0) = (text_at + 0x10000) | PAGE;

		struct paging paging = aarch64_paging(&mmu);

		assert_int_equal(aarch64_find_linux(map_frame, NULL, &paging), 0);
		for (int again = 0; again < 2; again++) {
			aarch64_reveal_kernel(map_frame, NULL, &paging);
			assert_int_equal(paging.upper_root, own);
		}
		assert_int_equal(aarch64_find_linux(map_frame, NULL, &paging), text);
	}
}

static void tables_that_lead_to_themselves_end_a_search(void **state UNUSED)
{
	const struct aarch64_mmu mmu = begin(&granules[0]);
	const struct paging paging = aarch64_paging(&mmu);
	const uint64_t other = new_table();

	for (size_t i = 512; i < 1536; i++)
		memory[i] = other | TABLE;
	maps = 0;
	assert_int_equal(aarch64_find_linux(map_frame, NULL, &paging), 0);
	assert_in_range(maps, 1, 4 << 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pages_and_blocks_are_found_in_both_halves),
		cmocka_unit_test(a_short_root_may_lie_within_a_page),
		cmocka_unit_test(what_cannot_be_read_truly_has_no_levels),
		cmocka_unit_test(linux_is_found_among_modules_and_behind_isolation),
		cmocka_unit_test(tables_that_lead_to_themselves_end_a_search),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
