// The part of <elf.h> that we use, under its names. Windows has no such header.
#pragma once

#include <cstdint>

struct Elf64_Sym {
  std::uint32_t st_name;
  std::uint8_t st_info, st_other;
  std::uint16_t st_shndx;
  std::uint64_t st_value, st_size;
};

struct Elf64_Rela {
  std::uint64_t r_offset, r_info;
  std::int64_t r_addend;
};

constexpr unsigned ELF64_ST_BIND(std::uint8_t info) { return info >> 4U; }
constexpr unsigned ELF64_ST_TYPE(std::uint8_t info) { return info & 15U; }
constexpr unsigned ELF64_ST_VISIBILITY(std::uint8_t other) { return other & 3U; }
constexpr std::uint64_t ELF64_R_SYM(std::uint64_t info) { return info >> 32U; }
constexpr std::uint64_t ELF64_R_TYPE(std::uint64_t info) { return info & 0xffffffffU; }

constexpr unsigned EM_AARCH64 = 183;
constexpr unsigned SHN_UNDEF = 0, SHN_ABS = 0xfff1;
constexpr unsigned STB_LOCAL = 0, STB_GLOBAL = 1, STB_WEAK = 2, STB_GNU_UNIQUE = 10;
constexpr unsigned STT_NOTYPE = 0, STT_OBJECT = 1, STT_FUNC = 2, STT_COMMON = 5, STT_TLS = 6,
                   STT_GNU_IFUNC = 10;
constexpr unsigned STV_INTERNAL = 1, STV_HIDDEN = 2, STV_PROTECTED = 3;

constexpr unsigned R_X86_64_NONE = 0, R_X86_64_64 = 1, R_X86_64_PC32 = 2, R_X86_64_COPY = 5,
                   R_X86_64_GLOB_DAT = 6, R_X86_64_JUMP_SLOT = 7, R_X86_64_RELATIVE = 8,
                   R_X86_64_32 = 10, R_X86_64_DTPMOD64 = 16, R_X86_64_DTPOFF64 = 17,
                   R_X86_64_TPOFF64 = 18, R_X86_64_TLSDESC = 36, R_X86_64_IRELATIVE = 37;
constexpr unsigned R_AARCH64_NONE = 0, R_AARCH64_ABS64 = 257, R_AARCH64_COPY = 1024,
                   R_AARCH64_GLOB_DAT = 1025, R_AARCH64_JUMP_SLOT = 1026, R_AARCH64_RELATIVE = 1027,
                   R_AARCH64_TLS_DTPMOD = 1028, R_AARCH64_TLS_DTPREL = 1029,
                   R_AARCH64_TLS_TPREL = 1030, R_AARCH64_TLSDESC = 1031, R_AARCH64_IRELATIVE = 1032;
