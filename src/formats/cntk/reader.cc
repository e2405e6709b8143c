#include "formats/cntk/reader.h"

#include <climits>

#include "cntk.pb.h"
#include "formats/cntk/recurrence.h"

namespace dlcore {
namespace cntk {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kVersion1Mark = "B\0C\0N\0\0\0"sv;  // "BCN" in UTF-16
constexpr std::string_view kLargeModelMark = "ktnc";           // the weights follow the message

bool starts_with(const File& file, std::string_view mark) {
  return file.head(length(mark)) == mark;
}

// Field 1 is a version and field 2 has a length, as in ONNX. There the producer's name follows,
// and here an entry of the dictionary, which starts with the tag of its key.
bool starts_as_dictionary(const File& file) {
  const std::string head = file.head(10);
  if (head.size() < 5 || head[0] != '\x08' || head[2] != '\x12' || head[3] == 0) return false;
  size_t at = 3;
  while (at + 2 < head.size() && (head[at] & 0x80) != 0) ++at;
  return head[at + 1] == '\x0a';
}

Shape with_dynamic_axes(const Operand& x) {
  Shape shape = x.sample;
  shape.insert(shape.begin(), x.dynamic, -1);
  count_or_free(shape);
  return shape;
}

Graph lower(Composite composite) {
  require_known_operations(composite);
  Scope scope;
  Graph& graph = scope.graph;
  OperandBuilder edge(graph, "the conversion of an input or output");
  for (const auto& [name, number] : composite.inputs) {
    const Variable& input = composite.variables[number];
    Operand x = {graph.add_value(), input.dynamic_axes, input.sample.value_or(Shape()), input.type};
    graph.inputs.push_back({name, x.id, x.type, with_dynamic_axes(x)});
    if (x.type != DLCORE_FLOAT32) x.id = edge.cast(x.id, DLCORE_FLOAT32);
    scope.values[number] = x;
  }
  for (size_t number = 0; number < composite.variables.size(); ++number) {
    Variable& constant = composite.variables[number];
    if (!constant.value.storage) continue;
    const Shape shape = constant.value.shape;
    const ValueId id = graph.add_value(std::move(constant.value));
    graph.names[id] = constant.name;
    scope.values[number] = {id, 0, shape, constant.type};
  }
  lower_functions(composite, scope);
  for (const Composite::Port& output : composite.outputs) {
    const Operand& y = scope.at(output.variable);
    const ValueId id = y.type == DLCORE_FLOAT32 ? y.id : edge.cast(y.id, y.type);
    graph.outputs.push_back({output.name, id, y.type, with_dynamic_axes(y)});
  }
  return std::move(graph);
}

}  // namespace
}  // namespace cntk

bool is_cntk(const File& file) {
  return cntk::starts_with(file, cntk::kVersion1Mark) ||
         cntk::starts_with(file, cntk::kLargeModelMark) || cntk::starts_as_dictionary(file);
}

Graph read_cntk(const File& file, Selection& selection) {
  if (cntk::starts_with(file, cntk::kVersion1Mark)) {
    fail(DLCORE_UNSUPPORTED,
         "this is a CNTK version 1 model, and only version 2 is supported; "
         "CNTK 2 converts it with cntk.load_model(OLD).save(NEW)");
  }
  if (file.size() >= INT_MAX || cntk::starts_with(file, cntk::kLargeModelMark)) {
    fail(DLCORE_UNSUPPORTED, "CNTK models of 2 GiB or more are not supported");
  }
  cntk::stored::Dictionary message;
  require(message.ParseFromFileDescriptor(file.descriptor_at_start()),
          "this CNTK model is damaged or incomplete");
  return cntk::lower(cntk::read_composite(cntk::Dictionary(message), selection));
}

}  // namespace dlcore
