. "$SRC/../common.sh"
pip_environment
wheels pybind11==2.13.6
for name in planner viewer; do
  project $name
  extension $name native.cc "include_dirs=['$PWD/$site/pybind11/include']"
  cat >$name/native.cc <<'END'
#include <pybind11/pybind11.h>
namespace geometry { struct Pose { double x; }; }
PYBIND11_MODULE(_native, module) { pybind11::class_<geometry::Pose>(module, "Pose"); }
END
done
CXXFLAGS='-O1 -g0 -fvisibility=hidden' build planner viewer
env/bin/python -B -c 'import viewer'
