. "$SRC/../common.sh"
pip_environment
echo 'syntax = "proto3"; message Graph { string name = 1; }' >graph.proto
for name in exporter importer; do
  project $name
  protoc --cpp_out=$name graph.proto
  extension $name native.cc "libraries=['protobuf']"
  native_module >$name/native.cc <<'END'
#include "graph.pb.cc"
static void start() {}
END
done
CXXFLAGS='-O1 -g0 -fvisibility=hidden' build exporter importer
env/bin/python -B -c 'import importer'
