#include "decoder.h"

#include <algorithm>

namespace startup {
namespace {

// What follows each opcode, sixteen opcodes a row (Intel's manual, volume 2, appendix A).
//   .  nothing        m  ModRM                 x  not an instruction that we can decode
//   b  a byte         B  ModRM and a byte      w  two bytes
//   z  2 or 4 bytes   Z  ModRM and 2 or 4      v  as wide as the operand      d  4 bytes
//   t  ModRM, and for `test` an immediate      a  a whole address, for the accumulator
constexpr char kOneByte[] =
    "mmmmbzxxmmmmbzxx"
    "mmmmbzxxmmmmbzxx"
    "mmmmbzxxmmmmbzxx"
    "mmmmbzxxmmmmbzxx"
    "xxxxxxxxxxxxxxxx"
    "................"
    "xxxmxxxxzZbBxxxx"
    "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm"
    "..........x....."
    "aaaa....bz......"
    "bbbbbbbbvvvvvvvv"
    "BBw.xxBZx.xx.bxx"
    "mmmmxxxxmmmmmmmm"
    "bbbbxxxxddxbxxxx"
    "xxxx..tt......mm";
constexpr char kAfter0F[] =
    "mmxxx.xxxxx.xmxx"
    "mmmmmmmmmmmmmmmm"
    "xxxxxxxxmmmmmmmm"
    "x.xxxxxxxxxxxxxx"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "BBBBmmm.xxxxmmmm"
    "dddddddddddddddd"
    "mmmmmmmmmmmmmmmm"
    "xx.mBmxxxxxmBmmm"
    "mmxmxxmmmxBmmmmm"
    "mmBmBBBm........"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmx";
static_assert(sizeof kOneByte == 257 && sizeof kAfter0F == 257);

enum Rex : u8 { kRexB = 1, kRexX = 2, kRexR = 4, kRexW = 8 };

class Decoder {
 public:
  Decoder(const u8* bytes, u64 available, u8 thread_prefix)
      : bytes_(bytes),
        available_(std::min(available, kLongestInstruction)),
        thread_prefix_(thread_prefix) {}

  std::optional<Instruction> decode(u64 address) {
    read_opcode(read_prefixes());
    const char form = this->form();
    if (form == 'm' || form == 'B' || form == 'Z' || form == 't') {
      read_modrm();
    } else if (form == 'a') {
      out_.in_memory = true;
      out_.displacement = take_signed(8);
    } else {
      out_.reg = extend(out_.opcode, kRexB);
    }
    out_.immediate = take_signed(immediate_size(form));
    out_.next = address + length_;
    if (!out_.has_vex) out_.vvvv = out_.reg;
    if (out_.rip_relative) out_.displacement += out_.next;
    const bool is_lea = out_.opcode == 0x8D;
    if (thread_relative_ && !is_lea) out_.displacement += kThreadPointer;
    // Linkers pad calls with the address-size prefix; real 32-bit addresses are x32's alone.
    const bool truncates = short_address_ && out_.in_memory && !(is_lea && out_.size < 8);
    if (form == 'x' || truncates || length_ > available_) return std::nullopt;
    return out_;
  }

 private:
  u8 take() {
    const u64 at = length_++;
    return at < available_ ? bytes_[at] : 0;
  }

  u64 take_signed(int size) {
    if (size == 0) return 0;
    u64 value = 0;
    for (int byte = 0; byte < size; ++byte) value |= u64{take()} << 8 * byte;
    const int unused = 64 - 8 * size;
    return static_cast<i64>(value << unused) >> unused;
  }

  u8 extend(unsigned field, Rex bit) const { return (field & 7) | (rex_ & bit ? 8 : 0); }

  // Returns the first byte that is no prefix.
  u8 read_prefixes() {
    for (;;) {
      const u8 byte = take();
      if (byte >> 4 == 4) {
        rex_ = byte;
        continue;
      }
      switch (byte) {
        case 0x66:
          out_.size = 2;
          if (out_.prefix == kNoPrefix) out_.prefix = k66;
          break;
        case 0xF2:
          out_.prefix = kF2;
          break;
        case 0xF3:
          out_.prefix = kF3;
          break;
        case 0x64:
        case 0x65:
          if (byte != thread_prefix_) return byte;
          thread_relative_ = true;
          break;
        case 0x67:
          short_address_ = true;
          break;
        case 0x26:  // segments that 64-bit code ignores
        case 0x2E:
        case 0x36:
        case 0x3E:
        case 0xF0:  // lock: there is one thread
          break;
        default:
          return byte;
      }
      rex_ = 0;  // REX counts only as the last prefix
    }
  }

  void read_opcode(u8 first) {
    if (first == 0xC4 || first == 0xC5) {
      read_vex(first == 0xC4);
    } else if (first == 0x0F) {
      const u8 second = take();
      out_.opcode = second == 0x38   ? 0x200 | take()
                    : second == 0x3A ? 0x300 | take()
                                     : 0x100 | second;
    } else {
      out_.opcode = first;
    }
    out_.has_rex = rex_ != 0;
    if (rex_ & kRexW) out_.size = 8;
  }

  void read_vex(bool three_bytes) {
    const u8 first = take();
    const u8 last = three_bytes ? take() : first;
    const unsigned map = three_bytes ? first & 0x1F : 1;
    rex_ = ~first >> 5 & (three_bytes ? kRexR | kRexX | kRexB : kRexR);
    if (three_bytes && last & 0x80) rex_ |= kRexW;
    out_.has_vex = true;
    out_.vvvv = ~last >> 3 & 15;
    out_.vector_size = last & 4 ? 32 : 16;
    out_.prefix = static_cast<Prefix>(last & 3);
    out_.opcode = map << 8 | take();
  }

  char form() const {
    switch (out_.opcode >> 8) {
      case 0:
        return out_.has_vex ? 'x' : kOneByte[out_.opcode];
      case 1:
        return kAfter0F[out_.opcode & 0xFF];
      case 2:
        return 'm';
      case 3:
        return 'B';
      default:
        return 'x';
    }
  }

  void read_modrm() {
    const u8 modrm = take();
    const int mode = modrm >> 6;
    out_.reg = extend(modrm >> 3, kRexR);
    out_.rm = extend(modrm, kRexB);
    if (mode == 3) return;
    out_.in_memory = true;
    u8 base = out_.rm;
    const bool has_sib = (modrm & 7) == rsp;
    if (has_sib) {
      const u8 sib = take();
      const u8 index = extend(sib >> 3, kRexX);
      if (index != rsp) out_.index = index;
      out_.scale = sib >> 6;
      base = extend(sib, kRexB);
    }
    const bool has_base = mode != 0 || (base & 7) != rbp;
    if (has_base) out_.base = base;
    out_.rip_relative = !has_base && !has_sib;
    out_.displacement = take_signed(mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0);
  }

  int immediate_size(char form) const {
    const int narrow = out_.size == 2 ? 2 : 4;
    switch (form) {
      case 'b':
      case 'B':
        return 1;
      case 'w':
        return 2;
      case 'z':
      case 'Z':
        return narrow;
      case 'd':
        return 4;
      case 'v':
        return out_.size;
      case 't':
        return out_.group() > 1 ? 0 : out_.opcode == 0xF6 ? 1 : narrow;
      default:
        return 0;
    }
  }

  const u8* bytes_;
  u64 available_, length_ = 0;
  u8 thread_prefix_, rex_ = 0;
  bool thread_relative_ = false, short_address_ = false;
  Instruction out_;
};

}  // namespace

std::optional<Instruction> decode(const u8* bytes, u64 available, u64 address, u8 thread_prefix) {
  return Decoder(bytes, available, thread_prefix).decode(address);
}

}  // namespace startup
