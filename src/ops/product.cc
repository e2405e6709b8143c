// Gemm and MatMul: a plain triple loop, and the BLAS.
#include <algorithm>

#include "cpu/blas.h"
#include "ops/listing.h"
#include "ops/operator.h"

namespace dlcore {
namespace {

using Multiply = void (*)(const Product&, ThreadPool&);

float element(const Matrix& matrix, int64_t row, int64_t column) {
  return matrix.transposed ? matrix.data[column * matrix.stride + row]
                           : matrix.data[row * matrix.stride + column];
}

void multiply_plainly(const Product& p, ThreadPool&) {
  for (int64_t row = 0; row < p.rows; ++row) {
    for (int64_t column = 0; column < p.columns; ++column) {
      double total = 0;
      for (int64_t k = 0; k < p.depth; ++k) {
        total += static_cast<double>(element(p.a, row, k)) * element(p.b, k, column);
      }
      float& result = p.result[row * p.result_stride + column];
      result = static_cast<float>(p.alpha * total) + (p.beta == 0 ? 0 : p.beta * result);
    }
  }
}

void gemm_shapes(Call& call) {
  call.require_same_type(0, 3);
  const Shape& a = call.in(0).shape;
  const Shape& b = call.in(1).shape;
  const bool flip_a = call.node.flag("transA");
  const bool flip_b = call.node.flag("transB");
  require(a.size() == 2 && b.size() == 2 && a[flip_a ? 0 : 1] == b[flip_b ? 1 : 0],
          "cannot multiply ", a, flip_a ? " transposed" : "", " by ", b,
          flip_b ? " transposed" : "");
  const Shape shape = {a[flip_a ? 1 : 0], b[flip_b ? 0 : 1]};
  if (call.has(2)) {
    require(broadcast(shape, call.in(2).shape) == shape, "the bias ", call.in(2).shape,
            " does not broadcast to ", shape);
  }
  call.produce(call.in(0).type, shape);
}

template <Multiply kMultiply>
void gemm(Call& call) {
  const Tensor& y = call.out();
  if (call.has(2)) copy_strided(call.in(2), 0, broadcast_strides(call.in(2).shape, y.shape), y);
  const Matrix a = {call.in(0).floats(), call.in(0).shape[1], call.node.flag("transA")};
  const Matrix b = {call.in(1).floats(), call.in(1).shape[1], call.node.flag("transB")};
  const int64_t depth = call.in(0).shape[a.transposed ? 0 : 1];
  kMultiply({y.shape[0], y.shape[1], depth, a, b, y.floats(), y.shape[1],
             call.node.real("alpha", 1), call.has(2) ? call.node.real("beta", 1) : 0},
            call.workspace.threads);
}

// MatMul's operands as stacks of matrices; a vector counts as one row or column.
struct Stacks {
  Stacks(const Shape& a, const Shape& b) : a_stack(a), b_stack(b) {
    require(!a.empty() && !b.empty(), "cannot multiply a scalar");
    const auto pop = [](Shape& shape) {
      const int64_t size = shape.back();
      shape.pop_back();
      return size;
    };
    depth = pop(a_stack);
    rows = a.size() > 1 ? pop(a_stack) : 1;
    columns = b.size() > 1 ? pop(b_stack) : 1;
    require(pop(b_stack) == depth, "cannot multiply ", a, " by ", b);
    stack = broadcast(a_stack, b_stack);
  }

  Shape a_stack, b_stack, stack;
  int64_t rows, columns, depth;
};

void matmul_shapes(Call& call) {
  call.require_same_type(0, 2);
  const Stacks stacks(call.in(0).shape, call.in(1).shape);
  Shape shape = stacks.stack;
  if (call.in(0).rank() > 1) shape.push_back(stacks.rows);
  if (call.in(1).rank() > 1) shape.push_back(stacks.columns);
  call.produce(call.in(0).type, shape);
}

template <Multiply kMultiply>
void matmul(Call& call) {
  const Stacks s(call.in(0).shape, call.in(1).shape);
  ThreadPool& threads = call.workspace.threads;
  const int64_t count = element_count(s.stack);
  Product whole = {s.rows,
                   s.columns,
                   s.depth,
                   {call.in(0).floats(), s.depth},
                   {call.in(1).floats(), s.columns},
                   call.out().floats(),
                   s.columns};
  if (element_count(s.b_stack) == 1) {
    whole.rows *= count;
    return kMultiply(whole, threads);
  }
  const Ints a_strides = broadcast_strides(s.a_stack, s.stack);
  const Ints b_strides = broadcast_strides(s.b_stack, s.stack);
  threads.for_each(count, [&](int64_t index, int64_t) {
    Product one = whole;
    one.result += index * s.rows * s.columns;
    for (int64_t axis = length(s.stack) - 1; axis >= 0; index /= s.stack[axis--]) {
      one.a.data += index % s.stack[axis] * a_strides[axis] * s.rows * s.depth;
      one.b.data += index % s.stack[axis] * b_strides[axis] * s.depth * s.columns;
    }
    kMultiply(one, threads);
  });
}

constexpr Operator kTable[] = {
    {"Gemm",
     {2, 3},
     "alpha beta transA transB broadcast",
     Kernels::kFloat,
     gemm_shapes,
     gemm<multiply_plainly>,
     gemm<multiply>},
    {"MatMul",
     {2, 2},
     "",
     Kernels::kFloat,
     matmul_shapes,
     matmul<multiply_plainly>,
     matmul<multiply>},
};
DLCORE_LIST("onnx:", kTable);

}  // namespace

constexpr OperatorFamily kProducts = kTable;

}  // namespace dlcore
