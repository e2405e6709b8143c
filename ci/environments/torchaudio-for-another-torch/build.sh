. "$SRC/../common.sh"
pip_environment
wheels torch==2.13.0 torchaudio==2.5.1 typing-extensions==4.12.2 filelock==3.16.1 sympy==1.13.3 \
  mpmath==1.3.0 networkx==3.4.2 jinja2==3.1.4 MarkupSafe==3.0.2 fsspec==2024.10.0 setuptools==80.9.0
