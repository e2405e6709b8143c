// Reading little-endian numbers and strings from a section, never past its end.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string_view>

namespace buildcfg::dwarf {

using Bytes = std::string_view;

[[noreturn]] inline void damaged(const char* what) { throw std::runtime_error(what); }

class Cursor {
 public:
  explicit Cursor(Bytes bytes, uint64_t at = 0) : bytes_(bytes), at_(at) {
    if (at > bytes.size()) damaged("an offset lies outside its section");
  }

  uint64_t position() const { return at_; }
  bool at_end() const { return at_ == bytes_.size(); }

  Bytes take(uint64_t size) {
    if (size > bytes_.size() - at_) damaged("a record is cut short");
    at_ += size;
    return {bytes_.data() + at_ - size, static_cast<size_t>(size)};
  }

  // `size` is at most 8.
  uint64_t fixed(unsigned size) {
    uint64_t value = 0;
    if (size > 0) std::memcpy(&value, take(size).data(), size);
    return value;
  }

  uint8_t byte() { return static_cast<uint8_t>(take(1)[0]); }

  uint64_t unsigned_leb() { return leb(false); }
  int64_t signed_leb() { return static_cast<int64_t>(leb(true)); }

  Bytes string() {
    const size_t end = bytes_.find('\0', at_);
    if (end == Bytes::npos) damaged("a string has no end");
    const Bytes text = take(end - at_);
    ++at_;
    return text;
  }

  // The length that starts a unit or a table also says whether its offsets have 4 bytes or 8.
  uint64_t length(uint8_t& offset_size) {
    const uint64_t first = fixed(4);
    offset_size = first == 0xFFFFFFFF ? 8 : 4;
    return offset_size == 8 ? fixed(8) : first;
  }

 private:
  uint64_t leb(bool is_signed) {
    constexpr unsigned kMostBits = 19 * 7;  // enough for a 128-bit enumerator
    uint64_t value = 0;
    for (unsigned shift = 0; shift < kMostBits; shift += 7) {
      const uint8_t part = byte();
      if (shift < 64) value |= uint64_t{part & 0x7FU} << shift;
      if ((part & 0x80) == 0) {
        const bool extends = is_signed && (part & 0x40) != 0 && shift + 7 < 64;
        return extends ? value | ~uint64_t{0} << (shift + 7) : value;
      }
    }
    damaged("a number has no end");
  }

  Bytes bytes_;
  uint64_t at_;
};

}  // namespace buildcfg::dwarf
