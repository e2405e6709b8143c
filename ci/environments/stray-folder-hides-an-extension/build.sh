. "$SRC/../common.sh"
pip_environment
wheels ujson==5.10.0
mkdir $site/ujson
touch $site/ujson/__init__.py
echo 'def dumps(value: object) -> str: ...' >$site/ujson/__init__.pyi
