. "$SRC/../common.sh"
uv_environment
wheels numexpr==2.8.7 numpy==2.1.3
project survey 'numpy>=2'
echo 'from numpy import trapezoid' >survey/src/survey/__init__.py
build survey
