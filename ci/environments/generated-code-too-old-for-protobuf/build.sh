. "$SRC/../common.sh"
pip_environment
wheels tensorboardX==2.5 protobuf==5.28.3 numpy==1.26.4 six==1.16.0
