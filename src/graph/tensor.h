// Dense row-major tensors, and the limits that keep all size arithmetic in range.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "graph/error.h"

namespace dlcore {

using Ints = std::vector<int64_t>;
using Shape = Ints;
using Type = dlcore_type;

// Any size fits the BLAS's 32-bit integers, and any product of two sizes fits int64_t.
// The fuzzer lowers the limit so that valid but huge models do not use up its time.
#ifndef DLCORE_MAX_ELEMENTS
#define DLCORE_MAX_ELEMENTS 2147483647
#endif
constexpr int64_t kMaxElements = DLCORE_MAX_ELEMENTS;
constexpr int64_t kMaxRank = 16;

template <class Container>
int64_t length(const Container& items) {
  return static_cast<int64_t>(items.size());
}
inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Fails for a shape with a negative size or beyond the limits.
int64_t element_count(const Shape& shape);
// The product of the sizes in [first, last) of a valid shape.
int64_t product(const Shape& shape, int64_t first, int64_t last);
Ints strides_of(const Shape& shape);
// Steps `index` through `shape` in row-major order; false once it wraps round to zero.
bool advance(Ints& index, const Shape& shape);

// Fails for a number that is not one of dlcore_type's.
Type type_from_onnx(int64_t number);
const char* type_name(Type type);
int64_t type_size(Type type);
bool is_floating(Type type);

// Uninitialised memory, aligned for any vector.
std::shared_ptr<void> allocate(int64_t bytes);

// Copies share their elements.
struct Tensor {
  Type type = DLCORE_NO_TYPE;  // none: even the shape is unknown
  Shape shape;
  std::shared_ptr<void> storage;  // null: the elements are unknown

  static Tensor uninitialized(Type type, Shape shape);
  static Tensor zeros(Type type, Shape shape);
  static Tensor copy_of(Type type, Shape shape, const void* elements);
  static Tensor of(const Ints& values);
  static Tensor of(const std::vector<float>& values);
  static Tensor scalar(float value);

  int64_t rank() const { return length(shape); }
  int64_t count() const { return product(shape, 0, rank()); }
  int64_t bytes() const { return count() * type_size(type); }
  template <class T>
  T* data() const {
    return static_cast<T*>(storage.get());
  }
  float* floats() const { return data<float>(); }
  Tensor reshaped(Shape new_shape) const;
  Ints to_ints() const;
  std::vector<double> to_doubles() const;
};

// ONNX's Cast. Floats saturate into int64, and NaN becomes 0; integers wrap.
void convert(const Tensor& from, const Tensor& to);
// `from` itself if it already has that type.
Tensor converted(const Tensor& from, Type type);

// Fills `to` in order, stepping through `from` by `strides` (in elements) from `offset`.
void copy_strided(const Tensor& from, int64_t offset, const Ints& strides, const Tensor& to);
void transpose(const Tensor& from, const Ints& order, const Tensor& to);
Tensor transposed(const Tensor& from, const Ints& order);
// `items[order[0]], items[order[1]], ...`
Ints permuted(const Ints& items, const Ints& order);

}  // namespace dlcore
