. "$SRC/../common.sh"
pip_environment
wheels psutil==6.1.0 ujson==5.10.0
echo 'PATCHED = True' >>$site/psutil/__init__.py
patchelf --set-rpath '$ORIGIN/../..' $site/ujson.*.so
