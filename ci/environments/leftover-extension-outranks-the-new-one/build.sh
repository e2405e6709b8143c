. "$SRC/../common.sh"
pip_environment
wheels psutil==6.1.0
unpack older psutil==5.9.4
mv older/psutil/_psutil_linux.abi3.so $site/psutil/_psutil_linux.cpython-311-x86_64-linux-gnu.so
rm -r older
