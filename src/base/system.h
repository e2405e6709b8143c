// What differs between operating systems: system_linux.cc and system_windows.cc each define these.
// Paths are UTF-8 on Windows too, and files are binary. A failure returns -1 or false, with errno.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace dlcore::os {

// Use this for every path: on Windows, path's own constructor does not read UTF-8.
std::filesystem::path path_of(const std::string& text);

int open_for_reading(const std::string& path);
int open_for_writing(const std::string& path);
// A file that is gone once it is closed. `place` becomes what a message should call it.
int open_temporary(std::string& place);

// -1 unless it is a regular file.
int64_t regular_size(int descriptor);
// These two may do only a part, and return its size. Threads may share a descriptor for reading.
int64_t read_at(int descriptor, int64_t offset, int64_t count, void* to);
int64_t write_some(int descriptor, const void* from, int64_t count);
bool flush_to_disk(int descriptor);

// In one step, whether or not `to` exists.
bool replace_file(const std::string& from, const std::string& to);
void remove_file(const std::string& path);
// With links followed. Throws filesystem_error.
std::filesystem::path real_path(const std::filesystem::path& path);

// No other running thread on this machine has the same.
int64_t thread_id();
int usable_cpus();
// On a multiple of 64 bytes. Null if there is no room.
std::shared_ptr<void> allocate_aligned(int64_t bytes);

}  // namespace dlcore::os
