/* Walks an arm64 guest's page tables, with granules of 4, 16 or 64 KiB. */
#include <xprof/arch/aarch64_guest.h>

#define SCTLR_MMU_AND_CACHE 5
#define SCTLR_BIG_ENDIAN (1U << 25)
#define TCR_SIZE_MASK 0x3f
#define TCR_NO_WALKS 0x80
#define TCR_UPPER_SHIFT 16
#define TCR_IGNORES_TAG(is_upper) (UINT64_C(1) << (37 + (is_upper)))

#define HALF_BIT 55
#define MAX_ADDRESS_BITS 52
#define PHYSICAL_MASK ((UINT64_C(1) << 48) - 1) /* Xen gives no guest memory above that */

#define ENTRY_VALID 1
#define ENTRY_NOT_BLOCK 2
#define ENTRY_NO_KERNEL_CODE (UINT64_C(1) << 53)
#define TABLE_NO_KERNEL_CODE (UINT64_C(1) << 59)

#define MAX_LINUX_BYTES (128U << 20)
/* Of a search: tables' frames and candidates. That many tables map 8 GiB in pages. */
#define MAX_STEPS 4096

/* One half of the address space. */
struct half {
	map_frame_fn *map;
	void *context;
	uint64_t root;
	unsigned int page_bits, address_bits; /* the latter is 0 if nothing is mapped */
};

static struct half half_of(map_frame_fn *map, void *context, const struct paging *paging,
			   bool is_upper)
{
	static const uint8_t granules[2][4] = { { 12, 16, 14, 0 }, { 0, 14, 12, 16 } };
	const uint64_t fields = paging->control >> (is_upper ? TCR_UPPER_SHIFT : 0);
	struct half half = { map, context, is_upper ? paging->upper_root : paging->root,
			     granules[is_upper][fields >> 14 & 3],
			     64 - (unsigned int)(fields & TCR_SIZE_MASK) };

	if ((fields & TCR_NO_WALKS) || !half.page_bits || half.address_bits <= half.page_bits ||
	    half.address_bits > MAX_ADDRESS_BITS)
		half.address_bits = 0;
	return half;
}

static unsigned int index_bits(const struct half *half)
{
	return half->page_bits - 3;
}

static unsigned int count_levels(const struct half *half)
{
	return half->address_bits
		       ? (half->address_bits - half->page_bits - 1) / index_bits(half) + 1
		       : 0;
}

/* Of what one entry of the root maps. */
static unsigned int root_shift(const struct half *half)
{
	return half->page_bits + (count_levels(half) - 1) * index_bits(half);
}

static uint64_t count_entries(const struct half *half, unsigned int shift)
{
	return UINT64_C(1) << MIN(index_bits(half), half->address_bits - shift);
}

/* A 32-bit kernel has sizes in that register which no 64-bit one can. */
struct paging aarch64_paging(const struct aarch64_mmu *mmu)
{
	struct paging paging = { .root = mmu->ttbr0 & PHYSICAL_MASK & -sizeof(uint64_t),
				 .upper_root = mmu->ttbr1 & PHYSICAL_MASK & -sizeof(uint64_t),
				 .control = mmu->tcr };
	const struct half lower = half_of(NULL, NULL, &paging, false);
	const struct half upper = half_of(NULL, NULL, &paging, true);

	/* dom0 reads through the caches, so it would not see what is written past them. */
	if ((mmu->sctlr & (SCTLR_MMU_AND_CACHE | SCTLR_BIG_ENDIAN)) != SCTLR_MMU_AND_CACHE)
		return (struct paging){ 0 };
	paging.levels = MAX(count_levels(&lower), count_levels(&upper));
	paging.page_bits = (uint8_t)(upper.address_bits ? upper.page_bits : 0);
	return paging;
}

void aarch64_set_root(struct paging *paging, bool is_upper, uint64_t table)
{
	if (!is_upper)
		paging->root = table & -sizeof(uint64_t);
}

/* Read once: the guest may be changing it. */
static uint64_t read_entry(const struct half *half, uint64_t table, uint64_t index)
{
	const uint64_t address = table + index * sizeof(uint64_t);
	const volatile uint64_t *entries = half->map(half->context, address >> XEN_PAGE_BITS);

	return entries ? entries[address % XEN_PAGE_BYTES / sizeof(uint64_t)] : 0;
}

static bool is_table(const struct half *half, uint64_t entry, unsigned int shift)
{
	return (entry & ENTRY_VALID) && (entry & ENTRY_NOT_BLOCK) && shift > half->page_bits;
}

/* Blocks exist only at the two levels above pages. */
static bool is_leaf(const struct half *half, uint64_t entry, unsigned int shift)
{
	return (entry & ENTRY_VALID) && !(entry & ENTRY_NOT_BLOCK) == (shift > half->page_bits) &&
	       shift <= half->page_bits + 2 * index_bits(half);
}

static uint64_t target_of(uint64_t entry, unsigned int aligned_bits)
{
	return (entry & PHYSICAL_MASK) >> aligned_bits << aligned_bits;
}

static bool walk(const struct half *half, uint64_t address, uint64_t *frame, uint64_t *hole)
{
	unsigned int shift = root_shift(half);
	uint64_t table = half->root, entry;

	for (;; shift -= index_bits(half)) {
		entry = read_entry(half, table, (address >> shift) % count_entries(half, shift));
		if (!is_table(half, entry, shift))
			break;
		table = target_of(entry, half->page_bits);
	}
	*hole = UINT64_C(1) << shift;
	*frame = (target_of(entry, shift) | (address & (*hole - 1))) >> XEN_PAGE_BITS;
	return is_leaf(half, entry, shift);
}

/* No attribute is looked at: Xen maps nothing of a guest for dom0 but its ordinary memory. */
bool aarch64_translate(map_frame_fn *map, void *context, const struct paging *paging,
		       uint64_t address, uint64_t *frame, uint64_t *hole)
{
	const bool is_upper = address >> HALF_BIT & 1;
	const struct half half = half_of(map, context, paging, is_upper);
	uint64_t from_end = is_upper ? ~address : address;

	if (paging->control & TCR_IGNORES_TAG(is_upper))
		from_end &= (UINT64_C(1) << HALF_BIT) - 1;
	*hole = UINT64_C(1) << (half.address_bits ?: HALF_BIT);
	return paging->levels && half.address_bits && !(from_end >> half.address_bits) &&
	       walk(&half, address, frame, hole);
}

/* For the kernel's code in the upper half, in the order of its addresses. */
struct code_search {
	struct half half;
	bool (*accepts)(const struct half *half, uint64_t address, uint64_t physical);
	size_t steps;
	uint64_t address, physical;
};

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the levels. */
static bool search_entries(struct code_search *search, uint64_t table, unsigned int shift,
			   uint64_t base, struct address_range indexes)
{
	const struct half *half = &search->half;

	for (uint64_t index = indexes.start; index < indexes.end && search->steps < MAX_STEPS;
	     index++) {
		const uint64_t entry = read_entry(half, table, index);
		const unsigned int below = shift - index_bits(half);

		search->steps += index % (XEN_PAGE_BYTES / sizeof(entry)) == 0;
		search->address = base + (index << shift);
		search->physical = target_of(entry, shift);
		if (is_table(half, entry, shift) && !(entry & TABLE_NO_KERNEL_CODE) &&
		    search_entries(search, target_of(entry, half->page_bits), below,
				   search->address,
				   (struct address_range){ 0, count_entries(half, below) }))
			return true;
		if (!is_leaf(half, entry, shift) || (entry & ENTRY_NO_KERNEL_CODE) ||
		    half->root - search->physical >= MAX_LINUX_BYTES)
			continue;
		search->steps++;
		if (search->accepts(half, search->address, search->physical))
			return true;
	}
	return false;
}

/* Since Linux 5.4 the first part has all of memory, which would take long to pass. */
static bool search_code(struct code_search *search)
{
	const struct half *half = &search->half;

	if (!half->address_bits)
		return false;

	const unsigned int shift = root_shift(half);
	const uint64_t count = count_entries(half, shift), base = UINT64_MAX << half->address_bits;

	return search_entries(search, half->root, shift, base,
			      (struct address_range){ count / 2, count }) ||
	       search_entries(search, half->root, shift, base,
			      (struct address_range){ 0, count / 2 });
}

static bool maps(const struct half *half, uint64_t address, uint64_t physical)
{
	uint64_t frame, hole;

	return walk(half, address, &frame, &hole) && frame == physical >> XEN_PAGE_BITS;
}

/* Linux's image is one piece of memory, with its root after its code. A module is elsewhere. */
static bool leads_to_root(const struct half *half, uint64_t address, uint64_t physical)
{
	return maps(half, address + (half->root - physical), half->root);
}

uint64_t aarch64_find_linux(map_frame_fn *map, void *context, const struct paging *paging)
{
	struct code_search search = { .half = half_of(map, context, paging, true),
				      .accepts = leads_to_root };

	return search_code(&search) ? search.address : 0;
}

static bool has_one_entry(const struct half *half)
{
	size_t valid = 0;

	for (uint64_t index = 0; index < count_entries(half, root_shift(half)) && valid < 2;
	     index++)
		valid += read_entry(half, half->root, index) & ENTRY_VALID;
	return valid == 1;
}

/* A program's root has only the entry code. The kernel's, a page or two on, has that too. */
void aarch64_reveal_kernel(map_frame_fn *map, void *context, struct paging *paging)
{
	struct code_search entry_code = { .half = half_of(map, context, paging, true),
					  .accepts = maps };
	struct half own = entry_code.half;

	if (!own.address_bits || !has_one_entry(&own) || !search_code(&entry_code))
		return;
	for (int pages = 1; pages <= 2; pages++) {
		own.root += UINT64_C(1) << own.page_bits;
		if (maps(&own, entry_code.address, entry_code.physical)) {
			paging->upper_root = own.root;
			return;
		}
	}
}
