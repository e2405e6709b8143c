// The processes of a data-parallel job, and how they add up their gradients.
#pragma once

#include <cstdint>
#include <vector>

#include "train/mpi_module.h"

namespace dlcore {

class Ranks {
 public:
  // Without MPI, this process is the only rank.
  explicit Ranks(bool use_mpi);

  int64_t rank() const { return rank_; }
  int64_t size() const { return size_; }
  // What this rank has addressed to the others.
  int64_t bytes_sent() const { return bytes_sent_; }

  // Each rank ends with the same sum, bit for bit.
  void sum(std::vector<float>& values);
  // The same at one bit a value. What that loses is kept in `residuals` and sent with later values.
  void sum_one_bit(std::vector<float>& values, std::vector<float>& residuals);
  int64_t residual_count(int64_t value_count) const;
  // Every rank's values, one rank after another.
  std::vector<float> gather(const std::vector<float>& values);

 private:
  int64_t stripe_size(int64_t count, int64_t unit) const;
  void all_to_all(const void* pieces, int64_t bytes, void* received);
  void all_gather(const void* piece, int64_t bytes, void* received);

  const dlcore_mpi_functions* mpi_ = nullptr;
  int rank_ = 0;
  int size_ = 1;
  int64_t bytes_sent_ = 0;
};

}  // namespace dlcore
