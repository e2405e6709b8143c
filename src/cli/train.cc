#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/system.h"

namespace cli {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr const char* kTrainerOptions[] = {
    "weights", "data",  "test-data", "batch",  "rate", "momentum",     "seed",
    "loss",    "scale", "threads",   "device", "mean", "weight-decay", "staleness"};

// Open MPI, MPICH and Slurm each tell a process how many were started with it.
bool has_other_ranks() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* count = std::getenv(name);
    if (count != nullptr && std::string(count) != "1") return true;
  }
  return false;
}

Owned<dlcore_trainer> create_trainer(const Options& options) {
  std::vector<std::string> words = {"mpi", has_other_ranks() ? "yes" : "no", "1bitsgd",
                                    options.has("1bitsgd") ? "yes" : "no"};
  if (options.has("asgd")) words.insert(words.end(), {"asgd", "yes"});
  for (const char* name : kTrainerOptions) {
    if (options.has(name)) words.insert(words.end(), {name, options.text(name)});
  }
  for (const std::string& name : options.all("select")) words.insert(words.end(), {"select", name});
  return make(dlcore_trainer_release, dlcore_trainer_create, options.operands()[0].c_str(),
              null_terminated(words).data());
}

// Hours of training should not end in "no such directory".
void require_writable(const fs::path& path) {
  const fs::path folder = fs::absolute(path).parent_path();
  if (fs::is_directory(path) || !fs::is_directory(folder) || !may_write_in(folder)) {
    throw Failure(kBadUsage, "cannot write a file at " + printable(path.string()));
  }
}

// --save may replace the ONNX model that training starts from, but no other input.
void refuse_to_overwrite_inputs(const fs::path& save, const Options& options) {
  if (save.extension() == ".prototxt" || save.extension() == ".caffemodel")
    throw Failure(kBadUsage, "--save writes ONNX, so do not call it " + printable(save.string()));
  const fs::path model = fs::u8path(options.operands()[0]);
  for (const fs::path& input :
       {fs::u8path(options.text("data")), fs::u8path(options.text("test-data")),
        fs::u8path(options.text("weights")), fs::u8path(options.text("mean")), model}) {
    std::error_code absent;
    const bool in_data_folder =
        fs::exists(save) && fs::equivalent(fs::absolute(save).parent_path(), input, absent);
    if (save.extension() != ".onnx" && (in_data_folder || fs::equivalent(save, input, absent)))
      throw Failure(kBadUsage, "--save would overwrite the input " + printable(save.string()));
  }
}

// Prints progress, on the first rank only.
class Reporter {
 public:
  Reporter(const dlcore_trainer* trainer, int epochs)
      : trainer_(trainer),
        epochs_(epochs),
        prints_(figure("rank") == 0),
        live_(prints_ && isatty(STDERR_FILENO) != 0) {}

  double figure(const char* name) const { return dlcore_trainer_figure(trainer_, name); }
  bool prints() const { return prints_; }

  void begin() const {
    if (!prints_) return;
    std::printf("%.0f parameters, %.0f samples, %.0f rank(s)", figure("parameters"),
                figure("samples"), figure("ranks"));
    if (figure("scale") != 1) std::printf("; the input is scaled by 1/%g", 1 / figure("scale"));
    if (figure("steps") > 0) std::printf("; resuming after step %.0f", figure("steps"));
    std::printf("\n");
    std::fflush(stdout);
  }

  void step(int64_t epoch, int64_t done, int64_t total) {
    if (!live_ || Clock::now() - shown_ < std::chrono::milliseconds(200)) return;
    shown_ = Clock::now();
    std::fprintf(stderr, "epoch %d/%d  %3d%%  loss %.4f\r", static_cast<int>(epoch), epochs_,
                 static_cast<int>(100 * done / total), figure("loss"));
  }

  void end_epoch(int64_t epoch) {
    if (!prints_) return;
    if (live_) std::fputs("\033[K", stderr);
    std::printf("epoch %d/%d", static_cast<int>(epoch), epochs_);
    for (const auto& [name, label] :
         {std::pair("loss", "loss"), std::pair("test-loss", "test loss")}) {
      if (!std::isnan(figure(name))) std::printf("  %s %.4f", label, figure(name));
    }
    if (!std::isnan(figure("test-error")))
      std::printf("  test error %.2f%%", 100 * figure("test-error"));
    const std::chrono::duration<double> taken =
        Clock::now() - std::exchange(epoch_start_, Clock::now());
    std::printf("  %.1f s\n", taken.count());
    std::fflush(stdout);
  }

  void end() const {
    if (!std::isnan(figure("staleness"))) {
      std::printf(
          "rank 0 took %.0f batches, with staleness up to %.0f (the bound is %.0f), and computed "
          "%.0f again\n",
          figure("own-batches"), figure("staleness"), figure("staleness-bound"),
          figure("recomputed"));
    } else if (figure("ranks") > 1) {
      std::printf("each rank sent %.0f bytes\n", figure("bytes-sent"));
    }
  }

 private:
  const dlcore_trainer* trainer_;
  int epochs_;
  bool prints_;
  bool live_;
  Clock::time_point shown_;
  Clock::time_point epoch_start_ = Clock::now();
};

}  // namespace

void train(int argc, char** argv) {
  std::vector<std::string> known = {
      "save=", "epochs=", "checkpoint=", "checkpoint-every=", "1bitsgd", "asgd", "select="};
  for (const char* name : kTrainerOptions) known.push_back(std::string(name) + '=');
  const Options options(argc, argv, known);
  const std::string save = options.text("save");
  if (options.operands().empty())
    throw Failure(kBadUsage, "train needs a model (see dlcore --help)");
  if (options.text("data").empty()) throw Failure(kBadUsage, "train needs --data PATH");
  if (save.empty()) throw Failure(kBadUsage, "train needs --save FILE.onnx");
  refuse_to_overwrite_inputs(fs::u8path(save), options);
  const int epochs = options.count("epochs", 15, 0);
  const int interval = options.count("checkpoint-every", 1000, 1);
  const std::string checkpoint =
      options.has("checkpoint") ? options.text("checkpoint") : save + ".checkpoint";
  const Owned<dlcore_trainer> owned = create_trainer(options);
  dlcore_trainer* trainer = owned.get();
  Reporter reporter(trainer, epochs);
  if (reporter.prints())
    require_writable(fs::u8path(save)), require_writable(fs::u8path(checkpoint));
  if (fs::exists(fs::u8path(checkpoint)))
    check(dlcore_trainer_load_checkpoint(trainer, checkpoint.c_str()));
  if (reporter.figure("ranks") > 1) explain_termination();
  reporter.begin();

  const auto per_epoch = static_cast<int64_t>(reporter.figure("steps-per-epoch"));
  const auto resumed = static_cast<int64_t>(reporter.figure("steps"));
  if (resumed > epochs * per_epoch)
    throw Failure(kBadUsage,
                  printable(checkpoint) + " is already past epoch " + std::to_string(epochs));
  for (int64_t step = resumed + 1; step <= epochs * per_epoch; ++step) {
    check(dlcore_trainer_step(trainer));
    reporter.step((step - 1) / per_epoch + 1, step % per_epoch, per_epoch);
    const bool ends_epoch = step % per_epoch == 0;
    if (ends_epoch || step % interval == 0)
      check(dlcore_trainer_save_checkpoint(trainer, checkpoint.c_str()));
    if (ends_epoch && reporter.figure("test-samples") > 0) check(dlcore_trainer_test(trainer));
    if (ends_epoch) reporter.end_epoch(step / per_epoch);
  }
  check(dlcore_trainer_save_model(trainer, save.c_str()));
  if (!reporter.prints()) return;
  if (!options.has("checkpoint")) fs::remove(fs::u8path(checkpoint));
  reporter.end();
  std::printf("saved %s\n", printable(save).c_str());
}

}  // namespace cli
