#!/bin/sh
# Provides the programs that the tests run, unless the machine has them. Most are unpacked into the
# virtual environment $1, so that no service is started. Root is needed for Chromium and Java, which
# have too many libraries for that, and for Alertmanager's two templates.
set -eu
venv=$(cd "$1" && pwd)
PATH="$venv/bin:$PATH"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

has() {
    for name in "$@"; do command -v "$name" >/dev/null && return; done
    return 1
}

fail() {
    echo "$*" >&2
    exit 1
}

# apt with lists of its own, which any user may update.
own_apt() {
    (cd "$work" && apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" \
        -o "APT::Sandbox::User=$(id -un)" "$@")
}

unpack() {
    [ -d "$work/lists" ] || { mkdir -p "$work/lists/partial" && own_apt update; }
    own_apt download "$1" && dpkg-deb -x "$work/$1"_*.deb "$work/unpacked"
}

from_conda() {
    "$conda" create --yes --quiet --prefix "$venv/tools/$1" --override-channels \
        --channel conda-forge "$1" >/dev/null && ln -sf "$venv/tools/$1/bin/$1" "$venv/bin/"
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif has sudo && { [ -t 0 ] || sudo -n true 2>/dev/null; }; then
        sudo "$@"
    else
        fail "The tests need $needed, which only root can provide: sudo apt-get install $needed"
    fi
}

# Without recommended packages, which would bring in daemons such as Docker's.
install_packages() {
    needed=$*
    has apt-get || fail "The tests need $needed. Install them with your package manager."
    as_root apt-get -qq update
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq --yes --no-install-recommends install "$@" >/dev/null
}

# Further arguments name single programs for the benchmarks, which need nothing else.
if [ $# -gt 1 ]; then
    shift
    for program in "$@"; do
        if has "$program"; then
            continue
        elif [ "$program" = goaccess ]; then  # It needs libraries that the machine may lack.
            install_packages goaccess
        else
            unpack "$program" && cp "$work/unpacked/usr/bin/$program" "$venv/bin/"
        fi
    done
    exit
fi

if ! has prometheus || ! has promtool; then
    has apt-get || fail "The tests need prometheus and promtool on PATH: brew install prometheus"
    unpack prometheus
    [ -e "$work/unpacked/usr/bin/promtool" ] || unpack promtool  # its own package from Debian 13 on
    cp "$work/unpacked/usr/bin/prometheus" "$work/unpacked/usr/bin/promtool" "$venv/bin/"
fi

if ! has alertmanager prometheus-alertmanager; then
    has apt-get || fail "The tests need Alertmanager on PATH: https://prometheus.io/download/"
    unpack prometheus-alertmanager
    # Debian's build will not start without its templates, which it reads from a fixed place.
    needed=prometheus-alertmanager templates=/usr/share/prometheus/alertmanager
    [ -e "$templates/default.tmpl" ] ||
        as_root install -D -m 644 -t "$templates" "$work/unpacked$templates"/*.tmpl
    cp "$work/unpacked/usr/bin/prometheus-alertmanager" "$venv/bin/alertmanager"
fi

if ! has nginx; then
    has apt-get || fail "The tests need nginx on PATH: brew install nginx"
    unpack nginx
    if [ ! -e "$work/unpacked/usr/sbin/nginx" ]; then  # Before Debian 12 each flavour had its own.
        unpack nginx-light
    fi
    cp "$work/unpacked/usr/sbin/nginx" "$venv/bin/"
fi

# Apache Kafka is published as jars. Its versions are the folders that tests/rig/kafka.py runs.
has javac && has mvn || install_packages default-jdk-headless maven
rig=$(dirname "$0")
for version in $(sed -n 's/^NEWEST, OLDEST = //p' "$rig/kafka.py" | tr -d '",'); do
    [ -d "$venv/kafka/$version" ] && continue
    mvn --quiet --batch-mode --file "$rig/kafka-pom.xml" "-Dkafka.version=$version" \
        "-Dscratch=$work" dependency:copy-dependencies "-DoutputDirectory=$work/$version"
    javac -nowarn -proc:none -cp "$work/$version/*" -d "$work/$version" "$rig/ManagedPolicy.java"
    mkdir -p "$venv/kafka" && mv "$work/$version" "$venv/kafka/"
done

# Apicurio is the schema registry with Confluent's API that is published on Maven Central.
if [ ! -d "$venv/apicurio" ]; then
    (cd "$work" && mvn --quiet --batch-mode dependency:copy -DoutputDirectory=. \
        -Dartifact=io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all)
    mkdir "$work/apicurio" && tar -xzf "$work"/apicurio-*.tar.gz -C "$work/apicurio"
    mv "$work/apicurio" "$venv/"
fi

if ! has docker-compose; then
    if has docker && docker compose version >/dev/null 2>&1; then
        printf '#!/bin/sh\nexec docker compose "$@"\n' >"$venv/bin/docker-compose"
        chmod +x "$venv/bin/docker-compose"
    elif [ -z "$conda" ] || ! from_conda docker-compose; then
        install_packages docker-compose
    fi
fi

if ! has chromium chromium-browser google-chrome || ! has chromedriver; then
    install_packages chromium chromium-driver
fi
