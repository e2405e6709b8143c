. "$SRC/../common.sh"
pip_environment 3.10
wheels pandas==2.2.3 numpy==1.21.6 tzdata==2024.2 python-dateutil==2.9.0.post0 six==1.16.0 pytz==2024.2
