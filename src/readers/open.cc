#include "readers/open.h"

#include <algorithm>
#include <filesystem>

#include "base/system.h"
#include "base/text.h"
#include "formats/npy.h"
#include "readers/gzip.h"
#include "readers/idx.h"
#include "readers/image_list.h"
#include "readers/text_format.h"

namespace dlcore {
namespace {

namespace fs = std::filesystem;

std::string find_one(const std::string& folder, std::initializer_list<std::string_view> prefixes) {
  std::vector<std::string> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(os::path_of(folder))) {
    const std::string name = lower_case(entry.path().filename().string());
    const auto starts = [&](std::string_view prefix) {
      return name.compare(0, prefix.size(), prefix) == 0;
    };
    const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
    const bool is_data = has("images") || has(".txt") || has(".lst") || has(".csv") || has(".tsv");
    // If both x and x.gz are there, take x.
    const bool is_unpacked_too = entry.path().extension() == ".gz" &&
                                 fs::is_regular_file(fs::path(entry).replace_extension());
    if (is_data && !is_unpacked_too && entry.is_regular_file() &&
        std::any_of(prefixes.begin(), prefixes.end(), starts)) {
      found.push_back(entry.path().string());
    }
  }
  std::sort(found.begin(), found.end());
  if (found.size() > 1)
    fail(DLCORE_INVALID_ARGUMENT, "both ", found[0], " and ", found[1],
         " could be the data; name one");
  return found.empty() ? "" : found[0];
}

}  // namespace

std::pair<std::string, std::string> find_data(const std::string& path) {
  try {
    if (!fs::is_directory(os::path_of(path))) return {path, ""};
    const std::string training = find_one(path, {"train"});
    if (training.empty())
      fail(DLCORE_INVALID_ARGUMENT, path,
           ": the folder has no train*images*, or train*.txt, .lst, .csv or .tsv");
    return {training, find_one(path, {"t10k", "test", "val"})};
  } catch (const fs::filesystem_error& error) {
    fail(DLCORE_IO_ERROR, path, ": ", error.code().message());
  }
}

std::unique_ptr<Dataset> open_dataset(const std::string& path) {
  std::unique_ptr<File> file = open_unpacked(path);
  require_data(file->head(4) != "PK\x03\x04", path,
               ": name a list of its images, with lines such as '",
               os::path_of(path).filename().string(), "@/0001.png<TAB>7'");
  require_data(!is_npy(*file), path,
               ": training reads IDX files, CNTK's text format and lists of images, not .npy");
  if (file->head(2) == std::string(2, '\0')) {
    std::unique_ptr<Dataset> images = open_idx(std::move(file));
    require_data(images->count() > 0, path, ": it has no samples");
    return images;
  }
  Lines lines(std::move(file));
  require_data(lines.count() > 0, path, ": it has no samples");
  const bool has_bars =
      lines.with_line(0, [](std::string_view text) { return text.find('|') != text.npos; });
  return has_bars ? open_text_format(std::move(lines)) : open_image_list(std::move(lines));
}

}  // namespace dlcore
