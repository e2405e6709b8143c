. "$SRC/../common.sh"
pip_environment
wheels pandas==2.2.3 numpy==2.1.3 python-dateutil==2.9.0.post0 six==1.16.0 pytz==2024.2
project report 'numpy<2'
echo 'from numpy import mean' >report/src/report/__init__.py
build report
