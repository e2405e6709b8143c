#include <cstdio>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/system.h"

namespace cli {
namespace {

constexpr const char* kUsage = R"(usage: dlcore info [MODEL [--weights FILE]] [--format text|json]
       dlcore run MODEL [--weights FILE] --input [NAME=]FILE... [options]
       dlcore convert MODEL [--weights FILE] OUT.onnx
       dlcore train MODEL [--weights FILE] --data PATH --save FILE.onnx [options]

info     describes this build, or a model's inputs and outputs
run      evaluates an ONNX or CNTK model, or a Caffe prototxt with its weights
convert  writes any of them as ONNX
train    trains a model, alone or under mpirun, and saves it as ONNX

option of all four:
  --select NAME         keep only this output or inner value, and what it needs; may be repeated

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
  --weight-decay X[*EPOCHS],...   adds X times each weight to each sample's gradient
  --loss cross-entropy|squared   default: squared if the output has the input's size
  --mean X[,X,X]|FILE   is subtracted from the input before --scale; FILE is .npy or .binaryproto
  --scale X             multiplies the input; default 1/256 unless the model scales it
  --checkpoint FILE     resumed from if it exists; default FILE.onnx.checkpoint, removed at the end
  --checkpoint-every N  steps between checkpoints, beside one each epoch (default 1000)
  --1bitsgd             ranks exchange one bit a gradient
  --asgd                ranks take whole batches, and do not wait for each other
  --staleness N         the most updates that an --asgd gradient may miss; default 4 for each rank

exit status: 0 done, 1 the model or its inputs cannot be run, 2 bad usage or an unusable file
)";

void dispatch(int argc, char** argv) {
  const std::string command = argc > 1 ? argv[1] : "";
  if (command == "info") return info(argc - 1, argv + 1);
  if (command == "run") return run(argc - 1, argv + 1);
  if (command == "convert") return convert(argc - 1, argv + 1);
  if (command == "train") return train(argc - 1, argv + 1);
  if (command == "--help" || command == "-h" || command == "help") throw HelpWanted();
  if (command != "--version") {
    throw Failure(
        kBadUsage,
        (command.empty() ? "no command" : "unknown command '" + printable(command) + "'") +
            "; the commands are info, run, convert and train (see dlcore --help)");
  }
  std::printf("dlcore %s\n", dlcore_property("version"));
}

}  // namespace

}  // namespace cli

int main(int argc, char** argv) {
  try {
    cli::use_utf8(argc, argv);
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
