. "$SRC/../common.sh"
pip_environment
wheels numpy==2.1.3 pillow==11.0.0 PyYAML==6.0.2
env/bin/python -m compileall -q -b -x /tests/ $site/{numpy,PIL,yaml}
find $site/{numpy,PIL,yaml} -name '*.py' -delete
