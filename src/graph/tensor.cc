#include "graph/tensor.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace dlcore {
namespace {

struct TypeFacts {
  Type type;
  const char* name;
  int64_t size;
};

constexpr TypeFacts kTypes[] = {
    {DLCORE_FLOAT32, "float32", 4},   {DLCORE_INT64, "int64", 8},   {DLCORE_UINT8, "uint8", 1},
    {DLCORE_INT8, "int8", 1},         {DLCORE_UINT16, "uint16", 2}, {DLCORE_INT16, "int16", 2},
    {DLCORE_INT32, "int32", 4},       {DLCORE_BOOL, "bool", 1},     {DLCORE_FLOAT16, "float16", 2},
    {DLCORE_FLOAT64, "float64", 8},   {DLCORE_UINT32, "uint32", 4}, {DLCORE_UINT64, "uint64", 8},
    {DLCORE_BFLOAT16, "bfloat16", 2},
};

TypeFacts facts_of(int64_t number) {
  for (const TypeFacts& facts : kTypes) {
    if (facts.type == number) return facts;
  }
  return {DLCORE_NO_TYPE, "unknown", 0};
}

// Four rows of four 32-bit elements, written as four columns. Compilers make this eight shuffles.
void transpose_4x4(const char* from, int64_t from_bytes, char* to, int64_t to_bytes) {
  using Four = uint32_t __attribute__((vector_size(16)));
  Four rows[4];
  for (int64_t i = 0; i < 4; ++i) std::memcpy(&rows[i], from + i * from_bytes, sizeof(Four));
  const auto low = [](Four a, Four b) { return Four{a[0], b[0], a[1], b[1]}; };
  const auto high = [](Four a, Four b) { return Four{a[2], b[2], a[3], b[3]}; };
  const Four mixed[] = {low(rows[0], rows[2]), low(rows[1], rows[3]), high(rows[0], rows[2]),
                        high(rows[1], rows[3])};
  const Four columns[] = {low(mixed[0], mixed[1]), high(mixed[0], mixed[1]),
                          low(mixed[2], mixed[3]), high(mixed[2], mixed[3])};
  for (int64_t i = 0; i < 4; ++i) std::memcpy(to + i * to_bytes, &columns[i], sizeof(Four));
}

// Copies one plane of the result, in blocks so that a transposition stays in cache.
template <size_t kBytes>
void copy_plane(const char* from, int64_t rows, int64_t row_stride, int64_t columns,
                int64_t column_stride, char* to) {
  constexpr int64_t kSize = kBytes;
  const auto source = [=](int64_t row, int64_t column) {
    return from + (row * row_stride + column * column_stride) * kSize;
  };
  const auto target = [=](int64_t row, int64_t column) {
    return to + (row * columns + column) * kSize;
  };
  if (column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(target(row, 0), source(row, 0), columns * kSize);
    return;
  }
  const int64_t block = rows > columns ? 64 : 16;
  for (int64_t top = 0; top < rows; top += block) {
    const int64_t bottom = std::min(rows, top + block);
    int64_t column = 0;
    if (kSize == 4 && row_stride == 1 && bottom - top >= 4) {
      for (; column + 4 <= columns; column += 4) {
        for (int64_t row = top; row < bottom; row += 4) {
          const int64_t start = std::min(row, bottom - 4);  // the last square may overlap
          transpose_4x4(source(start, column), column_stride * kSize, target(start, column),
                        columns * kSize);
        }
      }
    }
    for (; column < columns; ++column) {
      for (int64_t row = top; row < bottom; ++row)
        std::memcpy(target(row, column), source(row, column), kBytes);
    }
  }
}

}  // namespace

int64_t element_count(const Shape& shape) {
  require(length(shape) <= kMaxRank, "rank ", shape.size(), " is above the limit of ", kMaxRank);
  int64_t count = 1;
  bool empty = false;
  for (int64_t size : shape) {
    require(size >= 0, "shape ", shape, " has a negative size");
    // An empty tensor's other sizes are bounded too: strides multiply them.
    require(size <= kMaxElements && count * size <= kMaxElements, "shape ", shape,
            " is above the limit of ", kMaxElements, " elements");
    count *= std::max<int64_t>(size, 1);
    empty |= size == 0;
  }
  return empty ? 0 : count;
}

int64_t product(const Shape& shape, int64_t first, int64_t last) {
  int64_t result = 1;
  for (int64_t axis = first; axis < last; ++axis) result *= shape[axis];
  return result;
}

Ints strides_of(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (int64_t axis = length(shape) - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

bool advance(Ints& index, const Shape& shape) {
  for (int64_t axis = length(index) - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

Type type_from_onnx(int64_t number) {
  const Type type = facts_of(number).type;
  if (type == DLCORE_NO_TYPE) {
    fail(DLCORE_UNSUPPORTED, "ONNX element type ", number,
         " is not supported: only bool, integers of 8 to 64 bits and floats of 16 to 64 bits are");
  }
  return type;
}

const char* type_name(Type type) { return facts_of(type).name; }
int64_t type_size(Type type) { return facts_of(type).size; }

bool is_floating(Type type) {
  return type == DLCORE_FLOAT32 || type == DLCORE_FLOAT64 || type == DLCORE_FLOAT16 ||
         type == DLCORE_BFLOAT16;
}

std::shared_ptr<void> allocate(int64_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, 64, std::max<int64_t>(bytes, 1)) != 0) {
    fail(DLCORE_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes");
  }
  // Weights stream through the cache on every run; huge pages spare the TLB. It is only advice.
  constexpr uintptr_t kHugePage = uintptr_t{2} << 20;
  const uintptr_t start = reinterpret_cast<uintptr_t>(memory);
  const uintptr_t first = (start + kHugePage - 1) & ~(kHugePage - 1);
  const uintptr_t last = (start + bytes) & ~(kHugePage - 1);
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
  return {memory, std::free};
}

Tensor Tensor::uninitialized(Type type, Shape shape) {
  const int64_t bytes = element_count(shape) * type_size(type);
  return {type, std::move(shape), allocate(bytes)};
}

Tensor Tensor::zeros(Type type, Shape shape) {
  Tensor tensor = uninitialized(type, std::move(shape));
  std::memset(tensor.data<void>(), 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::copy_of(Type type, Shape shape, const void* elements) {
  Tensor tensor = uninitialized(type, std::move(shape));
  std::copy_n(static_cast<const char*>(elements), tensor.bytes(), tensor.data<char>());
  return tensor;
}

Tensor Tensor::of(const Ints& values) {
  return copy_of(DLCORE_INT64, {length(values)}, values.data());
}

Tensor Tensor::of(const std::vector<float>& values) {
  return copy_of(DLCORE_FLOAT32, {length(values)}, values.data());
}

Tensor Tensor::scalar(float value) { return copy_of(DLCORE_FLOAT32, {}, &value); }

Tensor Tensor::reshaped(Shape new_shape) const {
  require(element_count(new_shape) == count(), "cannot reshape ", shape, " to ", new_shape);
  return {type, std::move(new_shape), storage};
}

Ints Tensor::to_ints() const {
  const Tensor wide = converted(*this, DLCORE_INT64);
  return {wide.data<int64_t>(), wide.data<int64_t>() + count()};
}

std::vector<double> Tensor::to_doubles() const {
  const Tensor wide = converted(*this, DLCORE_FLOAT64);
  return {wide.data<double>(), wide.data<double>() + count()};
}

void copy_strided(const Tensor& from, int64_t offset, const Ints& strides, const Tensor& to) {
  if (to.count() == 0) return;
  // Merging the axes that follow each other in memory makes the inner loops long.
  Shape sizes = {1, 1};
  Ints steps = {0, 0};
  for (int64_t axis = 0; axis < to.rank(); ++axis) {
    if (to.shape[axis] == 1) continue;
    if (steps.back() == strides[axis] * to.shape[axis]) {
      sizes.back() *= to.shape[axis];
      steps.back() = strides[axis];
    } else {
      sizes.push_back(to.shape[axis]);
      steps.push_back(strides[axis]);
    }
  }
  const int64_t size = type_size(from.type);
  const auto copy = size == 1   ? copy_plane<1>
                    : size == 2 ? copy_plane<2>
                    : size == 4 ? copy_plane<4>
                                : copy_plane<8>;
  const int64_t rows = length(sizes) - 2;
  const int64_t columns = rows + 1;
  char* target = to.data<char>();
  Ints plane(rows, 0);
  do {
    int64_t start = offset;
    for (int64_t axis = 0; axis < rows; ++axis) start += plane[axis] * steps[axis];
    copy(from.data<char>() + start * size, sizes[rows], steps[rows], sizes[columns], steps[columns],
         target);
    target += sizes[rows] * sizes[columns] * size;
  } while (advance(plane, sizes));
}

Ints permuted(const Ints& items, const Ints& order) {
  Ints result;
  result.reserve(order.size());
  for (int64_t axis : order) result.push_back(items[axis]);
  return result;
}

void transpose(const Tensor& from, const Ints& order, const Tensor& to) {
  copy_strided(from, 0, permuted(strides_of(from.shape), order), to);
}

Tensor transposed(const Tensor& from, const Ints& order) {
  Tensor result = Tensor::uninitialized(from.type, permuted(from.shape, order));
  transpose(from, order, result);
  return result;
}

}  // namespace dlcore
