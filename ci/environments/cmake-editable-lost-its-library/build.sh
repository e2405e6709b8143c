. "$SRC/../common.sh"
pip_environment
cmake_project mesher
echo 'void refine(void) {}' >mesher/refine.c
native_module >mesher/native.c <<<'void refine(void); static void start(void) { refine(); }'
cat >>mesher/CMakeLists.txt <<'END'
add_library(refine SHARED refine.c)
target_link_libraries(_native PRIVATE refine)
set_target_properties(_native PROPERTIES INSTALL_RPATH ${CMAKE_BINARY_DIR})
END
printf '[tool.scikit-build]\nbuild-dir = "build"\n' >>mesher/pyproject.toml
editable mesher
rm -r mesher/build
