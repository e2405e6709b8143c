#pragma once

namespace dlcore {

// A symbol of dlcore/NAME.so, in the library's folder. A module is never unloaded: the libraries
// behind it start threads.
void* module_symbol(const char* name, const char* symbol);

}  // namespace dlcore
