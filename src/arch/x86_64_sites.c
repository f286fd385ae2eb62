/* Follows constants and copies through the registers and the stack of one x86-64 function. */
#include "x86_64_sites.h"

#include <xprof/base/map.h>
#include <xprof/base/vec.h>

#include "x86_64_instruction.h"

#define MAX_PASSES 16
#define WORD 8

enum {
	AX,
	CX,
	DX,
	BX,
	SP,
	BP,
	SI,
	DI,
	REGISTER_COUNT = 16
};

#define CALLER_SAVED (1U << AX | 1U << CX | 1U << DX | 1U << SI | 1U << DI | 0xf00U)

static const uint8_t dwarf_numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };

/*
 * What each opcode writes, where step() does not know better. r: its reg operand. m: its r/m
 * operand, or the register in the opcode. x: both, and rax. a: rax. A capital writes a byte.
 * -: nothing. *: any memory, and any register that an instruction may use without naming it.
 */
/* clang-format off */
static const char effects[] =
	"MmRraa--MmRraa--" "MmRraa--MmRraa--" "MmRraa--MmRraa--" "MmRraa----------"
	"----------------" "----------------" "---r-----r-r****" "----------------"
	"Mm-m--XxMmRrmr-*" "********a*-----a" "aa******--******" "MMMMMMMMmmmmmmmm"
	"Mm----Mm*----*--" "MmMm---a********" "****aa------aa--" "------Mm------Mm"

	"****-*-------m--" "********--------" "mm--****x*******" "****************"
	"rrrrrrrrrrrrrrrr" "****************" "****************" "****************"
	"----------------" "MMMMMMMMMMMMMMMM" "***-mm--***mmm*r" "Xx*m**rrr-mmrrrr"
	"Xx******mmmmmmmm" "****************" "****************" "****************";
/* clang-format on */

_Static_assert(sizeof(effects) == 2 * TWO_BYTE + 1, "each opcode has an effect");

/* One instruction's turn. Values that it cannot name otherwise become copies of its offset. */
struct flow_step {
	struct code_state *state;
	const struct x86_instruction *instruction;
	int32_t offset;
};

static const struct code_value unknown = { VALUE_UNKNOWN, 0 };

static struct code_value *register_of(struct code_state *state, unsigned int number)
{
	return &state->registers[dwarf_numbers[number]];
}

static struct code_value moved_by(struct code_value value, int64_t distance)
{
	const int64_t sum = value.number + distance;

	if (value.kind != VALUE_STACK || sum != (int32_t)sum)
		return unknown;
	return (struct code_value){ VALUE_STACK, (int32_t)sum };
}

static struct code_value address_of(const struct flow_step *step)
{
	const struct x86_instruction *instruction = step->instruction;

	if (instruction->base == NO_BASE)
		return unknown;
	return moved_by(*register_of(step->state, (unsigned int)instruction->base),
			instruction->displacement);
}

/* A write through a pointer that is not known may be to any slot. */
static void forget_memory(struct code_state *state, struct code_value address)
{
	for (struct stack_slot *slot = state->slots; slot < state->slots + SITE_SLOTS; slot++)
		if (address.kind != VALUE_STACK ||
		    llabs((int64_t)slot->offset - address.number) < WORD)
			slot->value = unknown;
}

static void forget_registers(struct code_state *state, unsigned int mask)
{
	for (unsigned int number = 0; number < REGISTER_COUNT; number++)
		if (mask >> number & 1)
			*register_of(state, number) = unknown;
}

/* Without a REX prefix, the bytes of rsp to rdi stand for ah to bh. */
static void forget_register(const struct flow_step *step, unsigned int number, bool is_byte)
{
	*register_of(step->state, is_byte && !step->instruction->rex ? number & 3 : number) =
		unknown;
}

static void forget_operand(const struct flow_step *step, bool is_byte)
{
	if (!step->instruction->has_memory)
		forget_register(step, step->instruction->rm, is_byte);
	else if (!step->instruction->is_global)
		forget_memory(step->state, address_of(step));
}

static void remember(struct code_state *state, struct code_value address, struct code_value value)
{
	size_t last = 0;

	if (address.kind != VALUE_STACK)
		return;
	while (last + 1 < SITE_SLOTS && state->slots[last].value.kind != VALUE_UNKNOWN)
		last++;
	memmove(state->slots + 1, state->slots, last * sizeof(*state->slots));
	state->slots[0] = (struct stack_slot){ address.number, value };
}

/* No copy from an earlier turn of a loop is left: the first way into the loop has none. */
static struct code_value new_copy(const struct flow_step *step)
{
	return (struct code_value){ VALUE_COPY, step->offset };
}

static struct code_value read_register(const struct flow_step *step, unsigned int number)
{
	struct code_value *value = register_of(step->state, number);

	if (value->kind == VALUE_UNKNOWN)
		*value = new_copy(step);
	return *value;
}

/* An address that went through memory is not followed, as a slot does not keep its width. */
static struct code_value read_memory(const struct flow_step *step, struct code_value address)
{
	const struct stack_slot *slots = step->state->slots;

	for (size_t i = 0; address.kind == VALUE_STACK && i < SITE_SLOTS; i++)
		if (slots[i].offset == address.number && slots[i].value.kind != VALUE_UNKNOWN)
			return slots[i].value.kind == VALUE_STACK ? unknown : slots[i].value;
	remember(step->state, address, new_copy(step));
	return new_copy(step);
}

static void write_register(const struct flow_step *step, unsigned int number,
			   struct code_value value)
{
	const bool is_cut = value.kind == VALUE_STACK && step->instruction->operand_bytes != WORD;

	*register_of(step->state, number) = is_cut ? unknown : value;
}

static void write_operand(const struct flow_step *step, struct code_value value)
{
	const struct code_value address = address_of(step);

	forget_operand(step, false);
	if (step->instruction->has_memory)
		remember(step->state, address, value);
	else
		write_register(step, step->instruction->rm, value);
}

static void push(struct code_state *state, struct code_value value)
{
	struct code_value *sp = register_of(state, SP);

	*sp = moved_by(*sp, -WORD);
	forget_memory(state, *sp);
	remember(state, *sp, value);
}

static struct code_value pop(const struct flow_step *step)
{
	struct code_value *sp = register_of(step->state, SP);
	const struct code_value value = read_memory(step, *sp);

	*sp = moved_by(*sp, WORD);
	return value;
}

static bool follow_stack(const struct flow_step *step)
{
	const struct x86_instruction *instruction = step->instruction;
	const unsigned int opcode = instruction->opcode;

	if (opcode >> 3 == 0x50 >> 3)
		push(step->state, *register_of(step->state, instruction->rm));
	else if (opcode >> 3 == 0x58 >> 3)
		*register_of(step->state, instruction->rm) = pop(step);
	else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
		 (opcode == 0xff && (instruction->reg & 7) == 6))
		push(step->state, unknown);
	else if (opcode == 0x9d)
		pop(step);
	else
		return false;
	return true;
}

static bool follow_move(const struct flow_step *step)
{
	const struct x86_instruction *instruction = step->instruction;
	const struct code_value constant = { VALUE_CONSTANT, (int32_t)instruction->immediate };
	const unsigned int opcode = instruction->opcode, group = instruction->reg & 7U;
	const bool is_direct = !instruction->has_memory;

	if (opcode == 0x89)
		write_operand(step, read_register(step, instruction->reg));
	else if (opcode == 0x8b || opcode == 0x63)
		write_register(step, instruction->reg,
			       is_direct ? read_register(step, instruction->rm)
					 : read_memory(step, address_of(step)));
	else if (opcode == 0x8d)
		write_register(step, instruction->reg, address_of(step));
	else if (opcode >> 3 == 0xb8 >> 3 || (opcode == 0xc7 && group == 0))
		write_operand(step, constant);
	else if ((opcode == 0x31 || opcode == 0x33) && is_direct &&
		 instruction->reg == instruction->rm)
		write_operand(step, (struct code_value){ VALUE_CONSTANT, 0 });
	else if ((opcode == 0x81 || opcode == 0x83) && is_direct && (group == 0 || group == 5))
		write_operand(step,
			      moved_by(*register_of(step->state, instruction->rm),
				       group ? -instruction->immediate : instruction->immediate));
	else
		return false;
	return true;
}

static bool is_hypercall(const struct x86_instruction *instruction)
{
	const bool is_vmcall = instruction->modrm == 0xc1 || instruction->modrm == 0xd9;

	return instruction->opcode == TWO_BYTE + 0x05 ||
	       (instruction->opcode == TWO_BYTE + 0x01 && is_vmcall);
}

static char effect_of(const struct x86_instruction *instruction)
{
	const unsigned int opcode = instruction->opcode, group = instruction->reg & 7U;

	if ((opcode >= 0x80 && opcode <= 0x83 && group == 7) ||
	    (opcode >> 1 == 0xf6 >> 1 && group < 2) || (opcode == 0x90 && instruction->rm == AX))
		return '-'; /* cmp, test and nop */
	if (opcode >> 1 == 0xf6 >> 1 && group > 3)
		return '*'; /* mul and div */
	if (opcode == TWO_BYTE + 0x01 && instruction->modrm >> 1 == 0xca >> 1)
		return '-'; /* clac and stac */
	if (opcode == TWO_BYTE + 0xae && !instruction->has_memory && group > 4)
		return '-'; /* fences */
	return effects[opcode];
}

static void forget_written(const struct flow_step *step)
{
	const struct x86_instruction *instruction = step->instruction;
	const char effect = effect_of(instruction);
	const bool is_byte = strchr("MRX", effect);

	if (strchr("MmXx*", effect) && (effect != '*' || instruction->modrm))
		forget_operand(step, is_byte);
	if (strchr("RrXx", effect) || (effect == '*' && instruction->modrm))
		forget_register(step, instruction->reg, is_byte);
	if (strchr("aXx", effect))
		forget_register(step, AX, false);
	if (effect != '*')
		return;
	if (instruction->opcode >> 3 == 0x90 >> 3)
		forget_operand(step, false);
	forget_registers(step->state, CALLER_SAVED | 1U << BX);
	forget_memory(step->state, unknown);
	if (instruction->opcode == 0x8f || instruction->opcode >> 1 == 0xc8 >> 1)
		forget_registers(step->state, 1U << SP | 1U << BP);
}

static void follow(const struct flow_step *step)
{
	const struct x86_instruction *instruction = step->instruction;

	if (instruction->opcode == 0xe8 || is_hypercall(instruction) ||
	    (instruction->opcode == 0xff && (instruction->reg & 6) == 2)) {
		forget_registers(step->state, CALLER_SAVED);
		forget_memory(step->state, unknown);
	} else if (!follow_stack(step) && (instruction->operand_bytes == 2 || !follow_move(step))) {
		forget_written(step);
	}
}

/* Keeps in one state what the other has too. True if it lost anything. */
static bool meet(struct code_state *state, const struct code_state *other)
{
	const struct code_state before = *state;

	for (size_t i = 0; i < MAX_REGISTERS; i++)
		if (!is_same_value(state->registers[i], other->registers[i]))
			state->registers[i] = unknown;
	for (size_t i = 0; i < SITE_SLOTS; i++)
		if (state->slots[i].offset != other->slots[i].offset ||
		    !is_same_value(state->slots[i].value, other->slots[i].value))
			state->slots[i].value = unknown;
	return memcmp(&before, state, sizeof(before)) != 0;
}

struct flow {
	struct cursor function;
	size_t wanted;
	bool is_return;
	VEC(struct code_state) joins;
	struct map join_ids; /* by the offset of a jump's target */
	bool has_changed;
};

static bool jump(struct flow *flow, int64_t target, const struct code_state *state)
{
	const uint64_t id = map_get(&flow->join_ids, (uint64_t)target);

	if (target < 0 || (uint64_t)target >= flow->function.left)
		return true;
	flow->has_changed |= !id || meet(&flow->joins.data[id - 1], state);
	return id || (vec_push(&flow->joins, *state) &&
		      map_put(&flow->join_ids, (uint64_t)target, flow->joins.len));
}

static bool is_jump(unsigned int opcode)
{
	return opcode >> 4 == 7 || opcode >> 4 == (TWO_BYTE + 0x80) >> 4 ||
	       opcode >> 2 == 0xe0 >> 2 || opcode == 0xe9 || opcode == 0xeb;
}

static bool ends_path(unsigned int opcode)
{
	return opcode && opcode < TWO_BYTE &&
	       strchr("\xc2\xc3\xca\xcb\xcc\xcf\xe9\xeb", (int)opcode);
}

static enum site_kind kind_of(const struct flow *flow, const struct x86_instruction *instruction,
			      size_t start, size_t end)
{
	if (flow->is_return)
		return end == flow->wanted && instruction->opcode == 0xe8 ? SITE_AFTER_CALL
									  : SITE_OTHER;
	if (!is_hypercall(instruction) || (start != flow->wanted && end != flow->wanted))
		return SITE_OTHER;
	return start == flow->wanted ? SITE_AT_HYPERCALL : SITE_AFTER_HYPERCALL;
}

/* False for code that cannot be followed, as with a jump through a table. */
static bool make_pass(struct flow *flow, struct code_site *site)
{
	struct cursor code = flow->function;
	struct code_state state = { 0 };
	struct x86_instruction instruction;
	bool is_reached = true;

	for (size_t i = 0; i < MAX_REGISTERS; i++)
		state.registers[i] = (struct code_value){ VALUE_ENTRY, (int32_t)i };
	*register_of(&state, SP) = (struct code_value){ VALUE_STACK, 0 };
	for (size_t start = 0, end; code.left; start = end) {
		const uint64_t join = map_get(&flow->join_ids, start);

		if (join && is_reached)
			meet(&state, &flow->joins.data[join - 1]);
		else if (join)
			state = flow->joins.data[join - 1];
		is_reached |= join != 0;
		if (!x86_decode(&code, &instruction))
			return !is_reached && start >= flow->wanted; /* padding */
		end = flow->function.left - code.left;
		if (!is_reached)
			continue;

		const enum site_kind kind = kind_of(flow, &instruction, start, end);
		const int64_t target = (int64_t)end + (int32_t)instruction.immediate;

		if (kind != SITE_OTHER)
			*site = (struct code_site){ kind, target, state };
		follow(&(struct flow_step){ &state, &instruction, (int32_t)start });
		if ((instruction.opcode == 0xff && (instruction.reg & 6) == 4) ||
		    (is_jump(instruction.opcode) && !jump(flow, target, &state)))
			return false;
		is_reached = !ends_path(instruction.opcode);
	}
	return true;
}

void x86_64_find_site(struct cursor function, size_t offset, bool is_return, struct code_site *site)
{
	struct flow flow = { function, offset, is_return, .has_changed = true };
	bool is_followed = function.left <= SITE_FUNCTION_MAX_BYTES;

	*site = (struct code_site){ SITE_OTHER };
	for (size_t pass = 0; is_followed && flow.has_changed && pass < MAX_PASSES; pass++) {
		flow.has_changed = false;
		is_followed = make_pass(&flow, site);
	}
	if (!is_followed || flow.has_changed)
		site->state = (struct code_state){ 0 };
	vec_deinit(&flow.joins);
	map_deinit(&flow.join_ids);
}
