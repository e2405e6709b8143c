// A .npy file is a magic string, a version, a header that is a Python dict, and the elements.
#include "formats/npy.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <numeric>
#include <system_error>

#include "base/system.h"

namespace dlcore {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr std::string_view kZipMagic = "PK\3\4";

struct NpyType {
  std::string_view text;
  Type type;
};

constexpr NpyType kNpyTypes[] = {
    {"f4", DLCORE_FLOAT32}, {"f8", DLCORE_FLOAT64}, {"f2", DLCORE_FLOAT16}, {"i1", DLCORE_INT8},
    {"i2", DLCORE_INT16},   {"i4", DLCORE_INT32},   {"i8", DLCORE_INT64},   {"u1", DLCORE_UINT8},
    {"u2", DLCORE_UINT16},  {"u4", DLCORE_UINT32},  {"u8", DLCORE_UINT64},  {"b1", DLCORE_BOOL},
};

// For a type that NumPy lacks, one that holds its values exactly.
Type numpy_type(Type type) {
  for (const NpyType& known : kNpyTypes) {
    if (known.type == type) return type;
  }
  return is_floating(type) ? DLCORE_FLOAT32 : DLCORE_INT8;
}

// The header's text from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t start =
      header.find_first_not_of("'\": ", std::min(header.find(key), header.size()) + key.size());
  require(start != std::string_view::npos, "its .npy header has no ", std::string(key));
  return header.substr(start);
}

Shape parse_shape(std::string_view text) {
  require(text[0] == '(' && text.find(')') != std::string_view::npos, "its .npy shape is damaged");
  text = text.substr(1, text.find(')') - 1);
  Shape shape;
  // Python 2 wrote long integers with an L.
  for (size_t at = 0; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    const auto parsed = std::from_chars(&text[at], text.data() + text.size(), shape.emplace_back());
    require(parsed.ec == std::errc(), "its .npy shape is damaged");
    at = parsed.ptr - text.data();
  }
  return shape;
}

Type parse_type(std::string_view descr) {
  for (const NpyType& known : kNpyTypes) {
    if (descr.size() == 3 && descr.substr(1) == known.text) return known.type;
  }
  fail(DLCORE_UNSUPPORTED, "NumPy type '", std::string(descr.substr(0, 16)), "' is not supported");
}

std::string quoted_for_shell(const std::string& path) {
  std::string quoted = path[0] == '-' ? "'./" : "'";
  for (char letter : path) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

// An .npz is a zip archive of .npy files. It starts with the first one's header, in which the
// length of its name is at byte 26 and the name at byte 30.
[[noreturn]] void refuse_archive(const File& file) {
  uint16_t name_length = 0;
  if (file.size() >= 30) file.read(26, sizeof name_length, &name_length);
  const std::string head = file.head(30 + name_length);
  const std::string first = head.substr(std::min<size_t>(head.size(), 30));
  require(std::filesystem::path(first).extension() == ".npy",
          "this is a zip archive, and not a .npy file or an ONNX tensor");
  const std::string folder = os::path_of(file.path()).stem().string() + "-arrays";
  fail(DLCORE_UNSUPPORTED,
       "this is an .npz archive of arrays; unpack it with `python3 -m zipfile -e ",
       quoted_for_shell(file.path()), " ", quoted_for_shell(folder),
       "`, and give one .npy file for each input, such as ",
       quoted_for_shell(folder + "/" + first));
}

}  // namespace

bool is_npy(const File& file) {
  return file.head(length(kNpyMagic)) == kNpyMagic || file.head(length(kZipMagic)) == kZipMagic;
}

Tensor read_npy(const File& file) {
  if (file.head(length(kZipMagic)) == kZipMagic) refuse_archive(file);
  const std::string start = file.head(12);
  require(start.size() == 12, "the .npy file is cut short");
  const int64_t length_bytes = start[6] == 1 ? 2 : 4;
  uint32_t header_size = 0;
  file.read(8, length_bytes, &header_size);
  const int64_t data_start = 8 + length_bytes + header_size;
  require(data_start <= file.size(), "the .npy file is cut short");
  const std::string header = file.head(data_start).substr(8 + length_bytes);

  std::string_view descr = value_of(header, "descr");
  descr = descr.substr(0, descr.find_first_of("'\""));
  const Type type = parse_type(descr);
  Shape shape = parse_shape(value_of(header, "shape"));
  const int64_t size = type_size(type);
  const int64_t bytes = element_count(shape) * size;
  require(bytes == file.size() - data_start, "shape ", shape, " needs ", bytes,
          " bytes, but the file holds ", file.size() - data_start);

  const bool column_major = value_of(header, "fortran_order")[0] == 'T';
  if (column_major) std::reverse(shape.begin(), shape.end());
  Tensor tensor = Tensor::uninitialized(type, shape);
  file.read(data_start, bytes, tensor.data<void>());
  if (descr[0] == '>') swap_bytes(tensor);
  if (!column_major) return tensor;
  Ints order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  return transposed(tensor, order);
}

void write_npy(const Tensor& given, const std::string& path) {
  const Tensor tensor = converted(given, numpy_type(given.type));
  std::string header = "{'descr': '<";
  for (const NpyType& known : kNpyTypes) {
    if (known.type == tensor.type) header += known.text;
  }
  header += "', 'fortran_order': False, 'shape': (";
  for (int64_t size : tensor.shape) header += join({size, ", "});
  header += ")}";
  constexpr int64_t kPrefix = 10;
  header.resize(ceil_div(kPrefix + length(header) + 1, 64) * 64 - kPrefix - 1, ' ');
  header += '\n';
  const char version_and_size[] = {1, 0, static_cast<char>(header.size() % 256),
                                   static_cast<char>(header.size() / 256)};
  write_atomically(path, {kNpyMagic,
                          {version_and_size, 4},
                          header,
                          {tensor.data<char>(), static_cast<size_t>(tensor.bytes())}});
}

}  // namespace dlcore
