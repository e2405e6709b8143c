#include "train/settings.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <system_error>

namespace dlcore {
namespace {

template <class Number>
Number parse(const std::string& option, std::string_view text, Number least, Number most,
             const char* wanted) {
  Number value = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end || !(value >= least && value <= most)) {
    fail(DLCORE_INVALID_ARGUMENT, option, " takes ", wanted, ", not '", std::string(text), "'");
  }
  return value;
}

bool choose(const std::string& option, const std::string& value, const char* yes, const char* no) {
  if (value != yes && value != no)
    fail(DLCORE_INVALID_ARGUMENT, option, " takes ", yes, " or ", no, ", not '", value, "'");
  return value == yes;
}

float parse_scale(std::string_view text) {
  const auto part = [](std::string_view digits) {
    return parse<float>("scale", digits, 1e-15F, 1e15F, "a positive number or fraction");
  };
  const size_t slash = text.find('/');
  return slash == text.npos ? part(text)
                            : part(text.substr(0, slash)) / part(text.substr(slash + 1));
}

}  // namespace

Schedule::Schedule(const std::string& option, std::string_view text) : text_(text) {
  const bool below_one = option == "momentum";
  const char* wanted = below_one ? "numbers from 0 to below 1, as in 0*5,0.9"
                                 : "numbers from 0, as in 0.001*5,0.0005";
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of(",:", start), text.size());
    const std::string_view stage = text.substr(start, end - start);
    const size_t star = stage.find('*');
    stages_.emplace_back(parse<float>(option, stage.substr(0, star), 0,
                                      below_one ? std::nextafter(1.0F, 0.0F) : 1e30F, wanted),
                         star == stage.npos ? 1
                                            : parse<int>(option, stage.substr(star + 1), 1,
                                                         INT32_MAX, "a number of epochs after *"));
    start = end + 1;
  }
}

float Schedule::at(int64_t epoch) const {
  for (const auto& [value, epochs] : stages_) {
    if ((epoch -= epochs) < 0) return value;
  }
  return stages_.back().first;
}

void Settings::set(const std::string& name, const std::string& value) {
  if (name == "weights") {
    network.weights_path = value;
  } else if (name == "data") {
    data = value;
  } else if (name == "test-data") {
    test_data = value;
  } else if (name == "device") {
    processor = value == "simulated-cuda"            ? Processor::kSimulatedCuda
                : choose(name, value, "cpu", "cuda") ? Processor::kCpu
                                                     : Processor::kCuda;
  } else if (name == "batch") {
    batch = parse<int>(name, value, 1, INT32_MAX, "a whole number from 1");
  } else if (name == "threads") {
    threads = parse<int>(name, value, 0, 1024, "a whole number from 0 to 1024");
  } else if (name == "seed") {
    network.seed = parse<uint64_t>(name, value, 0, UINT64_MAX, "a whole number from 0");
  } else if (name == "rate") {
    rate = {name, value};
  } else if (name == "momentum") {
    momentum = {name, value};
  } else if (name == "scale") {
    network.scale = parse_scale(value);
  } else if (name == "loss") {
    network.loss =
        choose(name, value, "cross-entropy", "squared") ? Loss::kCrossEntropy : Loss::kSquaredError;
  } else if (name == "mpi") {
    mpi = choose(name, value, "yes", "no");
  } else if (name == "1bitsgd") {
    one_bit = choose(name, value, "yes", "no");
    if (one_bit && !DLCORE_HAS_1BITSGD)
      fail(DLCORE_UNSUPPORTED, "this build has no one-bit SGD; configure it with --1bitsgd=yes");
  } else {
    fail(DLCORE_INVALID_ARGUMENT, "a trainer has no option '", name, "'");
  }
}

}  // namespace dlcore
