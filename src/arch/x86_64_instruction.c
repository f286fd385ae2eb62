/* Finds the length and the operands of an x86-64 instruction. */
#include "x86_64_instruction.h"

#define MAX_PREFIXES 14
#define REX_B 1
#define REX_X 2
#define REX_R 4
#define REX_W 8

/*
 * What follows each opcode, and each after 0x0f. A capital has a ModRM byte first, and M no more.
 * b, w: an immediate of 1 or 2 bytes. z: of 2 or 4. v: of 2, 4 or 8. d: of 4. q: of 8. e: of 3.
 * T, U: as B or Z, if it is test. r: a ModRM that always names a register. x: not known.
 */
/* clang-format off */
static const char forms[] =
	"MMMMbzxxMMMMbzxx" "MMMMbzxxMMMMbzxx" "MMMMbzxxMMMMbzxx" "MMMMbzxxMMMMbzxx"
	"xxxxxxxxxxxxxxxx" "................" "xxxMxxxxzZbB...." "bbbbbbbbbbbbbbbb"
	"BZxBMMMMMMMMMMMM" "..........x....." "qqqq....bz......" "bbbbbbbbvvvvvvvv"
	"BBw.xxBZe.w..bx." "MMMMxxx.MMMMMMMM" "bbbbbbbbddxb...." "x.xx..TU......MM"

	"MMMMx.....x.xM.B" "MMMMMMMMMMMMMMMM" "rrrrxxxxMMMMMMMM" "......x.MxBxxxxx"
	"MMMMMMMMMMMMMMMM" "MMMMMMMMMMMMMMMM" "MMMMMMMMMMMMMMMM" "BBBBMMM.MMxxMMMM"
	"dddddddddddddddd" "MMMMMMMMMMMMMMMM" "...MBMxx...MBMMM" "MMMMMMMMMMBMMMMM"
	"MMBMBBBM........" "MMMMMMMMMMMMMMMM" "MMMMMMMMMMMMMMMM" "MMMMMMMMMMMMMMMM";
/* clang-format on */

_Static_assert(sizeof(forms) == 2 * TWO_BYTE + 1, "each opcode has a form");

static int64_t take_signed(struct cursor *code, size_t size)
{
	uint64_t value = 0;
	const size_t unused = 64 - 8 * size;

	cursor_read(code, size, &value);
	return size ? (int64_t)(value << unused) >> unused : 0;
}

static void take_modrm(struct cursor *code, struct x86_instruction *to, bool is_register)
{
	to->modrm = cursor_u8(code);

	const unsigned int mode = to->modrm >> 6, extension = to->rex & REX_B ? 8 : 0;
	unsigned int base = to->modrm & 7;
	bool has_index = false;

	to->reg = (uint8_t)((to->modrm >> 3 & 7) | (to->rex & REX_R ? 8 : 0));
	to->rm = (uint8_t)(base | extension);
	to->has_memory = mode != 3 && !is_register;
	if (!to->has_memory)
		return;
	if (base == 4) {
		const uint8_t sib = cursor_u8(code);

		has_index = (sib >> 3 & 7) != 4 || to->rex & REX_X;
		base = sib & 7;
	}

	const bool is_absolute = mode == 0 && base == 5;

	to->displacement = (int32_t)take_signed(code, is_absolute || mode == 2 ? 4 : mode);
	to->is_global |= is_absolute && !has_index;
	if (!is_absolute && !has_index && !to->is_global)
		to->base = (int8_t)(base | extension);
}

static size_t immediate_bytes(char form, const struct x86_instruction *instruction)
{
	const bool is_test = (instruction->reg & 7) < 2;
	const size_t word = MIN(instruction->operand_bytes, 4);

	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'd':
		return 4;
	case 'q':
		return 8;
	case 'z':
	case 'Z':
		return word;
	case 'v':
		return instruction->operand_bytes;
	case 'T':
		return is_test;
	case 'U':
		return is_test ? word : 0;
	default:
		return 0;
	}
}

static bool is_prefix(uint8_t byte)
{
	return byte && strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", byte);
}

bool x86_decode(struct cursor *code, struct x86_instruction *instruction)
{
	struct x86_instruction to = { .operand_bytes = 4, .base = NO_BASE };
	uint8_t byte = cursor_u8(code);

	for (size_t count = 0; count < MAX_PREFIXES && is_prefix(byte); count++) {
		to.operand_bytes = byte == 0x66 ? 2 : to.operand_bytes;
		to.is_global |= byte == 0x64 || byte == 0x65;
		byte = cursor_u8(code);
	}
	if (byte >> 4 == 4) {
		to.rex = byte;
		to.operand_bytes = byte & REX_W ? 8 : to.operand_bytes;
		byte = cursor_u8(code);
	}
	to.opcode = byte == 0x0f ? TWO_BYTE + cursor_u8(code) : byte;
	to.rm = (uint8_t)((to.opcode & 7) | (to.rex & REX_B ? 8 : 0));
	if (to.opcode == TWO_BYTE + 0x38 || to.opcode == TWO_BYTE + 0x3a)
		cursor_u8(code); /* a third byte of opcode, which changes no length */

	const char form = forms[to.opcode];

	if (strchr("MBZTUr", form))
		take_modrm(code, &to, form == 'r');
	to.immediate = take_signed(code, immediate_bytes(form, &to));
	*instruction = to;
	return form != 'x' && !code->failed;
}
