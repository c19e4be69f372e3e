# Comes before each script of this folder. They run in the sandbox, where a login's variable holds its placeholder.

# write FILE TEXT
write() {
  mkdir -p "$(dirname "$HOME/$1")"
  printf '%s\n' "$2" >"$HOME/$1"
}

# first FILE TEXT: a kept home keeps what the agent has made of it since.
first() {
  [ -e "$HOME/$1" ] || write "$@"
}
