. "$SRC/../common.sh"
uv_environment 3.13
wheels SQLAlchemy==2.0.36 typing-extensions==4.12.2 pyusb==1.2.1 soundfile==0.12.1 cffi==1.17.1 \
  pycparser==2.22 matplotlib==3.9.2 numpy==2.1.3 contourpy==1.3.1 cycler==0.12.1 fonttools==4.55.0 \
  kiwisolver==1.4.7 packaging==24.2 pillow==11.0.0 pyparsing==3.2.0 python-dateutil==2.9.0.post0 \
  six==1.16.0
