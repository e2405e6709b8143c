// What the command does differently on each operating system.
#pragma once

#include <filesystem>

namespace cli {

// Makes the arguments, and what the terminal expects, UTF-8, as the library's paths are.
// An argument then becomes a path by fs::u8path, and not by path's constructor.
void use_utf8(int& argc, char**& argv);
bool may_write_in(const std::filesystem::path& folder);
// When a rank dies, Open MPI and Slurm end the others with SIGTERM.
void explain_termination();

}  // namespace cli
