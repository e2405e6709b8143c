. "$SRC/../common.sh"
conda_environment pyzmq=26.2.0 psutil=5.9.8
wheels psutil==6.1.0 psycopg2-binary==2.9.10 pillow==11.0.0
