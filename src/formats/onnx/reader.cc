#include "formats/onnx/reader.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <filesystem>
#include <queue>
#include <set>
#include <unordered_map>

#include "base/system.h"
#include "base/text.h"
#include "formats/onnx/packing.h"
#include "formats/onnx/pruning.h"
#include "onnx.pb.h"
#include "ops/table.h"

namespace dlcore {
namespace {

constexpr int64_t kNewestOpset = 27;
constexpr int kMostNesting = 16;

template <class Message>
bool parse(const File& file, Message& message) {
  if (file.size() >= INT_MAX) {
    fail(DLCORE_UNSUPPORTED, "protobuf reads at most 2 GiB; save the weights as external data");
  }
  return message.ParseFromFileDescriptor(file.descriptor_at_start());
}

int64_t parse_size(const std::string& text) {
  const int64_t value = parse_number<int64_t>(text).value_or(-1);
  require(value >= 0, "'", text, "' is not an offset or a length");
  return value;
}

void read_external(const onnx::Tensor& proto, const std::string& model_path, Tensor& tensor) {
  std::string location;
  int64_t offset = 0;
  int64_t bytes = tensor.bytes();
  for (const onnx::Tensor::Entry& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_size(entry.value());
    if (entry.key() == "length") bytes = parse_size(entry.value());
  }
  require(bytes == tensor.bytes(), "shape ", tensor.shape, " needs ", tensor.bytes(),
          " bytes, but its external data has ", bytes);
  const File file(resolve_beside(model_path, location));
  require(offset <= file.size() - bytes, "its data runs past the end of '", location, "'");
  tensor.storage = allocate(bytes);
  file.read(offset, bytes, tensor.data<void>());
}

void list_locations(const onnx::Graph& graph, std::set<std::string>& locations) {
  const auto add = [&](const onnx::Tensor& tensor) {
    for (const onnx::Tensor::Entry& entry : tensor.external_data()) {
      if (entry.key() == "location") locations.insert(entry.value());
    }
  };
  for (const onnx::Tensor& tensor : graph.initializer()) add(tensor);
  for (const onnx::Node& node : graph.node()) {
    for (const onnx::Attribute& attribute : node.attribute()) {
      add(attribute.t());
      if (attribute.has_g()) list_locations(attribute.g(), locations);
    }
  }
}

// Types narrower than their field are in the low bits of each entry.
template <class Field>
void read_entries(const Field& entries, Tensor& tensor) {
  require(entries.size() == tensor.count(), "shape ", tensor.shape, " needs ", tensor.count(),
          " values, but it has ", entries.size());
  tensor.storage = allocate(tensor.bytes());
  const int64_t size = type_size(tensor.type);
  for (int i = 0; i < entries.size(); ++i) {
    std::memcpy(tensor.data<char>() + i * size, entries.data() + i, size);
  }
}

// Empties `proto` as it goes, so that the weights are never in memory twice.
Tensor take_tensor(onnx::Tensor& stored, const std::string& model_path) {
  onnx::Tensor proto;
  proto.Swap(&stored);
  const Tensor declared = {
      type_from_onnx(proto.data_type()), {proto.dims().begin(), proto.dims().end()}, {}};
  element_count(declared.shape);
  Tensor tensor = declared;
  if (is_packed(declared.type)) tensor = {DLCORE_UINT8, packed_shape(declared), {}};
  constexpr int kExternal = 1;
  if (proto.data_location() == kExternal) {
    read_external(proto, model_path, tensor);
  } else if (proto.has_raw_data()) {
    require(length(proto.raw_data()) == tensor.bytes(), "shape ", tensor.shape, " needs ",
            tensor.bytes(), " bytes, but it has ", proto.raw_data().size());
    const std::shared_ptr<std::string> bytes(proto.release_raw_data());
    tensor.storage = {bytes, bytes->data()};
    if (reinterpret_cast<uintptr_t>(bytes->data()) % alignof(double) != 0) {
      tensor = Tensor::copy_of(tensor.type, tensor.shape, bytes->data());
    }
  } else if (tensor.type == DLCORE_FLOAT32) {
    read_entries(proto.float_data(), tensor);
  } else if (tensor.type == DLCORE_FLOAT64) {
    read_entries(proto.double_data(), tensor);
  } else if (tensor.type == DLCORE_INT64) {
    read_entries(proto.int64_data(), tensor);
  } else if (tensor.type == DLCORE_UINT32 || tensor.type == DLCORE_UINT64) {
    read_entries(proto.uint64_data(), tensor);
  } else {
    read_entries(proto.int32_data(), tensor);
  }
  return is_packed(declared.type) ? unpacked(tensor, declared.type, declared.shape) : tensor;
}

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

// The table has other domains' operators under names such as "com.microsoft.QGemm".
std::string operator_name(const onnx::Node& node) {
  return is_standard(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

void find_missing_operators(const onnx::Graph& graph, std::set<std::string>& missing) {
  for (const onnx::Node& node : graph.node()) {
    if (find_onnx_operator(operator_name(node)) == nullptr) missing.insert(operator_name(node));
    for (const onnx::Attribute& attribute : node.attribute()) {
      if (attribute.has_g()) find_missing_operators(attribute.g(), missing);
    }
  }
}

void require_operators(const onnx::Graph& graph) {
  std::set<std::string> missing;
  find_missing_operators(graph, missing);
  if (missing.empty()) return;
  std::string names;
  for (const std::string& name : missing) names += (names.empty() ? "" : ", ") + name;
  fail(DLCORE_UNSUPPORTED, "the model needs ", missing.size(),
       missing.size() == 1 ? " operator" : " operators", " that this build lacks: ", names);
}

// Keeps the file's order wherever that is already one in which the nodes can run.
std::vector<Node> in_running_order(std::vector<Node> nodes, size_t value_count) {
  std::vector<bool> computed(value_count);
  for (const Node& node : nodes) {
    for (ValueId id : node.outputs) {
      if (id != kAbsent) computed[id] = true;
    }
  }
  std::vector<Ints> readers(value_count);
  Ints waiting(nodes.size(), 0);
  std::priority_queue<int64_t, Ints, std::greater<>> ready;
  for (int64_t position = 0; position < length(nodes); ++position) {
    for (ValueId id : nodes[position].inputs) {
      if (id == kAbsent || !computed[id]) continue;
      readers[id].push_back(position);
      ++waiting[position];
    }
    if (waiting[position] == 0) ready.push(position);
  }
  std::vector<Node> ordered;
  while (!ready.empty()) {
    ordered.push_back(std::move(nodes[ready.top()]));
    ready.pop();
    for (ValueId id : ordered.back().outputs) {
      if (id == kAbsent) continue;
      for (int64_t reader : readers[id]) {
        if (--waiting[reader] == 0) ready.push(reader);
      }
    }
  }
  for (size_t position = 0; position < nodes.size(); ++position) {
    if (waiting[position] == 0) continue;
    fail(DLCORE_INVALID_MODEL, "the graph has a cycle, so ", nodes[position].label,
         " can never run");
  }
  return ordered;
}

class GraphReader {
 public:
  // `outer` reads the graph around a body.
  GraphReader(const std::string& path, int64_t opset, GraphReader* outer = nullptr)
      : path_(path),
        opset_(opset),
        outer_(outer),
        depth_(outer != nullptr ? outer->depth_ + 1 : 0) {}

  Graph read(onnx::Graph& proto) {
    if (!proto.sparse_initializer().empty())
      fail(DLCORE_UNSUPPORTED, "sparse weights are not supported");
    for (onnx::Tensor& stored : *proto.mutable_initializer()) {
      const std::string name = stored.name();
      Tensor tensor = within("weights '" + name + "'", [&] { return take_tensor(stored, path_); });
      graph_.names[define(name, std::move(tensor))] = name;
    }
    for (const onnx::ValueInfo& input : proto.input()) {
      // Old files list the weights among the inputs.
      const auto known = ids_.find(input.name());
      if (known != ids_.end() && graph_.is_constant(known->second)) continue;
      graph_.inputs.push_back(within("input '" + input.name() + "'", [&] {
        // A body may leave out the types of its inputs.
        if (!input.type().has_tensor_type() &&
            (outer_ == nullptr || input.type().ByteSizeLong() > 0)) {
          fail(DLCORE_UNSUPPORTED,
               "it is not a tensor; sequences, maps and optional values are not supported");
        }
        return make_port(input, define(input.name()));
      }));
    }
    for (const onnx::Node& node : proto.node()) {
      for (const std::string& name : node.output()) {
        if (!name.empty()) define(name);
      }
    }
    std::vector<Node> nodes;
    for (onnx::Node& node : *proto.mutable_node()) nodes.push_back(read_node(node));
    graph_.nodes = in_running_order(std::move(nodes), graph_.values.size());
    for (const onnx::ValueInfo& output : proto.output()) {
      graph_.outputs.push_back(within("output '" + output.name() + "'",
                                      [&] { return make_port(output, find(output.name())); }));
    }
    require(!graph_.outputs.empty(), "the graph has no outputs");
    return std::move(graph_);
  }

 private:
  ValueId define(const std::string& name, Tensor tensor = {}) {
    const ValueId id = graph_.add_value(std::move(tensor));
    require(ids_.emplace(name, id).second, "'", name, "' is defined twice");
    return id;
  }

  // A name from outside a body becomes one more input of it.
  ValueId find(const std::string& name) {
    if (const auto found = ids_.find(name); found != ids_.end()) return found->second;
    require(outer_ != nullptr, "nothing defines '", name, "'");
    captured_.push_back(outer_->find(name));
    graph_.inputs.push_back({name, define(name), DLCORE_NO_TYPE, std::nullopt});
    ++graph_.captured;
    return graph_.inputs.back().value;
  }

  static Port make_port(const onnx::ValueInfo& info, ValueId id) {
    const onnx::ValueInfo::TensorType& declared = info.type().tensor_type();
    Port port = {info.name(), id, DLCORE_NO_TYPE, std::nullopt};
    if (declared.elem_type() != 0) port.type = type_from_onnx(declared.elem_type());
    if (!declared.has_shape()) return port;
    Shape shape;
    Shape fixed;
    for (const onnx::ValueInfo::Dimension& dimension : declared.shape().dim()) {
      const bool is_free = !dimension.has_dim_value() || dimension.dim_value() < 0;
      shape.push_back(is_free ? -1 : dimension.dim_value());
      fixed.push_back(is_free ? 1 : dimension.dim_value());
    }
    element_count(fixed);
    port.shape = shape;
    return port;
  }

  Attribute read_attribute(onnx::Attribute& proto) const {
    // Writers that use proto3 leave out a value of zero, and the oldest leave out the kind.
    const std::string& name = proto.name();
    if (proto.has_f() || proto.type() == onnx::Attribute::FLOAT) return {name, proto.f()};
    if (proto.has_i() || proto.type() == onnx::Attribute::INT) return {name, int64_t{proto.i()}};
    if (proto.has_t()) return {name, take_tensor(*proto.mutable_t(), path_)};
    if (!proto.floats().empty() || proto.type() == onnx::Attribute::FLOATS) {
      return {name, Tensor::of(std::vector<float>(proto.floats().begin(), proto.floats().end()))};
    }
    if (!proto.ints().empty() || proto.type() == onnx::Attribute::INTS) {
      return {name, Ints(proto.ints().begin(), proto.ints().end())};
    }
    // A list of names, such as LSTM's activations, becomes one text with commas.
    std::string text = proto.s();
    for (const std::string& each : proto.strings()) text += (text.empty() ? "" : ",") + each;
    return {name, text};
  }

  // Appends the values that the body captures to `captured`.
  Attribute read_body(onnx::Attribute& proto, std::vector<ValueId>& captured) {
    const std::string& name = proto.name();
    require(name == "body" || name == "then_branch" || name == "else_branch", "attribute '", name,
            "' cannot be a graph");
    if (depth_ == kMostNesting) {
      fail(DLCORE_UNSUPPORTED, "If, Loop and Scan may be nested at most ", kMostNesting, " deep");
    }
    GraphReader reader(path_, opset_, this);
    Graph body = reader.read(*proto.mutable_g());
    captured.insert(captured.end(), reader.captured_.begin(), reader.captured_.end());
    return {name, std::move(body)};
  }

  Node read_node(onnx::Node& proto) {
    const std::string& name =
        proto.name().empty() && !proto.output().empty() ? proto.output(0) : proto.name();
    Node node = make_node(operator_name(proto), proto.op_type() + " '" + name + "'", {}, {});
    node.opset = opset_;
    within(node.label, [&] {
      const auto resolve = [&](const auto& names, std::vector<ValueId>& ids) {
        for (const std::string& each : names) ids.push_back(each.empty() ? kAbsent : find(each));
        if (node.is("Split") || node.is("Loop")) return;  // how many there are matters
        while (!ids.empty() && ids.back() == kAbsent) ids.pop_back();
      };
      resolve(proto.input(), node.inputs);
      resolve(proto.output(), node.outputs);
      // These may leave out their first output, which the passes expect every node to have.
      const bool is_recurrent = node.is("RNN") || node.is("GRU") || node.is("LSTM") ||
                                node.is("com.microsoft.DynamicQuantizeLSTM");
      if (is_recurrent && !node.outputs.empty() && node.outputs[0] == kAbsent)
        node.outputs[0] = graph_.add_value();
      std::vector<ValueId> captured;
      for (onnx::Attribute& attribute : *proto.mutable_attribute()) {
        node.attributes.push_back(attribute.has_g() ? read_body(attribute, captured)
                                                    : read_attribute(attribute));
      }
      check_signature(node);
      node.inputs.insert(node.inputs.end(), captured.begin(), captured.end());
    });
    return node;
  }

  const std::string& path_;
  int64_t opset_;
  GraphReader* outer_;
  int depth_;
  std::vector<ValueId> captured_;  // the outer graph's values, in the order of their ports
  Graph graph_;
  std::unordered_map<std::string, ValueId> ids_;
};

}  // namespace

const char* protobuf_version() {
  constexpr int kVersion = GOOGLE_PROTOBUF_VERSION;
  static const std::string text =
      join({kVersion / 1000000, ".", kVersion / 1000 % 1000, ".", kVersion % 1000});
  return text.c_str();
}

Graph read_onnx(const File& file, Selection& selection) {
  onnx::Model model;
  require(parse(file, model) && model.has_graph(),
          "not an ONNX model, or a damaged or incomplete one");
  int64_t opset = model.ir_version() < 3 ? 1 : 0;
  for (const onnx::OperatorSet& entry : model.opset_import()) {
    if (is_standard(entry.domain())) opset = entry.version();
  }
  if (opset > kNewestOpset) {
    fail(DLCORE_UNSUPPORTED, "the model uses ONNX opset ", opset,
         ", and this release knows opsets up to ", kNewestOpset, "; export it for an older one");
  }
  keep_selected(*model.mutable_graph(), selection);
  require_operators(model.graph());
  require(opset > 0, "the model names no ONNX opset; the file may be incomplete");
  Graph graph = GraphReader(file.path(), opset).read(*model.mutable_graph());
  for (const Port& port : graph.inputs) {
    require(port.type != DLCORE_NO_TYPE, "input '", port.name, "' has no element type");
  }
  return graph;
}

Names onnx_data_files(const File& file) {
  onnx::Model model;
  std::set<std::string> locations;
  if (parse(file, model)) list_locations(model.graph(), locations);
  const std::filesystem::path folder = os::path_of(file.path()).parent_path();
  Names paths;
  for (const std::string& location : locations)
    paths.push_back((folder / os::path_of(location)).string());
  return paths;
}

Tensor read_onnx_tensor(const File& file) {
  onnx::Tensor proto;
  require(parse(file, proto) && proto.data_type() != 0, "neither a .npy file nor an ONNX tensor");
  return take_tensor(proto, file.path());
}

}  // namespace dlcore
