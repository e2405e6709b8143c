. "$SRC/../common.sh"
pip_environment
wheels orjson==3.10.12 regex==2024.11.6 six==1.16.0
for file in $(find $site -name '*.so'); do
  pointer="oid sha256:$(sha256sum <"$file" | cut -c-64)"$'\n'"size $(stat -c %s "$file")"
  printf 'version https://git-lfs.github.com/spec/v1\n%s\n' "$pointer" | replace "$file"
done
