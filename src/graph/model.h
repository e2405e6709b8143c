// A Model is a graph made ready to run, and never changes. A Session holds what a run changes.
#pragma once

#include <memory>
#include <vector>

#include "cpu/workspace.h"
#include "graph/graph.h"

namespace dlcore {

enum class Tuning {
  kReference,
  kAsGiven,  // no passes, because a trainer changes the constants between runs
  kBlas,
  kFull,
};

enum class Processor { kCpu, kCuda, kSimulatedCuda };

class Offload;
struct Call;

struct Model {
  Model(Graph loaded, Tuning tuning, Processor processor);

  Graph graph;
  Tuning tuning;
  Processor processor;
  // For each node, the values that nothing reads after it: their buffers go back to the pool.
  std::vector<std::vector<ValueId>> expiring;
};

class Session {
 public:
  Session(std::shared_ptr<const Model> model, int threads);
  ~Session();

  const Model& model() const { return *model_; }
  // Shapes are worked out node by node on every run, so inputs may change size at no extra cost.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);

 private:
  const Tensor& value(ValueId id) const;
  void run_node(size_t position);
  void compute(Call& call, bool first_is_spare);
  void forget_values();

  std::shared_ptr<const Model> model_;
  Workspace workspace_;
  std::vector<Tensor> values_;
  std::unique_ptr<Offload> offload_;  // null on the CPU
};

}  // namespace dlcore
