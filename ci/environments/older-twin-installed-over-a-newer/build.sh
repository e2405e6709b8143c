. "$SRC/../common.sh"
pip_environment
wheels numpy==1.26.4 opencv-python-headless==4.10.0.84
wheels opencv-contrib-python-headless==4.5.5.64
