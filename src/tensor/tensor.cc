#include "tensor/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/system.h"

namespace dlcore {
namespace {

struct TypeFacts {
  Type type;
  const char* name;  // NumPy's, or that of its extension ml_dtypes
  int64_t bits;
  bool floating = false;
};

constexpr TypeFacts kTypes[] = {
    {DLCORE_FLOAT32, "float32", 32, true},
    {DLCORE_INT64, "int64", 64},
    {DLCORE_UINT8, "uint8", 8},
    {DLCORE_INT8, "int8", 8},
    {DLCORE_UINT16, "uint16", 16},
    {DLCORE_INT16, "int16", 16},
    {DLCORE_INT32, "int32", 32},
    {DLCORE_BOOL, "bool", 8},
    {DLCORE_FLOAT16, "float16", 16, true},
    {DLCORE_FLOAT64, "float64", 64, true},
    {DLCORE_UINT32, "uint32", 32},
    {DLCORE_UINT64, "uint64", 64},
    {DLCORE_BFLOAT16, "bfloat16", 16, true},
    {DLCORE_FLOAT8E4M3FN, "float8_e4m3fn", 8, true},
    {DLCORE_FLOAT8E4M3FNUZ, "float8_e4m3fnuz", 8, true},
    {DLCORE_FLOAT8E5M2, "float8_e5m2", 8, true},
    {DLCORE_FLOAT8E5M2FNUZ, "float8_e5m2fnuz", 8, true},
    {DLCORE_UINT4, "uint4", 4},
    {DLCORE_INT4, "int4", 4},
    {DLCORE_FLOAT4E2M1, "float4_e2m1fn", 4, true},
    {DLCORE_UINT2, "uint2", 2},
    {DLCORE_INT2, "int2", 2},
};

TypeFacts facts_of(int64_t number) {
  for (const TypeFacts& facts : kTypes) {
    if (facts.type == number) return facts;
  }
  return {DLCORE_NO_TYPE, "unknown", 0};
}

const char* unsupported_name(int64_t number) {
  constexpr std::pair<int64_t, const char*> kNames[] = {
      {8, "string"}, {14, "complex64"}, {15, "complex128"}, {24, "float8e8m0"}};
  for (const auto& [known, name] : kNames) {
    if (known == number) return name;
  }
  return "unknown";
}

}  // namespace

Type type_from_onnx(int64_t number) {
  const Type type = facts_of(number).type;
  if (type == DLCORE_NO_TYPE) {
    fail(DLCORE_UNSUPPORTED, "ONNX element type ", number, " (", unsupported_name(number),
         ") is not supported");
  }
  return type;
}

const char* type_name(Type type) { return facts_of(type).name; }
int64_t type_bits(Type type) { return facts_of(type).bits; }
int64_t type_size(Type type) { return (type_bits(type) + 7) / 8; }
bool is_floating(Type type) { return facts_of(type).floating; }

std::shared_ptr<void> allocate(int64_t bytes) {
  std::shared_ptr<void> memory = os::allocate_aligned(std::max<int64_t>(bytes, 1));
  if (!memory) fail(DLCORE_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes");
  return memory;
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

}  // namespace dlcore
