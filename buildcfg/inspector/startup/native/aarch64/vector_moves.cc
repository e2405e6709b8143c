// Advanced SIMD instructions that move lanes about, make constants, or work bit by bit.
#include "lanes.h"

namespace startup::aarch64 {
namespace {

// A copy's field gives the size by its lowest bit that is set, and an index above that.
unsigned copied_size(Word w) { return __builtin_ctz(w.m() | 8); }
unsigned copied_index(Word w) { return w.m() >> (copied_size(w) + 1); }
u64 copied_lane(Machine& m, Word w) { return lane(m, w.n(), copied_size(w), copied_index(w)); }

void duplicate_lane(Machine& m, Word w) {
  fill(m, w, copied_size(w), [&](unsigned) { return copied_lane(m, w); });
}
void duplicate_general(Machine& m, Word w) {
  fill(m, w, copied_size(w), [&](unsigned) { return get(m, w.n()); });
}
void insert(Machine& m, Word w) {
  const unsigned size = copied_size(w);
  const u64 value = w.bit(29) ? lane(m, w.n(), size, w.field(11, 4) >> size) : get(m, w.n());
  set_lane(m.cpu.arm.v[w.d()], size, copied_index(w), value);
}
void to_general(Machine& m, Word w) { set(m, w.d(), copied_lane(m, w)); }
void to_general_signed(Machine& m, Word w) {
  set(m, w.d(), sign_extend(copied_lane(m, w), bits_of(copied_size(w))) & ones(32U << is_full(w)));
}

// 64 bits of the constant of movi and its kin, before any inversion.
u64 constant_of(Word w) {
  constexpr u64 kEachWord = 0x1'0000'0001, kEachHalf = 0x1'0001'0001'0001;
  const u64 byte = w.field(16, 3) << 5 | w.field(5, 5);
  const unsigned mode = w.field(12, 4);
  if (mode < 8) return (byte << 8 * (mode / 2)) * kEachWord;
  if (mode < 12) return (byte << 8 * (mode / 2 % 2)) * kEachHalf;
  if (mode < 14) return (mode == 12 ? byte << 8 | 0xFF : byte << 16 | 0xFFFF) * kEachWord;
  if (mode == 15) return w.bit(29) ? expand_float(byte, 3) : expand_float(byte, 2) * kEachWord;
  u64 value = 0;
  for (unsigned at = 0; at < 8; ++at)
    value |= (w.bit(29) ? (byte >> at & 1) * 0xFF : byte) << 8 * at;
  return value;
}

void move_constant(Machine& m, Word w) {
  const unsigned mode = w.field(12, 4);
  const bool inverts = w.bit(29) && mode < 14, combines = mode < 12 && mode % 2 == 1;
  const u64 value = inverts ? ~constant_of(w) : constant_of(w);
  fill(m, w, 3, [&](unsigned index) {
    const u64 old = lane(m, w.d(), 3, index);
    return !combines ? value : inverts ? old & value : old | value;
  });
}

void logic(Machine& m, Word w) {
  fill(m, w, 3, [&](unsigned index) {
    const u64 a = lane(m, w.n(), 3, index), b = lane(m, w.m(), 3, index);
    const u64 old = lane(m, w.d(), 3, index);
    // and, bic, orr, orn, eor, bsl, bit, bif
    const u64 results[] = {a & b,
                           a & ~b,
                           a | b,
                           a | ~b,
                           a ^ b,
                           (old & a) | (~old & b),
                           (b & a) | (~b & old),
                           (~b & a) | (b & old)};
    return results[w.bit(29) << 2 | size_of(w)];
  });
}

void invert(Machine& m, Word w) {
  fill(m, w, 3, [&](unsigned index) { return ~lane(m, w.n(), 3, index); });
}
void count_ones(Machine& m, Word w) {
  fill(m, w, 0, [&](unsigned index) { return __builtin_popcountll(lane(m, w.n(), 0, index)); });
}
void mirror_bytes(Machine& m, Word w) {
  fill(m, w, 0, [&](unsigned index) { return reverse_bits(lane(m, w.n(), 0, index), 8); });
}

unsigned reversed_size(Word w) { return w.bit(12) ? 1 : w.bit(29) ? 2 : 3; }

void reverse_lanes(Machine& m, Word w) {
  const unsigned size = size_of(w), last = (1U << (reversed_size(w) - size)) - 1;
  fill(m, w, size, [&](unsigned index) { return lane(m, w.n(), size, index ^ last); });
}

void extract(Machine& m, Word w) {
  fill(m, w, 0, [&](unsigned index) { return lane_of_both(m, w, 0, index + w.field(11, 4)); });
}

void permute(Machine& m, Word w) {
  const unsigned size = size_of(w), count = lanes_of(w, size), part = w.bit(14);
  fill(m, w, size, [&](unsigned index) {
    const unsigned source = index % 2 * count;
    const unsigned unzipped = 2 * index + part, transposed = source + (index & ~1U) + part;
    const unsigned zipped = source + index / 2 + part * count / 2;
    return lane_of_both(m, w, size, !w.bit(13) ? unzipped : w.bit(12) ? zipped : transposed);
  });
}

void look_up(Machine& m, Word w) {
  fill(m, w, 0, [&](unsigned index) {
    const unsigned at = lane(m, w.m(), 0, index);
    if (at / 16 <= w.field(13, 2)) return lane(m, w.n() + at / 16, 0, at);
    return w.bit(12) ? lane(m, w.d(), 0, index) : 0;
  });
}

bool names_a_lane(Word w) { return w.m() % 16 != 0; }
bool duplicates(Word w) { return names_a_lane(w) && has_room(w, copied_size(w)); }
bool fits_unsigned(Word w) { return names_a_lane(w) && is_full(w) == (copied_size(w) == 3); }
bool fits_signed(Word w) { return copied_size(w) < 2U + is_full(w); }
bool is_constant(Word w) { return is_full(w) || !w.bit(29) || w.field(12, 4) != 15; }
bool reverses(Word w) { return size_of(w) < reversed_size(w); }
bool extracts(Word w) { return is_full(w) || !w.bit(14); }
bool permutes(Word w) { return w.field(12, 2) != 0 && has_room(w, size_of(w)); }

constexpr Form kForms[] = {
    {"0qo 0111100000 iii cccc 01 iiiii ddddd", run<move_constant>, is_constant},
    {"0qo 01110 oo 1 mmmmm 00011 1 nnnnn ddddd", run<logic>},
    {"0q0 s1110000 iiiii 0 0000 1 nnnnn ddddd", run<duplicate_lane>, duplicates},
    {"0q0 01110000 iiiii 0 0001 1 nnnnn ddddd", run<duplicate_general>, duplicates},
    {"010 01110000 iiiii 0 0011 1 nnnnn ddddd", run<insert>, names_a_lane},
    {"011 01110000 iiiii 0 jjjj 1 nnnnn ddddd", run<insert>, names_a_lane},
    {"0q0 01110000 iiiii 0 0101 1 nnnnn ddddd", run<to_general_signed>, fits_signed},
    {"0q0 01110000 iiiii 0 0111 1 nnnnn ddddd", run<to_general>, fits_unsigned},
    {"0q1 01110 00 10000 00101 10 nnnnn ddddd", run<invert>},
    {"0q0 01110 00 10000 00101 10 nnnnn ddddd", run<count_ones>},
    {"0q1 01110 01 10000 00101 10 nnnnn ddddd", run<mirror_bytes>},
    {"0qo 01110 zz 10000 00000 10 nnnnn ddddd", run<reverse_lanes>, reverses},
    {"0q0 01110 zz 10000 00001 10 nnnnn ddddd", run<reverse_lanes>, reverses},
    {"0q1 01110 00 0 mmmmm 0 iiii 0 nnnnn ddddd", run<extract>, extracts},
    {"0q0 01110 zz 0 mmmmm 0 ooo 10 nnnnn ddddd", run<permute>, permutes},
    {"0q0 01110 00 0 mmmmm 0 ll o 00 nnnnn ddddd", run<look_up>},
};

}  // namespace

Handler vector_move_handler(Word w) { return find_form(kForms, w); }

}  // namespace startup::aarch64
