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

struct Model {
  Model(Graph loaded, Tuning tuning);

  Graph graph;
  bool reference;
  // For each node, the values that nothing reads after it: their buffers go back to the pool.
  std::vector<std::vector<ValueId>> expiring;
};

class Session {
 public:
  Session(std::shared_ptr<const Model> model, int threads);

  const Model& model() const { return *model_; }
  // Shapes are worked out node by node on every run, so inputs may change size at no extra cost.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);

 private:
  const Tensor& value(ValueId id) const;
  void run_node(size_t position);

  std::shared_ptr<const Model> model_;
  Workspace workspace_;
  std::vector<Tensor> values_;
};

}  // namespace dlcore
