# shellcheck shell=bash
# The steps that the scripts in tools/ share. Sourcing this moves to the top of the repository.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit 1

# The same default as in tests/e2e/harness/locations.py.
if ((EUID == 0)); then cache=/var/cache; else cache=$HOME/.cache; fi
cache=${WALSIFT_TEST_CACHE:-$cache/walsift-tests}

say() { printf '\n== %s\n' "$*" >&2; }

have() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# install_packages LIST...: installs what is missing of tools/setup/LIST-packages.txt.
install_packages() {
  local list package missing=()
  if ! have apt-get; then
    say "No apt-get here: going on as if the packages in tools/setup/ were installed"
    return
  fi
  for list in "$@"; do
    while read -r package; do
      [[ $(dpkg-query -Wf '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done < <(grep -v -e '^#' -e '^$' "tools/setup/$list-packages.txt")
  done
  ((${#missing[@]} > 0)) || return 0
  say "Installing ${missing[*]}"
  as_root apt-get update -qq || say "Some package lists could not be updated; trying with those at hand"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
}

# install_from_conda FOLDER PROGRAM PACKAGE...: unless the cache has FOLDER/bin/PROGRAM, or micromamba is missing.
install_from_conda() {
  local prefix=$cache/$1 program=$2
  shift 2
  if [[ -x $prefix/bin/$program ]] || ! have micromamba; then return; fi
  say "Installing $* from conda-forge into $prefix"
  (umask 022 && micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "$@")
}

# Debian has major 15. The others come from conda-forge.
install_postgresql() {
  [[ -x /usr/lib/postgresql/$1/bin/postgres ]] || install_from_conda "postgresql/$1" postgres "postgresql=$1" tzdata
}

install_pgvector() {
  local prefix=$cache/postgresql/18
  if [[ -f $prefix/share/extension/vector.control || ! -d $prefix/conda-meta ]] || ! have micromamba; then return; fi
  say "Installing pgvector from conda-forge into $prefix"
  (umask 022 &&
    micromamba install --quiet --yes --freeze-installed --prefix "$prefix" --override-channels -c conda-forge pgvector)
}

install_programs() { install_from_conda programs weed duckdb-cli=1.5.1 ruff=0.16.9 seaweedfs=4.18; }

install_pyarrow() { install_from_conda pyarrow python pyarrow-core=25 libparquet python=3.12; }

keyring=/usr/share/keyrings/debian-archive-keyring.gpg

# unpack_from_debian_13 FOLDER PACKAGE...: into FOLDER/root with all that they need, libc too, from the mirror that
# this machine uses. Nothing is installed.
unpack_from_debian_13() {
  local folder=$1 mirror package
  shift
  mkdir -p "$folder"/apt/{lists,archives}/partial
  touch "$folder/apt/status"
  # shellcheck disable=SC2016 # apt fills it in
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
  echo "deb [signed-by=$keyring] $mirror trixie main" >"$folder/apt/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/apt/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$folder/apt/lists" -o "Dir::State::Status=$folder/apt/status" -o "Dir::Cache=$folder/apt"
    -o Debug::NoLocking=true)
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends "$@"
  rm -f "$folder"/apt/archives/{libllvm,libz3,libperl,perl,locales}*.deb # large, and no test needs them
  for package in "$folder"/apt/archives/*.deb; do dpkg --extract "$package" "$folder/root"; done
  rm -r "$folder/apt"
}

# write_launcher FOLDER PROGRAM LAUNCHER: a script that runs an unpacked program with its own libraries.
write_launcher() {
  local loader
  loader=$(find "$1/root/usr/lib" -mindepth 2 -name 'ld-linux-*' -print -quit)
  printf '#!/bin/sh\nexec "%s" --library-path "%s" "%s" "$@"\n' "$loader" "${loader%/*}" "$2" >"$3"
  chmod +x "$3"
}

# Debian 12's is older than block-incremental backups.
install_recent_pgbackrest() (
  local folder=$cache/pgbackrest
  if [[ -x $folder/pgbackrest || ! -f $keyring ]] || ! have apt-get; then return; fi
  say "Unpacking Debian 13's pgBackRest into $folder"
  umask 022
  unpack_from_debian_13 "$folder" pgbackrest
  write_launcher "$folder" "$folder/root/usr/bin/pgbackrest" "$folder/pgbackrest"
)

# Debian 12 has none. The launchers take the programs' places, as these look for each other in their own folder.
install_timescaledb() (
  local folder=$cache/timescaledb program
  local server=$folder/root/usr/lib/postgresql/17
  if [[ -e $folder/bin || ! -f $keyring ]] || ! have apt-get; then return; fi
  say "Unpacking Debian 13's PostgreSQL 17 with TimescaleDB into $folder"
  umask 022
  rm -rf "$folder"
  unpack_from_debian_13 "$folder" postgresql-17 postgresql-17-timescaledb
  rm -f "$server/lib/llvmjit.so"
  for program in "$server"/bin/*; do
    mv "$program" "$program.real"
    write_launcher "$folder" "$program.real" "$program"
  done
  ln -s "$server/bin" "$folder/bin"
)

install_clickhouse() {
  local folder=${CHDB_DIR:-$cache/chdb}
  if [[ -d $folder/node_modules/@chdb ]] || ! have npm; then return; fi
  say "Installing ClickHouse (chdb) from npm into $folder"
  (umask 022 && mkdir -p "$folder")
  npm install --prefix "$folder" --ignore-scripts --no-audit --no-fund --loglevel=error chdb@3.4.0
}

build_folder=build

# configure [CMAKE_OPTION...]
configure() { CMAKE_GENERATOR=Ninja cmake -S . -B "$build_folder" --log-level=WARNING "$@" >/dev/null; }

# build TARGET...
build() {
  say "Building"
  cmake --build "$build_folder" --parallel "$(nproc)" --target "$@"
}
