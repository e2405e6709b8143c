. "$SRC/../common.sh"
pip_environment
project player
project recorder
library gcc player/src/player/libcodec.so.1 <<<'void decode(void) {}'
library gcc recorder/src/recorder/libcodec.so.1 <<<'void decode(void) {} void encode_hdr(void) {}'
native_module >player/native.c <<<'void decode(void); static void start(void) { decode(); }'
native_module >recorder/native.c <<<'void encode_hdr(void); static void start(void) { encode_hdr(); }'
for name in player recorder; do
  extension $name native.c "extra_link_args=['src/$name/libcodec.so.1', '-Wl,-rpath,\$ORIGIN']"
done
build player recorder
env/bin/python -B -c 'import recorder, player'
