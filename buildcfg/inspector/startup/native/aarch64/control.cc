// Branches, traps, system calls and system registers.
#include "control.h"

namespace startup::aarch64 {
namespace {

// The system registers that a process may use, as bits 5 to 19 of mrs and msr name them.
enum SystemRegister : u32 {
  kCacheType = 0x5801,
  kZeroBlock = 0x5807,
  kFlags = 0x5A10,
  kFloatControl = 0x5A20,
  kFloatStatus = 0x5A21,
  kThread = 0x5E82,
  kClockFrequency = 0x5F00,
  kClock = 0x5F02,
};
constexpr u64 kCacheLine = 64;

void branch(Machine& m, Word w) { m.cpu.pc = w.relative(0, 26); }

void call(Machine& m, Word w) {
  set(m, kLink, w.address + 4);
  branch(m, w);
}

void branch_if(Machine& m, Word w) {
  if (holds(m, w.field(0, 4))) m.cpu.pc = w.relative(5, 19);
}

void branch_on_zero(Machine& m, Word w) {
  if (((get(m, w.d()) & ones(w.width())) != 0) == w.bit(24)) m.cpu.pc = w.relative(5, 19);
}

void branch_on_bit(Machine& m, Word w) {
  const unsigned number = w.bit(31) << 5 | w.field(19, 5);
  if ((get(m, w.d()) >> number & 1) == w.bit(24)) m.cpu.pc = w.relative(5, 14);
}

void branch_to_register(Machine& m, Word w) {
  m.cpu.pc = get(m, w.n());
  if (w.bit(21)) set(m, kLink, w.address + 4);
}

// The hints that sign a return address do nothing here, so there is no signature to check.
void signed_return(Machine& m, Word) { m.cpu.pc = get(m, kLink); }

void trap(Machine&, Word w) { throw Stop{kTrap, w.address + 4}; }
void end_reservation(Machine& m, Word) { m.cpu.arm.reserved = 0; }
void zero_line(Machine& m, Word w) { m.memory.fill(get(m, w.d()) & -kCacheLine, 0, kCacheLine); }

void system_call(Machine& m, Word) {
  m.charge(800);
  auto& x = m.cpu.arm.x;
  x[0] = m.host.system_call(x[8], {x[0], x[1], x[2], x[3], x[4], x[5]});
}

// Linux answers for the registers that describe the processor.
void identify(Machine& m, Word w) {
  m.charge(800);
  const auto words = m.host.cpuid(w.field(5, 7), 0);
  set(m, w.d(), u64{words[1]} << 32 | words[0]);
}

u64 system_register(Machine& m, Word w) {
  switch (w.field(5, 15)) {
    case kCacheType:
      return 0x8444C004;  // lines of 64 bytes
    case kZeroBlock:
      return __builtin_ctzll(kCacheLine / 4);
    case kFlags:
      return m.cpu.arm.flags << 28;
    case kFloatControl:
      return m.cpu.arm.fpcr;
    case kFloatStatus:
      return m.cpu.arm.fpsr;
    case kThread:
      return kThreadPointer;
    case kClockFrequency:
      return 1'000'000'000;
    case kClock:
      return m.steps;
    default:
      throw Stop{kUnknownInstruction, w.address};
  }
}

void read_system_register(Machine& m, Word w) { set(m, w.d(), system_register(m, w)); }

void write_system_register(Machine& m, Word w) {
  const u64 value = get(m, w.d());
  switch (w.field(5, 15)) {
    case kFlags:
      m.cpu.arm.flags = value >> 28 & 15;
      return;
    case kFloatControl:
      m.cpu.arm.fpcr = value;
      return;
    case kFloatStatus:
      m.cpu.arm.fpsr = value;
      return;
    default:
      throw Stop{kUnknownInstruction, w.address};
  }
}

constexpr Form kForms[] = {
    {"1 00101 iiiiiiiiiiiiiiiiiiiiiiiiii", run<call>},
    {kBranch, run<branch>},
    {kBranchIf, run<branch_if>},
    {kBranchOnZero, run<branch_on_zero>},
    {kBranchOnBit, run<branch_on_bit>},
    {kReturn, run<branch_to_register>},
    {kBranchToRegister, run<branch_to_register>},
    {kSignedReturn, run<signed_return>},
    {kBreakpoint, run<trap>},
    {kUndefined, run<trap>},
    {"11010100 000 iiiiiiiiiiiiiiii 00001", run<system_call>},
    {kHint, run<nothing>},
    {"1101010100 0 00 011 0011 iiii 010 11111", run<end_reservation>},
    {"1101010100 0 00 011 0011 iiii 10o 11111", run<nothing>},  // dsb, dmb
    {"1101010100 0 00 011 0011 iiii 110 11111", run<nothing>},  // isb
    {"1101010100 0 01 011 0111 0100 001 ttttt", run<zero_line>},
    {"1101010100 1 11 000 0000 0rrr rrr ttttt", run<identify>},
    {"1101010100 1 1r rrr rrrr rrrr rrr ttttt", run<read_system_register>},
    {"1101010100 0 1r rrr rrrr rrrr rrr ttttt", run<write_system_register>},
};

}  // namespace

Handler control_handler(Word w) { return find_form(kForms, w); }

}  // namespace startup::aarch64
