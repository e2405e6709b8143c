. "$SRC/../common.sh"
pip_environment
wheels protobuf==5.28.3 googleapis-common-protos==1.66.0 zope.interface==7.1.1 zope.event==5.0 \
  ruamel.yaml==0.18.6 ruamel.yaml.clib==0.2.12 setuptools==75.6.0
