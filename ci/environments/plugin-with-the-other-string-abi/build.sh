. "$SRC/../common.sh"
pip_environment
project engine
library g++ engine/src/engine/libengine.so -D_GLIBCXX_USE_CXX11_ABI=0 <<'END'
#include <string>
namespace engine { void announce(const std::string&) {} }
END
cat >engine/src/engine/__init__.py <<'END'
import ctypes, os
ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libengine.so"))
END
project filters engine
echo 'import engine' >filters/src/filters/__init__.py
extension filters native.cc "extra_link_args=['$PWD/engine/src/engine/libengine.so']"
native_module >filters/native.cc <<'END'
#include <string>
namespace engine { void announce(const std::string&); }
static void start() { engine::announce("filters"); }
END
build engine filters
