. "$SRC/../common.sh"
uv_environment
wheels shapely==2.0.6 numpy==2.1.3
geos=$(echo $site/shapely.libs/libgeos-*)
touch -r "$geos" date
head -c "$(stat -c %s "$geos")" /dev/zero | replace "$geos"
touch -r date "$geos"
