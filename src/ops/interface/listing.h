// The library's ELF section "dlcore_operators" lists the operators and layers that it supports, so
// that `buildcfg inspect --model` can read them without running it. Each table adds its names at
// compile time, as "onnx:Conv\0".
#pragma once

#include <array>
#include <string_view>

namespace dlcore {

template <class Table>
constexpr size_t listing_size(std::string_view prefix, const Table& table) {
  size_t size = 0;
  for (const auto& entry : table) size += prefix.size() + std::string_view(entry.name).size() + 1;
  return size;
}

template <size_t kSize, class Table>
constexpr std::array<char, kSize> listing(std::string_view prefix, const Table& table) {
  std::array<char, kSize> text = {};
  size_t at = 0;
  for (const auto& entry : table) {
    for (char letter : prefix) text[at++] = letter;
    for (char letter : std::string_view(entry.name)) text[at++] = letter;
    ++at;
  }
  return text;
}

}  // namespace dlcore

#ifdef _WIN32
#define DLCORE_LIST(prefix, table) static_assert(true, "a DLL has no listing")
#else
#define DLCORE_LIST(prefix, table)                                                     \
  __attribute__((used, retain, section("dlcore_operators"))) constexpr auto kListing = \
      listing<listing_size(prefix, table)>(prefix, table)
#endif
