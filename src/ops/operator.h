// The operator table: each entry gives an operator's signature, shapes and kernels.
// Loading, checking, running and `dlcore info` all read the same entries.
#pragma once

#include <iterator>
#include <string_view>
#include <vector>

#include "cpu/workspace.h"
#include "graph/graph.h"

namespace dlcore {

// Thrown when an output's shape depends on elements that only a run will give.
struct ElementsUnknown : std::exception {};

// One node with its tensors.
struct Call {
  const Node& node;
  std::vector<const Tensor*> inputs;  // null where left out
  std::vector<Tensor> outputs;
  Workspace& workspace;

  const Tensor& in(size_t index) const { return *inputs[index]; }
  bool has(size_t index) const { return index < inputs.size() && inputs[index] != nullptr; }
  const Tensor& out(size_t index = 0) const { return outputs[index]; }
  bool wants(size_t index) const { return index < outputs.size(); }

  // Declares an output; one that the node does not ask for is skipped.
  void produce(Type type, Shape shape, size_t index = 0);
  // An input whose elements decide a shape.
  const Tensor& known(size_t index) const;
  // Integers that old opsets give as an attribute and new ones as an input.
  std::optional<Ints> integers(size_t index, const char* attribute) const;
  // Likewise for one number.
  double number(size_t index, const char* attribute, double fallback) const;
  // Fails unless the inputs from `first` to before `end` have one element type.
  void require_same_type(size_t first, size_t end) const;
};

// The element types that an operator's kernels are written for. Others are converted on the way
// in and out, at the cost of a copy.
enum class Kernels {
  kAnyType,     // they move bytes or convert for themselves
  kFloat,       // float32, which also holds the 16-bit floats and 8-bit integers exactly
  kArithmetic,  // float32, float64 and int64
};

// The type in which such kernels see elements of `type`.
Type kernel_type(Kernels kernels, Type type);

enum Trait : unsigned {
  kInPlace = 1,    // the output may overwrite a first input of its own shape
  kPointwise = 2,  // an output element has the type of, and needs only, the inputs at its place
  kShapeOnly = 4,  // the inputs' elements are never read
};

constexpr int kMany = 1 << 20;

struct Signature {
  int required_inputs;
  int most_inputs;
  int most_outputs = 1;
};

struct Operator {
  using Step = void (*)(Call&);

  const char* name;
  Signature signature;
  const char* attributes;  // all that it understands, between spaces
  Kernels kernels;
  Step shapes;          // checks the inputs and declares the outputs
  Step reference;       // the plain kernel; null if the output is the first input, reshaped
  Step fast = nullptr;  // null if the plain kernel is all there is
  unsigned traits = 0;
};

// The part of the table that one source file defines.
struct OperatorFamily {
  template <size_t kCount>
  constexpr OperatorFamily(const Operator (&entries)[kCount]) : first(entries), count(kCount) {}
  const Operator* begin() const { return first; }
  const Operator* end() const { return first + count; }

  const Operator* first;
  size_t count;
};

extern const OperatorFamily kUnaryOperators, kBinaryOperators, kReductions, kNormalizations,
    kConvolutions, kPoolings, kProducts, kShapeOperators, kMovements, kResizings,
    kChannelsLastOperators, kTrainingOperators;

// The ONNX operators, by name. Those for channels last and for training are internal.
const std::vector<const Operator*>& onnx_operators();
const Operator* find_onnx_operator(std::string_view name);

constexpr int64_t kDefaultOpset = 21;
// A node of any operator in the table.
Node make_node(std::string_view name, std::string label, std::vector<ValueId> inputs,
               std::vector<ValueId> outputs, std::vector<Attribute> attributes = {});
// Checks a node from a file against its operator's signature and attribute names.
void check_signature(const Node& node);

// Gives the outputs their types and shapes.
void declare_outputs(Call& call);
// Computes declared outputs. With `first_is_spare`, nothing reads the first input afterwards.
void compute_outputs(Call& call, bool reference, bool first_is_spare = false);

// Helpers that operators share.

void same_as_input(Call& call);
// An axis in [0, rank), counting a negative one from the end.
int64_t normalize_axis(int64_t axis, int64_t rank);
// Likewise for a list, in which no axis may repeat.
Ints normalize_axes(Ints axes, int64_t rank);
Shape broadcast(const Shape& a, const Shape& b);
// Steps through a tensor of `shape` as if it had been broadcast to `target`.
Ints broadcast_strides(const Shape& shape, const Shape& target);
// `tensor` itself if it already has the target shape.
Tensor expanded(const Tensor& tensor, const Shape& target, BufferPool& buffers);
// The shape with which the second input of a binary node lines up against a first input of
// `rank`: before opset 7, an axis said where it starts.
Shape aligned_shape(const Node& node, int64_t rank, Shape second);

// A tensor seen as [outer, size, inner] around one axis.
struct AxisView {
  AxisView(const Shape& shape, int64_t axis)
      : outer(product(shape, 0, axis)),
        size(shape[axis]),
        inner(product(shape, axis + 1, length(shape))) {}
  int64_t outer;
  int64_t size;
  int64_t inner;
};

// Calls `action` with a zero of the C++ type of a kArithmetic kernel's elements.
template <class Action>
void with_arithmetic_type(Type type, const Action& action) {
  if (type == DLCORE_FLOAT32) return action(float{});
  if (type == DLCORE_FLOAT64) return action(double{});
  action(int64_t{});
}

}  // namespace dlcore
