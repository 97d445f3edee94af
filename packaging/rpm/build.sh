#!/bin/sh
# Usage: build.sh ARCHITECTURE...
# Runs in the builder, and makes from the source tarball, in dist/, .rpm files that are fit for Amazon Linux 2023.
set -eu

version=$(cat VERSION)

# The linker looks in this directory first. Amazon Linux has no cJSON, and its inih has another soname.
private_libraries() {
    mkdir -p "$1"
    "$CC" -O2 -D_FORTIFY_SOURCE=2 -DENABLE_LOCALES -fPIE -fstack-protector-strong -fstack-clash-protection \
        -ffunction-sections -c -o "$1/cjson.o" /usr/src/cjson/cJSON.c
    "$target-ar" rcs "$1/libcjson.a" "$1/cjson.o"
    cp "/usr/lib/$target/libinih.a" "$1"
    cp /usr/src/cjson/LICENSE "$1/LICENSE.cjson"
    cp /usr/share/doc/libinih-dev/copyright "$1/LICENSE.inih"
}

# Only Debian's libcurl has versioned symbols. A binary that is linked to these bare names runs with any libcurl.
curl_stub() {
    "$target-nm" --dynamic --defined-only "/usr/lib/$target/libcurl.so" |
        sed -n 's/.* T \(curl_[a-z0-9_]*\).*/void \1(void) {}/p' |
        "$CC" -x c -shared -fPIC -Wl,-soname,libcurl.so.4 -o "$1/libcurl.so" -
}

for architecture; do
    target=$(dpkg-architecture --host-arch "$architecture" --query DEB_HOST_GNU_TYPE 2>/dev/null)
    top=/tmp/rpm-$architecture
    export CC="$target-gcc" PKG_CONFIG="$target-pkg-config"

    private_libraries "$top/portable"
    curl_stub "$top/portable"
    # --nodeps, since rpm does not know what dpkg has installed. Debian's brp-compress fails under its own sh.
    rpmbuild -tb --quiet --nodeps --target "${target%%-*}-linux" --define "_topdir $top" --define "_rpmdir $PWD/dist" \
        --define '_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' --define "portable $top/portable" \
        --define "cjson_version $("$PKG_CONFIG" --modversion libcjson)" \
        --define "inih_version $("$PKG_CONFIG" --modversion inih)" \
        --define "__strip $target-strip" --define "__objdump $target-objdump" --define '_build_id_links none' \
        --define '__brp_compress bash /usr/lib/rpm/brp-compress /usr' \
        --define '_buildhost builder' --define 'use_source_date_epoch_as_buildtime 1' \
        --define 'clamp_mtime_to_source_date_epoch 1' "dist/muster-$version.tar.gz"
done
