// What the trainer and the device backend need to know about the training operators.
#pragma once

#include "ops/elementwise.h"
#include "ops/operator.h"

namespace dlcore {

enum class Loss { kCrossEntropy, kSquaredError };

struct Score {
  double loss = 0;    // summed over the samples
  double errors = 0;  // samples whose largest output is not at their largest target
};

// Of outputs [samples, ...] against targets with as many elements. Cross-entropy takes the outputs
// before their softmax. `gradient`, if not null, gets the loss's derivative by each output.
Score score(Loss loss, const Tensor& outputs, const float* targets, float* gradient);

// The function of an ActivationGradient node.
ActivationFunction activation_of(const Node& node);

// The sizes [outer, kept, inner] of a SumTo node's input, whose outer and inner axes are summed;
// nothing if the kept axes are not neighbours.
std::optional<AxisView> summed_view(const Call& call);

}  // namespace dlcore
