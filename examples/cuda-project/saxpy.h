#pragma once

#include <string>
#include <vector>

// Computes y += a * x on the GPU. Without one, the CPU runs the same kernel body.
// Returns where it ran; throws std::runtime_error if a GPU is there and fails.
std::string saxpy(float a, const std::vector<float>& x, std::vector<float>& y);
