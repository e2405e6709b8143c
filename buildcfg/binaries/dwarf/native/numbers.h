// Numbers from DWARF 5, chapter 7, and from GNU's extensions to DWARF 4.
#pragma once

#include <cstdint>

namespace buildcfg::dwarf {

namespace tag {
constexpr uint16_t kClass = 0x02, kEnumeration = 0x04, kStructure = 0x13, kUnion = 0x17;
constexpr uint16_t kTypedef = 0x16, kModule = 0x1E, kSubprogram = 0x2E, kVariable = 0x34,
                   kNamespace = 0x39;
constexpr uint16_t kTemplatePack = 0x4107, kParameterPack = 0x4108;
}  // namespace tag

namespace at {
constexpr uint16_t kLocation = 0x02, kName = 0x03, kByteSize = 0x0B, kStatementList = 0x10;
constexpr uint16_t kLowPc = 0x11, kLanguage = 0x13, kCompilationFolder = 0x1B, kPrototyped = 0x27;
constexpr uint16_t kAbstractOrigin = 0x31, kDeclFile = 0x3A, kDeclLine = 0x3B, kDeclaration = 0x3C;
constexpr uint16_t kExternal = 0x3F, kSpecification = 0x47, kType = 0x49, kRanges = 0x55;
constexpr uint16_t kSignature = 0x69, kLinkageName = 0x6E, kStringOffsetsBase = 0x72;
constexpr uint16_t kAddressBase = 0x73, kRangeListsBase = 0x74, kDwoName = 0x76;
constexpr uint16_t kMipsLinkageName = 0x2007, kGnuDwoName = 0x2130, kGnuDwoId = 0x2131;
constexpr uint16_t kGnuRangesBase = 0x2132, kGnuAddressBase = 0x2133;
}  // namespace at

namespace form {
constexpr uint16_t kAddr = 0x01, kBlock2 = 0x03, kBlock4 = 0x04, kData2 = 0x05, kData4 = 0x06;
constexpr uint16_t kData8 = 0x07, kString = 0x08, kBlock = 0x09, kBlock1 = 0x0A, kData1 = 0x0B;
constexpr uint16_t kFlag = 0x0C, kSdata = 0x0D, kStrp = 0x0E, kUdata = 0x0F, kRefAddr = 0x10;
constexpr uint16_t kRef1 = 0x11, kRef2 = 0x12, kRef4 = 0x13, kRef8 = 0x14, kRefUdata = 0x15;
constexpr uint16_t kIndirect = 0x16, kSecOffset = 0x17, kExprloc = 0x18, kFlagPresent = 0x19;
constexpr uint16_t kStrx = 0x1A, kAddrx = 0x1B, kRefSup4 = 0x1C, kStrpSup = 0x1D, kData16 = 0x1E;
constexpr uint16_t kLineStrp = 0x1F, kRefSig8 = 0x20, kImplicitConst = 0x21, kLoclistx = 0x22;
constexpr uint16_t kRnglistx = 0x23, kRefSup8 = 0x24, kStrx1 = 0x25, kStrx2 = 0x26, kStrx3 = 0x27;
constexpr uint16_t kStrx4 = 0x28, kAddrx1 = 0x29, kAddrx2 = 0x2A, kAddrx3 = 0x2B, kAddrx4 = 0x2C;
constexpr uint16_t kGnuAddrIndex = 0x1F01, kGnuStrIndex = 0x1F02, kGnuRefAlt = 0x1F20;
constexpr uint16_t kGnuStrpAlt = 0x1F21;
}  // namespace form

constexpr uint64_t kAssembler = 0x8001;  // a language

}  // namespace buildcfg::dwarf
