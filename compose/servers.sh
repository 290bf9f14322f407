#!/usr/bin/env bash
# RabbitMQ and Redis on the loopback address, without Docker.
#
#   servers.sh start              start both in the background, installing them if they are missing
#   servers.sh stop               stop them; their data stays
#   servers.sh install            only install them
#   servers.sh rabbitmq DIR PORT  run one in the foreground, with its data in DIR
#   servers.sh redis DIR PORT
#   servers.sh sentinel DIR PORT
#   servers.sh exec PROGRAM ...   run one of their programs, such as rabbitmqctl or redis-cli
#
# AMQP_PORT and REDIS_PORT choose other ports, and BACKSTOP_SERVERS another folder for programs and data.
# SERVER_CONFIG holds more lines for the configuration file of a server in the foreground.
# BACKSTOP_RABBITMQ_VERSION (3.10, 4.2) and BACKSTOP_REDIS_VERSION (7.0, 8, valkey) choose the programs.
# 3.10 and 7.0 are unpacked from Debian 12's packages, and any other comes from conda-forge.
set -euo pipefail

home=${BACKSTOP_SERVERS:-${XDG_CACHE_HOME:-$HOME/.cache}/backstop/servers}
amqp_port=${AMQP_PORT:-5672}
redis_port=${REDIS_PORT:-6379}
# Packagers wrap rabbitmq-server in a script that changes user or folder; these folders hold the real one.
PATH=$home/conda/lib/rabbitmq/sbin:$home/conda/bin:/usr/lib/rabbitmq/bin:$PATH:/opt/homebrew/sbin:/usr/local/sbin
rabbitmq_version=${BACKSTOP_RABBITMQ_VERSION:-}
redis_version=${BACKSTOP_REDIS_VERSION:-}
for chosen in ${rabbitmq_version:+"$home/rabbitmq@$rabbitmq_version"} ${redis_version:+"$home/redis@$redis_version"}; do
  if [ -d "$chosen/usr" ]; then
    chosen=$chosen/usr
    for libraries in "$chosen"/lib/*-linux-gnu; do export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}; done
  elif [ ! -d "$chosen" ] && [[ ${1:-} != install && ${1:-} != stop ]]; then
    "$BASH" "$0" install
    exec "$BASH" "$0" "$@"
  fi
  PATH=$chosen/lib/rabbitmq/sbin:$chosen/lib/rabbitmq/bin:$chosen/bin:$PATH
done

has() { command -v "$1" >/dev/null; }
listens() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }
conda=$(command -v micromamba mamba conda | head -n 1) || true

from_conda() {
  "${conda:?this needs micromamba, mamba or conda}" create --yes --quiet --override-channels --channel conda-forge \
    --prefix "$@" >&2
}

# Unpacking them starts no service, and needs no root.
from_debian() {
  local into=$1 packages
  shift
  mkdir -p "$home"
  packages=$(mktemp -d "$home/packages.XXXXXX")
  if ! (cd "$packages" && apt-get download -qq "$@" >&2); then
    rm -r "$packages"
    echo "This needs Debian 12, after apt-get update" >&2
    exit 1
  fi
  for package in "$packages"/*.deb; do dpkg -x "$package" "$packages/root"; done
  local erl=$packages/root/usr/lib/erlang/bin/erl
  if [ -f "$erl" ]; then sed -i "s|ROOTDIR=/usr/lib/erlang|ROOTDIR='$into/usr/lib/erlang'|" "$erl"; fi
  mv "$packages/root" "$into"
  rm -r "$packages"
}

install_version() {
  local into=$home/$1@$2
  if [ -z "$2" ] || [ -d "$into" ]; then return; fi
  echo "Installing $1 $2" >&2
  case $1@$2 in
    rabbitmq@3.10)
      from_debian "$into" 'rabbitmq-server=3.10.*' \
        erlang-{base,asn1,crypto,eldap,inets,mnesia,os-mon,parsetools,public-key,runtime-tools,ssl,syntax-tools,tools,xmerl}
      ;;
    redis@7.0) from_debian "$into" 'redis-server=5:7.0.*' 'redis-tools=5:7.0.*' libatomic1 libjemalloc2 liblzf1 ;;
    redis@valkey) from_conda "$into" valkey-server ;;
    *) from_conda "$into" "$1-server=$2" ;;
  esac
}

install() {
  install_version rabbitmq "$rabbitmq_version"
  install_version redis "$redis_version"
  if { [ "$rabbitmq_version" ] || has rabbitmq-server; } && { [ "$redis_version" ] || has redis-server; }; then return; fi
  echo "Installing RabbitMQ and Redis" >&2
  if [ "$conda" ]; then
    from_conda "$home/conda" rabbitmq-server redis-server
  elif has apt-get; then
    local as_root=(env)
    if [ "$(id -u)" != 0 ]; then as_root=(sudo); fi
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq rabbitmq-server redis-server >&2
  elif has brew; then
    brew install rabbitmq redis >&2
  else
    echo "Found none of micromamba, conda, apt-get and brew: install rabbitmq-server and redis-server by hand" >&2
    exit 1
  fi
}

free_port() {
  local port=$((20000 + RANDOM % 10000))
  while listens $port; do port=$((port + 1)); done
  echo $port
}

rabbitmq() {
  local dir=$1 port=$2 dist_port
  mkdir -p "$dir"
  dir=$(cd "$dir" && pwd)
  dist_port=$(free_port)
  printf 'listeners.tcp.1 = 127.0.0.1:%s\nlog.console = true\nlog.file = false\n%s\n' "$port" "${SERVER_CONFIG:-}" \
    >"$dir/rabbitmq.conf"
  echo '[].' >"$dir/plugins"
  # Erlang's port mapper is shared by every node on this host, and stays when they stop.
  export ERL_EPMD_ADDRESS=127.0.0.1 HOME=$dir
  export RABBITMQ_NODENAME=backstop$port@localhost RABBITMQ_DIST_PORT=$dist_port
  export RABBITMQ_CONFIG_FILE=$dir/rabbitmq.conf RABBITMQ_ENABLED_PLUGINS_FILE=$dir/plugins
  export RABBITMQ_CONF_ENV_FILE=$dir/none RABBITMQ_MNESIA_BASE=$dir/data RABBITMQ_LOG_BASE=$dir
  export RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='-kernel inet_dist_use_interface {127,0,0,1}'
  cd "$dir"
  exec rabbitmq-server
}

redis() {
  mkdir -p "$1"
  printf 'appendonly yes\nappendfsync everysec\nsave ""\n%s\n' "${SERVER_CONFIG:-}" >"$1/redis.conf"
  exec redis-server "$1/redis.conf" --bind 127.0.0.1 --port "$2" --dir "$1"
}

sentinel() {
  mkdir -p "$1"
  # A sentinel keeps what it has learned in this file.
  if [ ! -f "$1/sentinel.conf" ]; then echo "${SERVER_CONFIG:-}" >"$1/sentinel.conf"; fi
  exec redis-server "$1/sentinel.conf" --sentinel --bind 127.0.0.1 --port "$2" --dir "$1"
}

# A process id alone may have passed to another program since the machine last started.
running() { [ -f "$home/$1.pid" ] && ps -o args= -p "$(cat "$home/$1.pid")" | grep -q "$1-server"; }

start() {
  local server=$1 port=$2 version=$3
  if running "$server"; then
    if listens "$port"; then return; fi
    echo "$server is already running from $home on another port: stop it first, or set BACKSTOP_SERVERS" >&2
    exit 1
  elif listens "$port"; then
    echo "Port $port is taken: use the server that is there, or set AMQP_PORT and REDIS_PORT" >&2
    exit 1
  fi
  # With job control on, the server gets a process group of its own and outlives a Ctrl-C here.
  set -m
  nohup "$BASH" "$0" "$server" "$home/$server-$port${version:+-$version}" "$port" >"$home/$server.log" 2>&1 </dev/null &
  echo $! >"$home/$server.pid"
  set +m
  for _ in $(seq 600); do
    if listens "$port"; then return; fi
    if ! kill -0 $! 2>/dev/null; then break; fi
    sleep 0.2
  done
  echo "$server did not start: see $home/$server.log" >&2
  exit 1
}

stop() {
  if running "$1"; then kill "$(cat "$home/$1.pid")"; fi
  while running "$1"; do sleep 0.2; done
  rm -f "$home/$1.pid"
}

case ${1:-} in
  install) install ;;
  rabbitmq) rabbitmq "$2" "$3" ;;
  redis) redis "$2" "$3" ;;
  sentinel) sentinel "$2" "$3" ;;
  exec) exec "${@:2}" ;;
  start)
    install
    mkdir -p "$home"
    start redis "$redis_port" "$redis_version"
    start rabbitmq "$amqp_port" "$rabbitmq_version"
    echo "export BACKSTOP_AMQP_URL=amqp://127.0.0.1:$amqp_port BACKSTOP_REDIS_URL=redis://127.0.0.1:$redis_port"
    ;;
  stop)
    stop rabbitmq
    stop redis
    ;;
  *)
    sed -n '2,15s/^# \{0,1\}//p' "$0" >&2
    exit 2
    ;;
esac
