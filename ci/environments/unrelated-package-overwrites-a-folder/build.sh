. "$SRC/../common.sh"
pip_environment
wheels pymongo==4.10.1 dnspython==2.7.0 python-dateutil==2.9.0.post0 six==1.16.0
install bson==0.5.10
