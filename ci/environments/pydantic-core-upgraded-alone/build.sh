. "$SRC/../common.sh"
pip_environment
wheels pydantic==2.11.7 pydantic-core==2.39.0 annotated-types==0.7.0 typing-extensions==4.14.1 \
  typing-inspection==0.4.1
