#!/bin/sh
# windows-protobuf.sh FOLDER: build a static protobuf for MinGW-w64, and install it there.
# No distribution packages one, and conda-forge's is for MSVC's C++ ABI. The source is that of the
# distribution's own package, so it is of the same release as protoc, and apt checks its signature.
set -eu
folder=$1
host=x86_64-w64-mingw32
unset CC CXX CPPFLAGS CFLAGS CXXFLAGS LDFLAGS CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH DESTDIR MAKEFLAGS

[ ! -f "$folder/lib/libprotobuf.a" ] || exit 0
mkdir -p "$(dirname "$folder")"
work=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
cd "$work"

quietly() {
  "$@" >log 2>&1 || { tail -n 20 log >&2; exit 1; }
}

# The machine's repositories, as sources, in lists of our own: apt's settings stay as they are.
mkdir -p lists/partial cache repositories
for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources; do
  [ ! -f "$file" ] ||
    sed 's/^deb[[:space:]]/deb-src /; s/^Types:.*/Types: deb-src/' "$file" >"repositories/${file##*/}"
done
apt_get() {
  apt-get -q -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$PWD/repositories" \
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache" "$@"
}
echo "fetching the source of protobuf"
apt_get update >log 2>&1 || true  # a repository may have no sources
quietly apt_get source --only-source protobuf

echo "compiling protobuf for $host, which takes a few minutes"
quietly cmake -S protobuf-*/ -B build -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_C_COMPILER=$host-gcc-posix -DCMAKE_CXX_COMPILER=$host-g++-posix \
  -DCMAKE_CXX_FLAGS_RELEASE='-O2 -DNDEBUG' -DCMAKE_INSTALL_PREFIX="$folder" \
  -DCMAKE_INSTALL_LIBDIR=lib -Dprotobuf_BUILD_TESTS=OFF -Dprotobuf_BUILD_PROTOC_BINARIES=OFF \
  -Dprotobuf_WITH_ZLIB=OFF
quietly cmake --build build --parallel "$(nproc)"
quietly env DESTDIR="$PWD/stage" cmake --install build
# The folder exists only once it is complete. Another run may have got there first.
[ -f "$folder/lib/libprotobuf.a" ] || mv -T "stage$folder" "$folder"
