. "$SRC/../common.sh"
pip_environment
wheels pydantic==1.10.19 typing-extensions==4.12.2
unpack layer pydantic==2.9.2 pydantic-core==2.23.4 annotated-types==0.7.0
cp -r --remove-destination layer/* $site
rm -r layer
