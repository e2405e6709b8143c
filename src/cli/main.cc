#include <getopt.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "cli/cli.h"

namespace cli {
namespace {

constexpr const char* kUsage = R"(usage: dlcore info [MODEL [--weights FILE]] [--format text|json]
       dlcore run MODEL [--weights FILE] --input [NAME=]FILE... [options]
       dlcore train MODEL [--weights FILE] --data PATH --save FILE.onnx [options]

info   describes this build, or a model's inputs and outputs
run    evaluates an ONNX model, or a Caffe prototxt with its weights
train  trains either kind, alone or under mpirun, and saves it as ONNX

options of run:
  --input [NAME=]FILE   .npy, an ONNX tensor (.pb) or an image; unnamed ones go in graph order
  --output-dir DIR      write output_0.npy, output_1.npy, ... there
  --top N               show each output's N largest values (default 5)
  --threads N           default: one for each usable CPU
  --repeat N            run N times, and report the time that a run takes
  --device cpu|cuda
  --kernels fast|blas|reference
an image becomes RGB in 0..255 at the model's size, then (pixel * scale - mean) / std:
  --scale X  --mean X[,X,X]  --std X[,X,X]  --bgr

options of train (and --threads, --device):
  --data PATH           IDX images, CNTK text, a list of images, or a folder with such files
  --test-data FILE      measured after each epoch; found by itself in a folder
  --epochs N  --batch N  --seed N     default 15, 64 and 0
  --rate X[*EPOCHS],...      for each sample; default 0.001*5,0.0005
  --momentum X[*EPOCHS],...  default 0*5,0.9394
  --loss cross-entropy|squared   default: squared if the output has the input's size
  --scale X             multiplies the input; default 1/256 unless the model scales it
  --checkpoint FILE     resumed from if it exists; default FILE.onnx.checkpoint, removed at the end
  --checkpoint-every N  steps between checkpoints, beside one each epoch (default 1000)
  --1bitsgd             ranks exchange one bit a gradient

exit status: 0 done, 1 the model or its inputs cannot be run, 2 bad usage or an unusable file
)";

struct HelpWanted : std::exception {};

[[noreturn]] void reject(const std::string& name, const std::string& wanted,
                         const std::string& value) {
  throw Failure(kBadUsage, "--" + name + " takes " + wanted + ", not '" + printable(value) + "'");
}

void dispatch(int argc, char** argv) {
  const std::string command = argc > 1 ? argv[1] : "";
  if (command == "info") return info(argc - 1, argv + 1);
  if (command == "run") return run(argc - 1, argv + 1);
  if (command == "train") return train(argc - 1, argv + 1);
  if (command == "--help" || command == "-h" || command == "help") throw HelpWanted();
  if (command != "--version") {
    throw Failure(kBadUsage, (command.empty() ? "no command"
                                              : "unknown command '" + printable(command) + "'") +
                                 "; the commands are info, run and train (see dlcore --help)");
  }
  std::printf("dlcore %s\n", dlcore_property("version"));
}

}  // namespace

void check(dlcore_status status) {
  if (status == DLCORE_OK) return;
  const bool impossible = status == DLCORE_INVALID_MODEL || status == DLCORE_INVALID_TENSOR ||
                          status == DLCORE_UNSUPPORTED;
  throw Failure(impossible ? kImpossible : kBadUsage, dlcore_last_error());
}

Options::Options(int argc, char** argv, const std::vector<std::string>& known) {
  constexpr int kOperand = 1;
  constexpr int kFirstOption = 256;
  std::vector<std::string> names;
  names.reserve(known.size());
  std::vector<option> table = {{"help", no_argument, nullptr, 'h'}};
  for (const std::string& entry : known) {
    const int code = kFirstOption + static_cast<int>(names.size());
    names.push_back(entry.substr(0, entry.find('=')));
    table.push_back({names.back().c_str(), entry.back() == '=' ? required_argument : no_argument,
                     nullptr, code});
  }
  table.push_back({});
  for (int code; (code = getopt_long(argc, argv, "-:h", table.data(), nullptr)) != -1;) {
    if (code == 'h') throw HelpWanted();
    if (code == kOperand) {
      // Once the model is named, --input takes any number of files.
      const bool continues =
          !operands_.empty() && !given_.empty() && given_.back().first == "input";
      continues ? void(given_.emplace_back("input", optarg)) : operands_.push_back(optarg);
    } else if (code >= kFirstOption) {
      given_.emplace_back(names[code - kFirstOption], optarg != nullptr ? optarg : "");
    } else {
      const bool is_short = optopt > 0 && optopt < kFirstOption;
      const std::string word =
          printable(is_short ? std::string{'-', static_cast<char>(optopt)} : argv[optind - 1]);
      throw Failure(kBadUsage, code == ':' ? word + " needs a value"
                                           : "unknown option " + word + " (see dlcore --help)");
    }
  }
  operands_.insert(operands_.end(), argv + optind, argv + argc);
  if (operands_.size() > 1)
    throw Failure(kBadUsage, "unexpected argument '" + printable(operands_[1]) + "'");
}

std::vector<std::string> Options::all(const std::string& name) const {
  std::vector<std::string> values;
  for (const auto& [key, value] : given_) {
    if (key == name) values.push_back(value);
  }
  return values;
}

std::string Options::text(const std::string& name) const {
  return has(name) ? all(name).back() : "";
}

std::string Options::choice(const std::string& name,
                            const std::vector<std::string>& choices) const {
  if (!has(name)) return choices[0];
  std::string wanted;
  for (const std::string& choice : choices) {
    if (choice == text(name)) return choice;
    wanted += (wanted.empty() ? "" : " or ") + choice;
  }
  reject(name, wanted, text(name));
}

int Options::count(const std::string& name, int fallback, int least) const {
  if (!has(name)) return fallback;
  const std::string digits = text(name);
  const char* end = digits.data() + digits.size();
  int value = least - 1;
  if (std::from_chars(digits.data(), end, value).ptr != end || value < least) {
    reject(name, "a whole number from " + std::to_string(least), digits);
  }
  return value;
}

std::vector<float> Options::numbers(const std::string& name, float fallback) const {
  if (!has(name)) return {fallback};
  std::string list = text(name);
  std::vector<float> values;
  for (char* at = list.data();; ++at) {
    const char* start = at;
    float value = std::strtof(start, &at);
    if (at != start && *at == '/') value /= std::strtof(at + 1, &at);
    if (at == start || !std::isfinite(value) || (*at != ',' && *at != '\0')) {
      reject(name, "numbers between commas", list);
    }
    values.push_back(value);
    if (*at == '\0') return values;
  }
}

Owned<dlcore_model> load_model(const Options& options, uint32_t flags) {
  if (options.operands().empty()) throw Failure(kBadUsage, "name a model (see dlcore --help)");
  const std::string weights = options.text("weights");
  return make(dlcore_model_release, dlcore_model_load, options.operands()[0].c_str(),
              weights.empty() ? nullptr : weights.c_str(), flags);
}

std::string printable(std::string name) {
  const auto is_control = [](unsigned char byte) { return byte < ' ' || byte == 127; };
  std::replace_if(name.begin(), name.end(), is_control, '?');
  return name;
}

std::string describe(dlcore_type type, int rank, const int64_t* dims) {
  std::string text = dlcore_type_name(type);
  if (rank < 0) return text + " of any shape";
  text += " [";
  for (int axis = 0; axis < rank; ++axis) {
    if (axis > 0) text += ", ";
    text += dims[axis] < 0 ? "?" : std::to_string(dims[axis]);
  }
  return text + "]";
}

}  // namespace cli

int main(int argc, char** argv) {
  try {
    cli::dispatch(argc, argv);
  } catch (const cli::HelpWanted&) {
    std::fputs(cli::kUsage, stdout);
  } catch (const cli::Failure& failure) {
    std::fprintf(stderr, "dlcore: %s\n", failure.what());
    return failure.status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "dlcore: %s\n", error.what());
    return cli::kBadUsage;
  }
  if (std::fflush(stdout) == 0) return cli::kSuccess;
  std::perror("dlcore: standard output");
  return cli::kBadUsage;
}
