. "$SRC/../common.sh"
pip_environment
wheels numpy==2.1.3 pandas==2.2.3 lxml==5.3.0 tzdata==2024.2 \
  python-dateutil==2.9.0.post0 six==1.16.0 pytz==2024.2
find $site -depth -type d \( -name tests -o -name include -o -name __pycache__ \) -exec rm -r {} +
find $site -regex '.*\.\(h\|c\|a\|pyi\|pyx\|pxd\|pxi\)' -delete
