. "$SRC/../common.sh"
uv_environment
wheels jax==0.4.30 jaxlib==0.4.35 numpy==2.0.2 scipy==1.14.1 ml-dtypes==0.5.0 opt-einsum==3.4.0
