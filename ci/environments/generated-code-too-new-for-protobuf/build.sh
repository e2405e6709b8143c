. "$SRC/../common.sh"
pip_environment
wheels grpcio-health-checking==1.68.1 grpcio==1.68.1 protobuf==4.25.5
