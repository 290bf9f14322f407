#!/usr/bin/env bash
# RabbitMQ and Redis on the loopback address, without Docker.
#
#   servers.sh start              start both in the background, installing them if they are missing
#   servers.sh stop               stop them; their data stays
#   servers.sh install            only install them
#   servers.sh rabbitmq DIR PORT  run one in the foreground, with its data in DIR
#   servers.sh redis DIR PORT
#
# AMQP_PORT and REDIS_PORT choose other ports, and BACKSTOP_SERVERS another folder for programs and data.
set -euo pipefail

home=${BACKSTOP_SERVERS:-${XDG_CACHE_HOME:-$HOME/.cache}/backstop/servers}
amqp_port=${AMQP_PORT:-5672}
redis_port=${REDIS_PORT:-6379}
# Packagers wrap rabbitmq-server in a script that changes user or folder; these folders hold the real one.
PATH=$home/conda/lib/rabbitmq/sbin:$home/conda/bin:/usr/lib/rabbitmq/bin:$PATH:/opt/homebrew/sbin:/usr/local/sbin

has() { command -v "$1" >/dev/null; }
listens() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

install() {
  if has rabbitmq-server && has redis-server; then return; fi
  echo "Installing RabbitMQ and Redis" >&2
  for conda in micromamba mamba conda; do
    if has $conda; then
      $conda create --yes --quiet --prefix "$home/conda" --override-channels --channel conda-forge \
        rabbitmq-server redis-server >&2
      return
    fi
  done
  if has apt-get; then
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
  printf 'listeners.tcp.1 = 127.0.0.1:%s\nlog.console = true\nlog.file = false\n' "$port" >"$dir/rabbitmq.conf"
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
  exec redis-server --bind 127.0.0.1 --port "$2" --dir "$1" --appendonly yes --appendfsync everysec --save ''
}

# A process id alone may have passed to another program since the machine last started.
running() { [ -f "$home/$1.pid" ] && ps -o args= -p "$(cat "$home/$1.pid")" | grep -q "$1-server"; }

start() {
  local server=$1 port=$2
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
  nohup "$BASH" "$0" "$server" "$home/$server-$port" "$port" >"$home/$server.log" 2>&1 </dev/null &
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
  start)
    install
    mkdir -p "$home"
    start redis "$redis_port"
    start rabbitmq "$amqp_port"
    echo "export BACKSTOP_AMQP_URL=amqp://127.0.0.1:$amqp_port BACKSTOP_REDIS_URL=redis://127.0.0.1:$redis_port"
    ;;
  stop)
    stop rabbitmq
    stop redis
    ;;
  *)
    sed -n '2,10s/^# \{0,1\}//p' "$0" >&2
    exit 2
    ;;
esac
